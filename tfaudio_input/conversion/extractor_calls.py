"""Reads an extractor's sources, pads them, calls it, and cuts what it gives back into records."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfaudio_input.errors import SettingsError
from tfaudio_input.padding import pad, stack
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import CATEGORIES, SPECTROGRAMS, STORE_FIELDS, has_mask, time_axis
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams


class ExtractorCalls:
    """
    Attributes:
        sources: The fields that the extractor takes, in order.
        lengths: [records] the length of each one's longest source, by which batches are sorted.
        has_sources: [records] whether no source is a filler. None if no source has a mask.
    """

    def __init__(
        self, store: Store, hp: HParams, extractor: Callable, source: str | Sequence[str] | None, is_batched: bool
    ) -> None:
        self._store, self._hp, self._extractor, self._is_batched = store, hp, extractor, is_batched
        self._reader = Reader(store)
        if source is None or isinstance(source, str):
            self.sources = [store.features_field(source, hp.store)]
        else:
            self.sources = [name if name in store.schema else STORE_FIELDS.get(name, name) for name in source]
        for name in self.sources:
            self._check(name)
        arrays = [name for name in self.sources if store.schema[name].shape]
        if not arrays:
            raise SettingsError(f"source={source!r} names no array. Name at least one.")
        self.lengths = max(map(store.lengths, arrays), key=np.sum)
        masked = [self._reader.has_value(name) for name in self.sources if has_mask(store.schema, name)]
        self.has_sources: np.ndarray | None = np.logical_and.reduce(masked) if masked else None

    def outputs(self, rows: np.ndarray) -> list[np.ndarray]:
        inputs = [self._values(name, rows) for name in self.sources]
        try:
            return self._outputs(inputs)
        except Exception as error:
            given = ", ".join(f"{name} {list(np.shape(v[0]))}" for name, v in zip(self.sources, inputs, strict=True))
            error.add_note(f"The extractor was given {given} of {self._store.uid(rows[0])!r}. `source` names others.")
            raise

    def _outputs(self, inputs: list[list[Any]]) -> list[np.ndarray]:
        if not self._is_batched:
            return [_floats(self._extractor(*(values[0] for values in inputs)))]
        arguments: list[Any] = []
        for name, values in zip(self.sources, inputs, strict=True):
            if self._store.schema[name].shape:
                arguments += _padded(values, self._hp.silence if name in SPECTROGRAMS else 0)
            else:
                arguments.append(np.array(values))
        return _cut(self._extractor(*arguments), len(inputs[0]))

    def _check(self, name: str) -> None:
        field = self._store.field(name)
        if field.optional:
            raise SettingsError(f"Can't extract from {name!r}. Name another field that all records have.")
        if field.stored_as == "int64_list":
            raise SettingsError(f"{name!r} is no source. With batch_size, each array comes with its lengths.")
        if self._is_batched and any(field.varying_axes):
            raise SettingsError(f"{name!r} is {field}, and only a first axis is padded. Extract singly.")

    def _values(self, name: str, rows: np.ndarray) -> list[Any]:
        if name == "uid":
            return self._store.uids(rows)
        if name in CATEGORIES:
            return list(self._store.column(name)[rows])
        values = self._reader.values(rows, [name])[name]
        return [value.decode() for value in values] if self._store.schema[name].dtype == "string" else values


def _padded(inputs: list[np.ndarray], padding: float) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.array([len(values) for values in inputs], np.int32)
    batch = stack(inputs, np.empty((len(inputs), lengths.max(), *inputs[0].shape[1:]), inputs[0].dtype))
    pad(batch, lengths.tolist(), padding)
    return batch, lengths


def _floats(output: Any) -> np.ndarray:
    """A copy, since an extractor may fill the same buffer on each call."""
    try:
        return np.asarray(output).astype(np.float32, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise SettingsError(f"The extractor gave a {type(output).__name__} ({error}). Return an array.") from None


def _cut(answer: Any, rows: int) -> list[np.ndarray]:
    """Each record's share of what the extractor gave for a batch."""
    padded, kept = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, None)
    padded = _floats(padded)
    if padded.ndim < 2 or len(padded) != rows or (kept is None) != (padded.ndim == 2):
        raise SettingsError(
            f"For a batch of {rows} the extractor gave shape {list(padded.shape)}"
            f"{' alone' if kept is None else ' and lengths'}. "
            "Return [batch, dim], or a tuple of a padded batch with a time axis and its lengths."
        )
    if kept is None:
        return list(padded)
    axis = time_axis(padded.ndim - 1)
    counts = np.asarray(kept).tolist()
    if np.shape(counts) != (rows,) or not all(0 < count <= padded.shape[axis + 1] for count in counts):
        raise SettingsError(f"The extractor gave the lengths {counts} for a batch of shape {list(padded.shape)}.")
    return [row.take(range(int(count)), axis) for row, count in zip(padded, counts, strict=True)]
