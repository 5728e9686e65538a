"""Splits CSV, TSV and JSON text into numbered rows."""

import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from tfaudio_input.corpus.paths import is_audio_file
from tfaudio_input.corpus.tables.values import has_decimal_commas
from tfaudio_input.errors import CorpusError
from tfaudio_input.textfile import MAX_TEXT_BYTES, filled_lines, numbered_lines

SEPARATORS = "\t|;,"
MAX_COLUMNS = 4096
MAX_TITLE_LINES = 30
MAX_LINES_PER_ROW = 100

_OBJECT_KEY = re.compile(r'"([^"]*)"\s*:\s*\{')
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


@dataclass(frozen=True, slots=True)
class Row:
    """A row's cells by column, or the fault that keeps it from having any."""

    line: int
    cells: dict[str, Any] = field(default_factory=dict)
    fault: str | None = None


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]


def plain_name(name: str) -> str:
    """A column's name without the differences that typing makes: "Speaker ID" is "speaker_id"."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def check_width(origin: str | Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise CorpusError(f"{origin}: has over {MAX_COLUMNS} columns. Write an embedding as a list in one column.")


def is_json(text: str) -> bool:
    return re.match(r'(?:\s*(?:#|//)[^\r\n]*[\r\n]){0,30}\s*(?:\[\s*)?\{\s*"', text) is not None


def find_header(text: str, keys: Collection[str]) -> Header | None:
    """The line that names one of the `keys` columns. Titles may stand above it."""
    best = None
    for number, line in islice(numbered_lines(text), MAX_TITLE_LINES):
        for separator in SEPARATORS:
            names = _trimmed(split_line(line.lstrip("\ufeff#"), separator))
            is_header = any(plain_name(name) in keys for name in names) and not any(map(is_audio_file, names))
            if is_header and (best is None or len(names) > len(best.names)):
                best = Header(number, separator if separator in line else ",", names)
    return best


def find_separator(text: str) -> str:
    """For rows without a header, the one that ends the first cell of most. A spreadsheet may have replaced the pipe."""
    lines = [line for _, line in islice(filled_lines(text), 200)]
    if 2 * sum("|" in line for line in lines) >= len(lines):
        return "|"
    firsts = Counter(match[0] for line in lines if (match := re.search(f"[{SEPARATORS}]", line)))
    return max("|\t;,", key=firsts.__getitem__)


def without_padding(text: str) -> str:
    """Undoes what a spreadsheet does to a list with pipes: it cuts the text at commas, and pads rows to one width."""
    lines = [line for _, line in numbered_lines(text)]
    for separator in ",;\t":
        padded = [line for line in lines if line.endswith(separator)]
        if not padded:
            continue
        rows: list[list[str]] = [next(_reader([line], separator, strict=False, strip=False), []) for line in lines]
        widths = [len(row) for row in rows if row]
        is_even = len(set(widths)) == 1 and (widths[0] > 2 or len(widths) > 2)
        if is_even or sum(line.endswith(2 * separator) for line in padded) == len(widths):
            return "\n".join(separator.join(row).rstrip(separator) for row in rows)
    return text


def table_rows(path: Path, text: str, header: Header | None, key: str) -> tuple[list[Row], bool]:
    """The rows of JSON, or those below the header, and whether they write a half as 0,5."""
    if is_json(text):
        return list(json_rows(path, text)), False
    if header is None:
        number, first = next(filled_lines(text), (1, ""))
        raise CorpusError(
            f"{path}, line {number}: expected a header with the column `{key}`, but found "
            f"{repr(first[:100]) if first else 'an empty file'}. Name the columns in the first row."
        )
    rows = list(delimited_rows(path, text, header))
    return rows, has_decimal_commas((cell for row in rows for cell in row.cells.values()), header.separator)


def delimited_rows(path: Path, text: str, header: Header, *, quoted: bool = True) -> Iterator[Row]:
    """The rows below a header. Empty cells at the end of a row may be left off."""
    names = header.names
    check_width(path, len(names))
    seen: set[str] = set()
    for name in filter(None, map(plain_name, names)):
        if name in seen:
            raise CorpusError(f"{path}, line {header.line}: two columns are named {name!r}. Rename one.")
        seen.add(name)
    for number, cells in split_rows(text, header.separator, len(names), after=header.line, quoted=quoted):
        if cells == names:  # Joined files repeat their header.
            continue
        if len(cells) > len(names):
            yield Row(
                number,
                fault=f"has {len(cells)} cells and the header has {len(names)}. "
                f"Put quotes around a cell that holds {header.separator!r}",
            )
        elif len(cells) == 1 < len(names) and cells[0].startswith(("#", "```")):
            continue
        else:
            # A column without a name is the row index that pandas and R write.
            yield Row(number, {name: cell for name, cell in zip_longest(names, cells, fillvalue="") if name})


def split_rows(
    text: str, separator: str, width: int, *, after: int = 0, quoted: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The line number and stripped cells of each row that isn't empty. Rows should have `width` cells."""
    lines = [line for _, line in numbered_lines(text)]
    index = after
    while index < len(lines):
        line = lines[index].strip("\ufeff\x1a")
        cells, used = line.split(separator), 1
        if '"' in line and quoted:
            cells, used = _quoted_row(line, lines, index, separator, width)
        elif '"' in line:
            cells = _without_added_quotes(_trimmed(cells), separator)
        if cells := _trimmed(cells):
            yield index + 1, cells
        index += used


