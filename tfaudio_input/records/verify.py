"""Checks every byte of a records folder, and rebuilds its index from the shards."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

from tqdm import tqdm

from tfaudio_input.errors import DamagedRecordsError, RecordsError
from tfaudio_input.records.folder import Folder, is_shard_name
from tfaudio_input.records.former import read_former
from tfaudio_input.records.index import IndexWriter
from tfaudio_input.records.lock import writer_lock
from tfaudio_input.records.manifest import Shard, write_manifest
from tfaudio_input.records.shard import ShardIndex, ShardScan, index_shard
from tfaudio_input.records.storage import Location, naming_storage_errors

THREADS = 4

T = TypeVar("T")
R = TypeVar("R")


def verify(path: Location) -> list[str]:
    """Reads every byte of a records folder and checks it against its checksums, as after a copy. It changes no record.

    Args:
        path: The records folder: a path or a URL.

    Returns:
        One message per damaged, missing, swapped or stray file. An empty list means that the records are whole.

    Raises:
        RecordsError: There are no finished records in `path`.

    Example:
        >>> import os
        >>> from tfaudio_input import verify
        >>> verify("records")
        []
        >>> os.truncate("records/shard-00000.tfr", 100)
        >>> verify("records")
        ['The shard .../shard-00000.tfr has 100 bytes, ...']
    """
    try:
        folder = Folder.find(path)
    except DamagedRecordsError as error:
        return [str(error)]
    shards = folder.manifest.shards
    checks: list[Callable[[], object]] = [partial(_check_index, folder), partial(read_former, folder)]
    checks += (partial(_check_shard, folder, shard) for shard in shards)
    problems = [problem for problem in _each(_problem, checks, "Verifying") if problem]
    if problems:
        folder.check_unchanged()
    strays = sorted(filter(is_shard_name, folder.sizes.keys() - {shard.name for shard in shards}))
    remedy = "If a command was interrupted, run it again; otherwise move the file away."
    return problems + [f"{folder.storage.path(name)} is not one of these records' shards. {remedy}" for name in strays]


def reindex(path: Location) -> None:
    """Rebuilds a lost or damaged index from the shards, which it reads whole and leaves as they are.

    Args:
        path: The records folder: a path or a URL. Its manifest.json must be whole.

    Raises:
        DamagedRecordsError: A shard is damaged too.
        RecordsError: There are no finished records in `path`, or the folder can't be written.

    Example:
        >>> import os
        >>> from tfaudio_input import reindex, verify
        >>> os.remove("records/index.bin")
        >>> len(verify("records"))
        1
        >>> reindex("records")
        >>> verify("records")
        []
    """
    folder = Folder.find(path)
    if folder.is_foreign:  # Finding it has checked its index, and rebuilt it if need be.
        return
    with (
        naming_storage_errors(f"Can't rebuild the index of {folder.storage.url}"),
        writer_lock(folder.storage) as confirm_lock,
    ):
        folder = Folder.find(path)  # As it is now that no one else can change it.
        index = IndexWriter()
        index.number_first(folder.manifest.categories)
        for part in _each(partial(_indexed, folder), folder.manifest.shards, "Indexing"):
            index.add(part)
        confirm_lock()
        write_manifest(folder.storage, index.write(folder.storage, folder.manifest, folder.manifest.schema))


def _each(work: Callable[[T], R], items: list[T], label: str) -> Iterator[R]:
    with ThreadPoolExecutor(THREADS) as pool:
        yield from tqdm(pool.map(work, items), label, len(items), leave=False, disable=None, unit="file")


def _problem(check: Callable[[], object]) -> str | None:
    try:
        with naming_storage_errors("Can't read a file"):
            check()
    except RecordsError as error:
        return str(error)
    return None


def _check_index(folder: Folder) -> None:
    folder.check_index_size()
    for name in folder.manifest.columns:
        folder.check_column(name)


def _check_shard(folder: Folder, shard: Shard) -> None:
    folder.check_shard_size(shard)
    scan = ShardScan(folder.storage, shard.name)
    try:
        digest = scan.verified_digest()
    except DamagedRecordsError as error:
        raise DamagedRecordsError(f"{error}{_uid_note(folder, shard, scan.number)}") from None
    folder.check_shard_digest(shard, digest)


def _uid_note(folder: Folder, shard: Shard, number: int) -> str:
    shards = folder.manifest.shards
    row = sum(earlier.records for earlier in shards[: shards.index(shard)]) + min(number, shard.records - 1)
    try:
        folder.check_index_size()
        sizes = folder.column("uid_size")
        uid = folder.column("uid_bytes")[sizes[:row].sum() :][: sizes[row]]
    except RecordsError:  # The index's own check reports that.
        return ""
    return f" Its uid is {uid.tobytes().decode(errors='replace')!r}."


def _indexed(folder: Folder, shard: Shard) -> ShardIndex:
    folder.check_shard_size(shard)
    part = index_shard(folder.storage, shard.name)
    folder.check_shard_digest(shard, part.shard.digest)
    return replace(part, shard=shard)
