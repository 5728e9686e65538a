"""The tf.data pipelines that people write by hand, reading our shards."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks import measuring
from tfaudio_input import HParams, Records, TFDataSet
from tfaudio_input.records.schema import LENGTHS, SPECTROGRAMS

CLASSIC_BOUNDARIES = [25, 40, 55, 70, 85, 100, 135, 170, 220]
BUCKETS, SHUFFLED_ROWS = 10, 256


def start_runtime():
    """TensorFlow starts its runtime on first use. That counts as import time, for every contender."""
    next(iter(tf.data.Dataset.range(1).map(lambda n: n + 1)))


class Steps:
    """The steps that the pipelines share. They give the keys of `TFDataSet`, or those in `keys`."""

    def __init__(self, records, hp, keys=None):
        data, self.hp = TFDataSet(hp, records), hp
        self.keys = list(keys or data.outputs("train"))
        self.fields = {name: field for name, field in Records(records).schema.items() if name in self.keys}
        self.spectrograms = [name for name in SPECTROGRAMS if name in self.fields]
        self.speakers = _table(data.speakers) if "speaker_ids" in self.keys else None
        self.features = {
            name: tf.io.FixedLenFeature([], tf.int64 if name in LENGTHS else tf.string)
            for name in [*self.fields, *LENGTHS]
        }
        frames = data.store.lengths("mel_targets")
        self.boundaries = np.unique(np.quantile(frames, np.arange(1, BUCKETS) / BUCKETS).astype(np.int64)).tolist()

    def keep(self, example):
        frames = example["spec_lengths"]
        mismatched = (example["input_lengths"] < 70) & (frames > 700)
        return (frames >= self.hp.min_frames) & (frames <= self.hp.max_frames) & ~mismatched

    def row(self, serialized):
        """One record, trimmed to whole decoder steps."""
        example = tf.io.parse_single_example(serialized, self.features)
        for name, field in self.fields.items():
            if not (field.is_text or name in LENGTHS):
                values = tf.io.decode_raw(example[name], field.dtype)
                example[name] = tf.reshape(values, [size or -1 for size in field.shape])
        frames = self._trimmed(example["spec_lengths"])
        example |= {name: example[name][:frames] for name in self.spectrograms}
        return self._completed(example, frames, frames)

    def batch(self, serialized):
        """A batch of records, trimmed and padded."""
        batch = tf.io.parse_example(serialized, self.features)
        frames = self._trimmed(batch["spec_lengths"])
        for name, field in self.fields.items():
            if field.is_text or name in LENGTHS:
                continue
            raw, longest = batch[name], None
            if name in self.spectrograms and self.hp.outputs_per_step > 1:
                raw = tf.strings.substr(raw, tf.zeros_like(frames), frames * field.row_bytes)
            if field.varying_axes:
                longest = tf.reduce_max(tf.strings.length(raw))
            values = tf.io.decode_raw(raw, field.dtype, fixed_length=longest)
            batch[name] = tf.reshape(values, [self.hp.batch_size, *(size or -1 for size in field.shape)])
        return self._completed(batch, frames, tf.reduce_max(frames))

    def _trimmed(self, frames):
        return tf.cast(frames, tf.int32) // self.hp.outputs_per_step * self.hp.outputs_per_step

    def _completed(self, example, frames, padded):
        """With the keys that are not stored, for a row or a batch."""
        remaining = frames[..., None] - tf.range(padded)
        example |= {"spec_lengths": frames, "input_lengths": tf.cast(example["input_lengths"], tf.int32)}
        example["token_targets"] = tf.cast(remaining <= self.hp.outputs_per_step, tf.float32)
        if "spec_mask" in self.keys:
            example["spec_mask"] = tf.cast(remaining > 0, tf.float32)
        if "emotion_ids" in self.keys:
            example["emotion_ids"] = tf.argmax(example["soft_emo_labels"], -1, tf.int32)
        if self.speakers is not None:
            example["speaker_ids"] = self.speakers[example["speaker"]]
        return {key: example[key] for key in dict.fromkeys([*self.keys, *LENGTHS])}


def _table(names):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(list(names), tf.range(len(names))), -1)


def _files(records):
    return sorted(map(str, Path(records).glob("*.tfr")))


def _interleaved(records):
    files = _files(records)
    shuffled = tf.data.Dataset.from_tensor_slices(files).shuffle(len(files)).repeat()
    read = partial(tf.data.TFRecordDataset, buffer_size=0)  # A buffer only adds a copy.
    return shuffled.interleave(read, 4, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)


def _padded(rows, length, boundaries, batch_size):
    padding = {name: tf.zeros([], spec.dtype) for name, spec in rows.element_spec.items()} | {"token_targets": 1.0}
    sizes = [batch_size] * (len(boundaries) + 1)
    return rows.bucket_by_sequence_length(lambda row: row[length], boundaries, sizes, padding_values=padding)


def classic_pipeline(records, steps, examples, batches):
    """No parallelism, and shuffles of these many examples and batches."""
    rows = tf.data.TFRecordDataset(_files(records)).repeat().map(steps.row).filter(steps.keep).shuffle(examples)
    padded = _padded(rows, "input_lengths", CLASSIC_BOUNDARIES, steps.hp.batch_size)
    return padded.shuffle(batches).prefetch(tf.data.AUTOTUNE)


def parsing_rows(records, steps):
    """Parses each record, and then buckets and pads."""
    rows = _interleaved(records).map(steps.row, tf.data.AUTOTUNE, deterministic=False)
    rows = rows.filter(steps.keep).shuffle(SHUFFLED_ROWS)
    return _padded(rows, "spec_lengths", steps.boundaries, steps.hp.batch_size).prefetch(tf.data.AUTOTUNE)


def parsing_batches(records, steps):
    """Buckets the records unparsed, so that each op runs once for a batch, and pads as it decodes."""
    size, features = steps.hp.batch_size, {name: steps.features[name] for name in LENGTHS}

    def with_buckets(serialized):
        lengths = tf.io.parse_example(serialized, features)
        buckets = tf.searchsorted(tf.constant(steps.boundaries, tf.int64), lengths["spec_lengths"], "right", tf.int64)
        kept = steps.keep(lengths)
        return buckets[kept], serialized[kept]

    chunks = _interleaved(records).batch(size).map(with_buckets, tf.data.AUTOTUNE, deterministic=False)
    rows = chunks.unbatch().shuffle(SHUFFLED_ROWS)
    batches = rows.group_by_window(lambda bucket, _: bucket, lambda _, window: window.batch(size), size)
    parsed = batches.map(lambda _, serialized: steps.batch(serialized), tf.data.AUTOTUNE, deterministic=False)
    return parsed.prefetch(tf.data.AUTOTUNE)


def streaming(records, classic=None, parses="rows", view="train", settings=None, cold=False):
    """The classic pipeline if `classic` gives the sizes of its shuffles, or else one that `parses` rows or batches."""
    hp = HParams.load(records, **settings or {})
    start_runtime()
    data = TFDataSet(hp, records)
    tuple_keys = [list(data.default_x), list(data.default_y)]
    steps = Steps(records, hp, [*tuple_keys[0], *tuple_keys[1]] if view == "fit" else None)

    def pipeline():
        if classic:
            return classic_pipeline(records, steps, **classic)
        return {"rows": parsing_rows, "batches": parsing_batches}[parses](records, steps)

    def as_tuple(batch):
        return tuple({key: batch[key] for key in keys} for keys in tuple_keys)

    def start():
        return iter(pipeline())

    def frames(batch):
        return int(tf.reduce_sum(batch["spec_lengths"])), int(tf.size(batch["token_targets"]))

    if view == "fit":
        return measure_fit(lambda: pipeline().map(as_tuple), hp.batch_size)
    if cold:
        return measuring.measure_cold(start, lambda _: hp.batch_size, Path(records), len(Records(records)) * 3 // 4)
    return measuring.measure(start, lambda _: hp.batch_size, frames, window_seconds=1.5)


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
