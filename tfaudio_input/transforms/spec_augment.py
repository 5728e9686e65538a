"""`SpecAugment`: masks over bands and over frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tfaudio_input.records.schema import is_audio_field
from tfaudio_input.transforms.base import Context, Transform
from tfaudio_input.transforms.compiled import compiled
from tfaudio_input.transforms.rows import Rows

MAX_MASKS = 1000


@dataclass
class SpecAugment(Transform):
    """Masks random stretches of bands and of frames in training features, by filling them with the row's mean.

    Each mask's width is drawn uniformly from 0 to the given one, and it lies wholly within the real frames.

    Args:
        freq_masks, time_masks: How many of each.
        freq_width, time_width: The widest mask, in bands or frames. Under 1, it is a share of the real ones.
        p: The chance that a row is changed.

    Example:
        >>> from tfaudio_input import HParams, TFDataSet
        >>> from tfaudio_input.transforms import SpecAugment
        >>> masks = SpecAugment(freq_masks=1, freq_width=27, time_masks=0)
        >>> batch = next(TFDataSet(HParams.load("records", batch_size=4), "records", transforms=[masks]).batches())
        >>> is_masked = (batch["mel_inputs"] != batch["mel_targets"]).any(axis=1)  # [batch, bands]
        >>> 0 < int(is_masked.sum(axis=1).max()) <= 27
        True
    """

    freq_masks: int = 2
    freq_width: float = 27
    time_masks: int = 2
    time_width: float = 0.05
    p: float = 1.0
    to = "features"
    keeps_finite = True

    def __post_init__(self) -> None:
        for axis in ("freq", "time"):
            self.check_number(f"{axis}_masks", 0, MAX_MASKS, whole=True)
            self.check_number(f"{axis}_width", 0)
        self.check_number("p", 0, 1)

    def open(self, context: Context) -> Self:
        if any(map(is_audio_field, context.features)):
            raise self.refuse("it masks spectrograms, and these batches hold waveforms. Set features=mel.")
        return self

    def apply(self, rows: Rows) -> None:
        features = rows.by_layer
        bands = _masks(rows, "freq", self.freq_masks, self.freq_width, np.full(len(rows), features.shape[3]))
        frames = _masks(rows, "time", self.time_masks, self.time_width, rows.lengths[rows.chosen])
        _fill(features, rows.lengths, rows.chosen, bands, frames)


def _masks(rows: Rows, axis: str, count: int, width: float, sizes: np.ndarray) -> np.ndarray:
    """[rows, count, 2] the start and end of each mask along an axis of the given sizes."""
    sizes = sizes[:, None]
    widest = np.floor(sizes * width + 1e-9 if width < 1 else np.minimum(sizes, width))
    widths = np.floor(rows.uniform(f"{axis} width", count=count) * (widest + 1))
    starts = np.floor(rows.uniform(f"{axis} start", count=count) * (sizes - widths + 1))
    return np.stack([starts, starts + widths], axis=2).astype(np.int64)


@compiled(any_order=True)
def _fill(features: np.ndarray, lengths: np.ndarray, rows: np.ndarray, bands: np.ndarray, frames: np.ndarray) -> None:
    for number, row in enumerate(rows):
        for layer in range(features.shape[1] if lengths[row] else 0):
            real = features[row, layer, : lengths[row]]
            flat, total = real.reshape(-1), 0.0
            for index in range(len(flat)):
                total += flat[index]
            mean = np.float32(total / len(flat))
            for mask in bands[number]:
                for frame in real:
                    frame[mask[0] : mask[1]] = mean
            for mask in frames[number]:
                flat[mask[0] * real.shape[1] : mask[1] * real.shape[1]] = mean
