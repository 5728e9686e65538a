"""`fields=` on every job. Each stored step holds its own position, so a crop shows where it came from."""

import logging
import pickle

import numpy as np
import pytest

from tests.helpers import assert_same_batch, noise, take, uids_of
from tfaudio_input import (
    EmotionDataSet,
    HParams,
    SeparationDataSet,
    SpeakerDataSet,
    TFAudioError,
    VocoderDataSet,
    WaveNetDataSet,
    add_fields,
    write_records,
)
from tfaudio_input.features import spectrograms
from tfaudio_input.transforms import Gain, Normalize, Speed

HOP, ENCODER_HOP, COUNT = 64, 160, 24
HP = HParams.load(
    "speaker", sample_rate=8000, n_fft=128, win_length=128, hop_length=HOP, num_mels=6, fmax=4000, batch_size=4,
    valid_fraction=0.2, min_chunk_seconds=0.2, max_chunk_seconds=0.4,
)  # fmt: skip
VOCODER = HP.replace(segment_samples=16 * HOP)
WAVENET = HP.replace(fragment_length=10 * HOP, fragment_stride=5 * HOP, receptive_field=8, one_hot=False)


def example(number, samples, rng, prefix="u"):
    waveform = noise(rng, samples)
    frames, encoded = len(spectrograms(waveform, HP)["mel_targets"]), (samples - 200) // ENCODER_HOP + 1
    steps = np.arange(encoded, dtype=np.float32)[:, None] + np.float32([0, 1000 * number])
    return {
        "uid": f"{prefix}{number:02d}",
        "speaker": f"s{number % 3}",
        "waveform": waveform,
        "pitch": np.arange(frames, dtype=np.float32),
        "voiced": np.arange(samples, dtype=np.int32),
        "encoded": steps,
        "layers": np.stack([steps, -steps, steps + 0.5]),
        "words": np.arange(rng.integers(1, 60)),
        "arousal": np.float32(number + 1),
        "note": f"note {number}",
        "offsets": np.float32(1),
    }


@pytest.fixture(scope="module")
def examples():
    rng = np.random.default_rng(0)
    return {each["uid"]: each for each in (example(n, int(rng.integers(3400, 12_000)), rng) for n in range(COUNT))}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, examples):
    folder = tmp_path_factory.mktemp("own") / "records"
    write_records(examples.values(), folder, HP)
    add_fields(folder, {uid: {"valence": float(n + 1)} for n, uid in enumerate(examples) if n % 4})
    return folder


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """Audio and emotions alone."""
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("bare") / "records"
    records = [
        {"uid": f"b{n}", "waveform": noise(rng, 5000 + 99 * n), "speaker": "b", "emotion": ["sad", "happy"][n % 2]}
        for n in range(10)
    ]
    write_records(records, folder, HP)
    return folder


def rows_of(data, examples, split="train", count=6):
    for batch in take(data.batches(split), count):
        assert {key: value.shape[1:] for key, value in batch.items() if key != "weights"} == {
            key: tuple(size or real for size, real in zip(shape, batch[key].shape[1:], strict=True))
            for key, (_, shape) in data.outputs(split).items()
        }
        for row, uid in enumerate(batch["uid"]):
            yield {key: values[row] for key, values in batch.items()}, examples[uid.decode()]


def test_arousal_is_the_target_where_no_record_has_an_emotion(folder, examples):
    data = EmotionDataSet(HP, folder, fields=["arousal"])
    assert (data.selection.dropped, data.default_y) == ({}, "arousal")
    (features, arousal), batch = next(data.generator("train")), next(data.batches())
    assert "labels" not in batch
    assert arousal.tolist() == [examples[uid.decode()]["arousal"] for uid in batch["uid"]]
    np.testing.assert_array_equal(features, batch["features"])


