"""One row per utterance, for a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfaudio_input.records.schema import CATEGORIES, LENGTHS, mask_of
from tfaudio_input.report.description import Report
from tfaudio_input.report.survey import RecordFacts
from tfaudio_input.spreadsheet import table_text

Column = tuple[str, list[Any]]


def as_table(report: Report, delimiter: str) -> str:
    survey = report.survey
    flags = defaultdict(list)
    for kind, found in report.findings.items():
        for row in (row for finding in found for row in finding.rows):
            flags[row].append(kind)
    columns: list[Column] = [
        ("uid", survey.store.uids()),
        ("text", _stored(survey, "text")),
        *((name, [round(n, 4) or None for n in values.tolist()]) for name, values in survey.lengths.items()),
        ("speaker", _named(*survey.speakers)),
        ("emotion", _named(*survey.classes)),
        ("split", survey.splits.tolist()),
        ("dropped_by", _reasons(survey)),
        ("flags", [" ".join(flags.get(row, ())) for row in range(len(survey.store))]),
    ]
    columns += _labels(survey, taken={name for name, _ in columns})
    header, values = zip(*columns, strict=True)
    return table_text(header, zip(*values, strict=True), delimiter)


def _named(names: list[str], ids: np.ndarray) -> list[str]:
    return np.array([*names, ""], object)[ids].tolist()


def _reasons(survey: RecordFacts) -> list[str]:
    reasons = np.full(len(survey.store), "", object)
    for reason, mask in reversed(list(survey.training.selection.reasons.items())):  # The first that holds counts.
        reasons[mask] = reason
    return reasons.tolist()


def _labels(survey: RecordFacts, taken: set[str]) -> Iterator[Column]:
    """A column per class of each soft label, and one per text or number of the user's own."""
    left_out = {"uid", "text", *CATEGORIES, *LENGTHS, *map(mask_of, survey.fields)}
    for name, field in survey.fields.items():
        if field.classes:
            labels = list(zip(survey.reader.every(name), survey.reader.has_value(name), strict=True))
            for i, key in enumerate(field.classes):
                yield f"{name}:{key}", [round(float(label[i]), 6) if real else None for label, real in labels]
        elif not field.shape and field.dtype != "bytes" and name not in left_out:
            yield f"stored_{name}" if name in taken else name, _stored(survey, name)


def _stored(survey: RecordFacts, name: str) -> list[Any]:
    if name not in survey.fields:
        return [None] * len(survey.store)
    values = survey.reader.every(name)
    if survey.fields[name].is_text:
        return [(value or b"").decode(errors="replace") for value in values]
    return [value[()] if real else None for value, real in zip(values, survey.reader.has_value(name), strict=True)]
