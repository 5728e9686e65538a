"""Appends and copies are stopped at every step, and by a real kill. Running them again must give the same bytes."""

import contextlib
import errno
import itertools
import os
import shutil
import subprocess

import pytest

from tests.conversion.support import COMMAND, WAVES, contents, tfaudio, wait_until, write_wav
from tests.conversion.test_append import example, grow, identities
from tests.conversion.test_faults import failing_from, view
from tfaudio_input import Records, TFAudioError, convert, extract_features, verify, write_records


def head(waveform):
    return waveform[:4]


WRITERS = {
    "append": lambda corpus, folder: convert(corpus, folder, append=True, workers=1),
    "replace": lambda corpus, folder: convert(corpus, folder, append=True, replace=True, workers=1),
    "examples": lambda _, folder: write_records(map(example, range(3)), folder, append=True),
    "fill_in": lambda _, folder: extract_features(folder, "head", head),
    "copy": lambda source, folder: convert(source, folder, WAVES.replace(peak=0.5, min_seconds=0.1001), workers=1),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_at_every_step(corpus, records, tmp_path, monkeypatch, name):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    write, source = WRITERS[name], records if name == "copy" else grow(corpus, [6, 7, 8])
    extract_features(records, "head", head)
    if name == "replace":
        write_wav(corpus / "wavs/u001.wav", 99)
    if name == "fill_in":
        convert(corpus, records, append=True)

    def fresh(label):
        return tmp_path / label if name == "copy" else shutil.copytree(records, tmp_path / label)

    old, unbroken = view(fresh("old")), fresh("unbroken")
    write(source, unbroken)
    new = view(unbroken)
    assert new != old
    for step in itertools.count():
        folder = fresh(f"step{step}")
        running = None if name == "copy" else Records(folder)
        with failing_from(step, OSError(errno.ENOSPC, "No space left")) as failed, contextlib.suppress(TFAudioError):
            write(source, folder)
        if not failed:
            break
        assert view(folder) in (old, new), step
        write(source, folder)
        assert contents(folder) == contents(unbroken), step
        if running:
            assert [{key: repr(value) for key, value in record.items()} for record in running] == old, step
    assert step > 10


def test_a_killed_append_is_finished_by_the_same_command(corpus, records):
    before, old = identities(records), view(records)
    command = "convert", f"--corpus={grow(corpus, range(6, 300))}", f"--out={records}", "--append", "--workers=1"
    with subprocess.Popen([*COMMAND, *command]) as process:
        wait_until(lambda: len(list(records.glob(".work/*.tfr"))) > 1)
        process.kill()
    assert view(records) == old
    assert "shards were kept from an earlier run" in tfaudio(*command).stdout
    assert (len(Records(records)), verify(records)) == (300, [])
    assert before.items() <= identities(records).items()
