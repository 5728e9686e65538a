"""Spectrogram back to sound, well enough to check a corpus by ear."""

from typing import Any, Literal

import numpy as np

from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.features.compression import Compression
from tfaudio_input.features.framing import Framing, window_of
from tfaudio_input.features.librosa_import import load_librosa
from tfaudio_input.features.mel import mel_filters
from tfaudio_input.settings import HParams

_MEL_FIT_STEPS = 10
_TINY = 1e-20
_HUGE = 1e25  # Far above any sound's spectrum, and safely below float32's overflow.


def griffin_lim(
    spectrogram: np.ndarray, hp: HParams, kind: Literal["mel", "linear"] = "mel", iterations: int = 32
) -> np.ndarray:
    """Turns a spectrogram back into sound by the fast Griffin-Lim algorithm, well enough to check it by ear.

    Args:
        spectrogram: As stored or predicted: [frames, hp.mel_width] or [frames, hp.num_spec].
        hp: The settings that it was made with.
        kind: Which of the two it is: "mel" or "linear".
        iterations: The rounds in which the phase is estimated.

    Returns:
        float32 [frames × hop_length] at `hp.sample_rate`, without pre-emphasis, and scaled down if it would pass ±1.

    Raises:
        SettingsError: The shape doesn't fit `kind`, or the settings ask for cepstra.
        BadInputError: The spectrogram holds NaN, or values far above any sound's.

    Example:
        >>> from tfaudio_input import HParams, Records, griffin_lim
        >>> mel = Records("records")["demo-001"]["mel_targets"]
        >>> mel.shape, griffin_lim(mel, HParams.load("records"), iterations=4).shape
        ((167, 80), (33400,))
    """
    if kind == "mel" and hp.num_cepstra:
        raise SettingsError(
            f"Cepstra (num_cepstra={hp.num_cepstra}) keep the spectrum's outline but not the pitch, so they can't be "
            "turned back into sound. Use mel bands (num_cepstra=None), or listen to the waveform."
        )
    width = {"mel": hp.mel_width, "linear": hp.num_spec}.get(kind)
    if np.shape(spectrogram)[1:] != (width,) or not len(spectrogram):
        raise SettingsError(
            f"kind={kind!r} doesn't fit a spectrogram of shape {np.shape(spectrogram)}. "
            f"Give [frames, {hp.mel_width}] for 'mel' or [frames, {hp.num_spec}] for 'linear'."
        )
    with np.errstate(over="ignore"):
        spectrum = Compression(hp).undo(np.asarray(spectrogram, np.float32))
    if not spectrum.max() < _HUGE:
        raise BadInputError(
            "The spectrogram holds NaN, or values far above any sound's. Check that the model has not diverged, "
            "and that these are the settings that it was trained with."
        )
    if kind == "mel":
        spectrum = _spread_over_bins(spectrum[:, -hp.num_mels :], hp)  # Without the energy.
    magnitude = np.sqrt(spectrum) if hp.spectrum == "power" else spectrum
    # Dividing by pre-emphasis's frequency response undoes it, since the phase is made up anyway.
    response = np.abs(np.fft.rfft([1, -hp.preemphasis], hp.n_fft)).clip(0.01).astype(np.float32)
    waveform = _with_consistent_phase(magnitude / (response * hp.waveform_scale), hp, iterations)
    return waveform / max(np.abs(waveform).max(), 1)


def _spread_over_bins(mels: np.ndarray, hp: HParams) -> np.ndarray:
    """A non-negative spectrum with about these mels, by Richardson-Lucy steps from a flat one.

    The sound comes out nearer to the original than with `librosa.util.nnls`, which also takes up to a minute on fbanks.
    """
    filters = mel_filters(hp).astype(np.float32)
    shares = filters / (filters.sum(axis=0) + _TINY)
    spectrum = np.ones((len(mels), hp.num_spec), np.float32)
    for _ in range(_MEL_FIT_STEPS):
        spectrum *= (mels / (spectrum @ filters.T + _TINY)) @ shares
    return spectrum


def _with_consistent_phase(magnitude: np.ndarray, hp: HParams, iterations: int) -> np.ndarray:
    librosa = load_librosa()
    stft: dict[str, Any] = {name: getattr(hp, name) for name in ("n_fft", "win_length", "hop_length")}
    stft["window"] = window_of(hp)
    waveform = librosa.griffinlim(magnitude.T, n_iter=iterations, center=False, random_state=0, **stft)
    # librosa divides by the windows' overlap, which blows up the ends. Where windows fade out, so should the sound.
    overlap = librosa.filters.window_sumsquare(n_frames=len(magnitude), **stft)
    waveform *= np.minimum(overlap / (0.1 * overlap.max() + _TINY), 1)
    # Uncentred frames start at the first FFT's edge. Our sample 0 lies up to a hop before that, or anywhere after.
    hop = hp.hop_length
    start = (hp.n_fft - hp.win_length) // 2 + Framing.of_spectrogram(hp).lead
    return np.pad(waveform, hop)[hop + start :][: len(magnitude) * hop]
