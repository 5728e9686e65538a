"""The steps of `features.kernel` in `keras.ops`, with the same window, filters and constants."""

import math

import numpy as np
from keras import ops

from tfaudio_input.audio.limits import MIN_AMPLITUDE
from tfaudio_input.features.compression import WHISPER_RANGE, Compression
from tfaudio_input.features.framing import Framing, window_of
from tfaudio_input.features.mel import cepstral_transform, mel_filters
from tfaudio_input.layers.frames import Frames, Tensor
from tfaudio_input.records.schema import PCM_SCALE
from tfaudio_input.settings import HParams

_INT32_SCALE = 2**31
_SMALLEST, _LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


class Mels:
    """Computes in float32. Without `use_fft`, the Fourier transform is a matrix product."""

    def __init__(self, hp: HParams, use_fft: bool) -> None:
        self._hp = hp
        self._framing = Framing.of_spectrogram(hp)
        self._log_scale = Compression(hp).log_scale
        self._window = window_of(hp)
        self._filters = mel_filters(hp).T.astype(np.float32)
        self._cepstral_transform = cepstral_transform(hp).T.astype(np.float32)
        self._fourier_matrices = None
        if not use_fft:
            rows = np.fft.rfft(np.diag(self._window.astype(float)), hp.n_fft)
            self._fourier_matrices = rows.real.astype(np.float32), rows.imag.astype(np.float32)

    def gains(self, samples: Tensor, lengths: Tensor) -> Tensor:
        """[batch, 1] as `Spectrograms.input_gain` finds them, times `waveform_scale`."""
        hp = self._hp
        lengths = lengths[:, None]
        gains = ops.ones_like(lengths, "float32")
        if hp.peak is not None:
            measured = _emphasized(samples, hp.preemphasis) if hp.peak_after_preemphasis else samples
            gains = _gains_to(hp.peak, measured, lengths)
        if hp.min_rms_db is not None:
            energies = ops.sum(ops.square(zero_padded(samples, lengths)), axis=1, keepdims=True)
            rms = ops.sqrt(energies / ops.cast(ops.maximum(lengths, 1), "float32"))
            raised = 10 ** (hp.min_rms_db / 20) / ops.maximum(rms, MIN_AMPLITUDE)
            gains = ops.where(rms < MIN_AMPLITUDE, gains, ops.maximum(gains, raised))
        return gains * hp.waveform_scale

    def __call__(self, samples: Tensor, lengths: Tensor, gains: Tensor, numbers: Tensor) -> Tensor:
        """[batch, frames, mel_width] for the frames in `numbers`. Those past a row's count hold anything."""
        hp = self._hp
        signal = samples if hp.preemphasis_per_frame else _emphasized(samples, hp.preemphasis)
        if hp.peak is not None or hp.min_rms_db is not None or hp.waveform_scale != 1:
            signal = signal * gains
        # Longer frames, which the window zeroes, cost less than padding each one for the FFT.
        span = hp.win_length if self._fourier_matrices else hp.n_fft
        frames = Frames(self._framing, signal, lengths, numbers, span)
        means = frames.means() if hp.remove_dc else 0.0
        mels = self._compressed(ops.matmul(self._spectrum(self._before_window(frames, means)), self._filters))
        if hp.num_cepstra:
            mels = ops.matmul(mels, self._cepstral_transform)
        if not hp.log_energy:
            return mels
        energy = ops.sum(ops.square(frames.cut(frames.blocks)[:, :, : hp.win_length] - means), axis=2, keepdims=True)
        log_energy = self._compressed(ops.maximum(energy, hp.energy_floor))
        return ops.concatenate([log_energy, mels[:, :, 1:] if hp.num_cepstra else mels], axis=2)

    def _before_window(self, frames: Frames, means: Tensor) -> Tensor:
        """The frames, less their means and pre-emphasised within, where the settings say so."""
        hp = self._hp
        k = hp.preemphasis if hp.preemphasis_per_frame else 0.0
        # Frames overlap, so it is less work to pre-emphasise the blocks. Only each frame's first sample differs.
        blocks = _emphasized(ops.reshape(frames.blocks, (1, -1)), k)
        values = frames.cut(ops.reshape(blocks, (-1, frames.blocks.shape[1])))
        if k and self._window[0]:
            values = ops.concatenate([(1 - k) * frames.first_samples(), values[:, :, 1:]], axis=2)
        return values - (1 - k) * means if hp.remove_dc else values

    def _spectrum(self, frames: Tensor) -> Tensor:
        hp = self._hp
        if self._fourier_matrices:
            real, imaginary = (ops.matmul(frames, matrix) for matrix in self._fourier_matrices)
        else:
            window = np.pad(self._window, (0, frames.shape[2] - hp.win_length))
            real, imaginary = ops.rfft(ops.multiply(frames, window), hp.n_fft)
        power = ops.square(real) + ops.square(imaginary)
        if hp.power_epsilon:
            power = power + hp.power_epsilon
        return ops.sqrt(power) if hp.spectrum == "magnitude" else power

    def _compressed(self, values: Tensor) -> Tensor:
        if not self._log_scale:
            return values
        slope, offset, low, high = self._log_scale
        return ops.clip(ops.log(ops.maximum(values, _SMALLEST)) * slope + offset, low, min(high, _LARGEST))


