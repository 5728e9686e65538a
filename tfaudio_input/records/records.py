"""`Records`: look-ups in a records folder, as NumPy arrays."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, overload

import numpy as np

from tfaudio_input.display import Overview, counted, duration, first_names
from tfaudio_input.errors import NoSuchRecordError, RecordsError
from tfaudio_input.records.columns import seconds_of
from tfaudio_input.records.origin import ORIGIN_COLUMNS, Origin, SourceFolder
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.record_array import traced
from tfaudio_input.records.schema import CATEGORIES, LENGTHS, STORED_SPLITS, Schema, has_mask, mask_of
from tfaudio_input.records.shard import PLACE_PREFIX
from tfaudio_input.records.store import Locations, Store, uid_hashes
from tfaudio_input.records.token_ids import check_tokenizer
from tfaudio_input.records.version_1 import with_corpus
from tfaudio_input.text import TextEncoder


class Records:
    """Reads single records by position or by uid, without TensorFlow. It is for looking at data, not for training.

    `records[3]` and `records["a uid"]` give a dict with "uid" and each field that the record has. Text, "speaker",
    "emotion" and the corpus's own "split" are strings, and the rest are NumPy values, unpadded. A slice is a `Records`
    too, and reads nothing until it is used. `len`, iteration and `uid in records` work as well.

    Args:
        path: A records folder, as a path or a URL, or a list of them.

    Raises:
        RecordsError: The records are missing, unfinished or damaged.
        NoSuchRecordError: On indexing, no record has that uid. A position past the end raises `IndexError`.

    Example:
        >>> from tfaudio_input import Records
        >>> records = Records("records")
        >>> len(records), records[-1]["uid"], "demo-002" in records
        (48, 'demo-048', True)
        >>> record = records["demo-001"]
        >>> record["text"], record["mel_targets"].shape
        ('The kettle began to sing at dawn.', (167, 80))
    """

    def __init__(self, path: Locations) -> None:
        self._open(Store(path))

    @property
    def schema(self) -> Schema:
        """A dict from each field's name to its `dtype`, its `shape` and, for a soft label, its `classes`.

        In a shape, None marks an axis whose size differs between records. `optional` says that some lack the field.

        Example:
            >>> field = records.schema["mel_targets"]
            >>> field.dtype, field.shape
            ('float32', (None, 80))
        """
        return {name: field for name, field in self._store.schema.items() if "/" not in name}

    @cached_property
    def uids(self) -> list[str]:
        """The uid of each record, in order. They come from the index, so no record is read.

        Example:
            >>> records[:2].uids
            ['demo-001', 'demo-002']
        """
        return self._store.uids(np.arange(self._rows.start, self._rows.stop, self._rows.step))

    def text_encoder(self, tokenizer: Callable[[str], Sequence[Any]] | None = None) -> TextEncoder:
        """The `TextEncoder` that made `inputs`.

        Args:
            tokenizer: Your own, if the records were made with one. Only encoding needs it.

        Raises:
            RecordsError: The records don't say how their text was encoded.

        Example:
            >>> records.text_encoder().decode(record["inputs"])
            'the kettle began to sing at dawn.'
        """
        self._store.check_same_symbols()
        for folder in self._store.folders:
            if folder.manifest.text_encoder:
                if tokenizer:
                    check_tokenizer(folder.storage.url, folder.manifest, tokenizer)
                return TextEncoder.from_dict(folder.manifest.text_encoder, tokenizer)
        raise RecordsError(f"The records in {self._store.url} don't say how their text was encoded.")

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._record, self._rows)

    def __contains__(self, uid: object) -> bool:
        return isinstance(uid, str) and self._find(uid) is not None

    @overload
    def __getitem__(self, key: int | str | bytes) -> dict[str, Any]: ...

    @overload
    def __getitem__(self, key: slice) -> "Records": ...

    def __getitem__(self, key: int | str | bytes | slice) -> "dict[str, Any] | Records":
        if isinstance(key, slice):
            return records_of(self._store, self._rows[key])
        if isinstance(key, str | bytes):
            row = self._find(key.decode(errors="replace") if isinstance(key, bytes) else key)
            if row is None:
                raise NoSuchRecordError(f"No record in {self._store.url} has the uid {key!r}. `.uids` lists them.")
            return self._record(row)
        if not -len(self) <= operator.index(key) < len(self):
            raise IndexError(f"There is no record {key} among {len(self)}.")
        return self._record(self._rows[key])

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()

    def __reduce__(self) -> tuple:
        return records_of, (self._store, self._rows)

    def _summary(self) -> Overview:
        store, rows = self._store, np.arange(self._rows.start, self._rows.stop, self._rows.step)
        hours = np.nansum(seconds_of(store)[rows]) / 3600
        is_known = hours and not any(folder.is_foreign for folder in store.folders)  # Those have no frame rate.
        lines = {"audio": duration(hours) if is_known else ""}
        counts = np.bincount(store.column("split")[rows], minlength=len(STORED_SPLITS)).tolist()
        lines["own splits"] = ", ".join(
            f"{n:,} {split}" for split, n in zip(STORED_SPLITS, counts, strict=True) if split and n
        )
        for name, ids, names in self._categories:
            lines[f"{name}s"] = first_names([names[number] for number in np.unique(ids[rows]) if number >= 0])
        fields = [
            f"{name} {replace(field, stored_as=None, classes=())}" if field.shape else name
            for name, field in self.schema.items()
        ]
        lines["fields"] = ", ".join(fields)
        return Overview(f"Records of {store.url}: {counted(len(self), 'record')}", lines)

    def _open(self, store: Store, rows: range | None = None) -> None:
        self._store = store
        self._rows = range(len(store)) if rows is None else rows
        self._reader = Reader(store)
        self._stored = [name for name in self.schema if name not in ("uid", *CATEGORIES, *LENGTHS)]
        self._soft_labels = [name for name, field in self.schema.items() if field.classes]

    def _record(self, row: int) -> dict[str, Any]:
        store, columns = self._store, self._origin_columns
        record: dict[str, Any] = {"uid": store.uid(row)}
        for name, ids, names in self._categories:
            if (number := ids.item(row)) >= 0:
                record[name] = names[number]
        if split := STORED_SPLITS[columns["split"].item(row)]:
            record["split"] = split
        source = self._sources[store.folder_of.item(row)]
        origin = Origin(source, columns, row, record["uid"], record.get("speaker"), {})
        for name, (value,) in self._reader.values(np.array([row]), self._stored).items():
            if isinstance(value, bytes):
                record[name] = value.decode(errors="replace") if store.schema[name].dtype == "string" else value
            elif value is not None:
                record[name] = traced(value, origin, name)
        for name in self._soft_labels:
            self._complete_soft_label(record, name, origin)
        for name, sources in LENGTHS.items():
            for array_name in sources:
                if array_name in record:
                    record[name] = np.int64(len(record[array_name]))
                    break
        return record

    def _complete_soft_label(self, record: dict[str, Any], name: str, origin: Origin) -> None:
        """Where any record lacks a soft label, each gets it and its mask."""
        schema, mask = self._store.schema, mask_of(name)
        if mask not in record and (schema[name].optional or has_mask(schema, name)):
            record[mask] = traced(np.array(name in record, np.float32), origin, mask)
        # A stored filler is uniform over its own folder's classes alone.
        if name not in record or (len(self._sources) > 1 and has_mask(schema, name) and not record[mask]):
            record[name] = traced(schema[name].filler(), origin, name)
        origin.soft_labels[name] = record[name].tobytes()

    @cached_property
    def _categories(self) -> list[tuple[str, np.ndarray, Sequence[str]]]:
        store = self._store
        return [(name, store.column(name), store.categories[name]) for name in CATEGORIES if name in store.schema]

    @cached_property
    def _sources(self) -> list[SourceFolder]:
        folders = map(with_corpus, self._store.folders)
        return [SourceFolder.of(folder.storage.url, folder.manifest, self.schema) for folder in folders]

    @cached_property
    def _origin_columns(self) -> dict[str, np.ndarray]:
        columns = {name: self._store.column(name) for name in ORIGIN_COLUMNS}
        return columns | {PLACE_PREFIX + name: self._store.places(name).hashes for name in self._stored}

    def _find(self, uid: str) -> int | None:
        order, hashes = self._store.by_uid_hash
        wanted = uid_hashes([uid])[0]
        position = int(hashes.searchsorted(wanted))
        while position < len(hashes) and hashes[position] == wanted:
            if (row := order.item(position)) in self._rows and self._store.uid(row) == uid:
                return row
            position += 1
        return None


def records_of(store: Store, rows: range | None = None) -> Records:
    """The records of a store that is open already."""
    records = Records.__new__(Records)
    records._open(store, rows)
    return records
