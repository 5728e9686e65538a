"""The index of one or more records folders as one table, with a row per record. Columns load on first use."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xxhash

from tfaudio_input.errors import BadInputError, SettingsError, suggest
from tfaudio_input.records.copies import NO_COPIES, Copies, equal_arrays, equal_hashes
from tfaudio_input.records.folder import Folder
from tfaudio_input.records.joining import merged_names, with_joined_names
from tfaudio_input.records.schema import (
    CATEGORIES,
    INPUTS,
    LINEAR,
    MEL,
    SHAPE_SUFFIX,
    STORE_FIELDS,
    WAVEFORM,
    Field,
    is_audio_field,
    merge_into,
)
from tfaudio_input.records.shard import COLUMN_DTYPES, PLACE_PREFIX, block_sums_per_record
from tfaudio_input.records.storage import Location
from tfaudio_input.records.token_ids import check_same_ids
from tfaudio_input.records.version_1 import STRETCH_COLUMNS, began_as_version_1, stretch_columns
from tfaudio_input.settings.manifest_file import fingerprint

Locations = Location | Iterable[Location] | Mapping[Location, float]


class Places(NamedTuple):
    """Where each record holds a field, in bytes of its payload. An absent field starts at 0. Each is [records]."""

    starts: np.ndarray
    sizes: np.ndarray
    hashes: np.ndarray


def uid_hashes(uids: Iterable[str]) -> np.ndarray:
    """uint64 [uids], as in the column "uid_hash"."""
    return np.array([xxhash.xxh3_64_intdigest(uid.encode(errors="backslashreplace")) for uid in uids], np.uint64)


class Store:
    """Rows run folder by folder. Speakers, emotions and soft labels' classes merge by name, the earlier first."""

    def __init__(self, locations: Locations) -> None:
        listed = [locations] if isinstance(locations, str) or not isinstance(locations, Iterable) else list(locations)
        if not listed or not all(isinstance(location, str | os.PathLike) for location in listed):
            given = repr(locations).partition("\n")[0]
            raise SettingsError(f"Give the path of a records folder, or several, and not {given}.")
        self._join(with_joined_names([Folder.open(location) for location in listed]))

    def __getstate__(self) -> list[Folder]:
        return self.folders  # The columns are read again, and checked against these manifests.

    def __setstate__(self, folders: list[Folder]) -> None:
        self._join(folders)

    def _join(self, folders: list[Folder]) -> None:
        self.folders = folders
        self.url = ", ".join(folder.storage.url for folder in self.folders)
        self.shards = [(folder, shard) for folder in self.folders for shard in folder.manifest.shards]
        self.schema = self._joined_schema()
        self.categories = {name: merged_names(folder.manifest.names(name) for folder in folders) for name in CATEGORIES}
        self._records = sum(folder.manifest.records for folder in self.folders)
        self._columns: dict[str, np.ndarray] = {}
        self._stretches: dict[int, dict[str, np.ndarray]] = {}  # By folder.
        self._places: dict[str, Places] = {}

    def __len__(self) -> int:
        return self._records

    @property
    def fingerprint(self) -> str:
        return fingerprint([shard.digest for _, shard in self.shards])

    @cached_property
    def folder_of(self) -> np.ndarray:
        """[records] position in `folders`."""
        return np.arange(len(self.folders), dtype=np.int16).repeat([f.manifest.records for f in self.folders])

    @cached_property
    def shard_of(self) -> np.ndarray:
        """[records] position in `shards`."""
        return np.arange(len(self.shards), dtype=np.int32).repeat([shard.records for _, shard in self.shards])

    @cached_property
    def append_of(self) -> np.ndarray:
        """[records] which append brought each record to its folder. 0 is the first conversion."""
        appends = np.array([shard.append for _, shard in self.shards], np.int32)
        return appends.repeat([shard.records for _, shard in self.shards])

    @cached_property
    def block_sums_start(self) -> np.ndarray:
        """[records] where each record's sums begin in the column "block_sums"."""
        counts = block_sums_per_record(self.column("size"))
        return np.cumsum(counts) - counts

    @cached_property
    def copies(self) -> Copies:
        """The rows whose source audio another row has too."""
        return equal_hashes(self.column("audio_hash"))

    @cached_property
    def stored_copies(self) -> Copies:
        """The rows whose audio is stored as that of a row of another folder is, whatever they say of their source."""
        if len(self.folders) == 1:
            return NO_COPIES
        stems = [name for name in self.schema if is_audio_field(name) and name != WAVEFORM]
        has_audio = self.column("audio_hash") != 0  # Two silences are not copies of one recording.
        hashes = []
        for names in ([WAVEFORM], [MEL], [LINEAR], stems):
            if held := [self.places(name).hashes for name in names if name in self.schema]:
                hashes.append(np.add.reduce(held) * has_audio)
        return equal_arrays(hashes, self.folder_of)

    @cached_property
    def by_uid_hash(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the order of their uids' hashes, and those hashes, to search among."""
        hashes = self.column("uid_hash")
        order = np.argsort(hashes, kind="stable")
        return order, hashes[order]

    def field(self, name: str) -> Field:
        if name not in self.schema:
            raise SettingsError(f"The records in {self.url} have no field {name!r}. {suggest(name, self.schema)}")
        return self.schema[name]

    def features_field(self, asked: str | None, preferred: Sequence[str]) -> str:
        """The numeric field that was asked for; else the first of `preferred` that the records hold."""
        if asked:
            name = asked if asked in self.schema else STORE_FIELDS.get(asked, asked)
            if self.field(name).is_text or not self.field(name).shape:
                raise SettingsError(f"{name!r} is {self.field(name)}, but features must be an array. Name another.")
            return name
        # Arrays that were written under these very settings may be of any kind.
        as_written = all(folder.manifest.settings.get("store", [*preferred]) == [*preferred] for folder in self.folders)
        for kind in (*preferred, *(["waveform", "mel", "linear"] if as_written else [])):
            if STORE_FIELDS[kind] in self.schema:
                return STORE_FIELDS[kind]
        raise SettingsError(
            f"{self.url} holds no {' or '.join(preferred)}, which store asks for. "
            f"Convert again, or set features to one of: {', '.join(self.schema)}."
        )

    def column(self, name: str) -> np.ndarray:
        """One column for all records. "speaker" and "emotion" hold positions in `categories`, or -1."""
        if name not in self._columns:
            parts = [self._folder_column(folder, name) for folder in self.folders]
            self._columns[name] = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return self._columns[name]

    def places(self, name: str) -> Places:
        if name not in self._places:  # NumPy indexes a vector without handing the GIL over, and a table not.
            table = self.column(PLACE_PREFIX + name)
            self._places[name] = Places(table[:, 0], table[:, 1], table.view("<u8")[:, 1])
        return self._places[name]

    def has(self, name: str, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Whether each record holds a field."""
        return self.places(name).starts[rows] > 0

    def shapes(self, name: str, rows: np.ndarray) -> np.ndarray:
        """[rows, axes] the shape of a field in each record. Axes that vary are 0 where it is absent."""
        field = self.schema[name]
        shapes = np.tile(np.array([size or 0 for size in field.shape], np.int64), (len(rows), 1))
        for axis in field.varying_axes:
            shapes[:, axis] = self.lengths(name, rows, axis)
        return shapes

    def lengths(self, name: str, rows: np.ndarray | slice = slice(None), axis: int = 0) -> np.ndarray:
        """The size of one axis of a field in each record, or 0 where it is absent."""
        field = self.schema[name]
        if axis not in field.varying_axes:
            return self.has(name, rows) * np.int64(field.shape[axis] or 0)
        if field.needs_shape:
            return self.column(name + SHAPE_SUFFIX)[rows, axis].astype(np.int64)
        return self.places(name).sizes[rows] // np.int64(field.row_bytes)

    def uid(self, row: int) -> str:
        text, bounds = self._uids
        return text[bounds[row] : bounds[row + 1]].decode(errors="replace")

    def uid_bytes(self, rows: np.ndarray) -> list[bytes]:
        text, bounds = self._uids
        return [text[start:end] for start, end in zip(bounds[rows].tolist(), bounds[1:][rows].tolist(), strict=True)]

    def uids(self, rows: np.ndarray | None = None) -> list[str]:
        return [uid.decode(errors="replace") for uid in self.uid_bytes(np.arange(len(self)) if rows is None else rows)]

    @cached_property
    def _uids(self) -> tuple[bytes, np.ndarray]:
        text = b"".join(folder.column("uid_bytes").data for folder in self.folders)
        return text, np.concatenate([[0], np.cumsum(self.column("uid_size"), dtype=np.int64)])

    def _folder_column(self, folder: Folder, name: str) -> np.ndarray:
        if name in CATEGORIES:
            ids = {key: number for number, key in enumerate(self.categories[name])}
            joined = [ids[key] for key in folder.manifest.categories[name]]
            return np.array([*joined, -1], np.int32)[folder.column(name)]
        if name in STRETCH_COLUMNS and name in (stretches := self._stretches_of(folder)):
            return stretches[name]
        if name in folder.manifest.columns:
            return folder.column(name)
        if name in COLUMN_DTYPES:  # One that its format version lacks.
            return np.zeros(folder.manifest.records, COLUMN_DTYPES[name])
        width = 4 if name.startswith(PLACE_PREFIX) else len(self.schema[name.removesuffix(SHAPE_SUFFIX)].shape)
        return np.zeros((folder.manifest.records, width), np.uint32)

    def _stretches_of(self, folder: Folder) -> dict[str, np.ndarray]:
        """The columns recovered from a version 1 folder's uids, or else the one that shows that there is no need."""
        if id(folder) not in self._stretches:
            stored = {name: folder.column(name) for name in folder.manifest.columns.keys() & {"recording"}}
            is_old = began_as_version_1(folder, stored.get("recording"))
            self._stretches[id(folder)] = stretch_columns(folder) if is_old else stored
        return self._stretches[id(folder)]

    def _joined_schema(self) -> dict[str, Field]:
        schemas = [folder.manifest.schema for folder in self.folders]
        joined: dict[str, Field] = {}
        for folder, schema in zip(self.folders, schemas, strict=True):
            fields = {}
            for name, field in schema.items():
                if field.classes:
                    classes = tuple(dict.fromkeys(key for s in schemas if name in s for key in s[name].classes))
                    field = replace(field, shape=(len(classes),), classes=classes)
                fields[name] = replace(field, optional=field.optional or not all(name in s for s in schemas))
            try:
                merge_into(joined, fields)
            except BadInputError as error:
                raise SettingsError(f"Can't join {folder.storage.url} with the folders before it: {error}") from None
        return joined

    def check_same_symbols(self) -> None:
        """Refuses folders whose `inputs` mean different things by the same id."""
        check_same_ids({f.storage.url: f.manifest for f in self.folders if INPUTS in f.manifest.schema})
