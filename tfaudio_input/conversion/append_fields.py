"""Gives appended records the fields, types, classes and symbols of the records that are there."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from tfaudio_input.conversion.record import Record
from tfaudio_input.conversion.soft_labels import stored_label
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.display import first_few
from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.records import schema
from tfaudio_input.records.example import piece_of
from tfaudio_input.records.manifest import Manifest
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import CATEGORIES, Field, has_mask, mask_of
from tfaudio_input.records.store import Store
from tfaudio_input.records.token_ids import check_tokenizer
from tfaudio_input.settings import HParams
from tfaudio_input.text import TextEncoder, Tokenizer
from tfaudio_input.text.symbols import BUILT_IN, LEARNT, read_symbols


def made_by_conversion(manifest: Manifest) -> set[str]:
    """The fields that come from an utterance's audio and text."""
    names = {name for name in manifest.schema if schema.is_standard_array(name) or "/" in name}
    names |= {"uid", "text", *schema.LENGTHS}
    names |= {schema.PITCH, schema.ENERGY}.intersection(manifest.hp.store)
    return names | ({schema.DURATIONS} if manifest.holds_phones else set())


class FieldsInUse:
    """The labels and own fields of finished records, without their masks."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._manifest = manifest = store.folders[0].manifest
        self._masked = {name for name in manifest.schema if has_mask(manifest.schema, name)}
        self._masks = {name: manifest.schema[name] for name in map(mask_of, self._masked)}
        others = made_by_conversion(manifest) | self._masks.keys()
        self.schema = {name: field for name, field in manifest.schema.items() if name not in others}
        # These may have been made from the audio or the text, so a replacement doesn't inherit them.
        self.derived = {
            name
            for name, field in self.schema.items()
            if name in manifest.extractors or (field.shape and not field.classes)
        }
        self.reader = Reader(store)
        self.inherited: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        """All that a worker needs to `fit` and `complete`."""
        return {"schema": self.schema, "_masked": self._masked, "_masks": self._masks}

    def fit(self, record: Record) -> None:
        """Gives values the types that the records have, where that changes no meaning."""
        fields = self.schema | self._masks
        for name in record.fields.keys() & fields.keys():
            given, wanted = record.fields[name], fields[name]
            if not given.is_text and (given.dtype, given.stored_as) != (wanted.dtype, wanted.stored_as):
                put_like(record, name, _cast(np.asarray(record.features[name]), wanted), wanted)
            wanted.merged(record.fields[name], name)

    def complete(self, record: Record) -> None:
        """Adds masks, and fillers for what the record lacks."""
        for name, field in self.schema.items():
            is_given = name in record.fields
            if not is_given and field.optional and name not in (*self._masked, *CATEGORIES):
                continue
            if not is_given:
                empty = b"" if field.dtype == "bytes" else ""
                put_like(record, name, empty if field.is_text else field.filler(), field)
            lacks_mask = name in self._masked and mask_of(name) not in record.fields
            if lacks_mask or not (is_given or field.is_text):
                record.put(mask_of(name), np.float32(is_given))

    def inheritance(self, row: int, given: Iterable[str]) -> dict[str, Any]:
        """What a replacement takes over from a record: its split, added labels, and the labels that aren't `given`."""
        store, added = self._store, self._manifest.additions.keys()
        names = self.schema.keys() - self.derived - (set(given) - added)
        values: dict[str, Any] = {}
        for name in names & {*CATEGORIES}:
            if (number := store.column(name)[row]) >= 0:
                values[name] = store.categories[name][number]
        if self._manifest.soft_labels_are_derived or store.column("soft_label_is_derived")[row]:
            names.discard(SOFT_EMOTION)
        names -= {*CATEGORIES}
        stored = self.reader.values(np.array([row]), [*names, *map(mask_of, names & self._masked)])
        for name in sorted(names):
            field, (value,) = self.schema[name], stored[name]
            if value is None or (field.is_text and not value) or stored.get(mask_of(name), [1])[0] == 0:
                continue
            value = value.decode() if field.dtype == "string" else value
            values[name] = stored_label(store.schema[name].classes, value) if field.classes else value
        self.inherited |= values.keys()
        return values | {"split": schema.STORED_SPLITS[store.column("split")[row]]}

    def notes(self, grown: Store, written: int) -> list[str]:
        """What the user should know of the last records of the `grown` store."""
        notes = [f"Replaced records keep their {first_few(sorted(self.inherited))}."] if self.inherited else []
        rows, reader = np.arange(len(grown) - written, len(grown)), Reader(grown)
        for name in sorted(name for name in self.schema if written and has_mask(grown.schema, name)):
            masks = reader.values(rows, [mask_of(name)])[mask_of(name)]
            if count := sum(mask is not None and not mask for mask in masks):
                remedy = "`extract_features`" if name in self._manifest.extractors else "`tfaudio add-fields`"
                notes.append(f"{count:,} of those written have a filler and a 0 in {mask_of(name)}: see {remedy}.")
        return notes


