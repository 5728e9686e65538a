"""Pitch and energy, against signals whose pitch is known and against librosa."""

import fcntl
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait

import librosa
import numpy as np
import pytest
import soundfile

from tests.features.audio import voice
from tfaudio_input import HParams, longarray
from tfaudio_input.features import energy, pitch, spectrograms
from tfaudio_input.features.librosa_import import load_librosa

STORE = ["mel", "pitch", "energy"]
FRAMINGS = [
    HParams.load("fastspeech"),
    *(HParams.load(preset, store=STORE) for preset in ["emotion_tts", "whisper", "kaldi"]),
    HParams.load("kaldi", store=STORE, framing="kaldi_centered", num_cepstra=13, log_energy=True),
    HParams.load("fastspeech", framing="kaldi", sample_rate=48000, n_fft=4096, win_length=2400, hop_length=601),
]


def buzz(hertz, rate):
    """A voice-like tone that has `hertz[n]` at sample n."""
    phase = 2 * np.pi * np.cumsum(hertz) / rate
    return 0.2 * sum(np.sin(k * phase) / k for k in range(1, 5))


def middle_seconds(hp, frames):
    """Where each frame's window is highest, by the definition of each framing."""
    first = {"hifigan": hp.hop_length / 2, "kaldi": hp.win_length / 2, "kaldi_centered": hp.hop_length / 2}
    return (first.get(hp.framing, 0) + np.arange(frames) * hp.hop_length) / hp.sample_rate


@pytest.mark.parametrize("hp", FRAMINGS, ids=lambda hp: hp.framing)
def test_a_glide_is_read_at_the_middle_of_each_mel_frame(hp):
    """It rises by 0.2 Hz a millisecond, so half a hop's shift would show as at least 1 Hz."""
    seconds = np.arange(hp.sample_rate) / hp.sample_rate
    fields = spectrograms(buzz(120 + 200 * seconds, hp.sample_rate), hp)
    assert fields["pitch"].shape == fields["energy"].shape == (len(fields["mel_targets"]),)
    assert fields["pitch"].dtype == fields["energy"].dtype == np.float32
    errors = (fields["pitch"] - (120 + 200 * middle_seconds(hp, len(fields["pitch"]))))[5:-5]
    assert abs(errors.mean()) < 0.5
    assert np.abs(errors).max() < 2


