"""Runs shard tasks on this machine's cores, or on the caller's executor."""

import contextlib
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor, wait
from multiprocessing import resource_tracker
from pickle import PicklingError
from typing import TypeVar

import loky

from tfaudio_input.conversion.executors import cancel, result_of
from tfaudio_input.errors import RecordsError, SettingsError

T = TypeVar("T")
# Each worker has one core, so its libraries should not start more threads.
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
# glibc would hand each utterance's arrays back to the system, and page faults would take a tenth of the time.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 26)}


def worker_count(workers: int | None) -> int:
    if workers is not None and workers < 1:
        raise SettingsError(f"workers={workers} is too small. Give at least 1.")
    return workers or loky.cpu_count()


@contextlib.contextmanager
def local_executor(workers: int, *, processes: bool) -> Iterator[Executor]:
    """Threads start at once, and processes scale. loky's need no `__main__` guard and are safe beside TensorFlow."""
    if not processes:
        with ThreadPoolExecutor(workers) as threads:
            yield threads
        return
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD | _KEEP_MEMORY
    )
    try:
        _start_workers(pool)
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


@contextlib.contextmanager
def results(executor: Executor, tasks: Iterable[Callable[[], T]]) -> Iterator[Iterator[T]]:
    """The tasks' results, in order. Leaving the block cancels the tasks that wait, and waits for those that run."""
    futures: deque[Future[T]] = deque()

    def in_order() -> Iterator[T]:
        while futures:
            yield result_of(futures[0])
            futures.popleft()

    try:
        futures.extend(executor.submit(task) for task in tasks)
        yield in_order()
    except (BrokenExecutor, CancelledError) as error:
        raise RecordsError(
            "A worker died, perhaps for lack of memory. Finished shards are kept: "
            "run the same command again, with fewer --workers if it happens twice."
        ) from error
    except PicklingError as error:
        raise SettingsError(
            "The tokenizer can't be sent to other processes. Make it picklable, or pass workers=1."
        ) from error
    finally:
        wait(cancel(executor, futures))


def _start_workers(pool: Executor) -> None:
    """Workers inherit our signal mask. Otherwise Ctrl-C would end one that is still importing, with a traceback."""
    resource_tracker.ensure_running()  # loky would start it later, and starting it unblocks the signal.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        pool.submit(int)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _serve(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends this worker if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
