"""What runs on an executor's workers: each opens a dataset once, and then makes any of its batches."""

import contextlib
import functools
import os
import pickle
import socket
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfaudio_input.delivery import memory_files
from tfaudio_input.delivery.memory_files import Address, Stored
from tfaudio_input.delivery.packing import code_digest
from tfaudio_input.delivery.stream import Fetch
from tfaudio_input.errors import SettingsError

MAX_DATASETS = 8
MAX_STREAMS_PER_DATASET = 4
MAX_IDLE_SECONDS = 600


class Reply(NamedTuple):
    """A task's result.

    Attributes:
        worker: Names the process. On Dask it is the worker's address.
        thread: A Dask worker may have several.
        arrays: None if the worker lacks the dataset.
    """

    worker: str
    thread: int
    arrays: Sequence[np.ndarray | Stored] | None


class _OpenDataset:
    def __init__(self, dataset: Any) -> None:
        self.last_use = time.monotonic()

        @functools.lru_cache(MAX_STREAMS_PER_DATASET)
        def fetch_for(request: bytes) -> Fetch:
            return pickle.loads(request)(dataset)

        self.fetch_for = fetch_for


_datasets: dict[str, _OpenDataset] = {}  # By their `key_of`.
_lock = threading.Lock()


def make_batch(
    code: str, key: str, source: bytes | Address | None, request: bytes, number: int, target: Address | None
) -> Reply:
    """The task. Its arguments are plain values, so that any other version of the package gets as far as the check.

    Args:
        code: The sender's `code_digest`.
        key: The dataset's `key_of`.
        source: The packed dataset, or the memory file that holds it, or nothing.
        request: A pickled function from the dataset to a `Fetch`.
        target: A memory file for the batch's large arrays.
    """
    if code != code_digest():
        raise SettingsError(
            f"A worker on {socket.gethostname()} has another version of tfaudio_input, in {Path(__file__).parents[1]}, "
            "so its batches could differ. Install the same on all workers, and start them again."
        )
    with _lock:
        dataset = _datasets.get(key) or _open(key, source)
        if dataset is None:
            return Reply(_name(), threading.get_ident(), None)
        dataset.last_use = time.monotonic()
        fetch = dataset.fetch_for(request)
    arrays = fetch(number)
    return Reply(_name(), threading.get_ident(), memory_files.store(arrays, target) if target else arrays)


def _open(key: str, source: bytes | Address | None) -> _OpenDataset | None:
    packed = memory_files.read(source) if isinstance(source, tuple) else source
    if packed is None:
        return None
    try:
        dataset = _OpenDataset(pickle.loads(packed))
    except ImportError as error:
        raise SettingsError(
            f"A worker on {socket.gethostname()} can't import what the dataset uses: {error}. Install it there, or "
            "send your own module along with cloudpickle.register_pickle_by_value(module)."
        ) from None
    if len(_datasets) == MAX_DATASETS:
        del _datasets[min(_datasets, key=lambda other: _datasets[other].last_use)]
    _datasets[key] = dataset
    _start_closing_idle_datasets(os.getpid())
    return dataset


@functools.cache  # Once per process.
def _start_closing_idle_datasets(process: int) -> None:
    def watch() -> None:
        while True:
            time.sleep(MAX_IDLE_SECONDS / 10)
            with _lock:
                oldest_kept = time.monotonic() - MAX_IDLE_SECONDS
                for key in [key for key, dataset in _datasets.items() if dataset.last_use < oldest_kept]:
                    del _datasets[key]

    threading.Thread(target=watch, name="tfaudio-idle", daemon=True).start()


def _name() -> str:
    if dask := sys.modules.get("distributed"):
        with contextlib.suppress(ValueError):  # This is no Dask worker.
            return dask.get_worker().address
    return f"{socket.gethostname()}:{os.getpid()}"
