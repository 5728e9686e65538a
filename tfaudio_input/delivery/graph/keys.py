"""The keys that jobs make from fields and lengths. Tests hold each to the one that NumPy makes."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfaudio_input.delivery.graph.fields import decoded, steps_of
from tfaudio_input.delivery.graph.nodes import Column, Computed, Extra, Feature, Node, Size
from tfaudio_input.features.whisper import END_FRAMES, added_frames
from tfaudio_input.plan.schedule import Axis
from tfaudio_input.records.schema import INPUTS, MEL, Field
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams


def length_mask(lengths: np.ndarray, axis: Axis) -> Node:
    """[batch, size] 1 up to each row's length."""
    return Computed(tf.sequence_mask, Column(lengths), Size(axis))


def stop_tokens(frames: np.ndarray, outputs_per_step: int, axis: Axis) -> Node:
    """[batch, size] 1 from each row's last step on."""
    return Computed(lambda frames, size: ~tf.sequence_mask(frames - outputs_per_step, size), Column(frames), Size(axis))


def fitted_durations(durations: Node, symbols: np.ndarray, stored: np.ndarray, wanted: np.ndarray) -> Node:
    """Each row that sums to its `stored` frames, changed at its end to sum to the `wanted` ones."""

    def fit(values: tf.Tensor, symbols: tf.Tensor, surplus: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
        counts = tf.cast(values, tf.int32)
        is_before_last = tf.sequence_mask(symbols - 1, tf.shape(counts)[1])
        ends = tf.where(is_before_last, tf.minimum(tf.cumsum(counts, axis=1), wanted[:, None]), wanted[:, None])
        fitted = ends - tf.pad(ends, [[0, 0], [1, 0]])[:, :-1]
        counts_frames = (tf.reduce_sum(counts, 1) == wanted + surplus) & (tf.reduce_min(counts, 1) >= 0)
        return tf.where(counts_frames[:, None], tf.cast(fitted, values.dtype), values)

    return Computed(fit, durations, Column(symbols), Column(stored - wanted), Column(wanted))


def soft_labels(stored: Node, mask: Node, to_classes: np.ndarray) -> tuple[Node, Node]:
    """A soft label over other classes, and whether there is one. `to_classes` is [stored classes, classes]."""
    shares = Computed(lambda label: label @ tf.constant(to_classes, tf.float32), stored)
    has_label = Computed(lambda shares, mask: tf.reduce_sum(shares, 1) * tf.cast(mask, tf.float32) > 0, shares, mask)

    def normalized(shares: tf.Tensor, has_label: tf.Tensor) -> tf.Tensor:
        return tf.where(has_label[:, None], shares / tf.reduce_sum(shares, 1, keepdims=True), 1 / to_classes.shape[1])

    return Computed(normalized, shares, has_label), has_label


def whisper_mel(store: Store, hp: HParams) -> Node:
    """The stored mel joined with its end frames, as `features.whisper.add_end_frames` does."""
    width = hp.mel_width

    def join(mel: tf.Tensor, stored_end: tf.Tensor, lengths: tf.Tensor, end_lengths: tf.Tensor) -> tf.Tensor:
        end = decoded(stored_end, store.schema[END_FRAMES], [tf.reduce_max(end_lengths), width])
        floor = tf.gather(end[:, :, :1], end_lengths[:, None] - 1, batch_dims=1)
        places = tf.range(tf.shape(mel)[1]) - (lengths + added_frames(hp) - end_lengths)[:, None]
        from_end = tf.gather(end, tf.clip_by_value(places, 0, end_lengths[:, None] - 1), batch_dims=1)
        return tf.where(places[:, :, None] < 0, tf.maximum(mel, floor), from_end)

    mel = steps_of(MEL, store.schema[MEL], Feature(MEL))
    return Computed(
        join, mel, Feature(END_FRAMES), Column(store.lengths(MEL)), Column(store.lengths(END_FRAMES) // width)
    )


def stored_tokens(store: Store, first_id: int, new_ids: np.ndarray | None) -> Node:
    """Ragged [batch, tokens]: the ids of `inputs` from `first_id` up. `new_ids` [folders, ids] renumbers them."""

    def tokens(data: tf.Tensor, folders: tf.Tensor) -> tf.RaggedTensor:
        ids = _ragged(data, store.schema[INPUTS])
        ids = tf.ragged.boolean_mask(ids, ids >= first_id)
        if new_ids is None:
            return ids
        return ids.with_values(tf.gather_nd(new_ids, tf.stack([tf.gather(folders, ids.value_rowids()), ids.values], 1)))

    return Computed(tokens, Feature(INPUTS), Column(store.folder_of))


def carried_tokens(bytes_of: Callable[[np.ndarray], list[bytes]], dtype: np.dtype) -> Node:
    """Ragged [batch, tokens] that the records don't hold."""
    return Computed(lambda data: _ragged(data, Field(dtype.name)), Extra(bytes_of))


def padded_tokens(tokens: Node, axis: Axis, pad_id: int) -> Node:
    def pad(tokens: tf.RaggedTensor, size: tf.Tensor) -> tf.Tensor:
        return tokens.to_tensor(pad_id, shape=tf.stack([tokens.nrows(tf.int32), size]))

    return Computed(pad, tokens, Size(axis))


def ctc_targets(tokens: Node, token_lengths: np.ndarray, lengths: np.ndarray, axis: Axis, outputs: np.ndarray) -> Node:
    """[batch, tokens, 4], for `CTCLoss`. `outputs` [2, n] holds rising lengths, and the model's outputs for each."""

    def targets(tokens: tf.Tensor, token_lengths: tf.Tensor, lengths: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        known, counts = tf.unstack(tf.constant(outputs, tf.int32))
        own, padded = (tf.gather(counts, tf.searchsorted(known, each, "right") - 1) for each in (lengths, size[None]))
        per_row = [tf.broadcast_to(values[:, None], tf.shape(tokens)) for values in (token_lengths, own, padded)]
        return tf.stack([tokens, *per_row], axis=-1)

    return Computed(targets, tokens, Column(token_lengths), Column(lengths), Size(axis))


def _ragged(data: tf.Tensor, field: Field) -> tf.RaggedTensor:
    """int32 [batch, None] all the integers in each string."""
    lengths = tf.strings.length(data) // field.stored_dtype.itemsize
    return tf.RaggedTensor.from_tensor(tf.cast(decoded(data, field, [tf.reduce_max(lengths)]), tf.int32), lengths)
