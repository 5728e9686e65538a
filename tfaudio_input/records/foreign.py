"""Indexes `.tfr` files in the classic layout that another program wrote. Their folder is never written to."""

import logging
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from tqdm import tqdm

from tfaudio_input.corpus.labels import CLASSIC_CLASSES
from tfaudio_input.errors import BadInputError, DamagedRecordsError, RecordsError
from tfaudio_input.records.example import INT64_LIST, Piece
from tfaudio_input.records.index import IndexWriter, check_column
from tfaudio_input.records.manifest import Manifest, read_manifest, write_manifest
from tfaudio_input.records.schema import (
    CATEGORIES,
    EMBEDDINGS,
    INPUTS,
    LENGTH,
    LENGTHS,
    LINEAR,
    MEL,
    NOTES_KEY,
    TEXT,
    Field,
    merge_into,
)
from tfaudio_input.records.shard import ShardIndexer, ShardScan, named
from tfaudio_input.records.storage import LocalStorage, RemoteStorage, Storage, naming_storage_errors
from tfaudio_input.settings.manifest_file import MANIFEST_NAME, fingerprint

_log = logging.getLogger(__name__)


def classes_for(name: str, count: int) -> tuple[str, ...]:
    """The class names of a soft label that came as bare numbers."""
    classic = CLASSIC_CLASSES.get(name, ())
    return classic if len(classic) == count else tuple(map(str, range(count)))


def guessed_classes_message(name: str, classes: Sequence[str]) -> str:
    return (
        f"{name} names no classes, so they are taken to be {', '.join(classes)}, in that order. "
        "To name them, write each label as a dict from class to probability."
    )


def cached_index(storage: Storage, sizes: dict[str, int]) -> tuple[Storage, Manifest]:
    """The index of the shards in `sizes`, and the folder in the user's cache that holds it."""
    versions = [(name, size, _version(storage, name)) for name, size in sorted(sizes.items())]
    cache = LocalStorage(platformdirs.user_cache_path("tfaudio_input") / fingerprint([storage.url, versions]))
    try:
        manifest = read_manifest(cache)
        for name in manifest.columns:
            check_column(cache, manifest, name)
    except (OSError, RecordsError):
        index, schema = _indexed(storage, sorted(sizes))
        with naming_storage_errors(
            f"Can't keep the index of {storage.url}", "Point XDG_CACHE_HOME at a folder with room for it."
        ):
            manifest = index.write(cache, Manifest(), schema)
            write_manifest(cache, manifest)
    return cache, manifest


def _version(storage: Storage, name: str) -> str | int:
    if isinstance(storage, RemoteStorage):
        return storage.request("ukey", storage.key(name))
    return Path(storage.path(name)).stat().st_mtime_ns


def _indexed(storage: Storage, names: list[str]) -> tuple[IndexWriter, dict[str, Field]]:
    index = IndexWriter()
    schema = {"uid": TEXT}
    unread: set[str] = set()
    for name in tqdm(names, desc="Indexing", unit="shard", disable=None, leave=False):
        indexer = ShardIndexer(name)
        for pieces, irregular in ShardScan(storage, name).examples():
            features = named(pieces)
            try:
                fields = _classic_fields(features, irregular)
                merge_into(schema, fields)
            except (BadInputError, DamagedRecordsError) as error:
                raise RecordsError(f"{storage.path(name)}, record {len(indexer)}: {error}") from None
            unread.update(features.keys() - fields.keys(), irregular)
            indexer.add([piece if piece.name in fields else Piece(piece.data) for piece in pieces])
        index.add(indexer.finish())
    if not index.records:
        raise RecordsError(f"The TFRecord files in {storage.url} are empty.")
    if unread:
        _log.warning("%s: not reading %s, which the classic layout lacks.", storage.url, ", ".join(sorted(unread)))
    for name, field in schema.items():
        if field.classes:
            _log.warning("%s: %s", storage.url, guessed_classes_message(name, field.classes))
    return index, schema


def _classic_fields(features: dict[str, Piece], irregular: list[str]) -> dict[str, Field]:
    if NOTES_KEY in features:  # Guessing would misread float16, lose class names, and open half a corpus.
        raise BadInputError(f"it is one of our shards, whose {MANIFEST_NAME} is missing. Copy the whole folder.")
    numbers = {name for name, piece in features.items() if piece.kind == INT64_LIST}
    sizes = {name: piece.size for name, piece in features.items() if name not in numbers}
    if "spec_lengths" not in numbers or not sizes.keys() & {MEL, LINEAR}:
        found = ", ".join(sorted([*features, *irregular])[:20]) or "nothing"
        raise BadInputError(
            f"it holds {found}, but the classic layout has {MEL} or {LINEAR} with spec_lengths. "
            "These TFRecords are unrelated to speech in that layout; write yours with write_records."
        )
    fields = {name: TEXT for name in ("uid", "text", *CATEGORIES) if name in sizes}
    for length_name, names in LENGTHS.items():
        for name in (name for name in names if name in sizes):
            stated = features[length_name].value if length_name in numbers else (sizes[name] // 4,)
            length = stated[0] if isinstance(stated, tuple) and stated else 0
            width = 1 if name == INPUTS else max(sizes[name] // (4 * max(length, 1)), 1)
            if sizes[name] != 4 * length * width or not (length or name == INPUTS):
                raise BadInputError(f"{name} has {sizes[name]} bytes, which don't fit {length_name}={length}.")
            fields[name] = Field("int32", (None,)) if name == INPUTS else Field("float32", (None, width))
            fields[length_name] = LENGTH
    for name in (name for name in (*CLASSIC_CLASSES, *EMBEDDINGS) if name in sizes):
        count, rest = divmod(sizes[name], 4)
        if rest or not 0 < count <= 1 << 16:
            raise BadInputError(f"{name} has {sizes[name]} bytes, which are no float32 vector.")
        fields[name] = Field("float32", (count,), classes=classes_for(name, count) if name in CLASSIC_CLASSES else ())
    return fields
