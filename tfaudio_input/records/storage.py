"""The files of one folder, on a local disk or at an fsspec URL."""

import contextlib
import os
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from tfaudio_input.errors import RecordsError

WORK = ".work"  # A writer's files that are not, or not yet, part of the records.
DRAFT_SUFFIX = ".partial"
S3_CONNECTIONS = 128
# A web server needn't list folders or serve byte ranges, and the other clients can't be shared between threads.
UNUSABLE_PROTOCOLS = frozenset({"http", "https", "ftp", "sftp", "ssh", "smb", "tar", "libarchive"})

Location = str | os.PathLike[str]

# fsspec keeps its clients too, but forgets them in a forked process. There, one that was dropped would close
# connections that the parent is using.
_clients: dict[int, Any] = {}


class Storage(ABC):
    """Names are relative to the folder. Failures are raised as `OSError`."""

    url: str
    is_shared = True  # Whether other processes see the same files.

    def path(self, name: str) -> str:
        return f"{self.url}/{name}"

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """Name to bytes, for the files directly in the folder. Empty if there is no such folder."""

    @abstractmethod
    def names(self, folder: str = "") -> list[str]:
        """All that lies directly in the folder, or in one within it. What is no plain file ends in a slash."""

    @abstractmethod
    def size(self, name: str) -> int: ...

    @abstractmethod
    def open(self, name: str) -> contextlib.AbstractContextManager[IO[bytes]]:
        """A file to read from start to end."""

    @abstractmethod
    def read(self, name: str, start: int, size: int) -> bytes: ...

    @abstractmethod
    def create(self, name: str, permit: str | None = None) -> contextlib.AbstractContextManager[IO[bytes]]:
        """A file to write. It appears whole when the block ends well, and otherwise not at all.

        Args:
            permit: A file without which nothing may be written. It is checked once a draft is whole, and the draft
                is then moved into place. So whoever deletes the permit and then all drafts has stopped this writer.
        """

    @abstractmethod
    def move(self, name: str, new_name: str) -> None: ...

    @abstractmethod
    def delete(self, names: Iterable[str]) -> None: ...

    def sync(self, name: str = ".") -> None:  # noqa: B027 (an object store has nothing to do)
        """Returns once a file, or the folder's list of files, would survive a power cut."""

    def write(self, name: str, data: bytes) -> None:
        """Replaces a small file in one step, so that a power cut leaves the old one or the new one."""
        with self.create(name) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        self.sync()

    def read_all(self, name: str, limit: int) -> bytes:
        """A small file, or its first `limit` bytes."""
        return self.read(name, 0, min(self.size(name), limit))

    def _check_permit(self, permit: str | None) -> None:
        try:
            if permit:
                self.size(permit)
        except FileNotFoundError:
            raise RecordsError(
                f"A worker can't find {self.path(str(permit))}. Either its run has ended, or it doesn't see that "
                "folder: write to one that all workers share."
            ) from None


