"""Splits that a corpus keeps apart from its other metadata: `test_speakers.txt`, or a table of speakers and splits."""

import re
from collections import Counter
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from tfaudio_input.corpus.layout import Items
from tfaudio_input.corpus.lists import MAX_SNIFFED_FILES
from tfaudio_input.corpus.paths import is_audio_file, list_ending, without_ending
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.splits import has_split_word, split_mentioned, split_named, splits_among
from tfaudio_input.corpus.tables.evidence import mostly
from tfaudio_input.corpus.tables.rows import find_separator, split_rows
from tfaudio_input.corpus.utterance import Split, Utterance

MAX_SEARCHED_COLUMNS = 50
_NUMBER = re.compile(r"[-+\d.,e]+")
_ENDINGS = ("txt", "csv", "tsv", "psv", "list")
_Names = dict[str, list[str | None]]  # For each kind of name, that of each utterance.


def with_listed_splits(source: Source, items: Items) -> Items:
    """Gives a corpus without splits those that its unread files state. What they don't hold out trains."""
    listed = list(items)
    utterances = [item for item in listed if isinstance(item, Utterance)]
    files = [Path(file) for file in source.unread() if list_ending(file) in _ENDINGS][:MAX_SNIFFED_FILES]
    if any(utterance.split for utterance in utterances) or source.options.format == "audio":
        return iter(listed)
    files = [path for path in files if path.is_file() and has_split_word(f"{path.name} {source.head(path)}")]
    names = _names(source, utterances) if files else {}
    held_out: dict[int, Split] = {}
    for path in files:
        stated = _stated(source, path, names, split_mentioned(path.name, (other.name for other in files)))
        held_out |= {at: split for at, split in stated.items() if held_out.get(at) != "test"}
    if not held_out:
        return iter(listed)
    splits = (held_out.get(at, "train") for at in range(len(utterances)))
    return (replace(item, split=next(splits)) if isinstance(item, Utterance) else item for item in listed)


def _names(source: Source, utterances: list[Utterance]) -> _Names:
    """The ways to name utterances: by uid, by path, by a file name that no other file has, and last by speaker."""
    paths = [source.uid(u.audio) if isinstance(u.audio, Path) else None for u in utterances]
    counts = Counter(path.rpartition("/")[2] for path in set(paths) if path)
    stems = [path and path.rpartition("/")[2] for path in paths]
    stems = [stem if stem and counts[stem] == 1 else None for stem in stems]
    kinds: _Names = {
        "uid": [u.uid for u in utterances],
        "path": paths,
        "file name": stems,
        "speaker": [u.speaker for u in utterances],
    }
    return {kind: [name and _key(name, kind) for name in names] for kind, names in kinds.items()}


def _stated(source: Source, path: Path, names: _Names, default: Split | None) -> dict[int, Split]:
    """The positions of the utterances that a file holds out, by a column of splits or else by its own name."""
    separator = find_separator(source.head(path))
    separator = separator if separator in source.head(path) else " "
    columns = _columns(source.head(path), separator)
    if len(columns) > 1 and all(mostly(_NUMBER.fullmatch, column[1:]) for column in columns):
        return {}  # The epochs in val_loss.csv are no clips' ids.
    has_splits = [mostly(split_named, column[1:] or column) for column in columns]
    if not (any(has_splits) or default in ("valid", "test")):
        return {}
    names_clips = any(mostly(is_audio_file, column) for column in columns)
    for kind in [kind for kind in names if kind != "speaker" or not names_clips]:
        known = set(filter(None, names[kind]))
        if keys := [at for at, column in enumerate(columns) if _are_keys(column, known, kind)]:
            break
    else:
        return {}
    key = max(keys, key=lambda at: len(known.intersection(_key(cell, kind) for cell in columns[at])))
    columns = _columns(source.text(path), separator)
    cells = columns[has_splits.index(True)] if any(has_splits) else [""] * len(columns[key])
    meanings = splits_among(set(cells))
    splits = {_key(name, kind): meanings.get(cell, default) for name, cell in zip(columns[key], cells, strict=True)}
    source.explain(f"Splits: by {kind}, from {source.relative(path)}")
    found = (splits.get(name) if name else None for name in names[kind])
    return {at: split for at, split in enumerate(found) if split and split != "train"}


def _columns(text: str, separator: str) -> list[tuple[str, ...]]:
    rows = (cells[:MAX_SEARCHED_COLUMNS] for _, cells in split_rows(text, separator, 3))
    return list(zip_longest(*rows, fillvalue=""))


def _are_keys(column: tuple[str, ...], known: set[str], kind: str) -> bool:
    """Whether half of the cells are known names, or half of the names are there. A speaker must have a single row."""
    found = [key for cell in column if (key := _key(cell, kind)) in known]
    if kind == "speaker" and len(found) > len(set(found)):
        return False
    return bool(found) and 2 * len(set(found)) >= min(len(column), len(known))


def _key(name: str, kind: str) -> str:
    """A list made elsewhere has other folders, such as DUMMY/, before a file's name."""
    name = without_ending(name.replace("\\", "/").removeprefix("./")).casefold()
    return name.rpartition("/")[2] if kind == "file name" else name
