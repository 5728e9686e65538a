"""A saved `FeatureLayer` gives conversion's features on every backend and in every format."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.serving.support import KALDI, MFCC, assert_same_mels, converted, speech_batch
from tfaudio_input import HParams
from tfaudio_input.features.framing import frame_counts
from tfaudio_input.layers import FeatureLayer
from tfaudio_input.transforms import Normalize

# Between them, these take every branch of the layer.
SETTINGS = {
    "tacotron2": HParams.load("tacotron2"),
    "hifigan": HParams.load("hifigan"),
    "resemblyzer": HParams.load("resemblyzer"),
    "whisper": HParams.load("whisper", pad_to_seconds=2),
    "mfcc": MFCC.replace(window="hamming"),
    "normalized": KALDI,
    "rounded": KALDI,
}
MEAN, DEVIATION = np.linspace(5, 15, 80), np.linspace(1, 4, 80)
SAMPLES, LENGTHS = speech_batch(KALDI)
# The second row is given as 16-bit audio that was cast to floats.
SAMPLES[1] = np.rint(SAMPLES[1] * 32768) / 32768
GIVEN = SAMPLES.copy()
GIVEN[1] *= 32768


def model_of_all(for_litert=False):
    samples, lengths = keras.Input((None,), name="samples"), keras.Input((), dtype="int32", name="lengths")
    outputs = {}
    for name, hp in SETTINGS.items():
        arguments = {"use_fft": not (for_litert and hp.n_fft == 400)}
        if name == "normalized":
            arguments |= {"transforms": [Normalize("training", True), Normalize()], "statistics": (MEAN, DEVIATION)}
        if name == "rounded":
            arguments |= {"round_to_int16": True}
        layer = FeatureLayer(hp, **arguments)
        outputs[name] = layer(samples, lengths)
    return keras.Model({"samples": samples, "lengths": lengths}, outputs | {"counts": layer.frame_counts(lengths)})


def assert_right(outputs, samples, lengths, note):
    counts = frame_counts(KALDI, lengths)
    np.testing.assert_array_equal(outputs["counts"], counts)
    for name, hp in SETTINGS.items():
        expected = converted(hp, np.rint(samples * 32768) / 32768 if name == "rounded" else samples, lengths)
        for row in np.flatnonzero(counts) if name == "normalized" else ():
            real = expected[row, : counts[row]]
            real[:] = (real - real.mean(axis=0)) / DEVIATION
        assert_same_mels(outputs[name], expected, hp, f"{note}, {name}")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("saved"), model_of_all()
    model.save(folder / "model.keras")
    model.export(folder / "exported", verbose=False)
    np.savez(folder / "inputs.npz", samples=GIVEN, lengths=LENGTHS)
    return folder


@pytest.mark.parametrize(
    ("backend", "ways"), [("tensorflow", ["SavedModel", "XLA"]), ("jax", ["XLA"]), ("torch", ["eager"])]
)
def test_a_fresh_process_loads_and_runs_it(saved, backend, ways):
    if not find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    command = [sys.executable, Path(__file__).with_name("run_saved.py"), saved]
    subprocess.run(command, env=os.environ | {"KERAS_BACKEND": backend}, check=True, timeout=600)
    for way in ways:
        assert_right(np.load(saved / f"{backend} {way}.npz"), SAMPLES, LENGTHS, way)


def test_litert_runs_it_with_builtin_ops_at_any_length(tmp_path):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    path, builtins = str(tmp_path / "model.tflite"), {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS]}
    model_of_all(for_litert=True).export(path, format="litert", verbose=False, target_spec=builtins)
    run = litert.Interpreter(path).get_signature_runner()
    assert_right(run(samples=GIVEN, lengths=LENGTHS), SAMPLES, LENGTHS, "LiteRT")
    for samples, lengths in speech_batch(KALDI, [2000]), speech_batch(KALDI, [100]):
        assert_right(run(samples=samples, lengths=lengths), samples, lengths, "LiteRT")
