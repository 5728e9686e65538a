"""The value of a scalar field in every record, with few reads of the shards or none.

The index has the XXH3 hash of each value. Equal hashes need one read, and for 4 or 8 bytes the hash can be undone.
"""

import numpy as np

from tfaudio_input.records.reader import Reader
from tfaudio_input.records.store import Store

_ROWS_PER_READ = 4096
# From XXH3's specification, for inputs of 4 to 8 bytes and the seed 0.
_SECRET = 0x1CAD21F72C81017C ^ 0xDB979083E96DD4DE
_MULTIPLIER = 0x9FB21C651E98DF25


def numbers_of(store: Store, name: str) -> np.ndarray:
    """[records] a numeric field's values, 0 where it is absent."""
    field = store.schema[name]
    size = field.stored_dtype.itemsize
    if size in (4, 8):
        stored = _unhashed(store.places(name).hashes, size).view(field.stored_dtype)
        stored[~store.has(name)] = 0
        return field.decode(stored)
    values, positions = _distinct(store, name)
    return np.array([0 if value is None else value for value in values], field.dtype)[positions]


def texts_of(store: Store, name: str) -> tuple[list[str], np.ndarray]:
    """A text field's distinct values, and each record's position among them. Where it is absent, it is ""."""
    values, positions = _distinct(store, name)
    return [(value or b"").decode(errors="replace") for value in values], positions


def _distinct(store: Store, name: str) -> tuple[list, np.ndarray]:
    _, firsts, positions = np.unique(store.places(name).hashes, return_index=True, return_inverse=True)
    order = np.argsort(firsts)  # So that the shards are read from front to back.
    rows, reader, values = firsts[order], Reader(store), []
    for start in range(0, len(rows), _ROWS_PER_READ):
        values += reader.values(rows[start : start + _ROWS_PER_READ], [name])[name]
    return values, np.argsort(order)[positions]


def _unhashed(hashes: np.ndarray, size: int) -> np.ndarray:
    """The unsigned integers of `size` bytes that have these hashes. Each step of XXH3 is undone, the last one first."""
    divisor = np.uint64(pow(_MULTIPLIER, -1, 1 << 64))
    bits = hashes ^ (hashes >> 28) ^ (hashes >> 56)
    bits *= divisor
    bits ^= (bits >> 35) + np.uint64(size)
    bits *= divisor
    # x ^ rotl(x, 49) ^ rotl(x, 24) returns to x after 64 rounds, and doubling its rotations is doing it twice.
    for rounds in (1, 2, 4, 8, 16, 32):
        bits ^= _rotated(bits, 49 * rounds) ^ _rotated(bits, 24 * rounds)
    return _rotated(bits ^ np.uint64(_SECRET), 32).astype(f"<u{size}")


def _rotated(bits: np.ndarray, left: int) -> np.ndarray:
    return bits << left % 64 | bits >> -left % 64
