"""Samples to WaveNet's integer codes, and back."""

from functools import lru_cache
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from tfaudio_input.errors import SettingsError, suggest
from tfaudio_input.records.schema import PCM_SCALE

Quantization = Literal["mu_law", "linear"]
SOFT_TARGET_TAPS = 9
_MAX_IDENTITY_BINS = 4096  # A table of one-hots grows with the square of this.


def quantize(samples: ArrayLike, bins: int = 256, quantization: Quantization = "mu_law") -> np.ndarray:
    """Turns samples into WaveNet's integer codes, as `WaveNetDataSet` does.

    A code is round(μ (y + 1) / 2), with μ = bins − 1. For μ-law, y = sign(x) ln(1 + μ|x|) / ln(1 + μ). Otherwise y = x.

    Args:
        samples: Floats of any shape. They are clipped to ±1.
        bins: The number of codes, as in the setting `output_bins`.
        quantization: "mu_law" or "linear".

    Returns:
        int32 codes of the same shape, from 0 to `bins` − 1.

    Example:
        >>> from tfaudio_input import quantize
        >>> quantize([-1, 0, 0.1, 1]).tolist()
        [0, 128, 203, 255]
    """
    mu = bins - 1
    y = np.clip(np.asarray(samples, np.float64), -1, 1)
    if _is_mu_law(quantization):
        y = np.sign(y) * np.log1p(mu * np.abs(y)) / np.log1p(mu)
    return np.rint(mu / 2 * (y + 1)).astype(np.int32)


def dequantize(codes: ArrayLike, bins: int = 256, quantization: Quantization = "mu_law") -> np.ndarray:
    """Turns WaveNet's integer codes back into the samples that they stand for. It undoes `quantize`.

    Args:
        codes: Integers of any shape, from 0 to `bins` − 1. Of one-hot vectors, take `argmax(axis=-1)` first.
        bins: The number of codes, as in the setting `output_bins`.
        quantization: "mu_law" or "linear".

    Returns:
        float32 samples of the same shape, in ±1.

    Example:
        >>> from tfaudio_input import dequantize
        >>> [round(sample, 2) for sample in dequantize([0, 128, 203, 255]).tolist()]
        [-1.0, 0.0, 0.1, 1.0]
    """
    mu = bins - 1
    y = 2 * np.asarray(codes, np.float64) / mu - 1
    if _is_mu_law(quantization):
        y = np.sign(y) * np.expm1(np.abs(y) * np.log1p(mu)) / mu
    return y.astype(np.float32)


def _is_mu_law(quantization: str) -> bool:
    if quantization not in (known := get_args(Quantization)):
        raise SettingsError(f"There is no quantization {quantization!r}. {suggest(str(quantization), known)}")
    return quantization == "mu_law"


def quantize_stored(stored: np.ndarray, bins: int, quantization: Quantization) -> np.ndarray:
    """`quantize` for samples as they are stored. int16 ones are looked up."""
    if stored.dtype != np.int16:
        return quantize(stored, bins, quantization)
    return _code_table(bins, quantization).take(stored.view(np.uint16), mode="wrap")


@lru_cache(maxsize=4)
def _code_table(bins: int, quantization: Quantization) -> np.ndarray:
    return quantize(np.arange(1 << 16, dtype=np.uint16).view(np.int16) / PCM_SCALE, bins, quantization)


def one_hot(codes: np.ndarray, out: np.ndarray) -> np.ndarray:
    """uint8 [..., bins] in `out`."""
    bins = out.shape[-1]
    if bins > _MAX_IDENTITY_BINS:
        out.fill(0)
        np.put_along_axis(out, codes[..., None], 1, axis=-1)
        return out
    return _identity(bins).take(codes, axis=0, out=out, mode="clip")  # The default mode copies `out`.


@lru_cache(maxsize=4)
def _identity(bins: int) -> np.ndarray:
    return np.eye(bins, dtype=np.uint8)


def soft_one_hot(codes: np.ndarray, stdev: float, out: np.ndarray) -> np.ndarray:
    """[..., bins] in `out`: a Gaussian around each code, renormalised where it meets the ends."""
    bins, reach = out.shape[-1], SOFT_TARGET_TAPS // 2
    offsets = np.arange(-reach, reach + 1)
    neighbours = codes.reshape(-1, 1) + offsets
    inside = (neighbours >= 0) & (neighbours < bins)
    weights = inside * np.exp(-0.5 * (offsets / stdev) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    out.fill(0)
    out.reshape(-1)[(neighbours + np.arange(0, out.size, bins)[:, None])[inside]] = weights[inside]
    return out
