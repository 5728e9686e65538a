"""YIN, by de Cheveigné and Kawahara (2002). librosa gives the same values, but takes seconds to import."""

import math

import numpy as np

_THRESHOLD = 0.1  # The first dip below it is the period.


def yin(frames: np.ndarray, rate: int, min_pitch: float, max_pitch: float) -> np.ndarray:
    """float64 [frames]: the pitch in Hz of float32 [frames, samples], each longer than a period of `min_pitch`."""
    shortest, longest = math.floor(rate / max_pitch), math.ceil(rate / min_pitch)
    differences = _normalised_differences(frames, longest)[:, shortest - 1 :]

    # The first lag that is below the threshold, and after which the difference rises. Without one, the lowest.
    is_dip = differences < _THRESHOLD
    is_dip[:, :-1] &= differences[:, :-1] <= differences[:, 1:]
    chosen = np.where(is_dip.any(axis=1), is_dip.argmax(axis=1), differences.argmin(axis=1))
    return rate / (shortest + chosen + _vertex_offsets(differences, chosen))


def _normalised_differences(frames: np.ndarray, longest: int) -> np.ndarray:
    """[frames, longest]: how much a frame differs from itself at lags of 1 to `longest`, over the mean up to there."""
    from scipy import fft  # Faster than NumPy's in float32. Conversions without pitch don't pay for its import.

    size = fft.next_fast_len(2 * frames.shape[1] - 1, real=True)
    spectrum = fft.rfft(frames, size)
    correlations = fft.irfft(spectrum.real**2 + spectrum.imag**2, size)
    skipped_energy = np.square(frames[:, :longest]).cumsum(axis=1)
    skipped_energy[:, 0] = 0  # As in librosa.
    differences = 2 * (correlations[:, :1] - correlations[:, 1 : longest + 1]) - skipped_energy
    means = differences.cumsum(axis=1) / np.arange(1, longest + 1)
    return differences / (means + np.finfo(means.dtype).tiny)


def _vertex_offsets(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """How far from each row's chosen value a parabola through it and its neighbours turns. 0 at the row's ends."""
    inner = chosen.clip(1, values.shape[1] - 2)
    before, at, after = np.take_along_axis(values, inner[:, None] + [-1, 0, 1], axis=1).T
    curvature, slope = after + before - 2 * at, (after - before) / 2
    is_near = (inner == chosen) & (np.abs(slope) < np.abs(curvature))
    return np.divide(-slope, curvature, out=np.zeros_like(slope), where=is_near)
