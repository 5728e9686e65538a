"""The machine code that turns samples into spectrograms, with one frame in each lane of a vector."""

import functools
import math
import threading
from collections.abc import Mapping

import numpy as np

from tfaudio_input.features import fft
from tfaudio_input.features.compression import WHISPER_RANGE, Compression
from tfaudio_input.features.framing import Framing, window_of
from tfaudio_input.features.mel import cepstral_transform, mel_filters
from tfaudio_input.machine_code import FLOAT, FLOATS, INT, INT32S, LANES, Array, Program, Value, transposed
from tfaudio_input.settings import HParams

_VECTOR_BYTES = 4 * LANES
_SMALLEST, _LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
_GOLDEN_RATIO_BITS = 0x9E3779B9


class Kernel:
    """Compiled for the spectrograms in `hp.store`. Threads may share it, and it runs without the GIL.

    `row_type` is the structure that describes a row's samples, the frames wanted, and where they go.
    """

    def __init__(self, hp: HParams, row_type: np.dtype) -> None:
        self._program = Program(num_arguments=3)
        self._scratch_vectors = _Writer(self._program, hp, row_type).scratch_vectors
        self._program.compile()
        self._of_thread = threading.local()

    def __call__(self, rows: np.ndarray) -> None:
        """Computes the frames that a contiguous array of rows asks for. The caller vouches for the addresses."""
        mine = self._of_thread
        if not hasattr(mine, "scratch"):
            mine.scratch = np.zeros((self._scratch_vectors + 1, LANES), np.float32)
            mine.aligned = mine.scratch.ctypes.data + -mine.scratch.ctypes.data % _VECTOR_BYTES
        self._program.run(rows.ctypes.data, len(rows), mine.aligned)


