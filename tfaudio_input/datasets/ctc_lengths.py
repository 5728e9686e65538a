"""How many outputs a CTC model gives for an input of each length."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xxhash
from numpy.typing import ArrayLike

from tfaudio_input.errors import SettingsError

_REMEDY = "Give a function that turns an array of lengths into whole numbers, such as lambda n: (n - 3) // 4."


@dataclass(frozen=True, eq=False)
class CTCLengths:
    """A table stands in for the user's function, since a lambda would stop the dataset from being pickled.

    Attributes:
        table: [2, n], each length that a row or a batch can have, rising, and the model's outputs for it.
        subsampling: The frames per output, unless a function gave the table.
    """

    table: np.ndarray
    subsampling: int | None = None

    @property
    def fingerprint(self) -> str:
        return xxhash.xxh3_64_hexdigest(self.table.data)

    def of(self, lengths: ArrayLike) -> np.ndarray:
        """int32, from the table. A length that it lacks counts as the next shorter one."""
        known, outputs = self.table
        return outputs[known.searchsorted(lengths, "right") - 1].astype(np.int32)

    def checked(self, lengths: ArrayLike) -> np.ndarray:
        """int32, for lengths that may be no record's. It refuses those whose outputs aren't known."""
        if self.subsampling:
            return (np.asarray(lengths) // self.subsampling).astype(np.int32)
        if (unknown := np.setdiff1d(lengths, self.table[0])).size:
            raise SettingsError(
                f"No record has the length {unknown[0]}, so the dataset doesn't know the model's outputs for it. "
                "For other audio, call the function that you gave as output_lengths=."
            )
        return self.of(lengths)


def ctc_lengths_of(
    lengths: np.ndarray, subsampling: int | None, function: Callable[[np.ndarray], ArrayLike] | None
) -> CTCLengths | None:
    """The outputs for these lengths, by `function` or else by `subsampling`. None without either."""
    if function is None and subsampling is None:
        return None
    lengths = np.unique(lengths).astype(np.int64)
    if function is None:
        return CTCLengths(np.stack([lengths, lengths // (subsampling or 1)]), subsampling)
    try:
        outputs = np.asarray(function(lengths.copy()))
    except (TypeError, ValueError) as error:  # As from max, int or math.ceil, which take single numbers.
        raise SettingsError(f"output_lengths failed on an array with {error!r}. {_REMEDY}") from error
    if outputs.shape != lengths.shape or outputs.dtype.kind not in "iu" or (np.diff(outputs) < 0).any():
        raise SettingsError(f"output_lengths gave {outputs.tolist()!r:.60} for {lengths.tolist()!r:.60}. {_REMEDY}")
    return CTCLengths(np.stack([lengths, np.maximum(outputs, 0)]))
