"""The index file: named arrays laid end to end, which the manifest locates and checksums."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfaudio_input.errors import DamagedRecordsError
from tfaudio_input.longarray import DiskArray
from tfaudio_input.records.manifest import IndexColumn, Manifest, Shard
from tfaudio_input.records.schema import CATEGORIES, LENGTHS, Schema
from tfaudio_input.records.shard import COLUMN_DTYPES, PLACE_PREFIX, ShardIndex, columns_of_version
from tfaudio_input.records.storage import Storage, naming_storage_errors
from tfaudio_input.records.tfrecord import crc32c


class IndexFile(NamedTuple):
    """Where columns lie, if no longer where their manifest says."""

    index_name: str
    columns: Mapping[str, IndexColumn]


class IndexWriter:
    """Joins shards' indexes. It keeps them in a temporary file, so memory doesn't grow with the corpus."""

    def __init__(self) -> None:
        self.shards: list[Shard] = []
        self.records = 0
        self._spool = DiskArray(np.dtype(np.uint8), ())
        # Each column's dtype and width.
        self._empty = {name: np.empty(0, dtype) for name, dtype in COLUMN_DTYPES.items()}
        self._spans: dict[str, dict[int, slice]] = defaultdict(dict)  # IndexColumn to shard to its bytes in the spool.
        self._ids: dict[str, dict[str, int]] = {name: {} for name in CATEGORIES}
        self._holders: dict[str, int] = {}  # How many records have each field.

    def number_first(self, categories: Mapping[str, Sequence[str]]) -> None:
        """Gives these speakers and emotions the first ids. Call it before `add`."""
        for category, names in categories.items():
            self._ids[category] = {name: number for number, name in enumerate(names)}

    def add(self, part: ShardIndex) -> None:
        for name, values in part.columns.items():
            if name in CATEGORIES:
                ids = self._ids[name]
                joined = [ids.setdefault(key, len(ids)) for key in part.categories[name]]
                values = np.array([*joined, -1], "<i4")[values]
            self._empty.setdefault(name, values[:0].copy())
            start = len(self._spool)
            self._spool.append(values.reshape(-1).view(np.uint8))
            self._spans[name][len(self.shards)] = slice(start, len(self._spool))
            if name in CATEGORIES or name.startswith(PLACE_PREFIX):
                field = name.removeprefix(PLACE_PREFIX)
                holders = np.count_nonzero(values >= 0 if name in CATEGORIES else values[:, 0])
                self._holders[field] = self._holders.get(field, 0) + int(holders)
        self.shards.append(part.shard)
        self.records += part.shard.records

    def write(self, storage: Storage, manifest: Manifest, schema: Schema) -> Manifest:
        """Writes the index file, and returns `manifest` finished with what it must say of shards and index."""
        columns = {}
        too_new = COLUMN_DTYPES.keys() - columns_of_version(manifest.format_version).keys()
        with storage.create(manifest.index_name) as file:
            for name, empty in sorted(self._empty.items()):
                if name in too_new:
                    continue
                offset, crc = file.tell(), 0
                row_bytes = empty.itemsize * math.prod(empty.shape[1:])
                for number, shard in enumerate(self.shards):
                    span = self._spans[name].get(number)  # A shard without the column's field gets zeros.
                    data = self._spool[span].tobytes() if span else bytes(shard.records * row_bytes)
                    crc = crc32c(data, crc)
                    file.write(data)
                rows = (file.tell() - offset) // max(row_bytes, 1)
                columns[name] = IndexColumn(empty.dtype.name, [rows, *empty.shape[1:]], offset, crc)
        storage.sync(manifest.index_name)
        holders = {**self._holders, "uid": self.records}
        holders |= {name: max(holders.get(source, 0) for source in sources) for name, sources in LENGTHS.items()}
        # A copy or a replacement may have left out the only records that had a field.
        gone = {name for name in schema if name not in (*holders, *CATEGORIES)}
        gone |= {name for name, sources in LENGTHS.items() if not self._holders.keys() & sources}
        schema = {name: field for name, field in schema.items() if name not in gone}
        return replace(
            manifest,
            finished=True,
            schema={name: replace(f, optional=holders.get(name, 0) < self.records) for name, f in schema.items()},
            categories={name: list(ids) for name, ids in self._ids.items()},
            shards=self.shards,
            columns=columns,
        )


def column_bytes(column: IndexColumn) -> int:
    return np.dtype(column.dtype).itemsize * math.prod(column.shape)


def read_column(storage: Storage, index: IndexFile | Manifest, name: str) -> np.ndarray:
    """One verified, read-only array of the index."""
    column = index.columns[name]
    data = b"".join(_verified_parts(storage, index, name, max(column_bytes(column), 1)))
    return np.frombuffer(data, column.dtype).reshape(column.shape)


def check_column(storage: Storage, index: IndexFile | Manifest, name: str) -> None:
    """Verifies one array of the index without holding it."""
    for _ in _verified_parts(storage, index, name, 1 << 24):
        pass


def _verified_parts(storage: Storage, index: IndexFile | Manifest, name: str, part_bytes: int) -> Iterator[bytes]:
    column = index.columns[name]
    crc, size = 0, column_bytes(column)
    for start in range(0, size, part_bytes):
        with naming_storage_errors(f"Can't read {storage.path(index.index_name)}", "Open the records again."):
            data = storage.read(index.index_name, column.offset + start, min(part_bytes, size - start))
        crc = crc32c(data, crc)
        yield data
    if crc != column.crc:
        raise damaged_index(storage, index, f"fails its checksum at {name!r}")


def check_index_size(storage: Storage, manifest: Manifest, size: int | None) -> None:
    if size is None:
        raise damaged_index(storage, manifest, "is missing")
    if size != sum(map(column_bytes, manifest.columns.values())):
        raise damaged_index(storage, manifest, "is cut short or belongs to other records")


def damaged_index(storage: Storage, index: IndexFile | Manifest, problem: str) -> DamagedRecordsError:
    return DamagedRecordsError(
        f"The index {storage.path(index.index_name)} {problem}. Rebuild it: tfaudio reindex {storage.url}"
    )
