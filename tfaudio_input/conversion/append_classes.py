"""Makes room in the soft labels of finished records for the classes that an append brings."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tfaudio_input.conversion.record import Record
from tfaudio_input.conversion.soft_labels import are_numbered, class_name, label_from_emotion, merged_classes
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.errors import SettingsError
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import Field, mask_of
from tfaudio_input.records.store import Store

REWRITE_LABELS = "--append --replace (replace=True) rewrites the old records' labels to make room."


class SoftLabels:
    """The records' soft labels. All have the same classes, so a new one means that every shard is written again.

    Args:
        schema: The records' fields, in which a soft label's grows.
        may_rewrite: Whether the user has allowed that.

    Attributes:
        are_derived: Whether all of `soft_emo_labels` will be made from hard emotions.
    """

    def __init__(self, store: Store, schema: dict[str, Field], may_rewrite: bool) -> None:
        self._store, self._schema, self._may_rewrite = store, schema, may_rewrite
        self._manifest = store.folders[0].manifest
        self._hp = self._manifest.hp
        self.are_derived = self._manifest.soft_labels_are_derived

    @property
    def changed(self) -> dict[str, Field]:
        """The labels that the old records must be given anew."""
        names = [name for name, field in self._schema.items() if field != self._store.schema[name]]
        if self.are_derived != self._manifest.soft_labels_are_derived:  # Each record must now say so itself.
            names.append(SOFT_EMOTION)
        return {name: self._schema[name] for name in sorted(names)}

    def add_classes(self, name: str, classes: Iterable[Any]) -> None:
        """Puts those that the label lacks last, if that is allowed."""
        if self._may_rewrite and self._can_grow(name):
            field = self._schema[name]
            grown = merged_classes(name, [dict.fromkeys(classes, 1.0)], field.classes)
            self._schema[name] = replace(field, shape=(len(grown),), classes=grown)

    def add_emotions(self, emotions: Iterable[str]) -> None:
        """Adds classes for these hard emotions, and for those that earlier appends left without a soft label."""
        if self._may_rewrite and self._hp.soft_labels_from_emotion:
            self.add_classes(SOFT_EMOTION, [*emotions, *self._emotions_without_class(self._store)])

    def check(self, uid: str, name: str, label: Any) -> None:
        """Takes note of a new record's own label, or refuses one that there is no room for."""
        url = self._store.url
        if name == SOFT_EMOTION and self.are_derived and name in self._schema:
            if not self._may_rewrite:
                raise SettingsError(
                    f"{uid!r} has {name} of its own, but those in {url} were all made from hard emotions. "
                    + REWRITE_LABELS
                )
            self.are_derived = False
        known = self._schema[name].classes if name in self._schema else ()
        if known and isinstance(label, Mapping) and (new := [k for k in label if class_name(name, k) not in known]):
            remedy = "Give the examples as a list." if self._may_rewrite else REWRITE_LABELS
            raise SettingsError(
                f"{name} of {uid!r} has the class {new[0]!r}, but {url} has only {', '.join(known)}. "
                + (remedy if self._can_grow(name) else "Name the classes as the records do.")
            )

    def put(self, record: Record, row: int) -> None:
        """Gives an old record its labels over the classes as they are now."""
        store, changed = self._store, self.changed
        held = [name for name in changed if name in record.features]
        stored = self._reader.values(np.array([row]), [*held, *store.schema.keys() & map(mask_of, held)])
        for name in held:
            field, old_classes, (shares,) = changed[name], store.schema[name].classes, stored[name]
            is_filler = stored.get(mask_of(name), [1])[0] == 0
            emotion = self._emotion_of(row) if name == SOFT_EMOTION else None
            was_derived = self._manifest.soft_labels_are_derived or record.notes.get("soft_label_is_derived")
            gets_its_class = is_filler and emotion not in old_classes and self._hp.soft_labels_from_emotion
            if emotion and emotion in field.classes and (gets_its_class or (was_derived and not is_filler)):
                shares = label_from_emotion(emotion, field.classes, self._hp.label_smoothing)
                if is_filler:
                    record.put(mask_of(name), np.float32(1))
                if not self.are_derived:
                    record.notes["soft_label_is_derived"] = True
            else:
                shares = field.filler() if is_filler else np.pad(shares, (0, len(field.classes) - len(shares)))
            record.put(name, shares, classes=field.classes, half=field.stored_as == "float16")

    def notes(self, grown: Store) -> list[str]:
        """What the user should know of the soft labels of the `grown` store."""
        notes = [
            f"All records were written again, with {name} over {', '.join(field.classes)}."
            for name, field in self.changed.items()
        ]
        if self._hp.soft_labels_from_emotion and (lacking := self._emotions_without_class(grown)):
            notes.append(f"{SOFT_EMOTION} has no class {', '.join(lacking)}, so it is masked there. {REWRITE_LABELS}")
        return notes

    def _can_grow(self, name: str) -> bool:
        """Names can't join classes that have only numbers, nor those of an extractor's output."""
        classes = self._schema[name].classes if name in self._schema else ()
        return not are_numbered(classes) and name not in self._manifest.extractors

    def _emotions_without_class(self, store: Store) -> list[str]:
        """The hard emotions that the soft label lacks, of records that have its filler."""
        if not self._can_grow(SOFT_EMOTION):
            return []
        classes, ids = store.schema[SOFT_EMOTION].classes, store.column("emotion")
        names = [class_name(SOFT_EMOTION, name) for name in store.categories["emotion"]]
        if set(names) <= set(classes):
            return []
        has_filler = store.has(SOFT_EMOTION) & ~Reader(store).has_value(SOFT_EMOTION)
        return sorted({names[number] for number in np.unique(ids[has_filler & (ids >= 0)])} - set(classes))

    def _emotion_of(self, row: int) -> str | None:
        number = self._store.column("emotion")[row]
        return class_name(SOFT_EMOTION, self._store.categories["emotion"][number]) if number >= 0 else None

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._store)
