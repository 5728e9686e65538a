"""`where` and the subset's settings: what they keep, what they count, and what they must leave alone."""

import logging
import pickle

import numpy as np
import pytest

from tests.helpers import EMOTIONS, TINY, assert_same_batch, noise, take, tts_examples, tts_hp, uids_of, write_tts
from tfaudio_input import (
    ASRDataSet,
    DataSet,
    EmotionDataSet,
    HParams,
    Records,
    SeparationDataSet,
    SpeakerDataSet,
    TFDataSet,
    VocoderDataSet,
    WaveNetDataSet,
    add_fields,
    write_records,
)
from tfaudio_input.errors import SettingsError
from tfaudio_input.records.columns import Columns
from tfaudio_input.records.store import Store
from tfaudio_input.transforms import Noise

SPEAKERS = ["anna", "ben", "carla", "dev", "19", "26"]
COUNT = 300
LENGTHS = np.random.default_rng(0).integers(10, 60, COUNT)
SECONDS = LENGTHS * TINY["hop_length"] / 16000
UIDS = np.array([f"u{number:05d}" for number in range(COUNT)])
NUMBERS = np.arange(COUNT)
SPLITS = ("train", "valid", "test", "all")


def labelled(folder, prefix="u", seed=0):
    return write_tts(
        folder,
        LENGTHS,
        prefix=prefix,
        seed=seed,
        speaker=lambda i: SPEAKERS[i % 6],
        emotion=lambda i: EMOTIONS[i % 4],
        split=lambda i: "test" if i % 25 == 0 else "train",
        snr=lambda i: np.float32(i / 10),
        room=lambda i: f"room {i % 3}",
    )


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return labelled(tmp_path_factory.mktemp("subsets") / "records")


