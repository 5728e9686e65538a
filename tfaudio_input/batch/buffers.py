"""Memory for batches. Fresh pages cost more than the copy into them, so large buffers are used again."""

import math
import sys
import threading

import numpy as np

ALIGNMENT = 64  # TensorFlow takes an array at such an address without copying it.
MIN_POOLED_BYTES = 1 << 16
MAX_POOLED_PER_NAME = 32
_HEADROOM = 1.5  # Pages that are never touched cost nothing, and the next batch may be longer.


class BufferPool:
    """A buffer is used again only when nothing refers to it, so a batch that a caller holds never changes."""

    def __init__(self) -> None:
        self._pools: dict[str, list[tuple[np.ndarray, int]]] = {}  # Each buffer with its first aligned byte.
        self._lock = threading.Lock()
        self._unreferenced = _references((np.empty(0), 0))

    def array(self, name: str, shape: tuple[int, ...], dtype: np.dtype | str) -> np.ndarray:
        """An array with arbitrary contents."""
        dtype = np.dtype(dtype)
        return self.raw(name, math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)

    def raw(self, name: str, size: int) -> np.ndarray:
        if size < MIN_POOLED_BYTES:
            return np.empty(size, np.uint8)
        with self._lock:
            pool = self._pools.setdefault(name, [])
            free = next((i for i, entry in enumerate(pool) if _references(entry) == self._unreferenced), None)
            buffer, start = (None, 0) if free is None else pool.pop(free)
            if buffer is None or len(buffer) < size + ALIGNMENT:
                capacity = max([int(size * _HEADROOM) + ALIGNMENT, *(len(other) for other, _ in pool)])
                buffer = np.empty(capacity, np.uint8)
                start = -buffer.ctypes.data % ALIGNMENT
            pool.insert(0, (buffer, start))  # The last one used is the likeliest to be in the processor's cache.
            del pool[MAX_POOLED_PER_NAME:]
        return buffer[start : start + size]


def _references(entry: tuple[np.ndarray, int]) -> int:
    return sys.getrefcount(entry[0])
