"""Hugging Face datasets, given from Python. The library is never imported: these objects bring all that is needed."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from tfaudio_input.corpus.containers.in_memory import Spool
from tfaudio_input.corpus.containers.rows import PackedRow, PackedTable, clip_name, named_classes
from tfaudio_input.corpus.layout import Items
from tfaudio_input.corpus.splits import splits_among
from tfaudio_input.display import first_few
from tfaudio_input.errors import BadInputError, CorpusError

_ORIGIN = "The dataset"


def is_audio_value(value: Any) -> bool:
    """Whether it is what an audio column yields: a dict, or from version 4 on a decoder."""
    if isinstance(value, Mapping):
        return {"bytes", "path"} <= value.keys() or {"array", "sampling_rate"} <= value.keys()
    return hasattr(value, "get_all_samples")


def dataset_utterances(
    datasets: Mapping[str, Iterable[Mapping[str, Any]]],
    spool: Spool,
    given: Sequence[str],
    explain: Callable[[str], None],
) -> Items:
    """`datasets` are by the name of their split. One of no known split has the name ""."""
    splits = splits_among(datasets)
    if len(datasets) > 1 and (unknown := [name for name in datasets if name not in splits]):
        raise CorpusError(f"{_ORIGIN}: {first_few(unknown)} is not train, valid or test. Leave it out, or rename it.")
    if splits:
        explain(f"Datasets: {first_few(f'{name} = {split}' for name, split in splits.items())}")
    table = None
    rows = []
    for name, dataset in datasets.items():
        features = getattr(dataset, "features", None) or {}
        classes = {column: kind.names for column, kind in features.items() if type(kind).__name__ == "ClassLabel"}
        audio_columns = [column for column, kind in features.items() if type(kind).__name__ == "Audio"]
        items = iter(_undecoded(dataset, audio_columns))
        if (first := next(items, None)) is None:
            continue
        audio_columns = audio_columns or [column for column, value in first.items() if is_audio_value(value)]
        audio_columns = audio_columns or [column for column in first if column == "audio"]
        table = table or PackedTable(_ORIGIN, list(first), audio_columns, given, classes)
        file = f"the dataset {name}".strip()
        for number, item in enumerate(chain([first], items)):
            cells = {column: value for column, value in item.items() if column not in audio_columns}
            value = item.get(table.audio_column)
            audio: Any
            try:
                named_classes(cells, classes)
                audio = spool.address(value, f"item {number} of {file}")
            except (BadInputError, TypeError) as error:
                audio = BadInputError(str(error))
            path = value.get("path") if isinstance(value, Mapping) else value
            place = f"{name}/{number}".lstrip("/")
            split = splits.get(name)
            rows.append(
                PackedRow(
                    cells=cells, audio=audio, file=file, line=number + 1, name=clip_name(path), place=place, split=split
                )
            )
    if table:
        yield from table.utterances(rows, explain)


def _undecoded(dataset: Any, audio_columns: list[str]) -> Any:
    """The dataset, yielding its audio as it is stored. Our workers decode it, and name what is damaged."""
    for column in audio_columns:
        dataset = dataset.cast_column(column, dataclasses.replace(dataset.features[column], decode=False))
    return dataset
