"""A stream of batches as a `tf.data.Dataset`."""

import atexit
import contextlib
import math
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfaudio_input.batch.buffers import ALIGNMENT
from tfaudio_input.delivery.bundles import Bundles, Slot
from tfaudio_input.delivery.stream import Output, Stream, close

QUIET_SECONDS_AT_EXIT = 0.1
MAX_SECONDS_AT_EXIT = 60


class _Callbacks:
    """What TensorFlow's threads call. It shows whether they are still at it."""

    def __init__(self, stream: Stream, per_call: int) -> None:
        self._stream = stream
        self._per_call = per_call
        slots = [Slot(key, output, key in stream.policy.small_keys) for key, output in stream.outputs.items()]
        self.bundles_of_one, self.bundles_of_several = Bundles(slots), Bundles(slots * per_call)
        self.running: list[None] = []  # A counter that needs no lock.
        self.last_end = 0.0
        self.graphs: list[tf.Graph] = []  # TensorFlow forgets a callback when the graph that calls it is gone.
        _all_callbacks.add(self)

    def start(self, _: np.ndarray) -> np.ndarray:
        """An array for a new iterator to hold. When the iterator lets go of it, the stream is closed."""
        self.last_end = time.monotonic()
        return _array_with_finalizer(self.close)

    def read_one(self, number: np.ndarray) -> list[np.ndarray]:
        """The bundled arrays of a batch."""
        with self._counted():
            return self.bundles_of_one.joined(self._stream.fetch(int(number)))

    def read_several(self, first: np.ndarray) -> list[np.ndarray]:
        """How many batches were read, and the bundled arrays of `per_call` batches.

        It stops at the stream's end, and before a batch that fails. Blank arrays stand in for the rest.
        """
        arrays: list[np.ndarray] = []
        numbers = range(int(first), min(int(first) + self._per_call, _end_of(self._stream)))
        with self._counted():
            with contextlib.suppress(Exception):  # `read_one` will meet it again.
                for number in numbers:
                    arrays += self._stream.fetch(number)
            count = len(arrays) // len(self._stream.outputs)
            if count < self._per_call:
                arrays += list(map(_stand_in, self._stream.outputs.values())) * (self._per_call - count)
            return [np.array(count, np.int64), *self.bundles_of_several.joined(arrays)]

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        self.running.append(None)
        try:
            yield
        finally:
            self.last_end = time.monotonic()
            self.running.pop()

    def close(self) -> None:
        close(self._stream)


_all_callbacks: weakref.WeakSet[_Callbacks] = weakref.WeakSet()


def _forget_parents_reads() -> None:
    for callbacks in _all_callbacks:
        callbacks.running.clear()


os.register_at_fork(after_in_child=_forget_parents_reads)


@atexit.register
def _await_prefetching() -> None:
    """Lets live iterators fill their buffers and fall idle.

    A thread that enters Python once it is shutting down never returns, and its iterator would wait for it forever.
    """
    deadline = time.monotonic() + MAX_SECONDS_AT_EXIT
    while _all_callbacks and (began := time.monotonic()) < deadline:
        time.sleep(QUIET_SECONDS_AT_EXIT)
        if not any(callbacks.running or callbacks.last_end >= began for callbacks in _all_callbacks):
            return


