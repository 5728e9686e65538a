"""Turns a user's own iterable into utterances like those that the corpus readers yield."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from tfaudio_input.corpus import Rejection, Utterance, canonical_emotion
from tfaudio_input.corpus.containers.datasets import dataset_utterances, is_audio_value
from tfaudio_input.corpus.containers.in_memory import Spool
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.corpus.reading import with_speaker
from tfaudio_input.corpus.splits import split_mentioned
from tfaudio_input.errors import BadInputError, CorpusError, SettingsError

_ATTRIBUTES = {attribute.name for attribute in dataclasses.fields(Utterance)}


class OwnCorpus:
    """Use it in a `with` block: audio that is given in memory waits in a temporary file until the block ends.

    Args:
        items: `Utterance`s, or dicts of their attributes in which any other key is a field. Or a Hugging Face
            dataset, a dict of them by split, or the rows of one.
        columns: The entries of --columns, for a dataset.
        speaker: The speaker of the utterances that have none.
        scratch: Where the temporary file goes. By default, in TMPDIR.

    Attributes:
        understood: After a pass, lines that say what a dataset's columns were taken for.
    """

    def __init__(
        self, items: Any, columns: Sequence[str] = (), speaker: str | None = None, scratch: str | Path | None = None
    ) -> None:
        self._items = items
        self._columns = columns
        self._speaker = speaker
        self._spool = Spool(scratch)
        self.understood: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def __iter__(self) -> Iterator[Utterance | Rejection]:
        return with_speaker(self._read(), self._speaker) if self._speaker else self._read()

    def _read(self) -> Iterator[Utterance | Rejection]:
        items = self._items
        if isinstance(items, Mapping) and all(map(_is_dataset, items.values())):
            return self._from_datasets({str(name): dataset for name, dataset in items.items()})
        if _is_dataset(items) and not _has_own_form(items.features or {}):
            split = getattr(items, "split", None)  # Which of its source's splits it is, such as "test[:100]".
            return self._from_datasets({split_mentioned(str(split)) or "": items})
        rest = iter(items)
        first = list(islice(rest, 1))
        if first and _is_dataset_row(first[0]):
            return self._from_datasets({"": chain(first, rest)})
        if self._columns:
            raise SettingsError("`columns` is for a corpus on disk or a dataset. Leave it out for your own utterances.")
        return self._from_utterances(chain(first, rest))

    def _from_datasets(self, datasets: Mapping[str, Any]) -> Iterator[Utterance | Rejection]:
        return dataset_utterances(datasets, self._spool, self._columns, self.understood.append)

    def _from_utterances(self, items: Iterable[Any]) -> Iterator[Utterance | Rejection]:
        for number, item in enumerate(items):
            try:
                if not isinstance(item, Utterance | Rejection):
                    item = _utterance_of(item, number)
                yield item if isinstance(item, Rejection) else self._tidied(item, f"item {number} of the corpus")
            except BadInputError as error:
                yield Rejection(file=f"item {number} of the corpus", uid=_text(item.uid), reason=str(error))
            except (TypeError, ValueError, AttributeError) as error:
                raise CorpusError(
                    f"Item {number} of the corpus is no utterance ({error}). Give Utterances, or dicts with uid and "
                    "audio: a path, the bytes of an audio file, or (array, rate). For features, use write_records."
                ) from None

    def _tidied(self, utterance: Utterance, name: str) -> Utterance:
        """Audio gets an address that workers can read, and names become text."""
        if utterance.audio is None and not utterance.stems:
            raise ValueError("it has no audio")
        soft_labels = {
            field: {canonical_emotion(str(key)) if field == SOFT_EMOTION else str(key): p for key, p in label.items()}
            for field, label in (utterance.soft_labels or {}).items()
        }
        stems = {stem: self._spool.address(audio, f"{name}, {stem}") for stem, audio in (utterance.stems or {}).items()}
        return dataclasses.replace(
            utterance,
            uid=_text(utterance.uid),
            audio=None if utterance.audio is None else self._spool.address(utterance.audio, name),
            stems=stems or None,
            start=float(utterance.start),
            end=None if utterance.end is None else float(utterance.end),
            emotion=canonical_emotion(_text(utterance.emotion)) or None,
            soft_labels=soft_labels,
        )


def _is_dataset(items: Any) -> bool:
    return hasattr(items, "features") and hasattr(items, "cast_column")


def _has_own_form(features: Mapping[str, Any]) -> bool:
    """Whether a dataset's rows are dicts of an utterance's attributes, with paths for their audio."""
    return "stems" in features or getattr(features.get("audio"), "dtype", None) in ("string", "large_string")


def _is_dataset_row(item: Any) -> bool:
    """A dict that has a `uid` was written for us."""
    return isinstance(item, Mapping) and "uid" not in item and any(map(is_audio_value, item.values()))


def _utterance_of(item: Mapping[str, Any], number: int) -> Utterance:
    given = {key: value for key, value in item.items() if value is not None}
    own = {key: given.pop(key) for key in list(given) if key not in _ATTRIBUTES}
    given["fields"] = own | dict(given.get("fields", {}))
    audio = given.get("audio", "")
    is_path = isinstance(audio, str | os.PathLike)
    given.setdefault("uid", os.path.splitext(audio)[0] if is_path else number)  # noqa: PTH122 (a Path would respell it)
    return Utterance(**given)


def _text(value: Any) -> str:
    """None and NaN, which pandas has for an empty cell, are no text."""
    return "" if value is None or value != value else value.decode() if isinstance(value, bytes) else str(value)
