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
    """The base class of every dataset. It gives a job's batches to `tf.data`, Keras and NumPy.

    Open one of its subclasses, such as `TFDataSet`, and call one of these:

    - `train`, `epoch`, `valid`, `test` and `all` give dicts as a `tf.data.Dataset`, and `batches` as NumPy arrays.
    - `keras`, `generator` and `distribute` give tuples for `model.fit`.
    - `streaming` and `streaming_keras` give dicts and tuples from TensorFlow ops alone.
    - `predict` runs a model over whole records.

    A split is "train", "valid", "test" or "all". Training has no end, and the others are one pass. A training batch
    depends only on the records, the settings and its step, so a run can resume at any step, on any number of ranks.

    To write a new job, subclass it: `choose_rows` has a whole example.

    Args:
        hp: The settings, as an `HParams`. `batch_size` counts all ranks together.
        path: A records folder; a list of them, to join; or `{folder: weight}`, to mix.
        transforms: Augmentation and normalisation, from `tfaudio_input.transforms`. They replace those in `hp`.
        where: Keeps only some records, in every split. It is a dict such as `{"speaker": "anna"}`, or a function such
            as `lambda r: r.seconds > 3`. That gets `uid`, `speaker`, `emotion`, `seconds`, `folder` and each scalar
            field as arrays with a value per record, and returns a mask.

    Attributes:
        hp: The settings.
        rows: For each split, the positions of its records.
        selection: What was kept and dropped. Print it for the counts; its `dropped` has them by reason.
        fields: What the job can serve: the stored fields, and spectrograms that are computed from the waveforms.
        default_x, default_y: The keys that `keras` gives if none are named.

    Raises:
        RecordsError: The records are missing, unfinished or damaged.
        SettingsError: The settings contradict the records, or too few records are left for a batch.

    Example:
        >>> from tfaudio_input import HParams, TFDataSet
        >>> hp = HParams.load("records", batch_size=4)
        >>> data = TFDataSet(hp, "records")
        >>> print(data.selection)
        Records: 43 train, 5 valid, 0 test.
    """

    def train(
        self, start_step: Start = 0, rank: int = 0, world_size: int = 1, *, executor: Executor | None = None
    ) -> "tf.data.Dataset":
        """Training batches without end, as a `tf.data.Dataset` of dicts. They are shuffled, batched and augmented.

        Args:
            start_step: The step to begin with, counted from 0, or what `state` returned.
            rank, world_size: This process gets slice `rank` of `world_size` equal slices of each batch.
            executor: Makes the batches in place of this process's threads: any `concurrent.futures.Executor`, or a Dask
                `Client`. They are the same batches in the same order.

        Raises:
            SettingsError: `world_size` doesn't divide the batch, or the state is of other records or settings.

        Example:
            >>> for batch in data.train(rank=0, world_size=2).take(2):
            ...     print(batch["mel_targets"].shape)
            (2, ..., 80)
            (2, ..., 80)
        """
        return streams.as_dataset(self._served("train", None, start_step, [rank], world_size, executor))

    def epoch(
        self, number: int, rank: int = 0, world_size: int = 1, *, executor: Executor | None = None
    ) -> "tf.data.Dataset":
        """One epoch of `train`, as a finite `tf.data.Dataset` of `steps_per_epoch` dicts.

        Args:
            number: The epoch, counted from 0.
            rank, world_size: This process gets slice `rank` of `world_size` equal slices of each batch.
            executor: Makes the batches, as for `train`.

        Example:
            >>> sum(1 for batch in data.epoch(3))
            10
        """
        steps = self.steps_per_epoch
        first = whole_number(number, "epoch") * steps
        return streams.as_dataset(self._served("train", None, first, [rank], world_size, executor, count=steps))

    def valid(self, rank: int = 0, world_size: int = 1, *, executor: Executor | None = None) -> "tf.data.Dataset":
        """One pass over the validation split, as a `tf.data.Dataset` of dicts. It is unaugmented and always the same.

        Its batches have one more key, `weights`: float32 [batch], 1 for a real row. The last batch is short. With
        several ranks or `max_shapes` it is filled up instead, with rows whose `weights` is 0.

        Args:
            rank, world_size: This process gets slice `rank` of `world_size` equal slices of each batch.
            executor: Makes the batches, as for `train`.

        Example:
            >>> [batch["weights"].numpy().tolist() for batch in data.valid()]
            [[1.0, 1.0, 1.0, 1.0], [1.0]]
        """
        return streams.as_dataset(self._served("valid", None, 0, [rank], world_size, executor))

    def test(self, rank: int = 0, world_size: int = 1, *, executor: Executor | None = None) -> "tf.data.Dataset":
        """Like `valid`, for the corpus's own test split. It is empty if the corpus has none.

        Args:
            rank, world_size: This process gets slice `rank` of `world_size` equal slices of each batch.
            executor: Makes the batches, as for `train`.

        Example:
            >>> list(data.test())
            []
        """
        return streams.as_dataset(self._served("test", None, 0, [rank], world_size, executor))

    def all(self, rank: int = 0, world_size: int = 1, *, executor: Executor | None = None) -> "tf.data.Dataset":
        """Like `valid`, for the records of all splits in stored order.

        The job's filters don't act on it, but `where` and the subset settings do.

        Args:
            rank, world_size: This process gets slice `rank` of `world_size` equal slices of each batch.
            executor: Makes the batches, as for `train`.

        Example:
            >>> next(iter(data.all()))["uid"].numpy().tolist()
            [b'demo-001', b'demo-002', b'demo-003', b'demo-004']
        """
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
        """The dicts of `train`, `valid`, `test` or `all` as NumPy arrays, without TensorFlow. Strings come as bytes.

        Args:
            split: "train", which has no end, or "valid", "test" or "all", which are one pass.
            start_step: The step to begin with, or what `state` returned.
            rank, world_size: This process gets slice `rank` of `world_size` equal slices of each batch.
            executor: Makes the batches, as for `train`.

        Example:
            >>> batch = next(data.batches("all"))
            >>> batch["mel_targets"].shape, batch["spec_lengths"].tolist()
            ((4, 165, 80), [165, 162, 147, 162])
        """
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
        """Batches for `model.fit` and `model.evaluate` on any Keras backend, as a `tf.data.Dataset` of tuples.

        A tuple is `(x, y)`, with sample weights as a third item if they are named or the pass is finite. A finite pass
        gives padding and filler rows no weight, so Keras's loss doesn't depend on the batch size.

        Args:
            split: "train", which has no end, so that `fit` needs `steps_per_epoch`; or "valid", "test" or "all".
            x, y: A key, which gives an array; a list of keys, which gives a dict; or a mapping from your model's names
                to keys. By default, the job's `default_x` and `default_y`.
            sample_weight: A key that weighs every target, or a mapping from names in `y` to keys.
            start_step: The step to begin with, or what `state` returned.
            rank, world_size: This process gets slice `rank` of `world_size` equal slices of each batch.
            executor: Makes the batches, as for `train`.

        Raises:
            SettingsError: A key is unknown or holds text, or the split is empty.

        Example:
            >>> import keras
            >>> model = keras.Sequential([keras.Input((None, 80)), keras.layers.Dense(1025)])
            >>> model.compile("adam", "mae")
            >>> train, valid = (data.keras(split, x="mel_targets", y="linear_targets") for split in ("train", "valid"))
            >>> steps = data.steps_per_epoch
            >>> list(model.fit(train, steps_per_epoch=steps, validation_data=valid, shuffle=False, verbose=0).history)
            ['loss', 'val_loss']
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
        """The tuples of `keras` as an iterator of NumPy arrays, without TensorFlow. Every split repeats without end.

        Where Keras is imported, a finite split's iterator is also a `keras.utils.PyDataset` of one pass.

        Args:
            split, x, y, sample_weight, start_step, rank, world_size, executor: As for `keras`.

        Example:
            >>> mel, linear, weights = next(data.generator("all", x="mel_targets", y="linear_targets"))
            >>> mel.shape, linear.shape, weights.shape
            ((4, 165, 80), (4, 165, 1025), (4, 165))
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
        """The tuples of `keras` as a `tf.distribute.DistributedDataset`, for several devices or workers.

        Args:
            strategy: A `tf.distribute.Strategy`. Each of its replicas gets a slice of each batch, and a worker reads
                only those of its own.
            split, x, y, sample_weight, start_step, executor: As for `keras`.

        Example:
            >>> import tensorflow as tf
            >>> strategy = tf.distribute.OneDeviceStrategy("/cpu:0")
            >>> mel, linear = next(iter(data.distribute(strategy, x="mel_targets", y="linear_targets")))
            >>> mel.shape
            TensorShape([4, ..., 80])
        """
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
        can't resume at a step. docs/streaming.md shows it with a service.

        Args:
            split: "train", "valid", "test" or "all".
            epochs: Passes over the split. By default training has no end, and any other split has one.
            rank, world_size: Each rank reads its own shards, in batches of `batch_size / world_size`.

        Raises:
            SettingsError: The job is not `TFDataSet`, `EmotionDataSet` or `ASRDataSet`, or it needs Python for its
                batches, as transforms do.

        Example:
            >>> sum(int(tf.reduce_sum(batch["weights"])) for batch in data.streaming("valid"))
            5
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

        Args:
            split, epochs, rank, world_size: As for `streaming`.
            x, y, sample_weight: As for `keras`.

        Example:
            >>> mel, linear = next(iter(data.streaming_keras(x="mel_targets", y="linear_targets")))
            >>> linear.shape
            TensorShape([4, ..., 1025])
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
        """Runs a model on each whole record of a split, once and unaugmented, in batches of like length.

        Args:
            model: A Keras model on any backend, or a function of a NumPy batch. It may give a dict or a list.
            split: "train", "valid", "test" or "all".
            x: The model's inputs, as for `keras`.
            lengths: Maps the length of the first input in time to that of the output, where they differ, as in
                `lambda frames: (frames + 1) // 2`.
            pad: Whether records of different lengths may share a batch. By default they do if, in a trial on three
                records, padding doesn't change the outputs.

        Returns:
            A dict from uid to that record's output, as NumPy arrays without padding, in the model's own structure.

        Example:
            >>> outputs = data.predict(model, x="mel_targets")
            >>> len(outputs), outputs["demo-001"].shape
            (48, (165, 1025))
        """
        return predict(self, model, split, x or self.default_x, lengths, pad)
