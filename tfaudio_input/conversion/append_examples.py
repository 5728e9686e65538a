"""`write_records(append=True)`: tells the examples that finished records hold from those that they lack."""

from collections.abc import Mapping
from typing import Any

from tfaudio_input.conversion.append import Append
from tfaudio_input.conversion.append_fields import differences, put_like
from tfaudio_input.conversion.copies import Copy
from tfaudio_input.conversion.record import Record
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.records.schema import INPUTS, PER_FRAME, is_soft_label, is_standard_array, mask_of


class KnownExamples:
    """`admit` each record before it is written, and `check` after the last."""

    def __init__(self, append: Append) -> None:
        self._append, self._replace = append, append.may_replace
        self._changes: list[tuple[str, str]] = []
        self._relabelled: list[str] = []
        self._labels: set[str] = set()

    def check_soft_labels(self, copy: Copy, values: Mapping[str, Any]) -> None:
        for name, label in values.items():
            is_derived = name == SOFT_EMOTION and copy.has_derived_soft_label
            if label is not None and is_soft_label(str(name)) and not is_derived and values.get(mask_of(name), 1):
                self._append.soft_labels.check(values["uid"], name, label)

    def admit(self, record: Record, uid: str) -> bool:
        """Whether the record is to be written. If so, it has been given the fields that the others have."""
        append, fields = self._append, self._append.fields
        fields.fit(record)
        (row,) = append.find([uid]).tolist()
        if row >= 0:
            different = differences(append.store, row, record) - append.manifest.additions.keys()
            if not (changes := sorted(name for name in different if self._is_content(name, record))):
                append.summary.known += 1
                if different:
                    self._relabelled.append(uid)
                    self._labels |= different
                return False
            self._changes.append((uid, ", ".join(changes)))
            self._inherit(record, row)
        if self._changes and not self._replace:  # The call will fail, once it has found them all.
            return False
        fields.complete(record)
        return True

    def check(self) -> None:
        if self._changes and not self._replace:
            raise self._append.refusal(self._changes)
        self._append.note_other_labels(self._relabelled, self._labels)

    def _is_content(self, name: str, record: Record) -> bool:
        """Whether a field is the record's text or audio. Where it has no standard arrays, its own stand for those."""
        stored = self._append.manifest.schema
        if name == "text" or is_standard_array(name) or (name in PER_FRAME and name in record.hp.store):
            return True
        has_audio = any(is_standard_array(key) and key != INPUTS for key in stored)
        return not has_audio and name in self._append.fields.derived

    def _inherit(self, record: Record, row: int) -> None:
        append, fields = self._append, self._append.fields
        # An extractor's values that came along with a changed copy are those of the record as it was.
        for name in record.fields.keys() & append.manifest.extractors.keys():
            if name not in differences(append.store, row, record):
                for key in (name, mask_of(name)):
                    record.drop(key)
                    record.fields.pop(key, None)
        kept = fields.inheritance(row, record.fields)
        record.notes.pop("split", None)
        if split := kept.pop("split"):
            record.put("split", split)
        for name in kept.keys() - record.fields.keys():
            put_like(record, name, kept[name], fields.schema[name])
