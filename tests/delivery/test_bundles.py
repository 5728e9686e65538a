"""Arrays that reach TensorFlow in bundles must come out as they went in."""

import numpy as np
import pytest
import tensorflow as tf

from tfaudio_input import Output
from tfaudio_input.delivery.policy import Policy
from tfaudio_input.delivery.stream import Stream
from tfaudio_input.delivery.tf_data import as_dataset

DTYPES = ["float32", "float16", "int32", "int64", "uint8", "uint64", "bool", "complex64", "string"]


def random_array(rng, dtype, shape):
    shape = [rng.integers(4) if size is None else size for size in shape]
    if dtype == "string":
        return np.array([b"", b"a\0", "é".encode()], object)[rng.integers(3, size=shape)]
    array = rng.integers(100, size=shape).astype(dtype)
    return np.asfortranarray(array) if rng.random() < 0.3 else array


def dataset_of(batches, outputs, small_keys, per_call):
    policy = Policy(2, per_call, small_keys=frozenset(small_keys))
    return as_dataset(Stream(batches.__getitem__, outputs, len(batches), lambda named: named, policy))


@pytest.mark.parametrize("seed", range(6))
def test_any_keys_come_out_as_they_went_in(seed):
    rng = np.random.default_rng(seed)
    shapes = [(2,), (None,), (2, None), (None, 3), (2, None, None)]
    outputs = {f"k{n}": Output(str(rng.choice(DTYPES)), shapes[rng.integers(len(shapes))]) for n in range(20)}
    batches = [[random_array(rng, *output) for output in outputs.values()] for _ in range(7)]
    dataset = dataset_of(batches, outputs, [key for key in outputs if rng.random() < 0.8], per_call=1 + seed % 3)
    assert dataset.element_spec == {key: tf.TensorSpec(shape, dtype) for key, (dtype, shape) in outputs.items()}
    for got, expected in zip(dataset.as_numpy_iterator(), batches, strict=True):
        for key, array in zip(outputs, expected, strict=True):
            np.testing.assert_array_equal(got[key], array, strict=True)


@pytest.mark.parametrize("wrong", [np.zeros(2, np.int32), np.zeros(2, np.float64), np.zeros((2, 1), np.float32)])
def test_an_array_that_is_not_as_declared_is_named(wrong):
    outputs = dict.fromkeys("abc", Output("float32", (2,)))
    right = np.zeros(2, np.float32)
    with pytest.raises(tf.errors.OpError, match=rf"gave 'b' as {wrong.dtype}.*declares float32"):
        list(dataset_of([[right, wrong, right]], outputs, outputs, per_call=1))
