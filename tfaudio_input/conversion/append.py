"""Adds shards to finished records, and takes out the records that they replace. Other shards stay untouched.

Only a soft label's new class, where the user allows it, has them all written again.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from tfaudio_input.conversion.append_classes import SoftLabels
from tfaudio_input.conversion.append_fields import FieldsInUse
from tfaudio_input.conversion.kept_shards import shard_indexes
from tfaudio_input.conversion.rejected_list import EarlierRejections, list_and_check, rows_of, write_rows
from tfaudio_input.conversion.rewrite import stored_records
from tfaudio_input.conversion.shards import ShardResult, ShardTarget, ShardWriter, write_shard
from tfaudio_input.conversion.summary import Summary
from tfaudio_input.conversion.transaction import Transaction
from tfaudio_input.conversion.unknown_symbols import unknown_symbols_of
from tfaudio_input.corpus import Rejection
from tfaudio_input.display import first_few
from tfaudio_input.errors import RecordsError, SettingsError
from tfaudio_input.records.former import former_with, read_former
from tfaudio_input.records.manifest import FORMAT_VERSION, Shard
from tfaudio_input.records.schema import CATEGORIES
from tfaudio_input.records.shard import ShardScan
from tfaudio_input.records.storage import Location
from tfaudio_input.records.store import Store, uid_hashes
from tfaudio_input.records.superseded import SUFFIX
from tfaudio_input.records.version_1 import with_corpus
from tfaudio_input.settings import HParams
from tfaudio_input.settings.manifest_file import fingerprint
from tfaudio_input.settings.stored import STORED_GROUPS, same_meaning
from tfaudio_input.text import Tokenizer

MAX_UIDS_SHOWN = 20


def check_modes(*, append: bool, replace: bool, overwrite: bool) -> None:
    if append and overwrite:
        raise SettingsError("--append keeps the records, and --overwrite replaces them all. Pass only one.")
    if replace and not append:
        raise SettingsError("--replace (replace=True) needs --append. To replace all records, pass --overwrite.")


class Append:
    """`begin`, write each shard to its `target` and `add` it, then `commit`.

    Attributes:
        hp: The records' own settings.
        may_replace: Whether old records may be replaced, and their soft labels rewritten.
        summary: What has been done so far.
    """

    def __init__(self, location: Location, hp: HParams | None, may_replace: bool = False) -> None:
        self.may_replace = may_replace
        self.store = Store(location)
        self.folder = self.store.folders[0]
        self.manifest = self.folder.manifest
        self.hp = self.manifest.hp
        self.fields = FieldsInUse(self.store)
        self.soft_labels = SoftLabels(self.store, self.fields.schema, may_replace)
        self.summary = Summary(self.store.url, added=0)
        self.earlier_rejections = EarlierRejections(self.folder.storage, self.manifest)
        self.written: set[str] = set()  # The uids in the new shards.
        self._results: list[ShardResult] = []
        self._first_number = max(shard.number for shard in self.manifest.shards) + 1
        if hp:
            self._check_settings(hp)

    @cached_property
    def corpus(self) -> str:
        return with_corpus(self.folder).manifest.corpus

    def find(self, uids: Sequence[str]) -> np.ndarray:
        """The row of each uid, or -1."""
        order, hashes = self.store.by_uid_hash
        wanted = uid_hashes(uids)
        found = hashes.searchsorted(wanted).clip(max=len(hashes) - 1)
        return np.where(hashes[found] == wanted, order[found], -1)

    def text_of(self, row: int) -> str | None:
        if "text" not in self.store.schema:
            return None
        (text,) = self.fields.reader.values(np.array([row]), ["text"])["text"]
        return None if text is None else text.decode(errors="replace")

    def refusal(self, changes: Sequence[tuple[str, str]]) -> RecordsError:
        """The error for the uids, each with what has changed about it."""
        listed = first_few((f"{uid!r} ({what})" for uid, what in changes), MAX_UIDS_SHOWN)
        return RecordsError(
            f"{len(changes):,} of the records in {self.store.url} have changed: {listed}. Nothing was added. "
            "Pass --append --replace (replace=True) to replace them. If they are other utterances, give them other ids."
        )

    def note_other_labels(self, uids: Sequence[str], names: Collection[str]) -> None:
        if uids:
            self.summary.notes.append(
                f"{len(uids):,} known records keep their stored {first_few(sorted(names))}, though the input differs: "
                f"{first_few(uids)}. `tfaudio add-fields --overwrite` changes labels."
            )

    def begin(self, transaction: Transaction) -> None:
        manifest = self.manifest
        counts = {name: manifest.sorted_names.get(name, len(manifest.categories[name])) for name in CATEGORIES}
        facts = {"format_version": FORMAT_VERSION, "corpus": self.corpus, "sorted_names": counts}
        transaction.begin(**{**manifest.facts(), "generation": manifest.generation + 1, **facts})
        transaction.schema.update(manifest.schema | self.soft_labels.changed)
        transaction.index.number_first(manifest.categories)
        self._transaction = transaction

    def target(self, number: int) -> ShardTarget:
        return self._transaction.target(self._first_number + number)

    def add(self, result: ShardResult) -> None:
        if result.index.shard.records:
            self._results.append(result)
            self.written.update(_uids_in(result))

    def commit(
        self,
        rejections: list[Rejection],
        limit: float,
        files: Collection[str],
        tokenizer: Tokenizer | None,
        **facts: Any,
    ) -> Summary:
        """Commits, unless too many inputs were rejected. `files` are the lists that the inputs were read from."""
        transaction, summary, earlier = self._transaction, self.summary, self.earlier_rejections
        uids = list(self.written)
        fresh = earlier.others_among(rejections)
        if fresh and len(fresh) > limit * (len(uids) + len(fresh)):
            list_and_check(transaction.storage, len(uids), fresh, limit, earlier.rows)
        if not uids and not self.soft_labels.changed:
            write_rows(transaction.storage, [*earlier.rows, *rows_of(fresh)])
            transaction.remove_leftovers()
            summary.unchanged = True
            summary.measure().rejected = len(earlier.rows) + len(fresh)
            return summary
        found = self.find(uids)
        replaced = np.sort(found[found >= 0])
        self._join_shards(replaced)
        rows = earlier.updated(rejections, uids, files)
        write_rows(transaction.storage, rows)
        unknown = Counter(self.manifest.unknown_symbols)
        if len(replaced):
            unknown -= unknown_symbols_of(self.store, replaced, tokenizer)
            facts |= self._replacing(replaced)
        if self.soft_labels.changed:
            facts["soft_labels_are_derived"] = self.soft_labels.are_derived
        if len(replaced) or self.soft_labels.changed:
            facts["spare_readers"] = True
            summary.notes.append(f"Files that end in {SUFFIX} serve jobs that are running. You may delete them later.")
        unknown += summary.unknown_symbols
        transaction.commit(unknown_symbols=dict(sorted(unknown.items())), rejected=len(rows), **facts)
        summary.added, summary.replaced = len(uids) - len(replaced), len(replaced)
        grown = Store(self.store.url)
        summary.notes += self.fields.notes(grown, len(uids)) + self.soft_labels.notes(grown)
        return summary.measure()

    def _join_shards(self, replaced: np.ndarray) -> None:
        transaction, first_row = self._transaction, 0
        relabelling = {name: field.classes for name, field in self.soft_labels.changed.items()}
        for part in shard_indexes(self.folder):
            shard = part.shard
            positions = replaced[(replaced >= first_row) & (replaced < first_row + shard.records)] - first_row
            rows = np.arange(first_row, first_row + shard.records)
            first_row += shard.records
            if not len(positions) and not relabelling:
                transaction.keep(part)
            elif len(positions) < shard.records:
                source = fingerprint([shard.digest, positions.tolist(), relabelling, self.soft_labels.are_derived])
                copy = partial(self._relabel_without, rows) if relabelling else self._copy_without
                fill = partial(copy, shard, set(positions.tolist()))
                transaction.add(write_shard(transaction.target(shard.number), source, fill), shard.append)
        former = read_former(self.folder).rows["append"]
        number = max(int(former.max(initial=0)), *(shard.append for shard in self.manifest.shards)) + 1
        for result in self._results:
            transaction.add(result, number)

    def _copy_without(self, shard: Shard, positions: Collection[int], to: ShardWriter) -> None:
        scan = ShardScan(self.folder.storage, shard.name)
        for position, (pieces, _) in enumerate(scan.examples()):
            if position not in positions:
                to.indexer.add(pieces)
        self.folder.check_shard_digest(shard, scan.digest)

    def _relabel_without(self, rows: np.ndarray, shard: Shard, positions: Collection[int], to: ShardWriter) -> None:
        for position, record in enumerate(stored_records(self.store, shard, rows)):
            if position not in positions:
                self.soft_labels.put(record, int(rows[position]))
                to.add(record)

    def _replacing(self, rows: np.ndarray) -> dict[str, Any]:
        manifest = self.manifest
        # A table that was added before has something to add again.
        additions = {name: key if name in manifest.extractors else "" for name, key in manifest.additions.items()}
        return {"former": former_with(self.store, rows), "additions": additions}

    def _check_settings(self, hp: HParams) -> None:
        stored = hp.to_dict(*STORED_GROUPS)
        theirs = self.hp.to_dict()
        for name, value in stored.items():
            if not same_meaning(name, value, theirs[name], hp):
                raise SettingsError(
                    f"{self.store.url} holds records made with {name}={theirs[name]}, not {value}. "
                    "Give no settings, and the records' own are used."
                )
        values = hp.for_manifest()["settings"]
        if others := [name for name in hp.given & values.keys() - stored.keys() if values[name] != theirs[name]]:
            self.summary.notes.append(
                f"The records keep their own {first_few(sorted(others))}. Give yours to the dataset."
            )


def _uids_in(result: ShardResult) -> list[str]:
    columns = result.index.columns
    text, ends = columns["uid_bytes"].tobytes(), np.cumsum(columns["uid_size"]).tolist()
    return [text[start:end].decode() for start, end in zip([0, *ends], ends, strict=False)]
