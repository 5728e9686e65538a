"""A few seconds of one record or training row, as a picture and as sound."""

import io
from typing import Literal, NamedTuple

import numpy as np
import soundfile
import soxr
from PIL import Image

from tfaudio_input.datasets.base import DataSet
from tfaudio_input.features import griffin_lim, spectrograms
from tfaudio_input.records.schema import LINEAR, MEL, WAVEFORM
from tfaudio_input.report.recipe import BeforeAndAfter
from tfaudio_input.report.record_facts import RecordFacts
from tfaudio_input.settings import HParams

MAX_SECONDS = 12
MAX_RATE = 24000
PICTURE_SIZE = (640, 128)  # At most.
_MAX_VALUES = 1 << 22  # Frames × n_fft, which is what Griffin-Lim's time goes with.
_ITERATIONS = 16
_SHOWN_DB = 80
_KINDS: dict[str, Literal["mel", "linear"]] = {MEL: "mel", LINEAR: "linear"}
_COLOURS = np.array([(8, 8, 30), (58, 22, 104), (148, 42, 112), (228, 88, 74), (252, 172, 84), (253, 248, 200)])


class Clip(NamedTuple):
    png: bytes
    flac: bytes | None
    source: str  # How they were made, in words.


def clip_of(records: RecordFacts, row: int) -> Clip | None:
    """The whole record, or the middle of a long one. None if it holds neither audio nor a spectrogram."""
    hp = records.made_with
    held = [name for name in (*records.audio, *records.spectrograms) if records.store.has(name)[row]]
    audio = [WAVEFORM] if WAVEFORM in held else [name for name in held if name in records.audio]
    stored = [name for name in held if name in records.spectrograms]
    frames = _most_frames(hp)
    if audio:
        parts = [_middle(records, name, row, MAX_SECONDS * hp.sample_rate) for name in audio]
        waveform = np.sum([_mono(part)[: min(map(len, parts))] for part in parts], axis=0)
        source = "stored audio" if audio == [WAVEFORM] else "mix of the stems"
    elif stored:
        frames = min(frames, _MAX_VALUES // hp.n_fft)
        spectrogram = _middle(records, stored[-1], row, frames)
        if not _is_invertible(stored[-1], hp):
            return Clip(_png(spectrogram), None, "cepstra, which can't be played")
        waveform = _rebuilt(spectrogram, stored[-1], hp)
        source = f"Griffin-Lim from {_KINDS[stored[-1]]}"
    else:
        return None
    if len(waveform) / hp.sample_rate < records.seconds[row] - 0.5:
        source += f", the middle {len(waveform) / hp.sample_rate:.0f} s"
    picture = _logarithmic(_middle(records, stored[0], row, frames), hp) if stored else _mel_of(waveform, hp)
    return Clip(_png(picture), _flac(waveform, hp.sample_rate), source)


def clips_of_comparison(data: DataSet, comparison: BeforeAndAfter) -> tuple[Clip, Clip]:
    """The start of a row before and after the transforms. The colours share a scale, unless the features don't."""
    hp, field = data.hp, comparison.field
    pictures, sounds, sources = [], [], []
    for served in (comparison.before, comparison.after):
        waveform = None if served.waveform is None else _mono(served.waveform[: MAX_SECONDS * hp.sample_rate])
        sounds.append(waveform)
        if served.features is not None:
            frames = np.nan_to_num(served.features[: _most_frames(hp)], posinf=0, neginf=0)
            pictures.append(_logarithmic(frames, hp) if field in _KINDS else frames)
            sources.append(f"{len(served.features):,} frames")
        elif waveform is not None and served.waveform is not None:
            pictures.append(_mel_of(waveform, hp))
            sources.append(f"{len(served.waveform):,} samples")
    if sounds[0] is None and comparison.before.features is not None and _is_invertible(field, hp):
        frames = comparison.before.features[: min(_most_frames(hp), _MAX_VALUES // hp.n_fft)]
        sounds[0] = _rebuilt(frames, field, hp)
        sources[0] += ", played by Griffin-Lim"
    is_rescaled = bool(data.transforms.of("features", training=False))
    limits = None if is_rescaled else (min(map(np.min, pictures)), max(map(np.max, pictures)))
    before, after = (
        Clip(_png(picture, limits), None if sound is None else _flac(sound, hp.sample_rate), source)
        for picture, sound, source in zip(pictures, sounds, sources, strict=True)
    )
    return before, after


def _most_frames(hp: HParams) -> int:
    return max(MAX_SECONDS * hp.sample_rate // hp.hop_length, 1)


def _mono(waveform: np.ndarray) -> np.ndarray:
    return waveform.reshape(len(waveform), -1).mean(axis=1)


def _is_invertible(name: str, hp: HParams) -> bool:
    return name == LINEAR or (name == MEL and not hp.num_cepstra)


def _rebuilt(spectrogram: np.ndarray, name: str, hp: HParams) -> np.ndarray:
    return np.nan_to_num(griffin_lim(spectrogram, hp, _KINDS[name], _ITERATIONS))


def _logarithmic(spectrogram: np.ndarray, hp: HParams) -> np.ndarray:
    """Uncompressed values in decibels, since only their peaks would show. Normalised ones have no logarithm."""
    if hp.compression != "none" or spectrogram.min() < 0:
        return spectrogram
    decibels = (10 if hp.spectrum == "power" else 20) * np.log10(spectrogram.clip(1e-20))
    return decibels.clip(decibels.max() - _SHOWN_DB)


def _middle(records: RecordFacts, name: str, row: int, most: int) -> np.ndarray:
    rows = np.array([row])
    length = records.store.lengths(name, rows)
    count = min(int(length[0]), most)
    stored = next(records.reader.stretches(name, rows, (length - count) // 2, count))
    return np.nan_to_num(records.store.schema[name].decode(stored.copy()), posinf=0, neginf=0)


def _mel_of(waveform: np.ndarray, made_with: HParams) -> np.ndarray:
    waveform, rate = _playable(waveform, made_with.sample_rate)
    window = rate // 32
    hp = HParams(store=["mel"], sample_rate=rate, n_fft=1024, win_length=window, hop_length=window // 4, peak=None)
    return spectrograms(np.pad(waveform, (0, max(window - len(waveform), 0))), hp)[MEL]


def _png(spectrogram: np.ndarray, limits: tuple[float, float] | None = None) -> bytes:
    """Time runs right and frequency up. `limits` are the darkest and the brightest value."""
    low, high = limits or (spectrogram.min(), spectrogram.max())
    shades = (spectrogram - low) / (high - low or 1)
    image = Image.fromarray((shades.T[::-1] * 255).astype(np.uint8))
    image = image.resize((min(image.width, PICTURE_SIZE[0]), min(image.height, PICTURE_SIZE[1])))
    stops = np.linspace(0, 255, len(_COLOURS))
    palette = np.stack([np.interp(np.arange(256), stops, channel) for channel in _COLOURS.T], axis=1)
    image.putpalette(palette.astype(np.uint8).tobytes())
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def _playable(waveform: np.ndarray, rate: int) -> tuple[np.ndarray, int]:
    """Within ±1, and at `MAX_RATE` or less."""
    waveform = waveform / max(np.abs(waveform).max(), 1)
    if rate <= MAX_RATE:
        return waveform, rate
    return soxr.resample(waveform, rate, MAX_RATE).clip(-1, 1), MAX_RATE


def _flac(waveform: np.ndarray, rate: int) -> bytes:
    waveform, rate = _playable(waveform, rate)
    file = io.BytesIO()
    soundfile.write(file, waveform, rate, format="FLAC", subtype="PCM_16")
    return file.getvalue()
