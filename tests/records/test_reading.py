"""What was written comes back: from `Records`, from `parse_single_example`, and from TensorFlow's own parser."""

import multiprocessing
import operator
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from tests.conversion.support import assert_same_record, flip, shards
from tests.helpers import noise, tts_examples, tts_hp, write_tts
from tfaudio_input import Records, TFAudioError, TFDataSet, parse_single_example, write_records
from tfaudio_input.records import reader, stretch_reader
from tfaudio_input.records.schema import NUMERIC_DTYPES
from tfaudio_input.records.store import Store

SHAPES = {
    "scalar": lambda n: (),
    "vector": lambda n: (3,),
    "ragged": lambda n: (n,),
    "frames": lambda n: (n, 2),
    "layers": lambda n: (2, n + 1, 3),
    "both": lambda n: (n, 3 - n),
    "hollow": lambda n: (n + 1, 0),
}


def serialized(folder):
    return tf.data.TFRecordDataset(list(map(str, shards(folder))))


def parsed(folder):
    schema = Records(folder).schema
    return serialized(folder).map(lambda one: parse_single_example(one, schema))


def assert_parser_agrees(folder):
    for record, tensors in zip(Records(folder), parsed(folder).as_numpy_iterator(), strict=True):
        for name, value in record.items():
            expected = value.encode() if isinstance(value, str) else value
            np.testing.assert_array_equal(tensors[name], expected, name, strict=not name.endswith("_lengths"))


def test_every_dtype_and_shape(tmp_path):
    rng = np.random.default_rng(0)

    def values(dtype, shape):
        if np.dtype(dtype).kind in "iu":
            return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        return (rng.normal(size=shape) * (1 + 2j if "complex" in dtype else 1) * rng.integers(0, 2, shape)).astype(
            dtype
        )

    examples = [
        {"uid": f"é{n}", "note": "日本" * n, "blob": b"\xff\0" * n + b"\xfe"}
        | {f"{d}_{kind}": values(d, shape(n)) for d in sorted(NUMERIC_DTYPES) for kind, shape in SHAPES.items()}
        for n in range(3)
    ]
    write_records(examples, tmp_path, tts_hp(records_per_shard=2))
    for record, example in zip(Records(tmp_path), examples, strict=True):
        assert_same_record(record, example)
    assert_parser_agrees(tmp_path)
    assert parsed(tmp_path).element_spec["uint64_layers"] == tf.TensorSpec([2, None, 3], tf.uint64)


def test_byte_order_and_strides_do_not_matter(tmp_path):
    values = np.arange(12, dtype=">i4").reshape(3, 4).T
    write_records([{"x": values}], tmp_path)
    assert Records(tmp_path)[0]["x"].tolist() == values.tolist()


@pytest.mark.parametrize("storage", [{}, {"spectrogram_dtype": "float16", "waveform_dtype": "float32"}])
def test_standard_and_missing_fields(tmp_path, storage):
    hp = tts_hp(records_per_shard=1, **storage)
    full, bare, masked = tts_examples([1, 9, 4], hp)
    full |= {"waveform": noise(np.random.default_rng(0), 50, 2), "speaker": "a", "soft_emo_labels": [0, 1, 0, 0]}
    write_records([full, bare], tmp_path / "a", hp)
    assert_parser_agrees(tmp_path / "a")
    np.testing.assert_array_equal(Records(tmp_path / "a")[0]["waveform"], full["waveform"])
    _, second = parsed(tmp_path / "a").as_numpy_iterator()
    assert (second["waveform"].shape, second["speaker"], second["soft_emo_labels_mask"]) == ((0, 2), b"", 0)
    masked |= {"soft_emo_labels": [0.25] * 4, "soft_emo_labels_mask": np.float32(0)}
    write_records([full, bare, masked], tmp_path / "b", hp)
    assert_parser_agrees(tmp_path / "b")


def test_protobuf_reads_the_classic_layout(tmp_path):
    (example,) = tts_examples([700], tts_hp())
    write_records([example], tmp_path, tts_hp())
    features = tf.train.Example.FromString(next(serialized(tmp_path).as_numpy_iterator())).features.feature
    assert features["mel_targets"].bytes_list.value == [example["mel_targets"].tobytes()]
    assert features["inputs"].bytes_list.value == [example["inputs"].astype("<i4").tobytes()]
    assert (features["spec_lengths"].int64_list.value, features["uid"].bytes_list.value) == ([700], [b"u00000"])


