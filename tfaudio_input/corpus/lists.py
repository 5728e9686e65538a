"""Finds the metadata files in a folder, and decides which of them make up the corpus."""

from collections import Counter
from itertools import islice, permutations
from pathlib import Path

from tfaudio_input.corpus.layout import ListLayout
from tfaudio_input.corpus.layouts import LAYOUTS
from tfaudio_input.corpus.paths import SPREADSHEET_ENDINGS, TABLE_ENDINGS, list_ending, may_be_metadata
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.splits import words
from tfaudio_input.corpus.utterance import Split
from tfaudio_input.display import first_few
from tfaudio_input.errors import CorpusError
from tfaudio_input.textfile import filled_lines

MAX_SNIFFED_FILES = 200

Lists = dict[ListLayout, list[Path]]


def find_lists(source: Source, wanted: ListLayout | None = None) -> Lists:
    """The files that list audio, by layout."""
    layouts = [wanted] if wanted else [layout for layout in LAYOUTS.values() if isinstance(layout, ListLayout)]
    if source.options.columns and not wanted:
        layouts = [layout for layout in layouts if layout.takes_columns]
    candidates = _candidates(source)
    found: Lists = {}
    # A file named `metadata` wins over the other lists in its folder, whatever their layout.
    settled: set[Path] = set()
    for path in sorted(candidates, key=lambda path: not source.is_main_list(path)):
        if not source.is_main_list(path) and path.parent in settled:
            continue
        if layout := next((layout for layout in layouts if layout.recognises(source, path)), None):
            found.setdefault(layout, []).append(path)
            if source.is_main_list(path):
                settled.add(path.parent)
    if wanted and not found:
        # The user vouches for the layout, so let its reader try, and say what is wrong.
        tables = [path for path in candidates if list_ending(path.name) in TABLE_ENDINGS]
        if likely := [path for path in tables if source.is_main_list(path) or len(tables) == 1]:
            found[wanted] = likely
    return found


def choose_lists(source: Source, lists: list[Path]) -> list[Path]:
    """The files named `metadata`, else the only list, else one set of lists for train, valid and test."""
    chosen = [path for path in lists if source.is_main_list(path)] or lists
    source.find_splits(chosen)
    splits = {path: source.split_of_list(path) for path in chosen}
    one_per_folder = len({path.parent for path in chosen}) == len(chosen)
    # Held-out lists come first, so that a clip which is listed twice never reaches training.
    if (all(splits.values()) or one_per_folder) and not _overlap(source, splits):
        return sorted(chosen, key=lambda path: (("test", "valid", "train", None).index(splits[path]), path))
    raise CorpusError(
        f"{source.root} holds lists that may repeat each other: {first_few(map(source.relative, chosen))}. "
        "Pass the one that you mean, or keep only one each for train, valid and test in a folder."
    )


def unrecognised(source: Source, path: Path) -> CorpusError:
    """Says why a file that should list audio can't be used."""
    if list_ending(path.name) in SPREADSHEET_ENDINGS:
        return CorpusError(f"{path} is a spreadsheet. Save it as CSV.")
    _, first = next(filled_lines(source.head(path)), (0, ""))
    return CorpusError(
        f"{path} lists no audio in a known way: it {f'begins with {first[:100]!r}' if first else 'is empty'}. "
        "A table needs a header with an `audio` column, and a list has lines of id|text; --columns names others. "
        "If the file is part of a corpus, pass the corpus's folder; to read a folder without it, pass --format=audio."
    )


def _candidates(source: Source) -> list[Path]:
    if source.vouched:
        return sorted(path for path in source.vouched if list_ending(path.name) not in SPREADSHEET_ENDINGS)
    files = [file for file in source.others if may_be_metadata(file)]
    files.sort(key=lambda file: file.count("/"))
    # Some corpora have a text file per clip. Lists lie near the top, so only those are opened.
    loose = [file for file in files if list_ending(file) in ("txt", "json")]
    unopened = set(loose[MAX_SNIFFED_FILES:])
    paths = [Path(file) for file in files if file not in unopened and list_ending(file) not in SPREADSHEET_ENDINGS]
    return [path for path in paths if path.is_file()]


def _overlap(source: Source, splits: dict[Path, Split | None]) -> bool:
    """Whether one name extends another, as `train_all.json` does `train.json`, or `train_sp/` does `train/`."""
    names = [
        (Counter(words(source.relative(path))), split) for path, split in islice(splits.items(), MAX_SNIFFED_FILES)
    ]
    return any(
        one < other and (split == other_split or None in (split, other_split))
        for (one, split), (other, other_split) in permutations(names, 2)
    )
