"""The corpora that the examples train on: real ones if TFAUDIO_CORPORA is set, else made from the bundled one."""

import itertools
import os
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import soxr

from tests.helpers import DEMO_CORPUS

REAL = bool(os.environ.get("TFAUDIO_CORPORA"))
BUNDLED = Path(str(DEMO_CORPUS))

# Made-up labels that can be heard: a speaker is a playback speed, and an emotion a tilt of the spectrum.
SPEEDS = {"03": 0.8, "08": 0.9, "09": 1.0, "10": 1.1, "11": 1.2}
TILTS = {"W": -0.95, "F": -0.6, "N": 0.0, "T": 0.95}


def real_corpus(name):
    return Path(os.environ["TFAUDIO_CORPORA"]).resolve() / name


def transcribed(name):
    """The real corpus of that name, or else the bundled one."""
    return real_corpus(name) if REAL else BUNDLED


def emodb(scratch):
    """EmoDB, or else the bundled clips under its file names."""
    if REAL:
        return real_corpus("emodb")
    folder = scratch / "made_up_emodb"
    folder.mkdir()
    clips = itertools.cycle(sorted((BUNDLED / "wavs").iterdir()))
    for speaker, emotion, take in itertools.product(SPEEDS, TILTS, "abc"):
        samples, rate = soundfile.read(next(clips))
        samples = soxr.resample(samples, rate * SPEEDS[speaker], rate)
        samples = scipy.signal.lfilter([1, TILTS[emotion]], 1, samples)
        soundfile.write(folder / f"{speaker}a01{emotion}{take}.wav", 0.5 * samples / np.abs(samples).max(), rate)
    return folder


def music_and_speech():
    """Two seconds of music, some speech, and the music's sample rate."""
    if REAL:
        music, rate = soundfile.read(real_corpus("stems") / "Track00001" / "S00.wav")  # The only stem that sounds.
        speech, _ = soundfile.read(min(real_corpus("emodb").rglob("*a01*.*")))
        return music, speech, rate
    speech, rate = soundfile.read(min((BUNDLED / "wavs").iterdir()))
    seconds = np.arange(2 * rate) / rate
    chord = sum(0.05 * np.sin(2 * np.pi * hertz * seconds) for hertz in (523, 659, 784))
    return chord, speech, rate
