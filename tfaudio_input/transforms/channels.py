"""Two changes that leave a source as it sounds: its sign, and the order of its channels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tfaudio_input.records.schema import is_audio_field
from tfaudio_input.transforms.base import Context, Transform
from tfaudio_input.transforms.rows import Rows


@dataclass
class FlipSign(Transform):
    """Negates training waveforms, which doesn't change how they sound.

    Args:
        p: The chance that a row is changed.

    Example:
        >>> from tfaudio_input import HParams, SpeakerDataSet, convert
        >>> from tfaudio_input.transforms import FlipSign
        >>> hp = HParams.load("speaker", batch_size=4, min_chunk_seconds=1, max_chunk_seconds=1)
        >>> _ = convert("EmoDB", "voices", hp)
        >>> plain, _ = next(SpeakerDataSet(hp, "voices").generator("train"))
        >>> flipped, _ = next(SpeakerDataSet(hp, "voices", transforms=[FlipSign(p=1)]).generator("train"))
        >>> bool((flipped == -plain).all())
        True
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
    """Swaps left and right in stereo training waveforms. A dataset of mono records refuses it.

    Args:
        p: The chance that a row is changed.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import HParams, SeparationDataSet, write_records
        >>> from tfaudio_input.transforms import SwapChannels
        >>> hp = HParams.load("separation", sources={}, mix_audio={}, segment_seconds=1, batch_size=2, valid_fraction=0)
        >>> _ = write_records([{"stem_vocals": np.tile([0.5, 0.0], (100_000, 1))}], "songs", hp)
        >>> batch = next(SeparationDataSet(hp, "songs", transforms=[SwapChannels(p=1)]).batches("train"))
        >>> batch["vocals"][0, 0].tolist()
        [0.0, 0.5]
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
