"""A numbered sequence of batches, and its delivery as a Python generator."""

import itertools
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfaudio_input.delivery.policy import Policy, is_worth_reading_ahead

_TRIAL_BATCHES = 3

Fetch = Callable[[int], list[np.ndarray]]


class Output(NamedTuple):
    """What one key of a batch holds. A job's `outputs` gives one for each key.

    Attributes:
        dtype: NumPy's name for it, or "string".
        shape: That of one row, without the batch axis. None marks an axis whose size varies.

    Example:
        >>> from tfaudio_input import HParams, TFDataSet
        >>> TFDataSet(HParams.load("records", batch_size=4), "records").outputs("train")["mel_targets"]
        Output(dtype='float32', shape=(None, 80))
    """

    dtype: str  # NumPy's name, or "string".
    shape: tuple[int | None, ...] = ()


class Fetcher:
    """A function from number to batch that holds files and buffers only between a call and `close`.

    Any thread may call it or close it at any time. A forked process opens files and buffers of its own.

    Args:
        open_fetch: Gives a function from number to batch, whose files and buffers go when it is dropped.
    """

    def __init__(self, open_fetch: Callable[[], Fetch]) -> None:
        self._open_fetch = open_fetch
        self._by_process: dict[int, Fetch] = {}

    def __call__(self, number: int) -> list[np.ndarray]:
        process = os.getpid()
        fetch = self._by_process.get(process)
        if fetch is None:  # Of threads that get here together, all use what the first one opened.
            fetch = self._by_process.setdefault(process, self._open_fetch())
        return fetch(number)

    def close(self) -> None:
        self._by_process.clear()


@dataclass(frozen=True)
class Stream:
    """What to deliver.

    Attributes:
        fetch: Number to batch, as one array per entry of `outputs`. Any thread may call it, in any order.
        outputs: Their shapes include the batch axis.
        count: None if it is endless.
        arrange: Gives the values by key the structure that the caller gets.
    """

    fetch: Fetch
    outputs: Mapping[str, Output]
    count: int | None
    arrange: Callable[[dict[str, Any]], Any]
    policy: Policy


def close(stream: Stream) -> None:
    """Frees the stream's files and buffers until its next batch is fetched."""
    if isinstance(stream.fetch, Fetcher):
        stream.fetch.close()


def generate(stream: Stream) -> Iterator[Any]:
    """The batches. Threads, files and buffers go when the generator ends, is closed or is dropped.

    In a forked process, it goes on from the batch that it had reached.
    """
    end = sys.maxsize if stream.count is None else stream.count
    number = heavy_in_a_row = 0
    read_ahead = None
    is_finalizing = sys.is_finalizing  # By then, modules have lost their globals and threads have been joined.
    try:
        while number < end and (heavy_in_a_row < _TRIAL_BATCHES or stream.policy.reads_ahead):
            began = time.perf_counter()
            arrays = stream.fetch(number)
            heavy_in_a_row = heavy_in_a_row + 1 if _is_heavy(arrays, time.perf_counter() - began) else 0
            number += 1
            yield _arranged(stream, arrays)
            del arrays
        while number < end:
            if read_ahead is None or read_ahead.is_inherited:
                read_ahead = _ReadAhead(stream, range(number, end))
            number += 1
            yield _arranged(stream, read_ahead.take())
    finally:
        if not is_finalizing():
            if read_ahead is not None:
                read_ahead.stop()
            close(stream)


class _ReadAhead:
    """Fetches the batches with the given numbers in threads, a few before they are taken."""

    def __init__(self, stream: Stream, numbers: range) -> None:
        self._fetch = stream.fetch
        self._numbers = iter(numbers)
        self._process = os.getpid()
        self._pool = ThreadPoolExecutor(stream.policy.threads, "tfaudio")
        self._futures: deque[Future[list[np.ndarray]]] = deque()
        self._submit(stream.policy.threads + 1)

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a fork, in which the threads don't exist."""
        return self._process != os.getpid()

    def take(self) -> list[np.ndarray]:
        self._submit(1)
        return self._futures.popleft().result()

    def stop(self) -> None:
        if not self.is_inherited:
            self._pool.shutdown(cancel_futures=True)
        self._futures.clear()

    def _submit(self, count: int) -> None:
        for number in itertools.islice(self._numbers, count):
            self._futures.append(self._pool.submit(self._fetch, number))


def _is_heavy(arrays: list[np.ndarray], seconds: float) -> bool:
    return is_worth_reading_ahead(len(arrays[0]), sum(array.nbytes for array in arrays), seconds)


def _arranged(stream: Stream, arrays: list[np.ndarray]) -> Any:
    return stream.arrange(dict(zip(stream.outputs, arrays, strict=True)))
