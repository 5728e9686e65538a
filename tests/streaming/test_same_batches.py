"""Streamed batches hold the records and the values that NumPy's do."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import DEMO_CORPUS, EMOTIONS, noise, take, tts_hp, uids_of, write_tts
from tests.textgrids import random_phones, write_textgrid
from tfaudio_input import (
    ASRDataSet,
    EmotionDataSet,
    HParams,
    Records,
    TFDataSet,
    add_fields,
    convert,
    write_records,
)
from tfaudio_input.datasets.views import DictView
from tfaudio_input.plan.schedule import Plan

LENGTHS = np.random.default_rng(3).integers(6, 90, 160).tolist()
FIXTURES = Path(__file__).parent.parent / "fixtures"


def assert_same_values(got, expected):
    tf.nest.assert_same_structure(got, expected)
    for (path, array), wanted in zip(named(got), tf.nest.flatten(expected), strict=True):
        assert (array.dtype, array.shape) == (wanted.dtype, wanted.shape), path
        if array.dtype.kind == "f":
            np.testing.assert_allclose(array, wanted, rtol=1e-6, err_msg=str(path))
        else:
            np.testing.assert_array_equal(array, wanted, err_msg=str(path))


def named(batch):
    """Each array with its key, or with its position in a Keras tuple."""
    return sorted(batch.items()) if isinstance(batch, dict) else enumerate(tf.nest.flatten(batch))


def made_by_numpy(data, split, uids, view):
    row_of = {uid.encode(): row for row, uid in enumerate(data.store.uids())}
    rows = np.array([row_of[uid] for uid in uids])
    padded = {axis: int(lengths[rows].max()) for axis, lengths in data.schedule("all").whole.lengths.items()}
    plan = Plan(rows, padded=padded, weights=None if split == "train" else np.ones(len(rows), np.float32))
    values = view.values(data.assemble(plan, view.keys, data.open_assembler().for_batch(plan)), plan)
    return view.arrange(dict(zip(view.outputs, values, strict=True)))


def check(data, split, *keras_keys):
    """One pass has each record of the split once, with NumPy's values. So has the Keras view for each set of keys."""
    batches = list(data.streaming(split, epochs=1).as_numpy_iterator())
    assert sorted(uids_of(batches)) == sorted(data.store.uids(data.rows[split]))
    for batch in batches:
        view = DictView(data.outputs(split), split != "train")
        assert_same_values(batch, made_by_numpy(data, split, batch["uid"], view))
    for keys in keras_keys:
        view = data.tuples(split, keys, 1.0)
        for batch, got in zip(batches, data.streaming_keras(split, *keys, epochs=1).as_numpy_iterator(), strict=True):
            assert_same_values(got, made_by_numpy(data, split, batch["uid"], view))
    return batches


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Two that differ in their speakers, classes and fields."""
    root, rng = tmp_path_factory.mktemp("streaming"), np.random.default_rng(0)
    hp = tts_hp(records_per_shard=20, db_output_range=(-4, 4), spectrogram_dtype="float16")
    own = {
        "speaker": lambda n: ["x", "y", "z"][n % 3],
        "emotion": lambda n: EMOTIONS[n % 4],
        "arousal": lambda n: np.float32(n / 7) if n % 5 else None,
        "contour": lambda n: rng.normal(size=LENGTHS[n]),
        "layers": lambda n: rng.normal(size=(2, 1 + n % 5, 3)).astype(np.float32),
        "flags": lambda n: rng.random(3) < 0.5,
        "count": lambda n: np.uint64(2**63 + n),
        "spectrum": lambda n: np.complex64([n + 1j]),
        "note": lambda n: f"é{n}",
    }
    first = write_tts(root / "a", LENGTHS, hp, prefix="a", **own)
    second = write_tts(root / "b", LENGTHS[:40], hp, prefix="b", seed=1, emotion=lambda n: ["fear", "sad"][n % 2])
    add_fields(second, {"b00001": {"soft_emo_labels": {"disgust": 0.5, "sad": 0.5}, "soft_own_labels": [0.1, 0.9]}})
    return first, second


@pytest.mark.parametrize(
    ("split", "settings"),
    [
        ("train", {"max_frames": 80, "min_seconds": 0.005}),
        ("valid", {"length_rounding": "pad", "valid_fraction": 0.3, "bucket_by": "text"}),
        ("all", {"max_batch_frames": 300, "bucket_boundaries": [20, 50]}),
    ],
)
def test_synthesis(folders, split, settings):
    data = TFDataSet(HParams.load(folders[0], **settings), folders, where=lambda r: r.speaker != "z")
    check(data, split, (None, None, None), ("inputs", {"mel": "mel_targets", "stop": "token_targets"}, "spec_mask"))


def test_emotion(folders):
    hp = HParams.load(folders[0], features="mel", valid_fraction=0.3, label_map={"angry": "a", "sad": "s", "fear": "s"})
    data = EmotionDataSet(hp, folders, fields=["arousal", "arousal_mask", "speaker"])
    check(data, "train", (None, "soft_labels", "class_weights"))
    check(EmotionDataSet(hp.replace(features="layers"), folders[0]), "all")


@pytest.mark.parametrize("version", ["version_1", "version_2"])
def test_released_records(version):
    folder = FIXTURES / version
    fields = [name for name in Records(folder).schema if "/" not in name]
    check(TFDataSet.for_inspection(HParams.load(folder, split_by="uid"), folder, fields=fields), "all")


def test_records_of_another_program_without_uids(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "theirs").mkdir()
    for name in ("a", "b"):
        with tf.io.TFRecordWriter(str(tmp_path / "theirs" / f"{name}.tfr")) as writer:
            for frames in (9, 12, 20):
                example = tf.train.Example()
                mel = np.random.default_rng(frames).random((frames, 4), np.float32)
                example.features.feature["mel_targets"].bytes_list.value.append(mel.tobytes())
                example.features.feature["spec_lengths"].int64_list.value.append(frames)
                writer.write(example.SerializeToString())
    assert "b.tfr:2" in uids_of(check(TFDataSet(tts_hp(valid_fraction=0), tmp_path / "theirs"), "all"))


def test_fastspeech(tmp_path):
    convert(DEMO_CORPUS, tmp_path / "records", hp := HParams.load("fastspeech", batch_size=4, outputs_per_step=3))
    for number, record in enumerate(Records(tmp_path / "records")):
        seconds = record["spec_lengths"] * hp.hop_length / hp.sample_rate
        write_textgrid(tmp_path / "grids" / f"{record['uid']}.TextGrid", random_phones(seconds, number))
    convert(DEMO_CORPUS, tmp_path / "aligned", hp, alignments=tmp_path / "grids")
    for rounding in ("trim", "pad"):
        data = TFDataSet(hp.replace(length_rounding=rounding), tmp_path / "aligned")
        for batch in check(data, "train", *[(None, None, None)] * (rounding == "trim")):
            assert batch["durations"].sum(axis=1).tolist() == batch["spec_lengths"].tolist()


def test_recognition(tmp_path):
    rng, hp = np.random.default_rng(0), HParams.load("asr", features="waveform", batch_size=4, subsampling=40)
    for name, letters in [("a", "abc "), ("b", "xbz")]:
        texts = ["".join(rng.choice(list(letters), rng.integers(3, 12))).strip() + "b" for _ in range(30)]
        examples = [
            {"uid": f"{name}{n}", "text": text, "waveform": noise(rng, rng.integers(300, 3000))}
            for n, text in enumerate(texts)
        ]
        write_records(examples, tmp_path / name, hp)
    both = [tmp_path / "a", tmp_path / "b"]
    check(ASRDataSet(hp.replace(pad_id=-1), both), "train", (None, None, None))
    check(ASRDataSet(hp, both, tokenizer=lambda text: [300 * ord(letter) % 7000 for letter in text]), "train")


def test_whisper(tmp_path):
    convert(DEMO_CORPUS, tmp_path, hp := HParams.load("whisper", batch_size=4, valid_fraction=0.2))
    assert check(ASRDataSet(hp, tmp_path), "valid")[0]["features"].shape[1:] == (3000, 80)


@pytest.mark.parametrize("settings", [{"max_shapes": 1}, {"max_shapes": 4, "max_batch_frames": 400}])
def test_max_shapes_gives_the_same_shapes(folders, settings):
    data = TFDataSet(HParams.load(folders[0], valid_fraction=0.2, **settings), folders[0])

    def shapes(batches):
        return {tuple(array.shape for _, array in named(batch)) for batch in batches}

    def rows(batches):
        return {uid: batch["mel_targets"][n].tobytes() for batch in batches for n, uid in enumerate(batch["uid"])}

    assert data.streaming().element_spec == data.train().element_spec
    training = list(data.streaming(epochs=2).as_numpy_iterator())
    assert shapes(training) == shapes(take(data.batches(), data.steps_per_epoch))
    assert max(Counter(uids_of(training)).values()) == 2
    valid, local = list(data.streaming("valid").as_numpy_iterator()), list(data.batches("valid"))
    assert (shapes(valid), rows(valid), sorted(uids_of(valid))) == (shapes(local), rows(local), sorted(uids_of(local)))