def test_a_missing_value_is_dropped_and_counted_or_masked_and_never_a_target(folder):
    dropped = EmotionDataSet(HP, folder, fields="valence")
    assert dropped.selection.dropped == {"without valence": COUNT // 4}
    assert all(y.all() for _, y in take(dropped.generator("train"), 12))
    masks = np.concatenate([batch["valence_mask"] for batch in dropped.batches("all")])
    assert masks.tolist() == [0, 1, 1, 1] * (COUNT // 4)

    kept = EmotionDataSet(HP, folder, fields=["valence", "valence_mask"])
    assert kept.selection.dropped == {}
    y, weights = np.concatenate([each[1:] for each in take(kept.generator(sample_weight="valence_mask"), 4)], axis=1)
    assert 0 < weights.sum() < len(y)
    np.testing.assert_array_equal(weights, y > 0)
    for data, split in [(kept, "train"), (dropped, "all")]:
        with pytest.raises(TFAudioError, match=r"lack valence.*sample_weight='valence_mask'"):
            data.generator(split)


def test_joined_folders_where_one_lacks_the_field_and_the_other_the_emotion(folder, bare):
    with pytest.raises(TFAudioError, match="24 without a label; 10 without arousal"):
        EmotionDataSet(HP, [folder, bare], fields=["arousal"])
    data = EmotionDataSet(HP, [folder, bare], fields=["arousal", "arousal_mask", "labels_mask"])
    for batch in take(data.batches(), 6):
        is_bare = np.array([uid.startswith(b"b") for uid in batch["uid"]])
        np.testing.assert_array_equal(batch["labels_mask"], is_bare)
        np.testing.assert_array_equal(batch["arousal_mask"], ~is_bare)
        np.testing.assert_array_equal(batch["class_weights"] > 0, is_bare)
        assert batch["labels"].min() >= 0
    with pytest.raises(TFAudioError, match="lack labels"):
        data.generator("train")

    assert VocoderDataSet(VOCODER, [folder, bare], fields=["pitch"]).selection.dropped == {"without pitch": 10}
    for batch in take(VocoderDataSet(VOCODER, {folder: 1, bare: 1}, fields=["pitch", "pitch_mask"]).batches(), 4):
        np.testing.assert_array_equal(batch["pitch"].any(axis=1), batch["pitch_mask"])


@pytest.mark.parametrize("changes", [{}, {"max_shapes": 2}])
def test_whole_fields_are_padded_and_have_lengths(folder, examples, changes):
    data = EmotionDataSet(HP.replace(**changes), folder, fields=["pitch", "layers", "note"])
    for row, stored in (pair for split in ("train", "valid", "all") for pair in rows_of(data, examples, split)):
        np.testing.assert_array_equal(row["pitch"][: row["pitch_lengths"]], stored["pitch"])
        np.testing.assert_array_equal(row["layers"][:, : row["layers_lengths"]], stored["layers"])
        assert not row["pitch"][row["pitch_lengths"] :].any()
        assert row["note"].decode() == stored["note"]


@pytest.mark.parametrize("name", ["encoded", "layers"])
def test_speakers_are_told_from_crops_of_encoder_features(folder, examples, name):
    data = SpeakerDataSet(HP.replace(features=name), folder, fields=["voiced", "arousal"])
    assert data.feature_rate == 50
    lengths = set()
    for row, stored in (pair for split in ("train", "valid") for pair in rows_of(data, examples, split, 20)):
        first, length = row["offsets"] // ENCODER_HOP, row["features"].shape[-2]
        lengths.add(length)
        np.testing.assert_array_equal(row["features"], stored[name][..., first : first + length, :])
        np.testing.assert_array_equal(row["voiced"], row["offsets"] + np.arange(length * ENCODER_HOP))
        assert row["arousal"] == stored["arousal"]
    assert (min(lengths), max(lengths)) == (10, 20)
    for row, stored in rows_of(data, examples, "all"):
        np.testing.assert_array_equal(row["features"][..., : row["lengths"], :], stored[name])
        assert not row["features"][..., row["lengths"] :, :].any()
    normalized = next(SpeakerDataSet(HP.replace(features=name), folder, [Normalize()]).batches())["features"]
    np.testing.assert_allclose(normalized.mean(axis=-2), 0, atol=0.01)


def test_a_crop_reads_only_its_own_frames(folder, monkeypatch):
    data = SpeakerDataSet(HP.replace(features="layers"), folder, fields=["pitch"])
    monkeypatch.setattr("tfaudio_input.records.reader.Reader._read", lambda _, rows, fields: fields and pytest.fail())
    assert next(data.batches())["features"].shape[:2] == (4, 3)


@pytest.mark.parametrize(("rate", "hop", "window"), [(16000, 320, 400), (24000, 320, 1), (16000, 640 / 3, 1)])
def test_the_frame_rate_is_found(tmp_path, rate, hop, window):
    rng, hp = np.random.default_rng(0), HP.replace(sample_rate=rate, features="codes")
    sizes = rng.integers(rate // 2, 6 * rate, 16)
    records = [
        {"waveform": noise(rng, n), "codes": np.arange((n - window) // hop + 1, dtype=np.int32), "speaker": "s"}
        for n in sizes
    ]
    write_records(records, tmp_path, hp)
    data = SpeakerDataSet(hp, tmp_path)
    assert data.feature_rate == pytest.approx(rate / hop)
    assert next(data.batches())["features"].dtype == np.int32


def test_equally_long_records_are_cropped_too_and_a_guess_is_shown(tmp_path, caplog):
    rng = np.random.default_rng(0)
    records = [example(number, 8000, rng) for number in range(8)]
    write_records(records, tmp_path, HP)
    with caplog.at_level(logging.WARNING):
        data = SpeakerDataSet(HP.replace(features="layers"), tmp_path, fields=["pitch"])
    assert "50 frames per second" in caplog.text
    for row, _ in rows_of(data, {each["uid"]: each for each in records}):
        assert abs(row["pitch"][0] - row["offsets"] / HOP) <= 0.5
        assert abs(len(row["pitch"]) - row["features"].shape[1] * ENCODER_HOP / HOP) <= 0.5


def test_features_without_audio_need_their_rate(tmp_path, examples):
    write_records(({"speaker": "s", "encoded": each["encoded"]} for each in examples.values()), tmp_path, HP)
    hp = HP.replace(features="encoded", max_chunk_seconds=0.2)
    with pytest.raises(TFAudioError, match="set feature_rate"):
        SpeakerDataSet(hp, tmp_path)
    assert next(SpeakerDataSet(hp.replace(feature_rate=50), tmp_path).batches())["features"].shape == (4, 10, 2)


def test_chunks_of_a_waveform_start_on_a_frame(folder, examples):
    data = SpeakerDataSet(HP, folder, fields=["pitch", "mel_targets"])
    for row, stored in rows_of(data, examples, count=10):
        first, length = row["offsets"] // HOP, len(row["pitch"])
        assert row["offsets"] % HOP == 0
        np.testing.assert_array_equal(row["features"], stored["waveform"][row["offsets"] :][: len(row["features"])])
        np.testing.assert_array_equal(row["pitch"], stored["pitch"][first : first + length])
        mel = spectrograms(stored["waveform"], HP)["mel_targets"]
        np.testing.assert_allclose(row["mel_targets"], mel[first : first + length], atol=1e-4)


@pytest.mark.parametrize("transforms", [[], [Gain()]])
def test_a_vocoder_gets_the_pitch_of_its_frames(folder, examples, transforms):
    data = VocoderDataSet(VOCODER, folder, transforms, fields=["pitch", "voiced", "encoded"])
    for row, stored in rows_of(data, examples, count=30):
        np.testing.assert_array_equal(row["pitch"], row["offsets"] // HOP + np.arange(16))
        np.testing.assert_array_equal(row["voiced"], row["offsets"] + np.arange(16 * HOP))
        nearest = int(row["offsets"] / ENCODER_HOP + 0.5) + np.arange(6)
        np.testing.assert_array_equal(row["encoded"], stored["encoded"].take(nearest, axis=0, mode="clip"))
    for row, _ in rows_of(data, examples, "all"):
        assert (len(row["pitch"]), row["pitch_lengths"]) == (len(row["mel"]), row["lengths"])
        np.testing.assert_array_equal(np.trim_zeros(row["pitch"], "b"), np.arange(row["lengths"]))


@pytest.mark.parametrize("is_random", [False, True])
def test_wavenet_is_conditioned_on_whole_frames(folder, examples, is_random):
    data = WaveNetDataSet(WAVENET.replace(random_train_batches=is_random), folder, fields=["uid", "pitch", "voiced"])
    for row, _ in rows_of(data, examples):
        np.testing.assert_array_equal(row["pitch"] * HOP, row["voiced"][::HOP])
    with pytest.raises(TFAudioError, match=r"pitch has a frame per 64 samples.*fragment_stride=100.*128"):
        WaveNetDataSet(WAVENET.replace(fragment_stride=100), folder, fields=["pitch"])


def test_separation_crops_fields_of_one_song_and_refuses_them_in_a_remix(tmp_path):
    hp = HParams.load("separation", sample_rate=8000, segment_seconds=0.5, batch_size=2, sources={}, mix_audio={})
    rng, sizes = np.random.default_rng(0), (9000, 14_000, 21_000)
    songs = [{"stem_a": noise(rng, n, 2), "beat": np.arange(1, n + 1), "tempo": n} for n in sizes]
    write_records(songs, tmp_path, hp)
    data = SeparationDataSet(hp.replace(remix=False), tmp_path, fields=["beat", "tempo"])
    for batch in [*take(data.batches(), 5), *data.batches("all")]:
        for audio, beat, tempo in zip(batch["a"], batch["beat"], batch["tempo"], strict=True):
            np.testing.assert_array_equal(audio[beat > 0], songs[sizes.index(tempo)]["stem_a"][beat[beat > 0] - 1])
            assert not audio[beat == 0].any()
    assert [(song["tempo"], song["beat"][-1]) for song in data.songs()] == [(n, n) for n in sizes]
    with pytest.raises(TFAudioError, match="tempo can't follow a remix"):
        SeparationDataSet(hp, tmp_path, fields=["tempo"])


JOBS = [(EmotionDataSet, HP), (SpeakerDataSet, HP), (VocoderDataSet, VOCODER), (WaveNetDataSet, WAVENET)]


@pytest.mark.parametrize(("job", "hp"), JOBS)
def test_every_job_names_what_it_cant_serve(folder, job, hp):
    with pytest.raises(TFAudioError, match="Did you mean 'arousal'"):
        job(hp, folder, fields=["arosal"])
    with pytest.raises(TFAudioError, match="names of stored fields"):
        job(hp, folder, fields=[1])
    with pytest.raises(TFAudioError, match=r"^pitch can't follow Speed"):
        job(hp, folder, transforms=[Speed()], fields=["arousal", "pitch"])
    assert next(job(hp, folder, transforms=[Speed()], fields=["arousal"]).batches())["arousal"].all()
    if job is not EmotionDataSet:
        with pytest.raises(TFAudioError, match=r"words can't follow a crop.*'u\d\d' has"):
            job(hp, folder, fields=["words"])
    if job in (SpeakerDataSet, VocoderDataSet):
        with pytest.raises(TFAudioError, match="'offsets', which is a key"):
            job(hp, folder, fields=["offsets"])


@pytest.mark.parametrize(("job", "hp"), JOBS)
def test_fields_resume_pickle_and_share_out_over_ranks(folder, job, hp):
    data = job(hp, folder, fields=["pitch", "layers", "valence"])
    expected = take(data.batches(), 4)[3]
    copy = pickle.loads(pickle.dumps(data))
    ranks = [next(copy.batches("train", data.state(3), rank, 2)) for rank in range(2)]
    assert_same_batch({key: np.concatenate([part[key] for part in ranks]) for key in expected}, expected)
    with pytest.raises(TFAudioError, match="settings have changed"):
        job(hp, folder, fields=["valence"]).batches("train", data.state(3))


def test_where_narrows_every_job(folder):
    data = SpeakerDataSet(HP, folder, fields=["arousal"], where=lambda records: records.arousal > 12)
    assert uids_of(data.batches("all")) == [f"u{number}" for number in range(12, COUNT)]
