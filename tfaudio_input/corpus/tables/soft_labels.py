"""Finds a table's soft labels, in each of the ways that they are written, and checks them."""

import logging
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfaudio_input.corpus.labels import (
    CLASSIC_CLASSES,
    SOFT_EMOTION,
    SOFT_LABEL_TOLERANCE,
    SOFT_VALENCE,
    canonical_emotion,
    is_emotion,
    shares,
)
from tfaudio_input.corpus.tables.rows import plain_name
from tfaudio_input.corpus.tables.values import from_json, is_no_number, shown, to_number
from tfaudio_input.errors import BadInputError

# Enough for ten classes that are each rounded to two decimals.

_FIELDS = {name: name for name in CLASSIC_CLASSES} | {"soft_valence_labels": SOFT_VALENCE}
_SEQUENCES = (list, tuple, np.ndarray)
_UNNAMED_CLASSES = '%s names no classes, so they are taken to be %s. To name them, write objects such as {"sad": 1}.'
_log = logging.getLogger("tfaudio_input")


class SoftLabelColumns:
    """The columns of one table that hold soft labels.

    Attributes:
        columns: Column to (field, class). The class is None where one cell holds the whole label.
    """

    def __init__(self, cells_by_column: Mapping[str, list[Any]], decimal_comma: bool) -> None:
        self._decimal_comma = decimal_comma
        self.columns: dict[str, tuple[str, str | None]] = {}
        self._list_lengths: dict[str, int] = {}
        for column, cells in cells_by_column.items():
            prefix, dot, name = column.partition(".")
            if field := _FIELDS.get(plain_name(prefix)):
                self.columns[column] = (field, name if dot else None)
                lengths = Counter(len(value) for value in map(from_json, cells) if _is_list(value))
                self._list_lengths[column] = max(lengths, key=lengths.__getitem__, default=0)
                if lengths:
                    classes = ", ".join(_classes_of_list(field, self._list_lengths[column]))
                    _log.warning(_UNNAMED_CLASSES, column, classes)
        bare = [column for column in cells_by_column if is_emotion(column)]
        # One column named after an emotion is no distribution: it is the user's own.
        if len(bare) > 1 and all(field != SOFT_EMOTION for field, _ in self.columns.values()):
            self.columns |= {column: (SOFT_EMOTION, column) for column in bare}

    def read(self, cells: Mapping[str, Any]) -> dict[str, dict[str, float]]:
        """Field to {class: probability}, for the fields that the row fills."""
        weights: dict[str, list[tuple[str, Any]]] = {}
        for column, (field, name) in self.columns.items():
            cell = cells.get(column)
            if name is not None:
                weights.setdefault(field, []).append((name, cell))
            elif not is_no_number(cell):
                weights.setdefault(field, []).extend(self._whole_label(field, column, from_json(cell)))
        return {
            field: self._distribution(field, pairs)
            for field, pairs in weights.items()
            if not all(is_no_number(weight) for _, weight in pairs)
        }

    def _whole_label(self, field: str, column: str, value: Any) -> list[tuple[str, Any]]:
        if isinstance(value, Mapping):
            return [(str(name), weight) for name, weight in value.items()]
        if not _is_list(value):
            raise BadInputError(f'{column} is {shown(value)}. Write a list, or an object such as {{"sad": 1}}')
        if len(value) != self._list_lengths[column]:
            raise BadInputError(f"{column} has {len(value)} values, and other rows have {self._list_lengths[column]}")
        return list(zip(_classes_of_list(field, len(value)), value, strict=True))

    def _distribution(self, field: str, pairs: list[tuple[str, Any]]) -> dict[str, float]:
        label: dict[str, float] = {}
        for name, cell in pairs:
            name = canonical_emotion(name) if field == SOFT_EMOTION else name.strip().lower()
            weight = self._weight(cell, f"{field}.{name}")
            if weight < 0:
                raise BadInputError(f"{field}.{name} is {weight:g}, and a probability can't be negative")
            label[name] = label.get(name, 0.0) + weight
        if abs((total := sum(label.values())) - 1) > SOFT_LABEL_TOLERANCE:
            raise BadInputError(f"{field} sums to {total:g}, not 1. Divide votes or scores by their sum")
        return shares(label)

    def _weight(self, cell: Any, column: str) -> float:
        if is_no_number(cell) and not isinstance(cell, float):
            return 0.0
        if isinstance(cell, str) and cell.endswith("%"):
            return to_number(cell[:-1], column, decimal_comma=True) / 100
        return to_number(cell, column, self._decimal_comma)


def _classes_of_list(field: str, length: int) -> tuple[str, ...]:
    classic = CLASSIC_CLASSES[field]
    return classic if length == len(classic) else tuple(map(str, range(length)))


def _is_list(value: Any) -> bool:
    return isinstance(value, _SEQUENCES) and getattr(value, "ndim", 1) > 0
