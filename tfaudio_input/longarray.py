"""Arrays too long for memory, such as the samples of a three-hour recording."""

import math
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator

import numpy as np

CHUNK_BYTES = 1 << 22
MAX_MEMORY_BYTES = 1 << 26


class DiskArray:
    """Rows in an unnamed temporary file. Unlike a memory map, it keeps no pages resident. Threads may share it."""

    def __init__(self, dtype: np.dtype, row_shape: tuple[int, ...]) -> None:
        self.dtype = dtype
        self.shape = (0, *row_shape)
        self._row_bytes = dtype.itemsize * math.prod(row_shape)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the array)
        self._seeking = threading.Lock()
        weakref.finalize(self, self._file.close)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return len(self) * self._row_bytes

    def __len__(self) -> int:
        return self.shape[0]

    def append(self, rows: np.ndarray) -> None:
        with self._seeking:
            self._file.seek(0, os.SEEK_END)
            self._file.write(np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8).data)
            self._file.flush()  # A full disk shows here, not at some later read.
            self.shape = (len(self) + len(rows), *self.shape[1:])

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        values = np.empty((max(stop - start, 0), *self.shape[1:]), self.dtype)
        with self._seeking:
            self._file.seek(start * self._row_bytes)
            self._file.readinto(values.reshape(-1).view(np.uint8).data)
        return values


LongArray = np.ndarray | DiskArray


def chunks(array: LongArray, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
    """Rows `start` to `stop` in runs of a few megabytes each. A small array comes whole, even an empty one."""
    if isinstance(array, np.ndarray) and array.nbytes <= CHUNK_BYTES and not start and stop is None:
        yield array  # It may have no axis to slice.
        return
    stop = len(array) if stop is None else min(stop, len(array))
    step = max(1, CHUNK_BYTES // max(array.dtype.itemsize * math.prod(array.shape[1:]), 1))
    for first in range(start, max(stop, start + 1), step):
        yield array[first : min(first + step, stop)]


class Gatherer:
    """Joins runs of rows as they come: in memory while they are small, else on disk."""

    def __init__(self) -> None:
        self._held: list[np.ndarray] = []
        self._nbytes = 0
        self._spilled: DiskArray | None = None

    def append(self, rows: np.ndarray) -> None:
        self._held.append(rows)
        self._nbytes += rows.nbytes
        if self._nbytes > MAX_MEMORY_BYTES:
            if self._spilled is None:
                self._spilled = DiskArray(rows.dtype, rows.shape[1:])
            for part in self._held:
                self._spilled.append(part)
            self._held.clear()

    def joined(self) -> LongArray:
        if self._spilled is not None:
            return self._spilled
        return self._held[0] if len(self._held) == 1 else np.concatenate(self._held)


def gather(parts: Iterable[np.ndarray]) -> LongArray:
    """Joins one or more runs of rows: in memory while they are small, else on disk."""
    gatherer = Gatherer()
    for part in parts:
        gatherer.append(part)
    return gatherer.joined()
