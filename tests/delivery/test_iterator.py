"""Our iterator, against TensorFlow's own on the same dataset."""

import numpy as np
import pytest
import tensorflow as tf

from tfaudio_input.delivery.iterator import BatchDataset

NESTINGS = {
    "tensor": lambda n: n,
    "dict": lambda n: {"z": n, "a": tf.fill([n], 1.5), "m": tf.strings.as_string(n)},
    "tuples": lambda n: ({"b": n, "a": n + 1}, (n + 2, n + 3), tf.fill([2, n], 1)),
}


def numbers():
    return BatchDataset(tf.data.Dataset.range(6).map(lambda n: {"n": n}))


@pytest.mark.parametrize("nesting", NESTINGS)
def test_elements_are_those_of_the_plain_dataset(nesting):
    plain = tf.data.Dataset.range(4).map(NESTINGS[nesting])
    assert repr(list(BatchDataset(plain))) == repr(list(plain))  # It shows the types, and the order of keys.


def test_every_way_to_advance_shares_one_position():
    iterator, inside = iter(numbers()), tf.function(lambda batches: next(batches))
    captured = tf.function(lambda: next(iterator))
    steps = [next(iterator), inside(iterator), iterator.get_next(), captured()]
    steps += [iterator.get_next_as_optional().get_value(), *iterator]
    assert [int(step["n"]) for step in steps] == list(range(6))
    assert next(iterator, None) is None


def test_a_checkpoint_moves_it_back(tmp_path):
    iterator = iter(numbers())
    next(iterator)
    checkpoint = tf.train.Checkpoint(iterator=iterator)
    path = checkpoint.save(str(tmp_path / "saved"))
    next(iterator)
    checkpoint.restore(path)
    assert [int(step["n"]) for step in iterator] == [1, 2, 3, 4, 5]


def test_it_ends_under_asynchronous_execution():
    dataset = numbers()
    with tf.experimental.async_scope():
        steps = [step["n"] for step in dataset]
    np.testing.assert_array_equal(steps, range(6))
