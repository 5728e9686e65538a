"""Streams of made-up batches, in which each value is the batch's number."""

import gc
import itertools
import os
import threading
import weakref

import numpy as np
import pytest
import tensorflow as tf

from tfaudio_input.delivery.keras_tuples import hashed_by_shape
from tfaudio_input.delivery.policy import MAX_BATCHES_PER_CALL, Load, Policy, policy_for
from tfaudio_input.delivery.stream import Fetcher, Output, Stream, generate
from tfaudio_input.delivery.tf_data import as_dataset


class Source:
    """Notes what is fetched, and how many of its fetch functions are open."""

    def __init__(self):
        self.fetched = []
        self.open = weakref.WeakSet()

    def stream(self, count=None, batch_bytes=100):
        def open_fetch():
            def fetch(number):
                self.fetched.append(number)
                return [np.full((2, 1 << 15), number, np.float32)]  # Heavy enough for a generator's threads.

            self.open.add(fetch)
            return fetch

        outputs = {"x": Output("float32", (2, 1 << 15))}
        policy = policy_for(Load(0, batch_bytes or 0, batch_bytes is None, False), read_threads=2)
        return Stream(Fetcher(open_fetch), outputs, count, lambda named: named["x"], policy)


@pytest.fixture
def source():
    gc.disable()
    yield Source()
    gc.enable()


def collect():
    gc.collect()
    gc.collect()  # The first frees TensorFlow's functions, and so their graphs.


def numbers(batches, count=None):
    return [int(batch[0, 0]) for batch in itertools.islice(batches, count)]


@pytest.mark.parametrize("batch_bytes", [None, 100])
@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 21])
def test_a_finite_dataset_fetches_each_batch_once_on_every_pass(source, count, batch_bytes):
    dataset = as_dataset(source.stream(count, batch_bytes))
    assert dataset.cardinality() == count
    for _ in range(2):
        source.fetched.clear()
        iterator = iter(dataset)
        assert numbers(iterator) == sorted(source.fetched) == list(range(count))
        assert not source.open


def test_a_finite_dataset_fetches_several_batches_per_call(source):
    iterator = iter(as_dataset(source.stream(100)))
    next(iterator)
    assert set(range(MAX_BATCHES_PER_CALL)) <= set(source.fetched)


@pytest.mark.parametrize("deliver", [generate, as_dataset])
@pytest.mark.parametrize("count", [None, 100])
def test_a_dropped_iterator_closes_its_stream(source, deliver, count):
    stream = source.stream(count)
    iterator = iter(deliver(stream))
    assert (numbers(iterator, 10), len(source.open)) == (list(range(10)), 1)
    del iterator
    assert not source.open


def test_dropping_one_iterator_does_not_disturb_another(source):
    dataset = as_dataset(source.stream())
    kept = iter(dataset)
    assert numbers(kept, 5) == numbers(dataset, 5)
    assert numbers(kept, 60) == list(range(5, 65))
    del kept
    assert not source.open


DERIVED = {
    "take": lambda dataset: dataset.take(50),
    "map": lambda dataset: dataset.map(tf.identity, 2).prefetch(2),
    "repeat": lambda dataset: dataset.take(40).repeat(),
    "nested": lambda dataset: tf.data.Dataset.from_tensor_slices([dataset]).flat_map(lambda inner: inner),
    "traced": lambda dataset: tf.function(lambda inner: inner.take(50))(dataset),
    "distributed": lambda dataset: tf.distribute.OneDeviceStrategy("CPU").experimental_distribute_dataset(dataset),
}


@pytest.mark.parametrize("derive", DERIVED)
def test_a_derived_dataset_outlives_the_original(source, derive):
    derived = DERIVED[derive](as_dataset(source.stream()))
    collect()
    assert numbers(derived, 30) == list(range(30))
    iterator = iter(derived)
    del derived
    collect()
    assert numbers(iterator, 30) == list(range(30))


def test_an_iterator_over_keras_tuples_outlives_its_dataset(source):
    pairs = as_dataset(source.stream()).map(lambda x: ({"x": x[:, : int(x[0, 0]) + 1]}, x))
    iterator = iter(hashed_by_shape(pairs))
    del pairs
    collect()
    assert numbers((batch.y for batch in iterator), 30) == list(range(30))


def test_tensorflow_does_not_keep_the_stream_of_a_dropped_dataset(source):
    stream = source.stream()
    assert numbers(as_dataset(stream), 3) == [0, 1, 2]
    fetcher = weakref.ref(stream.fetch)
    del stream
    collect()
    assert fetcher() is None


@pytest.mark.parametrize("cores", [2, 24])
def test_a_users_map_with_autotune_gets_every_core_while_all_our_reads_block(monkeypatch, cores):
    monkeypatch.setattr(os, "cpu_count", lambda: cores)
    met = threading.Event()
    barrier = threading.Barrier(cores, met.set, timeout=30)

    def fetch(number):
        assert number < cores or met.wait(30)
        return [np.full((1, 1), number, np.float32)]

    def meet(batch):
        if batch[0, 0] < cores:
            barrier.wait()
        return batch

    stream = Stream(fetch, {"x": Output("float32", (1, 1))}, None, lambda named: named["x"], Policy(2, 1))
    dataset = as_dataset(stream).map(lambda batch: tf.numpy_function(meet, [batch], tf.float32), tf.data.AUTOTUNE)
    assert numbers(dataset, 2 * cores) == list(range(2 * cores))


@pytest.mark.parametrize("per_call", [1, 4])
@pytest.mark.parametrize("failing", [{0}, {5}, {3, 4}, {9}, set(range(10))])
def test_an_error_takes_the_place_of_its_own_batch_only(per_call, failing):
    def fetch(number):
        if number in failing:
            raise ValueError(f"batch {number} is damaged")
        return [np.full((1, 1), number, np.float32), np.array([b"text"], object)]

    outputs = {"x": Output("float32", (1, None)), "text": Output("string", (1,))}
    dataset = as_dataset(Stream(fetch, outputs, 10, lambda named: named["x"], Policy(2, per_call)))
    iterator = iter(dataset)
    for number in range(10):
        if number in failing:
            with pytest.raises(tf.errors.OpError, match=f"batch {number} is damaged"):
                next(iterator)
        else:
            assert numbers(iterator, 1) == [number]
    assert next(iterator, None) is None
    assert numbers(dataset.ignore_errors()) == [number for number in range(10) if number not in failing]
