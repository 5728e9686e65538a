"""Reads stretches of fields, and verifies the blocks that hold them by their running checksums."""

import math
import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tfaudio_input.errors import DamagedRecordsError
from tfaudio_input.records.folder import following_appends, noticing_changes
from tfaudio_input.records.index import column_bytes
from tfaudio_input.records.ranges import RangeReader, Request
from tfaudio_input.records.schema import Field
from tfaudio_input.records.shard import BLOCK_BYTES
from tfaudio_input.records.store import Store
from tfaudio_input.records.tfrecord import crc32c

if TYPE_CHECKING:
    from tfaudio_input.records.compiled_reads import CompiledReads

# Block sums up to this size (which covers 64 GB of records) are loaded at the first crop. Larger ones stay on disk.
MAX_LOADED_SUMS_BYTES = 1 << 26


class StretchReader:
    """The part of `Reader` that holds the open files, and reads crops."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._ranges = RangeReader([(folder.storage, shard.name) for folder, shard in store.shards])
        self._local = threading.local()
        self.is_remote = self._ranges.is_remote

    def stretches(
        self, name: str, rows: np.ndarray, starts: np.ndarray, length: int | np.ndarray, axis: int = 0, held: int = 1
    ) -> Iterator[np.ndarray]:
        """Steps `start` to `start + length` along the first axis of a field, for each row, as stored.

        Only the blocks that hold them are read. Of a field's stretches, the thread's latest `held` are valid.
        With a later `axis`, the steps count on through the earlier axes, as if those were merged into it.
        """
        field = self.store.schema[name]
        step_shape, step_bytes = _step_of(field, axis)
        lengths = length.tolist() if isinstance(length, np.ndarray) else [length] * len(rows)
        stride = _slot_bytes(max(lengths, default=0) * step_bytes)
        scratch = self._scratch(held * stride, name)
        firsts = [BLOCK_BYTES + number % held * stride for number in range(len(rows))]
        requests = _requests_at(firsts, scratch, self._blocks(name, rows, starts * step_bytes, length * step_bytes))
        with noticing_changes(self.store.folders):
            for i, (_, _, (data,), (before, after)) in enumerate(self._ranges.fill(requests)):
                if crc32c(data, before) != after:
                    self._read_again(rows[i], requests[i], before, after)
                yield np.ndarray((lengths[i], *step_shape), field.stored_dtype, scratch, firsts[i])

    def short_stretches(
        self, name: str, rows: np.ndarray, starts: np.ndarray, length: int, axis: int = 0
    ) -> np.ndarray:
        """The same stretches all at once, as a [rows, length, ...] view that is valid until the thread's next."""
        field = self.store.schema[name]
        step_shape, step_bytes = _step_of(field, axis)
        size = length * step_bytes
        stride = _slot_bytes(size)
        scratch = self._scratch(len(rows) * stride, name)
        blocks = self._blocks(name, rows, starts * step_bytes, size)
        compiled = self._compiled_if_suitable()
        if not (compiled and compiled.read_blocks(blocks, scratch, BLOCK_BYTES, stride)):
            self._read_blocks(rows, _requests_at(range(BLOCK_BYTES, len(rows) * stride, stride), scratch, blocks))
        table = np.ndarray((len(rows), stride), np.uint8, scratch)[:, BLOCK_BYTES : BLOCK_BYTES + size]
        return table.view(field.stored_dtype).reshape(len(rows), length, *step_shape)

    def stretches_into(self, name: str, rows: np.ndarray, starts: np.ndarray, out: np.ndarray, axis: int = 0) -> None:
        """The same stretches, read straight into the rows of a C-contiguous array of the stored dtype."""
        size, target = out[0].nbytes, out.reshape(-1).view(np.uint8).data
        _, step_bytes = _step_of(self.store.schema[name], axis)
        edges = self._scratch(2 * BLOCK_BYTES, name)
        blocks = self._blocks(name, rows, starts * step_bytes, size)
        requests: list[Request] = [
            (shard, offset, [edges[:lead], target[i * size : (i + 1) * size], edges[lead : span - size]], sums)
            for i, (shard, offset, lead, span, *sums) in enumerate(blocks.T.tolist())
        ]
        self._read_blocks(rows, requests)

    def _read_blocks(self, rows: np.ndarray, requests: list[Request]) -> None:
        """Each row has one request, which ends with the checksums before and after its bytes."""
        with noticing_changes(self.store.folders):
            for i, (_, _, buffers, (before, after)) in enumerate(self._ranges.fill(requests)):
                checksum = before
                for buffer in buffers:
                    checksum = crc32c(buffer, checksum)
                if checksum != after:
                    self._read_again(rows[i], requests[i], before, after)

    def _blocks(self, name: str, rows: np.ndarray, skipped: np.ndarray, sizes: int | np.ndarray) -> np.ndarray:
        """int64 [6, rows]: the blocks that hold `sizes` bytes of each row's field, after its first `skipped`.

        Each row has a shard, an offset, the bytes before the wanted ones, all bytes, and the checksums at both ends.
        """
        store = self.store
        begins = store.places(name).starts[rows] + skipped
        first_blocks, leads = np.divmod(begins, BLOCK_BYTES)
        end_blocks = (begins + (sizes + BLOCK_BYTES - 1)) // BLOCK_BYTES
        firsts = begins - leads
        spans = np.minimum(end_blocks * BLOCK_BYTES, store.column("size")[rows]) - firsts
        offsets = store.column("offset")[rows].view(np.int64) + firsts
        columns = (store.shard_of[rows], offsets, leads, spans, *self._block_sums(rows, first_blocks, end_blocks))
        return np.array(columns, np.int64)

    def _read_again(self, row: int, request: Request, before: int, after: int) -> None:
        """After a wrong checksum, which a short read gives too."""
        self._read_whole([request])
        for buffer in request[2]:
            before = crc32c(buffer, before)
        if before != after:
            self.store.folders[self.store.folder_of[row]].check_column("block_sums")
            raise self._damaged(row)

    def _read_whole(self, requests: list[Request]) -> None:
        """Reads in the slower way that a short read can't spoil."""
        list(self._ranges.fill(requests, insist=True))

    def _scratch(self, size: int, name: str) -> memoryview:
        """At least `size` bytes that belong to this thread and field."""
        buffers = vars(self._local)
        if name not in buffers or len(buffers[name]) < size:
            buffers[name] = np.empty(size, np.uint8).data
        return buffers[name]

    def _block_sums(self, rows: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The running checksum of each record before block `first` and before block `end`."""
        store = self.store
        bases = store.block_sums_start[rows]
        if self._sums_bounds[-1] * 4 <= MAX_LOADED_SUMS_BYTES:
            sums = store.column("block_sums")
            return sums[bases + firsts], sums[bases + ends]
        fetched = [np.zeros(count + 1, "<u4") for count in (ends - firsts).tolist()]
        wanted = list(zip(store.folder_of[rows].tolist(), (bases + firsts).tolist(), fetched, strict=True))
        following_appends(store.folders, lambda: self._fetch_sums(wanted))
        return np.array([sums[0] for sums in fetched]), np.array([sums[-1] for sums in fetched])

    def _fetch_sums(self, wanted: list[tuple[int, int, np.ndarray]]) -> None:
        """Fills each array from a folder's index, starting at a position among all block sums."""
        places = []
        for folder, bound in zip(self.store.folders, self._sums_bounds, strict=False):
            name, columns = folder.index
            file = self._ranges.number_of(folder.index_storage, name)
            places.append((file, columns["block_sums"].offset - 4 * bound))
        requests: list[Request] = []
        for number, first, sums in wanted:
            file, offset = places[number]
            requests.append((file, offset + 4 * first, [sums.view(np.uint8).data], None))
        self._read_whole(requests)

    def _compiled_if_suitable(self) -> "CompiledReads | None":
        compiled = self._compiled_reads  # With the first batch. Later, a fork could catch a thread that is compiling.
        return compiled if self._ranges.is_from_memory() else None

    @cached_property
    def _compiled_reads(self) -> "CompiledReads":
        from tfaudio_input.records.compiled_reads import CompiledReads  # Only batches wait for LLVM to load.

        return CompiledReads(self.store, self._ranges.open_descriptors)

    @cached_property
    def _sums_bounds(self) -> list[int]:
        """Where each folder's block sums begin among all of them, and where they end."""
        counts = [column_bytes(folder.manifest.columns["block_sums"]) // 4 for folder in self.store.folders]
        return np.cumsum([0, *counts]).tolist()

    def _damaged(self, row: int) -> DamagedRecordsError:
        folder, shard = self.store.shards[self.store.shard_of[row]]
        return folder.damaged_shard(shard, f"is damaged: record {self.store.uid(row)!r} fails its checksum")


def _step_of(field: Field, axis: int) -> tuple[tuple[int, ...], int]:
    """The shape and the stored bytes of one step along an axis."""
    shape = tuple([size or 0 for size in field.shape[axis + 1 :]])
    return shape, field.stored_dtype.itemsize * math.prod(shape)


def _slot_bytes(size: int) -> int:
    """Room for `size` bytes with a block on either side. It keeps the next slot aligned for every dtype."""
    return -(-size // 16) * 16 + 2 * BLOCK_BYTES


def _requests_at(firsts: Iterable[int], scratch: memoryview, blocks: np.ndarray) -> list[Request]:
    """Lays each row's blocks in `scratch` so that its wanted bytes begin at its entry of `firsts`."""
    return [
        (shard, offset, [scratch[first - lead : first - lead + span]], (before, after))
        for first, (shard, offset, lead, span, before, after) in zip(firsts, blocks.T.tolist(), strict=True)
    ]
