"""Has the user's executor make a stream's batches, a bounded number ahead of the one that is asked for."""

import dataclasses
import logging
import os
import queue
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from tfaudio_input.conversion.executors import as_executor, cancel, is_dask, result_of
from tfaudio_input.delivery.stream import Fetch, Fetcher, Stream
from tfaudio_input.delivery.tasks import Packed, ProcessTasks, Tasks, ThreadTasks
from tfaudio_input.delivery.worker import Reply
from tfaudio_input.errors import RecordsError, SettingsError

MAX_IN_FLIGHT = 128
WARNING_SECONDS = 60
_log = logging.getLogger("tfaudio_input")


def on_executor(stream: Stream, executor: Any, dataset: Any, request: Callable[[Any], Fetch]) -> Stream:
    """The same stream, with its batches made by an executor or a Dask client.

    Args:
        request: Gives the stream's `fetch` from a copy of `dataset`. It goes with every task, so it must be small.
    """
    executor = as_executor(executor)
    open_tasks: Callable[[], Tasks]
    if isinstance(executor, ThreadPoolExecutor):
        open_tasks = partial(ThreadTasks, executor, partial(request, dataset))
    else:
        open_tasks = partial(ProcessTasks, executor, Packed(dataset, request))
    fetch = Fetcher(lambda: _InFlight(open_tasks(), stream.count))
    policy = stream.policy._replace(threads=1, batches_per_call=1, reads_ahead=True)
    return dataclasses.replace(stream, fetch=fetch, policy=policy)


class _InFlight:
    """A `Fetch` that keeps two tasks under way for each worker thread that has lately replied, and two more.

    So it finds an executor's size by itself, and follows a cluster that grows. Dropping it cancels the tasks.

    Args:
        count: The batches in a finite pass. None are made ahead across a pass's end.
    """

    def __init__(self, tasks: Tasks, count: int | None) -> None:
        self._tasks, self._count = tasks, count
        self._futures: dict[int, Future[Reply]] = {}  # By number, oldest first, until the batch is taken.
        self._ended: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._replied: deque[tuple[str, int]] = deque(maxlen=2 * MAX_IN_FLIGHT)
        self._settled: set[int] = set()  # Their futures hold a batch or an error.
        self._carriers: dict[str, int] = {}  # For a worker, the task that is taking the dataset to it.
        self._held: dict[str, list[int]] = {}  # For a worker, the tasks that it turned down meanwhile.
        self._retried: set[int] = set()
        self._lock = threading.Lock()
        weakref.finalize(self, _stop, tasks.executor, self._futures, os.getpid()).atexit = False

    def __call__(self, number: int) -> list[np.ndarray]:
        with self._lock:
            try:
                return self._take(number)
            except BrokenExecutor as error:
                self._forget(list(self._futures))
                raise RecordsError(
                    f"A worker died while batch {number} was made, perhaps for lack of memory: {error} "
                    "Start another executor, and go on from your last step with start_step."
                ) from error
            except BaseException:  # Its traceback would keep this object, and so the tasks.
                self._forget(list(self._futures))
                raise

    def _take(self, number: int) -> list[np.ndarray]:
        self._fill(number)
        patience = WARNING_SECONDS
        while number not in self._settled:
            try:
                self._handle(self._ended.get(timeout=patience))
            except queue.Empty:
                _log.warning("No batch has come for %d s. Does the executor have free workers?", patience)
                patience *= 2
                if is_dask(self._tasks.executor):  # Its future never ends if fetching the result fails.
                    self._forget([other for other in self._futures if other not in self._settled])
            self._fill(number)
        self._settled.remove(number)
        self._retried.discard(number)
        try:
            reply = result_of(self._futures.pop(number))
        except ModuleNotFoundError as error:
            if not str(error.name).startswith("tfaudio_input"):
                raise
            raise SettingsError(f"A worker lacks this version of tfaudio_input: {error}. Install it there.") from None
        return self._tasks.arrays_of(number, reply)

    def _fill(self, first: int) -> None:
        size = min(2 * len(set(self._replied)) + 2, MAX_IN_FLIGHT)
        end = min(first + size, (first // self._count + 1) * self._count) if self._count else first + size
        for number in range(first, end):
            if number not in self._futures:
                self._submit(number)
        # A second iterator may want the others. Whoever jumps about never does.
        others = [number for number in self._futures if not first <= number < end]
        self._forget(others[:-size])

    def _submit(self, number: int, to: str | None = None) -> None:
        try:
            future = self._futures[number] = self._tasks.submit(number, to)
        except BrokenExecutor:
            raise
        except Exception as error:  # Each executor has its own kind.
            raise SettingsError(
                f"The executor takes no more tasks: {error}. Keep it open for as long as batches are read."
            ) from error
        ended = self._ended  # The callback must not hold `self`, or dropping it would wait for the tasks.
        future.add_done_callback(lambda _: ended.put(number))

    def _handle(self, number: int) -> None:
        future = self._futures.get(number)
        is_handled = number in self._settled or any(number in held for held in self._held.values())
        if future is None or not future.done() or is_handled:  # It was forgotten.
            return
        self._release_held(number)
        if future.cancelled():  # Not by us: Dask does so when its workers are restarted.
            self._submit(number)
        elif future.exception() is not None and is_dask(self._tasks.executor) and number not in self._retried:
            self._retried.add(number)  # A task can fail because its worker died as the result was on its way.
            self._submit(number)
        elif future.exception() is not None:
            self._settled.add(number)  # It is raised in its turn.
        else:
            worker, thread, arrays = future.result()
            self._replied.append((worker, thread))
            if arrays is not None:
                self._settled.add(number)
            elif worker in self._carriers:
                self._held[worker].append(number)
            else:
                self._carriers[worker], self._held[worker] = number, []
                self._submit(number, to=worker)

    def _release_held(self, carrier: int) -> None:
        for worker in [worker for worker, number in self._carriers.items() if number == carrier]:
            del self._carriers[worker]
            for number in self._held.pop(worker):
                self._submit(number)

    def _forget(self, numbers: list[int]) -> None:
        cancel(self._tasks.executor, [self._futures.pop(number) for number in numbers])
        self._settled.difference_update(numbers)
        for held in self._held.values():
            held[:] = [number for number in held if number in self._futures]
        for number in numbers:
            self._tasks.forget(number)
            self._release_held(number)


def _stop(executor: Executor, futures: dict[int, Future[Reply]], process: int) -> None:
    if process == os.getpid():  # A forked process must leave its parent's tasks alone.
        cancel(executor, futures.values())
