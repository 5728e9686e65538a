"""The names of a soft label's classes, which are the same however the label arrives."""

import contextlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tfaudio_input.corpus import canonical_emotion, ordered_classes
from tfaudio_input.corpus.labels import CLASSIC_CLASSES, SOFT_EMOTION
from tfaudio_input.records.record_array import trace_of
from tfaudio_input.records.schema import is_soft_label, mask_of


class StoredLabel(dict[str, float]):
    """A soft label that was read from records, by class. Unlike a user's dict, its order is kept."""


def class_name(field: str, key: Any) -> str:
    """A class as a corpus's table would name it. The classes of a user's own soft labels are left as they are."""
    if field == SOFT_EMOTION:
        return canonical_emotion(str(key))
    return str(key).strip().lower() if field in CLASSIC_CLASSES else str(key)


def classes_of(field: str, label: Mapping[Any, Any]) -> tuple[str, ...]:
    """The classes of one label, in the order in which they are stored."""
    names = dict.fromkeys(class_name(field, key) for key in label)
    return tuple(names if isinstance(label, StoredLabel) else ordered_classes(field, names))


def merged_classes(field: str, labels: Iterable[Mapping[Any, Any]], known: Sequence[str] = ()) -> tuple[str, ...]:
    """The classes of all labels. Those that are `known`, or that were read from records, keep their places."""
    placed = dict.fromkeys(known)
    others: set[Any] = set()
    for label in labels:
        if isinstance(label, StoredLabel):
            placed.update(dict.fromkeys(label))
        else:
            others.update(label)
    names = [class_name(field, key) for key in placed]
    names += ordered_classes(field, (class_name(field, key) for key in others))
    return tuple(dict.fromkeys(names))


def are_numbered(classes: Iterable[str]) -> bool:
    """Whether the classes have no names but 0, 1 and so on."""
    return all(name.isdecimal() for name in classes)


def label_from_emotion(emotion: str, classes: Sequence[str], smoothing: float) -> np.ndarray:
    one_hot = np.array(classes) == emotion
    return one_hot * (1 - smoothing) + smoothing / len(classes)


def with_class_names(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, with each soft label whose classes are known as a dict by class. A record's filler becomes None."""
    named: dict[str, Any] = {}
    for name, value in values.items():
        origin, field = trace_of(value)
        is_soft = is_soft_label(str(name))
        if origin and field and origin.is_filler(field) and origin.holds(field, value):
            named[name] = value if mask_of(name) in values and not is_soft else None
        else:
            named[name] = _by_class(value) if is_soft else value
    return named


def _by_class(label: Any) -> Any:
    if isinstance(label, str) and label.startswith("{"):  # As a table's own column holds it.
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(label)
    origin, field = trace_of(label)
    if not (origin and field and field in origin.soft_labels and origin.holds(field, label)):
        return label
    return stored_label(origin.source.schema[field].classes, label)


def stored_label(classes: Sequence[str], shares: Any) -> StoredLabel:
    return StoredLabel(zip(classes, np.asarray(shares).tolist(), strict=True))
