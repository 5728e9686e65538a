"""Where a record's arrays came from, so that a copy can keep what they mean.

A dict of arrays says nothing of class names, symbols, settings or the recording. So each array that `Records` gives
points back to its record, however the dict around it is rebuilt (see `record_array`).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xxhash

from tfaudio_input.records.manifest import Manifest
from tfaudio_input.records.schema import PCM_SCALE, STORED_SPLITS, Field, Schema, mask_of
from tfaudio_input.records.shard import PLACE_PREFIX

NOTE_COLUMNS = ("audio_hash", "recording", "start_ms", "end_ms", "num_samples", "peak", "clipped_share")
ORIGIN_COLUMNS = ("split", "soft_label_is_derived", *NOTE_COLUMNS)


@dataclass(frozen=True)
class SourceFolder:
    """A folder that records were read from. It is small, since it is pickled with them."""

    url: str
    manifest: Manifest  # Without the lists of shards, columns and speakers.
    schema: Schema  # As `Records` gives it, so with the classes of all folders that were opened together.

    @classmethod
    def of(cls, url: str, manifest: Manifest, schema: Schema) -> "SourceFolder":
        return cls(url, replace(manifest, shards=[], columns={}, categories={}), schema)


@dataclass(slots=True)
class Origin:
    """One record as it was read. It needs no file, so it outlives its folder."""

    source: SourceFolder
    columns: Mapping[str, np.ndarray]  # The split, the notes and each field's hash, for all records.
    row: int
    uid: str
    speaker: str | None
    soft_labels: dict[str, bytes]  # Their stored hashes don't cover classes that were merged.

    @property
    def split(self) -> str | None:
        return STORED_SPLITS[self.columns["split"][self.row]]

    @property
    def soft_label_is_derived(self) -> bool:
        """Whether its soft_emo_labels was made from its hard emotion."""
        return self.source.manifest.soft_labels_are_derived or bool(self.columns["soft_label_is_derived"][self.row])

    @property
    def notes(self) -> dict[str, Any]:
        """The notes on its audio that are known."""
        notes = {}
        for name in NOTE_COLUMNS:
            value = self.columns[name].item(self.row)
            if isinstance(value, float) and not np.isnan(value):
                notes[name] = round(value, 7)
            elif isinstance(value, int) and value:
                notes[name] = value
        return notes

    def has(self, name: str) -> bool:
        return bool(self._hash(name))

    def holds(self, name: str, value: Any) -> bool:
        """Whether `value` is what the record has in that field."""
        if name in self.soft_labels:
            return _stored_bytes(value, Field("float32")) == self.soft_labels[name]
        data = _stored_bytes(value, self.source.schema[name]) if self.has(name) else None
        return data is not None and xxhash.xxh3_64_intdigest(data) == self._hash(name)

    def is_filler(self, name: str) -> bool:
        """Whether the record's value of a field only stands in for a missing one."""
        return self.holds(mask_of(name), 0) or (name in self.soft_labels and not self.has(name))

    def _hash(self, name: str) -> int:
        hashes = self.columns.get(PLACE_PREFIX + name)
        return 0 if hashes is None else hashes.item(self.row)

    def __reduce__(self) -> tuple:
        own_row = {name: values[[self.row]] for name, values in self.columns.items()}
        return Origin, (self.source, own_row, 0, self.uid, self.speaker, self.soft_labels)


def _stored_bytes(value: Any, field: Field) -> bytes | None:
    """The value as the field would store it, or None if it can't."""
    if isinstance(value, str | bytes):
        return value.encode(errors="replace") if isinstance(value, str) else value
    try:
        values = np.asarray(value)
    except (TypeError, ValueError):
        return None
    if not np.can_cast(values.dtype, field.stored_dtype if field.is_text else field.dtype, "same_kind"):
        return None
    with np.errstate(all="ignore"):
        if field.stored_as == "int16":
            values = np.rint(values * np.float32(PCM_SCALE))
        return values.astype(field.stored_dtype, copy=False).tobytes()
