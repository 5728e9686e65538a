"""The records of a split, read from their shards, each with its bucket and columns."""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfaudio_input.delivery.graph.columns import PackedColumns
from tfaudio_input.delivery.graph.nodes import Extra
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.stream_buckets import StreamBuckets
from tfaudio_input.records.store import Store

MAX_OPEN_SHARDS = 16
MAX_SHUFFLED_BYTES, MAX_SHUFFLED_RECORDS = 1 << 28, 20_000
MIN_UNBUFFERED_BYTES = 1 << 15  # For such records, a buffer's copy costs more than the system calls that it saves.
MAX_CONSTANT_BYTES = 1 << 30  # A graph of 2 GB can't be sent anywhere.
_READERS_PER_OPEN_SHARD = 3  # `interleave` starts on two coming shards for each, and they fill their buffers too.
_ENDLESS = 1 << 62


class Order(NamedTuple):
    """How a stream goes through its shards.

    Attributes:
        epochs: None for no end.
        seed: None keeps the order of the records.
    """

    epochs: int | None
    seed: int | None
    rank: int
    world_size: int


class _Reading(NamedTuple):
    """One pass over a shard, and the rows that it takes."""

    shard: int
    rows: np.ndarray
    buckets: np.ndarray


def records(
    store: Store, buckets: StreamBuckets, columns: PackedColumns, extra: Extra | None, order: Order
) -> tf.data.Dataset:
    """Tuples of a record's bucket, True, its bytes, its columns and, with `extra`, those bytes."""
    _check_tensorflow_reads(store)
    if len(buckets.rows) < order.world_size:
        raise SettingsError(
            f"streaming gives each rank its own records, but this split has {len(buckets.rows)}, too few for "
            f"world_size={order.world_size}. Read it on fewer ranks, or use valid() or test()."
        )
    readings = list(_share_of_rank(list(_readings(store, buckets)), order.rank, order.world_size))
    first_rows = np.cumsum([0, *(shard.records for _, shard in store.shards)])
    paths = [folder.storage.path(shard.name) for folder, shard in (store.shards[each.shard] for each in readings)]
    constants: list[Sequence[str | bytes]]
    constants = [paths, [columns.pack(first_rows[each.shard], each.rows, each.buckets) for each in readings]]
    if extra:
        constants.append([_packed_extra(extra, first_rows[each.shard], each.rows) for each in readings])
    _check_size(sum(len(value) for values in constants for value in values))
    table = tf.transpose(tf.constant(constants))

    shards, count = len(readings), sum(len(each.rows) for each in readings)
    record_bytes = int(store.column("size")[buckets.rows].mean())
    room = MAX_SHUFFLED_BYTES // record_bytes + 1
    shuffles_epochs = order.seed is not None and count <= min(room, MAX_SHUFFLED_RECORDS)
    # Half of the shards at most are open, so that one is seldom read for two epochs at once.
    open_shards = 1 if shuffles_epochs else min(-(-shards // 2), MAX_OPEN_SHARDS)
    room_per_shard = max(min(room // _READERS_PER_OPEN_SHARD, MAX_SHUFFLED_RECORDS) // open_shards, 2)
    is_local = not any("://" in path for path in paths)
    buffer_size = 0 if is_local and record_bytes >= MIN_UNBUFFERED_BYTES else None

    @tf.autograph.experimental.do_not_convert
    def read(turn: tf.Tensor) -> tf.data.Dataset:
        parts = table[_shard_at(turn, shards, order.seed)]
        bucket_of, values = columns.unpack(parts[1])
        extras = [tf.io.parse_tensor(tf.io.decode_compressed(parts[2], "ZLIB"), tf.string)] if extra else []
        known = (bucket_of, bucket_of >= 0, values, *(tf.ensure_shape(each, [None]) for each in extras))
        serialized = tf.data.TFRecordDataset(parts[0], buffer_size=buffer_size)
        pairs = tf.data.Dataset.zip(tf.data.Dataset.from_tensor_slices(known), serialized)
        # Functions that only pass their arguments on are never called.
        flat = pairs.map(lambda known, record: (*known[:2], record, *known[2:]))
        passing = flat.filter(lambda _, passes, *__: passes)
        if order.seed is None or shuffles_epochs:
            return passing
        return _shuffled(passing, room_per_shard, order.seed, turn)

    # There is no `shuffle` or `repeat` out here. Before `group_by_window`, they hide a service's dynamic sharding from
    # the shards, and every worker then reads all of them.
    turns = tf.data.Dataset.range(_ENDLESS if order.epochs is None else shards * order.epochs)
    stream = turns.interleave(read, open_shards, num_parallel_calls=tf.data.AUTOTUNE)
    if not shuffles_epochs:
        return stream
    epochs = stream.window(count).enumerate()
    return epochs.flat_map(lambda epoch, parts: _shuffled(tf.data.Dataset.zip(parts), count, order.seed, epoch))


@tf.autograph.experimental.do_not_convert
def _shuffled(dataset: tf.data.Dataset, size: int, seed: int, number: tf.Tensor) -> tf.data.Dataset:
    """`Dataset.shuffle` mixes in TensorFlow's global seed, and where that is 0 it fails on a seed that is a tensor."""
    specs = dataset.element_spec
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        buffer_size=size,
        seed=seed,
        seed2=number + 1,  # Two zeros would ask for a random order.
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
    )
    return tf.data.experimental.from_variant(variant, specs)


def _shard_at(turn: tf.Tensor, shards: int, seed: int | None) -> tf.Tensor:
    """With a seed, each epoch has its own order."""
    if seed is None:
        return turn % shards
    draws = tf.random.stateless_uniform([shards], tf.stack([tf.constant(seed, tf.int64), turn // shards]))
    return tf.argsort(draws, stable=True)[turn % shards]


def _readings(store: Store, buckets: StreamBuckets) -> Iterator[_Reading]:
    """A shard is read again for as long as a mix gives some of its records further turns."""
    order = np.argsort(buckets.rows, kind="stable")
    rows, bucket_of = buckets.rows[order], buckets.bucket_of[order]
    starts = np.flatnonzero(np.diff(store.shard_of[rows], prepend=-1))
    for own, own_buckets in zip(np.split(rows, starts[1:]), np.split(bucket_of, starts[1:]), strict=True):
        turns = np.arange(len(own)) - own.searchsorted(own)
        by_turn = np.argsort(turns, kind="stable")
        for places in np.split(by_turn, np.cumsum(np.bincount(turns))[:-1]):
            yield _Reading(int(store.shard_of[own[0]]), own[places], own_buckets[places])


def _share_of_rank(readings: list[_Reading], rank: int, world_size: int) -> Iterator[_Reading]:
    """Equally many rows for each rank, or one with fewer would train on its own more often. Two may share a shard."""
    total = sum(len(each.rows) for each in readings)
    start, end = total * rank // world_size, total * (rank + 1) // world_size
    # Dealt out in turn, so that each rank has some of every part of a sorted corpus.
    for shard, rows, buckets in (each for first in range(world_size) for each in readings[first::world_size]):
        own = slice(max(start, 0), max(end, 0))
        if len(rows[own]):
            yield _Reading(shard, rows[own], buckets[own])
        start, end = start - len(rows), end - len(rows)


def _packed_extra(extra: Extra, first_row: int, rows: np.ndarray) -> bytes:
    values = np.full(rows[-1] - first_row + 1, b"", object)
    values[rows - first_row] = extra.of(rows)
    return zlib.compress(tf.io.serialize_tensor(values).numpy(), 1)


def _check_size(size: int) -> None:
    if size > MAX_CONSTANT_BYTES:
        raise SettingsError(
            f"streaming would put {size / 1e9:.1f} GB into its graph, and may put {MAX_CONSTANT_BYTES / 1e9:.1f}. "
            "Convert with your tokenizer, so that the records hold its ids, or give folders less extreme weights."
        )


def _check_tensorflow_reads(store: Store) -> None:
    for url in (folder.storage.url for folder in store.folders if "://" in folder.storage.url):
        if (scheme := url.partition("://")[0]) not in tf.io.gfile.get_registered_schemes():
            raise SettingsError(
                f"streaming can't read {url}: this TensorFlow has no file system for {scheme}://. "
                "Mount the bucket, copy the records to a disk or to gs://, or use train() and valid()."
            )
