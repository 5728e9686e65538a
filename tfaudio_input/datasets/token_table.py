"""`TokenTable`: the token ids of every record, in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xxhash

_IDS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class TokenTable:
    """Record r has `ids[starts[r] : starts[r] + lengths[r]]`.

    Attributes:
        ids: [tokens], of the smallest unsigned type that holds them.
        lengths: int32 [records], 0 for a record without text.
    """

    ids: np.ndarray
    lengths: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> Self:
        """Of the `ids` and `lengths` of consecutive records."""
        small = [(ids.astype(np.min_scalar_type(ids.max(initial=0))), lengths) for ids, lengths in parts]
        ids, lengths = map(np.concatenate, zip(*small, strict=True))
        return cls(ids, lengths.astype(np.int32))

    @cached_property
    def starts(self) -> np.ndarray:
        """int64 [records]."""
        return np.cumsum(self.lengths, dtype=np.int64) - self.lengths

    @cached_property
    def fingerprint(self) -> str:
        return xxhash.xxh3_64_hexdigest(self.ids.data) + xxhash.xxh3_64_hexdigest(self.lengths.data)

    def count(self, token: int) -> int:
        """How often an id occurs."""
        if not 0 <= token <= np.iinfo(self.ids.dtype).max:
            return 0
        parts = (self.ids[first : first + _IDS_AT_ONCE] for first in range(0, len(self.ids), _IDS_AT_ONCE))
        return sum(int(np.count_nonzero(part == token)) for part in parts)

    def ctc_lengths(self) -> np.ndarray:
        """[records] the fewest outputs that CTC can align each with: its tokens, and a blank between equal ones."""
        is_repeat = np.append(False, self.ids[1:] == self.ids[:-1])
        is_repeat[self.starts[self.lengths > 0]] = False
        places = np.flatnonzero(is_repeat)
        return self.lengths + places.searchsorted(self.starts + self.lengths) - places.searchsorted(self.starts)

    def bytes_of(self, rows: np.ndarray) -> list[bytes]:
        spans = zip(self.starts[rows].tolist(), self.lengths[rows].tolist(), strict=True)
        return [self.ids[start : start + length].tobytes() for start, length in spans]

    def padded(self, rows: np.ndarray, width: int, pad_id: int) -> np.ndarray:
        """int32 [rows, width]."""
        steps = np.arange(width)
        tokens = self.ids.take(self.starts[rows, None] + steps, mode="clip").astype(np.int32)
        tokens[steps >= self.lengths[rows, None]] = pad_id
        return tokens
