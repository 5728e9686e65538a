"""`BandLimit`: the narrow band of a telephone, or of any lower sample rate."""

import copy
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from tfaudio_input.transforms import polyphase
from tfaudio_input.transforms.base import Context, Transform
from tfaudio_input.transforms.rows import Rows


@dataclass
class BandLimit(Transform):
    """Makes training waveforms sound as if they were recorded at a lower sample rate, as over a telephone.

    It lowers all above half of `rate` by at least 60 dB. The length and the sample rate stay as they are.

    Args:
        rate: The lower sample rate, in Hz. It must be under the dataset's.
        p: The chance that a row is changed.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import HParams, SpeakerDataSet, convert
        >>> from tfaudio_input.transforms import BandLimit
        >>> hp = HParams.load("speaker", batch_size=4, min_chunk_seconds=1, max_chunk_seconds=1)
        >>> _ = convert("EmoDB", "voices", hp)
        >>> chunks, _ = next(SpeakerDataSet(hp, "voices", transforms=[BandLimit(rate=8000)]).generator("train"))
        >>> spectrum = np.abs(np.fft.rfft(chunks * np.hanning(16000)))  # A bin per Hz.
        >>> bool(spectrum[:, 4000:].max() < spectrum.max() / 10_000)
        True
    """

    rate: int = 8000
    p: float = 1.0
    _cutoff = 1.0  # Of the Nyquist frequency, once it is opened.
    keeps_finite = True

    def __post_init__(self) -> None:
        self.check_number("rate", 100)
        self.check_number("p", 0, 1)

    def open(self, context: Context) -> Self:
        if self.rate >= context.hp.sample_rate:
            raise self.refuse(f"rate={self.rate} removes nothing at sample_rate={context.hp.sample_rate}. Lower it.")
        opened = copy.copy(self)
        opened._cutoff = self.rate / context.hp.sample_rate
        return opened

    def apply(self, rows: Rows) -> None:
        samples, from_start = rows.by_channel, np.zeros(len(rows.array), np.int64)
        polyphase.resample(
            samples, rows.lengths, samples, rows.lengths, rows.chosen, Fraction(1), self._cutoff, from_start
        )
