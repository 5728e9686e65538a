"""The power spectrum of several frames at once, one in each lane of a vector, for any FFT size."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from tfaudio_input.machine_code import Array, Program, Value

_RADICES = (4, 2, 3, 5, 7)


@dataclass(frozen=True)
class _Complex:
    re: Value
    im: Value

    def __add__(self, other: "_Complex") -> "_Complex":
        return _Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: "_Complex") -> "_Complex":
        return _Complex(self.re - other.re, self.im - other.im)

    def __mul__(self, other: "_Complex") -> "_Complex":
        return _Complex(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)

    def scaled(self, factor: float) -> "_Complex":
        return _Complex(self.re * factor, self.im * factor)

    def plus_and_minus_i_times(self, other: "_Complex") -> tuple["_Complex", "_Complex"]:
        return _Complex(self.re - other.im, self.im + other.re), _Complex(self.re + other.im, self.im - other.re)

    def power(self) -> Value:
        return self.re * self.re + self.im * self.im


def _load(pairs: Array, index: Value | int) -> _Complex:
    at = 2 * index
    return _Complex(pairs[at], pairs[at + 1])


def _store(pairs: Array, index: Value | int, value: _Complex) -> None:
    at = 2 * index
    pairs[at], pairs[at + 1] = value.re, value.im


def work_size(n_fft: int) -> int:
    """The vectors that `power_spectrum` needs in `frames`."""
    size = n_fft if n_fft % 2 else n_fft // 2
    return 2 * size if _radices(size) else 4 * _convolution_size(size)


def power_spectrum(program: Program, frames: Array, n_fft: int, power: Array) -> None:
    """Writes re² + im² of the n_fft // 2 + 1 bins to `power`. Overwrites the `n_fft` samples in `frames`."""
    if n_fft % 2:
        for n in program.range(n_fft - 1, -1, -1):
            frames[2 * n] = frames[n]
            frames[2 * n + 1] = 0.0
        positions = _fft(program, frames, n_fft)
        for k in program.range(0, n_fft // 2 + 1):
            power[k] = _load(frames, positions[k]).power()
        return
    # Even and odd samples are the real and imaginary parts of a signal of half the length.
    # Its bins k and half − k give the spectra of both, and so two bins of the whole.
    half = n_fft // 2
    positions = _fft(program, frames, half)
    roots = _roots_of_unity(program, n_fft)
    for k in program.range(0, half // 2 + 1):
        low, high = _load(frames, positions[k]), _load(frames, positions[half - k])
        even = _Complex(low.re + high.re, low.im - high.im)
        odd = _Complex(low.im + high.im, high.re - low.re) * _load(roots, k)
        power[k] = (even + odd).power() * 0.25
        power[half - k] = (even - odd).power() * 0.25


def _fft(program: Program, values: Array, size: int) -> Array:
    """Transforms `size` complex values in place. Returns where each bin lands, with bin 0 once more at the end."""
    if radices := _radices(size):
        _decimate(program, values, radices)
        positions = np.arange(size, dtype=np.int64).reshape(radices).transpose().ravel()
    else:
        _bluestein(program, values, size)
        positions = np.arange(size, dtype=np.int64)
    return program.table(np.append(positions, positions[0]))


def _decimate(program: Program, values: Array, radices: list[int]) -> None:
    """Cooley and Tukey's decimation in frequency. It goes depth first, so that small parts stay in the cache."""
    radix, part = radices[0], math.prod(radices[1:])
    roots = _roots_of_unity(program, radix * part)
    for j in program.range(0, part):
        column = values.starting_at(2 * j)
        for k, value in enumerate(_small_dft([_load(column, n * part) for n in range(radix)])):
            _store(column, k * part, value * _load(roots, j * k) if k and part > 1 else value)
    if part > 1:
        for start in program.range(0, 2 * radix * part, 2 * part):
            _decimate(program, values.starting_at(start), radices[1:])


def _small_dft(x: list[_Complex]) -> list[_Complex]:
    """The DFT of 2 or 4 values, or of an odd number."""
    size = len(x)
    if size == 2:
        return [x[0] + x[1], x[0] - x[1]]
    if size == 4:
        even, odd = _small_dft(x[::2]), _small_dft(x[1::2])
        last, second = even[1].plus_and_minus_i_times(odd[1])
        return [even[0] + odd[0], second, even[0] - odd[0], last]
    pairs = range(1, size // 2 + 1)
    sums, differences = [x[n] + x[-n] for n in pairs], [x[n] - x[-n] for n in pairs]
    bins = [sum(sums, x[0])] * size
    for k in pairs:
        angles = [2 * math.pi * k * n / size for n in pairs]
        cosines = [value.scaled(math.cos(angle)) for value, angle in zip(sums, angles, strict=True)]
        sines = [value.scaled(math.sin(angle)) for value, angle in zip(differences, angles, strict=True)]
        bins[-k], bins[k] = sum(cosines, x[0]).plus_and_minus_i_times(sum(sines[1:], sines[0]))
    return bins


def _bluestein(program: Program, values: Array, size: int) -> None:
    """The DFT of a size with a large prime factor, as a convolution with a chirp, by FFTs of a size that has none."""
    padded = _convolution_size(size)
    chirp = np.exp(-1j * np.pi * np.arange(size) ** 2 / size)
    taps = np.concatenate([chirp, np.zeros(padded - 2 * size + 1), chirp[:0:-1]]).conj()
    chirps, response = _complex_table(program, chirp), _complex_table(program, np.fft.fft(taps) / padded)
    product = values.starting_at(2 * padded)
    for n in program.range(0, size):
        _store(values, n, _load(values, n) * _load(chirps, n))
    for n in program.range(2 * size, 2 * padded):
        values[n] = 0.0
    positions = _fft(program, values, padded)
    for k in program.range(0, padded):
        _store(product, k, _load(values, positions[k]) * _load(response, k))
    _fft(program, product, padded)  # Read backwards, this is the inverse.
    for k in program.range(0, size):
        _store(values, k, _load(product, positions[padded - k]) * _load(chirps, k))


def _convolution_size(size: int) -> int:
    return next(padded for padded in itertools.count(2 * size) if _radices(padded))


def _radices(size: int) -> list[int]:
    """`size` as a product of `_RADICES`, or an empty list if it is none."""
    factors = []
    for radix in _RADICES:
        while size % radix == 0:
            factors.append(radix)
            size //= radix
    return factors if size == 1 else []


def _roots_of_unity(program: Program, size: int) -> Array:
    return _complex_table(program, np.exp(-2j * np.pi * np.arange(size) / size))


def _complex_table(program: Program, values: np.ndarray) -> Array:
    return program.table(values.astype(np.complex64).view(np.float32))