@pytest.mark.parametrize("hp", FRAMINGS[:4], ids=lambda hp: hp.framing)
@pytest.mark.parametrize("trim_db", [None, 40])
def test_a_burst_lies_in_the_same_frames_of_mel_pitch_and_energy(hp, trim_db):
    rate, hp = hp.sample_rate, hp.replace(trim_db=trim_db, preemphasis=0)
    samples = np.pad(buzz(np.full(rate // 2, 200), rate), (int(0.613 * rate), rate // 4))
    fields = spectrograms(samples, hp)
    loudest = fields["mel_targets"].max(axis=1)
    bursts = [loudest > np.quantile(loudest, [0, 1]) @ [0.1, 0.9], fields["pitch"] > 0]
    bursts.append(fields["energy"] > fields["energy"].max() / 2)
    assert np.ptp([np.flatnonzero(burst).mean() for burst in bursts]) <= 0.5
    assert np.median(fields["pitch"][bursts[1]]) == pytest.approx(200, abs=1)


def test_any_pitch_in_the_range_is_found_at_any_rate_hop_level_and_offset():
    rng = np.random.default_rng(0)
    for _ in range(40):
        rate = int(rng.choice([8000, 16000, 22050, 44100]))
        low, high = [(65, 800), (40, 300), (150, 950)][rng.integers(3)]
        hop = int(rng.integers(rate // 400, rate // 25))
        hp = HParams(store=["pitch"], sample_rate=rate, hop_length=hop, min_pitch=low, max_pitch=high)
        hertz = np.exp(rng.uniform(np.log(low * 1.03), np.log(high * 0.97)))
        samples = (buzz(np.full(rate // 2, hertz), rate) + rng.uniform(-0.2, 0.2)) * 10 ** rng.uniform(-3, 0)
        found = spectrograms(samples, hp)["pitch"]
        np.testing.assert_allclose(found[len(found) // 4 : -len(found) // 4], hertz, rtol=0.015, err_msg=repr(hp))


def test_noise_rumble_and_silence_are_unvoiced():
    hp, noise = HParams.load("fastspeech"), np.random.default_rng(0).normal(0, 0.1, 44100)
    for samples in noise, np.cumsum(noise) / 100, np.zeros(5000), np.full(5000, 0.5):
        assert (spectrograms(samples, hp)["pitch"] > 0).mean() < 0.02


@pytest.mark.parametrize("hp", FRAMINGS, ids=lambda hp: hp.framing)
def test_the_shortest_clips_have_as_many_values_as_frames(hp):
    for length in range(hp.win_length, hp.win_length + 2 * hp.hop_length, 37):
        fields = spectrograms(voice(1, hp.sample_rate)[:length], hp)
        assert len({len(values) for values in fields.values()}) == 1


def test_energy_is_the_norm_of_librosas_magnitudes():
    samples = voice(1, 22050).astype(np.float32)
    padded = np.pad(samples * 0.95 / np.abs(samples).max(), 384, "reflect")
    expected = np.linalg.norm(np.abs(librosa.stft(padded, n_fft=1024, hop_length=256, center=False)), axis=0)
    np.testing.assert_allclose(spectrograms(samples, HParams.load("fastspeech"))["energy"], expected, rtol=1e-4)


def test_a_long_stereo_recording_gives_the_same_in_runs_from_the_disk(monkeypatch):
    hp = HParams.load("fastspeech", channels=2, trim_db=40)
    samples = buzz(180 + 60 * np.sin(np.arange(66150) / 4000), 22050)[:, None] * [1, 0.5]
    whole = spectrograms(samples, hp)
    monkeypatch.setattr(pitch, "RUN_FRAMES", 37)
    monkeypatch.setattr(energy, "RUN_VALUES", 20000)
    monkeypatch.setattr(longarray, "MAX_MEMORY_BYTES", 10000)
    in_runs = spectrograms(samples, hp)
    np.testing.assert_array_equal(in_runs["energy"], whole["energy"])
    np.testing.assert_allclose(in_runs["pitch"], whole["pitch"], rtol=2e-3)


def test_pyin_is_librosas():
    samples = np.pad(buzz(np.linspace(150, 220, 6000), 22050), 2000).astype(np.float32)
    hp = HParams.load("fastspeech", framing="centered", pitch_method="pyin")
    expected = librosa.pyin(samples, fmin=65, fmax=800, frame_length=1024, hop_length=256, fill_na=0)[0]
    assert 0 < (expected > 0).mean() < 1
    np.testing.assert_allclose(spectrograms(samples, hp)["pitch"], expected, rtol=1e-6)
    narrow = hp.replace(hop_length=1024, min_pitch=140, max_pitch=230)
    assert 150 < spectrograms(samples, narrow)["pitch"].max() < 225


@pytest.mark.parametrize("pattern", ["ljspeech/wavs/*.wav", "emodb/wav/*.wav"])
def test_the_default_agrees_with_pyin_on_real_speech(corpora, pattern):
    ours, theirs = [], []
    for file in sorted(corpora.glob(pattern))[1::30][:4]:
        samples, rate = soundfile.read(file, 50000, dtype="float32")
        ours += [*spectrograms(samples, HParams(store=["pitch"], sample_rate=rate, hop_length=256))["pitch"]]
        theirs += [*librosa.pyin(samples, fmin=65, fmax=800, sr=rate, frame_length=1024, hop_length=256, fill_na=0)[0]]
    ours, theirs = np.array(ours), np.array(theirs)
    both = (ours > 0) & (theirs > 0)
    assert both.sum() >= 0.8 * (theirs > 0).sum()
    assert (np.abs(np.log2(ours[both] / theirs[both])) <= 1 / 12).mean() >= 0.9
    assert (ours[theirs == 0] > 0).mean() < 1 / 3  # Calling every frame voiced would pass the other two.


def test_librosa_is_not_imported_while_another_process_may_be_compiling_it(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    load_librosa.__wrapped__()
    with ThreadPoolExecutor(1) as threads:
        with next(tmp_path.iterdir()).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            waiting = threads.submit(load_librosa.__wrapped__)
            assert not wait([waiting], timeout=0.2).done
        assert waiting.result() is librosa
