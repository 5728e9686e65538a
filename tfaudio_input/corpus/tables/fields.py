"""The tables that `tfaudio add-fields` joins to records by uid."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from tfaudio_input.corpus.tables.columns import Annotation, Table
from tfaudio_input.corpus.tables.roles import ANNOTATION_ROLES
from tfaudio_input.corpus.tables.rows import Row, find_header, table_rows
from tfaudio_input.errors import BadInputError, CorpusError
from tfaudio_input.textfile import read_with_encoding

MAX_NPZ_BYTES = 16 << 30

_NPZ_FAULTS = (OSError, ValueError, EOFError, RuntimeError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class FieldsTable:
    """Labels and fields by uid."""

    rows: dict[str, Annotation]


def read_fields_table(path: str | PathLike[str], encoding: str | None = None) -> FieldsTable:
    """Reads CSV, TSV, JSON lines or .npz. A bad row or a repeated uid raises CorpusError."""
    path = Path(path)
    if path.suffix.lower() == ".npz":
        return _by_uid(Table(path, _npz_rows(path), roles=ANNOTATION_ROLES), str(path), "row")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".npy", ".pkl", ".pt", ".parquet"):
        raise CorpusError(f"{path}: {path.suffix} files aren't read. Save it as CSV, JSON lines or .npz.")
    text, _ = read_with_encoding(path, encoding)
    rows, decimal_comma = table_rows(path, text, find_header(text, ANNOTATION_ROLES["uid"]), "uid")
    return _by_uid(Table(path, rows, roles=ANNOTATION_ROLES, decimal_comma=decimal_comma), str(path), "line")


def fields_table(mapping: Mapping[str, Mapping[str, Any]]) -> FieldsTable:
    """The same table from `{uid: {column: value}}`."""
    rows = []
    for number, (uid, cells) in enumerate(mapping.items(), start=1):
        if not isinstance(cells, Mapping) or not all(isinstance(column, str) for column in cells):
            raise CorpusError(f"The value for {uid!r} must map column names to values, as in {{'emotion': 'sad'}}.")
        # Tensors become arrays.
        values = {name: np.asarray(cell)[()] if hasattr(cell, "__array__") else cell for name, cell in cells.items()}
        rows.append(Row(number, values | {"uid": uid}))
    return _by_uid(Table("The table", rows, roles=ANNOTATION_ROLES), "The table", "row")


def _by_uid(table: Table, origin: str, unit: str) -> FieldsTable:
    if not table.rows:
        raise CorpusError(f"{origin} has no rows. Give one for each uid.")
    rows: dict[str, Annotation] = {}
    lines: dict[str, int] = {}
    for row in table.rows:
        uid = None
        try:
            if (uid := table.text(row, "uid")) is None:
                raise BadInputError("has no uid. Fill in the `uid` column")
            if uid in rows:
                raise BadInputError(f"repeats the uid of {unit} {lines[uid]}. Keep one of the two")
            rows[uid], lines[uid] = table.annotation(row), row.line
        except BadInputError as error:
            raise CorpusError(f"{origin}, {unit} {row.line}{f' ({uid})' if uid else ''}: {error}.") from None
    return FieldsTable(rows)


def _npz_rows(path: Path) -> Iterator[Row]:
    arrays = _npz_arrays(path)
    key = next((name for name in arrays if name.lower() in ("uid", "uids")), None)
    if key is None:
        if "arr_0" in arrays:
            raise CorpusError(f"{path}: its arrays have no names. Save it as np.savez(path, uids=..., field=...).")
        for number, (uid, array) in enumerate(arrays.items(), start=1):
            yield Row(number, {path.stem: array[()], "uid": uid})
        return
    uids = arrays.pop(key)
    if uids.ndim != 1 or uids.dtype.kind not in "USiu":
        raise CorpusError(f"{path}: `{key}` is {uids.dtype} of shape {uids.shape}. Save it as a list of strings.")
    for name, array in arrays.items():
        if array.shape[:1] != uids.shape:
            raise CorpusError(
                f"{path}: `{name}` has shape {array.shape}. Give it one row for each of {len(uids)} uids."
            )
    for index, uid in enumerate(uids):
        yield Row(index + 1, {name: array[index] for name, array in arrays.items()} | {"uid": uid})


def _npz_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_NPZ_BYTES:
                raise CorpusError(f"{path}: unpacks to over {MAX_NPZ_BYTES >> 30} GiB. Add one field at a time.")
            return {
                member.filename.removesuffix(".npy"): np.lib.format.read_array(archive.open(member), allow_pickle=False)
                for member in members
            }
    except _NPZ_FAULTS as error:
        raise CorpusError(
            f"{path}: can't be read as .npz ({error}). Save arrays of numbers or strings, not objects, with np.savez."
        ) from None