def zero_padded(samples: Tensor, lengths: Tensor) -> Tensor:
    """[batch, samples] with zeros from `lengths` [batch, 1] on."""
    return ops.where(ops.arange(ops.shape(samples)[1], dtype="int32") < lengths, samples, 0.0)


def at_unit_scale(samples: Tensor, lengths: Tensor) -> Tensor:
    """Brings rows of 16-bit or 32-bit integers that were cast to floats into ±1. `lengths` is [batch].

    A Keras model casts its inputs before any layer sees their dtype. So the values tell: they are all whole numbers,
    and some lie beyond ±1, as those of no valid row of floats do.
    """
    # Floats are spared the passes that tell.
    return ops.cond(ops.any(ops.abs(samples) > 1), lambda: _integer_rows_scaled(samples, lengths), lambda: samples)


def _integer_rows_scaled(samples: Tensor, lengths: Tensor) -> Tensor:
    sizes = ops.abs(zero_padded(ops.pad(samples, [(0, 0), (0, 1)]), lengths[:, None]))  # It may be empty.
    peaks = ops.max(sizes, axis=1, keepdims=True)
    are_whole = ops.max(sizes - ops.floor(sizes), axis=1, keepdims=True) == 0
    gains = ops.where(peaks > PCM_SCALE, 1 / _INT32_SCALE, 1 / PCM_SCALE)
    return samples * ops.where(ops.logical_and(are_whole, peaks > 1), gains, 1.0)


def as_int16(samples: Tensor, lengths: Tensor, peak: float | None) -> Tensor:
    """The floats that a record would give back, after each row was scaled to `peak`. `lengths` is [batch]."""
    if peak is not None:
        samples = samples * _gains_to(peak, ops.pad(samples, [(0, 0), (0, 1)]), lengths[:, None])  # It may be empty.
    return ops.clip(ops.round(samples * PCM_SCALE), -PCM_SCALE, PCM_SCALE - 1) / PCM_SCALE


def above_whisper_floor(mels: Tensor, is_real: Tensor) -> Tensor:
    """Raises each row to the floor that follows from its real frames. `is_real` is [batch, frames, 1]."""
    highest = ops.where(is_real, ops.max(mels, axis=2, keepdims=True), -math.inf)
    return ops.maximum(mels, ops.max(highest, axis=1, keepdims=True) - WHISPER_RANGE)


def _gains_to(peak: float, samples: Tensor, lengths: Tensor) -> Tensor:
    """[batch, 1], which is 1 for silence."""
    peaks = ops.max(ops.abs(zero_padded(samples, lengths)), axis=1, keepdims=True)
    return ops.where(peaks < MIN_AMPLITUDE, 1.0, peak / ops.maximum(peaks, MIN_AMPLITUDE))


def _emphasized(samples: Tensor, k: float) -> Tensor:
    return samples - k * ops.pad(samples[:, :-1], [(0, 0), (1, 0)]) if k else samples
