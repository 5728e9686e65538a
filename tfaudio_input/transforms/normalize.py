"""`Normalize`: features with a mean of 0 in each bin, and a deviation of 1 if asked."""

import copy
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from tfaudio_input.transforms.base import Context, Statistics, Transform
from tfaudio_input.transforms.compiled import compiled
from tfaudio_input.transforms.rows import Rows

MIN_DEVIATION = 1e-5  # A bin that never changes is not blown up.


@dataclass
class Normalize(Transform):
    """Subtracts each bin's mean from the features, in every split. The padding stays as it is.

    Args:
        over: Where the mean comes from: "utterance" takes each row's own real frames, and "training"
            `data.statistics()`.
        variance: Divide by the standard deviation too.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import HParams, TFDataSet
        >>> from tfaudio_input.transforms import Normalize
        >>> data = TFDataSet(HParams.load("records", batch_size=4), "records", transforms=[Normalize(variance=True)])
        >>> batch = next(data.batches("valid"))
        >>> mel = batch["mel_targets"][0, : batch["spec_lengths"][0]]
        >>> np.allclose(mel.mean(axis=0), 0, atol=1e-4), np.allclose(mel.std(axis=0), 1, atol=1e-4)
        (True, True)
    """

    over: Literal["utterance", "training"] = "utterance"
    variance: bool = False
    to = "features"
    training_only = False
    keeps_finite = True

    def __post_init__(self) -> None:
        if self.over not in ("utterance", "training"):
            raise self.refuse(f"over={self.over!r} is not valid. Give 'utterance' or 'training'.")
        self.check_flag("variance")
        self._statistics: dict[str, Statistics] = {}

    def open(self, context: Context) -> Self:
        opened = copy.copy(self)
        if self.over == "training":
            opened._statistics = {name: context.statistics(name) for name in context.features}
        return opened

    def apply(self, rows: Rows) -> None:
        features = rows.by_layer
        if self.over == "utterance":
            _normalize_each(features, rows.lengths, rows.chosen, bool(self.variance))
            return
        mean, std = (values.reshape(features.shape[1], -1) for values in self._statistics[rows.name])
        scale = 1 / np.maximum(std, np.float32(MIN_DEVIATION)) if self.variance else np.ones_like(std)
        _normalize_all(features, rows.lengths, rows.chosen, mean, scale)


@compiled()
def _normalize_each(features: np.ndarray, lengths: np.ndarray, rows: np.ndarray, variance: bool) -> None:
    bins = features.shape[3]
    sums, mean, scale = np.empty(bins), np.empty(bins, np.float32), np.ones(bins, np.float32)
    for row in rows:
        for layer in range(features.shape[1] if lengths[row] else 0):
            frames = features[row, layer, : lengths[row]]
            sums[:] = 0
            for frame in frames:
                for index in range(bins):
                    sums[index] += frame[index]
            for index in range(bins):
                mean[index] = sums[index] / len(frames)
            if variance:
                sums[:] = 0
                for frame in frames:
                    for index in range(bins):
                        sums[index] += (frame[index] - mean[index]) ** 2
                for index in range(bins):
                    scale[index] = 1 / max(np.sqrt(sums[index] / len(frames)), MIN_DEVIATION)
            _shift_and_scale(frames, mean, scale)


@compiled()
def _normalize_all(
    features: np.ndarray, lengths: np.ndarray, rows: np.ndarray, mean: np.ndarray, scale: np.ndarray
) -> None:
    for row in rows:
        for layer in range(features.shape[1]):
            _shift_and_scale(features[row, layer, : lengths[row]], mean[layer], scale[layer])


@compiled()
def _shift_and_scale(frames: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> None:
    for frame in frames:
        for index in range(len(frame)):
            frame[index] = (frame[index] - mean[index]) * scale[index]
