"""Common Voice: `clips/`, and TSV files that are not quoted and whose column order varies."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tfaudio_input.corpus.layout import Items, ListLayout, utterance_or_rejection
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.splits import split_named
from tfaudio_input.corpus.tables.rows import Header, Row, delimited_rows, find_header, plain_name
from tfaudio_input.corpus.utterance import Split, Utterance
from tfaudio_input.errors import BadInputError, CorpusError

_COLUMNS = ("client_id", "path", "sentence")


def _header(text: str) -> Header | None:
    header = find_header(text, ["client_id"])
    names = [plain_name(name) for name in header.names] if header else []
    return Header(header.line, header.separator, names) if header and set(_COLUMNS) <= set(names) else None


def _narrow(source: Source, lists: list[Path]) -> list[Path]:
    """`validated.tsv` holds the three splits again, and more clips by the test speakers: it is the second choice."""
    by_folder = defaultdict(list)
    for path in lists:
        by_folder[path.parent].append(path)
    chosen = []
    for paths in by_folder.values():
        splits = [path for path in paths if split_named(path.stem)]
        validated = [path for path in paths if path.stem == "validated"]
        trains = any(path.stem == "train" and next(_rows(path, source.head(path)), None) for path in splits)
        chosen += splits if trains else validated or paths
    return chosen


def _read(source: Source, path: Path) -> Items:
    default = split_named(path.stem)
    held_out: dict[str | None, Split | None] = {}
    if default is None:
        for other in (path.with_name("dev.tsv"), path.with_name("test.tsv")):
            if other.is_file() and _header(source.head(other)):
                held_out |= {row.cells.get("path"): split_named(other.stem) for row in _rows(other, source.text(other))}
        default = "train" if held_out else None

    def utterance(row: Row) -> Utterance:
        if row.fault:
            raise BadInputError("has more cells than the header. Remove the stray tab")
        speaker, written, text = (row.cells.get(column, "") for column in _COLUMNS)
        audio = source.find_audio(written, path)
        split = held_out.get(written, default)
        return Utterance(uid=audio.stem, audio=audio, text=text or None, speaker=speaker or None, split=split)

    source.explain("Columns: path = audio, sentence = text, client_id = speaker; the others are not used")
    for row in _rows(path, source.text(path)):
        yield utterance_or_rejection(path, row.line, row.cells.get("path", ""), utterance, row)


def _rows(path: Path, text: str) -> Iterator[Row]:
    if (header := _header(text)) is None:
        raise CorpusError(
            f"{path}: expected a header with {', '.join(_COLUMNS)}. Check the path, or leave out --format."
        )
    return delimited_rows(path, text, header, quoted=header.separator != "\t")


LAYOUT = ListLayout(
    "common_voice",
    "train.tsv or validated.tsv with client_id, path and sentence",
    lambda source, path: _header(source.head(path)) is not None,
    _read,
    _narrow,
    corpus="common_voice",
)