def as_dataset(stream: Stream) -> tf.data.Dataset:
    """The stream's batches. Threads, files and buffers go when an iterator ends or is dropped.

    They can't go with the dataset, since its traced functions stay until a garbage collection.
    An error takes the place of its own batch, and of no other.
    """
    per_call = min(stream.policy.batches_per_call, stream.count or stream.policy.batches_per_call)
    callbacks = _Callbacks(stream, per_call)
    calls = -1 if stream.count is None else math.ceil(stream.count / per_call)

    def arranged(tensors: Iterator[tf.Tensor]) -> Any:
        return stream.arrange({key: next(tensors) for key in stream.outputs})

    @tf.autograph.experimental.do_not_convert
    def start(anchor: tf.Tensor) -> tf.Tensor:
        return _call(callbacks, _Callbacks.start, [anchor], [tf.uint8])[0]

    @tf.autograph.experimental.do_not_convert
    def read_one(number: tf.Tensor, _: tf.Tensor) -> Any:
        bundles = callbacks.bundles_of_one
        return arranged(iter(bundles.parted(_call(callbacks, _Callbacks.read_one, [number], bundles.dtypes))))

    @tf.autograph.experimental.do_not_convert
    def read_several(call: tf.Tensor, held: tf.Tensor) -> tf.data.Dataset:
        """As a dataset, the batches pass between the stages as one tensor."""
        first, bundles = call * per_call, callbacks.bundles_of_several
        count, *joined = _call(callbacks, _Callbacks.read_several, [first], [tf.int64, *bundles.dtypes])
        count.set_shape([])
        tensors = iter(bundles.parted(joined))
        batches = tf.data.experimental.from_list([arranged(tensors) for _ in range(per_call)])

        def with_the_rest_one_by_one() -> tf.data.Dataset:
            left = tf.minimum(first + per_call, _end_of(stream)) - first - count
            rest = tf.data.Dataset.from_tensors(held).repeat(left).enumerate(first + count)
            return batches.take(count).concatenate(rest.map(read_one))

        return tf.cond(count == per_call, lambda: batches, with_the_rest_one_by_one)

    @tf.autograph.experimental.do_not_convert
    def read_all(held: tf.Tensor) -> tf.data.Dataset:
        # The map holds its input until its last read has ended, so no read opens the stream again once it is closed.
        numbered = tf.data.Dataset.from_tensors(held).repeat(calls).enumerate()
        read = read_one if per_call == 1 else read_several
        return numbered.map(read, stream.policy.threads, deterministic=True)  # It reads ahead by itself.

    dataset = tf.data.Dataset.from_tensors(_anchor(callbacks)).map(start).flat_map(read_all)
    if per_call > 1:
        dataset = dataset.flat_map(_itself)
    dataset = _with_cardinality(dataset, stream.count)
    options = tf.data.Options()
    # A read blocks its thread, which must not be one that the model needs, or a stage that the user adds.
    options.threading.private_threadpool_size = threads = stream.policy.threads + (os.cpu_count() or 1)
    # The autotuner would buffer dozens of batches, and closing an iterator can wait out its sleep of up to a minute.
    options.autotune.enabled = False
    options.autotune.initial_parallelism = threads  # Without the autotuner, this is what AUTOTUNE stands for.
    return dataset.with_options(options)


def _with_cardinality(dataset: tf.data.Dataset, count: int | None) -> tf.data.Dataset:
    """Only declares it. After a failed batch, `assert_cardinality` would raise for ever rather than end."""
    if count is None:
        return dataset.repeat()
    endless_in_name = dataset.take(0).repeat()
    return dataset.concatenate(endless_in_name).take(count)


def _end_of(stream: Stream) -> int:
    return sys.maxsize if stream.count is None else stream.count


def _stand_in(output: Output) -> np.ndarray:
    shape = [size or 0 for size in output.shape]
    return np.full(shape, b"", object) if output.dtype == "string" else np.zeros(shape, output.dtype)


def _call(
    callbacks: _Callbacks, method: Callable[..., Any], arguments: list[tf.Tensor], dtypes: list[tf.DType]
) -> list[tf.Tensor]:
    """`tf.numpy_function` of a method, which lives as long as the graph. TensorFlow before 2.22 would never free it."""
    graph = tf.compat.v1.get_default_graph()
    graph.tfaudio_callbacks = callbacks
    callbacks.graphs.append(graph)
    weak = weakref.proxy(callbacks)
    tensors = tf.numpy_function(lambda *values: method(weak, *values), arguments, dtypes, stateful=False)
    return tf.nest.flatten(tensors)


def _anchor(callbacks: _Callbacks) -> tf.Tensor:
    """A tensor that keeps the callbacks alive where only TensorFlow holds the dataset, as in a dataset of datasets."""
    if not tf.executing_eagerly():  # The graph being built holds them.
        return tf.zeros(ALIGNMENT, tf.uint8)
    return tf.experimental.dlpack.from_dlpack(_array_with_finalizer(callbacks.close).__dlpack__())


def _array_with_finalizer(finalizer: Callable[[], None]) -> np.ndarray:
    """A small array that TensorFlow holds rather than copies, so that the finalizer runs when TensorFlow is done."""
    memory = np.zeros(2 * ALIGNMENT, np.uint8)
    weakref.finalize(memory, finalizer).atexit = False
    first = -memory.ctypes.data % ALIGNMENT
    return memory[first : first + ALIGNMENT]


@tf.autograph.experimental.do_not_convert
def _itself(batches: tf.data.Dataset) -> tf.data.Dataset:
    return batches
