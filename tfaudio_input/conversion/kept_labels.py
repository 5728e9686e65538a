"""Brings the soft labels that records keep into a table that gives others, so that all share one list of classes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tfaudio_input.conversion.rewrite import Rewrite
from tfaudio_input.conversion.soft_labels import are_numbered, stored_label
from tfaudio_input.corpus import Annotation
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.errors import CorpusError
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import is_soft_label


def with_kept_soft_labels(
    rewrite: Rewrite, table_name: str, uids: Sequence[str], rows: Mapping[str, Annotation], names: Collection[str]
) -> tuple[dict[str, Annotation], dict[str, tuple[str, ...]]]:
    """The table's rows by uid, with what each record keeps, and the classes that keep their places.

    A soft label that was made from a hard emotion is not kept. The row gets the emotion, to make it from again.
    """
    store = rewrite.store
    merged = dict(rows)
    touched = set(filter(is_soft_label, names))
    if SOFT_EMOTION in names or "emotion" in names:
        touched.add(SOFT_EMOTION)
        emotions = np.array([*store.categories["emotion"], None])[store.column("emotion")]
        for uid, emotion in zip(uids, emotions, strict=True):
            row = merged.get(uid, Annotation())
            merged[uid] = replace(row, emotion=row.emotion or emotion)
    known_classes = {}
    for name in sorted(touched & store.schema.keys()):
        classes = store.schema[name].classes
        is_left = np.array([not _gives(rows.get(uid), name) for uid in uids])
        is_kept = is_left & _has_own_label(rewrite, name)
        if is_kept.any() or (name in names and is_left.any()):
            _check_comparable(table_name, name, classes, rows.values())
            known_classes[name] = classes
        if is_kept.any():
            for uid, shares, keeps in zip(uids, Reader(store).every(name), is_kept, strict=True):
                if keeps:
                    row = merged.get(uid, Annotation())
                    labels = {**(row.soft_labels or {}), name: stored_label(classes, shares)}
                    merged[uid] = replace(row, soft_labels=labels)
    return merged, known_classes


def _gives(row: Annotation | None, name: str) -> bool:
    return row is not None and (name in (row.soft_labels or {}) or name in (row.fields or {}))


def _has_own_label(rewrite: Rewrite, name: str) -> np.ndarray:
    """[records] whether each has a soft label that is neither a filler nor made from its hard emotion."""
    if name == SOFT_EMOTION and rewrite.manifest.soft_labels_are_derived:
        return np.zeros(len(rewrite.store), bool)
    has_label = Reader(rewrite.store).has_value(name)
    if name == SOFT_EMOTION:
        has_label &= rewrite.store.column("soft_label_is_derived") == 0
    return has_label


def _check_comparable(table_name: str, name: str, classes: Sequence[str], rows: Collection[Annotation]) -> None:
    given = {key for row in rows for key in (row.soft_labels or {}).get(name, ())}
    if given and are_numbered(given) != are_numbered(classes):
        raise CorpusError(
            f"{table_name} has {name} over {', '.join(sorted(given))}, but the records over {', '.join(classes)}. "
            "Name the classes as the records do, or give a row for every record."
        )
