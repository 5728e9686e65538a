"""Batches from pools of processes and threads, against those made in this process."""

import functools
import gc
import multiprocessing
import os
import pickle
import shutil
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import loky
import numpy as np
import pytest

from tests.conversion.support import wait_until
from tests.distribute import jobs
from tests.executor.support import HP, Noting, assert_same, has_tensorflow, write_speakers
from tests.helpers import take
from tfaudio_input import EmotionDataSet, SpeakerDataSet
from tfaudio_input.delivery import tasks, worker
from tfaudio_input.errors import ChangedRecordsError, DamagedRecordsError, RecordsError, SettingsError
from tfaudio_input.transforms import Apply, Gain, Noise, Speed


def process_pool(method, workers=2, **options):
    return ProcessPoolExecutor(workers, multiprocessing.get_context(method), **options)


POOLS = {
    "fork": lambda: process_pool("fork"),
    "forkserver": lambda: process_pool("forkserver"),
    "spawn": lambda: process_pool("spawn"),
    "loky": lambda: loky.ProcessPoolExecutor(2),
    "threads": lambda: ThreadPoolExecutor(2),
}


@pytest.fixture(scope="module")
def pool():
    with POOLS["loky"]() as pool:
        yield pool


class Inline(Executor):
    """Runs the first `limit` tasks in this process as a worker would, and leaves the others waiting."""

    def __init__(self, limit=10**9, has_our_files=True):
        self.limit, self.has_our_files = limit, has_our_files
        self.futures, self.sent = [], 0

    def submit(self, task, code, key, source, request, number, target):
        self.sent += isinstance(source, bytes)
        self.futures.append(future := Future())
        if not self.has_our_files:  # The same paths lead to other files there.
            target = target and (target[0], "another name")
            source = (source[0], "another name") if isinstance(source, tuple) else source
        if len(self.futures) <= self.limit:
            try:
                future.set_result(pickle.loads(pickle.dumps(task(code, key, source, request, number, target))))
            except Exception as error:
                future.set_exception(error)
        return future


def memory_files():
    return sum("memfd:tfaudio" in os.path.realpath(link) for link in Path("/proc/self/fd").glob("*"))


@pytest.fixture(autouse=True)
def _no_dataset_stays_open_here():
    yield
    worker._datasets.clear()


@pytest.mark.parametrize("kind", POOLS)
def test_every_pool_gives_the_local_batches_and_opens_the_dataset_once_per_worker(folder, tmp_path, kind):
    scale = 0.1
    transforms = [Gain(), Apply(lambda samples, rng: samples + scale * rng.random(samples.shape))]
    data = Noting(folder, tmp_path / "log", transforms=transforms)
    with POOLS[kind]() as pool:
        assert_same(data.batches(executor=pool), data.batches(), 40)
        assert_same(data.batches("valid", executor=pool), data.batches("valid"), 99)
        assert_same(data.batches("train", 7, 1, 2, executor=pool), data.batches("train", 7, 1, 2), 9)
        assert_same(data.batches("all", executor=pool), data.batches("all"), 99)
        assert_same(data.batches("train", data.state(2), executor=pool), data.batches("train", 2), 9)
        if kind != "threads":
            assert 1 <= len(data.openers()) == len(set(data.openers())) <= 2
        if kind not in ("threads", "fork"):
            assert not any(pool.submit(has_tensorflow).result() for _ in range(4))
        assert pool.submit(int).result() == 0  # It is still the user's.


def test_every_job_on_any_rank_and_after_a_resume(pool, tmp_path):
    jobs.write_all(tmp_path)
    for name in jobs.JOBS:
        data = jobs.open_job(name, tmp_path)
        for split, arguments in [("train", (data.state(5), 1, 2)), ("valid", (0, 1, 2)), ("all", ())]:
            assert_same(data.batches(split, *arguments, executor=pool), data.batches(split, *arguments), 12)
        count = 2 * data.validation_steps + 1  # It repeats.
        np.testing.assert_equal(*(take(data.generator("valid", executor=each), count) for each in (pool, None)))


def test_weighted_folders_at_relative_paths_with_noise(pool, tmp_path, monkeypatch):
    pool.submit(int).result()  # The workers start in another folder.
    monkeypatch.chdir(tmp_path)
    first, second, sounds = (write_speakers(name, seed) for seed, name in enumerate("abc"))
    transforms = [Speed(new_speakers=True), Noise(sounds, where=lambda clips: clips.seconds > 0.21)]
    data = SpeakerDataSet(HP, {first: 1, second: 3}, transforms=transforms)
    assert_same(data.batches(executor=pool), data.batches(), 10)


def test_an_extractor_may_be_a_lambda(pool, tmp_path):
    jobs.write_all(tmp_path)
    data = EmotionDataSet(jobs.JOBS["emotion"][2], tmp_path / "audio", extractor=lambda mel: mel[::2] * 2)
    assert_same(data.batches(executor=pool), data.batches(), 5)


def test_large_batches_are_not_overwritten_while_they_wait(pool, tmp_path):
    hp = HP.replace(min_chunk_seconds=20, max_chunk_seconds=20)  # Large enough for buffers that are used again.
    data = SpeakerDataSet(hp, write_speakers(tmp_path, samples=30_000))
    with ThreadPoolExecutor(3) as threads:
        for executor in (pool, threads, Inline(has_our_files=False)):
            assert_same(data.batches(executor=executor), data.batches(), 60)  # All 60 are held at once.
            batch = next(data.batches(executor=executor))
            batch["features"] *= 2


