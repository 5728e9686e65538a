"""Runs what a folder holds in a fresh process, on the backend that KERAS_BACKEND names, and saves the outputs."""

import os
import sys
from pathlib import Path

import numpy as np

folder = Path(sys.argv[1])
inputs = dict(np.load(folder / "inputs.npz"))


def save(name, outputs):
    np.savez(folder / f"{os.environ['KERAS_BACKEND']} {name}.npz", **outputs)


if os.environ["KERAS_BACKEND"] == "tensorflow":
    import tensorflow as tf

    save("SavedModel", tf.saved_model.load(folder / "exported").serve(inputs))
    assert "tfaudio_input" not in sys.modules

import keras  # noqa: E402

import tfaudio_input.layers  # noqa: E402, F401 (registers the layer)

model = keras.saving.load_model(folder / "model.keras")
if keras.backend.backend() == "torch":
    save("eager", keras.tree.map_structure(keras.ops.convert_to_numpy, model(inputs)))
else:
    outputs = {}
    # One at a time: on a CPU, XLA can deadlock when a graph runs as many FFTs at once as it has threads.
    for name, output in model.output.items():
        part = keras.Model(model.input, output)
        part.compile(jit_compile=True)
        assert part.jit_compile
        outputs[name] = part.predict_on_batch(inputs)
    save("XLA", outputs)
