"""The two ways in which stored fields become batches: whole and padded, or cropped."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tfaudio_input.batch.buffers import BufferPool
from tfaudio_input.batch.timing import crop_axis
from tfaudio_input.plan.schedule import Axis, Plan
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import SPECTROGRAMS, Field, is_audio_field
from tfaudio_input.records.store import Store

Batch = dict[str, np.ndarray]
_DECODED_AT_ONCE = 1 << 17  # Values. The passes over this many stay in the processor's cache.
_READ_IN_PLACE_BYTES = 1 << 16  # A smaller stretch is copied sooner than it is read and checked in three parts.


class Assembler:
    """Holds the open files and the buffers of one stream of batches. Safe to share between threads."""

    def __init__(self, store: Store, silence: float) -> None:
        self.store = store
        self.reader = Reader(store)
        self.buffers = BufferPool()
        self.silence = silence
        self._other_readers: dict[Store, Reader] = {}
        # Most fields lie in a record as they do in a batch's row, and are read straight into it.
        self._direct = {name for name, field in store.schema.items() if _is_direct(store, name, field)}

    def padded(self, plan: Plan, names: Sequence[str], cut_to: Mapping[str, np.ndarray] | None = None) -> Batch:
        """Whole fields, each [batch, ...] and padded to `plan.padded`. Text comes as an array of bytes objects.

        Args:
            cut_to: For some fields, the most steps of each record that count. The rest becomes padding.
        """
        schema, rows = self.store.schema, plan.rows
        targets, sizes = {}, {}
        for name in self._direct.intersection(names):
            sizes[name] = self.store.places(name).sizes[rows].tolist()
            field, longest = schema[name], max(sizes[name])
            stride = longest if field.is_text else field.row_bytes * plan.padded.get((name, 0), 1)
            # A record that is cut runs on into the next row, or here, until that is read or padded.
            buffer = self.buffers.raw(name, len(rows) * stride + max(longest - stride, 0))
            targets[name] = (buffer, stride)
        self.reader.read_into(rows, {name: (buffer.data, stride) for name, (buffer, stride) in targets.items()})
        batch = {}
        for name, (buffer, stride) in targets.items():
            if schema[name].is_text:
                data = buffer.tobytes()
                batch[name] = strings([data[i * stride : i * stride + size] for i, size in enumerate(sizes[name])])
            else:
                batch[name] = self._finished(name, plan, buffer, sizes[name], (cut_to or {}).get(name))
        if others := [name for name in names if name not in self._direct]:
            for name, values in self.reader.values(rows, others).items():
                field = schema[name]
                arrays = [field.filler() if value is None else value for value in values]
                batch[name] = self.stacked(name, arrays, _row_shape(name, field, plan.padded))
        return batch

    def stacked(self, name: str, arrays: Sequence[np.ndarray], row_shape: Sequence[int]) -> np.ndarray:
        """[len(arrays), *row_shape], each array padded with zeros at the end of every axis."""
        batch = self.buffers.array(name, (len(arrays), *row_shape), arrays[0].dtype)
        for number, array in enumerate(arrays):
            row, inside = batch[number, ...], tuple(slice(size) for size in array.shape)
            row[inside] = array
            for axis, size in enumerate(array.shape):
                row[(*inside[:axis], slice(size, None))] = 0
        return batch

    def cropped(self, name: str, rows: np.ndarray, starts: np.ndarray, length: int, decode: bool = True) -> np.ndarray:
        """`length` steps in time from step `start` of each row's field, decoded or as stored."""
        field = self.store.schema[name]
        shape = _crop_shape(field, len(rows), length)
        is_large = decode and field.stored_as and math.prod(shape) > _DECODED_AT_ONCE * 2
        batch = self.buffers.array(name, shape, field.dtype if is_large else field.stored_dtype)
        layers = batch.reshape(-1, *shape[1 + crop_axis(field) :])
        if is_large:
            for number, stretch in enumerate(self._stretches(name, rows, starts, length)):  # While it is in the cache.
                _decode(field, stretch, layers[number])
            return batch
        if layers[0].nbytes < _READ_IN_PLACE_BYTES:
            for number, stretch in enumerate(self._stretches(name, rows, starts, length)):
                layers[number] = stretch
        else:
            self.reader.stretches_into(name, *self._by_layer(name, rows, starts), layers, crop_axis(field))
        return self._decoded(name, batch) if decode and field.stored_as else batch

    def cropped_and_padded(
        self, name: str, rows: np.ndarray, starts: np.ndarray, lengths: np.ndarray, size: int, padding: float = 0
    ) -> np.ndarray:
        """Each row's own number of steps, padded to `size`. A field that ends sooner repeats its last step.

        Audio is continued with silence instead.
        """
        field = self.store.schema[name]
        axis = crop_axis(field)
        stored = self.store.lengths(name, rows, axis)
        starts = np.minimum(starts, np.maximum(stored - 1, 0))
        counts = np.minimum(lengths, stored - starts)
        if (counts == size).all():
            return Assembler.cropped(self, name, rows, starts, size)
        batch = self.buffers.array(name, _crop_shape(field, len(rows), size), field.dtype)
        layers = batch.reshape(len(rows), -1, *batch.shape[1 + axis :])
        batch[counts == 0] = padding
        chosen = np.flatnonzero(counts)
        for number, stretch in enumerate(self._stretches(name, rows[chosen], starts[chosen], counts[chosen])):
            place, layer = divmod(number, layers.shape[1])
            target, count = layers[chosen[place], layer], len(stretch)
            _decode(field, stretch, target[:count])
            end = count if is_audio_field(name) else lengths[chosen[place]]
            target[count:end] = target[count - 1]
            target[end:] = padding
        return batch

    def _stretches(
        self, name: str, rows: np.ndarray, starts: np.ndarray, length: int | np.ndarray
    ) -> Iterator[np.ndarray]:
        layer_rows, layer_starts = self._by_layer(name, rows, starts)
        if isinstance(length, np.ndarray) and len(rows):
            length = length.repeat(len(layer_rows) // len(rows))
        return self.reader.stretches(name, layer_rows, layer_starts, length, crop_axis(self.store.schema[name]))

    def _by_layer(self, name: str, rows: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row and a start for each layer of each row, since a layer's steps lie together."""
        field = self.store.schema[name]
        if not (axis := crop_axis(field)):
            return rows, starts
        layers = np.arange(math.prod(size or 0 for size in field.shape[:axis]))
        starts = starts[:, None] + layers * self.store.lengths(name, rows, axis)[:, None]
        return rows.repeat(len(layers)), starts.ravel()

    def ones_from(self, firsts: list[int], length: int) -> np.ndarray:
        """float32 [len(firsts), length], each row 0 before its first step and 1 from there on."""
        batch = np.frombuffer(bytearray(4 * len(firsts) * length), np.float32).reshape(len(firsts), length)
        self.pad(batch, firsts, 1)
        return batch

    def reader_of(self, store: Store) -> Reader:
        """A reader of other records, such as noise, whose files close with this stream's."""
        if store not in self._other_readers:
            self._other_readers.setdefault(store, Reader(store))
        return self._other_readers[store]

    def uids(self, rows: np.ndarray) -> np.ndarray:
        return strings(self.store.uid_bytes(rows))

    def _finished(
        self, name: str, plan: Plan, buffer: np.ndarray, sizes: list[int], cut_to: np.ndarray | None
    ) -> np.ndarray:
        """Decodes and pads what was read."""
        field = self.store.schema[name]
        shape = (len(sizes), *_row_shape(name, field, plan.padded))
        batch = np.ndarray(shape, field.stored_dtype, buffer)
        if field.stored_as:
            batch = self._decoded(name, batch, sizes)
        if field.varying_axes and batch.size:
            lengths = [size // field.row_bytes for size in sizes]
            if cut_to is not None:
                lengths = list(map(min, lengths, cut_to.tolist()))
            self.pad(batch, lengths, self.silence if name in SPECTROGRAMS else 0)
        elif field.optional:
            batch[np.equal(sizes, 0)] = field.filler()
        return batch

    def _decoded(self, name: str, stored: np.ndarray, sizes: Sequence[int] = ()) -> np.ndarray:
        """With `sizes`, the bytes that were read into each row, the rest of a long row is left undecoded."""
        field = self.store.schema[name]
        batch = self.buffers.array(f"{name} decoded", stored.shape, field.dtype)
        source, target, row = stored.reshape(-1), batch.reshape(-1), stored[0].size
        spans = [(0, len(source))]
        if sizes and row > _DECODED_AT_ONCE // 8:
            spans = [(i * row, i * row + min(size // stored.itemsize, row)) for i, size in enumerate(sizes)]
        for first, end in spans:
            for start in range(first, end, _DECODED_AT_ONCE):
                part = slice(start, min(start + _DECODED_AT_ONCE, end))
                _decode(field, source[part], target[part])
        return batch

    def pad(self, batch: np.ndarray, lengths: list[int], value: float) -> None:
        """Sets each row of a C-contiguous batch to `value` from its length on."""
        step = batch.itemsize * math.prod(batch.shape[2:])
        stride = step * batch.shape[1]
        pattern = self.buffers.pattern(batch.dtype.type(value).tobytes(), stride - min(lengths) * step)
        data = batch.reshape(-1).view(np.uint8).data
        end = 0
        for length in lengths:
            start, end = end + length * step, end + stride
            data[start:end] = pattern[: end - start]


def strings(values: Sequence[bytes]) -> np.ndarray:
    return np.array(values, object)


def _decode(field: Field, stored: np.ndarray, out: np.ndarray) -> None:
    if field.stored_as == "float16":
        from tfaudio_input.batch.halves import widen  # Only float16 needs LLVM loaded.

        widen(stored, out)
    else:
        field.decode(stored, out)


def _row_shape(name: str, field: Field, padded: Mapping[Axis, int]) -> tuple[int, ...]:
    return tuple(padded[name, axis] if size is None else size for axis, size in enumerate(field.shape))


def _crop_shape(field: Field, rows: int, length: int) -> tuple[int, ...]:
    time = crop_axis(field)
    return (rows, *(length if axis == time else size or 0 for axis, size in enumerate(field.shape)))


def _is_direct(store: Store, name: str, field: Field) -> bool:
    own_classes = (folder.manifest.schema.get(name, field).classes for folder in store.folders)
    return field.varying_axes in ((), (0,)) and all(classes == field.classes for classes in own_classes)