def test_every_float16_is_exact_even_in_tensorflows_threads(tmp_path):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    expected = halves[np.isfinite(halves)].astype(np.float32).reshape(-1, 4)
    inexact = np.random.default_rng(0).normal(size=(500, 4)).astype(np.float32)
    write_records([{"mel_targets": expected}, {"mel_targets": inexact}], tmp_path, tts_hp(spectrogram_dtype="float16"))
    records = Records(tmp_path)
    np.testing.assert_array_equal(records[1]["mel_targets"], inexact.astype(np.float16).astype(np.float32))

    def read(number):
        return records[number]["mel_targets"]

    threaded = tf.data.Dataset.range(1).map(lambda number: tf.numpy_function(read, [number], tf.float32), 2)
    for got in (read(0), next(iter(threaded)).numpy(), next(iter(parsed(tmp_path)))["mel_targets"].numpy()):
        assert got.tobytes() == expected.tobytes()
    hp = tts_hp(spectrogram_dtype="float16", max_frames=None, outputs_per_step=1, valid_fraction=0, batch_size=1)
    batches = TFDataSet(hp, tmp_path).keras("all", x="mel_targets", y="mel_targets")
    assert expected.tobytes() in [batch[0].numpy().tobytes() for batch in batches]


def test_look_ups(tmp_path):
    records = Records(write_tts(tmp_path, [3, 4, 5]))
    assert [records[key]["spec_lengths"] for key in (0, -1, np.int64(1), "u00002", b"u00001")] == [3, 5, 4, 5, 4]
    assert ("u00001" in records, "u9" in records, 1 in records) == (True, False, False)
    for key, error in [(3, IndexError), ("u9", KeyError), (b"\xff", TFAudioError)]:
        with pytest.raises(error):
            records[key]


def test_records_pickle_into_a_spawned_process(tmp_path):
    records = Records([write_tts(tmp_path / "a", [3, 4]), write_tts(tmp_path / "b", [5], prefix="v")])
    expected = records["v00000"]  # So that files are open.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same_record(pool.submit(operator.getitem, records, "v00000").result(), expected)


def test_a_mask_that_only_some_records_store(tmp_path):
    label = {"soft_emo_labels": {"sad": 1}, "score": 1.0}
    write_records([label, label | {"soft_emo_labels_mask": np.float32(0), "score_mask": np.float32(0)}], tmp_path)
    assert [(one["soft_emo_labels_mask"], one["score_mask"]) for one in parsed(tmp_path)] == [(1, 1), (0, 0)]
    assert_parser_agrees(tmp_path)


def test_folders_merge_classes_by_name(tmp_path):
    write_records([{"speaker": "b", "soft_emo_labels": {"sad": 0.75, "angry": 0.25}}], tmp_path / "a")
    write_records([{"speaker": "a", "soft_emo_labels": {"sad": 0.5, "fear": 0.5}}], tmp_path / "b")
    records = Records([tmp_path / "a", tmp_path / "b"])
    assert records.schema["soft_emo_labels"].classes == ("angry", "sad", "fear")
    labels = [(record["speaker"], record["soft_emo_labels"].tolist()) for record in records]
    assert labels == [("b", [0.25, 0.75, 0]), ("a", [0, 0.5, 0.5])]


@pytest.mark.parametrize("loaded_bytes", [0, 1 << 26], ids=["sums on disk", "sums loaded"])
def test_crops_verify_only_their_own_blocks(tmp_path, monkeypatch, loaded_bytes):
    monkeypatch.setattr(stretch_reader, "MAX_LOADED_SUMS_BYTES", loaded_bytes)
    rng = np.random.default_rng(0)
    waves = [noise(rng, length) for length in (30_000, 2048, 9000, 700)]
    for name, part in [("a", waves[:2]), ("b", waves[2:])]:
        write_records(({"waveform": wave} for wave in part), tmp_path / name)
    crops = reader.Reader(Store([tmp_path / "a", tmp_path / "b"]))

    def check(row, start, length=700):
        (got,) = crops.stretches("waveform", np.array([row]), np.array([start]), length)
        np.testing.assert_array_equal(got / 32768, waves[row][start : start + length])

    for row, wave in enumerate(waves):
        for start in (0, len(wave) - 700, *rng.integers(len(wave) - 699, size=30)):
            check(row, start)
        check(row, 0, len(wave))
    flip(shards(tmp_path / "a")[0], 41_000)
    check(0, 0)
    with pytest.raises(TFAudioError, match=r"a/shard-00000\.tfr.*record '0'"):
        check(0, 20_000)


def test_5000_shards_with_256_descriptors(tmp_path):
    script = """
import os, sys, numpy as np
from tfaudio_input import HParams, Records, WaveNetDataSet, verify, write_records
os.fsync = lambda _: None
hp = HParams.load("wavenet", records_per_shard=1, fragment_length=8, receptive_field=1, one_hot=False, batch_size=500)
summary = write_records(({"waveform": np.full(9, n, np.int16)} for n in range(5000)), sys.argv[1], hp)
batches = WaveNetDataSet(hp, sys.argv[1]).generator("train")
rows = sum(len(next(batches)[1]) for _ in range(10))
print(summary.shards, rows, verify(sys.argv[1]), sum(int(r["waveform"][0] * 32768) for r in Records(sys.argv[1])))
"""

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    done = subprocess.run([sys.executable, "-c", script, tmp_path], preexec_fn=limit, capture_output=True, text=True)
    assert done.stdout == f"5000 5000 [] {sum(range(5000))}\n", done.stderr
