"""Checks an example's values and turns them into what is stored."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import xxhash

from tfaudio_input.conversion.soft_labels import class_name, classes_of
from tfaudio_input.corpus import canonical_emotion
from tfaudio_input.corpus.labels import SOFT_LABEL_TOLERANCE
from tfaudio_input.errors import BadInputError
from tfaudio_input.features.whisper import END_FRAMES
from tfaudio_input.longarray import DiskArray, LongArray, chunks, gather
from tfaudio_input.records import example, schema
from tfaudio_input.records.example import Piece, Value
from tfaudio_input.records.foreign import classes_for
from tfaudio_input.records.schema import DURATIONS, INPUTS, LENGTHS, LINEAR, MEL, NOTES_KEY, TEXT, WAVEFORM, Field
from tfaudio_input.settings import HParams

MAX_WAVEFORM_PEAK = 4.0  # Resampling overshoots 1 a little. Far more means integers that were never scaled.
_STRINGS = ("uid", *schema.CATEGORIES, "text")
# Fields that are read together lie together, so that one request gets them. Users' small fields go at None.
_ORDER = (NOTES_KEY, *LENGTHS, *_STRINGS, INPUTS, None, MEL, LINEAR, WAVEFORM)
_SMALL_BYTES = 4096


@dataclass
class Record:
    """An example on its way into a shard."""

    hp: HParams
    features: dict[str, Value] = field(default_factory=dict)
    fields: dict[str, Field] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)  # What the index knows beyond the fields.
    clipped: bool = False  # Whether storing the audio as int16 cut off a sample.

    def put(self, name: str, value: Any, *, classes: tuple[str, ...] = (), half: bool = False) -> None:
        """Adds one field. With `half`, floats are stored as float16 and read as float32."""
        if name == END_FRAMES:
            self.features[name] = _finite(name, np.ravel(value), "float32")
            self.fields[name] = Field("float32", (None,))
            return
        if not isinstance(name, str) or not name or "/" in name or not name.isprintable():
            raise BadInputError(f"{name!r} can't name a field. Use printable text without a slash.")
        if name == "split":
            if not isinstance(value, str) or value not in schema.STORED_SPLITS:
                raise BadInputError(f"split is {value!r}. Use train, valid or test.")
            self.notes["split"] = value
        elif name in schema.SPECTROGRAMS:
            self._put_spectrogram(name, _as_array(name, value))
        elif schema.is_audio_field(name):
            self._put_audio(name, _as_array(name, value))
        elif name == INPUTS:
            self._put_inputs(_as_array(name, value))
        elif name in schema.PER_FRAME and name in self.hp.store:  # Otherwise the name is the user's own.
            self._put_per_frame(name, _as_array(name, value))
        elif classes or schema.is_soft_label(name):
            self._put_soft_label(name, value, classes, half)
        elif name in _STRINGS or isinstance(value, str | bytes):
            self._put_text(name, value)
        elif half or name in schema.EMBEDDINGS:
            self._put_own(name, value, Field("float32", stored_as="float16" if half else None))
        else:
            self._put_own(name, value)

    def put_durations(self, value: Any) -> None:
        """Adds the frames of each phone. They must fit the `inputs` and the spectrogram that the record has."""
        durations = np.asarray(_as_array(DURATIONS, value))
        if durations.ndim != 1 or durations.dtype.kind not in "iu" or durations.min(initial=0) < 0:
            raise BadInputError(
                f"durations is {durations.dtype}{list(durations.shape)}. Give a vector of frame counts."
            )
        counts = {"input_lengths": len(durations), "spec_lengths": int(durations.sum())}
        if any(self._length(name) not in (None, count) for name, count in counts.items()):
            raise BadInputError(
                f"durations gives {len(durations)} phones {durations.sum()} frames, which doesn't fit inputs and the "
                "spectrogram. Cut them all alike, or leave durations out."
            )
        self.features[DURATIONS], self.fields[DURATIONS] = durations.astype("<i4"), Field("int32", (None,))

    def drop(self, name: str) -> None:
        for key in (name, name + schema.SHAPE_SUFFIX, name + schema.PEAKS_SUFFIX):
            self.features.pop(key, None)
        if name == MEL:
            self.features.pop(END_FRAMES, None)

    def pieces(self) -> list[Piece]:
        """The serialized `tf.train.Example`."""
        features = {**self.features, NOTES_KEY: json.dumps(self.notes, sort_keys=True).encode()}
        if len(features) > example.MAX_FEATURES:
            raise BadInputError(f"It has over {example.MAX_FEATURES:,} fields. Join them into arrays.")

        def rank(name: str) -> tuple[int, str]:
            is_small = example.size_of(features[name]) <= _SMALL_BYTES
            return _ORDER.index(name) if name in _ORDER else _ORDER.index(None) if is_small else len(_ORDER), name

        return example.encode({name: features[name] for name in sorted(features, key=rank)})

    def fingerprint(self) -> str:
        digest = xxhash.xxh3_64(repr(sorted(self.fields.items())).encode())
        digest.update(repr(sorted(self.notes.items())).encode())
        for name in sorted(self.features):
            piece = example.piece_of(name, self.features[name])
            digest.update(f"{name} {piece.size}".encode())
            for data in piece.views():
                digest.update(data)
        return digest.hexdigest()

    def _put_text(self, name: str, value: Any) -> None:
        if not isinstance(value, str | bytes | int | np.integer):
            raise BadInputError(f"{name} is a {type(value).__name__}. Give text.")
        is_binary = isinstance(value, bytes) and name not in _STRINGS
        try:
            data = bytes(value) if isinstance(value, bytes) else str(value).encode()
            if not is_binary:
                data.decode()
        except UnicodeError:
            raise BadInputError(f"{name} {value!r} is not valid UTF-8. Rename or re-encode it.") from None
        if name == "emotion":
            data = canonical_emotion(data.decode()).encode()
        self.features[name], self.fields[name] = data, Field("bytes") if is_binary else TEXT

    def _put_inputs(self, ids: LongArray) -> None:
        if ids.ndim != 1 or ids.dtype.kind not in "iu" or not np.array_equal(ids[:], ids[:].astype("<i4")):
            raise BadInputError(f"inputs is {ids.dtype}{list(ids.shape)}. Give a vector of int32 symbol ids.")
        self.features[INPUTS], self.fields[INPUTS] = ids[:].astype("<i4"), Field("int32", (None,))
        self._put_length("input_lengths", len(ids))

    def _put_spectrogram(self, name: str, frames: LongArray) -> None:
        hp = self.hp
        width, setting = (
            (hp.mel_width, f"num_mels={hp.num_mels}") if name == MEL else (hp.num_spec, f"n_fft={hp.n_fft}")
        )
        if frames.shape[1:] != (width,) or not len(frames):
            raise BadInputError(f"{name} has shape {list(frames.shape)}, but {setting} asks for [frames, {width}].")
        self.features[name] = gather(_finite(name, chunk, hp.spectrogram_dtype) for chunk in chunks(frames))
        self.fields[name] = Field("float32", (None, width), "float16" if hp.spectrogram_dtype == "float16" else None)
        self._put_length("spec_lengths", len(frames))

    def _put_per_frame(self, name: str, values: LongArray) -> None:
        frames = self._length("spec_lengths")
        if values.ndim != 1 or frames not in (None, len(values)):
            raise BadInputError(
                f"{name} has shape {list(values.shape)}, but store={','.join(self.hp.store)} asks for one value per "
                f"frame: [{frames or 'frames'}]. Cut it like the spectrogram, or give it another name."
            )
        self.features[name], self.fields[name] = _finite(name, values[:], "float32"), Field("float32", (None,))

    def _length(self, name: str) -> int | None:
        value = self.features.get(name)
        return value[0] if isinstance(value, tuple) else None

    def _put_length(self, name: str, length: int) -> None:
        if self.features.setdefault(name, (length,)) != (length,):
            raise BadInputError(f"{MEL} and {LINEAR} differ in length. Give them the same number of frames.")
        self.fields[name] = schema.LENGTH

    def _put_audio(self, name: str, samples: LongArray) -> None:
        if not (1 <= samples.ndim <= 2 and len(samples) and samples.shape[1:] in ((), (1,), (2,))):
            raise BadInputError(f"{name} has shape {list(samples.shape)}. Give [samples] or [samples, 1 or 2].")
        if samples.dtype.kind != "f" and samples.dtype != np.int16:
            raise BadInputError(f"{name} is {samples.dtype}. Give floats in ±1, or int16.")
        field = Field("float32", (None, *samples.shape[1:]), "int16" if self.hp.waveform_dtype == "int16" else None)
        self.features[name] = stored = gather(self._stored_audio(name, chunk) for chunk in chunks(samples))
        self.fields[name] = field
        self.notes["num_samples"] = max(len(samples), self.notes.get("num_samples", 0))
        if name != WAVEFORM:  # Lets a plan skip silent stretches without reading them.
            self.features[name + schema.PEAKS_SUFFIX] = _window_peaks(stored, field)
            self.fields[name + schema.PEAKS_SUFFIX] = Field("float32", (None,))

    def _stored_audio(self, name: str, samples: np.ndarray) -> np.ndarray:
        if samples.dtype == np.int16:
            samples = samples / np.float32(schema.PCM_SCALE)
        peak = max(samples.max(), -samples.min())
        if not peak <= MAX_WAVEFORM_PEAK:
            raise BadInputError(f"{name} peaks at {peak}. Give finite samples, scaled to ±1.")
        if self.hp.waveform_dtype == "float32":
            return samples.astype("<f4", copy=False)
        self.clipped |= bool(peak > 1)
        scaled = np.multiply(samples, schema.PCM_SCALE, dtype=np.float32)
        return np.rint(scaled, out=scaled).clip(-schema.PCM_SCALE, schema.PCM_SCALE - 1, out=scaled).astype("<i2")

    def _put_soft_label(self, name: str, label: Any, classes: tuple[str, ...], half: bool) -> None:
        values = np.asarray(_as_array(name, list(label.values()) if isinstance(label, Mapping) else label))
        is_vector = values.ndim == 1 and values.dtype.kind != "c"
        if not (is_vector and abs(values.sum() - 1) <= SOFT_LABEL_TOLERANCE and values.min() >= 0):
            raise BadInputError(f"{name} is {values}. Give a distribution: no negative entry, and a sum of 1.")
        if isinstance(label, Mapping):  # Two names of one class add up, and a class that it lacks gets 0.
            classes = classes or classes_of(name, label)
            positions = {key: position for position, key in enumerate(classes)}
            values = np.bincount([positions[class_name(name, key)] for key in label], values, len(classes))
        classes = classes or classes_for(name, len(values))
        self._put_own(name, values, Field("float32", (), "float16" if half else None, classes))

    def _put_own(self, name: str, value: Any, kind: Field | None = None) -> None:
        """Stores an array as `kind` says, but in its own shape. By default it keeps its dtype too."""
        values = np.asarray(_as_array(name, value))
        if values.ndim > schema.MAX_AXES:
            raise BadInputError(f"{name} has {values.ndim} axes. Give at most {schema.MAX_AXES}.")
        field = _shaped(kind or Field(_name_of(values.dtype)), values.shape)
        self.features[name], self.fields[name] = _finite(name, values, _name_of(field.stored_dtype)), field
        if values.ndim > 1:
            self.features[name + schema.SHAPE_SUFFIX] = values.shape


def record_of(
    values: Mapping[str, Any], hp: HParams, classes: Mapping[str, tuple[str, ...]], float16_names: Collection[str]
) -> Record:
    """The record that holds `values`, with soft labels over `classes`. None is no value, and lengths are derived."""
    record = Record(hp)
    for name in sorted(values, key=lambda name: name in schema.PER_FRAME):  # These are checked against the others.
        if (value := values[name]) is not None and name not in LENGTHS:
            record.put(name, value, classes=classes.get(name, ()), half=name in float16_names)
    for name in LENGTHS:
        if values.get(name) is not None and record.features.get(name) != tuple(np.ravel(values[name]).tolist()):
            raise BadInputError(f"{name}={values[name]} doesn't match the arrays. Leave it out: it is derived.")
    return record


@lru_cache
def _name_of(dtype: np.dtype) -> str:
    return dtype.name  # NumPy works it out anew each time, in Python.


@lru_cache
def _shaped(kind: Field, shape: tuple[int, ...]) -> Field:
    return replace(kind, shape=shape)


def _as_array(name: str, value: Any) -> LongArray:
    try:
        array = value if isinstance(value, DiskArray) else np.asarray(value)
    except (ValueError, TypeError) as error:
        raise BadInputError(f"{name} is no array ({error}).") from None
    if _name_of(array.dtype) not in schema.NUMERIC_DTYPES:
        raise BadInputError(f"{name} is a {type(value).__name__} of {array.dtype}. Give a number or an array of them.")
    return array


def _finite(name: str, values: np.ndarray, dtype: str) -> np.ndarray:
    if values.dtype.kind == "c" and np.dtype(dtype).kind != "c":
        raise BadInputError(f"{name} is complex. Give real numbers, such as magnitudes.")
    stored = values
    if values.dtype != (wanted := np.dtype(dtype).newbyteorder("<")):
        with np.errstate(over="ignore", invalid="ignore"):
            stored = values.astype(wanted)
    if stored.dtype.kind in "fc" and not np.isfinite(stored).all():
        too_large = np.isfinite(values).all()
        raise BadInputError(f"{name} {f'is too large for {dtype}' if too_large else 'holds NaN or infinity'}.")
    return stored


def _window_peaks(stored: LongArray, field: Field) -> np.ndarray:
    step = 256 * schema.PEAKS_WINDOW
    peaks = []
    for start in range(0, len(stored), step):
        levels = np.abs(field.decode(stored[start : start + step])).reshape(-1)
        window = schema.PEAKS_WINDOW * field.row_bytes // field.stored_dtype.itemsize
        peaks.append(np.maximum.reduceat(levels, np.arange(0, len(levels), window)))
    return np.concatenate(peaks)
