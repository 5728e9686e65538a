"""Parquet files with a column of audio, as Hugging Face datasets are published."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfaudio_input.corpus.containers.parquet_cells import ROW_MARK, ParquetCell, naming_damage, open_parquet
from tfaudio_input.corpus.containers.rows import PackedRow, PackedTable, clip_name, named_classes
from tfaudio_input.corpus.containers.shards import outweigh_loose_audio, shard_name, shard_splits
from tfaudio_input.corpus.layout import ContainerLayout, Items
from tfaudio_input.corpus.paths import AUDIO_ENDINGS
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.tables.roles import AUDIO_COLUMNS
from tfaudio_input.corpus.tables.rows import plain_name
from tfaudio_input.corpus.utterance import Split
from tfaudio_input.errors import BadInputError, CorpusError

# Every row's other columns are held in memory, so lists as large as a spectrogram are not read.
MAX_LIST_BYTES_PER_ROW = 1 << 14
_MAX_BYTES_READ_FOR_GAPS = 1 << 20
_BINARY_AUDIO_COLUMNS = (*AUDIO_COLUMNS, *AUDIO_ENDINGS, "bytes", "audio_bytes", "audio_data", "speech")


@dataclass(frozen=True)
class _FileSchema:
    """What a file's footer says.

    Attributes:
        embedded: For each column of audio, the leaves that hold it.
        paths: For each column that names audio files, its leaf that does.
        unread: Binary columns, and very long lists.
        class_names: For each column of class numbers, the names.
    """

    columns: list[str]
    embedded: dict[str, tuple[str, ...]]
    paths: dict[str, str]
    unread: list[str]
    class_names: dict[str, list[str]]


def _find(source: Source) -> list[Path]:
    files = [Path(file) for file in source.others if file.lower().endswith(".parquet")]
    if not files or outweigh_loose_audio(source, files):
        main = [file for file in files if source.is_main_list(file)]
        return [file for file in files if file not in main] or main
    # Beside audio files, a Parquet file is more likely someone's notes than their list.
    has_other_list = any(source.is_main_list(Path(file)) and Path(file) not in files for file in source.others)
    return [] if has_other_list else [file for file in files if source.is_main_list(file)]


def _read(source: Source, files: list[Path]) -> Items:
    splits = shard_splits(source, files)
    schemas = {file: _read_schema(file) for file in splits}
    columns = _joined(file_schema.columns for file_schema in schemas.values())
    audio_columns = _joined(file_schema.embedded for file_schema in schemas.values())
    audio_columns = audio_columns or _joined(file_schema.paths for file_schema in schemas.values())
    classes = _joined(file_schema.class_names for file_schema in schemas.values())
    table = PackedTable(source.chosen or source.root, columns, audio_columns, source.options.columns, classes)
    unread = _joined(file_schema.unread for file_schema in schemas.values())
    for column in unread:
        table.leave_out(column)
    rows: list[PackedRow] = []
    for file, split in splits.items():
        others = [column for column in schemas[file].columns if column not in (*audio_columns, *unread)]
        if table.audio_column in schemas[file].columns:
            with _stopping_at_damage(file):
                rows += _rows(source, file, schemas[file], table.audio_column, others, split)
        else:
            source.skipped[f"Parquet files without the column {table.audio_column}"] += 1
    return table.utterances(rows, source.explain)


def _joined(lists: Iterator[Any]) -> list[str]:
    return list(dict.fromkeys(name for names in lists for name in names))


def _read_schema(path: Path) -> _FileSchema:
    with _stopping_at_damage(path), open_parquet(str(path)) as file:
        return _schema_of(file)


@contextmanager
def _stopping_at_damage(path: Path) -> Iterator[None]:
    """With its footer a file loses an unknown number of rows, so they can't be counted as rejections."""
    try:
        with naming_damage(str(path)):
            yield
    except BadInputError as error:
        with path.open("rb") as stream:
            if stream.read(23) == b"version https://git-lfs":
                raise CorpusError(f"{path} is a Git LFS pointer. Run `git lfs pull` in its repository.") from None
        raise CorpusError(str(error)) from None


def _schema_of(file: Any) -> _FileSchema:
    from pyarrow import types

    def is_binary(kind: Any) -> bool:
        return bool(types.is_binary(kind) or types.is_large_binary(kind))

    features = _features(file.schema_arrow.metadata or {})
    embedded, paths, unread = {}, {}, []
    for column in file.schema_arrow:
        name, kind = column.name, column.type
        children = {child.name for child in kind} if types.is_struct(kind) else set()
        is_other_medium = features.get(name, {}).get("_type") in ("Image", "Pdf", "Video")
        leaves = ["array", "sampling_rate"] if {"array", "sampling_rate"} <= children else []
        leaves += ["bytes"] if "bytes" in children and is_binary(kind.field("bytes").type) else []
        if leaves and not is_other_medium:
            embedded[name] = tuple(f"{name}.{leaf}" for leaf in leaves)
        elif is_binary(kind) and plain_name(name) in _BINARY_AUDIO_COLUMNS:
            embedded[name] = (name,)
        elif is_binary(kind) or is_other_medium or (kind.num_fields and _is_large(file.metadata, name)):
            unread.append(name)
        if "path" in children and not is_other_medium:
            paths[name] = f"{name}.path"
        elif plain_name(name) in AUDIO_COLUMNS and (types.is_string(kind) or types.is_large_string(kind)):
            paths[name] = name
    classes = {name: feature.get("names") for name, feature in features.items() if feature.get("_type") == "ClassLabel"}
    class_names = {name: list(map(str, names)) for name, names in classes.items() if isinstance(names, list)}
    return _FileSchema(file.schema_arrow.names, embedded, paths, unread, class_names)


