"""Gives all records of a corpus the same label fields, whatever each utterance came with."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from tfaudio_input.conversion.record import Record
from tfaudio_input.conversion.soft_labels import (
    are_numbered,
    class_name,
    label_from_emotion,
    merged_classes,
    with_class_names,
)
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.errors import BadInputError
from tfaudio_input.records import schema
from tfaudio_input.records.foreign import guessed_classes_message
from tfaudio_input.records.schema import CATEGORIES, Field, mask_of
from tfaudio_input.settings import HParams

_DERIVED = ("uid", "text", schema.INPUTS, *schema.LENGTHS, *schema.SPECTROGRAMS, schema.WAVEFORM)

_log = logging.getLogger(__name__)


class Labelled(Protocol):
    """An utterance, or a row of a table of fields."""

    @property
    def speaker(self) -> str | None: ...
    @property
    def emotion(self) -> str | None: ...
    @property
    def split(self) -> str | None: ...
    @property
    def soft_labels(self) -> Mapping[str, Mapping[str, float]] | None: ...
    @property
    def fields(self) -> Mapping[str, Any] | None: ...


class Labeller:
    """Shown every item with `survey`, it then `put`s each one's values, or fillers and a mask where it has none.

    Fillers are stored so that a plain TensorFlow parser finds the same keys in every record.

    Args:
        derive_soft_labels: Give an item that has only a hard emotion a soft label, if the settings ask for that.
        known_classes: For each soft label, classes that keep their places.
    """

    def __init__(
        self,
        hp: HParams,
        items: Collection[Labelled],
        *,
        derive_soft_labels: bool,
        known_classes: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.schema: dict[str, Field] = {}
        self.holders: Counter[str] = Counter()
        self.masked: set[str] = set()
        self._hp = hp
        self._derives = derive_soft_labels and hp.soft_labels_from_emotion
        self._unnamed: set[str] = set()  # Soft labels that some item gave as a bare vector.
        named: dict[str, list[Mapping[str, float]]] = defaultdict(list)
        for item in items:
            for name, label in soft_labels_of(item).items():
                if isinstance(label, Mapping):
                    named[name].append(label)
                else:
                    self._unnamed.add(name)
        is_given = SOFT_EMOTION in named or SOFT_EMOTION in self._unnamed
        emotions = dict.fromkeys(filter(None, map(self._emotion_to_derive_from, items)), 1.0)
        self.soft_labels_are_derived = bool(emotions) and not is_given
        # Names can't join classes that have only numbers.
        has_names = SOFT_EMOTION in named and not are_numbered(merged_classes(SOFT_EMOTION, named[SOFT_EMOTION]))
        if self.soft_labels_are_derived or has_names:
            named[SOFT_EMOTION].append(emotions)
        known = known_classes or {}
        self.classes = {name: merged_classes(name, named[name], known.get(name, ())) for name in sorted(named)}

    def survey(self, item: Labelled) -> Record:
        """Notes the item's fields and returns them, or raises if they can't be stored with those seen so far."""
        record = Record(self._hp)
        self.put_given(record, item)
        schema.merge_into(self.schema, record.fields)
        self.holders.update(record.fields.keys())
        return record

    def mask_gaps(self, total: int) -> None:
        """Ends the survey: soft labels, and numbers that fewer than `total` items have, get a mask."""
        self.masked = {
            name
            for name, field in self.schema.items()
            if field.classes or (self.holders[name] < total and not field.is_text and "/" not in name)
        }
        for name in sorted(self._unnamed & self.schema.keys()):
            _log.warning(guessed_classes_message(name, self.schema[name].classes))

    def put(self, record: Record, item: Labelled | None, keep: Collection[str] = ()) -> None:
        """Adds the item's values. Where it has none, fields named in `keep` stay as the record has them."""
        if item:
            self.put_given(record, item)
            is_derived = SOFT_EMOTION in record.fields and self._emotion_to_derive_from(item)
            if is_derived and not self.soft_labels_are_derived:  # Otherwise the manifest says it for all.
                record.notes["soft_label_is_derived"] = True
        for name, field in self.schema.items():
            is_given = name in record.fields
            if not is_given and name in keep:
                continue
            if name in self.masked and mask_of(name) not in record.fields:
                record.put(mask_of(name), np.float32(is_given))
            if not is_given and "/" not in name and not schema.is_audio_field(name):
                empty = {"string": "", "bytes": b""}.get(field.dtype)
                record.put(name, field.filler() if empty is None else empty, classes=field.classes)

    def put_given(self, record: Record, item: Labelled) -> None:
        for name in (*CATEGORIES, "split"):
            if (value := getattr(item, name)) not in (None, ""):
                record.put(name, value)
        for name, value in with_class_names(item.fields or {}).items():
            if name in _DERIVED or (name in schema.PER_FRAME and name in self._hp.store):
                raise BadInputError(f"The field {name!r} is made by the conversion. Give yours another name.")
            if value is not None:
                record.put(name, value, classes=self.classes.get(name, ()) if isinstance(value, Mapping) else ())
        for name, classes in self.classes.items():
            if label := (item.soft_labels or {}).get(name):
                record.put(name, label, classes=classes)
            elif name == SOFT_EMOTION and (emotion := self._emotion_to_derive_from(item)) in classes:
                record.put(name, label_from_emotion(str(emotion), classes, self._hp.label_smoothing), classes=classes)

    def _emotion_to_derive_from(self, item: Labelled) -> str | None:
        if self._derives and item.emotion and SOFT_EMOTION not in soft_labels_of(item):
            return class_name(SOFT_EMOTION, item.emotion)
        return None


def soft_labels_of(item: Labelled) -> dict[str, Any]:
    """The item's soft labels, also those among its own fields. Each is a dict by class, or a bare vector."""
    labels = {name: label for name, label in (item.soft_labels or {}).items() if label}
    for name, value in with_class_names(item.fields or {}).items():
        if isinstance(name, str) and schema.is_soft_label(name) and value is not None:
            labels.setdefault(name, value)
    return labels
