"""Runs a Keras model, or any function, on NumPy batches, and tells what it declares about its shapes."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tfaudio_input.delivery.policy import computing_threads
from tfaudio_input.errors import SettingsError

Shape = tuple[int | None, ...]
MAX_KEPT_SHAPES = 64
MAX_THREADS = 4


class Model:
    """Outputs come as a flat list, whatever their structure, and `arranged` gives that back.

    Attributes:
        backend: Keras's, or None for a function.
        compiles: Whether each new shape of a batch costs a compilation.
        threads: How many batches may run at once.
    """

    def __init__(self, model: Any) -> None:
        if not callable(model):
            raise SettingsError(f"predict takes a Keras model or a function of a batch, not {model!r}.")
        keras = sys.modules.get("keras")
        is_keras = keras is not None and isinstance(model, keras.Model)
        self._model = model
        self._call: Callable[[Any], Any] = model.predict_on_batch if is_keras else model
        self._structure: Any = None
        self.backend = keras.backend.backend() if keras and is_keras else None
        self.compiles = is_keras and (self.backend == "jax" or bool(model.jit_compile))
        is_graph = self.backend == "tensorflow" and not model.run_eagerly
        is_one_graph = is_graph and model.distribute_strategy.num_replicas_in_sync == 1
        self.threads = min(computing_threads(), MAX_THREADS) if is_one_graph else 1
        self._shapes: set[tuple[Shape, ...]] = set()
        if self.backend == "torch":  # Keras's `predict` does this, and `predict_on_batch` doesn't.
            model.eval()
            self._call = sys.modules["torch"].no_grad()(self._call)
        self._inputs = list(getattr(model, "inputs", None) or []) if is_keras else []
        # A Sequential without an Input has the shapes of the first batch that it saw, and takes others too.
        if keras and isinstance(model, keras.Sequential) and any(each.shape[0] for each in self._inputs):
            self._inputs = []

    def declared_input(self, name: Any) -> Shape | None:
        """The shape of the input with this name or position."""
        by_name = {each.name: each for each in self._inputs} | dict(enumerate(self._inputs))
        if len(self._inputs) > 1 and isinstance(self._model.input, Mapping):
            by_name |= self._model.input
        tensor = self._inputs[0] if len(self._inputs) == 1 else by_name.get(name)
        return None if tensor is None else tuple(tensor.shape)

    def declared_outputs(self) -> list[Shape]:
        """Their shapes, in the order of `run`. Empty for a subclassed model or a function."""
        return [tuple(each.shape) for each in self._model.outputs] if self._inputs else []

    def stop_compiling(self) -> None:
        """TensorFlow can run any shape with one graph, if XLA is left out."""
        if self.compiles and self.backend == "tensorflow":
            import tensorflow as tf

            self._call = tf.function(lambda x: self._model.predict_step((x,)), reduce_retracing=True)
            self.compiles = False

    def run(self, x: Any, rows: int) -> list[np.ndarray]:
        if self.backend == "jax":
            self._forget_old_shapes(x)
        result = self._call(x)
        self._structure = result
        outputs = [np.asarray(leaf) for leaf in _leaves(result)]
        for output in outputs:
            if output.shape[:1] != (rows,):
                raise SettingsError(
                    f"The model gave an output of shape {list(output.shape)} for a batch of {rows}. "
                    "Every output must have the batch's rows on its first axis."
                )
        return outputs

    def arranged(self, outputs: list[np.ndarray]) -> Any:
        return _rebuilt(self._structure, iter(outputs))

    def _forget_old_shapes(self, x: Any) -> None:
        """JAX keeps the code of every shape, and batches in order of length never come back to one."""
        self._shapes.add(tuple(leaf.shape for leaf in _leaves(x)))
        if len(self._shapes) > MAX_KEPT_SHAPES:
            self._model.make_predict_function(force=True)
            self._shapes.clear()


def _leaves(structure: Any) -> Iterator[Any]:
    """In Keras's order, which sorts a dict's keys."""
    if isinstance(structure, Mapping):
        structure = [structure[key] for key in sorted(structure)]
    if isinstance(structure, list | tuple):
        for part in structure:
            yield from _leaves(part)
    elif structure is not None:
        yield structure


def _rebuilt(structure: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(structure, Mapping):
        parts = {key: _rebuilt(structure[key], leaves) for key in sorted(structure)}
        return {key: parts[key] for key in structure}
    if isinstance(structure, list | tuple):
        return (list if isinstance(structure, list) else tuple)(_rebuilt(part, leaves) for part in structure)
    return None if structure is None else next(leaves)
