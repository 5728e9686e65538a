"""Sums stems into sources."""

from collections.abc import Sequence

import numpy as np

from tfaudio_input.batch.widening import sum_samples

_MAX_PARTS_AT_ONCE = 64  # Each is an argument of the compiled loop.


def add_up(stretches: Sequence[np.ndarray], out: np.ndarray) -> np.ndarray:
    """The sum of stored stretches, as float32 in C-contiguous `out`. Sums of int16 samples are exact."""
    samples = [stretch for stretch in stretches if stretch.dtype == np.int16]
    floats = [stretch.reshape(out.shape) for stretch in stretches if stretch.dtype != np.int16]
    if samples:
        sum_samples(samples[:_MAX_PARTS_AT_ONCE], out)
        if rest := samples[_MAX_PARTS_AT_ONCE:]:
            floats.append(add_up(rest, np.empty_like(out)))
    elif len(floats) > 1:
        np.add(floats.pop(0), floats.pop(0), out=out, dtype=np.float32)  # That saves a pass over `out`.
    else:
        out[...] = floats.pop() if floats else 0
    for part in floats:
        out += part
    return out
