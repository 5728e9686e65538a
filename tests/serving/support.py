"""Real speech, and what conversion makes of it."""

import numpy as np

from tests.helpers import DEMO_CORPUS
from tfaudio_input import HParams, load_audio, spectrograms
from tfaudio_input.features.framing import frame_counts

CLIP = str(DEMO_CORPUS / "wavs" / "demo-003.flac")
KALDI = HParams.load("kaldi")
MFCC = KALDI.replace(num_mels=23, num_cepstra=13, log_energy=True, energy_floor=1.0)


def speech_batch(hp, lengths=(12000, 7001, 450, 30, 1, 0)):
    """Stretches of speech at different levels. The padding is NaN, which shows if it has any effect."""
    speech = load_audio(CLIP, hp.replace(channels=1))
    samples = np.full((len(lengths), max(lengths)), np.nan, np.float32)
    for row, length in enumerate(lengths):
        samples[row, :length] = speech[4000 + 500 * row :][:length] / 8 ** (row % 2)
    return samples, np.array(lengths, np.int32)


def converted(hp, samples, lengths):
    """The mels of each row alone, padded as a batch is."""
    hp = hp.replace(store=["mel"], trim_db=None)
    width = round(hp.pad_to_seconds * hp.sample_rate) if hp.pad_to_seconds else samples.shape[1]
    mels = np.full((len(samples), frame_counts(hp, width), hp.mel_width), hp.silence, np.float32)
    for row, length in enumerate(lengths):
        audio = samples[row, :length]
        if hp.pad_to_seconds and hp.compression == "whisper":
            audio = np.pad(audio, (0, width - length))
        if count := frame_counts(hp, len(audio)):
            mels[row, :count] = spectrograms(audio, hp)["mel_targets"]
    return mels


def assert_same_mels(got, expected, hp, note=""):
    """Bands far below a frame's strongest hold little but float32's rounding, which natural logarithms show most."""
    got = np.asarray(got)
    assert (got.shape, got.dtype) == (expected.shape, np.float32), note
    tolerance = {"ln": 2e-2 if hp.num_cepstra else 5e-3, "none": 1e-5 * expected.max(initial=0)}
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance.get(hp.compression, 5e-4), err_msg=note)
