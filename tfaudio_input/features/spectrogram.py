"""Waveforms to mel and linear spectrograms, for conversion and for reading alike."""

import functools
import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tfaudio_input.audio.channels import mono
from tfaudio_input.features import framing, level
from tfaudio_input.features.compression import WHISPER_RANGE
from tfaudio_input.features.emphasis import Emphasized
from tfaudio_input.features.framing import Framing
from tfaudio_input.longarray import Gatherer, LongArray, chunks, gather
from tfaudio_input.settings import HParams

if TYPE_CHECKING:
    from tfaudio_input.features.kernel import Kernel

MEL, LINEAR = "mel_targets", "linear_targets"
_KINDS = {MEL: "mel", LINEAR: "linear"}
# What the kernel is told of a row. `samples`, `mel` and `linear` are addresses. `frames_before` counts the frames of a
# longer signal that precede the row, so that its dither doesn't depend on where it was cut. Whisper's floor is
# applied where `is_whole` is 1, which says that the frames wanted are all there are.
_INTEGERS = ("samples", "length", "first_frame", "count", "is_whole", "frames_before", "mel", "linear")
_ROW = np.dtype([*((name, "i8") for name in _INTEGERS), ("dither_key", "u8"), ("gain", "f4")], align=True)
_COMPILING = threading.Lock()


def bands(hp: HParams, name: str) -> int:
    """The width of "mel_targets" or "linear_targets"."""
    return {MEL: hp.mel_width, LINEAR: hp.num_spec}[name]


