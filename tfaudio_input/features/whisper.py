"""The mel that Whisper makes of a clip, which it first pads with zeros to 30 s.

That differs from the clip's own mel in the last frame, in the few after it, and so perhaps in the maximum that sets the
floor. A record keeps the difference beside its mel, as its end frames: `len(mel) + added_frames` frames count in all,
of which the end frames are the last. The very last lies at the floor, as does everything after it.
"""

import numpy as np

from tfaudio_input.audio.channels import mono
from tfaudio_input.features.compression import WHISPER_RANGE
from tfaudio_input.features.spectrogram import MEL, Spectrograms
from tfaudio_input.longarray import LongArray
from tfaudio_input.settings import HParams

WHISPER_SECONDS = 30
END_FRAMES = f"{MEL}/end"  # Stored as a float32 vector, frame after frame.


def added_frames(hp: HParams) -> int:
    """Those past a clip's own whose windows may still reach into it, and one more."""
    return -(-hp.n_fft // hp.hop_length) + 1


def padded_lengths(hp: HParams, samples: np.ndarray) -> np.ndarray:
    """The fewest samples, zeros included, that give every frame of a clip that isn't silent."""
    return np.minimum(samples + (added_frames(hp) - 1) * hp.hop_length, WHISPER_SECONDS * hp.sample_rate)


def end_frames(hp: HParams, maker: Spectrograms, waveform: LongArray, gain: float, mel: LongArray) -> np.ndarray | None:
    """What to store under `END_FRAMES` beside `mel`, which is `maker`'s of the waveform times `gain`.

    None for other compressions, and for a clip that is too long for Whisper.
    """
    samples, framing = len(waveform), maker.framing
    if hp.compression != "whisper" or samples > WHISPER_SECONDS * hp.sample_rate:
        return None
    padded = np.zeros(padded_lengths(hp, np.array(samples)), np.float32)
    padded[:samples] = mono(waveform[:])
    total = maker.frame_counts(len(padded))
    first = min(max((samples + framing.lead - framing.length) // framing.hop + 1, 0), len(mel))  # To meet the padding.
    end = maker.of_run(padded, first, total - first, gain)[MEL]
    highest = max(mel[:first].max(initial=-np.inf), end.max(initial=-np.inf))
    if mel[first:].max(initial=-np.inf) > highest:  # The clip's own floor is too high, and hides what Whisper keeps.
        first, end = 0, maker.of_run(padded, 0, total, gain)[MEL]
        highest = end.max()
    frames = np.full((len(mel) + added_frames(hp) - first, end.shape[1]), floor_under(hp, highest), np.float32)
    np.maximum(end, frames[: len(end)], out=frames[: len(end)])
    return frames.reshape(-1)


def floor_under(hp: HParams, highest: np.float32) -> np.float32:
    """The value of silence in a clip with this maximum."""
    return max(highest - np.float32(WHISPER_RANGE), np.float32(hp.silence))


def add_end_frames(hp: HParams, row: np.ndarray, length: int, stored_end: np.ndarray) -> None:
    """Turns `row` [frames, bands], which begins with the `length` frames of a clip's own mel, into Whisper's."""
    end = stored_end.reshape(-1, row.shape[1])
    first, floor = length + added_frames(hp) - len(end), end[-1, 0]
    if floor_under(hp, end.max()) >= floor:  # The maximum is among the end frames, so the clip's own floor is lower.
        np.maximum(row[:first], floor, out=row[:first])
    row[first : first + len(end)] = end[: len(row) - first]
    row[first + len(end) :] = floor


def fill_as_whisper(
    hp: HParams,
    maker: Spectrograms,
    waveforms: np.ndarray,
    lengths: np.ndarray,
    out: np.ndarray,
    gains: np.ndarray | None,
    dither_keys: np.ndarray | None,
) -> None:
    """Fills each row of `out` [rows, frames, bands] with the start of Whisper's mel. See `Spectrograms.fill`."""
    totals = padded_lengths(hp, lengths)
    padded = np.empty((1, totals.max()), np.float32)
    for row, (length, total) in enumerate(zip(lengths.tolist(), totals.tolist(), strict=True)):
        padded[0, :length], padded[0, length:total] = waveforms[row, :length], 0
        count = maker.frame_counts(total)
        # Under a shorter padding than Whisper's, the maximum may lie past the row's end.
        mel = out[row, :count] if count <= out.shape[1] else np.empty((count, out.shape[2]), np.float32)
        gain, key = (None if values is None else values[row : row + 1] for values in (gains, dither_keys))
        maker.fill(padded, np.array([total]), {MEL: mel[None]}, np.zeros(1), np.array([count]), gain, key)
        if count > out.shape[1]:
            out[row] = mel[: out.shape[1]]
        out[row, count:] = floor_under(hp, mel.max())