@pytest.fixture(scope="module")
def waveforms(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("subsets") / "waveforms", np.random.default_rng(0)
    examples = (
        {"uid": uid, "text": "ah", "waveform": noise(rng, 2000), "speaker": SPEAKERS[i % 6], "emotion": EMOTIONS[i % 4]}
        for i, uid in enumerate(UIDS[:120])
    )
    write_records(examples, folder, waveform_hp())
    return folder


def waveform_hp(**changes):
    short = {"min_chunk_seconds": 0.05, "max_chunk_seconds": 0.05, "segment_samples": 64}
    return HParams.load("speaker", **{**TINY, **short, "batch_size": 2, "valid_fraction": 0.2, **changes})


def uids_by_split(data):
    return {split: set(data.store.uids(data.rows[split])) for split in SPLITS}


@pytest.mark.parametrize(
    ("settings", "where", "kept", "reason"),
    [
        ({"speakers": "anna,19"}, None, np.isin(NUMBERS % 6, [0, 4]), "not among speakers"),
        ({"emotions": ["Anger", "sad"]}, None, NUMBERS % 2 == 1, "not among emotions"),
        ({"min_seconds": 0.015}, None, LENGTHS >= 30, "under min_seconds=0.015"),
        ({"max_seconds": 0.015}, None, LENGTHS <= 30, "over max_seconds=0.015"),
        ({}, lambda r: r.seconds > 0.015, LENGTHS > 30, "left out by where"),
        ({}, lambda r: r.spec_lengths > 30, LENGTHS > 30, "left out by where"),
        ({}, lambda r: (r.snr >= 10) & (r["room"] != "room 1"), (NUMBERS >= 100) & (NUMBERS % 3 != 1), None),
        ({}, lambda r: np.strings.endswith(r.uid, "7"), NUMBERS % 10 == 7, None),
        ({}, lambda r: np.isin(r.uid, set(UIDS[:99]), invert=True), NUMBERS >= 99, None),
        ({}, lambda r: [uid < "u00200" for uid in r.uid], NUMBERS < 200, None),
        ({}, {"speaker": [19, "ben"], "room": "room 1"}, NUMBERS % 3 == 1, None),
        ({}, {"uid": [uid.encode() for uid in UIDS[:150]]}, NUMBERS < 150, None),
    ],
)
def test_a_subset_narrows_every_split_and_is_counted(records, settings, where, kept, reason):
    whole = uids_by_split(TFDataSet(tts_hp(), records))
    data = TFDataSet(tts_hp(**settings), records, where=where)
    assert uids_by_split(data) == {split: uids & set(UIDS[kept]) for split, uids in whole.items()}
    assert data.selection.dropped == {reason or "left out by where": np.count_nonzero(~kept)}
    assert uids_of(data.batches("all")) == UIDS[kept].tolist()
    assert set(uids_of(take(data.batches(), 20))) <= whole["train"] & set(UIDS[kept])


@pytest.mark.parametrize("seed", range(12))
def test_no_subset_moves_a_record(records, tmp_path, seed):
    rng = np.random.default_rng(seed)
    split, arguments = [
        ({}, {}),
        ({"split_by": "speaker", "valid_fraction": 0.3, "official_splits": False}, {}),
        ({"num_folds": 3, "fold": 1}, {}),
        ({"num_folds": 3, "split_by": "speaker"}, {}),
        ({}, {"valid_batches": 5}),
        ({"split_by": "speaker"}, {"valid_batches": 5}),
    ][seed % 6]
    path = [records, labelled(tmp_path / "more", "v", seed=1)] if seed >= 6 else records
    hp = tts_hp(min_frames=15, **split)
    whole = TFDataSet(hp, path, **arguments)
    mask = rng.random(len(whole.store)) < 0.8
    (tmp_path / "bad.txt").write_text("\n".join(rng.choice(UIDS, 30)))
    subset = {"exclude": tmp_path / "bad.txt", "speakers": rng.permutation(SPEAKERS)[:5], "max_seconds": 0.025}
    data = TFDataSet(hp.replace(**subset, max_hours=0.5 / 3600), path, where=lambda _: mask, **arguments)
    np.testing.assert_array_equal(data.selection.split_ids, whole.selection.split_ids)
    for name in SPLITS:
        np.testing.assert_array_equal(data.rows[name], whole.rows[name][data.selection.in_subset[whole.rows[name]]])
    assert sum(map(len, data.selection.rows.values())) + sum(data.selection.dropped.values()) == len(mask)


def test_hours_are_nested_filled_and_spare_the_held_out_splits(records):
    hp = tts_hp(min_frames=30)
    whole, smaller = uids_by_split(TFDataSet(hp, records)), set()
    for seed, seconds in enumerate([0.3, 1, 2]):
        data = TFDataSet(hp.replace(max_hours=seconds / 3600, seed=seed), records)
        uids = uids_by_split(data)
        assert seconds - SECONDS.max() < SECONDS[data.rows["train"]].sum() <= seconds
        assert smaller < uids["train"] < whole["train"]
        assert (uids["valid"], uids["test"]) == (whole["valid"], whole["test"])
        assert uids["all"] & whole["train"] == uids["train"]
        smaller = uids["train"]
    assert uids_by_split(TFDataSet(hp.replace(max_hours=1), records)) == whole


def test_a_record_of_two_folders_is_served_from_the_one_that_is_chosen(records, tmp_path):
    copy = labelled(tmp_path / "copy")
    data = TFDataSet(tts_hp(), [records, copy], where=lambda r: np.strings.endswith(r.folder, "copy"))
    assert data.selection.dropped == {"left out by where": COUNT}
    assert data.rows["all"].tolist() == list(range(COUNT, 2 * COUNT))


def test_weights_hold_within_a_subset_and_an_emptied_folder_is_named(records, tmp_path):
    path = {records: 1, labelled(tmp_path / "more", "v", seed=1): 3}
    uids = uids_of(take(TFDataSet(tts_hp(speakers=["ben"]), path).batches(), 200))
    assert {int(uid[1:]) % 6 for uid in uids} == {1}
    assert np.mean([uid[0] == "v" for uid in uids]) == pytest.approx(0.75, abs=0.03)
    with pytest.raises(SettingsError, match=r"more has a weight, but nothing to train on.*300 left out by where"):
        TFDataSet(tts_hp(), path, where=lambda r: r.uid < "v")


def test_state_covers_what_is_chosen_and_not_how(records, tmp_path):
    def opened(uids, name="a.txt"):
        (tmp_path / name).write_text("\n".join(uids))
        return TFDataSet(tts_hp(exclude=tmp_path / name), records)

    data = opened(UIDS[1:9])
    state = data.state(7)
    same = TFDataSet(tts_hp(), records, where=lambda r: ~np.isin(r.uid, UIDS[1:9]))
    for other in (opened(UIDS[8:0:-1], "b.txt"), same, pickle.loads(pickle.dumps(same))):
        assert_same_batch(next(other.batches(start_step=state)), take(data.batches(), 8)[7])
    for changed in (UIDS[1:10], UIDS[:9]):  # A training record more, and a test record.
        with pytest.raises(SettingsError, match="changed since this state was saved"):
            opened(changed).batches(start_step=state)
    assert opened([]).state(7) == TFDataSet(tts_hp(), records).state(7)


def test_ranks_share_out_the_subset(records):
    data = TFDataSet(tts_hp(speakers=["ben"], max_shapes=2), records)
    served = [uid for rank in (0, 1) for uid in uids_of(data.batches("all", rank=rank, world_size=2))]
    assert sorted(served) == UIDS[1::6].tolist()


class Own(DataSet):
    """Written without `where` in mind."""

    def __init__(self, hp, path):
        super().__init__(hp, path)
        self.choose_rows({}, trains=False)

    plan_split = outputs = assemble = None


@pytest.mark.parametrize("job", [ASRDataSet, SpeakerDataSet, EmotionDataSet, VocoderDataSet, WaveNetDataSet, TFDataSet])
def test_every_job_takes_a_subset(waveforms, job):
    data = job(waveform_hp(speakers=["anna", "ben", "dev"], min_frames=0), waveforms, where=lambda r: r.uid >= "u00030")
    expected = [number for number in range(30, 120) if number % 6 in (0, 1, 3)]
    assert data.rows["all"].tolist() == expected
    assert {row for step in range(30) for row in data.schedule("train").plan(step).rows.tolist()} <= set(expected)
    assert next(data.batches())


def test_a_remix_draws_on_the_subset_alone(tmp_path):
    hp = waveform_hp(segment_seconds=0.01, segment_hop_seconds=0.01)
    ramp = np.linspace(0.001, 0.002, 800, dtype=np.float32)
    songs = ({"uid": f"s{i}", "stem_a": ramp * (i + 1), "stem_b": ramp * (100 if i % 2 else 1)} for i in range(12))
    write_records(songs, tmp_path, hp)
    data = SeparationDataSet(hp, tmp_path, where={"uid": [f"s{i}" for i in range(0, 12, 2)]})
    assert max(batch["mixture"].max() for batch in take(data.batches(), 50)) < 0.05


def test_records_keep_no_subset_and_say_so(tmp_path, caplog):
    write_tts(tmp_path, [9] * 5, tts_hp(max_seconds=0.001))
    assert (len(Records(tmp_path)), HParams.load(tmp_path).max_seconds) == (5, None)
    assert "max_seconds" in caplog.text


@pytest.mark.parametrize("split", [{}, {"split_by": "speaker"}, {"num_folds": 3}])
def test_appending_moves_no_side_and_no_speaker_id(tmp_path, split):
    hp, before = tts_hp(**split), None
    for number, names in enumerate([["m", "n", "o", ""], ["a", "m"], ["", "b"]]):
        examples = tts_examples([9] * 20, hp, number, f"take{number}-", speaker=lambda i, n=names: n[i % len(n)])
        write_records(examples, tmp_path, hp, append=bool(number))
        data = TFDataSet(hp, tmp_path)
        if before:
            np.testing.assert_array_equal(data.selection.split_ids[: 20 * number], before.selection.split_ids)
            assert data.speakers[:-1] == before.speakers
        before = data


def test_the_settings_act_on_a_job_that_knows_nothing_of_them(waveforms, caplog):
    assert Own(waveform_hp(speakers=["ben"]), waveforms).rows["all"].tolist() == list(range(1, 120, 6))
    assert "ignores speakers" not in caplog.text


def test_ids_stay_while_weights_and_statistics_follow(records, waveforms):
    speakers = SpeakerDataSet(waveform_hp(speakers=["ben", "dev"]), waveforms)
    assert speakers.classes == SpeakerDataSet(waveform_hp(), waveforms).classes
    drawn = np.concatenate([batch["labels"] for batch in take(speakers.batches(), 20)])
    assert {speakers.classes[label] for label in drawn} == {"ben", "dev"}

    hp = tts_hp(emotions=["sad", "angry"])
    data = EmotionDataSet(hp, records, where=lambda r: (r.emotion == "sad") | (r.snr < 10))
    assert data.classes == EmotionDataSet(tts_hp(), records).classes
    rows = data.rows["train"]
    for name, own in (("angry", rows % 4 == 1), ("sad", rows % 4 == 3)):
        assert data.class_weights[data.classes.index(name)] == pytest.approx(len(rows) / 2 / own.sum())
    stored = Records(records)
    for each in (EmotionDataSet(tts_hp(), records), data):
        frames = np.concatenate([stored[row]["mel_targets"] for row in each.rows["train"]])
        np.testing.assert_allclose(each.statistics().mean, frames.mean(axis=0), rtol=1e-5)


def test_audio_outside_the_subset_is_no_babble(waveforms):
    data = SpeakerDataSet(waveform_hp(speakers=["anna", "ben"]), waveforms, transforms=[Noise(waveforms)])
    np.testing.assert_array_equal(data.transforms.transforms[0]._sounds.rows, data.selection.rows["train"])


def test_a_subset_of_held_out_records_opens_for_evaluation(records):
    data = TFDataSet(tts_hp(), records, where={"uid": UIDS[::50]})
    assert sorted(uids_of(data.batches("test"))) == UIDS[::50].tolist()
    with pytest.raises(SettingsError, match="294 left out by where"):
        data.batches("train")


@pytest.mark.parametrize(
    ("settings", "where", "message"),
    [
        ({"speakers": ["karla"]}, None, "No record has speaker='karla'. Did you mean 'carla'"),
        ({"emotions": ["hapy"]}, None, "Did you mean 'happy'"),
        ({"exclude": "nowhere.txt"}, None, "exclude file nowhere.txt: No such file"),
        ({"min_seconds": 5}, None, "300 under min_seconds=5"),
        ({"max_hours": 1e-6}, None, "beyond max_hours=1e-06"),
        ({}, lambda r: r.second > 1, "no column 'second'. Did you mean 'seconds'"),
        ({}, {"speaker": "karla"}, "Did you mean 'carla'"),
        ({}, {"uid": ["x", "y"]}, "No record has uid='x', nor 1 more.*'u00000'"),
        ({}, lambda r: r.seconds, r"gave float64\[300\]. Return a bool for each of the 300"),
        ({}, lambda r: np.flatnonzero(r.snr > 1), r"gave int64\[289\]"),
        ({}, lambda r: None, "gave one NoneType"),
        ({}, lambda r: r.snr > 1 and r.snr < 2, r"Use &, \| and ~"),
        ({}, lambda r: r.speaker in ("anna", "ben"), "np.isin for in"),
        ({}, lambda r: r.uid.startswith("u"), "np.strings"),
        ({}, "seconds > 3", "Give a function of the columns"),
    ],
)
def test_mistakes_are_named(records, settings, where, message):
    with pytest.raises(SettingsError, match=message):
        TFDataSet(tts_hp(**settings), records, where=where)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (lambda r: r.speaker != "karla", "No record has speaker='karla'. Did you mean 'carla'"),
        (lambda r: r.speaker != 19, "No record has speaker=19. Did you mean '19'"),
        (lambda r: ~np.isin(r.uid, ["u00001", "gone"]), "No record has uid='gone'"),
        ({"uid": [*UIDS, "gone"]}, "No record has uid='gone'"),
    ],
)
def test_a_name_that_matches_nothing_is_reported(records, caplog, where, message):
    with caplog.at_level(logging.WARNING):
        TFDataSet(tts_hp(), records, where=where)
    assert message in caplog.text


