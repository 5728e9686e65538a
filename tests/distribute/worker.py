"""Runs every job under one strategy or backend, and saves what it saw.

python -m tests.distribute.worker mirrored|multi_worker|jax FOLDER RESULT_FILE
"""

import contextlib
import io
import itertools
import pickle
import sys
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from absl import flags

from tests.distribute.jobs import EPOCHS, JOBS, KEYS, LEARNING_RATE, START_STEP, TRAIN_STEPS, TRAINED, open_job


def served(strategy, batches, count=None):
    """[steps][local replicas] the flattened tuple that each replica got."""
    return [
        [[array.numpy() for array in tf.nest.flatten(own)] for own in strategy.experimental_local_results(batch)]
        for batch in itertools.islice(batches, count)
    ]


def all_served(strategy, data):
    valid = data.distribute(strategy, "valid")
    return {
        "train": served(strategy, data.distribute(strategy, "train"), TRAIN_STEPS),
        "resumed": served(strategy, data.distribute(strategy, "train", start_step=data.state(START_STEP)), 2),
        "valid": served(strategy, valid),
        "valid again": served(strategy, valid),
    }


def linear_model(hp, **options):
    model = keras.Sequential(
        [keras.Input((None, hp.num_mels)), keras.layers.Dense(hp.num_spec, use_bias=False, kernel_initializer="ones")]
    )
    model.compile(keras.optimizers.SGD(LEARNING_RATE), "mse", **options)
    return model


def keras_fit(model, data, view, **options):
    valid = view("valid", **KEYS)
    options |= {"steps_per_epoch": data.steps_per_epoch, "epochs": EPOCHS, "shuffle": False, "verbose": 0}
    history = model.fit(view("train", **KEYS), validation_data=valid, **options).history
    losses = [*history["val_loss"][:-1], model.evaluate(valid, verbose=0)]
    return {"kernel": model.get_weights()[0], "valid losses": losses, "last valid loss": history["val_loss"][-1]}


def under_mirrored(jobs):
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    results = {name: all_served(strategy, data) for name, data in jobs.items()}
    for name, counts_steps in zip(TRAINED, (True, False), strict=True):
        data = jobs[name]
        with strategy.scope():
            model = linear_model(data.hp)
        assert data.distribute(strategy, "valid").cardinality == data.validation_steps
        steps = data.validation_steps if counts_steps else None
        results[name] |= keras_fit(model, data, partial(data.distribute, strategy), validation_steps=steps)
    with strategy.scope():
        layers = [keras.layers.GlobalMaxPooling1D(), keras.layers.Dense(4, "softmax", kernel_initializer="zeros")]
        model = keras.Sequential([keras.Input((None, 4)), *layers])
        model.compile(keras.optimizers.SGD(0.0), "sparse_categorical_crossentropy")
    # Distributing a finite pass has left the strategy able to share out a plain dataset.
    shared = next(iter(strategy.experimental_distribute_dataset(jobs["emotion"].train())))
    uids = np.concatenate(strategy.experimental_local_results(shared["uid"]))
    assert uids.tolist() == next(jobs["emotion"].batches())["uid"].tolist()
    weighted = jobs["emotion"].distribute(strategy, sample_weight="class_weights")
    history = model.fit(weighted, steps_per_epoch=3, shuffle=False, verbose=0).history
    return results | {"class-weighted loss": history["loss"][0]}


def under_multi_worker(jobs):
    """Runs the example as a program, and then its loop on the linear model."""
    sys.path.append("examples")
    import multi_worker

    records = jobs["tts"].store.url
    with contextlib.redirect_stdout(io.StringIO()) as output:
        multi_worker.main(flags.FLAGS(["example", f"--records={records}", f"--hparams={records}", "--epochs=3"]))
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    results = {name: all_served(strategy, data) for name, data in jobs.items()}
    for name in TRAINED:
        with strategy.scope():
            model = linear_model(jobs[name].hp)
        epochs = multi_worker.train(strategy, model, keras.losses.mean_squared_error, jobs[name], EPOCHS, **KEYS)
        losses = [epoch["val_loss"] for epoch in epochs]
        results[name] |= {"kernel": model.get_weights()[0], "valid losses": losses, "last valid loss": losses[-1]}
    return results | {"example": output.getvalue(), "streamed": streamed_uids(strategy, jobs["tts"])}


def streamed_uids(strategy, data):
    """Those that this worker gets in one epoch."""

    def for_host(context):
        own = data.streaming(epochs=1, rank=context.input_pipeline_id, world_size=context.num_input_pipelines)
        return own.map(lambda batch: tf.strings.to_number(tf.strings.substr(batch["uid"], 1, 5)))

    batches = strategy.distribute_datasets_from_function(for_host)
    return [f"u{int(number):05d}" for ((own,),) in served(strategy, batches) for number in own]


def under_jax(jobs):
    assert keras.backend.backend() == "jax"
    results = {name: keras_fit(linear_model(jobs[name].hp), jobs[name], jobs[name].keras) for name in TRAINED}
    data = jobs["tts"]
    for view in ("keras", "generator"):
        model = linear_model(data.hp, steps_per_execution=2)
        results[f"two steps, {view}"] = keras_fit(model, data, getattr(data, view))
    return results


if __name__ == "__main__":
    mode, folder, result_file = sys.argv[1:]
    run = {"mirrored": under_mirrored, "multi_worker": under_multi_worker, "jax": under_jax}[mode]
    Path(result_file).write_bytes(pickle.dumps(run({name: open_job(name, Path(folder)) for name in JOBS})))
