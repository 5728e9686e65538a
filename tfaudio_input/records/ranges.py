"""Reads many byte ranges of a store's files straight into the caller's buffers."""

import contextlib
import errno
import os
import resource
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfaudio_input.errors import RecordsError
from tfaudio_input.records.storage import RemoteStorage, Storage, as_os_error, naming_storage_errors
from tfaudio_input.records.superseded import SUFFIX

# A file's number, an offset in it, the buffers that its next bytes fill, and whatever the caller wants back.
Request = tuple[int, int, list[memoryview], Any]

LOCAL_GAP_BYTES = 256
REMOTE_GAP_BYTES = 1 << 18
# Asking whether the disk is in use holds the GIL while the kernel visits every thread, so it is asked seldom.
_SECONDS_BETWEEN_DISK_CHECKS = 0.05

# All readers together keep at most a quarter of the process's descriptors open.
MAX_KEPT_DESCRIPTORS = min(abs(resource.getrlimit(resource.RLIMIT_NOFILE)[0]) // 4, 16384)
_kept_descriptors: set[int] = set()  # No lock guards it, since a forked process could inherit one that is held.


class RangeReader:
    """Safe to share between threads. Its descriptors close when it is dropped.

    Attributes:
        open_descriptors: int32, that of each of `files` once it is open and will stay so. Until then -1.
    """

    def __init__(self, files: Sequence[tuple[Storage, str]]) -> None:
        self._files = list(files)
        self._numbers: dict[tuple[str, str], int] = {}
        self._descriptors: dict[int, int] = {}
        self.open_descriptors = np.full(len(files), -1, np.int32)
        self._blocks_read = 0
        self._next_disk_check = 0.0
        self._was_disk_busy = False
        self.is_remote = any(isinstance(storage, RemoteStorage) for storage in {storage for storage, _ in files})
        # Reading this many unwanted bytes costs less than one more request.
        self.max_gap = REMOTE_GAP_BYTES if self.is_remote else LOCAL_GAP_BYTES
        weakref.finalize(self, _close_all, self._descriptors).atexit = False

    def number_of(self, storage: Storage, name: str) -> int:
        """The number by which requests name one more file."""
        if (storage.url, name) not in self._numbers:
            self._files.append((storage, name))
            self._numbers[storage.url, name] = self._files.index((storage, name))
        return self._numbers[storage.url, name]

    def fill(self, requests: Sequence[Request], *, insist: bool = False) -> Iterator[Request]:
        """Yields each request once its buffers are filled, and before the next one's are touched.

        A file that ends early leaves bytes unfilled, and so does a short read unless `insist` is set. The caller's
        checksum notices both, which spares every other request the time to count its bytes.
        """
        read = _read_whole if insist else os.preadv
        fetched = self._fetch(requests) if self.is_remote else {}
        descriptors = self._descriptors
        if self._is_disk_busy():
            self._announce(requests)
        try:
            for number, request in enumerate(requests):
                file, offset, buffers, _ = request
                if file in descriptors:
                    read(descriptors[file], buffers, offset)
                elif number in fetched:
                    _scatter(fetched.pop(number), buffers)
                else:
                    self._open_and_read(file, offset, buffers)
                yield request
        except OSError as error:
            storage, name = self._files[file]
            remedy = "Raise the limit with `ulimit -n`." if error.errno == errno.EMFILE else "Run `tfaudio verify`."
            raise RecordsError(f"Can't read {storage.path(name)}: {error.strerror}. {remedy}") from (
                error if isinstance(error, FileNotFoundError) else None
            )

    def is_from_memory(self) -> bool:
        """Whether reads have lately been copies from the page cache. If not, it pays to ask for many at once."""
        return not (self.is_remote or self._is_disk_busy())

    def _is_disk_busy(self) -> bool:
        """Whether anything had to come from the disk between the last two checks, and not from the page cache."""
        now = time.monotonic()
        if now >= self._next_disk_check:
            self._next_disk_check = now + _SECONDS_BETWEEN_DISK_CHECKS
            before, self._blocks_read = self._blocks_read, resource.getrusage(resource.RUSAGE_SELF).ru_inblock
            self._was_disk_busy = before != self._blocks_read
        return self._was_disk_busy

    def _announce(self, requests: Sequence[Request]) -> None:
        """Has the disk work on all requests at once, rather than on one after another."""
        for file, offset, buffers, _ in requests:
            if file in self._descriptors and hasattr(os, "posix_fadvise"):  # macOS lacks it.
                os.posix_fadvise(self._descriptors[file], offset, sum(map(len, buffers)), os.POSIX_FADV_WILLNEED)

    def _open_and_read(self, file: int, offset: int, buffers: list[memoryview]) -> None:
        storage, name = self._files[file]
        try:
            descriptor = os.open(storage.path(name), os.O_RDONLY)
        except FileNotFoundError:
            descriptor = os.open(storage.path(name + SUFFIX), os.O_RDONLY)
        try:
            _read_whole(descriptor, buffers, offset)
        finally:
            # Access is random, so keeping the first files open hits as often as evicting would.
            _kept_descriptors.add(descriptor)
            has_room = len(_kept_descriptors) <= MAX_KEPT_DESCRIPTORS
            if not has_room or self._descriptors.setdefault(file, descriptor) != descriptor:
                _close(descriptor)
            elif file < len(self.open_descriptors):
                self.open_descriptors[file] = descriptor

    def _fetch(self, requests: Sequence[Request]) -> dict[int, bytes]:
        """The bytes of each remote request, fetched concurrently, by its position."""
        by_storage: dict[RemoteStorage, list[tuple[int, str, int, int]]] = {}
        for number, (file, offset, buffers, _) in enumerate(requests):
            storage, name = self._files[file]
            if isinstance(storage, RemoteStorage):
                by_storage.setdefault(storage, []).append((number, name, offset, sum(map(len, buffers))))
        fetched = {}
        for storage, spans in by_storage.items():
            keys, starts, ends = zip(*((storage.key(name), at, at + size) for _, name, at, size in spans), strict=True)
            answers = storage.fs.cat_ranges(list(keys), list(starts), list(ends), on_error="return")
            for (number, name, offset, size), answer in zip(spans, answers, strict=True):
                if isinstance(answer, FileNotFoundError):
                    with contextlib.suppress(OSError):
                        answer = storage.read(name + SUFFIX, offset, size)
                        self._files[requests[number][0]] = storage, name + SUFFIX
                if isinstance(answer, Exception):
                    remedy = "Check the store, or run `tfaudio verify`."
                    with naming_storage_errors(f"Can't read {storage.path(name)}", remedy), as_os_error():
                        raise answer
                fetched[number] = answer
        return fetched


def _read_whole(descriptor: int, buffers: list[memoryview], offset: int) -> None:
    """Fills the buffers, unless the file ends. Network file systems may give less at a time than was asked for."""
    count = os.preadv(descriptor, buffers, offset)
    while 0 < count < sum(map(len, buffers)):
        offset += count
        buffers = _after(buffers, count)
        count = os.preadv(descriptor, buffers, offset)


def _after(buffers: list[memoryview], count: int) -> list[memoryview]:
    """What is left of the buffers without their first `count` bytes."""
    rest = []
    for buffer in buffers:
        if count < len(buffer):
            rest.append(buffer[count:])
        count = max(count - len(buffer), 0)
    return rest


def _scatter(data: bytes, buffers: list[memoryview]) -> None:
    rest = memoryview(data)
    for buffer in buffers:
        size = min(len(buffer), len(rest))
        buffer[:size] = rest[:size]
        rest = rest[size:]


def _close(descriptor: int) -> None:
    _kept_descriptors.discard(descriptor)
    os.close(descriptor)


def _close_all(descriptors: dict[int, int]) -> None:
    for descriptor in descriptors.values():
        _close(descriptor)
