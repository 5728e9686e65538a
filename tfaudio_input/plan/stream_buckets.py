"""Buckets for a reader that meets the records in the order of their shards, and fills one batch per bucket."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfaudio_input.plan import padding
from tfaudio_input.plan.schedule import Axis, Schedule

MAX_STREAM_BUCKETS = 16  # Each holds a batch that is not full yet in memory.
MAX_WAITING_BYTES = 1 << 28  # What those batches hold on average, unless that leaves too few buckets.
MIN_BUCKETS_FOR_MEMORY = 8  # With fewer, read speech is padded by more than 8%.
MAX_REPEATED_SHARE = 0.05  # Of a mix's rows, those that repeat another row of their batch.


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


def merged(buckets: StreamBuckets, record_bytes: float, world_size: int) -> StreamBuckets:
    """Joins neighbours among the buckets of `cut_at`, where so many would hold too much or serve records twice."""
    count, batch_size = len(buckets.batch_sizes), float(np.mean(buckets.batch_sizes)) / world_size
    for_memory = max(MAX_WAITING_BYTES / (record_bytes * batch_size / 2), MIN_BUCKETS_FOR_MEMORY)
    limit = max(int(min(count, for_memory, _most_buckets_for_repeats(buckets.rows, batch_size))), 1)
    new_numbers = np.arange(count, dtype=np.int32) * limit // count
    sizes = [min(np.compress(new_numbers == number, buckets.batch_sizes).tolist()) for number in range(limit)]
    return buckets._replace(bucket_of=new_numbers[buckets.bucket_of], batch_sizes=sizes)


def _most_buckets_for_repeats(rows: np.ndarray, batch_size: float) -> float:
    """All turns of a record go to one bucket, so the smaller that is, the more often they meet in a batch."""
    other_turns = np.bincount(rows)[rows].mean() - 1
    # In a bucket of n rows, a row has (batch_size - 1) / 2 before it, each of which is its record at other_turns / n.
    least_rows = (batch_size - 1) / 2 * other_turns / MAX_REPEATED_SHARE
    return len(rows) / max(least_rows, 1)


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
