"""Which records come when, on one reader and on several, and what is refused."""

import itertools
import shutil
from collections import Counter

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import noise, take, tts_hp, uids_of, write_tts
from tfaudio_input import EmotionDataSet, HParams, SpeakerDataSet, TFAudioError, TFDataSet, write_records
from tfaudio_input.delivery.graph import shards
from tfaudio_input.layers import FeatureLayer
from tfaudio_input.plan import stream_buckets
from tfaudio_input.transforms import SpecAugment

LENGTHS = np.random.default_rng(3).integers(6, 90, 400).tolist()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_tts(tmp_path_factory.mktemp("records"), LENGTHS, tts_hp(records_per_shard=25, valid_fraction=0.2))


@pytest.fixture(params=["fits the buffer", "is larger"])
def data(folder, request, monkeypatch):
    if request.param == "is larger":
        monkeypatch.setattr(shards, "MAX_SHUFFLED_RECORDS", 50)
    return TFDataSet(HParams.load(folder), folder)


def uids_in(data, split):
    return sorted(data.store.uids(data.rows[split]))


def test_epochs_hold_each_training_record_once_in_a_new_order(data):
    uids = uids_of(data.streaming(epochs=3).as_numpy_iterator())
    assert sorted(uids) == sorted(uids_in(data, "train") * 3)
    pairs = Counter(itertools.pairwise(uids))
    assert len(pairs) > 0.9 * len(uids)
    endless = take(data.streaming().as_numpy_iterator(), 5 * data.steps_per_epoch)
    assert {len(batch["uid"]) for batch in endless} == {4}
    assert set(uids_of(endless)) == set(uids)


def test_tensorflows_global_seed_changes_nothing(data):
    orders = []
    for seed in (0, None):
        tf.random.set_seed(seed)
        orders.append(uids_of(data.streaming(epochs=1).as_numpy_iterator()))
    assert orders[0] == orders[1]


def test_ranks_share_the_shards(data):
    parts = [list(data.streaming(epochs=1, rank=rank, world_size=2).as_numpy_iterator()) for rank in (0, 1)]
    assert sorted(uids_of(parts[0] + parts[1])) == uids_in(data, "train")
    assert max(len(batch["uid"]) for batch in parts[0]) == 2


def test_ranks_get_equally_many_records_though_shards_are_few(folder):
    data = TFDataSet(HParams.load(folder, batch_size=20), folder)
    buckets, _ = data.for_streaming("train")
    readings = list(shards._readings(data.store, buckets))
    for world_size in (3, 5, 20):  # There are 16 shards.
        shares = [list(shards._share_of_rank(readings, rank, world_size)) for rank in range(world_size)]
        rows = [np.concatenate([each.rows for each in share]) for share in shares]
        assert np.ptp([len(own) for own in rows]) <= 1
        assert sorted(np.concatenate(rows)) == sorted(data.rows["train"])


def test_the_turns_of_a_small_folder_seldom_meet_in_a_batch(folder, tmp_path):
    small = write_tts(tmp_path, LENGTHS[:60], prefix="small", seed=1)
    data = TFDataSet(HParams.load(folder, batch_size=8), {folder: 1, small: 1})
    batches = [batch["uid"] for batch in data.streaming(epochs=2).as_numpy_iterator()]
    assert 1 - sum(len(set(uids)) for uids in batches) / sum(map(len, batches)) < 0.07


