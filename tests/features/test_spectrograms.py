import librosa
import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.features.audio import assert_rejected, extract, voice, write
from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.features import griffin_lim, spectrograms
from tfaudio_input.features.mel import mel_filters
from tfaudio_input.settings import HParams


def stft(y, n_fft, win, hop, **options):
    return np.abs(librosa.stft(y, n_fft=n_fft, win_length=win, hop_length=hop, **options)).T


def with_mel(spectrum, rate, n_fft, n_mels=80, **options):
    return spectrum @ librosa.filters.mel(sr=rate, n_fft=n_fft, n_mels=n_mels, dtype=float, **options).T, spectrum


def emotion_tts(y):
    y = scipy.signal.lfilter([1, -0.97], [1], y / np.abs(y).max() * 0.999)
    both = with_mel(stft(y, 2048, 800, 200, pad_mode="reflect"), 16000, 2048)
    return [np.clip((20 * np.log10(np.maximum(x, 1e-4)) + 80) / 100, 0, 1) for x in both]


def tacotron2(y):
    y, _ = librosa.effects.trim(y, top_db=40, frame_length=2048, hop_length=512)
    y = scipy.signal.lfilter([1, -0.97], [1], y)
    power = stft(y / np.abs(y).max() * 0.999, 2048, 1100, 275, pad_mode="constant") ** 2
    both = with_mel(power, 22050, 2048, fmin=55, fmax=7600)
    return [np.clip(8 * (20 * np.log10(np.maximum(x, 1e-5)) + 80) / 100 - 4, -4, 4) for x in both]


def hifigan(y):
    y = np.pad(y / np.abs(y).max() * 0.95, 384, "reflect")
    both = with_mel(np.sqrt(stft(y, 1024, 1024, 256, center=False) ** 2 + 1e-9), 22050, 1024, fmax=8000)
    return [np.log(np.maximum(x, 1e-5)) for x in both]


def whisper(y):
    both = with_mel(stft(y, 400, 400, 160, pad_mode="reflect")[:-1] ** 2, 16000, 400)
    logs = [np.log10(np.maximum(x, 1e-10)) for x in both]
    return [(np.maximum(x, x.max() - 8) + 4) / 4 for x in logs]


def ge2e(y):
    return with_mel(stft(y, 400, 400, 160, pad_mode="reflect") ** 2, 16000, 400, 40, htk=True, norm=None)


def resemblyzer(y):
    y = y * max(1, 10 ** (-30 / 20) / np.sqrt(np.mean(y**2)))
    return with_mel(stft(y, 400, 400, 160, pad_mode="constant") ** 2, 16000, 400, 40)


# The largest error of mel and linear spectrograms. Without a logarithm, errors are shares of the maximum.
BOUNDS = {
    emotion_tts: (2e-4, 4e-3),
    tacotron2: (1e-4, 2e-3),
    hifigan: (4e-3, 2e-1),
    whisper: (1e-4, 5e-4),
    ge2e: (1e-6, 1e-6),
    resemblyzer: (1e-6, 1e-6),
}


def errors(path, reference):
    hp = HParams.load(reference.__name__, store=["mel", "linear"])
    fields = extract(path, hp).fields
    expected = reference(librosa.load(path, sr=hp.sample_rate, res_type="soxr_hq")[0].astype(float))
    for actual, wanted in zip([fields["mel_targets"], fields["linear_targets"]], expected, strict=True):
        assert (actual.shape, actual.dtype, actual.flags.c_contiguous) == (wanted.shape, np.float32, True)
        yield np.abs(actual - wanted).max() / (wanted.max() if hp.compression == "none" else 1)


@pytest.mark.parametrize("reference", BOUNDS)
@pytest.mark.parametrize("corpus", ["ljspeech", "emodb", "ravdess", "librispeech"])
def test_presets_match_librosa_on_real_speech(corpora, corpus, reference):
    paths = sorted(path for path in (corpora / corpus).rglob("*") if path.suffix in (".wav", ".flac"))
    for path in paths[0], paths[-1]:
        np.testing.assert_array_less(list(errors(path, reference)), BOUNDS[reference])


@pytest.mark.parametrize("reference", BOUNDS)
@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (48000, 2), (8000, 3)])
def test_presets_match_librosa_at_any_rate(tmp_path, reference, rate, channels):
    path = write(tmp_path / "a.wav", np.concatenate([voice(0.7, rate, channels) * k for k in (0, 1, 0.001)]), rate)
    np.testing.assert_array_less(list(errors(path, reference)), BOUNDS[reference])


@pytest.mark.parametrize("level", [1, 0.001])
def test_resemblyzer_raises_only_quiet_audio(tmp_path, level):
    path = write(tmp_path / "a.wav", voice() * level)
    np.testing.assert_array_less(list(errors(path, resemblyzer)), BOUNDS[resemblyzer])


