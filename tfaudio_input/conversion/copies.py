"""Gives an example that was made from a record what its dict doesn't say: class names, masks, notes and the split."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from tfaudio_input.conversion.soft_labels import StoredLabel, class_name, stored_label
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.records.foreign import guessed_classes_message
from tfaudio_input.records.origin import Origin
from tfaudio_input.records.record_array import RecordArray, is_plain_slice, trace_of
from tfaudio_input.records.schema import (
    INPUTS,
    LENGTHS,
    SPECTROGRAMS,
    is_audio_field,
    is_soft_label,
    is_standard_array,
    mask_of,
)
from tfaudio_input.settings import HParams

Show = Callable[[str], None]  # Tells the user of a guess.


class Copy:
    """An example beside the record that it was made from. Of an example that is no copy, it changes nothing."""

    def __init__(self, example: Mapping[str, Any]) -> None:
        self.example = example
        self.audio_names = [name for name in example if _is_audio_field(name) and example[name] is not None]
        self._origins = [origin for origin, _ in map(trace_of, example.values()) if origin]
        self._is_unchanged: dict[str, bool] = {}

    @cached_property
    def origin(self) -> Origin | None:
        """The record whose audio the example has. One that only lent an array, such as an embedding, isn't."""
        for name in self.audio_names:
            if origin := trace_of(self.example[name])[0]:
                return origin
        if not self._origins:
            return None
        first = self._origins[0]
        has_its_uid = first.uid in str(self.example.get("uid"))
        has_its_audio = any(first.holds(name, self.example[name]) for name in self.audio_names)
        has_other_arrays = bool(self.audio_names) or np.ndarray in map(type, self.example.values())
        return first if has_its_uid or has_its_audio or not has_other_arrays else None

    def origin_of(self, name: str) -> Origin | None:
        """The record from whose field of the same kind a value came, changed or not."""
        origin, field = trace_of(self.example.get(name))
        if field == name or (field and is_audio_field(field) and is_audio_field(name)):
            return origin
        return self.origin if self.is_unchanged(name) else None

    def is_unchanged(self, name: str) -> bool:
        if name not in self._is_unchanged:
            value = self.example.get(name)
            origin, field = trace_of(value)
            origin = origin if field == name else self.origin
            self._is_unchanged[name] = bool(origin and value is not None and origin.holds(name, value))
        return self._is_unchanged[name]

    def is_as_stored(self, name: str) -> bool:
        """Whether a value is its record's own, or a slice of it."""
        value = self.example.get(name)
        if self.is_unchanged(name) or is_plain_slice(value):
            return True
        origin, field = trace_of(value)  # Such as a stem that has become the waveform.
        return bool(origin and field and origin.holds(field, value))

    @property
    def keeps_text_unencoded(self) -> bool:
        """Whether its record had text without `inputs`, and it doesn't ask for them by giving None."""
        origin = self.origin
        return bool(origin and origin.has("text") and not origin.has(INPUTS) and INPUTS not in self.example)

    @property
    def has_derived_soft_label(self) -> bool:
        """Whether its soft label only restates a hard emotion that it has too."""
        origin = self.origin_of(SOFT_EMOTION)
        if not origin or not origin.soft_label_is_derived or origin.is_filler(SOFT_EMOTION):
            return False
        return self.is_unchanged(SOFT_EMOTION) and self.example.get("emotion") not in (None, "")

    def values(self, show: Show) -> dict[str, Any]:
        """What to store. Soft labels that came from records are dicts by class."""
        values = dict(self.example)
        if not self._origins:
            return values
        for name in LENGTHS:  # They go stale when an array is cut or left out, and are derived anyway.
            values.pop(name, None)
        if self.origin and self.origin.split and "split" not in values:
            values["split"] = self.origin.split
            show(f"The copies keep their splits in {self.origin.source.url}. To remove those, give `split` as None.")
        for name, value in self.example.items():
            if isinstance(name, str) and value is not None:
                if is_soft_label(name) and not isinstance(value, Mapping):
                    values[name] = self._by_class(name, value, show)
                self._keep_masked(name, values, show)
        if self.has_derived_soft_label:
            _follow_emotion(values)
        return values

    def float16_names(self) -> set[str]:
        """The user's own fields that the record stores as float16."""
        names = set()
        for name, value in self.example.items():
            origin = trace_of(value)[0] or self.origin
            field = origin.source.schema.get(name) if origin else None
            if field is None or field.stored_as != "float16" or is_standard_array(name):
                continue
            if field.classes or getattr(value, "dtype", None) == np.float32:
                names.add(name)
        return names

    def notes(self, hp: HParams) -> dict[str, Any]:
        """The notes that still hold for the example's audio. They keep it in its record's split."""
        origin = self.origin
        if origin is None:
            return {}
        notes = origin.notes
        if self._has_the_same_audio(origin):
            return notes
        for name in self.audio_names:
            value = self.example[name]
            if _is_part_of_audio(value, origin):
                samples = len(value) * (hp.hop_length if name in SPECTROGRAMS else 1)
                return {**_place_of_part(value, origin, hp), "num_samples": samples}
        if "recording" in notes:
            return {name: notes.get(name, 0) for name in ("recording", "start_ms", "end_ms")}
        # Under the same uid it stays in that split anyway, and with the same hash too it would pass for the original.
        has_new_uid = self.example.get("uid") != origin.uid
        return {"audio_hash": notes.get("audio_hash", 0)} if has_new_uid else {}

    def _has_the_same_audio(self, origin: Origin) -> bool:
        if self.audio_names:
            shared = [name for name in self.audio_names if origin.has(name)]
            return bool(shared) and all(map(self.is_unchanged, shared))
        features = [name for name, value in self.example.items() if trace_of(value)[0] and value.ndim]
        return all(name in origin.soft_labels or self.is_unchanged(name) for name in features)

    def _by_class(self, name: str, vector: Any, show: Show) -> Any:
        origin, field = trace_of(vector)
        if not (origin and field in origin.soft_labels):
            origin, field = self.origin, name
        if not (origin and field and field in origin.soft_labels):
            return vector
        classes = origin.source.schema[field].classes
        if not _is_vector(vector, len(classes)):
            return vector
        if not origin.holds(field, vector):
            show(guessed_classes_message(name, classes))
        return stored_label(classes, vector)

    def _keep_masked(self, name: str, values: dict[str, Any], show: Show) -> None:
        """A filler must not become a value where its mask was left out, nor a new value stay masked."""
        value, mask = self.example[name], self.example.get(mask_of(name))
        origin, field = trace_of(value)
        if origin and field and origin.is_filler(field):
            is_filler = field == name or is_soft_label(name) or origin.holds(field, value)
        elif self.origin and self.origin.is_filler(name):
            is_filler = self.is_unchanged(name) or (is_soft_label(name) and _is_uniform(value))
        else:
            return
        if is_filler and mask is None:
            values[name] = None
        elif not is_filler and trace_of(mask)[0] and not np.any(mask):
            if not np.isscalar(value):
                values[mask_of(name)] = np.ones_like(mask)
            else:  # It may as well be the filler, normalised.
                show(f"{name} was changed where {mask_of(name)} is 0, and stays masked. For a real value, set it to 1.")