def split_line(line: str, separator: str) -> list[str]:
    """One line's cells, unquoted."""
    return next(_reader([line], separator, strict=False), [])


def json_rows(path: Path, text: str) -> Iterator[Row]:
    """The objects of JSON lines, of one JSON list, or of one object from id to row, as SpeechBrain writes."""
    first = next((line for _, line in filled_lines(text)), "")
    is_document = first.startswith("[") or first.endswith("{")
    rows = list(_json_document(path, text) if is_document else _json_lines(text))
    if len(rows) != 1 or not rows[0].cells or not all(isinstance(row, dict) for row in rows[0].cells.values()):
        yield from rows
        return
    keys = ((number, _OBJECT_KEY.match(line)) for number, line in filled_lines(text))
    lines = {key[1]: number for number, key in keys if key}
    for uid, cells in rows[0].cells.items():
        yield Row(lines.get(uid, rows[0].line), {"id": uid} | cells)


def _json_lines(text: str) -> Iterator[Row]:
    for number, line in filled_lines(text):
        if not line.startswith(("#", "//")):
            try:
                yield _json_row(number, json.loads(line.removesuffix(","), strict=False))
            except (ValueError, RecursionError) as error:
                yield Row(number, fault=f"is not valid JSON ({getattr(error, 'msg', error)})")


def _json_document(path: Path, text: str) -> Iterator[Row]:
    """Decodes item by item, to know each one's line."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    decoder = json.JSONDecoder(strict=False)
    in_list = text.lstrip().startswith("[")
    end = text.index("[") + 1 if in_list else 0
    line, counted = 1, 0
    while True:
        gap = _BETWEEN_ITEMS.match(text, end)
        start = gap.end() if gap else end
        line, counted = line + text.count("\n", counted, start), start
        if (text.startswith("]", start) and not text[start + 1 :].strip()) if in_list else start == len(text):
            return
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            where, what = getattr(error, "lineno", line), getattr(error, "msg", error)
            raise CorpusError(f"{path}, line {where}: is not valid JSON ({what}). Mend the file.") from None
        yield _json_row(line, value)


def _json_row(line: int, value: object) -> Row:
    return Row(line, value) if isinstance(value, dict) else Row(line, fault="is not a JSON object")


def _quoted_row(line: str, lines: list[str], index: int, separator: str, width: int) -> tuple[list[str], int]:
    """The cells of a row that holds quotes, and how many lines it takes.

    Spreadsheets quote cells, and people and scripts just write quotes. A quote that breaks CSV's rules is text.
    """
    below = range(index + 1, min(index + MAX_LINES_PER_ROW, len(lines)))
    reader = _reader((f"{line if at == index else lines[at]}\n" for at in (index, *below)), separator, strict=True)
    try:
        cells = next(reader)
        swallowed = lines[index + 1 : index + reader.line_num]
        if not swallowed or not all(other.count(separator) == width - 1 for other in (line, *swallowed) if other):
            return cells, reader.line_num
    except csv.Error:
        pass
    if padded := re.sub(rf'" +(?={re.escape(separator)}|$)', '"', line) if '" ' in line else "":
        try:
            return next(_reader([padded], separator, strict=True)), 1
        except csv.Error:
            pass
    return line.split(separator), 1


def _without_added_quotes(cells: list[str], separator: str) -> list[str]:
    """In a format without quoting, quotes are text unless a CSV writer plainly added them."""

    def enclosed(cell: str) -> bool:
        return len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")

    def inner(cell: str) -> str:
        return cell[1:-1].replace('""', '"')

    if enclosed(line := separator.join(cells)):  # A spreadsheet took the whole line for one cell.
        return inner(line).split(separator)
    everywhere = len(cells) > 1 and all(map(enclosed, filter(None, cells[:2])))
    return [inner(cell) if enclosed(cell) and (everywhere or '""' in cell[1:-1]) else cell for cell in cells]


def _reader(lines: Any, separator: str, *, strict: bool, strip: bool = True) -> Any:
    csv.field_size_limit(MAX_TEXT_BYTES)  # The default is too small for an embedding.
    return csv.reader(lines, delimiter=separator, skipinitialspace=strip, strict=strict)


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
