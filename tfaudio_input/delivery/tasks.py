"""How a batch's task gets to a worker, and its arrays back: for threads, and for other processes."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np

from tfaudio_input.batch.buffers import BufferPool
from tfaudio_input.conversion.executors import is_dask
from tfaudio_input.delivery.memory_files import HAS_MEMORY_FILES, MemoryFile, Stored
from tfaudio_input.delivery.packing import code_digest, key_of, pack
from tfaudio_input.delivery.stream import Fetch
from tfaudio_input.delivery.worker import Reply, make_batch


class Tasks(ABC):
    """Holds files and buffers until it is dropped. One thread at a time may use it."""

    executor: Executor

    @abstractmethod
    def submit(self, number: int, to: str | None) -> Future[Reply]:
        """With `to`, a worker that lacks the dataset, the task carries it."""

    @abstractmethod
    def arrays_of(self, number: int, reply: Reply) -> list[np.ndarray]: ...

    def forget(self, number: int) -> None:  # noqa: B027 (threads keep nothing per task)
        """The task's result won't be asked for, though it may still be running."""


class ThreadTasks(Tasks):
    """Threads share the dataset, so nothing is pickled."""

    def __init__(self, executor: Executor, open_fetch: Callable[[], Fetch]) -> None:
        self.executor = executor
        self._fetch = open_fetch()

    def submit(self, number: int, to: str | None) -> Future[Reply]:
        return self.executor.submit(lambda: Reply("", threading.get_ident(), self._fetch(number)))

    def arrays_of(self, number: int, reply: Reply) -> list[np.ndarray]:
        return [np.asarray(array) for array in reply.arrays or ()]


class Packed:
    """A dataset as it is now, and the function that gives one of its streams."""

    def __init__(self, dataset: Any, request: Callable[[Any], Fetch]) -> None:
        self.dataset, self.request = pack(dataset), cloudpickle.dumps(request)
        self.code, self.key = code_digest(), key_of(dataset)


class ProcessTasks(Tasks):
    """A task only names the dataset. A pool's workers read it from a memory file, and others say that they lack it."""

    def __init__(self, executor: Executor, packed: Packed) -> None:
        self.executor = executor
        self._packed = packed
        # Dask may run a task twice, and the second could write into a file that holds another batch by then.
        self._uses_files = HAS_MEMORY_FILES and not is_dask(executor)
        self._targets: dict[int, MemoryFile] = {}
        self._spare: list[MemoryFile] = []  # Their pages exist already.
        self._buffers = BufferPool()

    def submit(self, number: int, to: str | None) -> Future[Reply]:
        packed, source, target = self._packed, None, None
        if self._uses_files:
            if number not in self._targets:
                self._targets[number] = self._spare.pop() if self._spare else MemoryFile()
            source, target = self._source.address, self._targets[number].address
        options: dict[str, Any] = {}
        if is_dask(self.executor):  # Only Dask can aim a task at a worker.
            options = {"pure": False} | ({"workers": [to], "allow_other_workers": True} if to else {})
        arguments = (packed.code, packed.key, packed.dataset if to else source, packed.request, number, target)
        return self.executor.submit(make_batch, *arguments, **options)

    def arrays_of(self, number: int, reply: Reply) -> list[np.ndarray]:
        arrays = []
        for position, part in enumerate(reply.arrays or ()):
            if isinstance(part, Stored):
                arrays.append(self._targets[number].load(part, str(position), self._buffers))
            else:
                arrays.append(part if part.flags.writeable else part.copy())
        if self._uses_files:
            self._spare.append(self._targets.pop(number))
        return arrays

    def forget(self, number: int) -> None:
        self._targets.pop(number, None)

    @cached_property
    def _source(self) -> MemoryFile:
        return MemoryFile(self._packed.dataset)
