"""Writes tables in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def table_text(header: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str = "\t") -> str:
    """The table as text. A cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)  # Its CRLF line ends make it quote a lone CR too.
    writer.writerow(map(escaped_formula, header))
    writer.writerows(map(escaped_formula, row) for row in rows)
    return text.getvalue()


def escaped_formula(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
