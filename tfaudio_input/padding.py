"""Pads the rows of a batch to one length.

Rows are written as slices of bytes. For a short row that is several times as fast as NumPy, and keeps the GIL.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

_PATTERN_BYTES = 1 << 16  # Longer padding is left to NumPy.


def pad(batch: np.ndarray, lengths: Sequence[int], value: float = 0) -> None:
    """Sets each row of a C-contiguous [batch, steps, ...] array to `value`, from its length on."""
    if not batch.size:
        return
    stride = batch.nbytes // len(batch)
    step = stride // batch.shape[1]
    pattern, data = _pattern(batch.dtype, value), batch.reshape(-1).view(np.uint8).data
    for row, length in enumerate(lengths):
        end, size = (row + 1) * stride, stride - length * step
        if size > _PATTERN_BYTES:
            batch[row, length:] = value
        elif size > 0:
            data[end - size : end] = pattern[:size]


def stack(arrays: Sequence[np.ndarray], batch: np.ndarray) -> np.ndarray:
    """Copies each array into a row of `batch`, with zeros at the end of every axis."""
    for number, array in enumerate(arrays):
        row, inside = batch[number, ...], tuple(slice(size) for size in array.shape)
        row[inside] = array
        for axis, size in enumerate(array.shape):
            row[(*inside[:axis], slice(size, None))] = 0
    return batch


def fitted_rows(table: np.ndarray, rows: np.ndarray, row_shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """A new [rows, *row_shape] array from rows of a uint8 table. Each is cut to its size, or followed by zeros."""
    size, (count, width) = math.prod(row_shape) * dtype.itemsize, table.shape
    if 0 < size <= width:
        chosen = _pieces(table, count, size, width)[rows]
    else:
        chosen = np.zeros((len(rows), size), np.uint8)
        chosen[:, :width] = table[rows, :size]
    return np.ndarray((len(rows), *row_shape), dtype, chosen)


def length_mask(lengths: np.ndarray, size: int, inside: float = 1, outside: float = 0) -> np.ndarray:
    """float32 [batch, size], each row `inside` up to its length and `outside` from there on."""
    half = 1 << int(size).bit_length()  # So that few ramps serve all sizes.
    ramp = _ramp(half, inside, outside)
    masks = _pieces(ramp, half + 1, size * ramp.itemsize, ramp.itemsize)[half - lengths]
    return np.ndarray((len(lengths), size), np.float32, masks)


def _pieces(memory: np.ndarray, count: int, size: int, stride: int) -> np.ndarray:
    """A vector whose items are `size` bytes each. NumPy indexes it faster than a table, and keeps the GIL."""
    return np.ndarray(count, _opaque(size), memory, 0, (stride,))


@lru_cache(maxsize=4096)
def _opaque(size: int) -> np.dtype:
    return np.dtype((np.void, size))


@lru_cache(maxsize=32)
def _ramp(half: int, inside: float, outside: float) -> np.ndarray:
    return np.repeat(np.array([inside, outside], np.float32), half)


@lru_cache(maxsize=32)
def _pattern(dtype: np.dtype, value: float) -> memoryview:
    return np.full(_PATTERN_BYTES // dtype.itemsize, value, dtype).view(np.uint8).data