def test_scalar_columns_hold_what_the_shards_do(tmp_path):
    rng = np.random.default_rng(0)
    dtypes = ["int8", "uint16", "float16", "int32", "uint32", "float32", "int64", "uint64", "float64", "complex64"]
    values = {name: np.frombuffer(rng.bytes(200 * np.dtype(name).itemsize), name) for name in dtypes}
    values = {name: np.nan_to_num(each) for name, each in values.items()}
    values |= {"bool": rng.random(200) < 0.5, "text": rng.choice(["é", "b c", "a" * 300], 200)}
    write_tts(tmp_path, [3] * 200, **{f"own_{name}": each.__getitem__ for name, each in values.items()})
    columns, stored = Columns(Store(tmp_path)), list(Records(tmp_path))
    for name in values:
        assert columns[f"own_{name}"].tolist() == [np.asarray(each[f"own_{name}"]).item() for each in stored], name


def test_a_missing_number_passes_no_comparison(tmp_path):
    first, second = write_tts(tmp_path / "a", [9] * 4), write_tts(tmp_path / "b", [9] * 2, prefix="v", seed=1)
    (tmp_path / "ages.csv").write_text("uid,age\nu00000,0\nu00002,40\n")
    add_fields(first, tmp_path / "ages.csv")
    np.testing.assert_array_equal(Columns(Store([first, second])).age, [0, np.nan, 40, np.nan, np.nan, np.nan])


def test_records_without_audio_have_no_seconds(tmp_path):
    hp = HParams(features="vector", batch_size=2)
    write_records(({"vector": np.full(3, i, np.float32), "emotion": "sad"} for i in range(9)), tmp_path, hp)
    with pytest.raises(SettingsError, match="no seconds to choose by"):
        EmotionDataSet(hp.replace(max_hours=1), tmp_path)