@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.data())
def test_any_fft_size_window_hop_and_length_match_the_definition(data):
    n_fft = data.draw(st.integers(4, 300) | st.sampled_from([4, 8, 64, 96, 286, 400, 512, 882, 4096]))
    win, hop = data.draw(st.integers(2, n_fft)), data.draw(st.integers(max(n_fft // 20, 1), n_fft))
    framing = data.draw(st.sampled_from(["centered", "centered_drop_last", "hifigan"]))
    pad_mode = data.draw(st.sampled_from(["reflect", "constant"]))
    y = np.random.default_rng(n_fft).uniform(-1, 1, data.draw(st.integers(1 if framing == "centered" else hop, 5000)))
    hp = HParams(
        n_fft=n_fft, win_length=win, hop_length=hop, framing=framing, pad_mode=pad_mode,
        compression="none", peak=None, preemphasis=0, num_mels=data.draw(st.integers(1, 40)),
    )  # fmt: skip
    padded = np.pad(y, ((n_fft - hop) // 2 if framing == "hifigan" else n_fft // 2, n_fft), pad_mode)
    expected = stft(padded, n_fft, win, hop, center=False)[: len(y) // hop + (framing == "centered")]
    actual = spectrograms(y, hp)
    np.testing.assert_allclose(actual["linear_targets"], expected, atol=2e-6 * expected.max() + 1e-7)
    np.testing.assert_allclose(actual["mel_targets"], expected @ mel_filters(hp).T, atol=2e-6 * expected.max() + 1e-7)


@pytest.mark.parametrize("scale", ["slaney", "htk"])
@pytest.mark.parametrize("norm", ["slaney", None])
@pytest.mark.parametrize(("fmin", "fmax"), [(0, None), (55, 7600), (1200, 4000), (20, 900)])
def test_mel_filters_equal_librosas(scale, norm, fmin, fmax):
    hp = HParams(mel_scale=scale, mel_area_norm=bool(norm), fmin=fmin, fmax=fmax)
    options = {"fmin": fmin, "fmax": fmax, "htk": scale == "htk", "norm": norm, "dtype": float}
    np.testing.assert_allclose(
        mel_filters(hp), librosa.filters.mel(sr=16000, n_fft=2048, n_mels=80, **options), 0, 1e-11
    )


@pytest.mark.parametrize("preset", ["emotion_tts", "tacotron2", "hifigan", "whisper", "ge2e"])
def test_inference_sees_what_conversion_stores(tmp_path, preset):
    hp = HParams.load(preset)
    samples = np.pad(voice(1, hp.sample_rate), 5000)
    stored = extract(write(tmp_path / "a.wav", samples, hp.sample_rate), hp).fields
    stored.pop("waveform", None)
    assert (stored.pop("mel_targets/end", None) is not None) == (preset == "whisper")  # Only for padding to 30 s.
    np.testing.assert_equal(spectrograms(samples, hp), stored)
    assert (spectrograms(np.zeros(4000), hp)["mel_targets"] == np.float32(hp.silence)).all()


@pytest.mark.parametrize("samples", [[], np.ones(900, np.int16), np.ones((2, 900)), [0.1, np.nan], [1e300], 0.5])
def test_inference_refuses_what_is_no_waveform(samples):
    with pytest.raises(BadInputError, match="Give floats in ±1"):
        spectrograms(samples, HParams())


def test_audio_needs_one_frame(tmp_path):
    path = write(tmp_path / "a.wav", voice(159 / 16000))
    assert extract(path, HParams()).fields["mel_targets"].shape == (1, 80)
    assert_rejected(path, "too short for one frame: 159 samples", HParams.load("whisper"))


@pytest.mark.parametrize("preset", ["emotion_tts", "tacotron2", "hifigan", "whisper", "ge2e"])
@pytest.mark.parametrize("kind", ["mel", "linear"])
def test_griffin_lim_gives_back_the_sound(preset, kind):
    hp = HParams.load(preset, store=[kind], peak=None, peak_after_preemphasis=False)
    original = voice(0.5, hp.sample_rate) / 10
    spectrogram = spectrograms(original, hp)[f"{kind}_targets"]
    sound = griffin_lim(spectrogram, hp, kind)
    assert (sound.shape, sound.dtype) == ((len(spectrogram) * hp.hop_length,), np.float32)
    heard, wanted = (stft(y[:7000], 512, 512, 128) for y in (sound, original))
    assert np.linalg.norm(heard - wanted) < {"mel": 0.35, "linear": 0.25}[kind] * np.linalg.norm(wanted)


def test_griffin_lim_takes_one_frame_and_refuses_the_wrong_kind():
    assert np.isfinite(griffin_lim(np.zeros((1, 80)), HParams(), "mel")).all()
    with pytest.raises(SettingsError, match=r"\[frames, 1025\] for 'linear'"):
        griffin_lim(np.zeros((5, 80)), HParams(), "linear")
