"""The tf.data pipelines that people write by hand, reading our shards."""

import time
from pathlib import Path

import tensorflow as tf

from benchmarks import measuring
from tfaudio_input import HParams, Records

BOUNDARIES = [25, 40, 55, 70, 85, 100, 135, 170, 220]


def start_runtime():
    """TensorFlow starts its runtime on first use. That counts as import time, for every contender."""
    next(iter(tf.data.Dataset.range(1).map(lambda n: n + 1)))


def pipeline(records, hp, classic):
    """The tuned pipeline, or the classic one if `classic` gives the sizes of its two shuffles."""
    widths = {"mel_targets": hp.num_mels, "linear_targets": hp.num_spec}
    schema = Records(records).schema
    widths = {name: width for name, width in widths.items() if name in schema}
    has_text, step = "inputs" in schema, hp.outputs_per_step
    features = {name: tf.io.FixedLenFeature([], tf.string) for name in ["uid", *widths, *["inputs", "text"] * has_text]}
    features |= {name: tf.io.FixedLenFeature([], tf.int64) for name in ["spec_lengths", *["input_lengths"] * has_text]}

    def parse(serialized):
        example = tf.io.parse_single_example(serialized, features)
        for name, width in widths.items():
            example[name] = tf.reshape(tf.io.decode_raw(example[name], tf.float32), [-1, width])
        if has_text:
            example["inputs"] = tf.io.decode_raw(example["inputs"], tf.int32)
        return {name: tf.cast(value, tf.int32) if "lengths" in name else value for name, value in example.items()}

    def keep(example):
        frames = example["spec_lengths"]
        mismatched = has_text and (example["input_lengths"] < 70) & (frames > 700)
        return (frames >= hp.min_frames) & (frames <= hp.max_frames) & tf.logical_not(mismatched)

    def trim(example):
        frames = example["spec_lengths"] // step * step
        example |= {name: example[name][:frames] for name in widths}
        return example | {
            "spec_lengths": frames,
            "spec_mask": tf.ones([frames]),
            "token_targets": tf.cast(tf.range(frames) >= frames - step, "float32"),
        }

    files = sorted(map(str, Path(records).glob("*.tfr")))
    if classic:
        dataset = tf.data.TFRecordDataset(files).repeat().map(parse).filter(keep).map(trim).shuffle(classic["examples"])
    else:
        dataset = tf.data.Dataset.from_tensor_slices(files).shuffle(len(files)).repeat()
        dataset = dataset.interleave(
            tf.data.TFRecordDataset, 4, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False
        )
        dataset = dataset.map(parse, tf.data.AUTOTUNE, deterministic=False).filter(keep)
        dataset = dataset.map(trim, tf.data.AUTOTUNE, deterministic=False).shuffle(256)
    padding = {name: tf.zeros([], spec.dtype) for name, spec in dataset.element_spec.items()} | {"token_targets": 1.0}
    dataset = dataset.bucket_by_sequence_length(
        lambda example: example["input_lengths" if has_text else "spec_lengths"],
        BOUNDARIES,
        [hp.batch_size] * (len(BOUNDARIES) + 1),
        padding_values=padding,
    )
    return (dataset.shuffle(classic["batches"]) if classic else dataset).prefetch(tf.data.AUTOTUNE)


def streaming(records, classic=None, view="train", settings=None, cold=False):
    hp = HParams.load(records, **settings or {})
    start_runtime()
    if view == "fit":
        return measure_fit(lambda: pipeline(records, hp, classic).map(_as_tuple), hp.batch_size)

    def start():
        return iter(pipeline(records, hp, classic))

    def frames(batch):
        return int(tf.reduce_sum(batch["spec_lengths"])), int(tf.size(batch["token_targets"]))

    if cold:
        return measuring.measure_cold(start, lambda _: hp.batch_size, Path(records), len(Records(records)) * 3 // 4)
    return measuring.measure(start, lambda _: hp.batch_size, frames, window_seconds=1.5)


def _as_tuple(batch):
    inputs = {name: batch[name] for name in ("inputs", "input_lengths", "mel_targets") if name in batch}
    return inputs, {name: batch[name] for name in ("mel_targets", "linear_targets", "token_targets") if name in batch}


def measure_fit(open_dataset, batch_size):
    """`model.fit` with a model that takes one number from each array, so that the input is all that costs."""
    import keras

    class Trivial(keras.Model):
        def call(self, inputs):
            return inputs

        def train_step(self, data):
            return {
                "loss": tf.add_n([tf.cast(tf.reshape(array, [-1])[0], "float32") for array in tf.nest.flatten(data)])
            }

    class Stopwatch(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            measuring.await_turn()
            self.began = time.perf_counter()

        def on_epoch_end(self, epoch, logs=None):
            seconds.append(time.perf_counter() - self.began)

    model, dataset, seconds, steps = Trivial(), open_dataset(), [], 20
    model.compile(jit_compile=False)
    for epochs in (2, measuring.WINDOWS):
        steps = max(int(steps / seconds[-1]), 10) if seconds else steps  # About a second an epoch.
        model.fit(dataset, epochs=epochs, steps_per_epoch=steps, shuffle=False, verbose=0, callbacks=[Stopwatch()])
    return {"rate": measuring.spread([steps * batch_size / time for time in seconds[-measuring.WINDOWS :]])}


if __name__ == "__main__":
    measuring.serve(globals())
