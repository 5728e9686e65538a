"""Keras's tuples in a form for which `tf.function` finds its trace at once.

TensorFlow hashes the trace type of a dict by its keys alone. So each step of `model.fit` would compare its batch with
every shape seen so far, which takes milliseconds. Here the tuple around the dicts has a trace type of its own, hashed
by the shapes. The dicts stay plain, since Keras would take any other mapping for a single input.
"""

from collections import namedtuple
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfaudio_input.delivery.iterator import BatchDataset

_TYPED = (tf.Tensor, tf.TensorSpec)


def hashed_by_shape(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The same batches of (x, y) or (x, y, sample_weight)."""
    has_dicts = any(isinstance(part, dict) for part in dataset.element_spec)
    shapes_vary = not all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(dataset.element_spec))
    tuple_type = Pair if len(dataset.element_spec) == 2 else Triple
    return BatchDataset(dataset, tuple_type if has_dicts and shapes_vary else None)


class _Hashed:
    """Makes a named tuple hash by shape. Rebuilt with arrays or a graph's tensors, it becomes a plain tuple."""

    __slots__ = ()

    def __new__(cls: Any, *parts: Any) -> Any:
        leaves = tf.nest.flatten(parts)
        is_eager = all(isinstance(leaf, _TYPED) and not tf.is_symbolic_tensor(leaf) for leaf in leaves)
        return cls._make(parts) if is_eager else parts

    def __tf_tracing_type__(self: Any, _: Any) -> "_BatchType":
        nesting = tf.nest.map_structure(lambda _: None, tuple(self))
        return _BatchType(nesting, [(tensor.shape, tensor.dtype) for tensor in _tensors(self)])


class Pair(_Hashed, namedtuple("Pair", "x y")):
    __slots__ = ()


class Triple(_Hashed, namedtuple("Triple", "x y sample_weight")):
    __slots__ = ()


class _BatchType(tf.types.experimental.TraceType):
    """Stands for what TensorFlow's own type of the plain tuple would, which is also what a traced function gets.

    Args:
        nesting: The plain tuple, with None for each tensor.
        tensors: The shape and dtype of each.
    """

    def __init__(self, nesting: tuple[Any, ...], tensors: Sequence[tuple[tf.TensorShape, tf.DType]]) -> None:
        self.nesting = nesting
        self.tensors = tuple((None if shape.rank is None else tuple(shape), dtype.name) for shape, dtype in tensors)

    def __hash__(self) -> int:
        return hash(self.tensors)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BatchType) and (self.tensors, self.nesting) == (other.tensors, other.nesting)

    def __repr__(self) -> str:
        return repr(self._nested(self.flatten()))

    def flatten(self) -> list[tf.TensorSpec]:
        return [tf.TensorSpec(shape, dtype) for shape, dtype in self.tensors]

    def is_subtype_of(self, other: Any) -> bool:
        return self._is_nested_like(other) and all(map(tf.TensorSpec.is_subtype_of, self.flatten(), other.flatten()))

    def most_specific_common_supertype(self, others: Sequence[Any]) -> "_BatchType | None":
        if not all(map(self._is_nested_like, others)):
            return None
        by_tensor = zip(self.flatten(), *(other.flatten() for other in others), strict=True)
        specs = [own.most_specific_common_supertype(theirs) for own, *theirs in by_tensor]
        return None if None in specs else _BatchType(self.nesting, [(spec.shape, spec.dtype) for spec in specs])

    def placeholder_value(self, placeholder_context: Any) -> tuple[Any, ...]:
        return self._nested([spec.placeholder_value(placeholder_context) for spec in self.flatten()])

    def to_tensors(self, value: Any) -> list[tf.Tensor]:
        return _tensors(value)

    def from_tensors(self, tensors: Iterator[tf.Tensor]) -> tuple[Any, ...]:
        return self._nested([next(tensors) for _ in self.tensors])

    def cast(self, value: Any, cast_context: Any) -> tuple[Any, ...]:
        specs = self._nested(self.flatten())
        return tf.nest.map_structure(lambda spec, leaf: spec.cast(leaf, cast_context), specs, tuple(value))

    def _nested(self, leaves: list[Any]) -> tuple[Any, ...]:
        return tf.nest.pack_sequence_as(self.nesting, leaves)

    def _is_nested_like(self, other: Any) -> bool:
        return isinstance(other, _BatchType) and self.nesting == other.nesting


def _tensors(batch: Any) -> list[tf.Tensor]:
    """The caller may have put arrays into the dicts."""
    return [leaf if isinstance(leaf, _TYPED) else tf.convert_to_tensor(leaf) for leaf in tf.nest.flatten(batch)]
