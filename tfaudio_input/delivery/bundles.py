"""Hands many small arrays to TensorFlow as a few, since it spends some microseconds of Python on each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError

MIN_ARRAYS = 3  # Of one dtype. Fewer gain nothing.


class Slot(NamedTuple):
    """One of the arrays that a call into Python gives."""

    key: str
    output: Output
    is_small: bool


class Bundles:
    """Joins the small arrays of each dtype end to end, and parts them again with TensorFlow ops.

    Attributes:
        dtypes: Of what `joined` gives: the other arrays, then the bundles, and then their members' sizes and shapes.
    """

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = slots
        by_dtype: dict[str, list[int]] = {}
        for position, slot in enumerate(slots):
            if slot.is_small:
                by_dtype.setdefault(slot.output.dtype, []).append(position)
        self._members = {dtype: members for dtype, members in by_dtype.items() if len(members) >= MIN_ARRAYS}
        self._bundled = [position for members in self._members.values() for position in members]
        self._single = sorted(set(range(len(slots))).difference(self._bundled))
        self._ranks = [len(slots[position].output.shape) for position in self._bundled]
        names = [slots[position].output.dtype for position in self._single]
        if self._members:
            names += [*self._members, "int64"]
        self.dtypes = [tf.as_dtype(name) for name in names]

    def joined(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Takes one array per slot."""
        result = [arrays[position] for position in self._single]
        if not self._members:
            return result
        sizes: list[int] = []
        shapes: list[int] = []
        for name, members in self._members.items():
            parts = [np.asarray(arrays[position], order="C") for position in members]
            dtype = None if name == "string" else np.dtype(name)
            for position, part in zip(members, parts, strict=True):
                if part.ndim != len(self._slots[position].output.shape) or (dtype is not None and part.dtype != dtype):
                    raise _unlike_declared(self._slots[position], part)
                sizes.append(part.size)
                shapes += part.shape
            if dtype is None:
                result.append(np.concatenate(parts, axis=None, dtype=object))
            else:  # Unlike NumPy, a bytearray keeps the GIL while it joins.
                result.append(np.frombuffer(bytearray().join(parts), dtype))  # type: ignore[arg-type]
        return [*result, np.array(sizes + shapes, np.int64)]

    def parted(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """One tensor per slot, from those of `joined`."""
        by_position = dict(zip(self._single, tensors, strict=False))
        if self._members:
            *bundles, sizes_and_shapes = tensors[len(self._single) :]
            counts = [len(members) for members in self._members.values()]
            vectors = iter(tf.split(sizes_and_shapes, [*counts, *self._ranks]))
            parts = []
            for bundle, count in zip(bundles, counts, strict=True):
                parts += tf.split(bundle, next(vectors), num=count)
            for position, part, shape, rank in zip(self._bundled, parts, vectors, self._ranks, strict=True):
                by_position[position] = part if rank == 1 else tf.reshape(part, shape)
        for position, tensor in by_position.items():
            tensor.set_shape(self._slots[position].output.shape)
        return [by_position[position] for position in range(len(self._slots))]


def _unlike_declared(slot: Slot, array: np.ndarray) -> SettingsError:
    return SettingsError(
        f"The job's `assemble` gave {slot.key!r} as {array.dtype} {array.shape}, but its `outputs` declares "
        f"{slot.output.dtype} {slot.output.shape}, with the batch axis. Make them agree."
    )
