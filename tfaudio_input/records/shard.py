"""Indexes one shard, while it is written or by reading it. Both give the same index.

Each field has a hash, which verifies it whole. For crops, the running CRC-32C of the payload is noted after each block:
any run of blocks is then verified in one call, and the last note is the TFRecord's own checksum.
"""

import contextlib
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Annotated, Literal, TypedDict

import msgspec
import numpy as np
import xxhash

from tfaudio_input.errors import BadInputError, DamagedRecordsError
from tfaudio_input.records import example, tfrecord
from tfaudio_input.records.example import Piece
from tfaudio_input.records.manifest import Count, Shard
from tfaudio_input.records.schema import (
    CATEGORIES,
    LINEAR,
    MEL,
    NOTES_KEY,
    SHAPE_SUFFIX,
    STORED_SPLITS,
    WAVEFORM,
    is_audio_field,
)
from tfaudio_input.records.storage import Storage
from tfaudio_input.records.tfrecord import crc32c

BLOCK_BYTES = 4096
_MIN_OWN_FEATURES_BYTES = 256  # Smaller values, such as labels, are equal in different recordings too.
PLACE_PREFIX = "place:"  # Columns of uint32 [records, 4]: a field's start, its size, and the two halves of its hash.
COLUMN_DTYPES = {
    "offset": "<u8",
    "size": "<u4",
    "uid_size": "<u4",
    "uid_hash": "<u8",
    "audio_hash": "<u8",
    "split": "u1",
    "num_samples": "<i8",
    "peak": "<f4",
    "clipped_share": "<f4",
    "recording": "<u8",
    "start_ms": "<u4",
    "end_ms": "<u4",
    "soft_label_is_derived": "u1",
    "speaker": "<i4",
    "emotion": "<i4",
}
_FIRST_VERSION_WITH = {"recording": 2, "start_ms": 2, "end_ms": 2, "soft_label_is_derived": 2}

Milliseconds = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class Notes(TypedDict, total=False):
    """What a record says of itself beyond its fields, so that the index can be rebuilt from the shards."""

    split: Literal["train", "valid", "test"]
    audio_hash: int
    num_samples: Count
    peak: float
    clipped_share: float
    recording: int  # A hash of the source file.
    start_ms: Milliseconds  # The record's stretch of that file.
    end_ms: Milliseconds
    trim_start: Count  # The samples that `trim_db` cut from the start.
    soft_label_is_derived: bool  # From the hard emotion. Left out where the manifest says it of all.


@dataclass(frozen=True)
class ShardIndex:
    """A shard's share of each column of the index. Speaker and emotion ids point into its own `categories`."""

    shard: Shard
    columns: dict[str, np.ndarray]
    categories: dict[str, list[str]]


class ShardIndexer:
    """Takes a shard's records one by one. With a `file`, it writes them there too."""

    def __init__(self, name: str, file: IO[bytes] | None = None) -> None:
        self.name = name
        self.bytes = 0
        self._file = file
        self._rows: list[tuple] = []
        self._sparse: dict[str, dict[int, tuple[int, ...]]] = defaultdict(dict)
        self._uids = bytearray()
        self._block_sums = array("I")
        self._ids: dict[str, dict[str, int]] = {name: {} for name in CATEGORIES}
        self._digest = xxhash.xxh3_64()

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, pieces: list[Piece]) -> None:
        size = sum(piece.size for piece in pieces)
        if size > tfrecord.MAX_RECORD_BYTES:
            raise BadInputError(
                f"Its record would take {size / 2**30:.1f} GiB, and TensorFlow reads at most 2 GiB. "
                "Cut it into segments with a table's start and end columns, or store less (--store)."
            )
        self._add_row(named(pieces), size)
        self._write(tfrecord.header(size))
        footer = tfrecord.footer(self._add_payload(pieces))
        self._write(footer)
        self._digest.update(footer)
        self.bytes += tfrecord.HEADER_BYTES + size + tfrecord.FOOTER_BYTES

    def finish(self) -> ShardIndex:
        table = np.array(self._rows, list(COLUMN_DTYPES.items()))
        columns = {name: table[name].copy() for name in COLUMN_DTYPES}
        columns["uid_bytes"] = np.frombuffer(self._uids, np.uint8)
        columns["block_sums"] = np.array(self._block_sums, "<u4")
        for name, rows in self._sparse.items():
            values = np.array(list(rows.values()), "<u4")
            columns[name] = np.zeros((len(self), values.shape[1]), "<u4")
            columns[name][list(rows)] = values
        shard = Shard(self.name, len(self), self.bytes, self._digest.hexdigest())
        return ShardIndex(shard, columns, {name: list(ids) for name, ids in self._ids.items()})

    def _add_row(self, pieces: Mapping[str, Piece], size: int) -> None:
        uid = (_text(pieces, "uid") or f"{self.name}:{len(self)}").encode(errors="backslashreplace")
        notes = notes_of(pieces)
        names = [(self._ids[category], _text(pieces, category)) for category in CATEGORIES]
        self._uids += uid
        self._rows.append(
            (
                self.bytes + tfrecord.HEADER_BYTES,
                size,
                len(uid),
                xxhash.xxh3_64_intdigest(uid),
                notes.get("audio_hash") or _hash_of_features(pieces),
                STORED_SPLITS.index(notes.get("split")),
                notes.get("num_samples", 0),
                notes.get("peak", np.nan),
                notes.get("clipped_share", np.nan),
                notes.get("recording", 0),
                notes.get("start_ms", 0),
                notes.get("end_ms", 0),
                notes.get("soft_label_is_derived", False),
                *(ids.setdefault(name, len(ids)) if name else -1 for ids, name in names),
            )
        )

    def _add_payload(self, pieces: list[Piece]) -> int:
        row, sums = len(self) - 1, self._block_sums
        position = crc = 0
        sums.append(crc)
        for piece in pieces:
            start, digest = position, xxhash.xxh3_64()
            for data in piece.views():
                self._write(data)
                digest.update(data)
                done = 0
                for end in range(BLOCK_BYTES - position % BLOCK_BYTES, len(data) + 1, BLOCK_BYTES):
                    crc = crc32c(data[done:end], crc)
                    sums.append(crc)
                    done = end
                crc = crc32c(data[done:], crc)
                position += len(data)
            if piece.name and piece.name.endswith(SHAPE_SUFFIX) and isinstance(shape := piece.value, tuple):
                self._sparse[piece.name][row] = shape
            elif piece.name and piece.name not in ("uid", NOTES_KEY, *CATEGORIES) and piece.kind != example.INT64_LIST:
                high, low = divmod(digest.intdigest(), 1 << 32)
                self._sparse[PLACE_PREFIX + piece.name][row] = (start, position - start, low, high)
        if position % BLOCK_BYTES:
            sums.append(crc)
        return crc

    def _write(self, data: bytes | memoryview) -> None:
        if self._file:
            self._file.write(data)


