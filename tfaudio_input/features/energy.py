"""The energy of each spectrogram frame, as FastSpeech 2 defines it."""

import functools

import numpy as np

from tfaudio_input.features.spectrogram import LINEAR, Spectrograms
from tfaudio_input.longarray import LongArray
from tfaudio_input.settings import HParams

RUN_VALUES = 1 << 20


def energy_of(waveform: LongArray, level_gain: float, hp: HParams) -> np.ndarray:
    """float32 [frames]: the L2 norm of the STFT magnitudes that each frame of the mel is made from.

    `level_gain` is the factor that `peak` and `loudness_lufs` ask of the waveform.
    """
    powers = _power_spectrograms(hp)
    gain, frames = powers.input_gain(waveform, level_gain), powers.frame_counts(len(waveform))
    step = max(1, RUN_VALUES // max(hp.num_spec, hp.hop_length))
    runs = (powers.of_run(waveform, first, min(step, frames - first), gain) for first in range(0, frames, step))
    return np.sqrt(np.concatenate([run[LINEAR].sum(axis=1) for run in runs]))


@functools.lru_cache(maxsize=16)
def _power_spectrograms(hp: HParams) -> Spectrograms:
    plain = hp.replace(spectrum="power", compression="none", num_cepstra=None, log_energy=False, energy_floor=0.0)
    return Spectrograms(plain, [LINEAR])
