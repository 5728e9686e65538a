"""Changes a records folder all at once or not at all. Replacing the manifest is the one step that counts."""

import contextlib
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from tfaudio_input.conversion.shards import ShardResult, ShardTarget
from tfaudio_input.errors import RecordsError
from tfaudio_input.records.folder import OUR_FORMER, OUR_INDEX, OUR_SHARD, is_shard_name
from tfaudio_input.records.former import Former, write_former
from tfaudio_input.records.index import IndexWriter
from tfaudio_input.records.lock import writer_lock
from tfaudio_input.records.manifest import Manifest, read_manifest, write_manifest
from tfaudio_input.records.ownership import (
    INTERRUPTED,
    LOCK_NAME,
    PERMIT_SUFFIX,
    check_rejected,
    not_ours,
    work_files,
)
from tfaudio_input.records.schema import Field, merge_into
from tfaudio_input.records.shard import ShardIndex
from tfaudio_input.records.storage import WORK, Location, Storage, naming_storage_errors, open_storage
from tfaudio_input.records.superseded import KEPT_CHANGES, SUFFIX, SUPERSEDED_FILE, manifest_copy_name
from tfaudio_input.settings.manifest_file import MANIFEST_NAME

_OUR_NAMES = (OUR_SHARD, OUR_INDEX, OUR_FORMER)


class Transaction:
    """`begin`, then `add` each new shard's result or `keep` an old shard, in order, then `commit`.

    Tasks may outlive their run, as on a cluster. They write only while the run's permit, an empty file, exists.
    """

    def __init__(self, storage: Storage, confirm_lock: Callable[[], None], *, found_lock: bool = False) -> None:
        self.storage = storage
        self._confirm_lock = confirm_lock
        self.schema: dict[str, Field] = {}
        self.index = IndexWriter()
        self._permit = f"{WORK}/{uuid.uuid4().hex}{PERMIT_SUFFIX}"
        self._has_begun = False
        self._added: list[str] = []
        manifest = _manifest_of(storage)
        self._has_manifest = manifest is not None
        self.finished = manifest if manifest and manifest.finished else None  # The records that are there now.
        self._draft = Manifest(generation=self.finished.generation + 1 if self.finished else 0)
        if leftovers := self._leftovers():
            if not found_lock and not work_files(storage):  # No writer was interrupted, so the user put them there.
                raise not_ours(storage, leftovers[0])
            self._clear_away(leftovers)

    def begin(self, **facts: Any) -> None:
        """Starts the new manifest. Where there are no records yet, it marks the folder as unfinished."""
        self._confirm_lock()
        if not self._has_begun:
            check_rejected(self.storage, has_manifest=self._has_manifest)
            self._has_begun = True
            self.storage.write(self._permit, b"")
        self._draft = replace(self._draft, **facts)
        if not self.finished:
            write_manifest(self.storage, self._draft)

    def target(self, number: int) -> ShardTarget:
        return self._target(self._draft.shard_name(number))

    def add(self, result: ShardResult, append: int = 0) -> None:
        if result.index.shard.records:
            merge_into(self.schema, result.counts.schema)
            self.storage.sync(self._target(result.index.shard.name).path)  # Meanwhile the workers go on.
            self.index.add(replace(result.index, shard=replace(result.index.shard, append=append)))
            self._added.append(result.index.shard.name)

    def keep(self, part: ShardIndex) -> None:
        """Takes a shard of the finished records over, untouched."""
        self.index.add(part)

    def commit(self, *, former: Former | None = None, spare_readers: bool = False, **facts: Any) -> Manifest:
        """Switches to the new records.

        Args:
            former: The records that the folder no longer holds, if they are other than before.
            spare_readers: Keep the files that are replaced, for those who have them open.
        """
        self._confirm_lock()
        self.storage.move(self._permit, INTERRUPTED)  # Swept last, it tells a later run that leftovers are ours.
        if former:
            facts["former"] = write_former(self.storage, self._draft.former_name, former)
        manifest = self.index.write(self.storage, replace(self._draft, **facts), self.schema)
        if self.finished:
            if spare_readers:
                manifest = self._with_superseded(self.finished, manifest)
            for name in self._added:
                self.storage.move(self._target(name).path, name)
        self.storage.sync()
        self._confirm_lock()
        write_manifest(self.storage, manifest)
        self.finished = manifest
        self.remove_leftovers()
        return manifest

    def remove_leftovers(self) -> None:
        """Removes what earlier and interrupted writers left beside the finished records."""
        if self.finished:
            self._confirm_lock()
            self._remove(self._leftovers())
            unwanted = self.storage.sizes().keys() - {name + SUFFIX for name in self._superseded()}
            self.storage.delete(filter(SUPERSEDED_FILE.fullmatch, unwanted))
            self.storage.delete(name for name in work_files(self.storage) if name != self._permit)

    def stop_tasks(self) -> None:
        """Withdraws the permit of a run that did not commit. If that fails, the next run does it."""
        if self._has_begun:
            with contextlib.suppress(OSError):
                self.storage.delete([self._permit])

    def _leftovers(self) -> list[str]:
        """The files that are named like ours, but are no part of the finished records."""
        if not self.finished:
            return []
        others = self.storage.sizes().keys() - self.finished.file_names
        return sorted(name for name in others if any(ours.fullmatch(name) for ours in _OUR_NAMES))

    def _with_superseded(self, old: Manifest, new: Manifest) -> Manifest:
        write_manifest(self.storage, old, manifest_copy_name(old) + SUFFIX)
        replaced = [manifest_copy_name(old), *sorted(old.file_names - new.file_names)]
        return replace(new, superseded=[*old.superseded, replaced][-KEPT_CHANGES:])

    def _superseded(self) -> set[str]:
        return {name for names in self.finished.superseded for name in names} if self.finished else set()

    def _remove(self, leftovers: Iterable[str]) -> None:
        spared = self._superseded()
        for name in leftovers:
            if name in spared:
                self.storage.move(name, name + SUFFIX)
            else:
                self.storage.delete([name])

    def _clear_away(self, leftovers: list[str]) -> None:
        for name in leftovers:
            if name.endswith(self._draft.shard_ending):  # From a commit that was cut short. This run may keep it.
                self.storage.move(name, self._target(name).path)
            else:
                self._remove([name])

    def _target(self, name: str) -> ShardTarget:
        return ShardTarget(self.storage.url, name, staged=self.finished is not None, permit=self._permit)


