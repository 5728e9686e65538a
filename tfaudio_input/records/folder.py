"""Opens one folder, and tells finished records, unfinished ones and another program's shards apart."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from tfaudio_input.errors import ChangedRecordsError, DamagedRecordsError, RecordsError
from tfaudio_input.records.consistency import column_fits, manifest_fault
from tfaudio_input.records.foreign import cached_index
from tfaudio_input.records.index import IndexFile, check_column, check_index_size, damaged_index, read_column
from tfaudio_input.records.manifest import Manifest, Shard, damaged_manifest, read_manifest
from tfaudio_input.records.storage import Location, Storage, naming_storage_errors, open_storage
from tfaudio_input.records.superseded import moved_index
from tfaudio_input.settings.manifest_file import MANIFEST_NAME

OUR_INDEX = re.compile(r"index(\.g\d+)?\.bin")
OUR_FORMER = re.compile(r"former(\.g\d+)?\.bin")
OUR_SHARD = re.compile(r"shard-\d{5,}(\.g\d+)?\.tfr")
_ANY_SHARD = re.compile(r"[^.].*\.tfr(ecords?)?(-\d+-of-\d+)?", re.IGNORECASE)

T = TypeVar("T")


@dataclass(frozen=True)
class Folder:
    storage: Storage
    manifest: Manifest
    index_storage: Storage  # The user's cache, for another program's shards.
    sizes: dict[str, int]
    _moves: list[IndexFile] = field(default_factory=list, compare=False, repr=False)  # Of the index, by appends.

    @classmethod
    def find(cls, location: Location) -> "Folder":
        """The finished records at `location`, whether or not their files are whole."""
        storage = open_storage(location)
        with naming_storage_errors(f"Can't open the records folder {storage.url}"):
            sizes = storage.sizes()
            if MANIFEST_NAME in sizes:
                try:
                    return cls(storage, _finished_manifest(storage), storage, sizes)
                except DamagedRecordsError:  # Another program may keep a manifest.json of its own beside its shards.
                    is_ours = any(OUR_INDEX.fullmatch(name) or OUR_SHARD.fullmatch(name) for name in sizes)
                    if is_ours or not any(map(is_shard_name, sizes)):
                        raise
            if any(map(OUR_INDEX.fullmatch, sizes)):
                raise damaged_manifest(storage, "it is missing")
            if shards := {name: size for name, size in sizes.items() if is_shard_name(name)}:
                cache, manifest = cached_index(storage, shards)
                return cls(storage, manifest, cache, {**shards, **cache.sizes()})
        if any(is_shard_name(name.removesuffix(".gz")) for name in sizes):
            raise RecordsError(f"The TFRecords in {storage.url} are compressed. Decompress them to open them.")
        raise RecordsError(
            f"There are no records in {storage.url}. Make them with: tfaudio convert --corpus=... --out=..."
        )

    @classmethod
    def open(cls, location: Location) -> "Folder":
        """The finished records at `location`, once each of their files is seen to be there at its size."""
        folder = cls.find(location)
        try:
            folder._check_sizes()
        except DamagedRecordsError:  # A writer may have committed between our listing the files and our reading.
            folder = cls.find(location)
            folder._check_sizes()
        return folder

    @property
    def is_foreign(self) -> bool:
        return self.index_storage is not self.storage

    @property
    def index(self) -> IndexFile:
        return self._moves[-1] if self._moves else IndexFile(self.manifest.index_name, self.manifest.columns)

    def column(self, name: str) -> np.ndarray:
        values = following_appends([self], lambda: read_column(self.index_storage, self.index, name))
        if not column_fits(self.manifest, name, values, self.column):
            raise damaged_index(self.index_storage, self.manifest, f"holds impossible values at {name!r}")
        return values

    def check_column(self, name: str) -> None:
        following_appends([self], lambda: check_column(self.index_storage, self.index, name))

    def find_index(self) -> None:
        """Looks where appends have moved the index."""
        moved = None if self.is_foreign else moved_index(self.storage, self.manifest)
        if moved and moved != self.index:
            self._moves.append(moved)

    def check_unchanged(self) -> None:
        """Raises if the folder now holds other records than those that were opened."""
        if self.is_foreign:
            return
        try:
            now = read_manifest(self.storage)
        except (OSError, RecordsError):
            return
        if (now.shards, now.columns) != (self.manifest.shards, self.manifest.columns):
            raise ChangedRecordsError(
                f"The records in {self.storage.url} were rewritten after they were opened, as add-fields and "
                "--overwrite do. Open the records again."
            ) from None

    def check_index_size(self) -> None:
        check_index_size(self.index_storage, self.manifest, self.sizes.get(self.manifest.index_name))

    def check_shard_size(self, shard: Shard) -> None:
        size = self.sizes.get(shard.name)
        if size is None:
            raise self.damaged_shard(shard, "is missing")
        if size != shard.bytes:
            raise self.damaged_shard(shard, f"has {size:,} bytes, not {shard.bytes:,}: it is cut short or swapped")

    def check_shard_digest(self, shard: Shard, digest: str) -> None:
        if digest != shard.digest:
            raise self.damaged_shard(shard, "holds other records than it did: it was swapped or rewritten")

    def damaged_shard(self, shard: Shard, problem: str) -> DamagedRecordsError:
        remedy = "Restore it from a copy" + ("" if self.is_foreign else ", or convert with --overwrite")
        return DamagedRecordsError(f"The shard {self.storage.path(shard.name)} {problem}. {remedy}.")

    def _check_sizes(self) -> None:
        self.check_index_size()
        for shard in self.manifest.shards:
            self.check_shard_size(shard)


@contextlib.contextmanager
def noticing_changes(folders: Iterable[Folder]) -> Iterator[None]:
    """Where reading fails because records were rewritten, says that rather than that they are damaged."""
    try:
        yield
    except ChangedRecordsError:
        raise
    except RecordsError as error:
        cause = error.__cause__
        is_outage = isinstance(cause, OSError) and not isinstance(cause, FileNotFoundError)
        if not is_outage:  # Asking for the manifest would only wait through more retries.
            for folder in folders:
                folder.check_unchanged()
        raise


def following_appends(folders: Sequence[Folder], read: Callable[[], T]) -> T:
    """What `read` gives. Where it misses an index that an append has moved, it is tried again."""
    with noticing_changes(folders):
        while True:
            tried = [folder.index for folder in folders]
            try:
                return read()
            except RecordsError as error:
                if not isinstance(error.__cause__, FileNotFoundError):
                    raise
                for folder in folders:
                    folder.find_index()
                if tried == [folder.index for folder in folders]:
                    raise


def is_shard_name(name: str) -> bool:
    return bool(_ANY_SHARD.fullmatch(name))


def _finished_manifest(storage: Storage) -> Manifest:
    manifest = read_manifest(storage)
    if not manifest.finished:
        raise RecordsError(
            f"The records in {storage.url} are unfinished. Run the same conversion again to finish them."
        )
    if fault := manifest_fault(manifest):
        raise damaged_manifest(storage, fault)
    return manifest
