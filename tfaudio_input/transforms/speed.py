"""`Speed`: resampling that changes tempo and pitch together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

import numpy as np

from tfaudio_input.transforms import polyphase
from tfaudio_input.transforms.base import Transform
from tfaudio_input.transforms.rows import Rows

MIN_FACTOR, MAX_FACTOR = 0.25, 4
_MAX_PHASES = 1000


@dataclass
class Speed(Transform):
    """Plays each training waveform faster or slower, which changes its tempo and its pitch together.

    N samples become round(N / factor). A crop keeps its length, and reads more or less. Aliases are at least 60 dB
    down.

    Args:
        factors: Each from 0.25 to 4. One is drawn for each row, all equally often. Above 1 is faster and higher.
        new_speakers: Count each speaker at each factor but 1 as another speaker, such as "ann@0.9".

    Example:
        >>> from tfaudio_input import HParams, SpeakerDataSet, convert
        >>> from tfaudio_input.transforms import Speed
        >>> hp = HParams.load("speaker", batch_size=4, min_chunk_seconds=1, max_chunk_seconds=1)
        >>> _ = convert("EmoDB", "voices", hp)
        >>> data = SpeakerDataSet(hp, "voices", transforms=[Speed([0.9, 1, 1.1], new_speakers=True)])
        >>> len(data.classes), data.classes[::6]
        (18, ['03', '03@0.9', '03@1.1'])
        >>> next(data.batches("train"))["features"].shape
        (4, 16000)
    """

    factors: Sequence[float] = (0.9, 1, 1.1)
    new_speakers: bool = False
    changes_length = True
    keeps_finite = True

    def __post_init__(self) -> None:
        self.check_flag("new_speakers")
        self.factors = tuple(np.atleast_1d(self.factors).tolist())
        if not self.factors:
            raise self.refuse("factors is empty. Give some, such as [0.9, 1, 1.1].")
        for factor in self.factors:
            self._check_value("factors", factor, MIN_FACTOR, MAX_FACTOR, whole=False)
        if self.new_speakers and 1 not in self.factors:
            raise self.refuse("with new_speakers, the speakers that validate would never train. Add the factor 1.")

    @property
    def margin(self) -> int:
        # The samples on either side of a stretch that its result depends on.
        return polyphase.taps_for(_cutoff(max(self.factors))) // 2 + 1

    def apply(self, rows: Rows) -> Rows:
        plan = rows.resampling
        assert plan is not None  # The assembler plans for any chain that has a Speed.
        shape = (len(rows.array), max(int(plan.lengths.max()), 1), *rows.array.shape[2:])
        served = np.stack([plan.leads, plan.leads + plan.served], axis=1)
        result = replace(
            rows, array=rows.assembler.buffers.array("sped", shape, "float32"), lengths=plan.lengths, served=served
        )
        for number in np.unique(plan.speeds).tolist():
            own, factor = np.flatnonzero(plan.speeds == number), self.factors[number]
            if factor == 1:
                for row, first, length in zip(own, (plan.origins - plan.leads)[own], plan.lengths[own], strict=True):
                    result.array[row, :length] = rows.array[row, first : first + length]
                continue
            step = _as_fraction(factor)
            firsts = plan.origins * step.denominator - plan.leads * step.numerator
            polyphase.resample(
                rows.by_channel, rows.lengths, result.by_channel, plan.lengths, own, step, _cutoff(factor), firsts
            )
        return result


@cache
def _as_fraction(factor: float) -> Fraction:
    return Fraction(factor).limit_denominator(_MAX_PHASES)


def _cutoff(factor: float) -> float:
    return min(1 / factor, 1.0)
