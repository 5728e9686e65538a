"""The two ways in which stored fields become batches: whole and padded, or cropped."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from tfaudio_input.batch.buffers import BufferPool
from tfaudio_input.batch.kept_values import KeptValues
from tfaudio_input.batch.timing import crop_axis
from tfaudio_input.batch.widening import widen
from tfaudio_input.padding import fitted_rows, pad, stack
from tfaudio_input.plan.schedule import Axis, Plan
from tfaudio_input.records.reader import Reader, Target
from tfaudio_input.records.schema import SPECTROGRAMS, Field, is_audio_field
from tfaudio_input.records.store import Store

Batch = dict[str, np.ndarray]
# A row with more stored bytes is handled alone, while it is in the processor's cache. Shorter ones share NumPy's calls.
_LONG_ROW_BYTES = 1 << 15
_UIDS = "/uids"  # Their key among the kept values. No field begins with a slash.


class Assembler:
    """Holds the open files and the buffers of one stream of batches. Safe to share between threads.

    Args:
        silence: What spectrograms are padded with.
        kept: Where small values stay once they were read.
    """

    def __init__(self, store: Store, silence: float, kept: KeptValues) -> None:
        self.store = store
        self.reader = Reader(store)
        self.buffers = BufferPool()
        self.silence = silence
        self._kept = kept
        self._admitted: dict[str, bool] = {}
        self._other_readers: dict[Store, Reader] = {}
        # Most fields lie in a record as they do in a batch's row, and are read straight into it.
        self._direct = {name for name, field in store.schema.items() if _is_direct(store, name, field)}

    def padded(self, plan: Plan, names: Sequence[str], cut_to: Mapping[str, np.ndarray] | None = None) -> Batch:
        """Whole fields, each [batch, ...] and padded to `plan.padded`. Text comes as an array of bytes objects.

        Args:
            cut_to: For some fields, the most steps of each record that count. The rest becomes padding.
        """
        schema, rows = self.store.schema, plan.rows
        small, batch, targets = {}, {}, {}
        for name in self._direct.intersection(names):
            shape = _row_shape(name, schema[name], plan.padded)
            if self._is_small(name):
                small[name] = shape
            else:
                batch[name], targets[name] = self._empty_rows(name, rows, shape)
        batch |= self.read_small(rows, small, targets)
        for name, values in batch.items():
            field, limits = schema[name], cut_to.get(name) if cut_to else None
            if field.stored_as and values.dtype != field.dtype:
                batch[name] = values = self._decoded(name, values)
            if field.varying_axes and (name in targets or limits is not None):  # Small fields are padded already.
                lengths = self.store.lengths(name, rows)
                lengths = lengths if limits is None else np.minimum(lengths, limits)
                pad(values, lengths.tolist(), self.silence if name in SPECTROGRAMS else 0)
            elif field.optional and not (field.varying_axes or field.is_text):
                values[~self.store.has(name, rows)] = field.filler()
        if others := [name for name in names if name not in self._direct]:
            for name, own in self.reader.values(rows, others).items():
                field = schema[name]
                arrays = [field.filler() if value is None else value for value in own]
                batch[name] = self.stacked(name, arrays, _row_shape(name, field, plan.padded))
        return batch

    def read_small(self, rows: np.ndarray, shapes: Mapping[str, Sequence[int]], beside: Mapping[str, Target]) -> Batch:
        """Some small fields as they are stored, from memory if they are kept there.

        Args:
            shapes: For each field, the shape of a row. Values are cut to it, or followed by zeros.
            beside: Other fields to read, with which these share their requests.
        """
        schema, kept = self.store.schema, self._kept
        batch, tables, targets = {}, {}, dict(beside)
        for name, shape in shapes.items():
            field = schema[name]
            values = kept.texts(name, rows) if field.is_text else kept.numbers(name, rows, shape, field.stored_dtype)
            if values is not None:
                batch[name] = values
                continue
            width = max(self.store.places(name).sizes[rows].tolist())
            memory = np.zeros(len(rows) * width, np.uint8)
            tables[name], targets[name] = memory.reshape(len(rows), width), (memory.data, width)
        self.reader.read_into(rows, targets)
        for name, table in tables.items():
            if schema[name].is_text:
                batch[name] = whole = _texts(table, self.store.places(name).sizes[rows])
            else:
                batch[name] = fitted_rows(table, np.arange(len(rows)), shapes[name], schema[name].stored_dtype)
                whole = table
            if self._is_kept(name):
                kept.keep(name, rows, whole)
        return batch

    def stacked(self, name: str, arrays: Sequence[np.ndarray], row_shape: Sequence[int]) -> np.ndarray:
        """[len(arrays), *row_shape], each array padded with zeros at the end of every axis."""
        return stack(arrays, self.buffers.array(name, (len(arrays), *row_shape), arrays[0].dtype))

    def cropped(self, name: str, rows: np.ndarray, starts: np.ndarray, length: int, decode: bool = True) -> np.ndarray:
        """`length` steps in time from step `start` of each row's field, decoded or as stored."""
        field = self.store.schema[name]
        axis, shape, decodes = crop_axis(field), _crop_shape(field, len(rows), length), decode and field.stored_as
        batch = self.buffers.array(name, shape, field.dtype if decodes else field.stored_dtype)
        layers = batch.reshape(-1, *shape[1 + axis :])
        rows, starts = self._by_layer(name, rows, starts)
        if math.prod(layers.shape[1:]) * field.stored_dtype.itemsize <= _LONG_ROW_BYTES:
            stored = self.reader.short_stretches(name, rows, starts, length, axis)
            if decodes:
                _decode(field, stored, layers)
            else:
                layers[...] = stored
        elif decodes:
            for number, stretch in enumerate(self.reader.stretches(name, rows, starts, length, axis)):
                _decode(field, stretch, layers[number])
        else:
            self.reader.stretches_into(name, rows, starts, layers, axis)
        return batch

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
        depth, chosen = layers.shape[1], np.flatnonzero(counts)
        ends = counts if is_audio_field(name) else lengths * (counts > 0)
        layer_rows, layer_starts = self._by_layer(name, rows[chosen], starts[chosen])
        stretches = self.reader.stretches(name, layer_rows, layer_starts, counts[chosen].repeat(depth), axis)
        for number, stretch in enumerate(stretches):
            place, layer = divmod(number, depth)
            target, count = layers[chosen[place], layer], len(stretch)
            _decode(field, stretch, target[:count])
            target[count : ends[chosen[place]]] = target[count - 1]
        pad(layers.reshape(-1, *layers.shape[2:]), ends.repeat(depth).tolist(), padding)
        return batch

    def _by_layer(self, name: str, rows: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row and a start for each layer of each row, since a layer's steps lie together."""
        field = self.store.schema[name]
        if not (axis := crop_axis(field)):
            return rows, starts
        layers = np.arange(math.prod(size or 0 for size in field.shape[:axis]))
        starts = starts[:, None] + layers * self.store.lengths(name, rows, axis)[:, None]
        return rows.repeat(len(layers)), starts.ravel()

    def reader_of(self, store: Store) -> Reader:
        """A reader of other records, such as noise, whose files close with this stream's."""
        if store not in self._other_readers:
            self._other_readers.setdefault(store, Reader(store))
        return self._other_readers[store]

    def uids(self, rows: np.ndarray) -> np.ndarray:
        uids = self._kept.texts(_UIDS, rows)
        if uids is None:
            uids = strings(self.store.uid_bytes(rows))
            if self._kept.admits(_UIDS, self.store.column("uid_size"), is_text=True):
                self._kept.keep(_UIDS, rows, uids)
        return uids

    def _is_small(self, name: str) -> bool:
        return self.store.schema[name].is_text or self._is_kept(name)

    def _is_kept(self, name: str) -> bool:
        if name not in self._admitted:
            sizes, is_text = self.store.places(name).sizes, self.store.schema[name].is_text
            is_audio = name in SPECTROGRAMS or is_audio_field(name)
            self._admitted[name] = not is_audio and self._kept.admits(name, sizes, is_text=is_text)
        return self._admitted[name]

    def _empty_rows(self, name: str, rows: np.ndarray, row_shape: Sequence[int]) -> tuple[np.ndarray, Target]:
        """An array for a field, and how the reader fills it. Short rows are left to be decoded together."""
        field, shape = self.store.schema[name], (len(rows), *row_shape)
        stride = math.prod(shape[1:]) * field.stored_dtype.itemsize
        if field.stored_as and stride > _LONG_ROW_BYTES:
            decoded = self.buffers.array(f"{name} decoded", shape, field.dtype)
            return decoded, self._decoder_into(name, decoded)
        # A record that is cut runs on into the next row, or past the last, until that is read or padded.
        overrun = max(max(self.store.places(name).sizes[rows].tolist()) - stride, 0)
        buffer = self.buffers.raw(name, len(rows) * stride + overrun)
        return np.ndarray(shape, field.stored_dtype, buffer), (buffer.data, stride)

    def _decoder_into(self, name: str, batch: np.ndarray) -> Target:
        return partial(_decode_row, self.store.schema[name], batch.reshape(len(batch), -1))

    def _decoded(self, name: str, stored: np.ndarray) -> np.ndarray:
        field = self.store.schema[name]
        batch = self.buffers.array(f"{name} decoded", stored.shape, field.dtype)
        _decode(field, stored, batch)
        return batch


def strings(values: Sequence[bytes]) -> np.ndarray:
    return np.array(values, object)


def _texts(table: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The first `sizes` bytes of each row of a uint8 table."""
    text, width = table.tobytes(), table.shape[1]
    return strings([text[row * width : row * width + size] for row, size in enumerate(sizes.tolist())])


def _decode_row(field: Field, batch: np.ndarray, number: int, data: memoryview) -> None:
    count = min(len(data) // field.stored_dtype.itemsize, batch.shape[1])
    _decode(field, np.ndarray(count, field.stored_dtype, data), batch[number, :count])


def _decode(field: Field, stored: np.ndarray, out: np.ndarray) -> None:
    if field.stored_as == "float16":
        widen(np.ascontiguousarray(stored), out)
    else:
        field.decode(stored, out)


def _row_shape(name: str, field: Field, padded: Mapping[Axis, int]) -> tuple[int, ...]:
    return tuple([padded[name, axis] if size is None else size for axis, size in enumerate(field.shape)])


def _crop_shape(field: Field, rows: int, length: int) -> tuple[int, ...]:
    time = crop_axis(field)
    return (rows, *(length if axis == time else size or 0 for axis, size in enumerate(field.shape)))


def _is_direct(store: Store, name: str, field: Field) -> bool:
    own_classes = (folder.manifest.schema.get(name, field).classes for folder in store.folders)
    return field.varying_axes in ((), (0,)) and all(classes == field.classes for classes in own_classes)
