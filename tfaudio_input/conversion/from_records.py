"""`convert` with records as the corpus: a copy of some or all of them, with features under other settings."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfaudio_input.conversion.derivation import Derivation
from tfaudio_input.conversion.derivation_plan import DerivationPlanner
from tfaudio_input.conversion.record import Record
from tfaudio_input.conversion.shard_runs import Workers, progress_bar
from tfaudio_input.conversion.shards import ShardResult, ShardTarget, ShardWriter, write_shard
from tfaudio_input.conversion.stamps import Stamps
from tfaudio_input.conversion.summary import Summary, commit_records
from tfaudio_input.conversion.tasks import MAX_SHARD_BYTES, MIN_SHARD_BYTES, TARGET_SHARDS
from tfaudio_input.conversion.transaction import Transaction, existing_manifest
from tfaudio_input.corpus import Rejection
from tfaudio_input.corpus.paths import is_audio_file, list_files
from tfaudio_input.errors import BadInputError, CorpusError, DamagedRecordsError, RecordsError, SettingsError
from tfaudio_input.features.fields import stored_spectrograms
from tfaudio_input.records import example, tfrecord
from tfaudio_input.records.columns import Where
from tfaudio_input.records.folder import noticing_changes
from tfaudio_input.records.former import former_with
from tfaudio_input.records.schema import CATEGORIES, NOTES_KEY, STORED_SPLITS
from tfaudio_input.records.shard import named, notes_of
from tfaudio_input.records.storage import Location, Storage, naming_storage_errors, open_storage
from tfaudio_input.records.store import Store
from tfaudio_input.records.subset import subset_rows
from tfaudio_input.records.token_ids import probe_tokenizer
from tfaudio_input.records.version_1 import STRETCH_COLUMNS, with_corpus
from tfaudio_input.settings import HParams
from tfaudio_input.settings.manifest_file import MANIFEST_NAME, fingerprint
from tfaudio_input.settings.stored import stored_settings
from tfaudio_input.text import Tokenizer

RECORDS_FORMAT = "records"
_NOTED = ("audio_hash", *STRETCH_COLUMNS)  # The index may know these where a record's own notes don't.


def is_records(corpus: Any, out: Location | None, format: str | None) -> bool:
    """Whether a corpus is a records folder. One that holds audio files too is taken for those."""
    if not isinstance(corpus, str | os.PathLike):
        return False
    if format:
        return format == RECORDS_FORMAT
    folder = Path(corpus).expanduser()
    if not os.path.isfile(folder / MANIFEST_NAME):  # noqa: PTH113 (it never raises)
        return False
    try:
        existing_manifest(folder)
    except RecordsError:  # Another program's.
        return False
    files = list_files(folder, Counter())  # Without those that a conversion wrote.
    if _is_same_folder(folder, out):  # It may be a corpus of any kind that was converted into its own folder.
        return not files
    return not any(map(is_audio_file, files))


class _Place(NamedTuple):
    """Where a record lies, and its notes."""

    uid: str
    shard: str
    offset: int
    notes: dict[str, int]


class RecordsCorpus:
    """The chosen records of a folder, cut into the shards of their copy."""

    def __init__(self, path: Location, hp: HParams | None, where: Where | None, tokenizer: Tokenizer | None) -> None:
        self.store = store = Store(path)
        self._folder = store.folders[0]
        if self._folder.is_foreign:
            raise CorpusError(f"{store.url} holds another program's records. Use write_records(Records(old), new, hp).")
        hp = hp or self._folder.manifest.hp
        self._rows, self._skipped = subset_rows(store, hp, where)
        if not len(self._rows):
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in self._skipped.items())
            raise CorpusError(f"The subset leaves nothing of {store.url}: {reasons}. Widen it.")
        self._planner = DerivationPlanner(store, self._rows, hp, tokenizer)
        self._derivation = self._planner.derivation
        self._shards = list(self._cut())
        self._sources = self._fingerprints()

    def dry_run(self) -> Summary:
        return self._with_details(Summary("", len(self._rows), dry_run=True), self._rows)

    def write(self, transaction: Transaction, workers: Workers, max_rejected: float, overwrite: bool) -> Summary:
        store, source = self.store, fingerprint([self.store.fingerprint, self._sources])
        summary = Summary(transaction.storage.url)
        if transaction.finished and not overwrite:
            if transaction.finished.source != source:
                raise RecordsError(
                    f"{transaction.storage.url} holds other records than {store.url} gives with these settings. "
                    "Pass --overwrite (overwrite=True) to replace them, or choose another folder."
                )
            transaction.remove_leftovers()
            summary.unchanged = True
            return summary.measure()
        self._begin(transaction)
        tasks = [
            partial(_write, self._derivation, self._folder.storage, self._places(rows), transaction.target(number), key)
            for number, (rows, key) in enumerate(zip(self._shards, self._sources, strict=True))
        ]
        is_written = np.zeros(len(store), bool)
        rejections: list[Rejection] = []
        load = len(self._rows), int(store.column("size")[self._rows].sum())
        with noticing_changes(store.folders), progress_bar(len(self._rows)) as bar, workers.run(tasks, *load) as done:
            for rows, result in zip(self._shards, done, strict=True):
                transaction.add(result, int(store.append_of[rows[0]]))
                summary.count(result)
                is_written[rows] = True
                for position, reason in result.counts.rejections:
                    is_written[rows[position]] = False
                    rejections.append(Rejection(file=store.url, uid=store.uid(rows[position]), reason=reason))
                bar.update(len(rows))
        if self._derivation.encoder:
            transaction.begin(tokenizer_probes=probe_tokenizer(self._derivation.encoder))
        elif is_written.all():
            summary.unknown_symbols.update(self._folder.manifest.unknown_symbols)
        Stamps(self._folder.storage).copy_to(transaction.storage, store.column("uid_hash")[is_written])
        former = former_with(store, np.flatnonzero(~is_written))
        commit_records(transaction, summary, rejections, max_rejected, source=source, former=former)
        return self._with_details(summary, np.flatnonzero(is_written))

    def _begin(self, transaction: Transaction) -> None:
        store, derivation, manifest = self.store, self._derivation, self._folder.manifest
        carried = derivation.carried
        transaction.schema.update(carried)
        facts: dict[str, Any] = {}
        if manifest.sorted_names:  # Appends have numbered the names in the order in which they came.
            used = {name: np.unique(store.column(name)[self._rows]) for name in CATEGORIES}
            if len(self._rows) == len(store):
                used = {name: np.arange(len(store.categories[name])) for name in CATEGORIES}
            transaction.index.number_first(
                {n: [store.categories[n][i] for i in ids if i >= 0] for n, ids in used.items()}
            )
            facts["sorted_names"] = {
                name: int(np.count_nonzero((ids >= 0) & (ids < manifest.sorted_names.get(name, 0))))
                for name, ids in used.items()
            }
        transaction.begin(
            **derivation.hp.for_manifest(),
            **facts,
            corpus=with_corpus(self._folder).manifest.corpus,
            text_encoder=derivation.encoder.to_dict() if derivation.encoder else manifest.text_encoder,
            tokenizer_probes=manifest.tokenizer_probes,
            soft_labels_are_derived=manifest.soft_labels_are_derived,
            made_from_int16=self._planner.made_from_int16(),
            additions={name: key for name, key in manifest.additions.items() if name not in derivation.removed},
            extractors={name: code for name, code in manifest.extractors.items() if name in carried},
        )

    def _cut(self) -> Iterator[np.ndarray]:
        """The rows of each new shard. A shard holds the records of one append."""
        store, per_shard = self.store, self._derivation.hp.records_per_shard
        total = int(store.column("size")[self._rows].sum())
        limit = min(max(total // TARGET_SHARDS, MIN_SHARD_BYTES), MAX_SHARD_BYTES)
        for rows in np.split(self._rows, np.flatnonzero(np.diff(store.append_of[self._rows])) + 1):
            ends = np.cumsum(store.column("size")[rows], dtype=np.int64)
            numbers = np.arange(len(rows)) // per_shard if per_shard else ends // limit
            yield from np.split(rows, np.flatnonzero(np.diff(numbers)) + 1)

    def _fingerprints(self) -> list[str]:
        store, derivation, encoder = self.store, self._derivation, self._derivation.encoder
        shared: list[Any] = [stored_settings(derivation.hp), sorted(derivation.removed), store.fingerprint]
        if encoder:
            shared.append(encoder.to_dict())
            for text in self._planner.texts if encoder.needs_tokenizer else ():  # Its ids stand in for its code.
                with contextlib.suppress(BadInputError):
                    shared.append(encoder.encode(text).tolist())
        common = fingerprint(shared)
        return [fingerprint([common, rows.tolist()]) for rows in self._shards]

    def _places(self, rows: np.ndarray) -> list[_Place]:
        store = self.store
        shards = [store.shards[number][1].name for number in store.shard_of[rows].tolist()]
        columns = zip(*(store.column(name)[rows].tolist() for name in _NOTED), strict=True)
        notes = [{name: value for name, value in zip(_NOTED, values, strict=True) if value} for values in columns]
        return list(map(_Place, store.uids(rows), shards, store.column("offset")[rows].tolist(), notes))

    def _with_details(self, summary: Summary, rows: np.ndarray) -> Summary:
        store = self.store

        def counts(names: Any, column: str) -> Counter[str]:
            return Counter(filter(None, np.array([*names, None])[store.column(column)[rows]]))

        summary.format, summary.understood = RECORDS_FORMAT, self._planner.understood
        summary.skipped, summary.splits = Counter(self._skipped), counts(STORED_SPLITS, "split")
        summary.speakers, summary.classes = (counts(store.categories[name], name) for name in CATEGORIES)
        summary.example = f"uid={store.uid(rows[0])!r}"
        return summary


def check_other_folder(corpus: Location, out: Location) -> None:
    if _is_same_folder(corpus, out):
        raise SettingsError(f"{os.fspath(out)} is both the corpus and --out. Choose another folder for the copy.")


def _is_same_folder(corpus: Location, out: Location | None) -> bool:
    if out is None:
        return False
    urls = [open_storage(location).url for location in (corpus, out)]
    return len({url if "://" in url else os.path.realpath(url) for url in urls}) == 1


def _write(
    derivation: Derivation, storage: Storage, places: list[_Place], target: ShardTarget, key: str
) -> ShardResult:
    def fill(writer: ShardWriter) -> None:
        hp = derivation.computing
        maker = stored_spectrograms(hp)
        for position, record in enumerate(_read(storage, places, derivation.hp)):
            try:
                derivation.apply(record, hp, maker, writer.counts)
                writer.add(record)
            except BadInputError as error:
                writer.counts.reject(position, str(error))

    return write_shard(target, key, fill)


def _read(storage: Storage, places: list[_Place], hp: HParams) -> Iterator[Record]:
    for shard, own in groupby(places, key=lambda place: place.shard):
        path = storage.path(shard)
        with naming_storage_errors(f"Can't read {path}", "Every worker must see it."), storage.open(shard) as file:
            size = storage.size(shard)
            for place in own:
                start = file.seek(place.offset - tfrecord.HEADER_BYTES)
                try:
                    stored = named(example.split(next(tfrecord.payloads(file, size - start))[0])[0])
                    if stored["uid"].tobytes().decode(errors="replace") != place.uid:
                        raise DamagedRecordsError("another record is in its place")
                except DamagedRecordsError as error:
                    raise DamagedRecordsError(f"{path}, record {place.uid!r}: {error}. Run `tfaudio verify`.") from None
                features = {name: piece.value for name, piece in stored.items() if name != NOTES_KEY}
                yield Record(hp, features, notes={**notes_of(stored), **place.notes})
