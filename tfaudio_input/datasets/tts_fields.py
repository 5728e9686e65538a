"""Which fields `TFDataSet` serves, and how long each is in every record."""

import logging
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tfaudio_input.batch.agreement import contradiction
from tfaudio_input.batch.assembly import Assembler, Batch
from tfaudio_input.batch.fields import Fields
from tfaudio_input.datasets.whole import WholeFields
from tfaudio_input.delivery.graph.nodes import Node, Refused
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.schedule import Axis, Plan
from tfaudio_input.records.schema import (
    DURATIONS,
    ENERGY,
    INPUTS,
    LENGTHS,
    MEL,
    PITCH,
    SPECTROGRAMS,
    STORE_FIELDS,
    WAVEFORM,
)
from tfaudio_input.settings import HParams
from tfaudio_input.settings.presets import PRESET_PREFIX
from tfaudio_input.transforms.chain import Chain

MEL_INPUTS, SPEC_MASK, INPUT_MASK = "mel_inputs", "spec_mask", "input_mask"
EMOTION_IDS, EMOTION_MASK = "emotion_ids", "emotion_ids_mask"
ATTENTION_PRIOR, GUIDED_ATTENTION = "attention_prior", "guided_attention"
FRAMES = ("token_targets", 0)  # An axis that every batch has, and that is as long as its spectrograms.
SYMBOLS = (INPUTS, 0)

_RESERVED_KEYS = ("token_targets", "speaker_ids", "weights", MEL_INPUTS)
_ON_REQUEST = (INPUT_MASK, ATTENTION_PRIOR, GUIDED_ATTENTION)
# A stored field of one of these names keeps it.
_MADE_KEYS = (SPEC_MASK, EMOTION_IDS, EMOTION_MASK, *_ON_REQUEST)
_FRAMING = ("hop_length", "framing")
_FIELDS_OF_SETTING = {
    "interpolate_pitch": (PITCH,),
    "log_pitch": (PITCH,),
    "average_per_phone": (PITCH, ENERGY),
    "normalize_prosody": (PITCH, ENERGY),
}


class Lengths(NamedTuple):
    """Each array has one entry per record, or [factors, records] for training under `Speed`."""

    axes: dict[Axis, np.ndarray]  # Of each axis that is padded.
    keys: dict[str, np.ndarray]  # Those that batches hold.


