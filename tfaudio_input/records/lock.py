"""Lets one writer at a time into a folder. A writer that was killed holds no one up for long."""

import contextlib
import errno
import fcntl
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Annotated

import msgspec

from tfaudio_input.errors import RecordsError
from tfaudio_input.records.ownership import INTERRUPTED, LOCK_NAME, PERMIT_SUFFIX, check_work, not_ours, work_files
from tfaudio_input.records.storage import DRAFT_SUFFIX, WORK, RemoteStorage, Storage

LEASE_SECONDS = 60
_MAX_LEASE_BYTES = 1024
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)  # As on some Lustre, NFS and FUSE mounts.

Confirm = Callable[[], None]


class _Lease(msgspec.Struct):
    token: str
    host: str
    pid: Annotated[int, msgspec.Meta(gt=0, lt=2**31)]
    time: float

    def is_live(self) -> bool:
        if self.host == socket.gethostname():
            try:
                os.kill(self.pid, 0)  # Sends nothing.
            except ProcessLookupError:
                return False
            except PermissionError:  # It is alive, and another user's.
                pass
        return time.time() - self.time < LEASE_SECONDS


@contextlib.contextmanager
def writer_lock(storage: Storage) -> Iterator[Confirm]:
    """Gives a function that raises if the lock was lost since, as a lease is by a machine that sleeps.

    A folder whose lock file or work folder is the user's is refused, untouched.
    """
    if isinstance(storage, RemoteStorage):
        storage.check_writable()
    check_work(storage)
    _check_no_live_lease(storage)
    with _lease(storage) if isinstance(storage, RemoteStorage) else _file_lock(storage) as confirm:
        try:
            _stop_earlier_runs(storage)
            yield confirm
        finally:
            if not isinstance(storage, RemoteStorage):
                with contextlib.suppress(OSError):  # It holds work that a later run will keep.
                    Path(storage.path(WORK)).rmdir()


def _stop_earlier_runs(storage: Storage) -> None:
    """Sees to it that the tasks of a killed writer, which may live on in a cluster, write nothing more."""
    for name in work_files(storage):
        if name.endswith(PERMIT_SUFFIX):
            storage.move(name, INTERRUPTED)
    # Drafts go second: a task that saw its permit has a draft by now, and without that it has nothing to move.
    storage.delete(name for name in work_files(storage) if name.endswith(DRAFT_SUFFIX))


@contextlib.contextmanager
def _file_lock(storage: Storage) -> Iterator[Confirm]:
    path = Path(storage.path(LOCK_NAME))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        if _flock(storage, file):
            try:
                yield lambda: None
            finally:
                path.unlink(missing_ok=True)
            return
    with _lease(storage) as confirm:
        yield confirm


def _flock(storage: Storage, file: IO[bytes]) -> bool:
    """Locks the open lock file. False if its file system has no locks."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last writer may have removed the file between our opening and our locking it.
        if os.path.samestat(Path(file.name).stat(), os.fstat(file.fileno())):
            return True
    except (BlockingIOError, FileNotFoundError):
        pass
    except OSError as error:
        if error.errno in _NO_FLOCK:
            return False
        raise
    raise _taken(storage, "Wait for it to end")


@contextlib.contextmanager
def _lease(storage: Storage) -> Iterator[Confirm]:
    """Where there are no locks, the writer puts its name in the lock file and keeps renewing it."""
    token = uuid.uuid4().hex

    def lease() -> bytes:
        return msgspec.json.encode(_Lease(token, socket.gethostname(), os.getpid(), time.time()))

    def claim() -> None:
        if isinstance(storage, RemoteStorage):
            storage.request("pipe_file", storage.key(LOCK_NAME), lease())
        else:
            with storage.create(LOCK_NAME) as file:
                file.write(lease())

    def confirm() -> None:
        if not (lease := _read_lease(storage)) or lease.token != token:
            raise _leased(storage)

    def renew() -> None:
        while not released.wait(LEASE_SECONDS / 4):
            with contextlib.suppress(OSError, RecordsError):
                confirm()
                claim()

    if isinstance(storage, RemoteStorage):
        # Stores differ in how they say that the object exists, or that they can't check. Reading it will tell.
        with contextlib.suppress(Exception):
            storage.fs.pipe_file(storage.key(LOCK_NAME), lease(), mode="create")
    if not (found := _read_lease(storage)) or not found.is_live():
        claim()
    confirm()
    released = threading.Event()
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield confirm
    finally:
        released.set()
        renewer.join()
        with contextlib.suppress(OSError, RecordsError):  # A lease that stays runs out.
            confirm()
            storage.delete([LOCK_NAME])


def _check_no_live_lease(storage: Storage) -> None:
    """Machines that share a folder may differ in whether they have locks, so all of them respect a lease."""
    if (lease := _read_lease(storage)) and lease.is_live():
        raise _leased(storage)


def _read_lease(storage: Storage) -> _Lease | None:
    """None where the lock file is missing or, as a file lock leaves it, empty."""
    try:
        data = storage.read(LOCK_NAME, 0, _MAX_LEASE_BYTES)
    except FileNotFoundError:
        return None
    except OSError:
        if storage.size(LOCK_NAME):  # S3 refuses to give a range of an empty object.
            raise
        return None
    try:
        return msgspec.json.decode(data, type=_Lease) if data else None
    except ValueError:
        raise not_ours(storage, LOCK_NAME) from None


def _leased(storage: Storage) -> RecordsError:
    return _taken(storage, f"Wait for it to end, or {LEASE_SECONDS} s if it was killed")


def _taken(storage: Storage, remedy: str) -> RecordsError:
    return RecordsError(f"Another process is writing to {storage.url}. {remedy}, or write to another folder.")
