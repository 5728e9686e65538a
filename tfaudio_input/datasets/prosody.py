"""Turns stored `pitch`, `energy` and `durations` into a FastSpeech model's targets."""

from collections.abc import Collection, Mapping

import numpy as np

from tfaudio_input.batch.assembly import Assembler, Batch
from tfaudio_input.batch.fields import Fields
from tfaudio_input.datasets.statistics import cached_statistics, statistics_of
from tfaudio_input.datasets.tts_fields import Lengths, TTSFields
from tfaudio_input.errors import RecordsError
from tfaudio_input.plan.schedule import Plan
from tfaudio_input.records.schema import DURATIONS, PITCH
from tfaudio_input.transforms.base import Statistics
from tfaudio_input.transforms.compiled import compiled
from tfaudio_input.transforms.normalize import MIN_DEVIATION

_SHAPING = ("interpolate_pitch", "log_pitch", "average_per_phone", "outputs_per_step", "length_rounding")
_ROWS_AT_ONCE = 256


class Prosody:
    """Pitch is interpolated, then its logarithm is taken, then it is averaged, and then normalised.

    At each stage a pitch of 0 stands for none: it stays 0, and counts in no mean. So does a phone without frames.

    Attributes:
        normalized_by: The statistics of each field that is normalised.
    """

    def __init__(self, fields: Fields, served: TTSFields, lengths: Lengths) -> None:
        self._fields, self._served, self._hp = fields, served, fields.hp
        self._stored_frames = served.frames()
        self._frames = lengths.keys["spec_lengths"]
        self._symbols = fields.lengths(DURATIONS) if served.has_durations else None
        self.normalized_by: Mapping[str, Statistics] = {}

    def apply(self, batch: Batch, rows: np.ndarray, keys: Collection[str]) -> None:
        """Replaces those of `keys` that are its own. The batch holds them as stored, cut to `spec_lengths`."""
        self._fit_durations(batch, rows)
        for name in (name for name in self._served.contours if name in keys):
            batch[name] = self._shaped(name, batch, rows)
            if name in self.normalized_by:
                mean, std = (float(values[0]) for values in self.normalized_by[name])
                _normalize(batch[name], self._has_value(name, batch, rows), mean, 1 / max(std, MIN_DEVIATION))

    def statistics(self, name: str, rows: np.ndarray) -> Statistics:
        """Of the values that batches hold before they are normalised."""
        assembler = Assembler(self._fields.store, 0, self._fields.kept)
        names = [name, DURATIONS] if name in self._served.averaged else [name]

        def values_of(part: np.ndarray) -> np.ndarray:
            padded = {(name, 0): int(self._frames[part].max())}
            if self._symbols is not None:
                padded[DURATIONS, 0] = int(self._symbols[part].max())
            batch = assembler.padded(Plan(part, padded=padded), names, {name: self._frames[part]})
            self._fit_durations(batch, part)
            batch[name] = self._shaped(name, batch, part)
            return batch[name][self._has_value(name, batch, part)][:, None]

        parts = [rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE)]
        settings = {setting: getattr(self._hp, setting) for setting in _SHAPING}
        return cached_statistics(self._fields, name, rows, settings, lambda: statistics_of(name, values_of, parts, 1))

    def _fit_durations(self, batch: Batch, rows: np.ndarray) -> None:
        if self._symbols is None or DURATIONS not in batch:
            return
        durations = batch[DURATIONS]
        wrong = _fit(durations, self._symbols[rows], self._stored_frames[rows], self._frames[rows])
        if wrong >= 0 and DURATIONS in self._served.prosody:  # A field of the user's own may count anything.
            store, row = self._fields.store, rows[wrong]
            raise RecordsError(
                f"The durations of {store.uid(row)!r} in {store.folders[store.folder_of[row]].storage.url} must be "
                f"counts that sum to its {self._stored_frames[row]} frames, but they sum to {durations[wrong].sum()}, "
                f"and the least is {durations[wrong].min()}. Store them anew, as add-fields --alignments=DIR does."
            )

    def _shaped(self, name: str, batch: Batch, rows: np.ndarray) -> np.ndarray:
        values, hp = batch[name], self._hp
        if not self._served.shapes_contours:
            return values
        values = values.astype(np.float32, copy=False)
        if name == PITCH:
            _clean_pitch(values, self._frames[rows], hp.interpolate_pitch)
            if hp.log_pitch:
                np.log(np.maximum(values, 1, out=values), out=values)
        return _phone_means(values, batch[DURATIONS], name == PITCH) if hp.average_per_phone else values

    def _has_value(self, name: str, batch: Batch, rows: np.ndarray) -> np.ndarray:
        if name == PITCH:
            return batch[name] != 0
        is_stored = self._fields.store.has(name, rows)[:, None]
        if self._hp.average_per_phone:
            return is_stored & (batch[DURATIONS] > 0)
        return np.arange(batch[name].shape[1]) < self._frames[rows, None] * is_stored


@compiled()
def _fit(durations: np.ndarray, symbols: np.ndarray, stored: np.ndarray, wanted: np.ndarray) -> int:
    """Makes each row that sums to `stored` sum to `wanted`, at its end. Returns a row that doesn't, or -1."""
    wrong = -1
    for row in range(len(durations)):
        own = durations[row, : symbols[row]]
        if not len(own):
            continue
        if own.sum() != stored[row] or own.min() < 0:
            wrong = row
            continue
        left = np.int64(wanted[row])
        for index in range(len(own) - 1):
            own[index] = min(np.int64(own[index]), left)
            left -= np.int64(own[index])
        own[-1] = left
    return wrong


@compiled()
def _clean_pitch(pitch: np.ndarray, lengths: np.ndarray, interpolates: bool) -> None:
    """Sets the NaN or -1 that some trackers give for unvoiced frames to 0, and fills all such frames if asked."""
    for row in range(len(pitch)):
        own, last = pitch[row, : lengths[row]], -1
        for frame in range(len(own)):
            if not own[frame] > 0:
                own[frame] = 0
                continue
            if interpolates and frame > last + 1:
                before = own[last] if last >= 0 else own[frame]
                slope = (own[frame] - before) / (frame - last)
                for gap in range(last + 1, frame):
                    own[gap] = before + slope * (gap - last)
            last = frame
        if interpolates and last >= 0:
            own[last:] = own[last]


@compiled()
def _phone_means(values: np.ndarray, durations: np.ndarray, skips_zeros: bool) -> np.ndarray:
    means = np.zeros(durations.shape, np.float32)
    for row in range(len(durations)):
        start = 0
        for phone in range(durations.shape[1]):
            end = start + np.int64(durations[row, phone])
            total, count = 0.0, 0
            for value in values[row, start:end]:
                total += value
                count += value != 0 or not skips_zeros
            if count:
                means[row, phone] = total / count
            start = int(end)
    return means


@compiled()
def _normalize(values: np.ndarray, has_value: np.ndarray, mean: float, scale: float) -> None:
    for row in range(len(values)):
        for step in range(values.shape[1]):
            values[row, step] = (values[row, step] - mean) * scale if has_value[row, step] else 0
