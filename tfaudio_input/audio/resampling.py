"""Brings audio to the wanted rate and channels, with the values that `librosa.load` gives."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from tfaudio_input.audio.channels import mixed_down


def mixed_and_resampled(blocks: Iterable[np.ndarray], rate: int, new_rate: int, channels: int) -> Iterator[np.ndarray]:
    """Blocks of [samples, any channels] at `rate` to blocks at `new_rate`: [samples] if mono, else [samples, 2]."""
    mixed = (mixed_down(block, channels) for block in blocks)
    for block in mixed if rate == new_rate else _resampled(mixed, rate, new_rate):
        yield np.stack([block, block], axis=1) if block.ndim < channels else block


def _resampled(blocks: Iterator[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    """soxr's HQ filter. N samples become ceil(N · new_rate / rate), by cutting or by a zero at the end."""
    block = next(blocks)
    stream = soxr.ResampleStream(rate, new_rate, block.shape[1] if block.ndim > 1 else 1, quality="HQ")
    taken = given = 0
    for following in blocks:
        resampled = stream.resample_chunk(block)
        taken, given, block = taken + len(block), given + len(resampled), following
        yield resampled
    wanted = math.ceil((taken + len(block)) * (new_rate / rate)) - given
    yield lengthened(stream.resample_chunk(block, last=True)[:wanted], wanted)


def lengthened(samples: np.ndarray, length: int) -> np.ndarray:
    """`samples`, followed by zeros up to `length`."""
    if len(samples) == length:
        return samples
    return np.concatenate([samples, np.zeros((length - len(samples), *samples.shape[1:]), samples.dtype)])
