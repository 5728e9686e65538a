"""The pitch of each spectrogram frame, by librosa's YIN or pYIN."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tfaudio_input.audio.channels import mono
from tfaudio_input.features.framing import Framing, frame_counts
from tfaudio_input.features.librosa_import import load_librosa
from tfaudio_input.longarray import LongArray
from tfaudio_input.settings import HParams

RUN_FRAMES = 2048
_PERIODS_PER_FRAME = 3  # Of the lowest pitch.
# YIN needs only the first few harmonics, and is the faster the fewer samples it gets.
_MIN_YIN_RATE, _SAMPLES_PER_PERIOD = 8000, 10
_PYIN_OCTAVES_PER_SECOND = 35.92  # librosa's default.

# YIN names a pitch for every frame. These say which are voiced. Periodicity is the correlation with the next period.
_MIN_PERIODICITY, _SURE_PERIODICITY = 0.3, 0.8
_MIN_VOICED_SECONDS = 0.03
_MAX_OCTAVES_PER_SECOND, _JITTER_OCTAVES = 15, 0.1
_MIN_RMS = 1e-3  # Of the peak.


def pitch_of(waveform: LongArray, peak: float, hp: HParams) -> np.ndarray:
    """float32 [frames] in Hz, at the middle of each frame of the waveform's spectrogram, and 0 where it is unvoiced.

    The waveform has at least one frame, and this `peak`. It may be stereo, and too long for memory.
    """
    framing, frames = Framing.of_spectrogram(hp), frame_counts(hp, len(waveform))
    middles = np.arange(frames) * framing.hop - framing.lead + framing.length // 2
    runs = np.split(middles, range(RUN_FRAMES, frames, RUN_FRAMES))
    length = 1 << math.ceil(math.log2(_PERIODS_PER_FRAME * hp.sample_rate / hp.min_pitch))
    stretches = (
        _stretch(waveform, run[0] - length // 2, run[-1] + length // 2) / np.float32(peak or 1) for run in runs
    )
    if hp.pitch_method == "pyin":
        return np.concatenate([_pyin(samples, length, hp) for samples in stretches]).astype(np.float32)
    pitch, periodicity = np.concatenate([_yin(samples, length, hp) for samples in stretches], axis=1)
    return (pitch * _is_voiced(pitch, periodicity, hp)).astype(np.float32)


def _stretch(waveform: LongArray, start: int, stop: int) -> np.ndarray:
    """Mono samples, with zeros beyond the waveform's ends."""
    samples = np.zeros(stop - start, np.float32)
    inside = mono(waveform[max(start, 0) : max(stop, 0)])
    samples[max(-start, 0) :][: len(inside)] = inside
    return samples


def _pyin(samples: np.ndarray, length: int, hp: HParams) -> np.ndarray:
    # librosa refuses a step between frames that is wider than the range.
    widest_step = math.log2(hp.max_pitch / hp.min_pitch) - 1 / 12
    return load_librosa().pyin(
        samples,
        fmin=hp.min_pitch,
        fmax=hp.max_pitch,
        sr=hp.sample_rate,
        frame_length=length,
        hop_length=hp.hop_length,
        max_transition_rate=min(_PYIN_OCTAVES_PER_SECOND, widest_step * hp.sample_rate / hp.hop_length),
        center=False,
        fill_na=0.0,
    )[0]


def _yin(samples: np.ndarray, length: int, hp: HParams) -> np.ndarray:
    """[2, frames]: the pitch and the periodicity of frames of `length` samples, one hop apart."""
    import soxr  # Planning imports this package, and resamples nothing.

    rate = max(_MIN_YIN_RATE, round(_SAMPLES_PER_PERIOD * hp.max_pitch))
    width = math.ceil(_PERIODS_PER_FRAME * rate / hp.min_pitch)
    middles = np.arange(length // 2, len(samples) - length // 2 + 1, hp.hop_length)
    # At the new rate a hop is no whole number of samples, so each frame is cut at its own place.
    samples = np.pad(soxr.resample(samples, hp.sample_rate, rate, "LQ"), width)
    starts = np.rint(middles * (rate / hp.sample_rate)).astype(int) + width - width // 2
    frames = _centred_frames(samples, starts, width)
    pitch = load_librosa().yin(
        frames.ravel(),
        fmin=hp.min_pitch,
        fmax=hp.max_pitch,
        sr=rate,
        frame_length=width,
        hop_length=width,
        center=False,
    )

    periods = np.rint(rate / pitch).astype(int)
    compared = width - width // _PERIODS_PER_FRAME
    starts += (width - compared - periods) // 2
    early, late = (_centred_frames(samples, starts + shift, compared) for shift in (0, periods))
    energy = np.sqrt(np.vecdot(early, early) * np.vecdot(late, late))
    floor = compared * _MIN_RMS**2
    return np.stack([pitch, np.vecdot(early, late) / np.maximum(energy, floor)])


def _centred_frames(samples: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """[frames, width], each without its mean."""
    frames = sliding_window_view(samples, width)[starts]
    frames -= frames.mean(axis=1, keepdims=True)
    return frames


def _is_voiced(pitch: np.ndarray, periodicity: np.ndarray, hp: HParams) -> np.ndarray:
    """A voiced stretch is periodic throughout and clearly so somewhere, has no jump in pitch, and is no mere blip."""
    hop_seconds = hp.hop_length / hp.sample_rate
    is_periodic = (periodicity > _MIN_PERIODICITY) & (hp.min_pitch <= pitch) & (pitch < hp.max_pitch)
    is_smooth = np.abs(np.diff(np.log2(pitch))) <= max(_MAX_OCTAVES_PER_SECOND * hop_seconds, _JITTER_OCTAVES)
    continues = is_smooth & is_periodic[1:] & is_periodic[:-1]
    stretch = np.cumsum(np.append(False, ~continues))
    is_sure = np.bincount(stretch, periodicity > _SURE_PERIODICITY) > 0
    is_long = np.bincount(stretch) * hop_seconds >= _MIN_VOICED_SECONDS
    return is_periodic & (is_sure & is_long)[stretch]
