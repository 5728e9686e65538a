"""A real tf.data service on loopback. Its worker processes have TensorFlow, and never import this package."""

import contextlib
import subprocess
import sys
from collections import Counter

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import take, tts_hp, uids_of, write_tts
from tfaudio_input import TFDataSet
from tfaudio_input.delivery.graph import shards

WORKER = """
import sys, tensorflow as tf
service = tf.data.experimental.service
worker = service.WorkerServer(service.WorkerConfig(sys.argv[1]))
print("ready", flush=True)
worker.join()
"""
service = tf.data.experimental.service


@pytest.fixture(scope="module")
def cluster():
    dispatcher = service.DispatchServer(service.DispatcherConfig(worker_timeout_ms=3000, job_gc_check_interval_ms=500))
    command = [sys.executable, "-c", WORKER, dispatcher.target.partition("://")[2]]
    with contextlib.ExitStack() as stack:
        workers = []
        for _ in range(2):
            workers.append(stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True)))
            stack.callback(workers[-1].kill)
        assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 2
        yield service.distribute(service.ShardingPolicy.DYNAMIC, dispatcher.target), workers
    dispatcher.stop()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    hp, lengths = tts_hp(records_per_shard=25, valid_fraction=0.2), np.random.default_rng(0).integers(6, 90, 1000)
    folder = write_tts(tmp_path_factory.mktemp("records"), lengths, hp, split=lambda n: "test" if n % 9 == 0 else None)
    return TFDataSet(hp, folder)


@pytest.mark.parametrize("shuffled", [50, 5000])
def test_each_record_of_a_split_comes_once_an_epoch_and_no_other(cluster, data, shuffled, monkeypatch):
    monkeypatch.setattr(shards, "MAX_SHUFFLED_RECORDS", shuffled)
    on_service, _ = cluster
    for split, epochs in [("train", 2), ("valid", 1)]:
        served = Counter(uids_of(data.streaming(split, epochs).apply(on_service).as_numpy_iterator()))
        assert served == dict.fromkeys(data.store.uids(data.rows[split]), epochs)


def test_training_goes_on_when_a_worker_is_killed(cluster, data, monkeypatch):
    monkeypatch.setattr(shards, "MAX_SHUFFLED_RECORDS", 50)
    on_service, workers = cluster
    batches = data.streaming().apply(on_service).as_numpy_iterator()
    take(batches, 20)
    model = keras.Sequential([keras.Input((None, 4)), keras.layers.Dense(9)])
    model.compile("adam", "mae")
    killing = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: workers[0].kill())
    train = data.streaming_keras("train", "mel_targets", "linear_targets").apply(on_service)
    history = model.fit(train, steps_per_epoch=50, epochs=3, shuffle=False, verbose=0, callbacks=[killing]).history
    assert workers[0].wait() < 0
    assert history["loss"][2] < history["loss"][1] < history["loss"][0]
    assert set(uids_of(take(batches, 4 * data.steps_per_epoch))) == set(data.store.uids(data.rows["train"]))
