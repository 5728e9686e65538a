"""Stored fields as padded batches. A whole batch is decoded at once, straight into its padded shape."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfaudio_input.delivery.graph.nodes import Column, Computed, Feature, Node, Size
from tfaudio_input.records.schema import CATEGORIES, PCM_SCALE, Field
from tfaudio_input.records.store import Store


def stored(store: Store, name: str, padding: float = 0, cut_to: np.ndarray | None = None) -> Node:
    """A field as `Assembler.padded` gives it. `cut_to` holds the most steps of each record that count."""
    field = store.schema[name]
    if name in CATEGORIES:
        return looked_up([*store.categories[name], ""], store.column(name))
    if field.is_text:
        return Feature(name)
    if not field.varying_axes:
        return _of_fixed_shape(store, name)
    if field.varying_axes != (0,):
        return _row_by_row(store, name)
    steps = steps_of(name, field, Feature(name))
    if cut_to is None and not padding:
        return steps
    lengths = store.lengths(name)
    starts = Column(lengths if cut_to is None else np.minimum(lengths, cut_to))
    ends = Size((name, 0)) if padding else Column(lengths)  # Past what is stored, there are zeros already.
    return Computed(partial(_overwritten, padding=padding), steps, starts, ends)


def steps_of(name: str, field: Field, data: Node) -> Node:
    """[batch, steps, ...] a field whose first axis varies, cut or padded with zeros to that axis's size."""
    return Computed(lambda data, size: decoded(data, field, [size, *field.shape[1:]]), data, Size((name, 0)))


def uids(store: Store) -> Node:
    if not any(folder.is_foreign for folder in store.folders):
        return Feature("uid")

    def named(uids: tf.Tensor, shards: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        """Another program's record may have none, and is then known by its place."""
        return tf.where(uids == b"", tf.strings.join([shards, tf.as_string(places)], ":"), uids)

    places = np.arange(len(store)) - store.shard_of.searchsorted(store.shard_of)
    shards = looked_up([shard.name for _, shard in store.shards], store.shard_of)
    return Computed(named, Feature("uid"), shards, Column(places))


def looked_up(table: Sequence[Any] | np.ndarray, positions: np.ndarray) -> Node:
    """`table[positions]` for each row. As in NumPy, -1 is the last."""
    return Computed(lambda found: tf.gather(tf.constant(table), found % len(table)), Column(positions))


def chosen(condition: Node, if_true: Node, otherwise: Node | np.ndarray) -> Node:
    """Row by row. Where `otherwise` is an array, it is one row."""

    def choose(condition: tf.Tensor, values: tf.Tensor, others: Any = otherwise) -> tf.Tensor:
        return tf.where(with_axes(tf.cast(condition, bool), values.shape.rank), values, tf.cast(others, values.dtype))

    return Computed(choose, condition, if_true, *([] if isinstance(otherwise, np.ndarray) else [otherwise]))


def with_axes(values: tf.Tensor, rank: int) -> tf.Tensor:
    """Adds last axes of size 1, up to `rank` in all."""
    return values[(..., *[None] * (rank - values.shape.rank))]


def decoded(data: tf.Tensor, field: Field, shape: Sequence[Any]) -> tf.Tensor:
    """[batch, *shape] the values in each string, cut or padded with zeros to that many."""
    count, stored_type = math.prod(shape), field.stored_dtype
    # The op takes few types, and no length of 0.
    raw = tf.io.decode_raw(data, tf.uint8, fixed_length=tf.maximum(count, 1) * stored_type.itemsize)
    if stored_type.itemsize > 1:
        raw = tf.reshape(raw, [tf.size(data), -1, stored_type.itemsize])
    values = raw != 0 if field.dtype == "bool" else tf.cast(tf.bitcast(raw, stored_type.name), field.dtype)
    if field.stored_as == "int16":
        values *= 1 / PCM_SCALE
    return tf.reshape(values[:, :count], [tf.size(data), *shape])


def _overwritten(values: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor, padding: float) -> tf.Tensor:
    """Pads each row from its start to its end, in place: a scatter or `tf.where` would copy the whole batch."""
    shape = tf.shape(values)
    firsts = tf.range(shape[0]) * shape[1]
    places = tf.ragged.range(firsts + starts, firsts + tf.minimum(ends, shape[1])).flat_values
    steps = tf.reshape(values, [shape[0] * shape[1], tf.reduce_prod(shape[2:])])
    filling = tf.fill([tf.size(places), tf.shape(steps)[1]], tf.cast(padding, values.dtype))
    return tf.reshape(tf.raw_ops.InplaceUpdate(x=steps, i=places, v=filling), shape)


def _of_fixed_shape(store: Store, name: str) -> Node:
    field = store.schema[name]
    own_classes = [folder.manifest.schema.get(name, field).classes for folder in store.folders]
    values: Node
    if all(classes == field.classes for classes in own_classes):
        values = Computed(lambda data: decoded(data, field, field.shape), Feature(name))
    else:  # A class that a folder lacks is taken from the zeros after its own.
        places = [[own.index(key) if key in own else len(own) for key in field.classes] for own in own_classes]
        values = Computed(
            lambda data, places: tf.gather(decoded(data, field, field.shape), places, batch_dims=1),
            Feature(name),
            looked_up(places, store.folder_of),
        )
    return chosen(Column(store.has(name)), values, field.filler()) if field.optional else values


def _row_by_row(store: Store, name: str) -> Node:
    """For a field in which a later axis varies, so that its padding doesn't all lie at the end."""
    field, axes = store.schema[name], store.schema[name].varying_axes

    def shape_with(sizes: Sequence[tf.Tensor]) -> list[Any]:
        return [sizes[axes.index(axis)] if size is None else size for axis, size in enumerate(field.shape)]

    def batch(data: tf.Tensor, *sizes_and_lengths: tf.Tensor) -> tf.Tensor:
        padded = shape_with(sizes_and_lengths[: len(axes)])

        def row(parts: Sequence[tf.Tensor]) -> tf.Tensor:
            shape = shape_with(parts[1:])
            gaps = [[0, size - own] for size, own in zip(padded, shape, strict=True)]
            return tf.pad(decoded(parts[0][None], field, shape)[0], gaps)

        signature = tf.TensorSpec(field.shape, field.dtype)
        return tf.map_fn(row, (data, *sizes_and_lengths[len(axes) :]), fn_output_signature=signature)

    lengths = [Column(store.lengths(name, axis=axis)) for axis in axes]
    return Computed(batch, Feature(name), *(Size((name, axis)) for axis in axes), *lengths)
