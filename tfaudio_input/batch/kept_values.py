"""Keeps small values in memory once they were read and verified, since a dozen of them cost as much as a mel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

MAX_KEPT_BYTES = 1 << 27  # For all keys of one dataset together.
MAX_MEAN_VALUE_BYTES = 4096  # For a larger value, copying and hashing take longer than Python's own work.
_OVERHEAD_BYTES = 56  # Of a bytes object and its place in a list.


class KeptValues:
    """For each key that it admits, the bytes of every record that a batch has held so far.

    It is safe to share between threads, which can only write the same values. A pickled copy starts empty.
    """

    def __init__(self) -> None:
        self._reserved_bytes: dict[str, int] = {}  # 0 for a key that was refused.
        self._values: dict[str, list[Any]] = {}
        self._records = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_values": {}}

    def admits(self, key: str, sizes: np.ndarray) -> bool:
        """Whether a key with values of these [records] sizes in bytes is kept. The first to ask get the room."""
        if key not in self._reserved_bytes:
            self._records = len(sizes)
            total = int(sizes.sum(dtype=np.int64))
            needed = total + len(sizes) * _OVERHEAD_BYTES
            room = MAX_KEPT_BYTES - sum(list(self._reserved_bytes.values()))
            is_small = total <= len(sizes) * MAX_MEAN_VALUE_BYTES
            self._reserved_bytes.setdefault(key, needed if is_small and needed <= room else 0)
        return self._reserved_bytes[key] > 0

    def refuse(self, key: str) -> None:
        """Spends no room on a key that will be asked for only once per record."""
        self._reserved_bytes[key] = 0

    def get(self, key: str, rows: Sequence[int]) -> list[bytes] | None:
        """Each row's bytes, or None unless all are kept."""
        kept = self._values.get(key)
        if kept is None:
            return None
        values = [kept[row] for row in rows]
        return None if None in values else values

    def keep(self, key: str, rows: Sequence[int], values: Sequence[bytes]) -> None:
        """Does nothing for a key that wasn't admitted."""
        if not self._reserved_bytes.get(key):
            return
        kept = self._values.get(key) or self._values.setdefault(key, [None] * self._records)
        for row, value in zip(rows, values, strict=True):
            kept[row] = value
