import itertools

import numpy as np
import pytest
import soundfile

from tests.helpers import noise, take
from tfaudio_input import HParams, SeparationDataSet, TFAudioError, convert, write_records

HP = HParams.load(
    "separation", sample_rate=8000, segment_seconds=0.5, segment_hop_seconds=0.125, batch_size=4, valid_fraction=0
)
STEMS = ("vocals", "drums", "bass", "other")
LENGTH = 4000


@pytest.fixture(scope="module")
def songs():
    rng = np.random.default_rng(0)
    return [{stem: noise(rng, size, 2) for stem in STEMS} for size in (16_000, 21_500, 30_000, 9000)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, songs):
    root = tmp_path_factory.mktemp("musdb")
    for number, song in enumerate(songs):
        place = root / "corpus" / ("test" if number == 3 else "train") / f"song {number}"
        place.mkdir(parents=True)
        for name, samples in {**song, "mixture": sum(song.values())}.items():
            soundfile.write(place / f"{name}.wav", samples, 8000)
    convert(root / "corpus", root / "records", HP)
    return root / "records"


def cut(songs, data, row, start, stems):
    song = songs[int(data.store.uids()[row][-1])]
    return sum(song[stem][start : start + LENGTH] for stem in stems)


def test_sources_sum_their_segments_and_the_mixture_their_sources(folder, songs):
    data = SeparationDataSet(HP, folder)
    for step, batch in enumerate(take(data.batches(), 12)):
        plan = data.schedule("train").plan(step)
        for row, places in enumerate(np.stack([plan.rows, plan.starts], axis=2)):
            vocals = sum(cut(songs, data, *place, STEMS[:1]) for place in places[:2])
            accompaniment = sum(cut(songs, data, *place, STEMS[1:]) for place in places[2:])
            np.testing.assert_array_equal(batch["vocals"][row], vocals)
            np.testing.assert_array_equal(batch["accompaniment"][row], accompaniment)
        np.testing.assert_array_equal(batch["mixture"], batch["vocals"] + batch["accompaniment"])


def test_each_source_walks_its_whole_grid_and_mixed_segments_never_overlap(folder):
    schedule = SeparationDataSet(HP.replace(mix_audio={"vocals": 3}), folder).schedule("train")
    places = np.concatenate([np.stack([p.rows, p.starts], axis=2) for p in map(schedule.plan, range(58 * 5))])
    laps = places.reshape(20, 58, 4, 2)  # 13 + 18 + 27 segments.
    for lap in laps:
        assert [len(set(map(tuple, lap[:, slot]))) for slot in range(4)] == [58] * 4
    assert not np.array_equal(laps[0], laps[1])
    assert not np.array_equal(laps[0, :, 0], laps[0, :, 3])
    for first, second in itertools.combinations(range(3), 2):
        apart = abs(places[:, first] - places[:, second])
        assert ((apart[:, 0] > 0) | (apart[:, 1] >= LENGTH)).all()


def test_aligned_sources_and_held_out_songs_are_the_song_itself(folder, songs):
    data = SeparationDataSet(HP.replace(remix=False, sources={"rhythm": "drums+bass", "rest": "*"}), folder)
    plan, batch = data.schedule("train").plan(0), next(data.batches())
    for row, (song, start) in enumerate(zip(plan.rows[:, 0], plan.starts[:, 0], strict=True)):
        np.testing.assert_array_equal(batch["rhythm"][row], cut(songs, data, song, start, ["drums", "bass"]))
        np.testing.assert_array_equal(batch["mixture"][row], cut(songs, data, song, start, STEMS))
    (test,) = SeparationDataSet(HP.replace(augment_gain_db=9, augment_pitch_semitones=1), folder).batches("test")
    assert test["weights"].tolist() == [1, 1, 1]
    np.testing.assert_array_equal(test["mixture"].reshape(-1, 2)[:9000], sum(songs[3].values()))


def tone_batches(tmp_path, **changes):
    """Training rows of a 400 Hz tone on an offset, twice as loud on the left."""
    tone = (0.1 + 0.2 * np.sin(2 * np.pi * 400 * np.arange(40_000) / 8000))[:, None] * [1, 0.5]
    hp = HP.replace(sources={}, batch_size=200, **changes)
    write_records([{"stem_tone": tone}], tmp_path, hp)
    return next(SeparationDataSet(hp, tmp_path).batches())["tone"]


def test_pitch_moves_a_tone_within_its_range(tmp_path):
    rows = tone_batches(tmp_path, augment_pitch_semitones=4)[..., 0]
    semitones = 12 * np.log2((abs(np.fft.rfft(rows))[:, 10:].argmax(axis=1) + 10) * 2 / 400)
    assert -4.1 < semitones.min() < -3.7
    assert 3.7 < semitones.max() < 4.1


