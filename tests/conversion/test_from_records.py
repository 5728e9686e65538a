"""Records as a corpus: new features from stored waveforms, and copies of subsets."""

import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

from tests.conversion.support import WAVES, assert_same_record, contents, flip, shards, tfaudio
from tests.conversion.test_append import FIXTURES, assert_whole, clip, grow
from tfaudio_input import EmotionDataSet, HParams, Records, TFAudioError, add_fields, convert, extract_features, verify
from tfaudio_input.plan.splits import BEYOND_VALID_BATCHES, split_records
from tfaudio_input.records.store import Store

MELS = HParams.load("hifigan", peak=None)


@pytest.mark.parametrize(
    "hp",
    [
        MELS,
        HParams(store=["mel", "linear", "waveform"], trim_db=5.0, trim_frame_length=64, trim_hop_length=16),
        HParams.load("fastspeech", cleaner="basic", symbols="corpus"),
        HParams.load("whisper", pad_to_seconds=None),
    ],
    ids=["resampled", "trimmed", "pitch", "whisper"],
)
def test_gives_what_the_files_give(corpus, records, out, tmp_path, hp):
    convert(corpus, tmp_path / "direct", hp)
    assert convert(records, out, hp).format == "records"
    for got, expected in zip(Records(out), Records(tmp_path / "direct"), strict=True):
        assert_same_record(got, expected)
    derived, direct = Store(out), Store(tmp_path / "direct")
    assert derived.schema == direct.schema
    for name in ("audio_hash", "recording", "start_ms", "end_ms", "num_samples", "peak"):
        np.testing.assert_array_equal(derived.column(name), direct.column(name))
    assert_whole(out)
    assert convert(records, out, hp).unchanged
    assert convert(grow(corpus, [6]), out, append=True).added == 1


@pytest.mark.parametrize("version", ["version_1", "version_2"])
def test_a_plain_copy_keeps_everything(out, version):
    convert(FIXTURES / version, out)
    source = Records(FIXTURES / version)
    assert Records(out).schema == source.schema
    for got, expected in zip(Records(out), source, strict=True):
        assert_same_record(got, expected)
    assert_whole(out)


def test_stems_are_resampled(tmp_path, out):
    song = {"uid": "song", "stems": {"bass": clip(0)["audio"], "drums": clip(2)["audio"]}}
    hp = HParams.load("separation", sample_rate=16000)
    convert([song], tmp_path / "songs", hp)
    convert(tmp_path / "songs", out, hp.replace(sample_rate=8000, channels=1))
    assert Records(out)[0]["stem_bass"].shape == (801, 1)
    assert_whole(out)


def test_fields_that_no_longer_fit_are_left_out_and_named(corpus, tmp_path, out):
    hp, source = HParams(store=["mel", "waveform"], hop_length=1, n_fft=256, win_length=256, num_mels=8), tmp_path / "s"
    convert(corpus, source, hp)
    extract_features(source, "loudness", lambda mel: mel[:, :1], source="mel")
    extract_features(source, "coarse", lambda waveform: waveform[::2, None], source="waveform")
    add_fields(source, {"u001": {"score": 2.5, "emotion": "sad"}})
    convert(source, tmp_path / "same_frames", hp.replace(num_mels=4))
    assert Records(tmp_path / "same_frames").schema.keys() == Records(source).schema.keys()
    text = str(convert(source, out, hp.replace(hop_length=100)))
    assert "add it again: loudness" in text
    assert "not the new frames: coarse" in text
    got, old = Records(out)["u001"], Records(source)["u001"]
    assert old.keys() - got.keys() == {"loudness"}
    for name in ("coarse", "score", "score_mask", "soft_emo_labels", "waveform", "inputs"):
        np.testing.assert_array_equal(got[name], old[name])


def test_what_cannot_be_derived_is_refused(corpus, records, tmp_path, out):
    convert(corpus, tmp_path / "mels", HParams(store=["mel"]))
    with pytest.raises(TFAudioError, match=r"num_mels=40 .* no waveforms"):
        convert(tmp_path / "mels", out, HParams(store=["mel"], num_mels=40))
    convert(corpus, tmp_path / "scaled", WAVES.replace(peak=0.5))
    with pytest.raises(TFAudioError, match="peak=None is not possible"):
        convert(tmp_path / "scaled", out, WAVES.replace(peak=None))
    assert "peak=0.5, as in the source" in str(convert(tmp_path / "scaled", out, WAVES))
    assert HParams.load(out).peak == 0.5
    for options, message in [
        ({}, "--overwrite"),
        ({"append": True}, "--append is not for records"),
        ({"where": lambda r: r.seconds > 9}, "leaves nothing"),
    ]:
        with pytest.raises(TFAudioError, match=message):
            convert(records, out, **options)
    with pytest.raises(TFAudioError, match="another folder"):
        convert(records, records, format="records", overwrite=True)
    with pytest.raises(TFAudioError, match="among records"):
        convert(corpus, out, where=lambda r: r.seconds > 0)
    flip(shards(records)[1], 500)
    with pytest.raises(TFAudioError, match=r"'u002'.*checksum"):
        convert(records, tmp_path / "damaged")


def test_the_command_copies_a_subset(records, out, tmp_path):
    (tmp_path / "bad.txt").write_text("u001\nu004\n")
    command = "convert", f"--corpus={records}", f"--out={out}", f"--exclude={tmp_path / 'bad.txt'}"
    assert "found 4 utterances" in tfaudio(*command, "--dry_run").stdout
    assert "2 skipped: listed in exclude" in tfaudio(*command).stdout
    assert (Records(out).uids, HParams.load(out)) == (["u000", "u002", "u003", "u005"], WAVES)
    flip(out / "former.bin", 9)
    assert "former.bin is damaged" in verify(out)[0]


