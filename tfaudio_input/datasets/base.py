"""`DataSet`: a job's batches for `tf.data`, Keras and NumPy, on any rank and from any step."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.datasets import streams
from tfaudio_input.datasets.job import Job
from tfaudio_input.datasets.own_fields import OwnFields
from tfaudio_input.datasets.prediction.by_uid import predict
from tfaudio_input.datasets.state import Start, first_step, whole_number
from tfaudio_input.datasets.views import DictView, FinitePass, Keys, StepTargets, TupleView
from tfaudio_input.delivery.executor import on_executor
from tfaudio_input.delivery.policy import policy_for
from tfaudio_input.delivery.stream import Fetch, Fetcher, Output, Stream, generate
from tfaudio_input.errors import SettingsError
from tfaudio_input.transforms.assembler import Place, TransformingAssembler

if TYPE_CHECKING:
    import tensorflow as tf

TupleKeys = tuple[Keys | None, Keys | None, Keys | None]  # x, y and sample_weight.


class DataSet(Job):
    """The surface that all jobs share.

    Args:
        hp: The settings. `batch_size` counts all ranks together.
        path: A records folder; a list of them, to join; or `{folder: weight}`, to mix.
        transforms: Augmentation and normalisation, from `tfaudio_input.transforms`. They replace the settings' own.

    Attributes:
        fields: What the job can serve: the stored fields, and spectrograms that are computed from the waveforms.
    """

    default_x: Keys
    default_y: Keys
    own_fields: OwnFields | None = None  # What `fields=` adds to the job's own keys.

    def train(
        self, start_step: Start = 0, rank: int = 0, world_size: int = 1, *, executor: Executor | None = None
    ) -> "tf.data.Dataset":
        """Endless batches as dicts. Rank r gets the r-th slice of each.

        Args:
            start_step: A step, or what `state` returned.
            executor: Makes the batches in place of this process's threads: any `concurrent.futures.Executor`, or a
                Dask `Client`. They are the same batches in the same order. Every view takes it.

        Example:
            >>> with loky.ProcessPoolExecutor(16) as pool:
            ...     for batch in data.train(executor=pool).take(1000):
            ...         train_step(batch)
        """
        return streams.as_dataset(self._served("train", None, start_step, [rank], world_size, executor))

    def epoch(
        self, number: int, rank: int = 0, world_size: int = 1, *, executor: Executor | None = None
    ) -> "tf.data.Dataset":
        """The `steps_per_epoch` batches of one epoch of `train`.

        Args:
            number: Counted from 0.

        Example:
            >>> for number in range(10):
            ...     for batch in data.epoch(number):
            ...         train_step(batch)
        """
        steps = self.steps_per_epoch
        first = whole_number(number, "epoch") * steps
        return streams.as_dataset(self._served("train", None, first, [rank], world_size, executor, count=steps))

    def valid(self, rank: int = 0, world_size: int = 1, *, executor: Executor | None = None) -> "tf.data.Dataset":
        """The same finite batches on every pass.

        The last is short. With several ranks or `max_shapes` it is filled up instead, with rows whose `weights` is 0.
        """
        return streams.as_dataset(self._served("valid", None, 0, [rank], world_size, executor))

    def test(self, rank: int = 0, world_size: int = 1, *, executor: Executor | None = None) -> "tf.data.Dataset":
        """Like `valid`, for the corpus's test split."""
        return streams.as_dataset(self._served("test", None, 0, [rank], world_size, executor))

    def all(self, rank: int = 0, world_size: int = 1, *, executor: Executor | None = None) -> "tf.data.Dataset":
        """Like `valid`, for every record, unfiltered and in order."""
        return streams.as_dataset(self._served("all", None, 0, [rank], world_size, executor))

    def batches(
        self,
        split: str = "train",
        start_step: Start = 0,
        rank: int = 0,
        world_size: int = 1,
        *,
        executor: Executor | None = None,
    ) -> Iterator[Batch]:
        """The dicts of `train`, `valid`, `test` or `all` as NumPy arrays, without TensorFlow."""
        return generate(self._served(split, None, start_step, [rank], world_size, executor))

    def keras(
        self,
        split: str = "train",
        x: Keys | None = None,
        y: Keys | None = None,
        sample_weight: Keys | None = None,
        *,
        start_step: Start = 0,
        rank: int = 0,
        world_size: int = 1,
        executor: Executor | None = None,
    ) -> "tf.data.Dataset":
        """Numeric tuples for `model.fit`, on any backend: (x, y), and sample weights if named or if a pass is finite.

        A finite pass gives padding and filler rows no weight, so Keras's loss doesn't depend on the batch size.

        Args:
            x, y: A key, a list of keys (giving a dict), or a mapping from your model's names to keys.
            sample_weight: A key that weighs every target, or a mapping from names in `y` to keys.

        Example:
            >>> train, valid = (data.keras(split, x="mel_targets", y="linear_targets") for split in ("train", "valid"))
            >>> model.fit(train, steps_per_epoch=data.steps_per_epoch, validation_data=valid, shuffle=False)
        """
        stream = self._served(split, (x, y, sample_weight), start_step, [rank], world_size, executor)
        return streams.as_keras_dataset(stream)

    def generator(
        self,
        split: str = "train",
        x: Keys | None = None,
        y: Keys | None = None,
        sample_weight: Keys | None = None,
        *,
        start_step: Start = 0,
        rank: int = 0,
        world_size: int = 1,
        executor: Executor | None = None,
    ) -> Iterator[tuple]:
        """The tuples of `keras` as NumPy arrays, without TensorFlow. Every split repeats without end.

        Where Keras is imported, a finite split's is also a `keras.utils.PyDataset` of one pass.
        """
        stream = self._served(split, (x, y, sample_weight), start_step, [rank], world_size, executor)
        return generate(stream) if stream.count is None else streams.repeating(stream)

    def distribute(
        self,
        strategy: "tf.distribute.Strategy",
        split: str = "train",
        x: Keys | None = None,
        y: Keys | None = None,
        sample_weight: Keys | None = None,
        *,
        start_step: Start = 0,
        executor: Executor | None = None,
    ) -> "tf.distribute.DistributedDataset":
        """The tuples of `keras`, each replica of `strategy` getting its slice. A worker reads only its own."""
        replicas = strategy.num_replicas_in_sync

        def for_worker(context: "tf.distribute.InputContext") -> "tf.data.Dataset":
            local = replicas // context.num_input_pipelines
            ranks = range(context.input_pipeline_id * local, (context.input_pipeline_id + 1) * local)
            stream = self._served(split, (x, y, sample_weight), start_step, ranks, replicas, executor)
            dataset = streams.as_dataset(stream)
            # A pass holds a batch for each local replica and step, and Keras would take their count for its steps.
            return streams.of_unknown_length(dataset) if stream.count and local > 1 else dataset

        return strategy.distribute_datasets_from_function(for_worker)

    def predict(
        self,
        model: Any,
        split: str = "all",
        x: Keys | None = None,
        lengths: Callable[[Any], int] | None = None,
        *,
        pad: bool | None = None,
    ) -> dict[str, Any]:
        """The model's output for each whole record of a split, by uid, as NumPy arrays without padding.

        Each record runs once and unaugmented, in batches of like length.

        Args:
            model: A Keras model on any backend, or a function of a NumPy batch. It may give a dict or a list.
            x: As for `keras`.
            lengths: Maps the length of the first input in time to that of the output, where they differ.
            pad: Whether records of different lengths may share a batch. By default they do if, in a trial on three
                records, padding doesn't change the outputs.

        Example:
            >>> logits = data.predict(model, "test", lengths=lambda frames: (frames + 1) // 2)
            >>> logits["LJ001-0001"].shape
            (416, 29)
        """
        return predict(self, model, split, x or self.default_x, lengths, pad)

    # Delivery.

    def open_assembler(self) -> TransformingAssembler:
        """The open files and buffers for `assemble`, which takes its `for_batch`."""
        return TransformingAssembler(self.fields, self.transforms)

    def step_targets(self, split: str) -> StepTargets:
        """The targets with one number per frame or symbol, whose padding a Keras loss must not see."""
        return StepTargets()

    def tuple_view(self, split: str, x: Keys, y: Keys, weights: Keys | None, finite: FinitePass | None) -> TupleView:
        """What `keras`, `generator` and `distribute` make of a batch."""
        return TupleView(self.outputs(split), x, y, weights, finite, self.step_targets(split))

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
        self.schedule(split)
        first = first_step(start, self.state)
        view = self._tuples(split, *keys, world_size) if keys else DictView(self.outputs(split), split != "train")
        stream = self._stream(split, view, first, ranks, world_size)
        if count is not None:
            stream = dataclasses.replace(stream, count=count)
        if executor is None:
            return stream
        return on_executor(stream, executor, self, partial(_fetch_of, (split, keys, first, ranks, world_size)))

    def _tuples(self, split: str, x: Keys | None, y: Keys | None, weights: Keys | None, world_size: int) -> TupleView:
        schedule = self.schedule(split)
        if not schedule.steps:
            remedy = "Raise valid_fraction, or leave validation out." if split == "valid" else "Choose another."
            raise SettingsError(f"The {split} split is empty. {self.selection} {remedy}")
        finite = None
        if split != "train":
            real_share = schedule.real_share if self._has_fillers(split, world_size) else 1.0
            finite = FinitePass(self.rows[split], real_share, lambda key: self.true_lengths(key, split))
        x, y = x or self.default_x, y or self.default_y
        if self.own_fields:
            self.own_fields.check_targets(x, y, weights, self.rows[split])
        return self.tuple_view(split, x, y, weights, finite)

    def _stream(self, split: str, view: DictView, first: int, ranks: Sequence[int], world_size: int) -> Stream:
        """Its batches take turns among `ranks`, step by step. Past a finite pass's end, `fetch` starts it again."""
        schedule = self.schedule(split)
        schedule.check_ranks(ranks[-1], world_size, self.hp.batch_multiple)
        is_finite = split != "train"
        ends_short = is_finite and not self._has_fillers(split, world_size)

        def open_fetch() -> Fetch:
            assembler = self.open_assembler()

            def fetch(number: int) -> list[np.ndarray]:
                step, turn = divmod(number, len(ranks))
                plan = schedule.plan((first + step) % schedule.steps if is_finite else first + step)
                plan = plan.without_fillers() if ends_short else plan.for_rank(ranks[turn], world_size)
                first_row = ranks[turn] * len(plan.rows)
                place = None if is_finite else Place(self.hp.seed, first + step, first_row, schedule.group_size)
                return view.values(self.assemble(plan, view.keys, assembler.for_batch(plan, place)), plan)

            return fetch

        rows = None if ends_short else schedule.batch_size and schedule.batch_size // world_size
        count = max(schedule.steps - first, 0) * len(ranks) if is_finite else None
        outputs = {key: Output(dtype, (rows, *shape)) for key, (dtype, shape) in view.outputs.items()}
        computes = bool(self.transforms) or self.fields.computes_any()
        load = streams.load_of(self.store, schedule, view, world_size, computes=computes)
        return Stream(Fetcher(open_fetch), outputs, count, view.arrange, policy_for(load, self.hp.read_threads))


def _fetch_of(arguments: tuple[Any, ...], data: DataSet) -> Fetch:
    """On a worker, with its copy of the dataset."""
    return data._served(*arguments).fetch
