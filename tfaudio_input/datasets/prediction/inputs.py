"""What a model gets of whole records: which keys run in time, and batches of like length."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.datasets import streams
from tfaudio_input.datasets.job import Job
from tfaudio_input.datasets.prediction.model import Model
from tfaudio_input.datasets.views import DictView, Keys, TupleView, keys_in
from tfaudio_input.delivery.policy import policy_for
from tfaudio_input.delivery.stream import Fetch, Fetcher, Stream, generate
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.padding import best_bucket_ends
from tfaudio_input.plan.schedule import Axis, Plan, Schedule, WholeRecords, filled
from tfaudio_input.records.schema import time_axis
from tfaudio_input.transforms.assembler import TransformingAssembler

# Each shape costs a compiling model seconds, and any other only one batch that is not full.
COMPILED_BUCKETS, BUCKETS = 8, 16


class Timed(NamedTuple):
    """An input that runs in time.

    Attributes:
        axis: In the batch.
        lengths: [records], or None where only the batch tells them, as of an extractor's output.
        declared: The length that the model insists on.
    """

    axis: int
    lengths: np.ndarray | None
    declared: int | None


class Inputs:
    """The keys that `x` names.

    Attributes:
        timed: Those of them that run in time, in the order of `x`.
    """

    def __init__(self, data: Job, x: Keys, model: Model) -> None:
        schedule, outputs = data.schedule("all"), data.outputs("all")
        self.data, self.keys = data, keys_in(x)
        self._tuples = TupleView(outputs, x, x, None, None)
        self._view = DictView({key: outputs[key] for key in outputs if key in (*self.keys, "lengths")}, False)
        self._fixed = dict(schedule.fixed)
        self.whole = schedule.whole or WholeRecords({}, np.ones(len(data.store), int), lambda _: data.hp.batch_size)
        self.timed: dict[str, Timed] = {}
        for name, key in zip(x if isinstance(x, Mapping) else self.keys, self.keys, strict=True):
            shape = outputs[key].shape
            lengths = self.whole.key_lengths.get(key, data.true_lengths(key, "all"))
            if lengths is not None or None in shape:
                axis = time_axis(len(shape))
                if None in shape and shape[axis] is not None:
                    axis = shape.index(None)
                axis += 1  # For the batch's own.
                declared = model.declared_input(name) or ()
                self.timed[key] = Timed(axis, lengths, declared[axis] if axis < len(declared) else None)
        self._varying = [key for key, timed in self.timed.items() if None in outputs[key].shape or self.whole.windows]

    def record_lengths(self, key: str) -> np.ndarray:
        """[records] lengths that are equal where the key's are."""
        lengths = self.timed[key].lengths
        return self.whole.sort_by if lengths is None else lengths

    def batch_lengths(self, key: str, plan: Plan, batch: Batch) -> np.ndarray:
        """[batch] the key's steps that are no padding."""
        if self.timed[key].lengths is None and "lengths" in batch:
            return batch["lengths"]
        return self.record_lengths(key)[plan.rows]

    def pad_as_declared(self, rows: np.ndarray) -> None:
        """Pads to the model's length from now on, where it has one."""
        for key in [key for key in self._varying if self.timed[key].declared]:
            lengths, size = self.timed[key].lengths, self.timed[key].declared or 0
            if lengths is None:
                continue
            longest = rows[lengths[rows].argmax()]
            if lengths[longest] > size:
                raise SettingsError(
                    f"The model takes {size:,} steps of {key}, and {self.data.store.uid(longest)!r} has "
                    f"{lengths[longest]:,}. Declare that axis of its Input as None, or leave out what is longer."
                )
            self._fixed |= {axis: size for axis, own in self.whole.lengths.items() if np.array_equal(own, lengths)}
            self._varying.remove(key)

    def groups_of_one_length(self, rows: np.ndarray) -> list[np.ndarray]:
        """The rows from the longest to the shortest, cut wherever the length of any input changes."""
        if not self._varying:
            return [rows]
        lengths = np.array(sorted((self.record_lengths(key)[rows] for key in self._varying), key=np.sum), np.int64)
        order = np.lexsort(-lengths)
        return np.split(rows[order], np.flatnonzero(np.diff(lengths[:, order]).any(axis=0)) + 1)

    def buckets(self, groups: Sequence[np.ndarray], compiles: bool) -> list[np.ndarray]:
        """The groups, joined into a few that need little padding."""
        rows = np.concatenate(groups)
        lengths = max((self.record_lengths(key)[rows] for key in self._varying), key=np.sum)
        count = self.data.hp.max_shapes or (COMPILED_BUCKETS if compiles else BUCKETS)
        return np.split(rows, best_bucket_ends(lengths.astype(np.int64), count, 1)[:-1])

    def plans(self, bucket: np.ndarray, one_shape: bool) -> Iterator[Plan]:
        """Batches of about equal size. With `one_shape`, all are padded alike and the last is filled up."""
        count = -(-len(bucket) // self.whole.batch_size(bucket))
        size, padded = -(-len(bucket) // count), self.longest(bucket)
        for start in range(0, len(bucket), size):
            if one_shape:
                places, weights = filled(start, size, len(bucket))
                yield Plan(bucket[places], padded=padded, weights=weights, whole=False)
            else:
                yield Plan(bucket[start : start + size], padded=self.longest(bucket[start : start + size]))

    def longest(self, rows: np.ndarray) -> dict[Axis, int]:
        return {axis: int(lengths[rows].max()) for axis, lengths in self.whole.lengths.items()} | self._fixed

    def batches(self, plans: Sequence[Plan]) -> Iterator[Batch]:
        """Read ahead, while the model runs."""
        data, view = self.data, self._view

        def open_fetch() -> Fetch:
            assembler = TransformingAssembler(data.fields, data.transforms)

            def fetch(number: int) -> list[np.ndarray]:
                plan = plans[number]
                return view.values(data.assemble(plan, view.keys, assembler.for_batch(plan)), plan)

            return fetch

        schedule = Schedule(plan=plans.__getitem__, steps=len(plans), batch_size=None)
        computes = bool(data.transforms) or data.fields.computes_any()
        policy = policy_for(streams.load_of(data.store, schedule, view, 1, computes=computes), data.hp.read_threads)
        return generate(Stream(Fetcher(open_fetch), view.outputs, len(plans), view.arrange, policy))

    def arranged(self, batch: Batch) -> Any:
        """As `x` says."""
        return self._tuples.arrange(batch)[0]
