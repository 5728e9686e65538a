"""A real Dask scheduler and two worker processes, all on loopback."""

import contextlib
import inspect
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.conversion.support import COMMAND, WAVES, WAVES_FLAGS, contents, make_corpus, shards, wait_until
from tfaudio_input import Records, TFAudioError, convert

distributed = pytest.importorskip("distributed")
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def run(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, **options))
            stack.callback(process.kill)
            return process

        yield run


def cluster(start, tmp_path):
    dask = [sys.executable, "-m", "dask"]
    file = tmp_path / "scheduler.json"
    start(*dask, "scheduler", *LOOPBACK, "--port=0", f"--scheduler-file={file}")
    wait_until(lambda: file.exists() and file.read_text().strip().endswith("}"))
    address = json.loads(file.read_text())["address"]
    options = [*LOOPBACK, "--no-nanny", "--nthreads=1", f"--local-directory={tmp_path}"]
    workers = [start(*dask, "worker", address, *options) for _ in range(2)]
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
    return address, workers


def test_a_worker_is_killed_and_the_bytes_equal_local_ones(start, tmp_path, out):
    corpus = make_corpus(tmp_path / "corpus", 120, 16_000)
    address, workers = cluster(start, tmp_path)
    flags = [f"--corpus={corpus}", f"--out={out}", *WAVES_FLAGS, "--store=mel,waveform", f"--scheduler={address}"]
    run = start(*COMMAND, "convert", *flags, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: len(shards(out)) >= 4)
    workers[0].kill()
    assert len(shards(out)) < 60
    _, errors = run.communicate(timeout=120)
    assert run.returncode == 0, errors
    convert(corpus, tmp_path / "local", WAVES.replace(store=["mel", "waveform"]), workers=1)
    assert contents(out) == contents(tmp_path / "local")


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_task_that_outlives_a_failed_run_cannot_harm_the_next(start, tmp_path, corpus, out, overwrite):
    stalled, resumed = tmp_path / "stalled", tmp_path / "resumed"

    def wait_for(path):  # Workers can't import the tests' helpers.
        deadline = time.monotonic() + 60
        while not path.exists() and time.monotonic() < deadline:
            time.sleep(0.01)

    def tokenizer(text):
        """One task stalls with its shard half written, and then another fails."""
        is_writing = any(frame.function == "write_shard" for frame in inspect.stack(0))
        if is_writing and "three" in text:
            stalled.touch()
            wait_for(resumed)
        if is_writing and "zero" in text:
            wait_for(stalled)
            raise RuntimeError("out of order")
        return [5, 6]

    def working(dask_worker):
        return dask_worker.state.executing_count

    hp = WAVES.replace(records_per_shard=3)
    for folder in (out, tmp_path / "local") if overwrite else ():
        convert(corpus, folder, hp)
    address, _ = cluster(start, tmp_path)
    with distributed.Client(address, set_as_default=False) as client:
        with pytest.raises(RuntimeError, match="out of order"):
            convert(corpus, out, hp, executor=client.get_executor(pure=False), tokenizer=tokenizer, overwrite=True)
        for folder in (out, tmp_path / "local"):
            convert(corpus, folder, hp.replace(peak=0.5), overwrite=True)
        assert any(client.run(working).values())
        resumed.touch()
        wait_until(lambda: not any(client.run(working).values()))
    assert contents(out) == contents(tmp_path / "local")


def test_a_task_that_keeps_killing_its_workers(corpus, out):
    class Doomed(ThreadPoolExecutor):
        def submit(self, task):
            def die():
                raise distributed.KilledWorker("task", SimpleNamespace(address="a worker"), 3)

            return super().submit(die)

    with Doomed() as executor, pytest.raises(TFAudioError, match="A worker died"):
        convert(corpus, out, WAVES, executor=executor)
    with pytest.raises(TFAudioError, match="unfinished"):
        Records(out)
