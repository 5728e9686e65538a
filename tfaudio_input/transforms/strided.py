"""Copies one channel into or out of interleaved audio, for compiled code."""

import numpy as np

from tfaudio_input.transforms.compiled import compiled


@compiled()
def copy_strided(source: np.ndarray, source_step: int, out: np.ndarray, out_step: int, count: int) -> None:
    if source_step == out_step == 1:  # The compiler vectorises only this loop.
        for index in range(count):
            out[index] = source[index]
    else:
        for index in range(count):
            out[index * out_step] = source[index * source_step]
