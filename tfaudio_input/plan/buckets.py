"""Batches of whole records of like length.

Records are ranked from longest to shortest, and the ranks are cut into buckets, each a run of batches of one size.
The buckets are the same in every epoch. An epoch leaves out a random few records, which moves later ranks up to
shorter records, never to longer ones. It sorts the rest by a jittered length, so that batch mates change while the
padding stays small, and it shuffles the order of the batches. Where buckets have their own shapes or boundaries, it
shuffles each bucket instead.

The sort keeps the repeats of a record together, and they are then dealt out like cards over as many batches.
"""

import bisect
import dataclasses
import itertools
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tfaudio_input.plan import padding, randomness, stream_buckets
from tfaudio_input.plan.mix import Mix
from tfaudio_input.plan.ranking import Ranking, longest_first
from tfaudio_input.plan.schedule import Axis, Plan, Schedule, WholeRecords, filled, full_batches, single_pass
from tfaudio_input.plan.speeds import Speeds
from tfaudio_input.plan.stream_buckets import StreamBuckets
from tfaudio_input.settings import HParams

BATCHES_SORTED_TOGETHER = 512  # So that no step waits for a sort of the whole corpus.
MIN_BATCHES_PER_SHAPE = 2  # In a bucket of one batch, the mates would never change.


class Bucket(NamedTuple):
    start: int  # Its first rank.
    batch_size: int
    batches: int
    padded: Mapping[Axis, int]  # Under `max_shapes`: enough for this bucket and all later ones.

    @property
    def end(self) -> int:
        return self.start + self.batch_size * self.batches


