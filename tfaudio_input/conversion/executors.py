"""Evens out what differs between executors, for conversion and for batches."""

import sys
from collections.abc import Iterable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any, TypeVar

import loky

from tfaudio_input.errors import SettingsError

T = TypeVar("T")


def as_executor(given: Any) -> Executor:
    """The executor itself, or that of a Dask client."""
    dask = sys.modules.get("distributed")  # It is optional, and whoever has a client has imported it.
    if dask and isinstance(given, dask.Client):
        return given.get_executor(pure=False)
    if not isinstance(given, Executor):
        raise SettingsError(f"executor={given!r} is not valid. Give a concurrent.futures.Executor or a Dask Client.")
    return given


def is_dask(executor: Executor) -> bool:
    dask = sys.modules.get("distributed.cfexecutor")
    return dask is not None and isinstance(executor, dask.ClientExecutor)


def result_of(future: Future[T]) -> T:
    """Raises `BrokenExecutor` if the task was lost with its worker."""
    if type(error := future.exception()).__name__ == "KilledWorker":  # Dask's.
        raise BrokenExecutor(str(error)) from error
    return future.result()


def cancel(executor: Executor, futures: Iterable[Future[T]]) -> list[Future[T]]:
    """Cancels the tasks that wait, and returns those that run. Dask's always cancel, even as they run."""
    if isinstance(executor, loky.ProcessPoolExecutor):  # Its shutdown fails on cancelled tasks.
        return []
    running = []
    for future in futures:
        if is_dask(executor):  # A result that is on its way would be set on the cancelled future, and log an error.
            vars(future).update(set_result=_ignore, set_exception=_ignore)
        if not future.cancel():
            running.append(future)
    return running


def _ignore(outcome: object) -> None:
    pass
