"""Resampling and low-pass filtering by a Kaiser-windowed sinc, without the GIL."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, lru_cache, partial

import numpy as np

from tfaudio_input.machine_code import FLOAT, FLOATS, INT, LANES, Array, Program, Value
from tfaudio_input.transforms.compiled import compiled
from tfaudio_input.transforms.strided import copy_strided

PASSBAND = 0.9  # Of the cutoff. From the cutoff up, all is stopped.
ATTENUATION_DB = 65
_SECTIONS = 8  # Of a row. They are filtered side by side, and share each load of the weights.


def taps_for(cutoff: float) -> int:
    """The filter's length for a cutoff that is a share of the Nyquist frequency, by Kaiser's formula."""
    taps = (ATTENUATION_DB - 7.95) / (2.285 * math.pi * (1 - PASSBAND) * cutoff)
    return 2 * math.ceil(taps / 2)


def _filter_bank(phases: int, cutoff: float) -> np.ndarray:
    """[phases, taps]. Row p gives the signal p / phases of a sample after the one at tap taps / 2 - 1."""
    taps = taps_for(cutoff)
    times = np.arange(taps) - (taps // 2 - 1) - np.arange(phases)[:, None] / phases
    beta = 0.1102 * (ATTENUATION_DB - 8.7)
    window = np.i0(beta * np.sqrt((1 - (2 * times / taps) ** 2).clip(0)))
    bank = np.sinc(times * cutoff * (1 + PASSBAND) / 2) * window
    return (bank / bank.sum(axis=1, keepdims=True)).astype(np.float32)


@lru_cache(maxsize=128)
def _lane_weights(step: Fraction, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
    """The filter bank, arranged so that one input sample's weights in `LANES` successive outputs are adjacent.

    Returns:
        The flat weights, and [phases, inputs] where those of each input begin, by the phase of the first output.
    """
    stride, phases = step.numerator, step.denominator
    bank = _filter_bank(phases, cutoff)
    in_time_order = bank[::-1].T.ravel()
    inputs = bank.shape[1] + math.ceil(LANES * step) + 1
    times = np.arange(inputs) * phases + np.arange(phases)[::-1, None]
    # Each further output meets an input `stride` earlier in the filter. So a row holds every `stride`-th weight.
    last = int(times.max()) // stride
    padded = np.zeros((last + LANES) * stride, np.float32)
    padded[(LANES - 1) * stride :][: len(in_time_order)] = in_time_order
    weights = padded.reshape(-1, stride)[::-1].T
    return weights.ravel(), (times % stride * weights.shape[1] + last - times // stride).astype(np.int64)


def resample(
    source: np.ndarray,
    source_lengths: np.ndarray,
    out: np.ndarray,
    out_lengths: np.ndarray,
    rows: np.ndarray,
    step: Fraction,
    cutoff: float,
    firsts: np.ndarray,
) -> None:
    """Samples each of `rows` every `step` samples, below `cutoff`. Beyond a row's ends lie zeros.

    Args:
        source, out: float32 [batch, samples, channels]. They may be the same array.
        firsts: [batch] where the first output lies in the source, in steps of 1 / `step.denominator`.
    """
    weights, places = _lane_weights(step, cutoff)
    firsts = firsts - (taps_for(cutoff) // 2 - 1) * step.denominator  # Where the first tap lies.
    _resample_rows(
        source, source_lengths, out, out_lengths, rows, firsts, step.numerator, weights, places, _filter().run
    )


@compiled()
def _resample_rows(
    source: np.ndarray,
    source_lengths: np.ndarray,
    out: np.ndarray,
    out_lengths: np.ndarray,
    rows: np.ndarray,
    firsts: np.ndarray,
    stride: int,
    weights: np.ndarray,
    places: np.ndarray,
    run_filter: Callable[..., None],
) -> None:
    phases, inputs = places.shape
    channels = source.shape[2]
    most_periods = -(-out.shape[1] // (_SECTIONS * phases))
    padded = np.empty((most_periods * _SECTIONS + 1) * stride + inputs, np.float32)
    result = np.empty(most_periods * _SECTIONS * phases + LANES, np.float32)
    for row in rows:
        periods = -(-out_lengths[row] // (_SECTIONS * phases))  # Per section. The phases repeat after one.
        first, phase = divmod(firsts[row], phases)
        low = max(-first, 0)
        high = max(min(source_lengths[row] - first, len(padded)), low)
        for channel in range(channels):
            samples = source[row].reshape(-1)[(first + low) * channels + channel :]
            padded[:low] = 0
            copy_strided(samples, channels, padded[low:high], 1, high - low)
            padded[high : (periods * _SECTIONS + 1) * stride + inputs] = 0
            addresses = padded.ctypes.data, result.ctypes.data, weights.ctypes.data, places.ctypes.data
            run_filter(*addresses, inputs, stride, phases, phase, periods)
            copy_strided(result, 1, out[row].reshape(-1)[channel:], channels, out_lengths[row])


@cache
def _filter() -> Program:
    """Each output sums its inputs in the same order, so its value doesn't depend on where the row starts."""
    program = Program(num_arguments=9)
    signal, out, weights = (program.array(address, FLOAT) for address in program.arguments[:3])
    places = program.array(program.arguments[3], INT)
    inputs, stride, phases, first_phase, periods = program.arguments[4:]
    sections = [signal.starting_at(periods * stride * number) for number in range(_SECTIONS)]
    outs = [out.starting_at(periods * phases * number) for number in range(_SECTIONS)]

    def terms(first: Value, own_places: Array, number: Value) -> list[Value]:
        weight = weights.starting_at(own_places[number], FLOATS)[0]
        return [weight * section[first + number] for section in sections]

    for output in program.range(0, periods * phases, LANES):
        time = output * stride + first_phase
        totals = program.sums(0, inputs, partial(terms, time // phases, places.starting_at(time % phases * inputs)))
        for own, total in zip(outs, totals, strict=True):
            own.starting_at(output, FLOATS)[0] = total
    program.compile()
    return program
