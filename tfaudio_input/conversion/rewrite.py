"""Copies finished records with some fields added or replaced, and switches to the copy in one step."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from tfaudio_input.conversion.kept_shards import shard_indexes
from tfaudio_input.conversion.record import Record
from tfaudio_input.conversion.shards import ShardResult, ShardTarget, ShardWriter, write_shard
from tfaudio_input.conversion.transaction import Transaction, open_transaction
from tfaudio_input.conversion.workers import local_executor, results
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.errors import BadInputError, RecordsError, SettingsError
from tfaudio_input.records.manifest import Shard
from tfaudio_input.records.schema import NOTES_KEY, has_mask, mask_of
from tfaudio_input.records.shard import ShardScan, named, notes_of
from tfaudio_input.records.storage import Location
from tfaudio_input.records.store import Store
from tfaudio_input.settings.manifest_file import fingerprint

# Given a shard's rows, it yields for each the function that changes that row's record.
Edits = Callable[[np.ndarray], Iterator[Callable[[Record], None]]]


class Rewrite:
    def __init__(self, transaction: Transaction) -> None:
        self.transaction = transaction
        self.store = Store(transaction.storage.url)
        self.folder = self.store.folders[0]
        self.manifest = self.folder.manifest
        self.hp = self.manifest.hp

    def rows_of(self, shard_number: int) -> np.ndarray:
        return np.arange(*self.store.shard_of.searchsorted([shard_number, shard_number + 1]))

    def target(self, shard_number: int) -> ShardTarget:
        return self.transaction.target(self.manifest.shards[shard_number].number)

    def run(
        self,
        edits: Edits,
        *,
        source: str,
        dropped: Collection[str],
        workers: int,
        only: np.ndarray | None = None,
        **facts: Any,
    ) -> None:
        """Applies `edits`, after removing the `dropped` fields and their masks. `source` fingerprints the edits.

        Args:
            only: [records] a mask. Shards with none of these records stay as they are.
        """
        transaction, manifest = self.transaction, self.manifest
        masks = [mask_of(name) for name in dropped if has_mask(manifest.schema, name)]
        dropped = {*dropped, *masks}
        transaction.begin(**{**manifest.facts(), "generation": manifest.generation + 1, "superseded": [], **facts})
        transaction.schema.update({name: field for name, field in manifest.schema.items() if name not in dropped})
        numbers = range(len(manifest.shards)) if only is None else np.unique(self.store.shard_of[only]).tolist()
        tasks = [
            partial(
                write_shard,
                self.target(number),
                fingerprint([source, manifest.shards[number].digest]),
                partial(self._copy, manifest.shards[number], edits, self.rows_of(number), dropped),
            )
            for number in numbers
        ]
        with contextlib.ExitStack() as stack:
            done: Iterator[ShardResult] = (task() for task in tasks)  # One worker is the caller's own thread.
            if workers > 1:
                pool = stack.enter_context(local_executor(workers, processes=False))
                done = stack.enter_context(results(pool, tasks))
            done = iter(tqdm(done, desc="Adding", total=len(tasks), unit=" shards", disable=None, leave=False))
            if only is None:
                self._add_all(done)
            else:
                self._add_some(dict(zip(numbers, done, strict=True)))
        transaction.commit(spare_readers=len(tasks) < len(manifest.shards))

    def _add_all(self, done: Iterable[ShardResult]) -> None:
        if self.manifest.sorted_names or self.manifest.former:
            done = list(done)
            self._keep_ids(done)
        for shard, result in zip(self.manifest.shards, done, strict=True):
            self.transaction.add(result, shard.append)

    def _add_some(self, done: Mapping[int, ShardResult]) -> None:
        self.transaction.index.number_first(self.manifest.categories)
        for number, part in enumerate(shard_indexes(self.folder)):
            if number in done:
                self.transaction.add(done[number], part.shard.append)
            else:
                self.transaction.keep(part)

    def _keep_ids(self, done: Sequence[ShardResult]) -> None:
        """Keeps the order in which appends have numbered speakers and emotions, without those that were renamed."""
        counts = {}
        for category, names in self.manifest.categories.items():
            gone = {names[number] for number in np.unique(self.folder.column(category)) if number >= 0}
            gone -= {name for result in done for name in result.index.categories[category]}
            if category in self.manifest.sorted_names:
                self.transaction.index.number_first({category: [name for name in names if name not in gone]})
                counts[category] = len(set(names[: self.manifest.sorted_names[category]]) - gone)
            if gone and category == "speaker":  # Former records would go on under the old names.
                self.transaction.begin(former=None)
        self.transaction.begin(sorted_names=counts)

    def _copy(self, shard: Shard, edits: Edits, rows: np.ndarray, dropped: Collection[str], to: ShardWriter) -> None:
        for record, edit in zip(stored_records(self.store, shard, rows), edits(rows), strict=False):
            if SOFT_EMOTION in dropped:
                record.notes.pop("soft_label_is_derived", None)
            for name in dropped:
                record.drop(name)
            try:
                edit(record)
                to.add(record)
            except BadInputError as error:
                uid = self.store.uids(rows[[len(to.indexer)]])[0]
                raise SettingsError(f"Record {uid!r}: {error} The records are unchanged.") from None


def stored_records(store: Store, shard: Shard, rows: np.ndarray) -> Iterator[Record]:
    """The records of one shard, which has these `rows`, ready to be changed. Its digest is checked after the last."""
    folder = store.folders[0]
    scan, hp = ShardScan(folder.storage, shard.name), folder.manifest.hp
    for audio_hash, (pieces, _) in zip(store.column("audio_hash")[rows].tolist(), scan.examples(), strict=False):
        stored = named(pieces)
        features = {name: piece.value for name, piece in stored.items() if name != NOTES_KEY}
        record = Record(hp, features, notes=dict(notes_of(stored)))
        if audio_hash:  # One that was made from the fields must outlast them.
            record.notes["audio_hash"] = audio_hash
        yield record
    folder.check_shard_digest(shard, scan.digest)


@contextlib.contextmanager
def rewriting(path: Location) -> Iterator[Rewrite]:
    if Store(path).folders[0].is_foreign:
        raise RecordsError(
            f"{path} holds another program's records, which are never modified. "
            "Copy them with write_records(Records(old), new, hp), and add fields to the copy."
        )
    with open_transaction(path) as transaction:
        yield Rewrite(transaction)
