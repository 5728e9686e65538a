"""Where each field of a batch comes from: the records, or their waveforms."""

import logging
from collections.abc import Collection, Iterable
from typing import Literal

import numpy as np

from tfaudio_input.batch.agreement import check_same_levels, contradiction
from tfaudio_input.batch.kept_values import KeptValues
from tfaudio_input.errors import SettingsError
from tfaudio_input.features.framing import frame_counts
from tfaudio_input.features.spectrogram import Spectrograms, bands
from tfaudio_input.plan.speeds import sped_lengths
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import (
    DURATIONS,
    ENERGY,
    INPUTS,
    LINEAR,
    MEL,
    PITCH,
    SPECTROGRAMS,
    STORE_FIELDS,
    WAVEFORM,
    Field,
    is_audio_field,
)
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams
from tfaudio_input.settings.stored import settings_behind

TimeBase = Literal["samples", "frames", "symbols"]
_SCALING = ("peak", "loudness_lufs")
_log = logging.getLogger("tfaudio_input")


class Fields:
    """What a job can serve, and how long it is. A spectrogram that isn't stored with these settings is computed.

    Args:
        from_waveforms: Compute spectrograms even where they are stored, since transforms change the waveforms.

    Attributes:
        served: The fields that the job has asked for with `require`.
        transformed: Those that get the transforms of features as they are assembled.
        kept: The small values that any stream of the job has read.
    """

    def __init__(self, store: Store, hp: HParams, *, from_waveforms: bool = False) -> None:
        self.store, self.hp = store, hp
        self.served: list[str] = []
        self.transformed: Collection[str] = SPECTROGRAMS
        self.kept = KeptValues()
        self.has_waveforms = all(WAVEFORM in folder.manifest.schema for folder in store.folders)
        self._from_waveforms = from_waveforms
        self._computed: dict[str, bool] = {}
        self._spectrograms: dict[tuple[str, ...], Spectrograms] = {}
        # A level that the settings ask for can be set anew, since the gain doesn't depend on the one before.
        self._rescales = bool(hp.peak or hp.loudness_lufs is not None) and bool(
            contradiction(store.folders, hp, _SCALING)
        )

    def __contains__(self, name: str) -> bool:
        return name in self.store.schema or self.is_computed(name)

    def features_field(self) -> str:
        """The field that the setting `features` names; else the first of `store` that is stored, or can be computed."""
        asked, preferred = self.hp.features, self.hp.store
        if asked and asked not in self.store.schema and self.is_computed(STORE_FIELDS.get(asked, asked)):
            return STORE_FIELDS.get(asked, asked)
        try:
            return self.store.features_field(asked, preferred)
        except SettingsError:
            if asked or not self.has_waveforms:
                raise
            return STORE_FIELDS[preferred[0]]

    def require(self, names: Iterable[str]) -> None:
        """Notes that the job serves these, and refuses settings that contradict how they were stored."""
        self.served = list(dict.fromkeys([*self.served, *names]))
        settings = ["sample_rate"]
        for name in self.served:
            self.spec(name)
            if self.is_computed(name):
                self.spectrograms((name,))  # It checks the settings that only this spectrogram needs.
            elif name in SPECTROGRAMS and not self.has_waveforms:
                self._check_no_folder_is_lost(name)
            settings += self._settings_to_agree(name)
        if problem := contradiction(self.store.folders, self.hp, settings):
            raise SettingsError(str(problem))
        for name in (name for name in (PITCH, ENERGY) if name in self.served):
            # Elsewhere, a field of that name is the user's own.
            folders = [folder for folder in self.store.folders if name in folder.manifest.hp.store]
            if problem := contradiction(folders, self.hp, settings_behind(name, self.hp)):
                raise SettingsError(str(problem))
        if WAVEFORM in self.served:
            check_same_levels(self.store)
        if INPUTS in self.served:
            self.store.check_same_symbols()

    def log_computed(self) -> None:
        for name in filter(self.is_computed, self.served):
            cause = self._why_not_stored(name) or "Transforms change the waveforms."
            # That the stored ones go unused may come as a surprise.
            level = logging.WARNING if name in self.store.schema and self._why_not_stored(name) else logging.INFO
            _log.log(level, "%s: %s is computed from the waveforms. %s", self.store.url, name, cause)

    def is_computed(self, name: str) -> bool:
        if name not in self._computed:
            can_be = name in SPECTROGRAMS and self.has_waveforms
            self._computed[name] = can_be and bool(self._from_waveforms or self._why_not_stored(name))
        return self._computed[name]

    def computes_any(self) -> bool:
        """Whether the job serves a computed spectrogram. One that names no fields may, if it has asked about any."""
        return any(map(self.is_computed, self.served or [name for name in SPECTROGRAMS if self.may_serve(name)]))

    def spec(self, name: str) -> Field:
        if not self.is_computed(name):
            return self.store.field(name)
        return Field("float32", (None, bands(self.hp, name)), optional=self.store.schema[WAVEFORM].optional)

    def has(self, name: str, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Whether each record gives the field."""
        return self.lengths(name, rows=rows) > 0 if self.is_computed(name) else self.store.has(name, rows)

    def has_value(self, name: str) -> np.ndarray:
        """[records] whether each gives a value that is no filler."""
        return self.has(name) if self.is_computed(name) else Reader(self.store).has_value(name)

    def lengths(
        self, name: str, axis: int = 0, *, rows: np.ndarray | slice = slice(None), speed: np.ndarray | float = 1
    ) -> np.ndarray:
        """The size of one axis in each record, or 0 where it has none. `speed` acts on what comes from the waveform."""
        if axis or not (name == WAVEFORM or self.is_computed(name)):
            return self.store.lengths(name, rows, axis)
        samples = self.store.lengths(WAVEFORM, rows)
        if np.any(speed != 1):
            samples = sped_lengths(samples, speed)
        return samples if name == WAVEFORM else frame_counts(self.hp, samples)

    def samples_per_step(self, name: str) -> int:
        return 1 if is_audio_field(name) else self.hp.hop_length

    def time_base(self, name: str) -> TimeBase | None:
        """What a field's first axis follows. One of the user's follows what is exactly as long in every record."""
        if name in SPECTROGRAMS or is_audio_field(name) or name == INPUTS:
            return "frames" if name in SPECTROGRAMS else "symbols" if name == INPUTS else "samples"
        store = self.store
        if store.schema[name].varying_axes != (0,):
            return None
        lengths = store.lengths(name)
        references: dict[TimeBase, np.ndarray] = {}
        frames = [store.lengths(each) for each in SPECTROGRAMS if each in store.schema][:1]
        if self.has_waveforms and not (frames and frames[0].all()):  # Some joined folders may store no spectrogram.
            computed = frame_counts(store.folders[0].manifest.hp, store.lengths(WAVEFORM))
            frames = [np.where(frames[0] > 0, frames[0], computed) if frames else computed]
        if frames:
            references["frames"] = frames[0]
        if INPUTS in store.schema:
            references["symbols"] = store.lengths(INPUTS)
        if WAVEFORM in store.schema:
            references["samples"] = store.lengths(WAVEFORM)
        if name == DURATIONS and "symbols" in references:  # Even if each phone were to last one frame.
            references = {"symbols": references["symbols"], **references}
        for base, reference in references.items():
            if lengths.any() and ((lengths == reference) | (lengths == 0)).all():
                return base
        return None

    def spectrograms(self, names: tuple[str, ...]) -> Spectrograms:
        if names not in self._spectrograms:
            self._spectrograms[names] = Spectrograms(self.hp, names)
        return self._spectrograms[names]

    @property
    def needs_whole_utterance(self) -> bool:
        """Whether a computed frame depends on all of its record."""
        return self._rescales or self._any_spectrogram().needs_whole_utterance

    def gains(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray | None:
        """[rows] what conversion would scale each whole waveform by, where it isn't stored at that level."""
        if not (self._rescales or self.hp.peak_after_preemphasis or self.hp.min_rms_db is not None):
            return None
        input_gain = self._any_spectrogram().input_gain
        return np.array(
            [input_gain(row[:n]) if n else 1 for row, n in zip(waveforms, lengths, strict=True)], np.float32
        )

    def may_serve(self, name: str) -> bool:
        """For a job that names no fields: whether the spectrogram is stored, or it has asked about it."""
        return name in self.store.schema or self._computed.get(name, False)

    def why_empty(self, name: str) -> str:
        """The reason to give for dropping a record in which the field has no length."""
        return "shorter than a frame, or without audio" if self.is_computed(name) else f"without {name}"

    def _any_spectrogram(self) -> Spectrograms:
        """For what all that are computed have in common."""
        return self.spectrograms((LINEAR,) if self._computed.get(LINEAR) and not self.hp.num_cepstra else (MEL,))

    def _check_no_folder_is_lost(self, name: str) -> None:
        """A spectrogram is read or computed for all folders alike."""
        for folder in self.store.folders:
            if WAVEFORM in folder.manifest.schema and not folder.manifest.schema.keys() & set(SPECTROGRAMS):
                other = next(each for each in self.store.folders if WAVEFORM not in each.manifest.schema)
                raise SettingsError(
                    f"{folder.storage.url} stores no {name}, and {other.storage.url} no waveforms to compute it from. "
                    "Convert the first with that spectrogram, or the second with --store=waveform."
                )

    def _why_not_stored(self, name: str) -> str | None:
        if not all(name in folder.manifest.schema for folder in self.store.folders):
            return "It is not stored."
        problem = contradiction(self.store.folders, self.hp, settings_behind(name, self.hp))
        return problem.cause if problem else None

    def _settings_to_agree(self, name: str) -> list[str]:
        hp = self.hp
        if self.is_computed(name):
            level = [each for each in settings_behind(WAVEFORM, hp) if each != "channels"]
            return [each for each in level if not (self._rescales and each in _SCALING)]
        if is_audio_field(name):  # Not asking for a level is no contradiction of one.
            return [each for each in settings_behind(name, hp) if getattr(hp, each) is not None]
        return settings_behind(name, hp) if name in (MEL, LINEAR, INPUTS) else []
