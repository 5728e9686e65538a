"""`Gain`: a random change of level."""

from dataclasses import dataclass

import numpy as np

from tfaudio_input.transforms.base import Transform
from tfaudio_input.transforms.rows import Rows


@dataclass
class Gain(Transform):
    """Scales each training waveform by a random gain. Nothing is clipped.

    Args:
        db: The range that the gain is drawn from, uniformly, in decibels. One number is a fixed gain.
        p: The chance that a row is changed.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import HParams, SpeakerDataSet, convert
        >>> from tfaudio_input.transforms import Gain
        >>> hp = HParams.load("speaker", batch_size=4, min_chunk_seconds=1, max_chunk_seconds=1)
        >>> _ = convert("EmoDB", "voices", hp)
        >>> plain, _ = next(SpeakerDataSet(hp, "voices").generator("train"))
        >>> quieter, _ = next(SpeakerDataSet(hp, "voices", transforms=[Gain(db=-20)]).generator("train"))
        >>> np.allclose(quieter, plain / 10)
        True
    """

    db: tuple[float, float] = (-6, 6)
    p: float = 1.0
    keeps_finite = True

    def __post_init__(self) -> None:
        self.check_range("db", -120, 120)
        self.check_number("p", 0, 1)

    def apply(self, rows: Rows) -> None:
        for samples, db in zip(rows, rows.uniform("db", *self.db).tolist(), strict=True):
            samples *= np.float32(10 ** (db / 20))
