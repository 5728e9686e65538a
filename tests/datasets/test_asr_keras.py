"""Keras reports the CTC loss of each record alone, on every backend and at any batch size."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.datasets.test_asr import HP, examples
from tfaudio_input import write_records


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_the_loss_is_the_forward_algorithms(backend, tmp_path):
    if not find_spec(backend):
        pytest.skip(f"needs {backend}")
    write_records(examples(60), tmp_path / "records", HP)
    command = [sys.executable, "-m", "tests.datasets.ctc_run", tmp_path / "records"]
    environment = os.environ | {"KERAS_BACKEND": backend}
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "error: " not in done.stderr
