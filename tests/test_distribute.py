"""Training on several devices, in several processes and on JAX, against the batches of a single process."""

import json
import os
import pickle
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from tests.distribute import jobs
from tests.helpers import take
from tests.test_examples import assert_falls, printed

TIMEOUT_SECONDS = 600


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distribute")
    jobs.write_all(folder)
    return folder


def run_workers(mode, folder, *environments):
    """Each worker's results. They all have to exit by themselves."""
    files = [folder / f"{mode}-{number}.pickle" for number in range(len(environments))]
    workers = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.distribute.worker", mode, folder, file],
            cwd=Path(__file__).parent.parent,
            env={**os.environ, "KERAS_BACKEND": "tensorflow", **environment},
        )
        for file, environment in zip(files, environments, strict=True)
    ]
    try:
        for worker in workers:
            assert worker.wait(TIMEOUT_SECONDS) == 0
    finally:
        for worker in workers:
            worker.kill()  # A cluster's workers take SIGTERM for a notice, and carry on.
            worker.wait()
    return [pickle.loads(file.read_bytes()) for file in files]


@pytest.fixture(scope="module")
def mirrored(folder):
    return run_workers("mirrored", folder, {})


@pytest.fixture(scope="module")
def multi_worker(folder):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    configs = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in range(2)]
    return run_workers("multi_worker", folder, *({"TF_CONFIG": config, "no_proxy": "127.0.0.1"} for config in configs))


