"""Reads a file of uids: one per line, perhaps with a note after it, or a table with a `uid` column."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from tfaudio_input.errors import CorpusError, SettingsError
from tfaudio_input.records.store import Store, uid_hashes
from tfaudio_input.textfile import filled_lines, read_text

_SEPARATORS = "\t,;|"
_HEADER = re.compile(r"(?:^|[\t,;|])\W*uids?\W*?(?:[\t,;|]|$)", re.IGNORECASE)
_MAX_LINES_ABOVE_HEADER = 20
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
Lines = list[tuple[int, str]]  # Each with its number.


class UidList(NamedTuple):
    listed: np.ndarray  # [records] whether the file names each.
    unmatched: Lines  # The uids that no record has.


def read_uid_list(path: str, store: Store) -> UidList:
    """Lines that start with # are comments, unless they are uids."""
    try:
        text = read_text(Path(path).expanduser())
    except CorpusError as error:
        raise SettingsError(f"Can't read the exclude file {error}") from None
    if "\0" in text:
        raise SettingsError(f"The exclude file {path} is not text. Save it as CSV, or with one uid per line.")
    finder = _Finder(store)
    try:
        entries = _uid_column(text, finder)
    except csv.Error as error:
        raise SettingsError(f"The exclude file {path} is not a valid table: {error}. Check its quotes.") from None
    if entries is None:
        lines = finder.take(list(filled_lines(text)))  # Most are a uid and nothing else.
        entries = _first_cells(path, [line for line in lines if not line[1].startswith("#")], finder)
    unmatched = finder.take(entries)
    # A spreadsheet's mark for text, and accents as macOS spells them in file names.
    for respelt in (
        lambda uid: uid.removeprefix("'"),
        lambda uid: uid.strip("'"),
        partial(normalize, "NFC"),
        partial(normalize, "NFD"),
    ):
        left = {number for number, _ in finder.take([(number, respelt(uid)) for number, uid in unmatched])}
        unmatched = [entry for entry in unmatched if entry[0] in left]
    return UidList(finder.listed(), [entry for entry in unmatched if not entry[1].startswith("#")])


class _Finder:
    """Matches uids by the index's hashes, so that the records' own uids needn't become strings."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._hashes = np.sort(store.column("uid_hash"))
        self._taken = [self._hashes[:0]]

    def has(self, uids: Iterable[str]) -> np.ndarray:
        return _is_among(uid_hashes(uids), self._hashes)

    def take(self, entries: Lines) -> Lines:
        """Notes those that are uids, and returns the others."""
        hashes = uid_hashes(uid for _, uid in entries)
        found = _is_among(hashes, self._hashes)
        self._taken.append(hashes[found])
        return [entries[i] for i in np.flatnonzero(~found).tolist()]

    def listed(self) -> np.ndarray:
        return np.isin(self._store.column("uid_hash"), np.concatenate(self._taken))

    @cached_property
    def separator(self) -> re.Pattern[str]:
        """What may follow a uid on its line: the marks that no uid contains."""
        uids = b"".join(folder.column("uid_bytes").data for folder in self._store.folders)
        marks = [re.escape(mark) for mark in f"{_SEPARATORS} \xa0" if mark.encode() not in uids]
        return re.compile("|".join([r"\s+#", *marks]))


def _uid_column(text: str, finder: _Finder) -> Lines | None:
    """The cells under the header `uid`, if there is one. Titles and comments may stand above it."""
    for _, (number, line) in zip(range(_MAX_LINES_ABOVE_HEADER), filled_lines(text), strict=False):
        if finder.has([line, finder.separator.split(line)[0]]).any():
            break
        if _HEADER.search(line) and not line.startswith("# "):
            delimiter = max(_SEPARATORS, key=line.count)
            # Without a separator in the header, a line is read as in a plain list.
            return list(_cells_below(text, number, delimiter)) if delimiter in line else None
    return None


def _cells_below(text: str, header_number: int, delimiter: str) -> Iterator[tuple[int, str]]:
    lines = re.split(r"\r{0,2}\n|\r", text)[header_number - 1 :]
    # Strict reading finds a quote that is left open, but would refuse spaces after one that is closed.
    spaced = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
    rows = csv.reader(
        (spaced.sub('"', line) for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    column = next((i for i, cell in enumerate(next(rows)) if _HEADER.search(cell)), 0)
    for row in rows:
        if row and row[0].startswith("# "):
            continue
        # A line that was added by hand may hold the uid alone.
        cells = row[:1] if len(row) == 1 else row[column : column + 1]
        for cell in cells:
            if (uid := cell.strip("\ufeff\x1a").strip()) and not _HEADER.fullmatch(uid):
                yield header_number - 1 + rows.line_num, uid


def _first_cells(path: str, lines: Lines, finder: _Finder) -> Lines:
    entries, notes = [], []
    for number, line in lines:
        quoted = _QUOTED.match(line)
        cells = [cell.strip() for cell in finder.separator.split(line[quoted.end() :] if quoted else line)]
        cells = [quoted[1].replace('""', '"').strip(), *cells] if quoted else cells
        if (cells := list(filter(None, cells))) and not _HEADER.fullmatch(cells[0]):
            entries.append((number, cells[0]))
            notes += [(number, cell.strip("\"'")) for cell in cells[1:2]]
    is_uid = finder.has(note for _, note in notes)
    if is_uid.any():
        number, uid = notes[is_uid.argmax()]
        raise SettingsError(
            f"{path}, line {number}: the uid {uid!r} is not at the start of its line. "
            "Give one uid per line, or a header that names one column uid."
        )
    return entries


def _is_among(hashes: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return ordered[ordered.searchsorted(hashes).clip(max=len(ordered) - 1)] == hashes
