"""Groups a stream of records into batches, and makes each batch's keys."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfaudio_input.delivery.graph.columns import PackedColumns
from tfaudio_input.delivery.graph.nodes import Column, Extra, Feature, Node, Refused, RowWeights, Size, evaluate, leaves
from tfaudio_input.delivery.graph.shards import Order, records
from tfaudio_input.delivery.stream import Output
from tfaudio_input.plan.stream_buckets import StreamBuckets
from tfaudio_input.records.store import Store

_SIZE_MODULUS = 251  # The remainder of each record's size tells other records from those that were opened.


def batches(
    store: Store,
    buckets: StreamBuckets,
    nodes: Mapping[str, Node],
    outputs: Mapping[str, Output],
    arrange: Callable[[dict[str, Any]], Any],
    order: Order,
) -> tf.data.Dataset:
    """The batches that hold each key of `outputs`, whose shapes include the batch's axis.

    A bucket's last batch may be short. Where shapes are given, training drops it, and other passes fill it up.
    """
    needed = list(dict.fromkeys(leaves(nodes[key] for key in outputs)))
    for node in needed:
        if isinstance(node, Refused):
            raise node.error()
    axes = [node.axis for node in needed if isinstance(node, Size)]
    lengths = {} if buckets.shapes else {axis: Column(buckets.lengths[axis]) for axis in axes}
    remainders = Column(store.column("size") % _SIZE_MODULUS)
    wanted = [remainders, *lengths.values(), *(node for node in needed if isinstance(node, Column))]
    columns = PackedColumns(wanted, buckets.rows)
    extra = next((node for node in needed if isinstance(node, Extra)), None)
    features = {node.name: tf.io.FixedLenFeature([], tf.string, b"") for node in needed if isinstance(node, Feature)}
    sizes = tf.constant(np.array(buckets.batch_sizes) // order.world_size, tf.int64)
    is_training = order.seed is not None

    @tf.autograph.experimental.do_not_convert  # No branch depends on a tensor, and converting takes seconds.
    def make(bucket_of: tf.Tensor, _: tf.Tensor, *parts: tf.Tensor) -> Any:
        bucket, weights = bucket_of[0], tf.ones_like(bucket_of, tf.float32)
        if buckets.shapes and not is_training:
            slots, count = tf.range(sizes[bucket]), tf.size(bucket_of, tf.int64)
            parts, weights = tuple(tf.gather(part, slots % count) for part in parts), tf.cast(slots < count, tf.float32)
        serialized, values = parts[:2]
        known: dict[Node, Any] = {column: values[:, place] for column, place in columns.places.items()}
        with tf.control_dependencies([_check_same_records(store, serialized, known[remainders])]):
            parsed = tf.io.parse_example(serialized, features) if features else {}
        known |= {Feature(name): data for name, data in parsed.items()}
        known[RowWeights()] = weights
        if extra:
            known[extra] = parts[2]
        for axis in axes:
            given = [shape[axis] for shape in buckets.shapes]
            known[Size(axis)] = tf.constant(given)[bucket] if given else tf.reduce_max(known[lengths[axis]])
        return arrange({key: _as_output(evaluate(nodes[key], known), output) for key, output in outputs.items()})

    windows = records(store, buckets, columns, extra, order).group_by_window(
        lambda bucket, *_: bucket,
        lambda bucket, window: window.batch(sizes[bucket]),
        window_size_func=lambda bucket: sizes[bucket],
    )
    if buckets.shapes and is_training:
        windows = windows.filter(lambda bucket_of, *_: tf.size(bucket_of, tf.int64) == sizes[bucket_of[0]])
    return windows.map(make, tf.data.AUTOTUNE).prefetch(1)


def _check_same_records(store: Store, serialized: tf.Tensor, remainders: tf.Tensor) -> tf.Operation:
    """Rows are chosen by their place in a shard, so in other shards held-out records could pass."""
    message = f"The shards in {store.url} hold other records than those that were opened. Open the records again."
    return tf.Assert(tf.reduce_all(tf.strings.length(serialized) % _SIZE_MODULUS == remainders), [message])


def _as_output(values: tf.Tensor, output: Output) -> tf.Tensor:
    return tf.ensure_shape(values if output.dtype == "string" else tf.cast(values, output.dtype), output.shape)
