"""Small keys whose values are kept in memory once they were made, since reading them costs as much as a spectrogram."""

from collections.abc import Collection, Mapping

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.plan.schedule import Plan

MAX_KEPT_BYTES = 1 << 26  # For each key. That holds a value for every phone of about 400 hours of speech.


class KeptValues:
    """One [batch, steps] key that is padded with 0, and whose row depends on nothing but its record.

    It is safe to share between threads, which can only write the same values. A pickled copy starts empty.
    """

    def __init__(self, lengths: np.ndarray, dtype: str) -> None:
        self._lengths, self._dtype = lengths, np.dtype(dtype)
        self._ends = np.cumsum(lengths, dtype=np.int64) * self._dtype.itemsize
        self._starts = self._ends - lengths * self._dtype.itemsize
        self._bytes = np.empty(self._ends[-1], np.uint8).data  # Pages cost nothing until they are written.
        self._is_kept = np.zeros(len(lengths), bool)

    def __reduce__(self) -> tuple:
        return KeptValues, (self._lengths, self._dtype.name)

    def has(self, rows: np.ndarray) -> bool:
        return all(self._is_kept[rows].tolist())

    def keep(self, rows: np.ndarray, values: np.ndarray) -> None:
        source, stride = memoryview(values.tobytes()), values.shape[1] * values.itemsize
        for number, (start, end) in enumerate(self._spans(rows)):
            self._bytes[start:end] = source[number * stride : number * stride + end - start]
        self._is_kept[rows] = True

    def padded(self, rows: np.ndarray, size: int) -> np.ndarray:
        stride = size * self._dtype.itemsize
        batch = memoryview(bytearray(len(rows) * stride))
        for number, (start, end) in enumerate(self._spans(rows)):
            batch[number * stride : number * stride + end - start] = self._bytes[start:end]
        return np.ndarray((len(rows), size), self._dtype, batch)

    def _spans(self, rows: np.ndarray) -> zip:
        return zip(self._starts[rows].tolist(), self._ends[rows].tolist(), strict=True)


def kept_values(lengths: Mapping[str, np.ndarray], dtypes: Mapping[str, str]) -> dict[str, KeptValues]:
    """For each key whose values fit. `lengths` are each key's [records] steps."""
    return {
        key: KeptValues(steps, dtypes[key])
        for key, steps in lengths.items()
        if steps.sum(dtype=np.int64) * np.dtype(dtypes[key]).itemsize <= MAX_KEPT_BYTES
    }


def recalled(kept: Mapping[str, KeptValues], plan: Plan, keys: Collection[str]) -> Batch:
    """Those of `keys` that are kept for all of the plan's rows."""
    return {
        key: values.padded(plan.rows, plan.padded[key, 0])
        for key, values in kept.items()
        if key in keys and values.has(plan.rows)
    }
