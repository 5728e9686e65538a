"""Batches from a real Dask scheduler and its worker processes, all on loopback."""

import contextlib
import subprocess
import sys
from concurrent.futures import Future

import cloudpickle
import pytest

from tests.conversion.support import wait_until
from tests.conversion.test_cluster import LOOPBACK, cluster, distributed
from tests.executor import support
from tests.executor.support import HP, Noting, assert_same, has_tensorflow, write_speakers
from tests.helpers import take
from tfaudio_input import SpeakerDataSet
from tfaudio_input.delivery import executor as delivery
from tfaudio_input.errors import DamagedRecordsError, SettingsError
from tfaudio_input.transforms import Apply


class Cluster:
    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        self.address, self.workers = cluster(self._start, folder)

    def add_worker(self):
        options = [*LOOPBACK, "--no-nanny", "--nthreads=1", f"--local-directory={self._folder}"]
        self.workers.append(self._start(sys.executable, "-m", "dask", "worker", self.address, *options))

    def _start(self, *command):
        process = self._stack.enter_context(subprocess.Popen(command, cwd=self._folder))
        self._stack.callback(process.kill)
        return process


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    cloudpickle.register_pickle_by_value(support)  # Workers can't import the tests.
    with contextlib.ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory.mktemp("dask"))
    cloudpickle.unregister_pickle_by_value(support)


@pytest.fixture
def client(running):
    with distributed.Client(running.address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


def task_count(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def test_a_client_and_its_executor_give_the_local_batches(client, folder, tmp_path):
    data = Noting(folder, tmp_path / "log", transforms=[Apply(lambda samples, rng: samples * rng.random())])
    for executor in (client, client.get_executor()):
        for arguments in [(), ("train", data.state(3), 1, 2), ("valid", 0, 1, 2), ("all",)]:
            assert_same(data.batches(*arguments, executor=executor), data.batches(*arguments), 15)
    assert len(data.openers()) == len(set(data.openers())) == 2
    assert not any(client.run(has_tensorflow).values())
    wait_until(lambda: not task_count(client))  # Dropped iterators leave nothing on the cluster.


def test_a_killed_worker_costs_no_batch_and_each_is_sent_the_dataset_once(running, client, tmp_path, monkeypatch):
    hp = HP.replace(min_chunk_seconds=20, max_chunk_seconds=20)  # Large enough for buffers that are used again.
    data = Noting(write_speakers(tmp_path / "records", samples=30_000), tmp_path / "log", hp)
    executor, sent = client.get_executor(), []
    submit = executor.submit

    def counting(task, code, key, source, *rest, **options):
        sent.extend(options["workers"] if source else [])
        return submit(task, code, key, source, *rest, **options)

    monkeypatch.setattr(executor, "submit", counting)
    got, expected = data.batches(executor=executor), data.batches()
    assert_same(got, expected, 30)
    running.workers[0].kill()
    running.add_worker()
    assert_same(got, expected, 30)
    client.wait_for_workers(2, timeout=60)
    wait_until(lambda: assert_same(got, expected, 10) or len(data.openers()) == 3)
    assert_same(got, expected, 30)
    assert len(sent) == len(set(sent)) == len(data.openers()) == 3


def test_a_task_that_is_lost_or_fails_by_chance_is_sent_again(client, folder, monkeypatch, caplog):
    failed, cancelled, lost = Future(), Future(), Future()
    failed.set_exception(OSError("The connection broke."))
    cancelled.cancel()
    executor, faults = client.get_executor(), [failed, None, cancelled, None, None, lost]
    submit = executor.submit
    monkeypatch.setattr(
        executor, "submit", lambda *task, **options: (faults and faults.pop()) or submit(*task, **options)
    )
    monkeypatch.setattr(delivery, "WARNING_SECONDS", 1)
    data = SpeakerDataSet(HP, folder)
    assert_same(data.batches(executor=executor), data.batches(), 10)
    assert (faults, "No batch has come for 1 s" in caplog.text) == ([], True)


def test_damage_is_named(client, tmp_path):
    data = SpeakerDataSet(HP, write_speakers(tmp_path))
    shard = tmp_path / "shard-00000.tfr"
    shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(DamagedRecordsError, match=r"shard-00000\.tfr.*'0-0'"):
        next(data.batches("all", executor=client))


def test_a_closed_client(client, folder):
    batches = SpeakerDataSet(HP, folder).batches(executor=client)
    take(batches, 5)
    client.close()
    with pytest.raises(SettingsError, match="Keep it open"):
        take(batches, 20)


def test_tensorflow_views_and_fit(client, folder, tmp_path):
    import keras

    data = Noting(folder, tmp_path / "log")
    for view, arguments in [("train", (4, 1, 2)), ("epoch", (0,)), ("epoch", (1,)), ("valid", ()), ("all", ())]:
        remote, local = (getattr(data, view)(*arguments, executor=executor) for executor in (client, None))
        assert remote.cardinality() == local.cardinality()
        assert_same(remote.as_numpy_iterator(), local.as_numpy_iterator(), 12)
    train = data.train(executor=client)
    ahead = train.as_numpy_iterator()
    take(ahead, 20)
    assert_same(train.as_numpy_iterator(), data.batches(), 5)  # Two iterators don't disturb each other.
    assert_same(ahead, data.batches(start_step=20), 5)
    del ahead
    wait_until(lambda: not task_count(client))

    def losses(view, executor):
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Reshape((-1, 1)), keras.layers.GlobalMaxPooling1D(), keras.layers.Dense(5, "softmax")]
        model = keras.Sequential([keras.Input((None,)), *layers])
        model.compile("sgd", "sparse_categorical_crossentropy")
        train, valid = (view(split, executor=executor) for split in ("train", "valid"))
        return model.fit(train, steps_per_epoch=5, epochs=2, validation_data=valid, shuffle=False, verbose=0).history

    assert losses(data.keras, client) == losses(data.keras, None)
    assert losses(data.generator, client) == losses(data.generator, None)
    assert len(data.openers()) == len(set(data.openers()))
