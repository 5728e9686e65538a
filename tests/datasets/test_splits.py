import json
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import take, tts_examples, tts_hp, uids_of, write_tts
from tfaudio_input import Records, TFAudioError, TFDataSet, write_records

LENGTHS = np.random.default_rng(1).integers(6, 60, 400).tolist()


def splits_of(data):
    train = uids_of(take(data.batches("train"), 6 * data.steps_per_epoch))
    return set(train), set(uids_of(data.batches("valid"))), set(uids_of(data.batches("test")))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_tts(tmp_path_factory.mktemp("records"), LENGTHS, speaker=lambda n: f"s{n % 10}")


def test_validation_is_the_same_in_any_process_and_with_any_seed(folder):
    train, valid, _ = splits_of(TFDataSet(tts_hp(), folder))
    program = (
        "import json, sys; from tfaudio_input import HParams, TFDataSet\n"
        "data = TFDataSet(HParams.load(sys.argv[1], seed=9, batch_size=7), sys.argv[1])\n"
        "print(json.dumps([uid.decode() for batch in data.batches('valid') for uid in batch['uid']]))"
    )
    elsewhere = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, check=True).stdout
    assert set(json.loads(elsewhere)) == valid
    assert 8 <= len(valid) <= 35
    assert not train & valid
    assert len(train | valid) == len(LENGTHS)


def test_filters_and_corpus_size_move_no_record_across(folder, tmp_path):
    _, valid, _ = splits_of(TFDataSet(tts_hp(valid_fraction=0.2), folder))
    smaller = write_tts(tmp_path, LENGTHS[:200])
    for data in (
        TFDataSet(tts_hp(valid_fraction=0.2, min_frames=30), folder),
        TFDataSet(tts_hp(valid_fraction=0.2), smaller),
    ):
        other_train, other_valid, _ = splits_of(data)
        assert other_valid < valid
        assert not other_train & valid


def test_valid_batches_takes_the_first_survivors_in_hash_order(folder):
    hp = tts_hp(min_frames=20)
    one, three = (splits_of(TFDataSet(hp, folder, valid_batches=count)) for count in (1, 3))
    assert (len(one[1]), len(three[1])) == (4, 12)
    assert one[1] < three[1] < splits_of(TFDataSet(hp.replace(valid_fraction=0.2), folder))[1]
    assert not three[0] & three[1]
    none = TFDataSet(hp, folder, valid_batches=0)
    assert (none.validation_steps, list(none.valid())) == (0, [])
    assert none.steps_per_epoch == sum(length >= 20 for length in LENGTHS) // 4
    with pytest.raises(TFAudioError, match="valid_batches"):
        TFDataSet(hp, folder, valid_batches=1000)


@pytest.mark.parametrize("valid_batches", [None, 1])
def test_speakers_stay_on_one_side(folder, valid_batches):
    data = TFDataSet(tts_hp(split_by="speaker", valid_fraction=0.2), folder, valid_batches=valid_batches)
    train, valid = ({uid[-1] for uid in side} for side in splits_of(data)[:2])
    assert (len(train), len(valid)) == ((9, 1) if valid_batches else (8, 2))
    assert not train & valid


def test_folds_cover_every_speaker_once(folder):
    folds = [splits_of(TFDataSet(tts_hp(split_by="speaker", num_folds=5, fold=fold), folder)) for fold in range(5)]
    assert sorted(speaker for _, valid, _ in folds for speaker in {uid[-1] for uid in valid}) == list("0123456789")
    assert not any(train & valid for train, valid, _ in folds)


@pytest.mark.parametrize("official", [("train", "valid", "test"), ("train", "train", "test")])
def test_official_splits_are_kept(tmp_path, official):
    write_tts(tmp_path, LENGTHS[:120], split=lambda n: official[n % 3])
    train, valid, test = ({int(uid[1:]) % 3 for uid in side} for side in splits_of(TFDataSet(tts_hp(), tmp_path)))
    assert test == {2}
    assert (train, valid) == ({0}, {1}) if "valid" in official else (train == {0, 1} and set() < valid <= {0, 1})


def twice(hp, **per_record):
    """Every recording under two names."""
    return [*tts_examples(LENGTHS[:100], hp, prefix="a"), *tts_examples(LENGTHS[:100], hp, prefix="b", **per_record)]


@pytest.mark.parametrize("valid_batches", [None, 3])
def test_copies_of_a_recording_stay_on_one_side(tmp_path, valid_batches):
    hp = tts_hp(valid_fraction=0.3)
    assert write_records(twice(hp), tmp_path, hp).duplicates == 200
    train, valid = ({uid[1:] for uid in side} for side in splits_of(TFDataSet(hp, tmp_path, valid_batches))[:2])
    assert not train & valid
    assert 6 <= len(valid) <= 42


def test_a_copy_joins_the_speakers_that_share_it(tmp_path):
    hp = tts_hp(split_by="speaker", num_folds=2)
    examples = list(tts_examples(LENGTHS[:80], hp, speaker=lambda n: f"s{n % 4}"))
    examples += [{**examples[0], "uid": "copy1", "speaker": "s1"}, {**examples[1], "uid": "copy2", "speaker": "s2"}]
    write_records(examples, tmp_path, hp)
    assert sorted(len(splits_of(TFDataSet(hp.replace(fold=fold), tmp_path))[1]) for fold in (0, 1)) == [20, 62]


def test_an_official_training_record_with_test_audio_is_dropped_and_counted(tmp_path, caplog):
    hp = tts_hp()
    examples = [{**example, "split": "test" if example["uid"][0] == "b" else "train"} for example in twice(hp)[:103]]
    write_records(examples, tmp_path, hp)
    train, _, test = splits_of(TFDataSet(hp.replace(valid_fraction=0), tmp_path))
    assert (train, test) == ({f"a{n:05d}" for n in range(3, 100)}, {"b00000", "b00001", "b00002"})
    assert "Dropped: 3 sharing audio with another split" in caplog.text


def test_a_test_set_alone_opens_but_does_not_train(tmp_path):
    data = TFDataSet(tts_hp(), write_tts(tmp_path, LENGTHS[:9], split=lambda n: "test"))
    assert len(uids_of(data.batches("test"))) == 9
    with pytest.raises(TFAudioError, match="official_splits=False"):
        data.train()
    assert TFDataSet(tts_hp(official_splits=False, valid_fraction=0), tmp_path).steps_per_epoch == 2


def test_a_copy_of_the_records_keeps_the_official_splits(tmp_path):
    write_tts(tmp_path / "old", LENGTHS[:30], split=lambda n: ["train", "valid", "test"][n % 3])
    write_records(iter(Records(tmp_path / "old")), tmp_path / "new", tts_hp())
    assert splits_of(TFDataSet(tts_hp(), tmp_path / "new")) == splits_of(TFDataSet(tts_hp(), tmp_path / "old"))


@pytest.mark.parametrize("names", [["stem_vocals", "stem_drums"], ["my_features"]])
def test_copies_are_found_in_stems_and_own_features_too(tmp_path, names):
    rng = np.random.default_rng(0)
    examples = [{"label": [1, 2], **{name: rng.uniform(-1, 1, (200, 2)) for name in names}} for _ in range(5)]
    assert write_records(examples + examples[:2], tmp_path).duplicates == 4
