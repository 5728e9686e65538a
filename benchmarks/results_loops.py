"""The models that `predict` is timed with, and the loop that one writes without it."""

import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from benchmarks import measuring

BINS, BATCH_SIZE = 80, 32


def masked():
    """So small that reading matters."""
    fbank, lengths = keras.Input((None, BINS)), keras.Input((), dtype="int32")
    is_real = ops.cumsum(ops.ones_like(fbank[:, :, :1]), axis=1) <= ops.cast(lengths, "float32")[:, None, None]
    hidden = layers.Dense(64, activation="relu")(fbank) * ops.cast(is_real, "float32")
    return keras.Model([fbank, lengths], ops.sum(hidden, axis=1))


def x_vector():
    """Padding would change its result."""
    convolutions = [layers.Conv1D(64, 3, dilation_rate=rate, activation="relu") for rate in (1, 2)]
    return keras.Sequential([keras.Input((None, BINS)), *convolutions, layers.GlobalAveragePooling1D()])


MODELS = {"masked": masked, "x_vector": x_vector}


def measure_passes(run):
    """Utterances per second of whole passes, each from opening the data. The first traces the model, and is apart."""
    began = time.perf_counter()
    run()
    result, rates = {"first_pass": time.perf_counter() - began}, []
    for _ in range(measuring.WINDOWS):
        measuring.await_turn()
        began = time.perf_counter()
        rates.append(len(run()) / (time.perf_counter() - began))
    return result | {"rate": measuring.spread(rates)}


def loop(folder, model, traced):
    """With a mask, batches sorted by length. Without one, clip by clip, since only that is right.

    Args:
        traced: Call one `tf.function` for all shapes, in place of `predict_on_batch`.
    """
    built = MODELS[model]()
    signature = tuple(tf.TensorSpec(each.shape, each.dtype) for each in built.inputs)
    function = tf.function(built, input_signature=[signature if len(signature) > 1 else signature[0]])
    call = (lambda x: function(x).numpy()) if traced else built.predict_on_batch

    def one_by_one():
        return {path.stem: call(np.load(path)[None])[0] for path in Path(folder).glob("*.npy")}

    def in_batches():
        paths, outputs = sorted(Path(folder).glob("*.npy"), key=lambda path: path.stat().st_size), {}
        for start in range(0, len(paths), BATCH_SIZE):
            clips = {path.stem: np.load(path) for path in paths[start : start + BATCH_SIZE]}
            lengths = np.array([len(clip) for clip in clips.values()], np.int32)
            batch = np.zeros((len(clips), lengths.max(), BINS), np.float32)
            for row, clip in zip(batch, clips.values(), strict=True):
                row[: len(clip)] = clip
            outputs.update(zip(clips, call((batch, lengths)), strict=True))
        return outputs

    return measure_passes(in_batches if model == "masked" else one_by_one)


if __name__ == "__main__":
    measuring.serve(globals())
