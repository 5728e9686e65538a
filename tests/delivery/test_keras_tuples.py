"""Tuples that hash by shape, against the plain dataset that they are made from."""

import gc
import pickle
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfaudio_input.delivery.keras_tuples import _BatchType, hashed_by_shape

STEPS = 6


def plain(steps=STEPS, weighted=False):
    """Each batch has a length of its own."""

    def batch(step):
        mel = tf.random.stateless_normal(tf.stack([2, step + 1, 3]), [step, 0])
        parts = {"mel": mel, "gain": tf.ones([2, 1, 1])}, {"up": 2 * mel, "down": -mel}
        return (*parts, {"up": tf.abs(mel[..., 0]), "down": tf.abs(mel[..., 1])}) if weighted else parts

    return tf.data.Dataset.range(steps).map(batch)


def total(batch):
    assert {type(part) for part in batch} == {dict}
    return batch[0]["mel"] * batch[0]["gain"] + 3 * batch[1]["up"] + 7 * batch[1]["down"]


def stepping_inside(dataset, **options):
    step, iterator = tf.function(lambda batches: total(next(batches)), **options), iter(dataset)
    return [step(iterator) for _ in range(STEPS)]


def with_an_array_added(dataset):
    batch = next(iter(dataset))
    batch[0]["gain"] = np.float32([5])
    return tf.function(total)(batch)


def concrete(dataset):
    x, y = batch = next(iter(dataset))
    function = tf.function(total).get_concrete_function(batch)
    with pytest.raises(TypeError):
        function((x, {"up": y["up"]}))
    return function(batch), function(tf.nest.map_structure(np.array, (x, y)))


USES = {
    "loop": lambda dataset: [total((x, y)) for x, y in dataset],
    "function": lambda dataset: list(map(tf.function(total, reduce_retracing=True), dataset)),
    "returned": lambda dataset: tf.function(lambda batch: batch)(next(iter(dataset))),
    "signature": lambda dataset: list(map(tf.function(total, input_signature=[dataset.element_spec]), dataset)),
    "concrete": concrete,
    "from specs": lambda dataset: list(
        map(tf.function(total).get_concrete_function(iter(dataset).element_spec), dataset)
    ),
    "prefetched": lambda dataset: list(dataset.prefetch(1)),
    "changed": with_an_array_added,
    "iterator": stepping_inside,
    "iterator's signature": lambda dataset: stepping_inside(
        dataset, input_signature=[tf.data.IteratorSpec(dataset.element_spec)]
    ),
    "traced": lambda dataset: tf.function(lambda: total(next(iter(dataset))))(),
    "numpy": lambda dataset: list(dataset.as_numpy_iterator()),
    "map": lambda dataset: list(dataset.map(lambda x, y: total((x, y))).take(3)),
    "concatenate": lambda dataset: list(dataset.concatenate(plain())),
    "sample": lambda dataset: list(tf.data.Dataset.sample_from_datasets([dataset, plain()], seed=1)),
    "one batch": lambda dataset: list(tf.data.Dataset.from_tensors(next(iter(dataset))).map(lambda x, y: y)),
    "pickled": lambda dataset: total(pickle.loads(pickle.dumps(next(iter(dataset))))),
    "tree": lambda dataset: keras.tree.map_structure(np.array, next(iter(dataset))),
    "distributed": lambda dataset: list(
        tf.distribute.OneDeviceStrategy("CPU").experimental_distribute_dataset(dataset)
    ),
    "cardinality": lambda dataset: len(dataset),
}


@pytest.mark.parametrize("use", USES)
def test_it_serves_as_the_plain_dataset_does(use):
    tf.nest.map_structure(np.testing.assert_array_equal, USES[use](hashed_by_shape(plain())), USES[use](plain()))


@pytest.mark.parametrize("options", [{}, {"run_eagerly": True}, {"steps_per_execution": 2}])
def test_a_model_with_named_losses_and_weights_learns_the_same(options):
    def results(dataset):
        keras.utils.set_random_seed(0)
        inputs = {"mel": keras.Input((None, 3), name="mel"), "gain": keras.Input((1, 1), name="gain")}
        outputs = {name: keras.layers.Dense(3, name=name)(inputs["mel"] * inputs["gain"]) for name in ("up", "down")}
        model = keras.Model(inputs, outputs)
        model.compile("sgd", {"up": "mae", "down": "mse"}, **options)
        history = model.fit(dataset, validation_data=dataset, shuffle=False, verbose=0).history
        return history, model.get_weights()

    np.testing.assert_equal(results(hashed_by_shape(plain(weighted=True))), results(plain(weighted=True)))


def test_a_step_is_not_compared_with_every_shape_seen_so_far(monkeypatch):
    step, batches = tf.function(total, reduce_retracing=True), list(hashed_by_shape(plain(60)))
    for batch in batches:
        step(batch)
    compared, equal = [], _BatchType.__eq__
    monkeypatch.setattr(_BatchType, "__eq__", lambda own, other: compared.append(other) or equal(own, other))
    step(batches[-1])
    assert 0 < len(compared) < 10
    assert step.experimental_get_tracing_count() == 2


def test_a_traced_function_keeps_no_batch():
    step, batch = tf.function(total), next(iter(hashed_by_shape(plain())))
    step(batch)
    mel = weakref.ref(batch[0]["mel"])
    del batch
    gc.collect()
    assert mel() is None
