"""The speaker recipe made by threads, by process pools and by Dask, and what each batch costs the trainer."""

import contextlib
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import loky

from benchmarks import measuring
from benchmarks.augmented import recipe
from benchmarks.augmented.inputs import AugmentedInputs
from benchmarks.augmented.ours import job_and_settings
from benchmarks.running import contend, contender
from tfaudio_input import HParams, SpeakerDataSet

WORKERS = 2
COSTED_BATCHES = 40


@contextlib.contextmanager
def _dask():
    from distributed import Client, LocalCluster

    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **loopback) as cluster,
        Client(cluster, direct_to_workers=True) as client,
    ):
        client.wait_for_workers(WORKERS)
        yield client


ENGINES = {
    "threads": contextlib.nullcontext,
    "ProcessPoolExecutor": lambda: ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn")),
    "loky": lambda: loky.ProcessPoolExecutor(WORKERS),
    "Dask": _dask,
}


def batches(engine, view, corpus, noise, responses):
    """Beside the rate: CPU seconds per batch in this process and in its workers. Dask's scheduler runs in this one."""
    _, settings = job_and_settings(noise, responses, crops=True, augments=True)
    data = SpeakerDataSet(HParams.load(corpus, **settings, read_threads=WORKERS), corpus)
    if view == "train":
        from benchmarks import tensorflow_peers

        tensorflow_peers.start_runtime()
    with ENGINES[engine]() as executor:
        stream = iter(getattr(data, view)(executor=executor))
        for _ in range(COSTED_BATCHES):  # Every worker has opened the dataset and compiled its code by then.
            next(stream)
        result = recipe.measure(lambda: stream, crops=True)
        began = time.process_time()
        for _ in range(COSTED_BATCHES):
            next(stream)
        consumer = (time.process_time() - began) / COSTED_BATCHES
        stream = None
    if executor:
        worker = result["cpu_per_row"] * recipe.CROP_BATCH - consumer
        result |= {"consumer_cpu": consumer, "worker_cpu": worker, "workers_per_trainer": worker / consumer}
    return result


def executors(inputs, peers):
    inputs = AugmentedInputs(inputs.corpora, inputs.work)
    wavs = {"corpus": inputs.speakers(), "noise": inputs.noise(), "responses": inputs.responses()}
    records = {name: inputs.waveform_records(folder) for name, folder in wavs.items()}
    for view, engines in {"batches": ENGINES, "train": ("threads", "loky")}.items():
        field = {engine: contender("executors.batches", engine=engine, view=view, **records) for engine in engines}
        yield f"Recipe, 2 s crops, {view}()", contend(field)


if __name__ == "__main__":
    measuring.serve(globals())
