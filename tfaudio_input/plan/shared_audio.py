"""Finds the records that have audio in common: copies, and segments of one recording that overlap."""

from typing import NamedTuple

import numpy as np

from tfaudio_input.records.copies import equal_hashes
from tfaudio_input.records.store import Store

_TIME_BITS = 33
_ROUNDING_MS = 1  # Segments that only touch may overlap by this much, once their times are rounded.


class SharedAudio(NamedTuple):
    """Records as intervals on one line, on which two overlap only if they share audio. Sorted by their starts.

    A record has any number of intervals, and most have none.
    """

    rows: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    def only(self, mask: np.ndarray) -> "SharedAudio":
        """The intervals of the records in a [records] mask."""
        wanted = mask[self.rows]
        return SharedAudio(self.rows[wanted], self.starts[wanted], self.ends[wanted])

    def touching(self, mask: np.ndarray) -> np.ndarray:
        """[records] whether each shares audio with a record in `mask`, which may be itself."""
        touched = np.zeros(len(mask), bool)
        _, starts, ends = self.only(mask)
        if len(starts):
            begun = starts.searchsorted(self.ends)  # How many of the masked start before each interval ends.
            furthest_ends = np.concatenate([[0], np.maximum.accumulate(ends)])
            touched[self.rows[furthest_ends[begun] > self.starts]] = True
        return touched

    def chains(self) -> np.ndarray:
        """A number per interval, which those share that overlap directly or through others."""
        is_first = np.ones(len(self.rows), bool)
        is_first[1:] = self.starts[1:] >= np.maximum.accumulate(self.ends)[:-1]
        return np.cumsum(is_first) - 1


class Links(NamedTuple):
    """Each way in which records share audio. `within_folder` has the first two, and `across_folders` all three."""

    overlaps: SharedAudio
    copies: SharedAudio  # Their starts number the groups.
    stored_copies: SharedAudio
    within_folder: SharedAudio
    across_folders: SharedAudio

    @classmethod
    def of(cls, store: Store) -> "Links":
        segments = overlaps(store)
        within_folder = with_copies(segments, *store.copies)
        copies, stored_copies = (with_copies(_NOTHING, *each) for each in (store.copies, store.stored_copies))
        return cls(segments, copies, stored_copies, within_folder, with_copies(within_folder, *store.stored_copies))

    def among(self, rows: np.ndarray, records: int) -> "Links":
        """The links between some of the `records`, which are numbered by their positions in the sorted `rows`."""
        mask = np.zeros(records, bool)
        mask[rows] = True
        parts = (shared.only(mask) for shared in self)
        return Links(*(part._replace(rows=rows.searchsorted(part.rows)) for part in parts))


_NOTHING = SharedAudio(*np.zeros((3, 0), np.int64))
NO_LINKS = Links(*[_NOTHING] * len(Links._fields))


def overlaps(store: Store) -> SharedAudio:
    """The stretches of the recordings that several records were cut from, where they overlap another."""
    rows, recordings = equal_hashes(store.column("recording"))
    if not len(rows):
        return SharedAudio(rows, rows, rows)
    starts = (recordings << _TIME_BITS) + store.column("start_ms")[rows]
    ends = (recordings << _TIME_BITS) + store.column("end_ms")[rows] - _ROUNDING_MS
    order = np.argsort(starts, kind="stable")
    stretches = SharedAudio(rows[order], starts[order], np.maximum(ends, starts + 1)[order])
    chains = stretches.chains()
    is_overlapped = np.zeros(len(store), bool)
    is_overlapped[stretches.rows] = np.bincount(chains)[chains] > 1
    return stretches.only(is_overlapped)


def with_copies(shared: SharedAudio, rows: np.ndarray, groups: np.ndarray) -> SharedAudio:
    """`shared`, and one more interval for each group of copies."""
    order = np.argsort(groups, kind="stable")
    starts = shared.ends.max(initial=0) + groups[order]
    added = (rows[order], starts, starts + 1)
    return SharedAudio(*(np.concatenate(parts) for parts in zip(shared, added, strict=True)))
