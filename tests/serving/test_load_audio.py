"""`load_audio` gives the samples behind a record, and Griffin-Lim gives a record's sound back."""

import subprocess
import sys

import librosa
import numpy as np
import pytest

from tests.features.audio import encode, voice, write
from tests.serving.support import CLIP
from tfaudio_input import HParams, Records, Utterance, convert, griffin_lim, load_audio, spectrograms
from tfaudio_input.errors import BadInputError, SettingsError


@pytest.mark.parametrize(
    "hp",
    [
        HParams.load("tacotron2"),
        HParams.load("hifigan", loudness_lufs=-25, channels=2),
        HParams.load("whisper"),
        HParams.load("kaldi"),
    ],
    ids=lambda hp: hp.preset,
)
def test_it_gives_the_stored_record_in_every_format(tmp_path, hp):
    hp = hp.replace(store=["mel", "waveform"], waveform_dtype="float32")
    quiet_ends = np.pad(voice(0.6, 44100, channels=2), [(20000, 20000), (0, 0)])
    files = [write(tmp_path / f"stereo.{suffix}", quiet_ends, 44100) for suffix in ("wav", "ogg", "mp3")]
    files += [encode(tmp_path / "mono.m4a", voice(), "aac"), CLIP]
    utterances = [Utterance(uid=str(number), audio=file) for number, file in enumerate(files)]
    utterances.append(Utterance(uid="part", audio=files[0], start=0.5, end=0.9, channel=1))
    convert(utterances, tmp_path / "records", hp, workers=1)
    records = Records(tmp_path / "records")
    for each in utterances:
        stretch, record = {"start": each.start, "end": each.end, "channel": each.channel}, records[each.uid]
        mel = spectrograms(load_audio(each.audio, hp, **stretch), hp)["mel_targets"]
        np.testing.assert_array_equal(mel, record["mel_targets"])
        np.testing.assert_array_equal(load_audio(each.audio, hp, **stretch, as_stored=True), record["waveform"])


def test_paths_bytes_and_arrays_give_librosas_samples(tmp_path):
    source = voice(0.5, 44100, channels=2)
    path = write(tmp_path / "a.wav", source, 44100)
    for audio in path, str(path), path.read_bytes(), (source, 44100):
        samples = load_audio(audio, HParams())
        assert samples.dtype == np.float32
        np.testing.assert_allclose(samples, librosa.load(path, sr=16000)[0], atol=1e-6)


@pytest.mark.parametrize("as_stored", [False, True])
def test_silence_is_audio_too(tmp_path, as_stored):
    path = write(tmp_path / "a.wav", np.zeros(8000))
    assert load_audio(path, HParams(trim_db=40), as_stored=as_stored).tolist() == [0] * 8000


def test_bad_audio_is_named(tmp_path):
    with_nan = write(tmp_path / "nan.wav", np.full(100, np.nan), subtype="FLOAT")
    for audio, message in [
        (tmp_path / "gone.wav", r"gone\.wav: it can't be opened"),
        (with_nan, r"nan\.wav: it holds NaN"),
        (b"no audio at all", "The audio: it is"),
        (b"", "The audio: the file is empty"),
        (np.zeros(100), r"\(samples, rate\)"),
    ]:
        with pytest.raises(BadInputError, match=message):
            load_audio(audio, HParams())


def test_features_of_a_file_need_neither_tensorflow_nor_librosa():
    program = f"""import sys, tfaudio_input as t
t.spectrograms(t.load_audio({CLIP!r}, t.HParams()), t.HParams()), t.convert, t.griffin_lim, t.TFDataSet
print(*sorted(sys.modules.keys() & {{"tensorflow", "keras", "librosa"}}))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


@pytest.mark.parametrize("framing", ["centered", "centered_drop_last", "hifigan", "kaldi", "kaldi_centered"])
@pytest.mark.parametrize(("n_fft", "win_length", "hop_length"), [(512, 400, 100), (255, 200, 50), (256, 60, 200)])
def test_griffin_lim_puts_the_sound_under_its_frames(framing, n_fft, win_length, hop_length):
    sizes = {"n_fft": n_fft, "win_length": win_length, "hop_length": hop_length}
    hp = HParams(store=["linear"], framing=framing, peak=None, preemphasis=0, compression="none", **sizes)
    original = voice(0.5) * np.exp(-np.square(np.arange(-3000, 5000) / 800))
    linear = spectrograms(original, hp)["linear_targets"]
    sound = griffin_lim(linear, hp, "linear")
    assert (sound.shape, sound.dtype) == ((len(linear) * hop_length,), np.float32)
    again = spectrograms(np.pad(sound, (0, n_fft)), hp)["linear_targets"][: len(linear)]
    assert np.linalg.norm(again - linear) < 0.25 * np.linalg.norm(linear)
    assert np.abs(sound).max() < 2 * np.abs(original).max()


@pytest.mark.parametrize("hp", ["asr", 16000])
def test_a_preset_or_a_rate_in_place_of_the_settings_is_named(hp):
    with pytest.raises(SettingsError, match="takes an HParams"):
        load_audio(CLIP, hp)


@pytest.mark.parametrize(
    ("preset", "value"), [("emotion_tts", np.nan), ("whisper", np.inf), ("hifigan", 70), ("kaldi", 200)]
)
def test_griffin_lim_names_the_output_of_a_diverged_model(preset, value):
    mel = np.zeros((5, 80))
    mel[2, 3] = value
    with pytest.raises(BadInputError, match="diverged"):
        griffin_lim(mel, HParams.load(preset))
