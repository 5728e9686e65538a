"""`streaming`: a job's split and keys as a dataset of TensorFlow ops alone."""

import logging
from collections.abc import Mapping
from numbers import Integral

import numpy as np
import tensorflow as tf

from tfaudio_input.datasets.stream_source import StreamSource, TupleKeys
from tfaudio_input.datasets.streams import for_keras
from tfaudio_input.datasets.views import WEIGHTS, DictView, SampleWeights, TupleView
from tfaudio_input.delivery.graph.batches import batches
from tfaudio_input.delivery.graph.fields import with_axes
from tfaudio_input.delivery.graph.nodes import Column, Computed, Node, Refused, RowWeights
from tfaudio_input.delivery.graph.shards import Order
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan import randomness, stream_buckets
from tfaudio_input.records.schema import time_axis


def streaming(
    data: StreamSource, split: str, keys: TupleKeys | None, epochs: int | None, rank: int, world_size: int
) -> tf.data.Dataset:
    """Tuples if `keys` are given, else dicts."""
    schedule, is_training = data.schedule(split), split == "train"
    buckets, nodes = data.for_streaming(split)
    _check_can_stream(data, split, epochs)
    schedule.check_ranks(rank, world_size, data.hp.batch_multiple)
    if not buckets.shapes and not data.hp.bucket_boundaries:
        buckets = stream_buckets.merged(buckets, data.store.column("size")[buckets.rows].mean(), world_size)
    nodes[WEIGHTS] = RowWeights()
    view = DictView(data.outputs(split), not is_training)
    if keys:
        view = tuples = data.tuples(split, keys, buckets.real_share if buckets.shapes else 1.0)
        nodes |= _keras_keys(tuples, nodes)

    seed = randomness.key(data.hp.seed, "streaming") % (1 << 31) if is_training else None
    order = Order(epochs if is_training else epochs or 1, seed, rank, world_size)
    are_full = bool(buckets.shapes) or order.epochs is None
    rows = schedule.batch_size // world_size if schedule.batch_size and are_full else None
    outputs = {key: Output(dtype, (rows, *shape)) for key, (dtype, shape) in view.outputs.items()}
    if is_training and epochs and buckets.shapes:
        dropped = int((np.bincount(buckets.bucket_of) * epochs % buckets.batch_sizes).sum())
        message = "Under max_shapes, each reader drops the rows that fill no last batch: %d, if there is one reader."
        logging.getLogger("tfaudio_input").info(message, dropped)
    return batches(data.store, buckets, nodes, for_keras(outputs) if keys else outputs, view.arrange, order)


def _check_can_stream(data: StreamSource, split: str, epochs: int | None) -> None:
    if epochs is not None and (not isinstance(epochs, Integral) or isinstance(epochs, bool) or epochs < 1):
        raise SettingsError(f"epochs={epochs!r} must be a whole number from 1 up, or None.")
    if data.transforms:
        names = ", ".join(type(each).__name__ for each in data.transforms.transforms)
        remedy = "Give the dataset transforms=[], and normalise with FeatureLayer; or use train() with executor=."
        raise Refused(f"transforms, which run in Python ({names})", remedy).error()
    data.check_has_records(split)


def _keras_keys(view: TupleView, nodes: Mapping[str, Node]) -> dict[str, Node]:
    """The targets that get a last axis, and the sample weights."""
    made = {column: Computed(lambda values: values[..., None], nodes[key]) for column, key in view.columns.items()}
    return {**made, **{key: _sample_weights(each, {**nodes, **made}) for key, each in view.weights.items()}}


def _sample_weights(weights: SampleWeights, nodes: Mapping[str, Node]) -> Node:
    """As `SampleWeights.of` gives them."""

    def aligned(values: tf.Tensor) -> tf.Tensor:
        return with_axes(values, 1 + len(weights.shape)) if values.shape.rank == 1 else values

    def without_padding(values: tf.Tensor, target: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        frames = tf.shape(target)[1 + time_axis(target.shape.rank - 1)]
        is_real = tf.cast(tf.range(frames) < aligned(lengths), tf.float32)
        mean_length = tf.maximum(tf.reduce_sum(lengths), 1) / tf.size(lengths) if weights.by_batch else 1.0
        return values * (tf.cast(frames, tf.float32) / tf.cast(mean_length, tf.float32)) * is_real

    node = Computed(lambda rows: aligned(rows * weights.scale), RowWeights())
    if weights.padded:
        node = Computed(without_padding, node, nodes[weights.padded[0]], Column(weights.padded[1]))
    if weights.named:
        node = Computed(lambda values, named: values * aligned(tf.cast(named, tf.float32)), node, nodes[weights.named])
    return node
