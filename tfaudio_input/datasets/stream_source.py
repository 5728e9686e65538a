"""`StreamSource`: from a job's plans to the numbered batches behind each view."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from tfaudio_input.datasets import streams
from tfaudio_input.datasets.job import Job
from tfaudio_input.datasets.output_checks import check_batch
from tfaudio_input.datasets.own_fields import OwnFields
from tfaudio_input.datasets.state import Start, first_step
from tfaudio_input.datasets.views import DictView, FinitePass, Keys, StepTargets, TupleView
from tfaudio_input.delivery.executor import on_executor
from tfaudio_input.delivery.graph.nodes import Node
from tfaudio_input.delivery.policy import policy_for
from tfaudio_input.delivery.stream import Fetch, Fetcher, Output, Stream
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.stream_buckets import StreamBuckets
from tfaudio_input.transforms.assembler import Place, TransformingAssembler

TupleKeys = tuple[Keys | None, Keys | None, Keys | None]  # x, y and sample_weight.


class StreamSource(Job):
    """The part of `DataSet` that makes streams, for any split, keys, ranks and executor."""

    default_x: Keys
    default_y: Keys
    own_fields: OwnFields | None = None  # What `fields=` adds to the job's own keys.

    def open_assembler(self) -> TransformingAssembler:
        """The open files and buffers for `assemble`, which takes its `for_batch`."""
        return TransformingAssembler(self.fields, self.transforms)

    def step_targets(self, split: str) -> StepTargets:
        """The targets with one number per frame or symbol, whose padding a Keras loss must not see."""
        return StepTargets()

    def tuple_view(self, split: str, x: Keys, y: Keys, weights: Keys | None, finite: FinitePass | None) -> TupleView:
        """What `keras`, `generator` and `distribute` make of a batch."""
        return TupleView(self.outputs(split), x, y, weights, finite, self.step_targets(split))

    def tuples(self, split: str, keys: TupleKeys, real_share: float) -> TupleView:
        """The Keras view. `real_share` is the share of a finite pass's rows that are no fillers."""
        self.check_has_records(split)
        finite = None
        if split != "train":
            finite = FinitePass(self.rows[split], real_share, lambda key: self.true_lengths(key, split))
        x, y, weights = keys[0] or self.default_x, keys[1] or self.default_y, keys[2]
        if self.own_fields:
            self.own_fields.check_targets(x, y, weights, self.rows[split])
        return self.tuple_view(split, x, y, weights, finite)

    def check_has_records(self, split: str) -> None:
        if not self.schedule(split).steps:
            remedy = "Raise valid_fraction, or leave validation out." if split == "valid" else "Choose another."
            raise SettingsError(f"The {split} split is empty. {self.selection} {remedy}")

    def for_streaming(self, split: str) -> tuple[StreamBuckets, dict[str, Node]]:
        """The split's records in buckets, and how TensorFlow ops make each key that `assemble` gives."""
        raise SettingsError(
            f"{type(self).__name__} has no streaming, which is for whole stored records: TFDataSet, EmotionDataSet "
            "and ASRDataSet. Use train(), with executor= if one host's cores are too few."
        )

    def _has_fillers(self, split: str, world_size: int) -> bool:
        """Whether a finite pass must fill up its last batch, since shapes must be equal."""
        return world_size != 1 or (bool(self.hp.max_shapes) and split != "all")

    def _served(
        self,
        split: str,
        keys: TupleKeys | None,
        start: Start,
        ranks: Sequence[int],
        world_size: int,
        executor: Executor | None = None,
        count: int | None = None,
    ) -> Stream:
        """The stream of a view: tuples if `keys` are given, else dicts. `count` ends a training stream."""
        schedule, first = self.schedule(split), first_step(start, self.state)
        real_share = schedule.real_share if self._has_fillers(split, world_size) else 1.0
        view = self.tuples(split, keys, real_share) if keys else DictView(self.outputs(split), split != "train")
        stream = self._stream(split, view, first, ranks, world_size, count)
        if executor is None:
            return stream
        return on_executor(stream, executor, self, partial(_fetch_of, (split, keys, first, ranks, world_size)))

    def _stream(
        self, split: str, view: DictView, first: int, ranks: Sequence[int], world_size: int, count: int | None
    ) -> Stream:
        """Its batches take turns among `ranks`, step by step. Past a finite pass's end, `fetch` starts it again."""
        schedule = self.schedule(split)
        schedule.check_ranks(ranks[-1], world_size, self.hp.batch_multiple)
        is_finite = split != "train"
        ends_short = is_finite and not self._has_fillers(split, world_size)
        declared = {key: output for key, output in self.outputs(split).items() if key in view.keys}

        def open_fetch() -> Fetch:
            assembler, is_checked = self.open_assembler(), False

            def fetch(number: int) -> list[np.ndarray]:
                nonlocal is_checked
                step, turn = divmod(number, len(ranks))
                plan = schedule.plan((first + step) % schedule.steps if is_finite else first + step)
                plan = plan.without_fillers() if ends_short else plan.for_rank(ranks[turn], world_size)
                first_row = ranks[turn] * len(plan.rows)
                place = None if is_finite else Place(self.hp.seed, first + step, first_row, schedule.group_size)
                batch = self.assemble(plan, view.keys, assembler.for_batch(plan, place))
                if not is_checked:  # One batch shows a new job's mistakes, and the rest needn't pay.
                    check_batch(type(self).__name__, batch, declared, len(plan.rows))
                    is_checked = True
                return view.values(batch, plan)

            return fetch

        rows = None if ends_short else schedule.batch_size and schedule.batch_size // world_size
        if is_finite:
            count = max(schedule.steps - first, 0) * len(ranks)
        outputs = {key: Output(dtype, (rows, *shape)) for key, (dtype, shape) in view.outputs.items()}
        computes = bool(self.transforms) or self.fields.computes_any()
        load = streams.load_of(self.store, schedule, view, world_size, computes=computes)
        return Stream(Fetcher(open_fetch), outputs, count, view.arrange, policy_for(load, self.hp.read_threads, count))


def _fetch_of(arguments: tuple[Any, ...], data: StreamSource) -> Fetch:
    """On a worker, with its copy of the dataset."""
    return data._served(*arguments).fetch
