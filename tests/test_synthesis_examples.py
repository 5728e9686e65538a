"""Runs the FastSpeech and the emotional Tacotron example, on real speech or else on the bundled corpus."""

import re

import numpy as np
import soundfile

from tests.example_corpora import REAL, emodb, transcribed
from tests.test_examples import assert_falls, run
from tests.textgrids import PHONES, random_phones, write_textgrid


def write_synthetic_alignment(audio, folder, seed):
    """The corpus has no TextGrids. These have random boundaries, and a phone for each level of loudness."""
    samples, rate = soundfile.read(audio)
    intervals = []
    for start, end, _ in random_phones(len(samples) / rate, seed):
        decibels = 10 * np.log10(np.mean(samples[int(start * rate) : int(end * rate)] ** 2) / np.max(samples**2) + 1e-9)
        intervals.append((start, end, PHONES[int(np.clip(-decibels / 4 - 2, 0, len(PHONES) - 1))]))
    write_textgrid(folder / f"{audio.stem}.TextGrid", intervals)


def test_fastspeech(tmp_path):
    for seed, audio in enumerate(sorted((transcribed("ljspeech") / "wavs").iterdir())):
        write_synthetic_alignment(audio, tmp_path / "grids", seed)
    paths = {"alignments": tmp_path / "grids", "records": tmp_path / "records", "out": tmp_path / "out.wav"}
    output = run("fastspeech", corpus=transcribed("ljspeech"), phones="B D EH1 IY1 K", epochs=4, **paths)
    assert_falls(output, "mel_targets_loss", "durations_loss", "pitch_loss", "energy_loss", "val_loss")
    frames, hertz = map(int, re.search(r"Wrote (\d+) frames at about (\d+) Hz", output).groups())
    lowest, highest = (150, 300) if REAL else (70, 140)  # LJSpeech's voice, or the bundled one.
    assert lowest < hertz < highest
    assert 15 < frames < 70  # The intervals last 7 frames on average.
    assert soundfile.info(paths["out"]).frames == 256 * frames


def test_emotional_tacotron(tmp_path):
    output = run(
        "emotional_tacotron",
        corpus=transcribed("ljspeech"),
        records=tmp_path / "ljspeech",
        emotional_corpus=emodb(tmp_path),
        emotional_records=tmp_path / "emodb",
        emotion="sad,angry",
        out=tmp_path / "out.wav",
        epochs=3,
        steps_per_epoch=8,
    )
    assert_falls(output, "frames_loss", "stop_loss", "val_loss")
    samples, rate = soundfile.read(tmp_path / "out.wav")
    assert rate == 16000
    assert len(samples) > rate / 4
    assert samples.std() > 1e-4