@pytest.fixture(scope="module")
def jax(folder):
    if not find_spec("jax"):
        pytest.skip("jax is not installed")
    return run_workers("jax", folder, {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"})


@pytest.fixture(params=["mirrored", "multi_worker"])
def workers(request):
    return request.getfixturevalue(request.param)


def replica_batches(workers, job, part):
    """[steps][replicas][arrays]. It fails unless all workers took equally many steps."""
    steps = zip(*(results[job][part] for results in workers), strict=True)
    return [[batch for local in step for batch in local] for step in steps]


def flattened(batch):
    return [array for part in batch for array in ([part[k] for k in sorted(part)] if type(part) is dict else [part])]


def row_contents(arrays):
    return [b"".join(array.tobytes() for array in row) for row in zip(*arrays, strict=True)]


@pytest.mark.parametrize("job", jobs.JOBS)
def test_replicas_get_equal_slices_of_the_single_process_batch(workers, folder, job):
    data = jobs.open_job(job, folder)
    train = take(data.generator("train"), jobs.TRAIN_STEPS)
    for part, batches in {"train": train, "resumed": train[jobs.START_STEP :][:2]}.items():
        for replicas, batch in zip(replica_batches(workers, job, part), batches, strict=True):
            for *slices, whole in zip(*replicas, flattened(batch), strict=True):
                np.testing.assert_array_equal(np.stack(slices), np.stack(np.split(whole, 2)), part, strict=True)
    valid, scale = take(data.generator("valid"), data.validation_steps), 1 / data.schedule("valid").real_share
    for part in ("valid", "valid again"):
        for replicas, batch in zip(replica_batches(workers, job, part), valid, strict=True):
            values, weights = flattened(batch[:2]), flattened(batch[2:])
            joined, real = [np.stack(slices) for slices in zip(*replicas, strict=True)], len(values[0])
            joined = [np.concatenate(array) for array in joined]
            for got, expected in zip(joined, values, strict=False):
                np.testing.assert_array_equal(got[:real], expected, part, strict=True)
            for got, expected in zip(joined[len(values) :], weights, strict=True):
                np.testing.assert_allclose(got[:real], expected * scale, rtol=1e-6)
                assert not got[real:].any()


@pytest.mark.parametrize("job", jobs.JOBS)
def test_replicas_share_no_training_row(workers, job):
    for first, second in replica_batches(workers, job, "train"):
        assert set(row_contents(first)).isdisjoint(row_contents(second))


@pytest.mark.parametrize("job", jobs.JOBS)
def test_each_validation_item_counts_once(workers, folder, job):
    data = jobs.open_job(job, folder)
    counted = [
        row
        for replicas in replica_batches(workers, job, "valid")
        for *arrays, weights in replicas
        for row, weight in zip(row_contents(arrays), weights, strict=True)
        if weight.any()
    ]
    assert len(set(counted)) == len(counted) == sum(batch["weights"].sum() for batch in data.batches("valid"))
    if job not in ("wavenet", "separation"):  # Those two cut several items from a record.
        assert len(counted) == len(data.rows["valid"])


@pytest.mark.parametrize("job", jobs.VARYING)
def test_batch_sizes_vary_and_still_divide(workers, job):
    sizes = [(len(first[0]), len(second[0])) for first, second in replica_batches(workers, job, "train")]
    assert len(set(sizes)) > 1
    assert all(first == second for first, second in sizes)


def trained_with_numpy(data):
    """The kernel after plain gradient descent, and each epoch's mean loss over the real validation frames."""
    kernel, losses = np.ones((data.hp.num_mels, data.hp.num_spec)), []
    train = data.generator("train", **jobs.KEYS)
    for _ in range(jobs.EPOCHS):
        for x, y in take(train, data.steps_per_epoch):
            kernel -= jobs.LEARNING_RATE * 2 * np.einsum("btm,bts->ms", x, x @ kernel - y) / y.size
        errors = [
            (mel @ kernel - linear)[:frames]
            for batch in data.batches("valid")
            for mel, linear, frames in zip(*map(batch.get, [*jobs.KEYS.values(), "spec_lengths"]), strict=True)
        ]
        losses.append(np.mean(np.concatenate(errors) ** 2))
    return kernel, losses


@pytest.mark.parametrize("job", jobs.TRAINED)
@pytest.mark.parametrize("mode", ["mirrored", "multi_worker", "jax"])
def test_training_ends_where_plain_gradient_descent_does(request, folder, mode, job):
    """`model.fit` and `model.evaluate`, except with several workers, where Keras 3 needs the example's loop."""
    kernel, losses = trained_with_numpy(jobs.open_job(job, folder))
    for results in request.getfixturevalue(mode):
        np.testing.assert_allclose(results[job]["kernel"], kernel, rtol=1e-4)
        np.testing.assert_allclose(results[job]["valid losses"], losses, rtol=1e-4)
        np.testing.assert_allclose(results[job]["last valid loss"], losses[-1], rtol=1e-4)


def test_streaming_is_sharded_by_file(folder, multi_worker):
    data = jobs.open_job("tts", folder)
    first, second = (results["streamed"] for results in multi_worker)
    assert sorted(first + second) == data.store.uids(data.rows["train"])
    shards = [{int(uid[1:]) // data.hp.records_per_shard for uid in own} for own in (first, second)]
    assert abs(len(first) - len(second)) <= 1
    assert len(shards[0] & shards[1]) <= 1


def test_the_multi_worker_example_learns_the_same_on_both_workers(multi_worker):
    first, second = (results["example"] for results in multi_worker)
    assert first == second
    assert_falls(first, "loss")  # The records are noise, so one epoch learns all that helps in validation.
    assert len(printed("val_loss", first)) == 3


@pytest.mark.parametrize("view", ["keras", "generator"])
def test_jax_takes_several_steps_per_execution(folder, jax, view):
    kernel, losses = trained_with_numpy(jobs.open_job("tts", folder))
    np.testing.assert_allclose(jax[0][f"two steps, {view}"]["kernel"], kernel, rtol=1e-4)
    np.testing.assert_allclose(jax[0][f"two steps, {view}"]["valid losses"], losses, rtol=1e-4)


def test_class_weights_reach_fit_under_a_strategy(folder, mirrored):
    data = jobs.open_job("emotion", folder)
    weights = [data.class_weights[label] for batch in take(data.batches(), 3) for label in batch["labels"]]
    assert mirrored[0]["class-weighted loss"] == pytest.approx(np.mean(weights) * np.log(4), rel=1e-5)
