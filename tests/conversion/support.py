"""Small corpora, and ways to run the command and to compare folders."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import soundfile

from tfaudio_input import HParams

COMMAND = [sys.executable, "-m", "tfaudio_input"]
WAVES = HParams.load("emotion", records_per_shard=2)  # Waveforms alone need no slow import.
WAVES_FLAGS = ["--hparams=emotion", "--records_per_shard=2"]


def write_wav(path, seed, samples=1600):
    pcm = np.random.default_rng(seed).integers(-8000, 8000, samples, np.int16)
    soundfile.write(path, pcm, 16000, subtype="PCM_16")
    return pcm / np.float32(32768)


def make_corpus(folder, count=6, samples=1600):
    """An LJSpeech layout of noise, with the uids u000, u001 and so on."""
    (folder / "wavs").mkdir(parents=True)
    for number in range(count):
        write_wav(folder / f"wavs/u{number:03d}.wav", number, samples + number)
    (folder / "metadata.csv").write_text("".join(f"u{n:03d}|Clip {n}.|Clip {n}.\n" for n in range(count)))
    return folder


def contents(folder):
    """Every file under the folder, hidden ones too, but for the cache of the corpus's paths and times."""
    files = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".stamps"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def shards(folder):
    return sorted(Path(folder).glob("*.tfr"))


def tfaudio(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.002)


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 0x10
    path.write_bytes(data)


def assert_same_record(got, expected):
    assert got.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(got[name], value, err_msg=name, strict=True)
