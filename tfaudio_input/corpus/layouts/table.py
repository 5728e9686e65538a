"""The generic table: CSV, TSV or JSON with a column of audio files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

from tfaudio_input.corpus.layout import Items, ListLayout, utterance_or_rejection
from tfaudio_input.corpus.paths import AUDIO_ENDINGS, is_audio_file
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.tables.columns import Table
from tfaudio_input.corpus.tables.evidence import sentence_grade
from tfaudio_input.corpus.tables.roles import AUDIO_COLUMNS, KEY_COLUMNS
from tfaudio_input.corpus.tables.rows import (
    MAX_TITLE_LINES,
    Header,
    Row,
    delimited_rows,
    find_header,
    find_separator,
    is_json,
    plain_name,
    split_rows,
    table_rows,
)
from tfaudio_input.corpus.utterance import Utterance
from tfaudio_input.errors import BadInputError, CorpusError

_AUDIO_NAME = re.compile(rf"\.({'|'.join(AUDIO_ENDINGS)})\b", re.IGNORECASE)


def utterances(source: Source, path: Path, table: Table) -> Items:
    """An utterance or a rejection for each row of a table whose audio lies in files."""
    if not table.rows:
        raise CorpusError(f"{path} has no rows. Write one for each audio file.")
    if table.names and not (table.has("audio") or table.has("uid")):
        raise CorpusError(
            f"{path}: no column names the audio files. Pass --columns with `audio` for the one that does."
        )
    source.explain(table.meaning)
    split = source.split_of_list(path)

    def utterance(row: Row) -> Utterance:
        audio = source.find_audio(table.text(row, "audio" if table.has("audio") else "uid") or "", path)
        return table.utterance(row, audio, source.uid(audio), split)

    for row in table.rows:
        yield utterance_or_rejection(path, row.line, row_name(table, row), utterance, row)


def row_name(table: Table, row: Row) -> str:
    """What to call a row that is rejected."""
    try:
        return (table.text(row, "uid") or table.text(row, "audio") or "")[:200]
    except BadInputError:
        return ""


def header_of(source: Source, path: Path) -> Header | None:
    """The line with a known name for the audio's column, else a line of names right above the first row."""
    head = source.head(path)
    if header := find_header(head, KEY_COLUMNS):
        return header
    separator = find_separator(head)
    rows = list(islice(split_rows(head, separator, 3), MAX_TITLE_LINES))
    for (line, names), (_, cells) in pairwise(rows):
        if any(source.names_audio(name, path) for name in names):
            return None
        for name, cell in zip(names, cells, strict=False):
            if source.names_audio(cell, path):
                # An id whose file is missing looks like the ids below it, and a column's name doesn't.
                differs = not re.search(r"\d", name) and (is_audio_file(cell) or re.search(r"\d", cell))
                is_header = differs and len(names) >= max(len(cells), 2) and max(map(sentence_grade, names)) < 2
                return Header(line, separator, names) if is_header else None
    return None


def _recognises(source: Source, path: Path) -> bool:
    """A column called `file` or `id` could be about anything, so the rows must show that it is about audio."""
    head = source.head(path)
    is_main, has_paths = source.is_main_list(path), bool(_AUDIO_NAME.search(head))
    if is_json(head):
        names = {plain_name(name) for name in re.findall(r'"([\w -]{1,20})"\s*:', head)}
        return (is_main or has_paths) if names.intersection(AUDIO_COLUMNS) else path in source.vouched
    header = header_of(source, path)
    if header is None:
        return False
    names = set(map(plain_name, header.names))
    if "audio" in names and (len(names) > 1 or is_main):
        return path.suffix.lower() != ".txt" or is_main or has_paths
    if has_paths and (is_main or header.separator == "|" or names.intersection(AUDIO_COLUMNS)):
        return True
    cells = (cell for row in islice(delimited_rows(path, head, header), 200) for cell in row.cells.values())
    return is_main and any(source.names_audio(cell, path) for cell in cells)


def _read(source: Source, path: Path) -> Items:
    rows, decimal_comma = table_rows(path, source.text(path), header_of(source, path), "audio")
    names_audio = partial(source.names_audio, listed_in=path)
    table = Table(path, _flattened(rows), source.options.columns, names_audio, decimal_comma=decimal_comma)
    return utterances(source, path, table)


def _flattened(rows: list[Row]) -> Iterator[Row]:
    """SpeechBrain writes a segment as `"wav": {"file": ..., "start": ..., "stop": ...}`, counting samples."""
    for row in rows:
        if isinstance(segment := row.cells.get("wav"), dict) and "file" in segment:
            times = {"start_sample": segment.get("start"), "end_sample": segment.get("stop")}
            row = replace(row, cells=row.cells | {"wav": segment["file"]} | times)
        yield row


LAYOUT = ListLayout("table", "CSV, TSV or JSON with an `audio` column", _recognises, _read, takes_columns=True)
