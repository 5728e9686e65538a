"""Sums stems into sources."""

from collections.abc import Iterable

import numpy as np

from tfaudio_input.batch.widening import widen


def add_up(stretches: Iterable[np.ndarray], out: np.ndarray) -> np.ndarray:
    """The sum of stored stretches, as float32 in C-contiguous `out`. Sums of int16 samples are exact."""
    is_first = True
    for stretch in stretches:
        if stretch.dtype == np.int16:
            widen(stretch, out, add=not is_first)
        elif is_first:
            out[...] = stretch.reshape(out.shape)
        else:
            out += stretch.reshape(out.shape)
        is_first = False
    if is_first:
        out.fill(0)
    return out
