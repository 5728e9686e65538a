"""LJSpeech's `metadata.csv`, and the file lists of TTS recipes. Neither has a header or CSV quoting."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import dropwhile, islice, zip_longest
from pathlib import Path

from tfaudio_input.corpus.layout import Items, ListLayout
from tfaudio_input.corpus.layouts.table import header_of, utterances
from tfaudio_input.corpus.paths import is_audio_file
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.tables.columns import Table
from tfaudio_input.corpus.tables.evidence import is_short_and_repeated, mostly, sentence_grade
from tfaudio_input.corpus.tables.roles import ANNOTATION_ROLES, IGNORED
from tfaudio_input.corpus.tables.rows import Row, find_separator, is_json, plain_name, split_rows, without_padding
from tfaudio_input.corpus.tables.values import has_decimal_commas
from tfaudio_input.corpus.utterance import Rejection, Utterance
from tfaudio_input.errors import CorpusError
from tfaudio_input.textfile import filled_lines

_TEXT_COLUMN = re.compile(r"text|transcri|sentence|raw|normali", re.IGNORECASE)
_Lines = list[tuple[int, list[str]]]  # The number and the cells of each.


def _recognises(source: Source, path: Path) -> bool:
    header = None if is_json(source.head(path)) else header_of(source, path)
    if is_json(source.head(path)) or (header and not _is_header(header.names)):
        return False
    separator, lines = _split(source, path, source.head(path))
    rows = [cells for _, cells in lines[:50] if len(cells) > 1 or path in source.vouched]
    if separator == "|" and source.is_main_list(path) and any(len(cells) > 1 for cells in rows):
        return True
    if not any(source.names_audio(cell, path) for cells in rows for cell in _possible_keys(cells)):
        return False
    if path in source.vouched or header or _is_plain_list(path, separator):
        return True
    # Sentences beside paths are plain enough.
    return mostly(lambda cells: is_audio_file(cells[0]) and any(map(sentence_grade, cells[1:])), rows)


def _read(source: Source, path: Path) -> Items:
    names_audio = partial(source.names_audio, listed_in=path)
    separator, lines = _split(source, path, source.text(path))
    header = header_of(source, path) if source.options.columns else None
    lines = [
        (number, cells) for number, cells in lines if not (_is_header(cells) or (header and number == header.line))
    ]
    below = list(dropwhile(lambda line: len(line[1]) == 1 and not names_audio(line[1][0]), lines)) or lines
    source.skipped["title lines above the rows"] += len(lines) - len(below)
    if not below:
        raise CorpusError(f"{path} has no rows. Write one line of id|text for each audio file.")
    width = _width(below, source.options.columns)
    table = Table(
        f"{path}, line {next((number for number, cells in below if len(cells) == width), below[0][0])}",
        [_row(number, cells, width, separator) for number, cells in below],
        source.options.columns,
        names_audio,
        has_header=False,
        decimal_comma=has_decimal_commas((cell for _, cells in below for cell in cells), separator),
    )
    if not source.options.columns:
        _check_text(path, table, _is_plain_list(path, separator))
    has_raw_text = not source.options.columns and list(table.names.values()) == ["audio", IGNORED, "text"]
    for row, item in zip(table.rows, utterances(source, path, table), strict=True):
        if isinstance(item, Utterance):
            yield _completed(table, row, item, has_raw_text)
        else:
            yield item


def _check_text(path: Path, table: Table, is_plain: bool) -> None:
    """A word or two that recur may be speakers or classes, unless a raw text or a language stands beside them."""
    texts = [table.text(row, "text") for row in table.rows if not row.fault]
    is_borne_out = not {IGNORED, "language"}.isdisjoint(table.names.values())
    could_be_labels = is_short_and_repeated(texts) and not is_borne_out
    are_phrases = mostly(sentence_grade, texts)
    # Beside phrases, what seems to be the speaker may be their raw form, as 21 is that of "twenty one".
    is_doubtful = (could_be_labels and table.has("speaker")) if are_phrases else (could_be_labels or not is_plain)
    if any(texts) and is_doubtful:
        names = ",".join(table.names.values())
        raise CorpusError(
            f"{path}: has no header, and values such as {next(filter(None, texts))[:40]!r} could be anything. "
            f"Pass --columns={names} if they are the text. Else write speaker, emotion or `_` in its place."
        )


def _completed(table: Table, row: Row, utterance: Utterance, has_raw_text: bool) -> Utterance | Rejection:
    """An id is the uid as it is written, and a row without the normalised text has the raw one."""
    key = table.text(row, "audio")
    if key and not (is_audio_file(key) or table.has("uid") or utterance.start or utterance.end):
        utterance = replace(utterance, uid=key)
    if table.has("text") and not utterance.text:
        if not (has_raw_text and row.cells["2"]):
            return utterance.rejected("has no text")
        utterance = replace(utterance, text=row.cells["2"])
    if table.has("speaker") and not utterance.speaker:
        return utterance.rejected("lacks a column: it has no speaker")
    return utterance


def _split(source: Source, path: Path, text: str) -> tuple[str, _Lines]:
    """The separator, and each line's cells. In a file that the user vouches for, a space may follow the id."""
    separator = find_separator(text)
    if source.is_main_list(path) and mostly(partial(_starts_with_id, source, path), islice(filled_lines(text), 50)):
        splits = max(len(source.options.columns) - 1, 1)
        return " ", [(number, line.split(maxsplit=splits)) for number, line in filled_lines(text)]
    if separator == "|":
        text = without_padding(text)
    return separator, list(split_rows(text, separator, 3, quoted=separator != "|"))


def _starts_with_id(source: Source, path: Path, line: tuple[int, str]) -> bool:
    words = re.match(r"([^\s|;,]+) +[^\s|;,]", line[1])
    first_cell = re.split(r"[\t|;,]", line[1])[0].strip()
    return words is not None and source.names_audio(words[1], path) and not source.names_audio(first_cell, path)


def _possible_keys(cells: list[str]) -> list[str]:
    return [cells[0], *filter(is_audio_file, cells[1:])]


def _is_plain_list(path: Path, separator: str) -> bool:
    """Without pipes or the usual name, a second column could hold anything."""
    return separator == "|" or path.name.lower().startswith("metadata")


def _is_header(cells: list[str]) -> bool:
    named = len(cells) > 1 and plain_name(cells[0]) in ANNOTATION_ROLES["uid"]
    return named and all(_TEXT_COLUMN.search(cell) for cell in cells[1:])


def _width(lines: _Lines, given: tuple[str, ...]) -> int:
    """The most common number of cells. Empty ones at a row's end may have been left off."""
    widths = Counter(len(cells) for _, cells in lines)
    width = max(widths, key=lambda width: (widths[width], -width))
    if given and "=" not in given[0] and len(given) in widths:
        return max(width, len(given))
    has_normalised = any(len(cells) == 3 and cells[1] == cells[2] for _, cells in lines)
    return 3 if width == 2 and has_normalised else width


def _row(number: int, cells: list[str], width: int, separator: str) -> Row:
    if len(cells) > width:
        return Row(number, fault=f"has {len(cells)} columns, and the others {width}. Remove the stray {separator!r}")
    return Row(number, dict(zip_longest(map(str, range(1, width + 1)), cells, fillvalue="")))


LAYOUT = ListLayout(
    "ljspeech", "metadata.csv with lines of id|text, or a list of path|text", _recognises, _read, takes_columns=True
)