def test_large_records_get_fewer_buckets_whose_batches_keep_their_budget():
    rows = np.arange(1600)
    buckets = stream_buckets.cut_at(rows, range(100, 1601, 100), lambda own: 32 + int(own[0]) // 100, {})
    assert stream_buckets.merged(buckets, 1e5, 1).batch_sizes == buckets.batch_sizes
    assert stream_buckets.merged(buckets, 2e6, 4).batch_sizes == buckets.batch_sizes
    fewer = stream_buckets.merged(buckets, 2e6, 1)
    assert fewer.batch_sizes == list(range(32, 48, 2))
    assert np.array_equal(fewer.bucket_of, rows // 200)


def test_folders_keep_their_weights(folder, tmp_path):
    small = write_tts(tmp_path, LENGTHS[:30], prefix="small", seed=1)
    data = TFDataSet(HParams.load(folder), {folder: 0.4, small: 0.6})
    uids = uids_of(data.streaming(epochs=1).as_numpy_iterator())
    assert np.mean([uid.startswith("small") for uid in uids]) == pytest.approx(0.6, abs=0.01)
    assert set(uids) == set(data.store.uids(data.selection.rows["train"]))
    data = TFDataSet(HParams.load(folder, max_shapes=3), {folder: 0.4, small: 0.6})
    batches = list(data.streaming(epochs=1).as_numpy_iterator())
    assert len({batch["mel_targets"].shape for batch in batches}) == 3
    assert all((batch["spec_mask"].sum(axis=1) == batch["spec_lengths"]).all() for batch in batches)
    assert all((np.count_nonzero(batch["inputs"], axis=1) == batch["input_lengths"]).all() for batch in batches)


@pytest.mark.parametrize("max_shapes", [None, 3])
def test_keras_trains_and_gets_the_validation_loss_of_the_usual_view(folder, max_shapes):
    data, keys = TFDataSet(HParams.load(folder, max_shapes=max_shapes), folder), ("mel_targets", "linear_targets")
    model = keras.Sequential([keras.Input((None, 4)), keras.layers.Dense(9)])
    model.compile("adam", "mae")
    train, valid = (data.streaming_keras(split, *keys) for split in ("train", "valid"))
    history = model.fit(train, steps_per_epoch=30, validation_data=valid, epochs=2, shuffle=False, verbose=0).history
    assert history["val_loss"][1] < history["val_loss"][0]
    assert history["val_loss"][1] == pytest.approx(model.evaluate(data.keras("valid", *keys), verbose=0), rel=1e-5)


def test_feature_layer_follows_waveforms_and_the_rest_is_refused_by_name(folder, tmp_path):
    rng, hp = np.random.default_rng(0), HParams.load("kaldi", batch_size=2, valid_fraction=0.3)
    examples = [{"waveform": noise(rng, 900 + 99 * n), "emotion": "sad", "speaker": f"s{n % 2}"} for n in range(12)]
    write_records(examples, tmp_path, hp)
    layer, computed = FeatureLayer(hp), EmotionDataSet(hp, tmp_path)
    streamed = EmotionDataSet(hp.replace(features="waveform"), tmp_path).streaming("valid")
    expected = {
        uid: row[:length]
        for batch in computed.batches("valid")
        for uid, row, length in zip(batch["uid"], batch["features"], batch["lengths"], strict=True)
    }
    followed = streamed.map(lambda batch: (batch["uid"], layer(batch["features"], batch["lengths"])))
    for uid, row in followed.unbatch().as_numpy_iterator():
        wanted = expected.pop(uid)
        np.testing.assert_allclose(row[: len(wanted)], wanted, atol=2e-3)
    assert not expected

    refusals = {
        "mel_targets, which is computed.*FeatureLayer": computed,
        "SpecAugment": EmotionDataSet(hp, tmp_path, transforms=[SpecAugment()]),
        "extractor=": EmotionDataSet(hp, tmp_path, extractor=np.abs),
        "SpeakerDataSet has no streaming": SpeakerDataSet(
            hp.replace(min_chunk_seconds=0.05, max_chunk_seconds=0.05), tmp_path
        ),
        "inputs under intersperse_blanks": TFDataSet(tts_hp(intersperse_blanks=True), folder),
        "attention_prior": TFDataSet(tts_hp(), folder, fields=["mel_targets", "attention_prior"]),
    }
    for message, data in refusals.items():
        with pytest.raises(TFAudioError, match=message):
            data.streaming()
    data = TFDataSet(tts_hp(batch_size=32, valid_fraction=0.02), folder)
    too_many = {"split": "valid", "world_size": 32}
    for arguments, message in [({"epochs": 0}, "epochs=0"), ({"split": "test"}, "empty"), (too_many, "fewer ranks")]:
        with pytest.raises(TFAudioError, match=message):
            data.streaming(**arguments)


def test_other_records_at_the_same_path_are_noticed(tmp_path):
    dataset = TFDataSet(tts_hp(), write_tts(tmp_path / "records", LENGTHS[:40])).streaming()
    shutil.rmtree(tmp_path / "records")
    write_tts(tmp_path / "records", LENGTHS[1:41])
    with pytest.raises(tf.errors.InvalidArgumentError, match="other records than those that were opened"):
        next(iter(dataset))


@pytest.mark.parametrize("waiting_bytes", [1, 1 << 28])
def test_padding_on_ljspeechs_lengths(corpora, tmp_path, monkeypatch, waiting_bytes):
    monkeypatch.setattr(stream_buckets, "MAX_WAITING_BYTES", waiting_bytes)
    seconds = np.loadtxt(corpora / "ljspeech_text" / "durations.tsv", skiprows=1, usecols=1)
    hp = tts_hp(batch_size=32)
    batches = TFDataSet(hp, write_tts(tmp_path, [int(80 * each) for each in seconds], hp)).streaming(epochs=2)
    masks = [batch["spec_mask"] for batch in batches.as_numpy_iterator()]
    assert 1 - sum(map(np.sum, masks)) / sum(map(np.size, masks)) <= 0.08
