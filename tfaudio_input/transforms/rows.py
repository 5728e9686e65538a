"""`Rows`: the part of a batch that a transform works on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tfaudio_input.batch.assembly import Assembler
from tfaudio_input.plan import randomness


class Resampling(NamedTuple):
    """What `Speed` is to make of each row of the array. All are [batch].

    Attributes:
        speeds: Positions among its factors.
        origins: The input sample at which the part that is served begins.
        leads: The output samples that come before that one.
        lengths: All the output samples.
        served: Those of them that are served.
    """

    speeds: np.ndarray
    origins: np.ndarray
    leads: np.ndarray
    lengths: np.ndarray
    served: np.ndarray


@dataclass(frozen=True)
class Rows:
    """What a transform's `apply` gets: some rows of a batch, to change in place. The dataset makes it.

    Iterating gives each chosen row without its padding, as a float32 view, and `len` counts them. That and `uniform`
    are all that most transforms need. The attributes are for one that works on the whole batch at once.

    Attributes:
        name: The field, such as "waveform" or "mel_targets".
        array: float32 [batch, samples], [batch, samples, channels], [batch, frames, bands] or
            [batch, layers, frames, bands].
        lengths: [batch] the real samples or frames.
        keys: [batch] uint64. A row's random draws depend on its key alone, so they are the same on any rank and after
            any resume.
        chosen: The positions in `array` of the rows to change.
        served: [batch, 2] the start and end of what the model gets. A crop has some audio around that, for the filters
            and the spectrogram's edges.
        assembler, resampling: For the built-in transforms: the open files and buffers, and what `Speed` is to do.

    Example:
        >>> from tfaudio_input import HParams, TFDataSet
        >>> from tfaudio_input.transforms import Transform
        >>> class Keep(Transform):  # It keeps what it gets, only so that we can look at it.
        ...     to = "features"
        ...
        ...     def apply(self, rows):
        ...         kept.append(rows)
        >>> kept = []
        >>> data = TFDataSet(HParams.load("records", batch_size=4), "records", transforms=[Keep()])
        >>> _ = next(data.batches("train"))
        >>> rows = kept[0]
        >>> rows.name, [len(mel) for mel in rows] == rows.lengths.tolist()
        ('mel_targets', True)
    """

    name: str
    array: np.ndarray
    lengths: np.ndarray
    keys: np.ndarray
    chosen: np.ndarray
    served: np.ndarray
    assembler: Assembler
    resampling: Resampling | None = None

    def __len__(self) -> int:
        return len(self.chosen)

    def __iter__(self) -> Iterator[np.ndarray]:
        for row, length in zip(self.chosen.tolist(), self.lengths[self.chosen].tolist(), strict=True):
            yield self.array[row, :, :length] if self.array.ndim == 4 else self.array[row, :length]

    def draw_keys(self, purpose: str) -> np.ndarray:
        """A uint64 for each chosen row, to seed a generator with. Each `purpose`, which is any name, gets others.

        Example:
            >>> import numpy as np
            >>> len([np.random.default_rng(key) for key in rows.draw_keys("noise")])
            4
        """
        return randomness.hashed(self.keys[self.chosen], randomness.key(purpose))

    def uniform(self, purpose: str, low: float = 0.0, high: float = 1.0, count: int | None = None) -> np.ndarray:
        """Uniform random numbers for the chosen rows, in the order in which iterating gives those.

        Args:
            purpose: A name for the draw. The same name gives the same numbers, so give each draw its own.
            low, high: The range, which doesn't include `high`.
            count: How many numbers each row gets, if not one.

        Returns:
            float64 [rows], or [rows, count].

        Example:
            >>> rows.uniform("shift", -0.1, 0.1).shape, rows.uniform("places", count=3).shape
            ((4,), (4, 3))
        """
        keys = self.draw_keys(purpose)
        bits = keys if count is None else randomness.hashed(np.arange(count), keys[:, None])
        return low + (high - low) * randomness.as_uniform(bits)

    def only(self, mask: np.ndarray) -> "Rows":
        """The `Rows` that a bool `mask` picks among the chosen ones.

        Example:
            >>> len(rows.only(np.array([True, False, True, False])))
            2
        """
        return replace(self, chosen=self.chosen[mask])

    def rekeyed(self, keys: np.ndarray, *purpose: int | str) -> "Rows":
        """The same rows, with draws of their own that follow from `keys`."""
        return replace(self, keys=randomness.hashed(keys, randomness.key(*purpose)))

    @property
    def by_channel(self) -> np.ndarray:
        """Waveforms as a view of shape [batch, samples, channels]."""
        return self.array[:, :, None] if self.array.ndim == 2 else self.array

    @property
    def by_layer(self) -> np.ndarray:
        """Features as a view of shape [batch, layers, frames, bands]. A waveform has one band."""
        if self.array.ndim == 4:
            return self.array
        return self.by_channel[:, None]
