"""Reads and verifies all rows of a batch in one call, without the GIL.

From Python, each row would hand the GIL over twice, and with several threads that costs more than a mel's copy.
These loops only succeed or give up. `Reader` then reads row by row, and deals with whatever stood in the way.
"""

import ctypes
from array import array
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from tfaudio_input.machine_code import INT, INT32, Program, Value, address_of
from tfaudio_input.records.shard import PLACE_PREFIX
from tfaudio_input.records.store import Store


class CompiledReads:
    """Safe to share between threads. Each method returns whether every byte was read and has the right checksum.

    Args:
        descriptors: int32 [shards], with -1 for a shard that isn't open. The caller may open more at any time.
    """

    def __init__(self, store: Store, descriptors: np.ndarray) -> None:
        self._store = store
        self._field_loop, self._block_loop = _field_loop(), _block_loop()
        self._columns: list[np.ndarray] = []  # They must live as long as their addresses are used.
        self._places: dict[str, int] = {}
        self._descriptors = self._held(descriptors, np.int32)
        self._index = len(store), self._held(store.shard_of, np.int32), self._held(store.column("offset"), np.uint64)

    def read_fields(self, rows: np.ndarray, targets: Mapping[str, tuple[memoryview, int]]) -> bool:
        """Whole fields, as in `Reader.read_into`."""
        if not self._field_loop:
            return False
        fields = array("q")
        for name, (buffer, stride) in targets.items():
            if name not in self._places:
                self._places[name] = self._held(self._store.column(PLACE_PREFIX + name), np.uint32)
            fields.extend((self._places[name], address_of(buffer), buffer.nbytes, stride))
        numbers = array("q", rows.astype(np.int64, copy=False).tobytes())
        return self._field_loop(*numbers.buffer_info(), *fields.buffer_info(), *self._index, self._descriptors)

    def read_blocks(self, blocks: np.ndarray, buffer: memoryview, first: int, stride: int) -> bool:
        """The int64 [6, rows] of `StretchReader._blocks`. The wanted bytes of row i begin at `first` + i × `stride`."""
        if not self._block_loop:
            return False
        target = address_of(buffer), buffer.nbytes, first, stride
        return self._block_loop(address_of(blocks), blocks.shape[1], *target, self._descriptors)

    def _held(self, column: np.ndarray, dtype: type) -> int:
        column = np.ascontiguousarray(column, dtype)
        self._columns.append(column)
        return column.ctypes.data


@cache
def _field_loop() -> Callable[..., bool] | None:
    # The first picks the processor's widest vectors, and exists only on x86.
    if not (xxh3 := _c_function("xxhash._xxhash", "XXH3_64bits_dispatch", "XXH3_64bits")):
        return None
    program = Program(num_arguments=8)
    rows, num_rows, fields, fields_end, records, shards, offsets, descriptors = program.arguments

    def descriptor_of(row: Value) -> Value:
        return program.array(descriptors, INT32)[program.array(shards, INT32)[row].to_int64()]

    for number in program.range(0, num_rows):  # First, so that no work is lost.
        row = program.array(rows, INT)[number]
        program.require((row > -1) & (row < records))
        program.require(descriptor_of(row) > -1)
    for number in program.range(0, num_rows):
        row = program.array(rows, INT)[number]
        descriptor, offset = descriptor_of(row), program.array(offsets, INT)[row]
        for field in program.range(0, fields_end, 4):
            places, buffer, capacity, stride = (program.array(fields, INT)[field + n] for n in range(4))
            start, size = (program.array(places, INT32)[4 * row + n].to_int64() for n in range(2))
            digest = program.array(places, INT)[2 * row + 1]
            with program.when(size > 0):
                target = _read(program, descriptor, offset + start, size, (buffer, capacity), number * stride)
                program.require(program.call(xxh3, target, size).equals(digest))
    program.compile()
    return program.run


@cache
def _block_loop() -> Callable[..., bool] | None:
    if not (crc32c := _c_function("google_crc32c._crc32c", "crc32c_extend")):
        return None
    program = Program(num_arguments=7)
    blocks, num_rows, buffer, capacity, first, stride, descriptors = program.arguments
    for number in program.range(0, num_rows):
        shard, offset, lead, size, before, after = (program.array(blocks, INT)[n * num_rows + number] for n in range(6))
        descriptor = program.array(descriptors, INT32)[shard]
        target = _read(program, descriptor, offset, size, (buffer, capacity), first + number * stride - lead)
        program.require(program.call(crc32c, before.to_int32(), target, size).to_int32().equals(after.to_int32()))
    program.compile()
    return program.run


def _read(
    program: Program, descriptor: Value, offset: Value, size: Value, buffer: tuple[Value, Value], place: Value
) -> Value:
    """Reads to a place in a buffer, given by its address and size, and never beyond it. Returns the place's address."""
    address, capacity = buffer
    program.require((place > -1) & (size > -1) & (place + size < capacity + 1))
    count = program.call(ctypes.CDLL(None).pread, descriptor, address + place, size, offset)
    program.require(count.equals(size))
    return address + place


def _c_function(extension: str, *names: str) -> Any:
    """The first of these functions that an extension module exports. None if it was built to hide them."""
    spec = find_spec(extension)
    library = spec and ctypes.CDLL(spec.origin)
    return next((getattr(library, name) for name in names if hasattr(library, name)), None)
