"""The mean and deviation of each bin over the training split, computed once and kept in the user's cache."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import xxhash
from tqdm import tqdm

from tfaudio_input.batch.fields import Fields
from tfaudio_input.datasets.cache import cached_arrays
from tfaudio_input.delivery.policy import computing_threads
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.ranking import longest_first
from tfaudio_input.plan.schedule import Plan
from tfaudio_input.records.schema import is_audio_field, time_axis
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.base import Statistics
from tfaudio_input.transforms.chain import Chain

VALUES_AT_ONCE = 1 << 21
_PARTS_AHEAD = 256
_Sums = tuple[int, np.ndarray, np.ndarray]  # The count, the mean, and the sum of squared distances from it.
_NOTHING: _Sums = (0, np.zeros(()), np.zeros(()))


def training_statistics(fields: Fields, name: str, rows: np.ndarray) -> Statistics:
    """Over the real frames of `rows`, each record once and without any transform."""
    settings = fields.hp.non_default("audio", "level", "spectrogram") if fields.is_computed(name) else None
    return cached_statistics(fields, name, rows, settings, lambda: _computed(fields, name, rows))


def cached_statistics(
    fields: Fields, name: str, rows: np.ndarray, settings: Any, compute: Callable[[], Statistics]
) -> Statistics:
    """`settings` are all that shapes the values, beside the records."""
    if not len(rows):
        raise SettingsError(f"{fields.store.url} has no training records to take statistics of. Add a training folder.")
    key = [fields.store.fingerprint, xxhash.xxh3_64_hexdigest(rows.astype("<i8").data), name, settings]
    return Statistics(**cached_arrays("statistics", key, lambda: compute()._asdict()))


def _computed(fields: Fields, name: str, rows: np.ndarray) -> Statistics:
    shape = fields.spec(name).shape
    axis = 0 if is_audio_field(name) else time_axis(len(shape))
    lengths = fields.lengths(name, axis)
    rows = rows[longest_first(lengths[rows])]
    width = int(np.prod([size for size in shape if size]))
    parts, first = [], 0
    while first < len(rows):
        parts.append(rows[first : first + max(VALUES_AT_ONCE // max(int(lengths[rows[first]]) * width, 1), 1)])
        first += len(parts[-1])
    assembler = TransformingAssembler(fields, Chain([]))

    def frames_of(part: np.ndarray) -> np.ndarray:
        plan = Plan(part, padded={(name, axis): int(lengths[part[0]])})
        batch = np.moveaxis(assembler.for_batch(plan).padded(plan, [name])[name], axis + 1, 1)
        frames = batch[np.arange(batch.shape[1]) < lengths[part, None]]
        return frames.reshape(-1, 1) if is_audio_field(name) and frames.ndim == 1 else frames

    return statistics_of(name, frames_of, parts, fields.hp.read_threads or computing_threads())


def statistics_of(
    name: str, frames_of: Callable[[np.ndarray], np.ndarray], parts: Sequence[np.ndarray], threads: int
) -> Statistics:
    """Over the [frames, bins] that `frames_of` gives for each part of the records."""

    def sums_of(part: np.ndarray) -> _Sums:
        if not len(frames := frames_of(part)):
            return _NOTHING
        mean = frames.mean(axis=0, dtype=np.float64)
        return len(frames), mean, np.square(frames - mean.astype(np.float32)).sum(axis=0, dtype=np.float64)

    total = _NOTHING
    progress = tqdm(desc="Statistics", total=len(parts), unit=" batches", disable=None, leave=False)
    with progress, ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(parts), _PARTS_AHEAD):
            for sums in pool.map(sums_of, parts[start : start + _PARTS_AHEAD]):  # In order, so that every run agrees.
                total = _joined(total, sums) if sums[0] else total
                progress.update()
    count, mean, squares = total
    if not count:
        raise SettingsError(f"No training record has a value of {name} to take statistics of. Add some that do.")
    return Statistics(mean.astype(np.float32), np.sqrt(squares / count).astype(np.float32))


def _joined(one: _Sums, other: _Sums) -> _Sums:
    """Chan's formula, which loses no digits where the deviation is small beside the mean."""
    count, gap = one[0] + other[0], other[1] - one[1]
    return count, one[1] + gap * other[0] / count, one[2] + other[2] + gap**2 * one[0] * other[0] / count