def test_workers_that_are_replaced_open_it_too(folder, tmp_path):
    data = Noting(folder, tmp_path / "log")
    with process_pool("spawn", 1, max_tasks_per_child=12) as pool:
        assert_same(data.batches(executor=pool), data.batches(), 15)
    assert len(data.openers()) == len(set(data.openers())) == 2


def test_a_worker_on_another_host_is_sent_the_dataset_once(folder, tmp_path):
    data, executor = Noting(folder, tmp_path / "log"), Inline(has_our_files=False)
    assert_same(data.batches(executor=executor), data.batches(), 30)
    assert executor.sent == len(data.openers()) == 1


def test_few_are_in_flight_and_dropping_the_iterator_cancels_them(folder):
    gc.collect()
    executor, before = Inline(limit=10), memory_files()
    gc.disable()
    try:
        batches = SpeakerDataSet(HP, folder).batches(executor=executor)
        assert len(take(batches, 10)) == 10
        waiting = executor.futures[10:]
        assert (len(waiting), any(future.done() for future in waiting)) == (3, False)
        del batches
        assert all(future.cancelled() for future in waiting)
        assert memory_files() == before
    finally:
        gc.enable()


def test_a_finite_pass_makes_each_batch_once(folder):
    data, executor = SpeakerDataSet(HP, folder), Inline()
    assert len(list(data.batches("all", executor=executor))) == len(executor.futures) == data.schedule("all").steps


def test_all_workers_of_a_large_pool_get_work(folder):
    threads = set()

    def slow(samples, _):
        threads.add(threading.get_ident())
        time.sleep(0.005)
        return samples

    with ThreadPoolExecutor(12) as pool:
        take(SpeakerDataSet(HP, folder, transforms=[Apply(slow)]).batches(executor=pool), 100)
    assert len(threads) == 12


def test_a_worker_keeps_few_datasets_and_none_that_is_idle(folder, monkeypatch):
    for seed in range(worker.MAX_DATASETS + 2):
        next(SpeakerDataSet(HP.replace(seed=seed), folder).batches(executor=Inline()))
    assert len(worker._datasets) == worker.MAX_DATASETS
    monkeypatch.setattr(worker, "MAX_IDLE_SECONDS", 0.1)
    worker._start_closing_idle_datasets.cache_clear()
    next(SpeakerDataSet(HP.replace(seed=99), folder).batches(executor=Inline()))
    wait_until(lambda: not worker._datasets)


def test_damage_is_named_in_its_turn(pool, tmp_path):
    data = SpeakerDataSet(HP, write_speakers(tmp_path))
    shard = tmp_path / "shard-00000.tfr"
    content = bytearray(shard.read_bytes())
    content[int(data.store.column("offset")[29] + data.store.places("waveform").starts[29]) + 200] ^= 1
    shard.write_bytes(content)
    batches = data.batches("all", executor=pool)
    assert_same(batches, data.batches("all"), 7)
    with pytest.raises(DamagedRecordsError, match=r"shard-00000\.tfr.*'0-29'"):
        next(batches)


def test_a_worker_that_sees_other_records_or_none(pool, folder, tmp_path):
    sounds = write_speakers(tmp_path / "sounds", 1)
    data = SpeakerDataSet(HP, folder, transforms=[Noise(sounds)])
    write_speakers(sounds, 2, overwrite=True)
    with pytest.raises(ChangedRecordsError, match=f"A worker finds other records in {sounds}"):
        next(data.batches(executor=pool))
    shutil.rmtree(sounds)
    with pytest.raises(RecordsError, match=f"A worker can't open {sounds}. All workers must see"):
        next(data.batches(executor=pool))


def test_a_worker_that_joins_after_an_append_serves_the_records_that_were_opened(pool, tmp_path):
    data = SpeakerDataSet(HP, write_speakers(tmp_path))
    expected = take(data.batches(), 8)
    write_speakers(tmp_path, 1, append=True)
    assert_same(data.batches(executor=pool), iter(expected), 8)


def test_a_cached_value_that_was_changed_reaches_the_workers(pool, tmp_path):
    class Scaled(SpeakerDataSet):
        @functools.cached_property
        def scale(self):
            return 1

        def assemble(self, *arguments):
            batch = super().assemble(*arguments)
            return batch | {"features": batch["features"] * self.scale}

    data = Scaled(HP, write_speakers(tmp_path))
    data.scale = 2
    assert_same(data.batches(executor=pool), data.batches(), 3)


def test_a_worker_with_another_version(pool, folder, monkeypatch):
    monkeypatch.setattr(tasks, "code_digest", lambda: "another")
    with pytest.raises(SettingsError, match="another version of tfaudio_input"):
        next(SpeakerDataSet(HP, folder).batches(executor=pool))


def test_a_broken_pool_and_a_closed_one(folder):
    data = SpeakerDataSet(HP, folder, transforms=[Apply(lambda *_: os._exit(1))])
    with process_pool("fork") as pool, pytest.raises(RecordsError, match=r"A worker died.*start_step"):
        next(data.batches(executor=pool))
    with ThreadPoolExecutor() as pool:
        pass
    with pytest.raises(SettingsError, match="Keep it open"):
        next(data.batches(executor=pool))


def test_what_cannot_be_sent_is_refused_at_once(pool, folder):
    lock = threading.Lock()
    data = SpeakerDataSet(HP, folder, transforms=[Apply(lambda samples, _: lock and samples)])
    with pytest.raises(SettingsError, match=r"can't be sent to other processes.*lock"):
        data.batches(executor=pool)
    with ThreadPoolExecutor(1) as threads:
        assert_same(data.batches(executor=threads), data.batches(), 2)
    with pytest.raises(SettingsError, match="executor=4 is not valid"):
        data.batches(executor=4)
