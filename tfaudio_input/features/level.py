"""Trims silence, and finds the gain that gives a peak or a loudness."""

import math

import numpy as np

from tfaudio_input.audio.channels import mono
from tfaudio_input.audio.limits import MIN_AMPLITUDE
from tfaudio_input.features.framing import Framing, Signal
from tfaudio_input.features.loudness import integrated_loudness
from tfaudio_input.longarray import LongArray, chunks, gather
from tfaudio_input.settings import HParams

PEAK_STEP = 1 << 20
_MIN_POWER = 1e-10  # librosa's floor under a frame's mean square.


def peak_of(signal: Signal) -> float:
    """The largest magnitude: NaN if there is one, and 0 for no samples."""
    peak = np.float32(0)
    for start in range(0, len(signal), PEAK_STEP):
        part = signal[start : start + PEAK_STEP]
        peak = np.maximum(peak, max(part.max(), -part.min()))
    return float(peak)


def trimmed(waveform: LongArray, hp: HParams) -> LongArray:
    """The waveform without its quiet ends, as `librosa.effects.trim` cuts them."""
    return trim(waveform, hp)[0]


def trim(waveform: LongArray, hp: HParams) -> tuple[LongArray, int]:
    """The trimmed waveform, and how many samples were cut from its start."""
    if hp.trim_db is None:
        return waveform, 0
    length, hop = hp.trim_frame_length, hp.trim_hop_length
    count = 1 + (len(waveform) - length % 2) // hop
    runs = Framing(length, hop, length // 2, "constant").runs(waveform, count)
    energies = gather(np.einsum("...t,...t->...", run, run).reshape(len(run), -1).max(axis=1) for run in runs)
    floor = _MIN_POWER * length
    threshold = max(peak_of(energies), floor) * 10 ** (-hp.trim_db / 10)
    loud, seen = [], 0
    for part in chunks(energies):
        frames = seen + np.flatnonzero(np.maximum(part, floor) > threshold)
        loud += [*frames[:1], *frames[-1:]]
        seen += len(part)
    start, stop = int(loud[0]) * hop, (int(loud[-1]) + 1) * hop
    return gather(part.copy() for part in chunks(waveform, start, stop)), start


def loudness_gain(waveform: LongArray, hp: HParams) -> float | None:
    """The factor that brings the waveform to `hp.loudness_lufs`, if that is set."""
    if hp.loudness_lufs is None:
        return None
    return 10 ** ((hp.loudness_lufs - integrated_loudness(waveform, hp.sample_rate)) / 20)


def rms_gain(waveform: LongArray, db: float) -> float:
    """The factor that brings the root mean square of the channels' mean to `db` of full scale. 0 for silence."""
    energy = sum(np.square(mono(part), dtype=np.float64).sum() for part in chunks(waveform))
    rms = math.sqrt(energy / max(len(waveform), 1))
    return 10 ** (db / 20) / rms if rms >= MIN_AMPLITUDE else 0.0


def gain(peak: float, for_loudness: float | None, hp: HParams) -> float:
    """The factor to scale a signal by: the one for loudness as far as its peak allows, else the one for `hp.peak`."""
    if peak < MIN_AMPLITUDE or (hp.peak is None and for_loudness is None):
        return 1.0
    return min((hp.peak or 1.0) / peak, for_loudness or math.inf)