def test_gain_swap_and_flip_are_drawn_independently(tmp_path):
    means = tone_batches(tmp_path, augment_gain_db=6, augment_swap_channels=True, augment_flip_sign=True).mean(axis=1)
    gains = 20 * np.log10(abs(means).max(axis=1) / 0.1)
    assert -6.01 < gains.min() < -5.5
    assert 5.5 < gains.max() < 6.01
    assert np.bincount(2 * (means[:, 0] < 0) + abs(means).argmax(axis=1)).min() > 30


def test_silent_segments_can_be_skipped(tmp_path, songs):
    vocals = songs[2]["vocals"] * (np.arange(30_000) // 10_000 == 1)[:, None]
    hp = HP.replace(mix_audio={}, batch_size=64)
    write_records([{"stem_vocals": vocals, "stem_drums": songs[2]["drums"]}], tmp_path, hp)
    for level, all_sound in [(None, False), (-60, True)]:
        batch = next(SeparationDataSet(hp.replace(skip_silent_db=level), tmp_path).batches())
        assert batch["vocals"].any(axis=(1, 2)).all() == all_sound


def test_a_stem_that_a_song_lacks_is_silence(tmp_path, songs):
    hp = HP.replace(sources={}, channels=1)
    both = {"stem_a": songs[0]["bass"][:, 0], "stem_b": songs[0]["drums"][:, 0]}
    write_records([both, {"stem_a": songs[1]["bass"][:, 0]}], tmp_path, hp)
    data = SeparationDataSet(hp, tmp_path)
    assert np.concatenate([batch["b"].any(axis=(1, 2)) for batch in data.batches("all")]).tolist() == [1] * 4 + [0] * 6
    assert all(batch["b"].any(axis=(1, 2)).all() for batch in take(data.batches(), 20))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sources": {"lead": "guitar"}}, "'guitar'.*bass, drums"),
        ({"mix_audio": {"vocal": 2}}, "Did you mean 'vocals'"),
        ({"mix_audio": {"vocals": 20}}, "don't overlap"),
        ({"segment_seconds": 60}, "4 shorter than segment_seconds"),
    ],
)
def test_impossible_settings_are_named(folder, changes, message):
    with pytest.raises(TFAudioError, match=message):
        SeparationDataSet(HP.replace(**changes), folder)


def test_a_ready_accompaniment_stands_in_for_stems_and_is_never_added_to_them(tmp_path, songs):
    vocals, drums, bass, _ = (stem[:LENGTH] for stem in songs[0].values())
    parts, ready = {"stem_drums": drums, "stem_bass": bass}, {"stem_accompaniment": drums + bass}
    kinds = [parts, ready, parts | ready, parts | {"stem_mixture": vocals + drums + bass}]
    write_records(({"stem_vocals": vocals, **stems} for stems in kinds), tmp_path, HP)
    (batch,) = SeparationDataSet(HP, tmp_path).batches("all")
    np.testing.assert_array_equal(batch["accompaniment"], [drums + bass] * 4)


@pytest.mark.parametrize("world_size", [1, 2])
def test_a_pass_rebuilds_each_song_sample_for_sample(folder, songs, world_size):
    data = SeparationDataSet(HP.replace(augment_gain_db=9), folder)
    rebuilt = {uid: np.full_like(songs[int(uid[-1])]["vocals"], np.nan) for uid in data.store.uids()}
    for batch in (batch for rank in range(world_size) for batch in data.batches("all", 0, rank, world_size)):
        for row in np.flatnonzero(batch["weights"]):
            start, length = batch["offsets"][row], batch["lengths"][row]
            target = rebuilt[batch["uid"][row].decode()][start : start + length]
            assert np.isnan(target).all()
            target[:] = batch["mixture"][row, :length]
            assert not batch["mixture"][row, length:].any()
    for uid, mixture in rebuilt.items():
        np.testing.assert_array_equal(mixture, sum(songs[int(uid[-1])].values()))


def test_songs_come_whole_once_and_unaugmented(folder, songs):
    data = SeparationDataSet(HP.replace(augment_gain_db=9, augment_pitch_semitones=1), folder)
    for split, numbers in [("train", [0, 1, 2]), ("test", [3]), ("valid", [])]:
        served = list(data.songs(split))
        assert sorted(int(song["uid"][-1]) for song in served) == numbers
        for song in served:
            stems = songs[int(song["uid"][-1])]
            np.testing.assert_array_equal(song["vocals"], stems["vocals"])
            np.testing.assert_array_equal(song["mixture"], sum(stems.values()))
    with pytest.raises(TFAudioError, match="Did you mean 'test'"):
        data.songs("tset")
