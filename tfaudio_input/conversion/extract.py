"""`extract_features`: runs your extractor once over the records, and stores what it gives as a field."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, cast

import numpy as np

from tfaudio_input.conversion.extractor_calls import ExtractorCalls
from tfaudio_input.conversion.record import Record
from tfaudio_input.conversion.rewrite import Rewrite, rewriting
from tfaudio_input.conversion.same_extractor import agree, code_fingerprint
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.errors import RecordsError, SettingsError
from tfaudio_input.records.foreign import guessed_classes_message
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import CATEGORIES, LENGTHS, PER_FRAME, SHAPE_SUFFIX, is_standard_array, mask_of
from tfaudio_input.records.shard import ShardScan, named
from tfaudio_input.records.storage import Location
from tfaudio_input.settings.manifest_file import fingerprint

BATCHES_SORTED_TOGETHER = 8
SAMPLED_CALLS = 32

_log = logging.getLogger(__name__)


def extract_features(
    path: Location,
    name: str,
    extractor: Callable[..., Any],
    *,
    source: str | Sequence[str] | None = None,
    batch_size: int | None = None,
    dtype: Literal["float32", "float16"] = "float32",
    overwrite: bool = False,
) -> None:
    """Runs your extractor, such as a pretrained encoder, once over the records, and stores its output as a field.

    Every record gets it, labelled or not. Nothing is returned: read the field with `Records`, or have a dataset serve
    it through the setting `features` or its argument `fields`.

    Run again after a fault, it keeps the shards that were finished, provided that the extractor's code is the same and
    that it still gives the same values for a sample of their records. After an append, it fills in the new ones.

    Args:
        path: The records folder. Whatever has it open must open it again afterwards.
        name: The new field.
        extractor: Takes one record's `source` and gives [dim], [time, dim] or [layers, time, dim]. With `batch_size`,
            it takes a padded batch and its lengths, and gives [batch, dim], or a padded batch of the other shapes and
            their lengths in time.
        source: The field to extract from. By default, the first that the records' setting `store` names. With a list,
            the extractor takes each in turn: in a batch, an array and then its lengths, or a single value alone.
            "speaker" and "emotion" give their ids.
        batch_size: The most records per call. None calls the extractor singly.
        dtype: How to store the values: "float32" or "float16". They are read as float32 either way.
        overwrite: Replace a field of that name, and keep nothing of an interrupted run.

    Raises:
        RecordsError: The records have a different field of that name, and `overwrite` is not set.
        SettingsError: The name has a meaning of its own in records, or another argument is not valid.

    Example:
        >>> from tfaudio_input import Records, extract_features
        >>> extract_features("records", "mean_mel", lambda mel: mel.mean(axis=0), source="mel")
        >>> Records("records")["demo-001"]["mean_mel"].shape
        (80,)
    """
    if dtype not in ("float32", "float16") or (batch_size is not None and batch_size < 1):
        raise SettingsError(f"Give dtype float32 or float16 and a batch_size of at least 1, not {dtype}, {batch_size}.")
    if name in ("uid", "text", "split", *CATEGORIES, *LENGTHS) or is_standard_array(name):
        raise SettingsError(f"{name!r} has its own meaning in records. Give the features another name.")
    with rewriting(path) as rewrite:
        store, transaction, manifest = rewrite.store, rewrite.transaction, rewrite.manifest
        calls = ExtractorCalls(store, rewrite.hp, extractor, source, is_batched=bool(batch_size))
        if name in calls.sources:
            raise SettingsError(f"Can't extract {name!r} from {name!r}. Name another field that all records have.")
        if name not in store.schema and mask_of(name) in store.schema:
            raise SettingsError(f"{mask_of(name)!r} in {store.url} would pass for the mask of {name!r}. Rename it.")
        kinds = [kind for kind in rewrite.hp.store if kind not in PER_FRAME]
        if source is None and len(kinds) > 1:
            held, used = " and ".join(kinds), calls.sources[0]
            _log.warning("%s holds %s. %r is made from %s; source= says which.", store.url, held, name, used)
        extraction = _Extraction(rewrite, calls, batch_size, name, dtype)
        key, code = fingerprint([name, *calls.sources, dtype]), code_fingerprint(extractor)
        if name in store.schema and not overwrite:
            gaps = extraction.find_gaps()
            is_same_code = manifest.extractors.get(name, code) == code
            if manifest.additions.get(name) != key or not extraction.made_the_field(compare_all=not is_same_code):
                raise RecordsError(f"{store.url} has a different field {name!r}. Pass overwrite=True to replace it.")
            if not gaps.any():
                transaction.remove_leftovers()
                return
        if overwrite or not extraction.made_the_unfinished_shards():
            transaction.remove_leftovers()
        rewrite.run(
            extraction.edits,
            source=fingerprint([key, code]),
            dropped=[name] if extraction.gaps is None else [],
            workers=1,
            only=extraction.gaps,
            additions={**manifest.additions, name: key},
            extractors={**manifest.extractors, name: code},
            soft_labels_are_derived=manifest.soft_labels_are_derived and name != SOFT_EMOTION,
        )
    if classes := transaction.schema[name].classes:
        _log.warning(guessed_classes_message(name, classes))


class _Extraction:
    """Calls the extractor on batches that depend on the records alone, so that a later run can repeat any of them."""

    def __init__(self, rewrite: Rewrite, calls: ExtractorCalls, batch_size: int | None, name: str, dtype: str) -> None:
        self._rewrite, self._calls, self._batch_size = rewrite, calls, batch_size
        self._name, self._dtype = name, dtype
        self._reader = Reader(rewrite.store)
        self._lengths = calls.lengths
        self._has_value: np.ndarray | None = None
        self.gaps: np.ndarray | None = None  # [records] those to extract, if not all.

    def find_gaps(self) -> np.ndarray:
        """Limits the extraction to the records that have the field's filler, though their sources are real."""
        self._has_value = has_value = self._reader.has_value(self._name)
        self.gaps = ~has_value if self._calls.has_sources is None else ~has_value & self._calls.has_sources
        return self.gaps

    def edits(self, rows: np.ndarray) -> Iterator[Callable[[Record], None]]:
        extracted = self._extracted(_among(rows, self.gaps))
        for row in rows.tolist():
            yield partial(self._put, row, next(extracted)) if self.gaps is None or self.gaps[row] else lambda _: None

    def made_the_field(self, compare_all: bool) -> bool:
        """Whether the extractor gives the finished records' values, for a sample of them or for all."""

        def stored(batch: np.ndarray) -> list[np.ndarray]:
            return self._reader.values(batch, [self._name])[self._name]

        batches = self._batches(range(len(self._rewrite.manifest.shards)), self._has_value)
        if batches and not self._gives(stored, self._sample(batches)):
            return False
        return not compare_all or self._gives(stored, batches)

    def made_the_unfinished_shards(self) -> bool:
        """Whether the extractor gives the values that an interrupted run left, for a sample of them."""
        rewrite = self._rewrite
        numbers = [n for n in range(len(rewrite.manifest.shards)) if self._unfinished(rewrite.rows_of(n)[:1])]
        batches = self._batches(numbers, self.gaps)
        return bool(batches) and self._gives(self._unfinished, self._sample(batches))

    def _extracted(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        for window in self._windows(rows):
            outputs: dict[int, np.ndarray] = {}
            for batch in window:
                outputs.update(zip(batch.tolist(), self._calls.outputs(batch), strict=True))
            for row in sorted(outputs):
                yield outputs.pop(row)

    def _put(self, row: int, values: np.ndarray, record: Record) -> None:
        record.put(self._name, values, half=self._dtype == "float16")
        if self._calls.has_sources is not None:  # What is extracted from a filler is no real value either.
            record.put(mask_of(self._name), np.float32(self._calls.has_sources[row]))
        elif self.gaps is not None:
            record.put(mask_of(self._name), np.float32(1))

    def _windows(self, rows: np.ndarray) -> Iterator[list[np.ndarray]]:
        """A shard's rows in runs, each cut into batches of like lengths, which need little padding."""
        size = self._batch_size or 1
        step = size * BATCHES_SORTED_TOGETHER if self._batch_size else 1
        for start in range(0, len(rows), step):
            window = rows[start : start + step]
            ordered = window[np.argsort(self._lengths[window], kind="stable")]
            yield [ordered[first : first + size] for first in range(0, len(ordered), size)]

    def _batches(self, shard_numbers: Iterable[int], mask: np.ndarray | None) -> list[np.ndarray]:
        shards = (_among(self._rewrite.rows_of(number), mask) for number in shard_numbers)
        return [batch for rows in shards for window in self._windows(rows) for batch in window]

    def _sample(self, batches: list[np.ndarray]) -> list[np.ndarray]:
        """Batches from all over, with those of the shortest and the longest record, where limits show."""
        chosen = set(np.linspace(0, len(batches) - 1, SAMPLED_CALLS).round().astype(int).tolist())
        chosen.add(int(self._lengths[[batch[0] for batch in batches]].argmin()))
        chosen.add(int(self._lengths[[batch[-1] for batch in batches]].argmax()))
        return [batches[position] for position in sorted(chosen)]

    def _gives(self, stored: Callable[[np.ndarray], list[np.ndarray]], batches: list[np.ndarray]) -> bool:
        # A damaged shard gives no values. It is made again anyway.
        pairs = (pair for batch in batches for pair in zip(stored(batch), self._calls.outputs(batch), strict=False))
        return agree(pairs, self._dtype)

    def _unfinished(self, rows: np.ndarray) -> list[np.ndarray]:
        """The values that an interrupted run wrote for rows of one shard, or none if they can't be read."""
        rewrite = self._rewrite
        number = int(rewrite.store.shard_of[rows[0]])
        scan = ShardScan(rewrite.transaction.storage, rewrite.target(number).path)
        wanted, found = rows.tolist(), {}
        try:
            for row, (pieces, _) in zip(
                range(rewrite.rows_of(number)[0], max(wanted) + 1), scan.examples(), strict=False
            ):
                if row in wanted:
                    features = named(pieces)
                    values = np.frombuffer(features[self._name].tobytes(), self._dtype)
                    shape = features.get(self._name + SHAPE_SUFFIX)
                    found[row] = values.reshape(cast(tuple, shape.value)) if shape else values
            return [found[row] for row in wanted]
        except (OSError, KeyError, ValueError, RecordsError):
            return []


def _among(rows: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    return rows if mask is None else rows[mask[rows]]