def existing_manifest(location: Location) -> Manifest | None:
    """That of finished or unfinished records, if there are any."""
    storage = open_storage(location)
    with naming_storage_errors(f"Can't open the records folder {storage.url}"):
        return read_manifest(storage) if MANIFEST_NAME in storage.sizes() else None


def _manifest_of(storage: Storage) -> Manifest | None:
    """None for a folder that is free for new records."""
    if MANIFEST_NAME in storage.sizes():
        return read_manifest(storage)
    for name in sorted(name.rstrip("/") for name in storage.names()):
        if name == MANIFEST_NAME or OUR_FORMER.fullmatch(name):
            raise not_ours(storage, name)
        if is_shard_name(name) or OUR_INDEX.fullmatch(name):
            raise RecordsError(
                f"{storage.url} holds TFRecords without our manifest ({name}), and those are never modified. "
                "Write to another folder."
            )
    return None


@contextlib.contextmanager
def open_transaction(location: Location) -> Iterator[Transaction]:
    """The sole right to change a folder."""
    storage = open_storage(location)
    remedy = "Finished work is kept: make room or fix the path, then run the same command again."
    with naming_storage_errors(f"Can't write the records in {storage.url}", remedy):
        found_lock = LOCK_NAME in storage.names()
        with writer_lock(storage) as confirm_lock:
            transaction = Transaction(storage, confirm_lock, found_lock=found_lock)
            try:
                yield transaction
            finally:
                transaction.stop_tasks()
