"""A `tf.data.Dataset` whose iterators spend less time in Python.

TensorFlow's `next` works out the structure of each element anew, which takes longer than making a small batch. Here it
is worked out once. The elements come from the same pipeline, and inside a `tf.function` nothing differs.
"""

from typing import Any

import tensorflow as tf

_TensorFlowIterator: Any = tf.data.IteratorSpec(()).value_type


class BatchDataset(tf.data.Dataset):
    """The elements of `dataset`, which are tensors in any nesting of dicts and plain tuples.

    Args:
        tuple_type: A named tuple for iterators to give. The `element_spec` stays plain, since `map` unpacks no other.
    """

    def __init__(self, dataset: tf.data.Dataset, tuple_type: Any = None) -> None:
        self._dataset, self._tuple_type = dataset, tuple_type
        super().__init__(tf.data.experimental.to_variant(dataset))

    def _inputs(self) -> list[tf.data.Dataset]:  # Abstract in the base class.
        return [self._dataset]

    @property
    def element_spec(self) -> Any:
        return self._dataset.element_spec

    def __iter__(self) -> tf.data.Iterator:
        if not tf.executing_eagerly():
            return iter(self._dataset)
        return _BatchIterator(self._dataset, self._tuple_type)


class _BatchIterator(_TensorFlowIterator):
    def __init__(self, dataset: tf.data.Dataset, tuple_type: Any) -> None:
        specs = tf.nest.flatten(dataset.element_spec)
        positions = tf.nest.pack_sequence_as(dataset.element_spec, range(len(specs)))
        if tuple_type:
            named_specs = tuple_type(*dataset.element_spec)
            dataset = tf.data.experimental.from_variant(tf.data.experimental.to_variant(dataset), named_specs)
        super().__init__(dataset)
        self._positions, self._tuple_type = positions, tuple_type
        self._arguments = {
            "iterator": tf.nest.flatten(self, expand_composites=True)[0],
            "output_types": [spec.dtype.as_datatype_enum for spec in specs],
            "output_shapes": [None if spec.shape.rank is None else spec.shape.as_list() for spec in specs],
        }

    def __next__(self) -> Any:
        if not (tf.executing_eagerly() and tf.config.experimental.get_synchronous_execution()):
            return super().__next__()
        try:
            tensors = tf.raw_ops.IteratorGetNext(**self._arguments)
        except tf.errors.OutOfRangeError:
            raise StopIteration from None
        element = _nested(self._positions, tensors)
        return self._tuple_type._make(element) if self._tuple_type else element


def _nested(positions: Any, tensors: list[tf.Tensor]) -> Any:
    """A nesting of positions, with the tensor at each in its place."""
    if isinstance(positions, int):
        return tensors[positions]
    if isinstance(positions, dict):
        return {key: _nested(inner, tensors) for key, inner in positions.items()}
    return tuple([_nested(inner, tensors) for inner in positions])