class _Writer:
    """Records the kernel in a program whose arguments are the rows' address, their number, and scratch space."""

    def __init__(self, program: Program, hp: HParams, row_type: np.dtype) -> None:
        self._program, self._hp = program, hp
        self._framing = framing = Framing.of_spectrogram(hp)
        self._log_scale = Compression(hp).log_scale
        self.scratch_vectors = 0
        widest = max(hp.num_spec, hp.num_mels + 1)
        self._samples = self._scratch(framing.hop + framing.length // LANES).starting_at(0, FLOAT)
        self._frames = self._scratch(fft.work_size(hp.n_fft))
        self._spectrum = self._scratch(hp.num_spec)
        self._mels = self._scratch(hp.num_mels + 1)
        self._cepstra = self._scratch(hp.num_cepstra or 0)
        self._by_frame = self._scratch(widest).starting_at(0, FLOAT)

        rows, num_rows, _ = program.arguments
        for address in program.range(rows, rows + num_rows * row_type.itemsize, row_type.itemsize):
            row = {
                name: program.array(address + offset, FLOAT if dtype == np.float32 else INT)[0]
                for name, (dtype, offset, *_) in (row_type.fields or {}).items()
            }
            for done in program.range(0, row["count"], LANES):
                self._compute_frames(row, done, (row["count"] - done).at_most(LANES))
            if hp.compression == "whisper":
                for kind in hp.store:
                    width = hp.mel_width if kind == "mel" else hp.num_spec
                    self._apply_whisper_floor(program.array(row[kind], FLOAT), row["is_whole"] * row["count"] * width)

    def _scratch(self, vectors: int) -> Array:
        array = self._program.array(self._program.arguments[2], FLOATS).starting_at(self.scratch_vectors)
        self.scratch_vectors += vectors + LANES + 1  # Transposing works on whole tiles, and so passes the end.
        return array

    def _compute_frames(self, row: Mapping[str, Value], done: Value, count: Value) -> None:
        """The `count` frames that follow the first `done`. Lanes past them compute stale samples, to no effect."""
        hp, program, framing = self._hp, self._program, self._framing
        first = row["first_frame"] + done
        start = first * framing.hop - framing.lead
        self._read_samples(row, start, start + (count - 1) * framing.hop + framing.length)
        self._cut_frames()
        if hp.dither:
            self._add_dither(row["dither_key"], row["frames_before"] + first)
        energy = self._apply_window()
        self._compute_spectrum()
        if "mel" in hp.store:
            self._write(self._compute_mels(energy), hp.mel_width, row["mel"], done, count)
        if "linear" in hp.store:
            for k in program.range(0, hp.num_spec):
                self._spectrum[k] = self._compressed(self._spectrum[k])
            self._write(self._spectrum, hp.num_spec, row["linear"], done, count)

    def _read_samples(self, row: Mapping[str, Value], start: Value, stop: Value) -> None:
        """Puts samples `start` to `stop` of the scaled, pre-emphasised and padded signal in `_samples`."""
        hp, program, length = self._hp, self._program, row["length"]
        source, target = program.array(row["samples"], FLOAT), self._samples.starting_at(-start)
        gain = row["gain"] * hp.waveform_scale
        emphasis = 0.0 if hp.preemphasis_per_frame else hp.preemphasis

        # Whole vectors of samples that lie inside the signal and have one before them.
        inner_start = start.at_least(1).at_most(stop)
        inner_stop = inner_start + ((stop.at_most(length) - inner_start).at_least(0) & -LANES)
        for n in program.range(inner_start, inner_stop, LANES):
            current, previous = source.starting_at(n, FLOATS)[0], source.starting_at(n - 1, FLOATS)[0]
            target.starting_at(n, FLOATS)[0] = (current - previous * emphasis) * gain

        for first, last in (start, inner_start), (inner_stop, stop):
            for n in program.range(first, last):
                at = _mirrored(n, length, repeat_edge=hp.pad_mode == "symmetric")
                previous = (at > 0).where(source[(at - 1).at_least(0)], 0.0)
                value = (source[at] - previous * emphasis) * gain
                target[n] = ((n > -1) & (n < length)).where(value, 0.0) if hp.pad_mode == "constant" else value

    def _cut_frames(self) -> None:
        """Makes `_frames[n]` hold sample n of every frame."""
        for n in self._program.range(0, self._framing.length, LANES):
            samples, frames = self._samples.starting_at(n), self._frames.starting_at(n)
            tile = [samples.starting_at(lane * self._framing.hop, FLOATS)[0] for lane in range(LANES)]
            for i, vector in enumerate(transposed(tile)):
                frames[i] = vector

    def _add_dither(self, key: Value, first_frame: Value) -> None:
        lanes = self._program.table(np.arange(LANES, dtype=np.int32)).starting_at(0, INT32S)[0]
        seeds = _hashed(_hashed(_hashed(lanes + first_frame.to_int32()) ^ key.to_int32()) ^ (key >> 32).to_int32())
        for n in self._program.range(0, self._framing.length):
            noise = _bell_shaped(_hashed(seeds + n.to_int32() * _GOLDEN_RATIO_BITS))
            self._frames[n] = self._frames[n] + noise * self._hp.dither

    def _apply_window(self) -> Value | None:
        """Takes the steps within a frame, and pads it to the FFT's size. Returns its energy, if that is wanted."""
        hp, program, frames, length = self._hp, self._program, self._frames, self._framing.length
        mean = program.sum(0, length, lambda n: frames[n]) / length if hp.remove_dc else 0.0

        def sample(n: Value) -> Value:
            return frames[n] - mean

        energy = program.sum(0, length, lambda n: sample(n) * sample(n)) if hp.log_energy else None
        window = program.table(window_of(hp))
        for n in program.range(length - 1, -1, -1):  # Backwards, since each sample needs the one before it.
            value = sample(n)
            if hp.preemphasis_per_frame:
                value -= sample((n - 1).at_least(0)) * hp.preemphasis
            frames[n] = value * window[n]
        for n in program.range(length, hp.n_fft):  # Where the zeros lie changes only the phase.
            frames[n] = 0.0
        return energy

    def _compute_spectrum(self) -> None:
        hp, spectrum = self._hp, self._spectrum
        fft.power_spectrum(self._program, self._frames, hp.n_fft, spectrum)
        if hp.power_epsilon or hp.spectrum == "magnitude":
            for k in self._program.range(0, hp.num_spec):
                power = spectrum[k] + hp.power_epsilon
                spectrum[k] = power.sqrt() if hp.spectrum == "magnitude" else power

    def _compute_mels(self, energy: Value | None) -> Array:
        """The compressed mel bands or their cepstra. The energy goes before the bands, or replaces cepstrum 0."""
        hp = self._hp
        mels = self._mels.starting_at(1)
        self._multiply(mel_filters(hp), self._spectrum, mels)
        for band in self._program.range(0, hp.num_mels):
            mels[band] = self._compressed(mels[band])
        if hp.num_cepstra:
            self._multiply(cepstral_transform(hp), mels, self._cepstra)
        if energy is None:
            return self._cepstra if hp.num_cepstra else mels
        result = self._cepstra if hp.num_cepstra else self._mels
        result[0] = self._compressed(energy.at_least(hp.energy_floor))
        return result

    def _multiply(self, matrix: np.ndarray, values: Array, out: Array) -> None:
        """out = matrix @ values, skipping the zeros at both ends of the matrix's rows."""
        program = self._program
        used = matrix != 0
        starts = used.argmax(axis=1)
        stops = np.where(used.any(axis=1), matrix.shape[1] - used[:, ::-1].argmax(axis=1), 0)
        weights = np.concatenate([row[start:stop] for row, start, stop in zip(matrix, starts, stops, strict=True)])
        offsets = np.cumsum(stops - starts) - stops  # Where each row's column 0 would lie among the weights.
        all_weights = program.table(weights.astype(np.float32))
        start_of, stop_of, offset_of = (program.table(each.astype(np.int64)) for each in (starts, stops, offsets))
        for i in program.range(0, len(matrix)):
            row = all_weights.starting_at(offset_of[i])
            out[i] = program.sum(start_of[i], stop_of[i], lambda k: values[k] * row[k])  # noqa: B023 (called at once)

    def _compressed(self, values: Value) -> Value:
        """Finite, whatever comes in."""
        if not self._log_scale:
            return values.at_least(0.0).at_most(_LARGEST)
        slope, offset, low, high = self._log_scale
        return (_ln(values.at_least(_SMALLEST)) * slope + offset).at_least(low).at_most(high)

    def _write(self, values: Array, width: int, address: Value, done: Value, count: Value) -> None:
        """Copies the first `count` lanes of `width` vectors to [frames, width] at `address`, after `done` frames."""
        program, stride = self._program, math.ceil(width / LANES) * LANES
        for band in program.range(0, width, LANES):
            bands, by_frame = values.starting_at(band), self._by_frame.starting_at(band)
            for lane, vector in enumerate(transposed([bands[i] for i in range(LANES)])):
                by_frame.starting_at(lane * stride, FLOATS)[0] = vector
        out = program.array(address, FLOAT)
        for frame in program.range(0, count):
            self._by_frame.starting_at(frame * stride).copy_floats_to(out.starting_at((done + frame) * width), width)

    def _apply_whisper_floor(self, values: Array, size: Value) -> None:
        """Raises `size` values to the floor that follows from their maximum."""
        in_vectors = size & -LANES
        parts = (0, in_vectors, LANES, FLOATS), (in_vectors, size, 1, FLOAT)
        highest = self._scratch(1)
        highest[0] = -math.inf
        for start, stop, step, kind in parts:
            for i in self._program.range(start, stop, step):
                highest[0] = highest[0].at_least(values.starting_at(i, kind)[0])
        lanes = highest.starting_at(0, FLOAT)
        floor = functools.reduce(Value.at_least, [lanes[lane] for lane in range(LANES)]) - WHISPER_RANGE
        for start, stop, step, kind in parts:
            for i in self._program.range(start, stop, step):
                part = values.starting_at(i, kind)
                part[0] = part[0].at_least(floor)


def _mirrored(n: Value, length: Value, repeat_edge: bool) -> Value:
    """The index within a signal that position `n` shows, if the signal is mirrored at both ends over and over."""
    period = 2 * length if repeat_edge else (2 * length - 2).at_least(1)
    phase = (n < 0).where(-n - int(repeat_edge), n) % period
    return (phase < length).where(phase, period - phase - int(repeat_edge))


def _ln(x: Value) -> Value:
    """The natural logarithm of normal, positive floats, to float32's precision. Infinity counts as 2¹²⁸."""
    # x = 2^exponent · mantissa, with the mantissa between √½ and √2, where the series of 2 artanh converges fast.
    root_half, one = (int(np.float32(value).view(np.int32)) for value in (math.sqrt(0.5), 1))
    bits = x.view(INT32S) + (one - root_half)
    exponent = ((bits >> 23) - 127).to_floats()
    mantissa = ((bits & (1 << 23) - 1) + root_half).view(FLOATS)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    return exponent * math.log(2) + ratio * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


def _hashed(bits: Value) -> Value:
    """MurmurHash3's 32-bit finaliser."""
    bits = (bits ^ bits >> 16) * 0x85EBCA6B
    bits = (bits ^ bits >> 13) * 0xC2B2AE35
    return bits ^ bits >> 16


def _bell_shaped(bits: Value) -> Value:
    """Nearly Gaussian, with mean 0 and variance 1: the sum of four random bytes."""
    total = (bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24)
    return (total - 2 * 255).to_floats() * (1 / math.sqrt(4 * (256**2 - 1) / 12))
