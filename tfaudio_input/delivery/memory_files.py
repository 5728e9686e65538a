"""Files in memory, through which workers on this host get the dataset and hand back large arrays.

A pool's pipe would cost the trainer several times as much per batch. These files have no name in any folder, so
nothing is left behind when a process is killed. Only Linux has them.
"""

import contextlib
import os
import uuid
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from tfaudio_input.batch.buffers import MIN_POOLED_BYTES, BufferPool

HAS_MEMORY_FILES = hasattr(os, "memfd_create")

Address = tuple[str, str]  # A path under /proc, and the name that proves that it leads to the right file.


class Stored(NamedTuple):
    """Stands for an array that lies in a memory file."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class MemoryFile:
    """It lives until it is dropped."""

    def __init__(self, content: bytes = b"") -> None:
        name = f"tfaudio-{uuid.uuid4().hex}"
        self._file = os.fdopen(os.memfd_create(name), "r+b")
        weakref.finalize(self, self._file.close).atexit = False
        self._file.write(content)
        self._file.flush()
        self.address: Address = (f"/proc/{os.getpid()}/fd/{self._file.fileno()}", name)

    def load(self, stored: Stored, name: str, buffers: BufferPool) -> np.ndarray:
        array = buffers.array(name, stored.shape, stored.dtype)
        rest, offset = array.reshape(-1).view(np.uint8), stored.offset
        while count := os.preadv(self._file.fileno(), [rest.data], offset):  # One call reads at most 2 GB.
            rest, offset = rest[count:], offset + count
        return array


def read(address: Address) -> bytes | None:
    """None where the file can't be reached."""
    with _opened(address) as file:
        return file.read() if file else None


def store(arrays: list[np.ndarray], address: Address) -> list[np.ndarray | Stored]:
    """Moves the large arrays into the file, if it can be reached."""
    parts: list[np.ndarray | Stored] = []
    with _opened(address) as file:
        for array in arrays:
            if file and array.nbytes >= MIN_POOLED_BYTES and not array.dtype.hasobject:
                parts.append(Stored(file.tell(), array.shape, array.dtype))
                file.write(np.ascontiguousarray(array).data)
            else:
                parts.append(array)
    return parts


@contextlib.contextmanager
def _opened(address: Address) -> Iterator[IO[bytes] | None]:
    """On another host, or once the file is closed, the path leads nowhere or to something else."""
    path, name = address
    with contextlib.ExitStack() as stack:
        file = None
        with contextlib.suppress(OSError):
            handle = os.open(path, os.O_PATH) if HAS_MEMORY_FILES else None  # Pins the file without opening it.
            if handle is not None:
                stack.callback(os.close, handle)
                pinned = Path(f"/proc/self/fd/{handle}")
                if name in str(pinned.readlink()):
                    file = stack.enter_context(pinned.open("r+b"))
        yield file
