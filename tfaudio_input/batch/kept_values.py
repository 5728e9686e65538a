"""Keeps small values in memory once they were read and verified, since a dozen of them cost as much as a mel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfaudio_input.padding import fitted_rows

MAX_KEPT_BYTES = 1 << 27  # For all keys of one dataset together.
MAX_MEAN_VALUE_BYTES = 4096  # For a larger value, copying and hashing take longer than Python's own work.
_TEXT_OVERHEAD_BYTES = 56  # Of a bytes object and its place in an array.


class KeptValues:
    """For each key that it admits, the value of every record that a batch has held so far.

    Numbers are kept in a table whose rows fit the largest value, so that one look-up gives a padded batch.
    It is safe to share between threads, which can only write the same values. A pickled copy starts empty.
    """

    def __init__(self) -> None:
        self._reserved_bytes: dict[str, int] = {}  # 0 for a key that was refused.
        self._shapes: dict[str, tuple[int, ...]] = {}  # Of the tables.
        self._tables: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # Each with the [records] mask of those kept.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tables": {}}

    def admits(self, key: str, sizes: np.ndarray, *, is_text: bool = False) -> bool:
        """Whether a key with values of these [records] sizes in bytes is kept. The first to ask get the room."""
        if key not in self._reserved_bytes:
            records, total, largest = len(sizes), int(sizes.sum(dtype=np.int64)), int(sizes.max(initial=0))
            needed = total + records * _TEXT_OVERHEAD_BYTES if is_text else records * (largest + 1)
            room = MAX_KEPT_BYTES - sum(list(self._reserved_bytes.values()))
            is_small = total <= records * MAX_MEAN_VALUE_BYTES
            self._shapes[key] = (records,) if is_text else (records, largest)
            self._reserved_bytes.setdefault(key, needed if is_small and needed <= room else 0)
        return self._reserved_bytes[key] > 0

    def refuse(self, key: str) -> None:
        """Spends no room on a key that will be asked for only once per record."""
        self._reserved_bytes[key] = 0

    def numbers(self, key: str, rows: np.ndarray, row_shape: Sequence[int], dtype: np.dtype) -> np.ndarray | None:
        """A new [rows, *row_shape] array, each value cut to its row or followed by zeros. None unless all are kept."""
        table = self._table_with(key, rows)
        return None if table is None else fitted_rows(table, rows, row_shape, dtype)

    def texts(self, key: str, rows: np.ndarray) -> np.ndarray | None:
        """[rows] bytes objects, or None unless all are kept."""
        table = self._table_with(key, rows)
        return None if table is None else table[rows]

    def keep(self, key: str, rows: np.ndarray, values: np.ndarray) -> None:
        """Takes [rows] bytes objects, or [rows, ...] numbers that are whole and padded with zeros.

        It does nothing for a key that wasn't admitted.
        """
        if not self._reserved_bytes.get(key):
            return
        shape, is_text = self._shapes[key], values.dtype == object
        if key not in self._tables:
            self._tables.setdefault(key, (np.zeros(shape, object if is_text else np.uint8), np.zeros(shape[0], bool)))
        table, is_kept = self._tables[key]
        if is_text:
            table[rows] = values
        else:
            stored = np.ascontiguousarray(values).reshape(len(rows), -1).view(np.uint8)[:, : shape[1]]
            table[rows, : stored.shape[1]] = stored
        is_kept[rows] = True

    def _table_with(self, key: str, rows: np.ndarray) -> np.ndarray | None:
        if key not in self._tables:
            return None
        table, is_kept = self._tables[key]
        return None if 0 in is_kept[rows].tobytes() else table  # Several times as fast as `all`.