class TTSFields:
    """The fields that `fields=` comes to.

    Attributes:
        requested: The keys in `fields=` that are no stored fields, but made from the index.
        per_frame, per_symbol: The fields whose stored first axis is as long as the spectrogram, or as `inputs`.
        contours: Those of `pitch` and `energy` that hold one float per frame.
        prosody: Those of `pitch`, `energy` and `durations` that are known to be the package's, and no field of the
            user's own that has such a name.
    """

    def __init__(self, fields: Fields, asked: Iterable[str] | None) -> None:
        self._fields, self._hp = fields, fields.hp
        listed = None if asked is None else list(dict.fromkeys([asked] if isinstance(asked, str) else asked))
        available = self._default_spectrograms()
        self.requested = [key for key in _MADE_KEYS if key in (listed or ()) and key not in fields.store.schema]
        self._whole = WholeFields(fields, self._chosen(listed, available))
        self.names = names = self._whole.names
        self.spectrograms = [name for name in SPECTROGRAMS if name in names]
        self._counted = self.spectrograms or available  # Those whose frames count.
        fields.require([*names, *self._counted])
        bases = {name: fields.time_base(name) for name in names}
        self.per_frame = [name for name in names if bases[name] == "frames"]
        self.per_symbol = [name for name in names if bases[name] == "symbols"]
        self.has_durations = DURATIONS in self.per_symbol and _holds_numbers(fields, DURATIONS, "i")
        self.contours = [
            name for name in (PITCH, ENERGY) if name in self.per_frame and _holds_numbers(fields, name, "f")
        ]
        self.prosody = self._known_prosody()
        self._check_settings_apply()
        if listed is None:
            self._warn_of_missing_contours()

    def frames(self, speed: float = 1) -> np.ndarray:
        """[records] before they are rounded to `outputs_per_step`."""
        return np.maximum.reduce([self._fields.lengths(name, speed=speed) for name in self._counted]).astype(np.int32)

    def lengths(self, speed: float = 1) -> Lengths:
        """As the batches have them: rounded, with blanks, and per phone where that is asked for."""
        hp, fields = self._hp, self._fields
        frames, step = self.frames(speed), hp.outputs_per_step
        frames = np.maximum(frames // step if hp.length_rounding == "trim" else -(-frames // step), 1) * step
        axes = self._whole.lengths(speed)
        axes |= {(name, 0): self._with_blanks(axes[name, 0]) for name in self.per_symbol}
        steps = {name: axes[DURATIONS, 0] if name in self.averaged else frames for name in self.per_frame}
        keys = {"spec_lengths": frames}
        for name in (name for name in self.names if name not in (INPUTS, *SPECTROGRAMS)):
            field = fields.spec(name)
            if name in self.per_frame:
                keys[f"{name}_lengths"] = steps[name] * (axes[name, 0] > 0)
            elif field.varying_axes:
                keys[f"{name}_lengths"] = axes[name, field.length_axis]
        axes |= {FRAMES: frames} | {(name, 0): lengths for name, lengths in steps.items()}
        keys = {key: value for key, value in keys.items() if key not in self.names}
        if INPUTS in fields:
            keys["input_lengths"] = self._with_blanks(fields.lengths(INPUTS).astype(np.int32))
        return Lengths(axes, keys)

    @property
    def averaged(self) -> list[str]:
        """The fields that are stored per frame, and served per phone."""
        return self.contours if self._hp.average_per_phone else []

    @property
    def shapes_contours(self) -> bool:
        """Whether the settings ask for `pitch` or `energy` other than as stored."""
        return any(getattr(self._hp, setting) for setting in _FIELDS_OF_SETTING)

    def outputs(self, fixed: Mapping[Axis, int]) -> dict[str, Output]:
        outputs = self._whole.outputs(fixed)
        for name in self.contours if self.shapes_contours else ():
            outputs[name] = Output("float32", outputs[name].shape)
        return outputs

    def read(self, plan: Plan, keys: Collection[str], assembler: Assembler, frames: np.ndarray) -> Batch:
        """The fields that `keys` are made from, as stored but for being cut to `frames`."""
        wanted = {*keys, MEL} if MEL_INPUTS in keys else {*keys}
        if wanted.intersection(self.averaged):
            wanted.add(DURATIONS)
        sizes = {(name, 0): plan.padded[FRAMES] for name in self.averaged}
        if self._hp.intersperse_blanks:
            sizes |= {(name, 0): plan.padded[name, 0] // 2 for name in self.per_symbol}
        if sizes:
            plan = plan._replace(padded={**plan.padded, **sizes})
        return self._whole.assemble(plan, wanted, assembler, dict.fromkeys(self.per_frame, frames))

    def graph_keys(self, frames: np.ndarray) -> dict[str, Node]:
        """The fields as batches hold them, for streaming. `frames` holds the `spec_lengths` of all records."""
        from tfaudio_input.delivery.graph.keys import fitted_durations

        hp, nodes = self._hp, self._whole.graph_keys(dict.fromkeys(self.per_frame, frames))
        if self.has_durations:
            symbols = self._fields.lengths(DURATIONS)
            nodes[DURATIONS] = fitted_durations(nodes[DURATIONS], symbols, self.frames(), frames)
        for setting, names in {**_FIELDS_OF_SETTING, "intersperse_blanks": self.per_symbol}.items():
            for name in set(names).intersection(nodes) if getattr(hp, setting) else ():
                nodes[name] = Refused(f"{name} under {setting}", "Turn it off, and do that step in your model.")
        return nodes

    def add_blanks(self, batch: Batch, plan: Plan) -> None:
        """A blank is 0 in every field: it has the id 0, lasts no frame, and has no pitch."""
        for name in (name for name in (*self.per_symbol, *self.averaged) if name in batch):
            values, size = batch[name], plan.padded[name, 0]
            batch[name] = np.zeros((len(values), size, *values.shape[2:]), values.dtype)
            batch[name][:, 1::2] = values

    def idle_settings(self) -> dict[str, str]:
        needs = {**_FIELDS_OF_SETTING, "intersperse_blanks": (INPUTS,), "guided_attention_sigma": (GUIDED_ATTENTION,)}
        served = {*self.names, *self.requested}
        return {
            setting: f"{' or '.join(names)} is not among the fields"
            for setting, names in needs.items()
            if not served.intersection(names)
        }

    def check_they_follow(self, transforms: Chain) -> None:
        """Refuses stored fields that would no longer describe the frames."""
        fields = self._fields
        own = [name for name in self.names if name not in (INPUTS, WAVEFORM, *SPECTROGRAMS)]
        stale, cause = [name for name in own if self._is_in_time(name)], None
        if transforms.speed:
            cause = "Speed"
        elif fields.computes_any() and contradiction(fields.store.folders, self._hp, _FRAMING):
            cause = "frames other than those of the records"
        elif ENERGY in self.prosody and transforms.of("waveform"):
            stale, cause = [ENERGY], type(transforms.of("waveform")[0]).__name__
        if cause and stale:
            raise SettingsError(f"{', '.join(stale)} can't follow {cause}. Serve other fields, with fields=.")

    def _is_in_time(self, name: str) -> bool:
        """Whether a field's length or values count time. One that varies in no known way may."""
        if name in self.per_symbol:
            return "duration" in name
        return bool(self._fields.spec(name).varying_axes)

    def _with_blanks(self, symbols: np.ndarray) -> np.ndarray:
        return 2 * symbols + (symbols > 0) if self._hp.intersperse_blanks else symbols

    def _default_spectrograms(self) -> list[str]:
        """The stored ones; else those that `store` names, or that the preset would have stored."""
        store = self._fields.store
        if stored := [name for name in SPECTROGRAMS if name in store.schema]:
            return stored
        if not self._fields.has_waveforms:
            raise SettingsError(f"{store.url} holds no spectrogram and no waveform. Convert with --store=mel.")
        for kinds in (self._hp.store, HParams.load(PRESET_PREFIX + self._hp.preset).store):
            if named := [name for name in SPECTROGRAMS if name in map(STORE_FIELDS.get, kinds)]:
                return named
        return [MEL]

    def _chosen(self, listed: list[str] | None, spectrograms: list[str]) -> list[str]:
        schema = self._fields.store.schema
        if listed is None:
            names = [name for name in dict.fromkeys([*schema, *spectrograms]) if "/" not in name]
            if not any(name in schema for name in SPECTROGRAMS):
                names.remove(WAVEFORM)  # It is stored in their stead.
            if taken := sorted(set(names).intersection(_RESERVED_KEYS)):
                raise SettingsError(
                    f"The stored field {taken[0]!r} has the name of a batch key. Leave it out with fields=."
                )
        else:
            names = [name for name in listed if name in schema or name not in _MADE_KEYS]
        needed = [INPUTS] if set(self.requested).intersection(_ON_REQUEST) else []
        if self._hp.average_per_phone and DURATIONS in schema and {PITCH, ENERGY} & set(names):
            needed.append(DURATIONS)
        return [name for name in dict.fromkeys([*names, *needed]) if name not in ("uid", *LENGTHS, *_RESERVED_KEYS)]

    def _known_prosody(self) -> list[str]:
        """Conversion says that it made them, or the settings say that they are meant."""
        hp = self._hp
        manifests = [folder.manifest for folder in self._fields.store.folders]
        is_meant = (
            any(manifest.holds_phones for manifest in manifests)
            or any({PITCH, ENERGY} & set(each.store) for each in (hp, *(manifest.hp for manifest in manifests)))
            or self.shapes_contours
        )
        return [*self.contours, *([DURATIONS] if self.has_durations else [])] if is_meant else []

    def _warn_of_missing_contours(self) -> None:
        store = self._fields.store
        if missing := [name for name in (PITCH, ENERGY) if name in self._hp.store and name not in store.schema]:
            logging.getLogger("tfaudio_input").warning(
                "%s holds no %s, which the setting store names, so the batches have none. Convert with --store=%s.",
                *(store.url, " or ".join(missing), ",".join(self._hp.store)),
            )

    def _check_settings_apply(self) -> None:
        """A setting whose fields `fields=` leaves out is only idle. One that the records can't meet is refused."""
        hp, store = self._hp, self._fields.store
        for setting in (setting for setting in _FIELDS_OF_SETTING if getattr(hp, setting)):
            names = _FIELDS_OF_SETTING[setting]
            if not any(name in store.schema for name in names):
                raise SettingsError(
                    f"{setting} needs {' or '.join(names)}, and {store.url} holds none. "
                    "Convert with --store=mel,pitch,energy."
                )
            for name in (name for name in names if name in self.names and name not in self.contours):
                raise SettingsError(
                    f"{setting} needs one float per frame, but {name} in {store.url} is {store.schema[name]}, or not "
                    "as long as the spectrogram in every record. Store it frame for frame, or serve other fields."
                )
        if self.averaged and not self.has_durations:
            raise SettingsError(
                f"average_per_phone needs durations, an integer for each symbol, and {store.url} holds none. "
                "Add them with add-fields --alignments=DIR, or leave the setting off."
            )


def _holds_numbers(fields: Fields, name: str, kind: str) -> bool:
    """Whether a field has one number per step: an integer for the kind "i", or a float for "f"."""
    field = fields.spec(name)
    return field.shape == (None,) and np.dtype(field.dtype).kind.replace("u", "i") == kind
