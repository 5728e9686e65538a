"""`DataSet`: a job's batches for `tf.data`, Keras and NumPy, on any rank and from any step."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.datasets import streams
from tfaudio_input.datasets.prediction.by_uid import predict
from tfaudio_input.datasets.state import Start, whole_number
from tfaudio_input.datasets.stream_source import StreamSource
from tfaudio_input.datasets.views import Keys
from tfaudio_input.delivery.stream import generate

if TYPE_CHECKING:
    import tensorflow as tf


class DataSet(StreamSource):
    """The surface that all jobs share.

    Args:
        hp: The settings. `batch_size` counts all ranks together.
        path: A records folder; a list of them, to join; or `{folder: weight}`, to mix.
        transforms: Augmentation and normalisation, from `tfaudio_input.transforms`. They replace the settings' own.

    Attributes:
        fields: What the job can serve: the stored fields, and spectrograms that are computed from the waveforms.
    """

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
            return streams.as_dataset(stream)

        return streams.distributed(strategy, for_worker, is_finite=split != "train")

    def streaming(
        self, split: str = "train", epochs: int | None = None, *, rank: int = 0, world_size: int = 1
    ) -> "tf.data.Dataset":
        """The dicts of `train` or `valid` from TensorFlow ops alone, for a tf.data service or a remote TPU host.

        The records, keys and values are the same. Shards are read front to back, so the shuffle is partial and a run
        can't resume at a step. It is for `TFDataSet`, `EmotionDataSet` and `ASRDataSet`, without transforms.

        Args:
            epochs: Passes over the split. By default training has no end, and any other split has one.
            rank, world_size: Each rank reads its own shards, in batches of `batch_size / world_size`.

        Example:
            >>> service = tf.data.experimental.service.distribute("distributed_epoch", "grpc://dispatcher:5050")
            >>> for batch in data.streaming("train").apply(service):
            ...     train_step(batch)
        """
        from tfaudio_input.datasets.streaming import streaming  # It imports TensorFlow.

        return streaming(self, split, None, epochs, rank, world_size)

    def streaming_keras(
        self,
        split: str = "train",
        x: Keys | None = None,
        y: Keys | None = None,
        sample_weight: Keys | None = None,
        *,
        epochs: int | None = None,
        rank: int = 0,
        world_size: int = 1,
    ) -> "tf.data.Dataset":
        """The tuples of `keras`, read as `streaming` reads.

        Example:
            >>> train, valid = map(data.streaming_keras, ("train", "valid"))
            >>> model.fit(train, steps_per_epoch=data.steps_per_epoch, validation_data=valid, shuffle=False)
        """
        from tfaudio_input.datasets.streaming import streaming  # It imports TensorFlow.

        return streaming(self, split, (x, y, sample_weight), epochs, rank, world_size)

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