def _follow_emotion(values: dict[str, Any]) -> None:
    """Where a hard emotion was changed, changes the soft label that was made from it."""
    label, emotion = values[SOFT_EMOTION], values.get("emotion")
    if not isinstance(label, StoredLabel):
        return
    old = max(label, key=label.__getitem__)
    new = class_name(SOFT_EMOTION, emotion.decode(errors="replace") if isinstance(emotion, bytes) else emotion)
    if new in label:
        label[old], label[new] = label[new], label[old]
    else:  # The hard label alone counts then.
        values[SOFT_EMOTION] = values[mask_of(SOFT_EMOTION)] = None


def _is_part_of_audio(value: Any, origin: Origin) -> bool:
    """Whether a value was made from a slice of one of the record's audio fields."""
    its_origin, field = trace_of(value)
    if its_origin is None or its_origin.uid != origin.uid:
        return False
    return _is_audio_field(field) and value.ndim > 0 and value.stretch is not None


def _place_of_part(part: RecordArray, origin: Origin, hp: HParams) -> dict[str, int]:
    """The notes that say where in the recording it lies."""
    assert part.stretch is not None
    made_with = origin.source.manifest.settings  # The part may have been resampled since.
    hop = made_with.get("hop_length", hp.hop_length) if trace_of(part)[1] in SPECTROGRAMS else 1
    step_ms = 1000 * hop / made_with.get("sample_rate", hp.sample_rate)
    notes = origin.notes
    offset_ms = notes.get("start_ms", 0)
    return {
        "recording": notes.get("recording") or notes.get("audio_hash", 0),
        "start_ms": offset_ms + round(part.stretch.start * step_ms),
        "end_ms": offset_ms + round(part.stretch.stop * step_ms),
    }


def _is_audio_field(name: Any) -> bool:
    return isinstance(name, str) and (name in SPECTROGRAMS or is_audio_field(name))


def _is_vector(value: Any, size: int) -> bool:
    try:
        return np.asarray(value, np.float64).shape == (size,)
    except (TypeError, ValueError):
        return False


def _is_uniform(label: Any) -> bool:
    return isinstance(label, np.ndarray | list) and _is_vector(label, len(label)) and np.allclose(label, label[:1])