class ShardScan:
    """Iterates over the verified payloads of a shard. Afterwards `digest` is the shard's."""

    def __init__(self, storage: Storage, name: str) -> None:
        self._storage, self._name = storage, name
        self._digest = xxhash.xxh3_64()
        self.number = 0  # Of the record being read.

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()

    def verified_digest(self) -> str:
        """The digest, from reading all of the shard."""
        for _ in self.payloads():
            pass
        return self.digest

    def payloads(self) -> Iterator[memoryview]:
        with self._storage.open(self._name) as file, self._located():
            for payload, footer in tfrecord.payloads(file, self._storage.size(self._name)):
                self._digest.update(footer)
                yield payload
                self.number += 1

    def examples(self) -> Iterator[tuple[list[Piece], list[str]]]:
        """`example.split` of each payload."""
        for payload in self.payloads():
            with self._located():
                parts = example.split(payload)
            yield parts

    @contextlib.contextmanager
    def _located(self) -> Iterator[None]:
        try:
            yield
        except DamagedRecordsError as error:
            raise DamagedRecordsError(f"{self._storage.path(self._name)}, record {self.number}: {error}.") from None


def index_shard(storage: Storage, name: str) -> ShardIndex:
    """The index of a shard, from reading all of it."""
    indexer = ShardIndexer(name)
    try:
        for pieces, _ in ShardScan(storage, name).examples():
            indexer.add(pieces)
        return indexer.finish()
    except (ValueError, OverflowError) as error:
        raise DamagedRecordsError(f"{storage.path(name)} holds a record that we did not write ({error}).") from None


def columns_of_version(format_version: int) -> dict[str, str]:
    """The columns with one number per record that an index of this version has, and their dtypes."""
    return {name: dtype for name, dtype in COLUMN_DTYPES.items() if _FIRST_VERSION_WITH.get(name, 1) <= format_version}


def block_sums_per_record(sizes: np.ndarray) -> np.ndarray:
    """How many sums payloads of these sizes have: one before the first block, and one after each."""
    return (sizes + np.int64(2 * BLOCK_BYTES - 1)) // BLOCK_BYTES


def named(pieces: list[Piece]) -> dict[str, Piece]:
    return {piece.name: piece for piece in pieces if piece.name}


def notes_of(pieces: Mapping[str, Piece]) -> Notes:
    try:
        return msgspec.json.decode(_text(pieces, NOTES_KEY) or "{}", type=Notes)
    except (ValueError, RecursionError) as error:
        raise DamagedRecordsError(f"The record {_text(pieces, 'uid')!r} has notes that we did not write.") from error


def _text(pieces: Mapping[str, Piece], name: str) -> str:
    return pieces[name].tobytes().decode(errors="backslashreplace") if name in pieces else ""


def _hash_of_features(pieces: Mapping[str, Piece]) -> int:
    """Stands in for the hash of the audio where a record came without one. 0 says that there is none."""
    standard = [name for name in (WAVEFORM, MEL, LINEAR) if name in pieces][:1]
    stems = sorted(filter(is_audio_field, pieces))
    own = sorted(name for name, piece in pieces.items() if piece.size >= _MIN_OWN_FEATURES_BYTES and "/" not in name)
    digest, constant = xxhash.xxh3_64(), True
    for name in standard or stems or own:
        for data in pieces[name].views():
            digest.update(data)
            constant = constant and data[4:] == data[:-4]
    return 0 if constant else digest.intdigest()  # Two silences are not copies of one recording.
