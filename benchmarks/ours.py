"""Our contenders."""

import itertools
import time
from pathlib import Path

import numpy as np

import tfaudio_input as api
from benchmarks import measuring


def dataset(job, records, view="train", settings=None, cold=False):
    hp = api.HParams.load(records, **settings or {})
    kind = getattr(api, job)
    if view != "generator":
        from benchmarks import tensorflow_peers

        tensorflow_peers.start_runtime()
    if view == "fit":
        return tensorflow_peers.measure_fit(lambda: kind(hp, records).keras(), hp.batch_size)

    def start():
        return iter(getattr(kind(hp, records), view)())

    def frames(batch):
        padded = batch["mel_targets" if job == "TFDataSet" else "features"].shape
        return int(np.sum(batch["spec_lengths" if job == "TFDataSet" else "lengths"])), padded[0] * padded[1]

    if cold:
        return measuring.measure_cold(start, lambda _: hp.batch_size, Path(records), len(api.Records(records)) * 3 // 4)
    is_padded = view in ("train", "streaming") and job in ("TFDataSet", "EmotionDataSet")
    result = measuring.measure(start, lambda _: hp.batch_size, frames if is_padded else None)
    batches = itertools.islice(kind(hp, records).batches(), 40)
    return result | {"batch_bytes": max(sum(array.nbytes for array in batch.values()) for batch in batches)}


def lookups(records):
    def start():
        opened = api.Records(records)
        return map(opened.__getitem__, itertools.cycle(np.random.default_rng(0).permutation(opened.uids).tolist()))

    api.Records  # noqa: B018 (imports it)
    return measuring.measure(start, lambda _: 1)


def mean_record_bytes(records):
    return sum(path.stat().st_size for path in Path(records).glob("*.tfr")) // len(api.Records(records))


def memcpy(records):
    """The limit: two threads copy each record's bytes once, from memory too large for the caches."""
    from concurrent.futures import ThreadPoolExecutor

    size = mean_record_bytes(records)
    source = np.ones(((1 << 29) // size // 64, 2, 32 * size), np.uint8)
    target, pool = np.empty_like(source[0]), ThreadPoolExecutor(2)

    def start():
        return (list(pool.map(np.copyto, target, halves)) for halves in itertools.cycle(source))

    return {"rate": measuring.measure(start, lambda _: 64)["rate"]}


def scale(job, records, settings):
    """Opening, the first batch at a late step, and the longest wait around epoch boundaries."""
    from benchmarks import tensorflow_peers

    kind, hp = getattr(api, job), api.HParams.load(records, **settings)
    tensorflow_peers.start_runtime()
    resident, began = measuring.reset_peak(), time.perf_counter()
    data = kind(hp, records)
    next(iter(data.train(start_step=123_456_789)))
    result = {"first_batch": time.perf_counter() - began}
    waits = []
    for epoch in (1, 2, 3):
        batches = iter(data.train(start_step=epoch * data.steps_per_epoch - 200))
        times = [time.perf_counter() for _ in itertools.islice(batches, 400)]
        waits.append(np.diff(times).max())
    index = sum(path.stat().st_size for path in Path(records).glob("index*"))
    return result | {"stall": max(waits), "memory": measuring.peak_bytes() - resident, "index_bytes": index}


def read_for_a_while(job, records, settings, seconds):
    """For the profiler: one thread, so that nothing waits for the GIL."""
    import threading

    from tfaudio_input.delivery import policy

    policy.MIN_ROW_SECONDS_FOR_THREADS = policy.MIN_ROW_BYTES_FOR_THREADS = float("inf")
    batches = getattr(api, job)(api.HParams.load(records, **settings), records).batches()
    next(batches)
    print("reading", flush=True)
    stop = threading.Event()
    threading.Timer(seconds, stop.set).start()
    while not stop.is_set():
        next(batches)
    return {}


if __name__ == "__main__":
    measuring.serve(globals())
