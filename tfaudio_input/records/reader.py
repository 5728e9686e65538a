"""Reads whole fields and stretches of them, and verifies every byte before anyone sees it."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from tfaudio_input.records.folder import noticing_changes
from tfaudio_input.records.ranges import Request
from tfaudio_input.records.schema import Field, mask_of
from tfaudio_input.records.store import Store
from tfaudio_input.records.stretch_reader import StretchReader

_ROWS_PER_READ = 4096
_MAX_BUFFERS = 1000  # preadv takes 1,024.
_Place = tuple[int, int, int]  # Start, size and hash.
_SIZE = operator.itemgetter(1)

# Takes a record's position among the rows, and its verified bytes. They are valid only during the call.
Consumer = Callable[[int, memoryview], None]
Target = tuple[memoryview, int] | Consumer
_FieldRead = tuple[list[_Place], memoryview, int, Consumer | None]  # With the buffer and its stride.


class Reader(StretchReader):
    """Safe to share between threads. Its descriptors close when it is dropped."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._skipped = memoryview(bytearray(self._ranges.max_gap))  # Written by all threads, read by none.

    def read_into(self, rows: np.ndarray, targets: Mapping[str, Target]) -> None:
        """Copies whole fields. With `targets[name] = (buffer, stride)`, the i-th record's lands at byte i × stride.

        Records are read in order, so one that is longer than the stride loses its end to the next.
        A target that is a function gets each value that isn't empty, while it is still in the processor's cache.
        """
        buffers = {name: target for name, target in targets.items() if isinstance(target, tuple)}
        compiled = self._compiled_if_suitable() if len(buffers) == len(targets) else None
        if not targets or (compiled and compiled.read_fields(rows, buffers)):
            return
        fields: list[_FieldRead] = []
        for name, target in targets.items():
            places = self._places(name, rows)
            if isinstance(target, tuple):
                fields.append((places, *target, None))
            else:
                fields.append((places, self._scratch(max(places, key=_SIZE)[1], name), 0, target))
        self._read(rows, fields)

    def values(self, rows: np.ndarray, names: Sequence[str]) -> dict[str, list[Any]]:
        """For each field, each record's own decoded value: an array, bytes for text, or None where it is absent."""
        if len(rows) == 1:
            return self._look_up(rows, names)
        fields: list[_FieldRead] = []
        for name in names:
            places = self._places(name, rows)
            stride = -(-max(places, key=_SIZE)[1] // 16) * 16  # So that every dtype is aligned.
            fields.append((places, np.empty(len(rows) * stride, np.uint8).data, stride, None))
        self._read(rows, fields)
        return {
            name: [
                self._decoded(name, rows[i], buffer[i * stride : i * stride + size]) if start else None
                for i, (start, size, _) in enumerate(places)
            ]
            for name, (places, buffer, stride, _) in zip(names, fields, strict=True)
        }

    def every(self, name: str) -> Iterator[Any]:
        """The `values` of one small field, for every record."""
        for start in range(0, len(self.store), _ROWS_PER_READ):
            yield from self.values(np.arange(start, min(start + _ROWS_PER_READ, len(self.store))), [name])[name]

    def has_value(self, name: str) -> np.ndarray:
        """[records] whether each holds a value of the field that is no filler."""
        present = self.store.has(name)
        if mask_of(name) not in self.store.schema:
            return present
        return present & np.array([mask is None or mask != 0 for mask in self.every(mask_of(name))])

    def _read(self, rows: np.ndarray, fields: list[_FieldRead]) -> None:
        store, skipped, max_gap = self.store, self._skipped, self._ranges.max_gap
        fields = sorted(fields, key=lambda field: field[0][0])
        requests: list[Request] = []
        shards, offsets = store.shard_of[rows].tolist(), store.column("offset")[rows].tolist()
        buffers: list[memoryview] = []
        for i, offset in enumerate(offsets):
            end = -max_gap - 1
            for places, buffer, stride, consumer in fields:
                start, size, digest = places[i]
                if not size:
                    continue
                at = i * stride
                target = buffer[at : at + size]
                if not 0 <= start - end <= max_gap or len(buffers) > _MAX_BUFFERS:
                    buffers, checks = [target], [(target, digest, i, consumer)]
                    requests.append((shards[i], offset + start, buffers, checks))
                else:  # Neighbours share one request.
                    buffers += (skipped[: start - end], target)
                    checks.append((target, digest, i, consumer))
                end = start + size
        with noticing_changes(store.folders):
            for request in self._ranges.fill(requests):
                for target, digest, i, consumer in request[3]:
                    if xxh3_64_intdigest(target) != digest:
                        self._read_whole([request])
                        if xxh3_64_intdigest(target) != digest:
                            raise self._damaged(rows[i])
                    if consumer:
                        consumer(i, target)

    def _look_up(self, rows: np.ndarray, names: Sequence[str]) -> dict[str, list[Any]]:
        """The `values` of one record, without the array operations that only pay for several."""
        row, fields = rows.item(), {}
        for name in names:
            starts, sizes, hashes = self.store.places(name)
            if start := starts.item(row):
                size = sizes.item(row)
                fields[name] = [(start, size, hashes.item(row))], np.empty(size, np.uint8).data, 0, None
        self._read(rows, list(fields.values()))
        return {name: [self._decoded(name, row, fields[name][1]) if name in fields else None] for name in names}

    def _places(self, name: str, rows: np.ndarray) -> list[_Place]:
        starts, sizes, hashes = self.store.places(name)
        return list(zip(starts[rows].tolist(), sizes[rows].tolist(), hashes[rows].tolist(), strict=True))

    def _decoded(self, name: str, row: int, data: memoryview) -> Any:
        field: Field = self.store.schema[name]
        if field.is_text:
            return data.tobytes()
        values = field.decode(np.frombuffer(data, field.stored_dtype))
        if field.classes:  # Its folder may know fewer classes, or have them in another order.
            own = self.store.folders[self.store.folder_of[row]].manifest.schema[name].classes
            if own == field.classes:
                return values
            merged = np.zeros(len(field.classes), values.dtype)
            merged[[field.classes.index(key) for key in own]] = values
            return merged
        if len(field.varying_axes) > 1 or not values.size:
            return values.reshape(self.store.shapes(name, np.array([row]))[0])
        return values.reshape(field.flexible_shape)
