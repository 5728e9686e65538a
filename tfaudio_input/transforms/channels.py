"""Two changes that leave a source as it sounds: its sign, and its sides."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tfaudio_input.records.schema import is_audio_field
from tfaudio_input.transforms.base import Context, Transform
from tfaudio_input.transforms.rows import Rows


@dataclass
class FlipSign(Transform):
    """Negates each waveform with the chance `p`.

    Example:
        >>> FlipSign(p=0.5)
    """

    p: float = 0.5
    keeps_finite = True

    def __post_init__(self) -> None:
        self.check_number("p", 0, 1)

    def apply(self, rows: Rows) -> None:
        for samples in rows:
            np.negative(samples, out=samples)


@dataclass
class SwapChannels(Transform):
    """Swaps left and right in each stereo waveform with the chance `p`.

    Example:
        >>> SwapChannels(p=0.5)
    """

    p: float = 0.5
    keeps_finite = True

    def __post_init__(self) -> None:
        self.check_number("p", 0, 1)

    def open(self, context: Context) -> Self:
        if not any(is_audio_field(name) and field.shape[1:] == (2,) for name, field in context.store.schema.items()):
            raise self.refuse(f"{context.store.url} is mono. Leave it out, or convert with --channels=2.")
        return self

    def apply(self, rows: Rows) -> None:
        for samples in rows:
            left = samples[:, 0].copy()
            samples[:, 0] = samples[:, 1]
            samples[:, 1] = left
