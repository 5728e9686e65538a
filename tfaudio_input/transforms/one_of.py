"""`OneOf`: a choice among transforms, made for each row."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tfaudio_input.transforms.base import Context, Transform, checked_transforms
from tfaudio_input.transforms.rows import Rows


@dataclass
class OneOf(Transform):
    """Gives each training row one of several transforms, which then applies with its own `p`.

    Args:
        transforms: A list, all of waveforms or all of features. Neither `Speed` nor one that acts on every split, as
            `Normalize` does, can be among them.
        weights: How often each is chosen. By default, equally often.
        p: The chance that a row gets any.

    Example:
        >>> from tfaudio_input import HParams, SpeakerDataSet, convert
        >>> from tfaudio_input.transforms import Gain, OneOf
        >>> hp = HParams.load("speaker", batch_size=4, min_chunk_seconds=1, max_chunk_seconds=1)
        >>> _ = convert("EmoDB", "voices", hp)
        >>> either = OneOf([Gain(db=-20), Gain(db=20)])
        >>> plain, _ = next(SpeakerDataSet(hp, "voices").generator("train"))
        >>> changed, _ = next(SpeakerDataSet(hp, "voices", transforms=[either]).generator("train"))
        >>> {round(ratio, 1) for ratio in (changed.std(axis=1) / plain.std(axis=1)).tolist()} <= {0.1, 10.0}
        True
    """

    transforms: Sequence[Transform]
    weights: Sequence[float] | None = None
    p: float = 1.0
    keeps_finite = True

    def __post_init__(self) -> None:
        if isinstance(self.weights, Transform):
            raise self.refuse("give the transforms as one list: OneOf([first, second]).")
        self.transforms = options = checked_transforms(self.transforms)
        self.check_number("p", 0, 1)
        if len({option.to for option in options}) != 1:
            raise self.refuse("give one or more transforms that all act on waveforms, or all on features.")
        for option in options:
            if option.changes_length or not option.training_only:
                cause = "changes lengths" if option.changes_length else "acts on every split"
                raise self.refuse(f"{type(option).__name__} {cause}, so it can't be left to chance. List it by itself.")
        self.to = options[0].to
        self.weights = (1,) * len(options) if self.weights is None else tuple(self.weights)
        for weight in self.weights:
            self._check_value("weights", weight, 0, 1e30, whole=False)
        if len(self.weights) != len(options) or not sum(self.weights):
            raise self.refuse(f"weights={self.weights} must have one for each of {len(options)}, and not all 0.")

    def open(self, context: Context) -> Self:
        opened = copy.copy(self)
        opened.transforms = tuple(option.open(context) for option in self.transforms)
        return opened

    def apply(self, rows: Rows) -> None:
        ends = np.cumsum(self.weights or ())
        choices = ends.searchsorted(rows.uniform("choice", 0, ends[-1]), "right")
        for number, option in enumerate(self.transforms):
            option.run(rows.only(choices == number).rekeyed(rows.keys, number))
