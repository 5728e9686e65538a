"""One row per utterance, for a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfaudio_input.records.schema import CATEGORIES, LENGTHS, mask_of
from tfaudio_input.report.description import Report
from tfaudio_input.report.record_facts import RecordFacts
from tfaudio_input.spreadsheet import table_text

Column = tuple[str, list[Any]]


def as_table(report: Report, delimiter: str) -> str:
    records = report.records
    flags = defaultdict(list)
    for kind, found in report.findings.items():
        for row in (row for finding in found for row in finding.rows):
            flags[row].append(kind)
    columns: list[Column] = [
        ("uid", records.store.uids()),
        ("text", _stored(records, "text")),
        *((name, [round(n, 4) or None for n in values.tolist()]) for name, values in records.lengths.items()),
        ("speaker", _named(*records.speakers)),
        ("emotion", _named(*records.classes)),
        ("split", records.splits.tolist()),
        ("dropped_by", _reasons(records)),
        ("flags", [" ".join(flags.get(row, ())) for row in range(len(records.store))]),
    ]
    columns += _labels(records, taken={name for name, _ in columns})
    header, values = zip(*columns, strict=True)
    return table_text(header, zip(*values, strict=True), delimiter)


def _named(names: list[str], ids: np.ndarray) -> list[str]:
    return np.array([*names, ""], object)[ids].tolist()


def _reasons(records: RecordFacts) -> list[str]:
    reasons = np.full(len(records.store), "", object)
    for reason, mask in reversed(list(records.training.selection.reasons.items())):  # The first that holds counts.
        reasons[mask] = reason
    return reasons.tolist()


def _labels(records: RecordFacts, taken: set[str]) -> Iterator[Column]:
    """A column per class of each soft label, and one per text or number of the user's own."""
    left_out = {"uid", "text", *CATEGORIES, *LENGTHS, *map(mask_of, records.fields)}
    for name, field in records.fields.items():
        if field.classes:
            labels = list(zip(records.reader.every(name), records.reader.has_value(name), strict=True))
            for i, key in enumerate(field.classes):
                yield f"{name}:{key}", [round(float(label[i]), 6) if real else None for label, real in labels]
        elif not field.shape and field.dtype != "bytes" and name not in left_out:
            yield f"stored_{name}" if name in taken else name, _stored(records, name)


def _stored(records: RecordFacts, name: str) -> list[Any]:
    if name not in records.fields:
        return [None] * len(records.store)
    values = records.reader.every(name)
    if records.fields[name].is_text:
        return [(value or b"").decode(errors="replace") for value in values]
    return [value[()] if real else None for value, real in zip(values, records.reader.has_value(name), strict=True)]
