"""Parses one serialized record with TensorFlow ops alone."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfaudio_input.records.schema import PCM_SCALE, SHAPE_SUFFIX, TEXT, Field, Schema, has_mask, mask_of


def parse_single_example(serialized: Any, schema: Schema) -> dict[str, tf.Tensor]:
    """Parses one record of a `tf.data.TFRecordDataset`, for a pipeline of your own over the shards.

    It calls no Python, so it also runs on a tf.data service or a remote TPU host. A field that the record lacks is
    empty or zero; a soft label is then uniform, with a 0 in its mask.

    Args:
        serialized: A scalar string tensor.
        schema: `Records(path).schema`, or the part of it that you want.

    Returns:
        A dict from each field's name to a tensor with the field's shape. Waveforms and spectrograms are float32,
        however they are stored, and `input_lengths` and `spec_lengths` are int32.

    Example:
        >>> import tensorflow as tf
        >>> from tfaudio_input import Records, parse_single_example
        >>> schema = Records("records").schema
        >>> shards = tf.data.TFRecordDataset(tf.io.gfile.glob("records/*.tfr"))
        >>> example = next(iter(shards.map(lambda serialized: parse_single_example(serialized, schema))))
        >>> example["uid"].numpy(), example["mel_targets"].shape
        (b'demo-001', TensorShape([167, 80]))
    """
    features = {name: _feature(field) for name, field in schema.items()}
    for name, field in schema.items():
        if field.needs_shape:
            empty = list(field.filler().shape) if field.optional else None
            features[name + SHAPE_SUFFIX] = tf.io.FixedLenFeature([len(field.shape)], tf.int64, empty)
    parsed = tf.io.parse_single_example(serialized, features)
    example = {name: _decoded(parsed[name], field, parsed.get(name + SHAPE_SUFFIX)) for name, field in schema.items()}
    if gaps := [name for name in schema if _lacks_masks(schema, name)]:
        stored = tf.io.parse_single_example(serialized, dict.fromkeys(gaps, _feature(TEXT)))
        for name in gaps:
            mask = tf.cast(stored[name] != b"", tf.float32)
            if mask_of(name) in schema:  # Where a record has a mask of its own, its label may be a stored filler.
                own = tf.io.parse_single_example(serialized, {mask_of(name): _feature(TEXT)})[mask_of(name)]
                mask = tf.where(own != b"", tf.cast(example[mask_of(name)], tf.float32), mask)
            example[mask_of(name)] = mask
    return example


def _lacks_masks(schema: Schema, name: str) -> bool:
    """Whether the field needs a mask that not all records store."""
    if has_mask(schema, name) and not schema[name].is_text:
        return schema[mask_of(name)].optional and schema[mask_of(name)].dtype == "float32"
    return bool(schema[name].classes) and schema[name].optional


def _feature(field: Field) -> tf.io.FixedLenFeature:
    if field.is_text:
        return tf.io.FixedLenFeature([], tf.string, b"")
    if field.stored_as == "int64_list":
        return tf.io.FixedLenFeature([], tf.int64, 0 if field.optional else None)
    default = field.filler().astype(field.stored_dtype).tobytes() if field.optional else None
    return tf.io.FixedLenFeature([], tf.string, default)


def _decoded(stored: tf.Tensor, field: Field, shape: tf.Tensor | None) -> tf.Tensor:
    if field.is_text:
        return stored
    if field.stored_as == "int64_list":
        return tf.cast(stored, tf.int32)
    if field.stored_dtype in (np.uint32, np.uint64):  # decode_raw lacks these two.
        values = tf.bitcast(tf.io.decode_raw(stored, field.stored_dtype.name[1:]), field.dtype)
    else:
        values = tf.cast(tf.io.decode_raw(stored, field.stored_dtype.name), field.dtype)
    if field.stored_as == "int16":
        values /= PCM_SCALE
    values = tf.reshape(values, [-1 if size is None else size for size in field.shape] if shape is None else shape)
    return tf.ensure_shape(values, field.shape)