def test_bytes_do_not_depend_on_the_workers(records, tmp_path):
    hp = WAVES.replace(sample_rate=8000)
    convert(records, tmp_path / "one", hp, workers=1)
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        convert(shutil.copytree(records, tmp_path / "moved"), tmp_path / "other", hp, executor=executor)
    assert contents(tmp_path / "one") == contents(tmp_path / "other")


SPLITS = [
    ({"valid_fraction": 0.3}, None),
    ({"split_by": "speaker", "valid_fraction": 0.3}, None),
    ({"num_folds": 3, "fold": 1}, None),
    ({"split_by": "speaker", "num_folds": 3}, None),
    ({}, 6),
]


def splits_of(folder):
    """For each way to split, each uid's side, or None where it is dropped."""
    store, found = Store(folder), []
    for settings, valid_count in SPLITS:
        splits = split_records(store, HParams(**settings), np.ones(len(store), bool), valid_count)
        leaks = [mask for reason, mask in splits.dropped.items() if reason != BEYOND_VALID_BATCHES]
        is_dropped = sum(leaks, np.zeros(len(store)))
        found.append(dict(zip(store.uids(), np.where(is_dropped, None, splits.split_ids), strict=True)))
    return found


def assert_kept(earlier, later):
    for before, after in zip(earlier, later, strict=True):
        assert {uid: after[uid] for uid in before.keys() & after.keys()}.items() <= before.items()


@pytest.mark.parametrize("seed", range(3))
def test_records_stay_on_their_sides(tmp_path, seed):
    rng, folder = np.random.default_rng(seed), tmp_path / "all"

    def clips(numbers, speakers):  # Some share their audio.
        return [clip(int(rng.integers(80)), speaker=f"s{rng.integers(speakers)}") | {"uid": f"c{n}"} for n in numbers]

    first = clips(range(30), 12)
    convert(first, folder, WAVES.replace(records_per_shard=8))
    before = splits_of(folder)
    convert(clips(range(30, 40), 20), folder, append=True)
    assert_kept(before, grown := splits_of(folder))

    chosen = rng.random(40) < 0.4
    convert(folder, tmp_path / "part", where=lambda _: chosen)
    assert_kept(grown, part := splits_of(tmp_path / "part"))
    convert(tmp_path / "part", tmp_path / "less", where=lambda r: np.arange(len(r)) % 2 == 0)
    assert_kept(grown, splits_of(tmp_path / "less"))
    convert(clips(range(40, 45), 20), tmp_path / "part", append=True)
    add_fields(tmp_path / "part", {"c40": {"score": 1}})
    assert_kept(part, splits_of(tmp_path / "part"))

    replacements = [old | {"audio": clip(100 + number)["audio"]} for number, old in enumerate(first[::3])]
    convert(replacements, folder, append=True, replace=True)
    served = [{uid: side for uid, side in each.items() if side is not None} for each in grown]
    assert_kept(served, splits_of(folder))


def test_a_replacement_that_would_leak_is_dropped(out):
    convert([clip(n, speaker=f"s{n}") for n in range(12)], out, WAVES)
    by_speaker = splits_of(out)[1]
    trains, other = [uid for uid, side in by_speaker.items() if side == 1][:2]
    validates = int(next(uid for uid, side in by_speaker.items() if side == 2)[1:])
    copied = clip(validates) | {"uid": trains}
    convert([copied, clip(50, speaker=f"s{validates}") | {"uid": other}], out, append=True, replace=True)
    assert splits_of(out)[1] == by_speaker | {trains: None, other: None}


@pytest.mark.parametrize("speakers", [[], ["ann", "zoe"]])
def test_a_copy_of_appended_records_keeps_their_ids(out, tmp_path, speakers):
    def clips(first, speaker, *emotions):
        return [clip(first + number, speaker=speaker, emotion=name) for number, name in enumerate(emotions)]

    convert(clips(0, "zoe", "sad", "neutral", "happy") + clips(3, "max", "sad"), out, WAVES)
    convert(clips(4, "ann", "angry"), out, append=True)
    convert(out, tmp_path / "copy", WAVES.replace(speakers=speakers))
    copy = EmotionDataSet(WAVES.replace(batch_size=1, valid_fraction=0), tmp_path / "copy")
    assert list(copy.classes) == ["neutral", "happy", "sad", "angry"]
    assert list(copy.speakers) == (["zoe", "ann"] if speakers else ["max", "zoe", "ann"])


def test_whisper_needs_waveforms_that_were_not_rounded(corpus, records, out, tmp_path):
    whisper = HParams.load("whisper")
    for hp in (whisper, whisper.replace(store=["waveform"], waveform_dtype="float32")):
        with pytest.raises(TFAudioError, match="int16 waveforms"):
            convert(records, out, hp)
    convert(corpus, tmp_path / "floats", WAVES.replace(waveform_dtype="float32"))
    convert(corpus, tmp_path / "direct", whisper)
    convert(tmp_path / "floats", out, whisper)
    assert Store(out).schema == Store(tmp_path / "direct").schema
    for got, expected in zip(Records(out), Records(tmp_path / "direct"), strict=True):
        assert_same_record(got, expected)


def test_mistaken_corpora_are_named(records, out):
    with pytest.raises(TFAudioError, match="both the corpus and --out"):
        convert(records, records, overwrite=True)
    with pytest.raises(TFAudioError, match="Give the path of the records"):
        convert(Records(records), out)
