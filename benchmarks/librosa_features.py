"""The default spectrograms as librosa makes them, in float32 and in place where that is possible."""

import ctypes

import librosa
import numpy as np

RATE = 16000
MEL_FILTERS = librosa.filters.mel(sr=RATE, n_fft=2048, n_mels=80)
_WINDOW = librosa.filters.get_window("hann", 800).astype(np.float32)  # A float64 one would make the FFT so too.

# As in our workers, glibc keeps the memory of freed arrays. Otherwise each clip would fault its pages in anew.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 1 << 25)
ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 1 << 26)


def magnitudes(audio):
    """[bins, frames] of the scaled and pre-emphasised audio."""
    audio = audio * (0.999 / np.abs(audio).max())
    audio[1:] -= 0.97 * audio[:-1]
    return np.abs(librosa.stft(audio, n_fft=2048, win_length=800, hop_length=200, window=_WINDOW, pad_mode="reflect"))


def normalised(spectrum):
    """[frames, bands]: −80 to 20 dB as 0 to 1. It overwrites `spectrum`."""
    np.log10(spectrum.clip(1e-4, 10, out=spectrum), out=spectrum)
    spectrum *= 0.2
    spectrum += 0.8
    return spectrum.T