class LocalStorage(Storage):
    def __init__(self, folder: Location) -> None:
        self.root = Path(folder).expanduser().absolute()
        self.url = str(self.root)

    def sizes(self) -> dict[str, int]:
        sizes = {}
        with contextlib.suppress(FileNotFoundError), os.scandir(self.root) as entries:
            for entry in entries:
                try:
                    if entry.is_file():
                        sizes[entry.name] = entry.stat().st_size
                except FileNotFoundError:  # A writer may have just removed it.
                    continue
        return sizes

    def names(self, folder: str = "") -> list[str]:
        try:
            with os.scandir(self.root / folder) as entries:
                return [entry.name if entry.is_file(follow_symlinks=False) else f"{entry.name}/" for entry in entries]
        except FileNotFoundError:
            return []

    def size(self, name: str) -> int:
        return (self.root / name).stat().st_size

    def open(self, name: str) -> IO[bytes]:
        return (self.root / name).open("rb")

    def read(self, name: str, start: int, size: int) -> bytes:
        with self.open(name) as file:
            file.seek(start)
            return file.read(size)

    @contextlib.contextmanager
    def create(self, name: str, permit: str | None = None) -> Iterator[IO[bytes]]:
        self._check_permit(permit)
        draft = self.root / _draft_name()
        if not permit:  # A permit lies in that folder, and a writer that has lost it must not make the folder again.
            draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb", buffering=1 << 16) as file:
                yield file
            self._check_permit(permit)
            draft.replace(self.root / name)
        finally:
            draft.unlink(missing_ok=True)

    def move(self, name: str, new_name: str) -> None:
        (self.root / new_name).parent.mkdir(exist_ok=True)
        (self.root / name).replace(self.root / new_name)

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            (self.root / name).unlink(missing_ok=True)

    def sync(self, name: str = ".") -> None:
        descriptor = os.open(self.root / name, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class RemoteStorage(Storage):
    """It connects anew in each process, so it survives `fork` and pickling.

    Retrying is left to the store's client, which knows the errors that can pass.
    """

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        protocols = {link.split("://")[0].lower() for link in url.split("::")}
        if unusable := protocols & UNUSABLE_PROTOCOLS:
            raise RecordsError(
                f"Records can't be read or written over {min(unusable)}://. "
                "Copy the folder to a disk, mount it, or use an object store such as s3://."
            )
        self.is_shared = "memory" not in protocols
        self._connect()

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return RemoteStorage, (self.url,)

    @property
    def fs(self) -> Any:
        """The fsspec file system."""
        if self._process != os.getpid():
            self._connect()
        return self._fs

    def check_writable(self) -> None:
        # Each object store has a package of its own. fsspec itself brings archives, caches and the like.
        if type(self.fs).__module__.startswith("fsspec.") and not self.url.startswith("memory://"):
            raise RecordsError(
                f"Records can't be written to {self.url}, since that is no object store. "
                "Write them to a disk or to an object store such as s3://, and copy the folder."
            )

    def _connect(self) -> None:
        import fsspec  # Local folders don't pay for the import.

        options: dict[str, Any] = {"use_listings_cache": False}
        if self.url.startswith("s3://"):  # The default pool of ten connections would queue a batch's requests.
            configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
            options["config_kwargs"] = {"max_pool_connections": S3_CONNECTIONS, **configured}
        try:
            self._fs, self.root = fsspec.url_to_fs(self.url, **options)
        except Exception as error:  # Each store's client has its own kinds of error.
            raise RecordsError(f"Can't reach {self.url}: {error}") from error
        self._process = os.getpid()
        if self._fs.async_impl:
            _clients[id(self._fs)] = self._fs

    def key(self, name: str) -> str:
        return f"{self.root}/{name}"

    def request(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Calls a method of the file system."""
        with as_os_error():
            return getattr(self.fs, method)(*arguments, **options)

    def sizes(self) -> dict[str, int]:
        return {name: entry["size"] for name, entry in self._entries("").items() if entry["type"] == "file"}

    def names(self, folder: str = "") -> list[str]:
        return [name if entry["type"] == "file" else f"{name}/" for name, entry in self._entries(folder).items()]

    def _entries(self, folder: str) -> dict[str, dict[str, Any]]:
        key = self.key(folder).rstrip("/")
        try:
            entries = self.request("ls", key, detail=True)
        except FileNotFoundError:
            return {}
        # Some stores list the folder itself.
        inside = [entry for entry in entries if entry["name"].rstrip("/") != key]
        return {entry["name"].rstrip("/").rsplit("/", 1)[-1]: entry for entry in inside}

    def size(self, name: str) -> int:
        return self.request("size", self.key(name))

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryDirectory() as folder:  # A download can be tried again, unlike a stream half read.
            self.request("get_file", self.key(name), f"{folder}/copy")
            with Path(folder, "copy").open("rb") as file:
                yield file

    def read(self, name: str, start: int, size: int) -> bytes:
        return self.request("cat_file", self.key(name), start=start, end=start + size) if size else b""

    @contextlib.contextmanager
    def create(self, name: str, permit: str | None = None) -> Iterator[IO[bytes]]:
        self._check_permit(permit)
        draft = _draft_name() if permit else name  # An upload appears whole, so only a permit calls for a draft.
        with tempfile.NamedTemporaryFile() as file:  # An upload from disk can be tried again.
            yield file
            file.flush()
            self.request("put_file", file.name, self.key(draft))
        if permit:
            try:
                self._check_permit(permit)
            except RecordsError:
                self.delete([draft])
                raise
            self.move(draft, name)

    def move(self, name: str, new_name: str) -> None:
        self.request("cp_file", self.key(name), self.key(new_name))
        self.delete([name])

    def delete(self, names: Iterable[str]) -> None:
        for key in map(self.key, names):
            with contextlib.suppress(FileNotFoundError):
                self.request("rm_file", key)


def open_storage(location: Location) -> Storage:
    url = os.fspath(location).removeprefix("file://").removeprefix("local://")
    return RemoteStorage(url) if "://" in url else LocalStorage(url)


def _draft_name() -> str:
    return f"{WORK}/{uuid.uuid4().hex}{DRAFT_SUFFIX}"


@contextlib.contextmanager
def as_os_error() -> Iterator[None]:
    """Each store's client has its own kinds of error."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        raise OSError(str(error) or repr(error)) from error


@contextlib.contextmanager
def naming_storage_errors(problem: str, remedy: str = "Check the path and its permissions.") -> Iterator[None]:
    """Turns a storage failure into an error for the user."""
    try:
        yield
    except OSError as error:
        raise RecordsError(f"{problem}: {error}. {remedy}") from error