def differences(store: Store, row: int, record: Record) -> set[str]:
    """The values of `record` that the stored one lacks or has otherwise."""
    names = set()
    for name in record.fields.keys() - {"uid", *schema.LENGTHS}:
        data = piece_of(name, record.features[name]).tobytes()
        if name in CATEGORIES:
            number = store.column(name)[row]
            is_same = data.decode() == (store.categories[name][number] if number >= 0 else "")
        else:
            is_same = name in store.schema and store.places(name).hashes[row] == xxhash.xxh3_64_intdigest(data)
        if not is_same:
            names.add(name)
    if "split" in record.notes and record.notes["split"] != schema.STORED_SPLITS[store.column("split")[row]]:
        names.add("split")
    return names


def stored_encoder(url: str, manifest: Manifest, tokenizer: Tokenizer | None) -> TextEncoder | None:
    """The records' encoder, with the symbols that have since been added at the end of their file."""
    if not manifest.text_encoder:
        return None
    encoder, hp = TextEncoder.from_dict(manifest.text_encoder, tokenizer), manifest.hp
    if tokenizer:
        check_tokenizer(url, manifest, tokenizer)
    if encoder.phones or hp.symbols in (LEARNT, *BUILT_IN) or not Path(hp.symbols).is_file():
        return encoder
    listed = read_symbols(hp.symbols, hp.unicode_form, for_tokenizer=encoder.needs_tokenizer)
    if listed[: len(encoder.symbols)] != encoder.symbols:
        remedy = "Add new ones at its end."
        if encoder.symbols[-1] == listed[-1] == " ":  # A file that leaves the space out gets it last.
            remedy = f"Their last is the space: put a line <space> after {encoder.symbols[-2]!r}, and new ones below."
        raise SettingsError(f"{hp.symbols} no longer begins with the symbols of {url}. {remedy}")
    return dataclasses.replace(encoder, symbols=listed)


def with_symbols_of(texts: Iterable[str], encoder: TextEncoder, hp: HParams) -> TextEncoder:
    """Where the symbols were learnt from the corpus, adds those of `texts` at the end."""
    has_tokens = bool(encoder.phoneme_language or encoder.needs_tokenizer)
    if encoder.phones or not encoder.symbols or not (hp.symbols == LEARNT or (has_tokens and hp.symbols in BUILT_IN)):
        return encoder
    new: set[str] = set()
    for text in texts:
        with contextlib.suppress(BadInputError):  # Encoding it will reject it, with the reason.
            new.update(encoder.unknown_tokens(text))
    new -= {*encoder.symbols}
    return dataclasses.replace(encoder, symbols=(*encoder.symbols, *sorted(new))) if new else encoder


def _cast(values: np.ndarray, wanted: Field) -> Any:
    """A table's column may hold only whole numbers among the new rows, or only numbers."""
    if wanted.is_text:
        return str(values) if values.dtype.kind in "iu" and not values.shape else values
    if values.dtype.kind == "c":
        return values
    with np.errstate(all="ignore"):
        cast = values.astype(wanted.dtype)
    return cast if cast.dtype.kind == "f" or np.array_equal(cast, values) else values


def put_like(record: Record, name: str, value: Any, field: Field) -> None:
    record.put(name, value, classes=field.classes, half=field.stored_as == "float16")