class Spectrograms:
    """Computes the spectrograms in `names`, which are "mel_targets" or "linear_targets". Threads may share it.

    The first frames that a process computes with some settings take a tenth of a second longer, to compile.

    Attributes:
        framing: Frame i reads `framing.length` samples from i · `framing.hop` − `framing.lead` on.
        widths: Each name's number of bands.
        needs_whole_utterance: Whether a frame depends on samples far from it, through `input_gain` or Whisper's
            floor, even if the waveform is already at its level. A crop then won't do as a row.

    Example:
        >>> spectrograms = Spectrograms(HParams.load("kaldi"), ["mel_targets"])
        >>> waveforms, lengths = np.zeros((2, 16000), np.float32), np.array([16000, 8000])
        >>> counts = spectrograms.frame_counts(lengths)
        >>> counts.tolist()
        [98, 48]
        >>> out = {"mel_targets": np.zeros((2, 98, 80), np.float32)}
        >>> spectrograms.fill(waveforms, lengths, out, np.array([0, 0]), counts)
    """

    def __init__(self, hp: HParams, names: Iterable[str]) -> None:
        self.framing = Framing.of_spectrogram(hp)
        self.widths = {name: bands(hp, name) for name in names}
        self.needs_whole_utterance = (
            hp.compression == "whisper" or hp.peak_after_preemphasis or hp.min_rms_db is not None
        )
        self._hp = hp
        # Jobs that differ in other settings share a kernel. This also checks the settings that only mels need.
        kinds = sorted(_KINDS[name] for name in self.widths)
        self._kernel_settings = HParams(sample_rate=hp.sample_rate, store=kinds, **hp.to_dict("spectrogram"))

    def __reduce__(self) -> tuple[Any, ...]:
        return Spectrograms, (self._hp, list(self.widths))  # Machine code stays in its process.

    def frame_counts(self, samples: Any) -> Any:
        """The frames of a signal of so many samples, or 0 if it is too short. Takes an int or an array."""
        return framing.frame_counts(self._hp, samples)

    def samples_for(self, frames: Any) -> Any:
        """The fewest samples that give so many frames. Takes an int or an array."""
        return framing.samples_for(self._hp, frames)

    def input_gain(self, waveform: LongArray, level_gain: float | None = None) -> float:
        """The factor by which conversion scales this whole, trimmed waveform for its spectrograms.

        Args:
            level_gain: The factor that `peak` and `loudness_lufs` ask of the waveform itself, if it is known.
        """
        hp = self._hp
        if level_gain is None or hp.peak_after_preemphasis:
            peak = level.peak_of(Emphasized(waveform, hp.preemphasis) if hp.peak_after_preemphasis else waveform)
            level_gain = level.gain(peak, level.loudness_gain(waveform, hp), hp)
        return level_gain if hp.min_rms_db is None else max(level_gain, level.rms_gain(waveform, hp.min_rms_db))

    def fill(
        self,
        waveforms: np.ndarray,
        lengths: np.ndarray,
        out: Mapping[str, np.ndarray],
        first_frames: np.ndarray,
        counts: np.ndarray,
        gains: np.ndarray | None = None,
        dither_keys: np.ndarray | None = None,
    ) -> None:
        """Writes `counts[r]` frames of row r, from `first_frames[r]` on, to `out[name][r, :counts[r]]`.

        A frame's bits depend on its row's samples, gain and key alone, and are always finite.

        Args:
            waveforms: float32 [rows, samples], mono and not pre-emphasised. Each row is a signal of its own.
            lengths: The samples of each row. What lies beyond is never read.
            out: float32 [rows, frames, bands] for each name. Frames past a row's count are left as they are.
            gains: A factor for each row's samples. None is 1.
            dither_keys: A uint64 for each row, which decides its dither. None is 0.
        """
        rows = np.zeros(len(waveforms), _ROW)
        rows["length"], rows["first_frame"], rows["count"] = lengths, first_frames, counts
        rows["gain"] = 1 if gains is None else gains
        rows["dither_key"] = 0 if dither_keys is None else dither_keys
        rows["samples"] = _row_addresses("waveforms", waveforms, rows["length"], ())
        for name, width in self.widths.items():
            if not out[name].flags.writeable:
                raise ValueError(f"{name} is read-only.")
            rows[_KINDS[name]] = _row_addresses(name, out[name], rows["count"], (width,))
        available = self.frame_counts(rows["length"])
        is_outside = (rows["first_frame"] < 0) | (rows["first_frame"] + rows["count"] > available)
        if (is_outside & (rows["count"] > 0)).any():
            raise ValueError(f"Rows of {available} frames don't have {counts} frames from {first_frames} on.")
        rows["is_whole"] = rows["count"] == available
        if self._hp.compression == "whisper":  # Its floor follows all frames, so a crop is cut from its whole row.
            is_crop = (rows["count"] > 0) & (rows["count"] < available)
            for index in np.flatnonzero(is_crop):
                length, first, count, gain, key = rows[index][["length", "first_frame", "count", "gain", "dither_key"]]
                for name, values in self.of_whole(waveforms[index, :length], gain, key).items():
                    out[name][index, :count] = values[first : first + count]
            rows["count"][is_crop] = 0
        self._kernel(rows)

    def of_whole(self, waveform: LongArray, gain: float, dither_key: int = 0) -> dict[str, LongArray]:
        """All frames of a float32 waveform times `gain`, as [frames, bands] for each name.

        The waveform has at least one frame. It may be stereo, and too long for memory.
        """
        hop, total = self.framing.hop, self.frame_counts(len(waveform))
        step = max(1, framing.RUN_VALUES // max(hop, sum(self.widths.values())))
        gatherers = {name: Gatherer() for name in self.widths}
        for first in range(0, total, step):
            count = min(step, total - first)
            for name, values in self.of_run(waveform, first, count, gain, dither_key, floored=count == total).items():
                gatherers[name].append(values)
        whole = {name: gatherer.joined() for name, gatherer in gatherers.items()}
        if self._hp.compression == "whisper" and total > step:
            return {name: _above_whisper_floor(values) for name, values in whole.items()}
        return whole

    def of_run(
        self, waveform: LongArray, first: int, count: int, gain: float, dither_key: int = 0, *, floored: bool = False
    ) -> dict[str, np.ndarray]:
        """`count` frames of `of_whole` from `first` on. Whisper's floor is left out, or if `floored` follows them."""
        hop = self.framing.hop
        margin = self._hp.n_fft // hop + 2  # In frames. With it, a run meets no end but the waveform's own.
        before = max(first - margin, 0)
        samples = np.ascontiguousarray(mono(waveform[before * hop : (first + count + margin) * hop]), np.float32)
        run = {name: np.empty((count, width), np.float32) for name, width in self.widths.items()}
        mel, linear = (run[name].ctypes.data if name in run else 0 for name in (MEL, LINEAR))
        frames = first - before, count, floored, before
        self._kernel(np.array([(samples.ctypes.data, len(samples), *frames, mel, linear, dither_key, gain)], _ROW))
        return run

    @functools.cached_property
    def _kernel(self) -> "Kernel":
        with _COMPILING:
            return _compiled(self._kernel_settings)


@functools.lru_cache(maxsize=16)
def _compiled(hp: HParams) -> "Kernel":
    from tfaudio_input.features.kernel import Kernel  # Loads LLVM, which jobs that compute nothing don't need.

    return Kernel(hp, _ROW)


def _above_whisper_floor(spectrogram: LongArray) -> LongArray:
    floor = max(part.max() for part in chunks(spectrogram)) - WHISPER_RANGE
    return gather(np.maximum(part, floor) for part in chunks(spectrogram))


def _row_addresses(name: str, array: np.ndarray, lengths: np.ndarray, step_shape: tuple[int, ...]) -> np.ndarray:
    """Where each row starts in memory. The kernel checks nothing, so this makes sure that it stays within the array."""
    has_shape = array.ndim > 1 and len(array) == len(lengths) and array.shape[2:] == step_shape
    if not has_shape or array.dtype != np.float32 or not array[:1].flags.c_contiguous:
        wanted = ", ".join(map(str, [len(lengths), "length", *step_shape]))
        raise ValueError(f"{name} is {array.dtype} {array.shape}. Give float32 [{wanted}] with contiguous rows.")
    if lengths.min(initial=0) < 0 or lengths.max(initial=0) > array.shape[1]:
        raise ValueError(f"{name} has rows of length {array.shape[1]}, which can't hold {lengths}.")
    return array.ctypes.data + np.arange(len(array)) * array.strides[0]