def _features(metadata: dict[bytes, bytes]) -> dict[str, dict[str, Any]]:
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"].items()
    except (KeyError, TypeError, AttributeError):
        return {}
    return {name: feature for name, feature in features if isinstance(feature, dict)}


def _chunks(group: Any, leaves: tuple[str, ...]) -> list[Any]:
    """The column chunks of a row group that belong to these columns or leaves."""
    chunks = map(group.column, range(group.num_columns))
    return [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(tuple(f"{leaf}." for leaf in leaves))]


def _is_large(metadata: Any, column: str) -> bool:
    chunks = (chunk for n in range(metadata.num_row_groups) for chunk in _chunks(metadata.row_group(n), (column,)))
    return 4 * sum(chunk.num_values for chunk in chunks) > MAX_LIST_BYTES_PER_ROW * metadata.num_rows


def _rows(
    source: Source, path: Path, file_schema: _FileSchema, column: str, others: list[str], split: Split | None
) -> Iterator[PackedRow]:
    """Reads every column but the audio itself."""
    name, leaves, path_leaf = (
        shard_name(source, path),
        file_schema.embedded.get(column, ()),
        file_schema.paths.get(column),
    )
    line = 0
    with open_parquet(str(path)) as file:
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            chunks = _chunks(group, leaves)
            group_size = sum(chunk.total_uncompressed_size for chunk in chunks)
            fault = None
            try:
                with naming_damage(f"row group {number}"):
                    cells = _values(file, number, others + ([path_leaf] if path_leaf else []))
                    are_embedded = _are_embedded(file, number, leaves, chunks)
            except BadInputError as error:
                fault, cells, are_embedded = error, [{} for _ in range(group.num_rows)], [False] * group.num_rows
            for row, (values, is_embedded) in enumerate(zip(cells, are_embedded, strict=True)):
                line += 1
                written = values.pop(column, None)
                written = written.get("path") if isinstance(written, dict) else written
                audio: Any = fault
                try:
                    named_classes(values, file_schema.class_names)
                    if is_embedded:
                        audio = ParquetCell(
                            file=str(path),
                            name=f"{path}{ROW_MARK}{line}",
                            size=group_size // group.num_rows,
                            group=number,
                            group_size=group_size,
                            column=column,
                            leaves=leaves,
                            row=row,
                        )
                    elif not fault:
                        audio = source.find_audio(str(written or ""), path)
                except BadInputError as error:
                    audio = error
                yield PackedRow(
                    cells=values,
                    audio=audio,
                    file=str(path),
                    line=line,
                    name=source.uid(audio) if isinstance(audio, Path) else clip_name(written),
                    place=f"{name}/{line - 1}",
                    split=split,
                )


def _values(file: Any, group: int, leaves: list[str]) -> list[dict[str, Any]]:
    num_rows = file.metadata.row_group(group).num_rows
    if not leaves:
        return [{} for _ in range(num_rows)]
    rows: list[dict[str, Any]] = file.read_row_group(group, leaves, use_threads=False).to_pylist()
    if len(rows) != num_rows:
        raise ValueError("it has fewer rows than the file states")
    return rows


def _are_embedded(file: Any, group: int, leaves: tuple[str, ...], chunks: list[Any]) -> list[bool]:
    """A row may name a file instead. The footer nearly always tells which, so that no audio need be read."""
    num_rows = file.metadata.row_group(group).num_rows
    if len(chunks) != 1:
        return [bool(chunks)] * num_rows
    statistics = chunks[0].statistics
    if statistics and statistics.has_null_count:
        if statistics.null_count in (0, num_rows):
            return [not statistics.null_count] * num_rows
    elif chunks[0].total_uncompressed_size > _MAX_BYTES_READ_FOR_GAPS:
        return [True] * num_rows
    batches = file.iter_batches(1, [group], list(leaves), use_threads=False)
    cells = (batch.column(0)[0] for batch in batches)
    return [cell.is_valid and (not cell.type.num_fields or cell["bytes"].is_valid) for cell in cells]


LAYOUT = ContainerLayout("parquet", "Parquet files with a column of audio", _find, _read)