class Buckets:
    """Plans the splits of one dataset, which share their shapes under `max_shapes`.

    Args:
        lengths: For each axis that varies, its size in every record of the store.
        frames: The lengths that `max_batch_frames` counts.
        sort_by: The lengths that batch mates share.
        rows: The records of each split, each of them once.
        mix: The shares that training gives to groups of its records.
        speeds: The lengths that training records have instead, at each of several speeds. Other axes keep theirs.
    """

    def __init__(
        self,
        hp: HParams,
        lengths: Mapping[Axis, np.ndarray],
        frames: np.ndarray,
        sort_by: np.ndarray,
        rows: Mapping[str, np.ndarray],
        mix: Mix | None = None,
        speeds: Speeds | None = None,
    ) -> None:
        self._hp, self._lengths, self._frames, self._sort_by = hp, lengths, frames, sort_by
        self._rows, self._mix = rows, mix
        self._has_speeds = speeds is not None
        sped = speeds or Speeds({}, frames[None], sort_by[None])
        unchanged = {axis: np.broadcast_to(values, sped.frames.shape) for axis, values in lengths.items()}
        self._speeds = Speeds({**unchanged, **sped.lengths}, sped.frames, sped.sort_by)
        self._batch_size = None if hp.max_batch_frames else hp.batch_size
        self._unit = self._batch_size or hp.batch_multiple
        self._is_shuffled = bool(hp.max_shapes or hp.bucket_boundaries)

    def schedule(self, split: str) -> Schedule:
        if split == "train":
            return self._training()
        rows = self._rows[split]
        return self._in_order(rows) if split == "all" else self._evaluation(rows[longest_first(self._sort_by[rows])])

    def for_streaming(self, split: str) -> StreamBuckets:
        """Under `max_shapes` they have the shapes that `schedule` gives. Otherwise they are few."""
        hp, rows = self._hp, self._rows[split]
        if hp.max_shapes and split in ("valid", "test"):
            return stream_buckets.by_shape(self.schedule(split), self._lengths)
        if split == "train" and self._mix:
            rows = np.asarray(self._mix.repeated_rows())
        ranked = rows[longest_first(self._sort_by[rows], scatter_ties=True)]
        if hp.max_shapes and split == "train":
            ranks = np.arange(len(ranked))
            if self._mix:  # The ranks of an epoch's turns differ a little, so go by length.
                ranks = (-self._ranking.lengths).searchsorted(-self._sort_by[ranked], "right") - 1
            bucket_of = np.searchsorted([bucket.end for bucket in self._buckets[:-1]], ranks, "right")
            sizes, shapes = zip(*((bucket.batch_size, bucket.padded) for bucket in self._buckets), strict=True)
            return StreamBuckets(ranked, bucket_of, sizes, shapes, self._lengths)
        ends = stream_buckets.bucket_ends(self._sort_by[ranked], hp.bucket_boundaries, self._unit)
        return stream_buckets.cut_at(ranked, ends, self._size_for_rows, self._lengths)

    def _training(self) -> Schedule:
        hp, ranking, speeds = self._hp, self._ranking, self._speeds
        full_batches(len(ranking), self._unit, "records")
        left_out = len(ranking) - self._buckets[-1].end
        buckets = [part for bucket in self._buckets for part in self._split_at_boundary(bucket, left_out)]
        firsts = [0, *itertools.accumulate(bucket.batches for bucket in buckets)]
        steps, repeats, jitter = firsts[-1], ranking.max_repeats, self._jitter
        pools = self._pool_bounds(buckets)

        @lru_cache(maxsize=2 * len(pools))
        def sorted_pool(epoch: int, pool: int) -> np.ndarray:
            gaps = randomness.shuffled(len(ranking), randomness.key(hp.seed, "left out", epoch), 0, left_out)
            kept_before_gaps = np.sort(gaps) - np.arange(left_out)
            places = np.arange(pools[pool], pools[pool + 1])
            rows = ranking.rows(places + kept_before_gaps.searchsorted(places, "right"), epoch)
            lengths = (
                np.zeros(len(rows)) if self._is_shuffled else speeds.sort_by[speeds.drawn(rows, hp.seed, epoch), rows]
            )
            order = padding.jittered_order(lengths, rows, jitter, randomness.key(hp.seed, "jitter", epoch))
            return rows[order].astype(np.uint32)

        def plan(step: int) -> Plan:
            epoch, place = divmod(step, steps)
            batch = int(randomness.shuffled(steps, randomness.key(hp.seed, "batches", epoch), place, 1)[0])
            number = bisect.bisect_right(firsts, batch) - 1
            bucket = buckets[number]
            first, stride = _dealt(bucket, batch - firsts[number], repeats)
            pool = bisect.bisect_right(pools, first) - 1
            rows = sorted_pool(epoch, pool)[first - pools[pool] :: stride][: bucket.batch_size].astype(np.int64)
            if repeats > 1:  # Or each rank would get its own lengths, and so its own folders.
                rows = rows[randomness.permutation(len(rows), randomness.key(hp.seed, "rows", step))]
            if not self._has_speeds:
                return Plan(rows, padded=bucket.padded or self._longest(rows))
            drawn = speeds.drawn(rows, hp.seed, epoch)
            longest = {axis: int(lengths[drawn, rows].max()) for axis, lengths in speeds.lengths.items()}
            return Plan(rows, padded=bucket.padded or longest, speeds=drawn)

        fixed = buckets[0].padded if hp.max_shapes == 1 else {}
        return Schedule(plan=plan, steps=steps, batch_size=self._batch_size, fixed=fixed)

    def _evaluation(self, ranked: np.ndarray) -> Schedule:
        shapes = []
        if self._hp.max_shapes and len(ranked):  # Without training records there are none to share, and one serves.
            shapes = self._buckets or [self._bucket_for(ranked, len(ranked))]
        ceilings = {axis: _ceilings(lengths[ranked]) for axis, lengths in self._lengths.items()} if shapes else {}
        frames = _ceilings(self._frames[ranked])
        batches: list[Bucket] = []
        start = 0
        while start < len(ranked):
            fitting = (b for b in reversed(shapes) if all(b.padded[a] >= most[start] for a, most in ceilings.items()))
            batch = next(fitting, None) or Bucket(0, self._size_for(frames[start], len(ranked) - start), 1, {})
            batches.append(batch._replace(start=start))
            start += batch.batch_size

        def plan(step: int) -> Plan:
            ranks, weights = filled(batches[step].start, batches[step].batch_size, len(ranked))
            return Plan(ranked[ranks], padded=batches[step].padded or self._longest(ranked[ranks]), weights=weights)

        fixed = shapes[0].padded if len(shapes) == self._hp.max_shapes == 1 else {}
        share = len(ranked) / (start or 1)
        return Schedule(plan=plan, steps=len(batches), batch_size=self._batch_size, real_share=share, fixed=fixed)

    def _in_order(self, rows: np.ndarray) -> Schedule:
        def plan(items: np.ndarray) -> Plan:
            return Plan(rows[items], padded=self._longest(rows[items]))

        whole = WholeRecords(self._lengths, self._frames, self._size_for_rows)
        return dataclasses.replace(single_pass(len(rows), self._size_for_rows(rows), plan), whole=whole)

    # What is the same in every epoch.

    @cached_property
    def _ranking(self) -> Ranking:
        rows = self._rows["train"]
        slowest = self._speeds.sort_by.max(axis=0) if self._has_speeds else self._sort_by
        ranking = Ranking(rows, slowest, self._mix, self._unit, self._hp.seed)
        if ranking.max_repeats > 1 and self._hp.max_batch_frames:
            size = self._largest_bucket(len(ranking), with_held_out=bool(self._hp.max_shapes)).batch_size
            # Where every batch needs each of the most repeated records, none of their turns may be left out.
            if ranking.max_repeats >= len(ranking) // size:
                return Ranking(rows, slowest, self._mix, size, self._hp.seed)
        return ranking

    def _largest_bucket(self, most: int, *, with_held_out: bool) -> Bucket:
        """One that holds any training record at any speed, in batches of at most `most`."""
        train = self._rows["train"]
        others = np.concatenate([self._rows["valid"], self._rows["test"]]) if with_held_out else train[:0]

        def longest(sped: np.ndarray, plain: np.ndarray) -> int:
            return int(max(sped[:, train].max(), plain[others].max(initial=0)))

        padded = {axis: longest(self._speeds.lengths[axis], lengths) for axis, lengths in self._lengths.items()}
        return Bucket(0, self._size_for(longest(self._speeds.frames, self._frames), most), 1, padded)

    @cached_property
    def _jitter(self) -> float:
        """The most that is added to a length before sorting."""
        if self._is_shuffled:
            return 1.0
        rows, budget = self._rows["train"], self._hp.max_batch_frames
        batches = self._training_batches
        jitter = padding.usual_jitter(int(self._sort_by[rows].sum(dtype=np.int64)) / len(rows), batches)
        if batches > padding.MAX_TUNED_BATCHES or self._ranking.max_repeats > 1:
            return jitter

        def batch_sizes(tried: float) -> np.ndarray:
            buckets = self._cut(self._ceilings_by_rank(self._speeds.frames, int(tried)) if budget else None, {})
            return np.repeat([bucket.batch_size for bucket in buckets], [bucket.batches for bucket in buckets])

        return padding.tuned_jitter(self._ranking.lengths, batch_sizes, jitter)

    @cached_property
    def _training_batches(self) -> int:
        """About how many an epoch has."""
        rows, turns, budget = self._rows["train"], len(self._ranking), self._hp.max_batch_frames
        if not budget:
            return max(turns // self._unit, 1)
        return max(int(self._frames[rows].sum(dtype=np.int64)) * turns // len(rows) // budget, 1)

    @cached_property
    def _buckets(self) -> list[Bucket]:
        hp = self._hp
        if len(self._ranking) < self._unit:
            return []
        if not (hp.max_batch_frames or hp.max_shapes):
            return self._cut(None, {})
        frames = self._ceilings_by_rank(self._speeds.frames, 0 if self._is_shuffled else int(self._jitter))
        axes = self._speeds.lengths.items() if hp.max_shapes else ()
        return self._cut(frames, {axis: self._ceilings_by_rank(lengths, 0) for axis, lengths in axes})

    def _ceilings_by_rank(self, values: np.ndarray, reach: int) -> np.ndarray:
        """For each rank, the greatest of `values` [speeds, records] among training rows at most `reach` longer."""
        order, descent = self._by_length
        firsts = descent.searchsorted(-self._ranking.lengths.astype(np.int64) - reach)
        return _ceilings(values[:, self._rows["train"]].ravel()[order])[firsts]

    @cached_property
    def _by_length(self) -> tuple[np.ndarray, np.ndarray]:
        """The order of all training records at all speeds, longest first, and their negated lengths."""
        lengths = self._speeds.sort_by[:, self._rows["train"]].ravel()
        order = longest_first(lengths)
        return order, -lengths[order].astype(np.int64)

    def _cut(self, frames: np.ndarray | None, ceilings: Mapping[Axis, np.ndarray]) -> list[Bucket]:
        """Cuts the ranks into buckets, given each rank's ceiling in `frames` and on each axis, where those count."""
        hp, total, repeats = self._hp, len(self._ranking), self._ranking.max_repeats
        ends = self._wanted_ends(frames)

        def size_at(start: int, most: int) -> int:
            return self._size_for(0 if frames is None else frames[start], most // self._unit * self._unit)

        buckets: list[Bucket] = []
        start = 0
        while total - start >= self._unit:
            padded = {axis: int(most[start]) for axis, most in ceilings.items()}
            bucket = Bucket(start, size_at(start, total - start), 1, padded)
            if hp.max_shapes and not buckets:  # The largest shape must hold the held-out records too.
                bucket = self._largest_bucket(total // self._unit * self._unit, with_held_out=True)
            most = (total - start) // bucket.batch_size
            # Rounding up lets the longest of the next bucket fill this one's last batch.
            wanted = -(-(ends[bisect.bisect_right(ends, start)] - start) // bucket.batch_size)
            bucket = bucket._replace(batches=min(max(wanted, repeats), most))
            rest = total - bucket.end
            too_few_to_deal = repeats > 1 and (not rest or rest < repeats * size_at(bucket.end, total))
            if too_few_to_deal or len(buckets) + 1 == hp.max_shapes:
                return [*buckets, bucket._replace(batches=most)]
            buckets.append(bucket)
            start = bucket.end
        return buckets

    def _wanted_ends(self, frames: np.ndarray | None) -> list[int]:
        """The ranks at which buckets should end."""
        hp, total = self._hp, len(self._ranking)
        if hp.bucket_boundaries:
            return self._boundary_ranks
        if frames is None:
            return [total]
        if hp.max_shapes:  # Under a budget, one shape is kept for the smaller batch that is left at the end.
            count = min(hp.max_shapes - bool(hp.max_batch_frames), self._training_batches // MIN_BATCHES_PER_SHAPE)
            return padding.best_bucket_ends(frames, count, self._unit * MIN_BATCHES_PER_SHAPE)
        units_that_fit = (hp.max_batch_frames or 0) // np.maximum(frames, 1) // self._unit
        return [*(np.flatnonzero(np.diff(units_that_fit)) + 1).tolist(), total]

    @cached_property
    def _boundary_ranks(self) -> list[int]:
        descent = -self._ranking.lengths
        return sorted({*descent.searchsorted(-np.array(self._hp.bucket_boundaries), "right").tolist(), len(descent)})

    def _split_at_boundary(self, bucket: Bucket, left_out: int) -> list[Bucket]:
        """Sets apart the batches that may reach over a given boundary, so that all others keep within theirs."""
        if not self._hp.bucket_boundaries or self._ranking.max_repeats > 1:
            return [bucket]
        boundary = self._boundary_ranks[bisect.bisect_right(self._boundary_ranks, bucket.start)]
        if boundary == len(self._ranking):
            return [bucket]
        inside = min(max(boundary - left_out - bucket.start, 0) // bucket.batch_size, bucket.batches)
        starts = [bucket.start + number * bucket.batch_size for number in range(inside, bucket.batches)]
        return [bucket._replace(batches=inside)] * (inside > 0) + [bucket._replace(start=s, batches=1) for s in starts]

    def _pool_bounds(self, buckets: list[Bucket]) -> list[int]:
        """Where each run of ranks that is sorted together starts, and where the last ends. None parts a deal."""
        repeats = self._ranking.max_repeats
        bounds, batches_in_pool = [0], 0
        for bucket in buckets:
            done = 0
            while done < bucket.batches:
                taken = max((BATCHES_SORTED_TOGETHER - batches_in_pool) // repeats, 1) * repeats
                if bucket.batches - done - taken < repeats:
                    taken = bucket.batches - done
                done, batches_in_pool = done + taken, batches_in_pool + taken
                if done < bucket.batches or batches_in_pool >= BATCHES_SORTED_TOGETHER or self._is_shuffled:
                    bounds.append(bucket.start + done * bucket.batch_size)
                    batches_in_pool = 0
        return bounds + [buckets[-1].end] * (batches_in_pool > 0)

    def _bucket_for(self, rows: np.ndarray, most: int) -> Bucket:
        return Bucket(0, self._size_for(self._frames[rows].max(), most), 1, self._longest(rows))

    def _size_for_rows(self, rows: np.ndarray) -> int:
        return self._size_for(self._frames[rows].max(initial=0), len(rows))

    def _size_for(self, frames: int, most: int) -> int:
        """The batch size for records of this length, when there are `most` of them."""
        if not self._hp.max_batch_frames:
            return self._hp.batch_size
        unit = self._hp.batch_multiple
        return max(min(self._hp.max_batch_frames // max(int(frames), 1) // unit, -(-most // unit)), 1) * unit

    def _longest(self, rows: np.ndarray) -> dict[Axis, int]:
        return {axis: max(lengths[rows].tolist()) for axis, lengths in self._lengths.items()}


def budget_filter(hp: HParams, frames: np.ndarray) -> dict[str, np.ndarray]:
    """Drops the records of which even the smallest batch would break the budget."""
    if not hp.max_batch_frames:
        return {}
    return {f"too long for max_batch_frames={hp.max_batch_frames}": frames > hp.max_batch_frames // hp.batch_multiple}


def _dealt(bucket: Bucket, batch: int, repeats: int) -> tuple[int, int]:
    """The first rank of one of a bucket's batches, and the distance between its ranks.

    Ranks are dealt to `repeats` batches at a time, and the last deal takes in the batches that are left over.
    """
    deals = max(bucket.batches // repeats, 1)
    deal = min(batch // repeats, deals - 1)
    first_batch = deal * repeats
    width = bucket.batches - first_batch if deal == deals - 1 else repeats
    return bucket.start + first_batch * bucket.batch_size + batch - first_batch, width


def _ceilings(lengths: np.ndarray) -> np.ndarray:
    """For each rank, the greatest length from there on."""
    return np.maximum.accumulate(lengths[::-1])[::-1]
