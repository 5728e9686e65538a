"""Checks that a job's batches are what it declares."""

from collections.abc import Mapping

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError


def check_batch(job: str, batch: Batch, outputs: Mapping[str, Output], rows: int) -> None:
    """Raises unless each key of `outputs` is an array of `rows` rows, with the dtype and the shape given there."""
    for key, (dtype, row_shape) in outputs.items():
        given, shape = batch.get(key), (rows, *row_shape)
        if not isinstance(given, np.ndarray):
            problem = f"gave no {key!r}" if given is None else f"gave {key!r} as a {type(given).__name__}"
        elif not (_has_dtype(given, dtype) and _has_shape(given, shape)):
            problem = f"gave {key!r} as {given.dtype} {given.shape}"
        else:
            continue
        raise SettingsError(
            f"{job}.assemble {problem}, but its `outputs` asks for a NumPy array of {dtype} {shape} for this batch. "
            "Make them agree."
        )


def _has_dtype(array: np.ndarray, dtype: str) -> bool:
    return array.dtype.kind in "OSU" if dtype == "string" else array.dtype == dtype


def _has_shape(array: np.ndarray, shape: tuple[int | None, ...]) -> bool:
    return array.ndim == len(shape) and all(size in (None, own) for size, own in zip(shape, array.shape, strict=True))
