"""Writes one shard, with a receipt that lets a later run keep it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import msgspec
import numpy as np
import xxhash

from tfaudio_input.conversion.record import Record
from tfaudio_input.errors import RecordsError
from tfaudio_input.records.manifest import FORMAT_VERSION, Shard
from tfaudio_input.records.schema import Field, merge_into
from tfaudio_input.records.shard import ShardIndex, ShardIndexer, ShardScan
from tfaudio_input.records.storage import WORK, Storage, open_storage

MAX_RECEIPT_BYTES = 1 << 31


@dataclass(frozen=True)
class ShardTarget:
    """Where a shard goes. While finished records are being replaced, new shards wait out of sight."""

    url: str
    name: str
    staged: bool
    permit: str  # A file that exists only as long as the run that wants this shard.

    @property
    def path(self) -> str:
        return f"{WORK}/{self.name}" if self.staged else self.name

    @property
    def receipt(self) -> str:
        return f"{WORK}/{self.name.removesuffix('.tfr')}.receipt"


@dataclass
class ShardCounts:
    """What writing a shard found."""

    schema: dict[str, Field] = field(default_factory=dict)
    rejections: list[tuple[int, str]] = field(default_factory=list)  # Position among the shard's inputs, and reason.
    unknown_symbols: dict[str, int] = field(default_factory=dict)
    clipped: int = 0

    def reject(self, position: int, reason: str) -> None:
        # The name of a file need not be valid Unicode, but a receipt must be.
        self.rejections.append((position, reason.encode(errors="backslashreplace").decode()))

    def count_unknown(self, symbols: Mapping[str, int]) -> None:
        for symbol, count in symbols.items():
            self.unknown_symbols[symbol] = self.unknown_symbols.get(symbol, 0) + count


@dataclass(frozen=True)
class ShardResult:
    index: ShardIndex
    counts: ShardCounts
    source: str
    kept: bool = False


class ShardWriter:
    def __init__(self, indexer: ShardIndexer) -> None:
        self.indexer = indexer
        self.counts = ShardCounts()

    def add(self, record: Record) -> None:
        """Writes the record, or raises `BadInputError` and writes nothing."""
        schema = dict(self.counts.schema)
        merge_into(schema, record.fields)
        self.indexer.add(record.pieces())
        self.counts.schema = schema
        self.counts.clipped += record.clipped


def write_shard(target: ShardTarget, source: str | None, fill: Callable[[ShardWriter], None]) -> ShardResult:
    """Has `fill` write the shard, unless a whole one that was made from the same `source` is there."""
    storage = open_storage(target.url)
    if source and (kept := _kept(storage, target, source)):
        return kept
    with storage.create(target.path, target.permit) as file:
        writer = ShardWriter(ShardIndexer(target.name, file))
        fill(writer)
        result = ShardResult(writer.indexer.finish(), writer.counts, source or "")
        if source:  # First, so that no shard in sight lacks its receipt.
            _write_receipt(storage, target, result)
    return result


class _FinishedShard(msgspec.Struct):
    source: str
    shard: Shard
    categories: dict[str, list[str]]
    columns: dict[str, tuple[str, list[int], bytes]]  # dtype, shape and values.
    counts: ShardCounts = msgspec.field(name="tally")
    format_version: int = 1  # Shards of an earlier version lack notes, and are made again.


def _write_receipt(storage: Storage, target: ShardTarget, result: ShardResult) -> None:
    index = result.index
    columns = {name: (values.dtype.str, list(values.shape), values.tobytes()) for name, values in index.columns.items()}
    receipt = _FinishedShard(result.source, index.shard, index.categories, columns, result.counts, FORMAT_VERSION)
    data = msgspec.msgpack.encode(receipt)
    with storage.create(target.receipt, target.permit) as file:
        file.write(xxhash.xxh3_64_digest(data) + data)


def _kept(storage: Storage, target: ShardTarget, source: str) -> ShardResult | None:
    try:
        data = storage.read_all(target.receipt, MAX_RECEIPT_BYTES)
        if data[:8] != xxhash.xxh3_64_digest(data[8:]):
            return None
        receipt = msgspec.msgpack.decode(data[8:], type=_FinishedShard)
        if receipt.source != source or receipt.format_version != FORMAT_VERSION:
            return None
        # Reading the shard again is cheap beside making it, and shows whether it survived a power cut.
        if ShardScan(storage, target.path).verified_digest() != receipt.shard.digest:
            return None
    except (OSError, ValueError, RecordsError):
        return None
    columns = {name: np.ndarray(shape, dtype, values) for name, (dtype, shape, values) in receipt.columns.items()}
    return ShardResult(ShardIndex(receipt.shard, columns, receipt.categories), receipt.counts, source, kept=True)
