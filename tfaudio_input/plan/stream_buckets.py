"""Buckets for a reader that meets the records in the order of their shards, and fills one batch per bucket."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfaudio_input.plan import padding
from tfaudio_input.plan.schedule import Axis, Schedule

MAX_STREAM_BUCKETS = 16  # Each holds a batch that is not full yet in memory.


class StreamBuckets(NamedTuple):
    """One split's records, in buckets of like length.

    Attributes:
        rows: [n] positions in the store. One that a mix repeats is there several times.
        bucket_of: [n] positions in `batch_sizes` and `shapes`.
        shapes: The padded sizes of each bucket under `max_shapes`. Otherwise empty, and a batch's longest row decides.
        lengths: Each axis that is padded, with its size in every record of the store.
    """

    rows: np.ndarray
    bucket_of: np.ndarray
    batch_sizes: Sequence[int]
    shapes: Sequence[Mapping[Axis, int]]
    lengths: Mapping[Axis, np.ndarray]

    @property
    def real_share(self) -> float:
        """The share of rows that are no fillers, if each bucket's last batch is filled up."""
        batches = -(-np.bincount(self.bucket_of, minlength=len(self.batch_sizes)) // self.batch_sizes)
        return len(self.rows) / max(int(batches @ self.batch_sizes), 1)


def bucket_ends(ranked_lengths: np.ndarray, boundaries: Sequence[int], batch_size: int) -> list[int]:
    """The ranks at which buckets end: at the given lengths, or else after whole batches and with the least padding.

    Each holds a batch at least, or an endless stream would fill its batches with the same few records.
    """
    total = len(ranked_lengths)
    if not total:
        return []
    if boundaries:
        wanted = sorted((-ranked_lengths).searchsorted(-np.array(boundaries), "right").tolist())
    else:
        wanted = padding.best_bucket_ends(ranked_lengths, MAX_STREAM_BUCKETS, 2 * batch_size)
    ends = [0]
    for end in wanted:
        if min(end - ends[-1], total - end) >= batch_size:
            ends.append(end)
    return [*ends[1:], total]


def cut_at(
    ranked: np.ndarray, ends: Sequence[int], size_for: Callable[[np.ndarray], int], lengths: Mapping[Axis, np.ndarray]
) -> StreamBuckets:
    """`size_for` gives the batch size of a bucket's records."""
    members = np.split(ranked, ends)[: len(ends)]
    bucket_of = np.arange(len(ends), dtype=np.int32).repeat([len(own) for own in members])
    return StreamBuckets(ranked, bucket_of, [size_for(own) for own in members], [], lengths)


def by_shape(schedule: Schedule, lengths: Mapping[Axis, np.ndarray]) -> StreamBuckets:
    """A bucket for each shape that a finite pass has."""
    numbers: dict[tuple, int] = {}
    rows, bucket_of = [np.empty(0, np.int64)], [np.empty(0, np.int32)]
    for plan in map(schedule.plan, range(schedule.steps)):
        number = numbers.setdefault((len(plan.rows), tuple(plan.padded.items())), len(numbers))
        rows.append(plan.without_fillers().rows)
        bucket_of.append(np.full(len(rows[-1]), number, np.int32))
    sizes, shapes = [size for size, _ in numbers], [dict(padded) for _, padded in numbers]
    return StreamBuckets(np.concatenate(rows), np.concatenate(bucket_of), sizes, shapes, lengths)
