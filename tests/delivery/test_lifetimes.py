"""Real datasets: what a dropped stream leaves behind, and what a forked process can do with an inherited one."""

import gc
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from tests.conversion.support import wait_until
from tests.helpers import take, tts_hp, write_tts
from tfaudio_input import TFDataSet

HP = tts_hp(num_mels=64, n_fft=256, win_length=256, records_per_shard=4, read_threads=2, valid_fraction=0.25)
STREAMS = {
    "train": lambda data, step: data.train(step).take(5),
    "valid": lambda data, _: data.valid(),
    "keras": lambda data, step: data.keras(start_step=step),
    "prefetched": lambda data, step: data.keras(start_step=step).prefetch(2),
    "epoch": lambda data, number: data.epoch(number),
    "repeating": lambda data, _: data.generator("valid"),
    "batches": lambda data, step: data.batches(start_step=step),
    "generator": lambda data, step: data.generator(start_step=step),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_tts(tmp_path_factory.mktemp("records"), range(1000, 1032), HP)


def count(kind):
    return len(list(Path("/proc/self", kind).iterdir()))


def array_bytes():
    arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    return sum(trace.size for trace in arrays.traces)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs Linux's lists of threads and descriptors")
@pytest.mark.parametrize("kind", STREAMS)
def test_dropped_streams_leave_nothing_without_a_garbage_collection(folder, kind):
    data = TFDataSet(HP, folder)
    take(STREAMS[kind](data, 0), 5)  # TensorFlow starts its own pools.
    gc.collect()
    descriptors, threads = count("fd"), count("task")
    gc.disable()
    tracemalloc.start()
    try:
        for step in range(3):
            assert take(STREAMS[kind](data, step), 5)
        assert count("fd") <= descriptors
        assert array_bytes() < 1000 * HP.num_mels * 4  # One spectrogram.
        wait_until(lambda: count("task") <= threads, 5)  # A joined thread takes a moment to leave the system's list.
    finally:
        tracemalloc.stop()
        gc.enable()


FORK = """
import itertools, os, signal, sys
from tfaudio_input import HParams, TFDataSet

def uids(batches, count):
    return [list(batch["uid"]) for batch in itertools.islice(batches, count)]

data = TFDataSet(HParams.load(sys.argv[1]), sys.argv[1])
expected = uids(data.batches(), 30)
{before}
child = os.fork()
signal.alarm(60)
{after}
if child:
    assert os.waitpid(child, 0)[1] == 0
"""
INHERITED = {
    "generator": (
        "running, fresh, dropped = data.batches(), data.batches(), data.batches(); uids(running, 9); uids(dropped, 9)",
        "del dropped; assert (uids(running, 21), uids(fresh, 30)) == (expected[9:], expected)",
    ),
    "dataset": (
        "dataset = data.train(); uids(dataset.as_numpy_iterator(), 9)",
        "assert uids(dataset.as_numpy_iterator(), 30) == uids(data.train().as_numpy_iterator(), 30) == expected",
    ),
}


@pytest.mark.parametrize("kind", INHERITED)
def test_parent_and_child_get_the_same_batches_after_fork(folder, kind):
    before, after = INHERITED[kind]
    program = FORK.format(before=before, after=after)
    done = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True, timeout=120)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
