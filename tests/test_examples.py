"""Runs each example as a user would, on real corpora or else on the bundled one."""

import re
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile

from tests.example_corpora import REAL, emodb, music_and_speech, transcribed
from tfaudio_input import HParams

ROOT = Path(__file__).parent.parent
TIMEOUT_SECONDS = 600


def command(example, **flags):
    return [sys.executable, ROOT / "examples" / f"{example}.py", *(f"--{k}={v}" for k, v in flags.items())]


def run(example, **flags):
    done = subprocess.run(command(example, **flags), capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert done.returncode == 0, done.stderr
    assert "UserWarning" not in done.stderr, done.stderr
    print(done.stdout)
    return done.stdout


def printed(name, output):
    """The values of a metric, epoch by epoch."""
    return [float(value) for value in re.findall(rf" - {name}: (\S+)", output)]


def assert_falls(output, *names):
    for name in names:
        first, *_, last = printed(name, output)
        assert last < 0.95 * first, name


def assert_beats_baselines(output, by):
    assert printed("val_accuracy", output)[-1] > by + max(printed("chance", output) + printed("majority", output))


@pytest.mark.parametrize("file", sorted((ROOT / "hparams").iterdir()), ids=lambda file: file.name)
def test_each_settings_file_loads_and_has_its_example(file):
    assert HParams.load(file) != HParams()
    assert f'prepare("{file.stem}"' in (ROOT / "examples" / f"{file.stem}.py").read_text()


def test_tacotron(tmp_path):
    output = run("tacotron", corpus=transcribed("ljspeech"), records=tmp_path, epochs=3)
    assert_falls(output, "frames_loss", "stop_loss", "val_loss")


def test_wavenet(tmp_path):
    output = run("wavenet", corpus=transcribed("ljspeech"), records=tmp_path, epochs=3, fragment_stride=40000)
    assert_falls(output, "loss", "val_loss")


def test_emotion(tmp_path):
    output = run("emotion", corpus=emodb(tmp_path), records=tmp_path / "records", epochs=10 if REAL else 3)
    assert_falls(output, "loss")
    if REAL:
        assert_beats_baselines(output, by=0.2)


def test_speaker(tmp_path):
    flags = {"corpus": emodb(tmp_path), "records": tmp_path / "records", "epochs": 5}
    if not REAL:
        output = run("speaker", **flags | {"epochs": 2, "steps_per_epoch": 15})
        assert_falls(output, "loss")
        assert 0 <= printed("clean_eer", output)[0] <= 1
        assert 0 <= printed("noisy_eer", output)[0] <= 1
        return
    plain, augmented = (run("speaker", augment=augment, **flags) for augment in (False, True))
    assert_beats_baselines(plain, by=0.5)
    assert printed("clean_eer", plain) < printed("noisy_eer", plain)
    assert printed("noisy_eer", augmented) < printed("noisy_eer", plain)


def test_separation(tmp_path):
    song = tmp_path / "songs" / "song"
    song.mkdir(parents=True)
    music, speech, rate = music_and_speech()
    soundfile.write(song / "other.wav", music, rate)
    soundfile.write(song / "vocals.wav", np.resize(speech, len(music)) / 2, rate)
    settings = {"sample_rate": rate, "channels": 1, "segment_seconds": 0.25, "steps_per_epoch": 30}
    output = run("separation", corpus=song.parent, records=tmp_path / "records", epochs=3, **settings)
    assert_falls(output, "vocals_loss", "accompaniment_loss")


def test_vocoder(tmp_path):
    output = run("vocoder", corpus=transcribed("ljspeech"), records=tmp_path, epochs=4)
    assert_falls(output, "loss", "val_loss")


def saved_arrays(checkpoints):
    (file,) = checkpoints.glob("*.weights.h5")
    with h5py.File(file) as saved:
        names = []
        saved.visit(names.append)
        return {name: saved[name][()] for name in names if isinstance(saved[name], h5py.Dataset)}


def test_a_killed_run_resumes_to_the_same_weights(tmp_path):
    flags = {"corpus": transcribed("ljspeech"), "records": tmp_path / "records", "epochs": 6, "checkpoint_every": 17}
    unbroken = run("resume", checkpoints=tmp_path / "unbroken", **flags)
    steps_per_epoch = int(re.search(r"^\d+/(\d+) - ", unbroken, re.MULTILINE)[1])

    flags["checkpoints"] = tmp_path / "killed"
    with subprocess.Popen(command("resume", **flags), stdout=subprocess.PIPE, text=True) as process:
        any(line.startswith("Saved step") for line in process.stdout)
        process.kill()
    assert process.returncode == -signal.SIGKILL

    assert int(re.search(r"Resuming at step (\d+)", run("resume", **flags))[1]) % steps_per_epoch
    expected = saved_arrays(tmp_path / "unbroken")
    assert {name.split("/")[0] for name in expected} == {"layers", "optimizer"}
    np.testing.assert_equal(saved_arrays(tmp_path / "killed"), expected)

    changed = subprocess.run(command("resume", **flags | {"epochs": 7, "seed": 1}), capture_output=True, text=True)
    assert changed.returncode
    assert "settings have changed" in changed.stderr


@pytest.mark.skipif(not (find_spec("transformers") and find_spec("torch")), reason="needs transformers and torch")
def test_wav2vec2_features(tmp_path):
    output = run("wav2vec2_features", corpus=emodb(tmp_path), records=tmp_path / "records", epochs=10 if REAL else 3)
    assert_falls(output, "loss")
    if REAL:
        assert_beats_baselines(output, by=0.4)
