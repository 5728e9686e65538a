"""Weighs a view's stream, and hands it to TensorFlow or Keras. Only those who ask for them import them."""

import dataclasses
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tfaudio_input.datasets.views import DictView
from tfaudio_input.delivery.policy import Load
from tfaudio_input.delivery.stream import Output, Stream, generate
from tfaudio_input.plan.schedule import Schedule
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.store import Store

if TYPE_CHECKING:
    import tensorflow as tf

_PLANS_TO_WEIGH = 8


def load_of(store: Store, schedule: Schedule, view: DictView, world_size: int, *, computes: bool) -> Load:
    row_bytes = batch_bytes = 0
    key_bytes: dict[str, int] = {}
    for plan in map(schedule.plan, range(min(schedule.steps, _PLANS_TO_WEIGH))):
        rows, by_key = len(plan.rows) // world_size, view.rough_row_bytes(plan)
        row = max(sum(by_key.values()), 4 * max(plan.padded.values(), default=1))  # An extractor may make little of it.
        row_bytes, batch_bytes = max(row_bytes, row), max(batch_bytes, rows * row)
        key_bytes = {key: max(key_bytes.get(key, 0), rows * size) for key, size in by_key.items()}
    return Load(row_bytes, batch_bytes, Reader(store).is_remote, computes, key_bytes)


def as_dataset(stream: Stream) -> "tf.data.Dataset":
    from tfaudio_input.delivery import iterator, tf_data

    return iterator.BatchDataset(tf_data.as_dataset(stream))


def distributed(
    strategy: "tf.distribute.Strategy", for_worker: Callable[..., "tf.data.Dataset"], *, is_finite: bool
) -> "tf.distribute.DistributedDataset":
    """Keras takes the count of one dataset's batches for a pass's steps, so replicas must not share a counted one."""
    import tensorflow as tf

    if is_finite and isinstance(strategy, tf.distribute.MirroredStrategy):
        options = tf.distribute.InputOptions(
            experimental_replication_mode=tf.distribute.InputReplicationMode.PER_REPLICA
        )
        # The strategy would keep this mode for good, and then fail to distribute any dataset that calls Python.
        before = dict(vars(strategy.extended))
        try:
            return strategy.distribute_datasets_from_function(for_worker, options)
        finally:
            vars(strategy.extended).update(before)

    def uncounted_if_shared(context: tf.distribute.InputContext) -> tf.data.Dataset:
        is_shared = context.num_replicas_in_sync > context.num_input_pipelines
        return for_worker(context).filter(lambda *_: True) if is_finite and is_shared else for_worker(context)

    return strategy.distribute_datasets_from_function(uncounted_if_shared)


def as_keras_dataset(stream: Stream) -> "tf.data.Dataset":
    from tfaudio_input.delivery import keras_tuples, tf_data

    dataset = tf_data.as_dataset(dataclasses.replace(stream, outputs=for_keras(stream.outputs)))
    return keras_tuples.hashed_by_shape(dataset)


def for_keras(outputs: Mapping[str, Output]) -> Mapping[str, Output]:
    """On JAX with `steps_per_execution`, Keras stacks batches whose batch size is known, whatever their other sizes."""
    keras = sys.modules.get("keras")
    backend = keras.backend.backend() if keras else os.environ.get("KERAS_BACKEND")
    if backend == "jax" and any(None in shape for _, shape in outputs.values()):
        return {key: Output(dtype, (None, *shape[1:])) for key, (dtype, shape) in outputs.items()}
    return outputs


def repeating(stream: Stream) -> Iterator[Any]:
    """A finite pass, again and again."""
    endless = dataclasses.replace(stream, count=None)
    if "keras" not in sys.modules:
        return _warning_if_keras_comes(generate(endless))
    from tfaudio_input.delivery.keras_pass import RepeatingPass

    return RepeatingPass(endless, stream.count or 0)


def _warning_if_keras_comes(batches: Iterator[Any]) -> Iterator[Any]:
    if "keras" in sys.modules:
        logging.getLogger("tfaudio_input").warning(
            "This generator was made before Keras was imported, and Keras would validate on other batches each time. "
            "To give it to Keras, import keras first."
        )
    yield from batches
