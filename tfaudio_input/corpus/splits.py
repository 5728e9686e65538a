"""Tells a corpus's official split from the names of its folders, files and cells. Only this module knows the words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from tfaudio_input.corpus.utterance import Split
from tfaudio_input.display import first_few

_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("valid", "val", "validation", "dev", "development", "devset", "valset", "validset"), "valid"),
    **dict.fromkeys(("test", "testing", "testset", "holdout", "heldout"), "test"),
}
# These validate, unless something else does.
_EVALUATION = ("eval", "evaluation", "evalset")
# WSJ0-2mix's and CHiME's. They are language codes too, so they count only where every name starts with one.
_ABBREVIATIONS: dict[str, Split] = {"tr": "train", "cv": "valid", "dt": "valid", "tt": "test", "et": "test"}
# ESPnet's and Kaldi's names for what is left of the training data.
_WITHOUT_DEV = re.compile(r"(?<![a-z])(?:tr|train)[-_]no[-_]?dev", re.IGNORECASE)
# Among more names than this, such as the ids of videos, a lone split word turns up by chance.
_MANY_FOLDERS = 500
_OMITTED = "omitted"  # Slakh's second copies of songs.


def words(name: str) -> list[str]:
    """For "TrainSet_100h": "train", "set", "100" and "h"."""
    return re.findall(r"[a-z]+|[0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|[A-Z]\Z)", " ", name).lower())


def has_split_word(name: str) -> bool:
    return any(map(_is_split_word, words(name)))


def without_split_words(name: str) -> list[str]:
    return [word for word in words(name) if not _is_split_word(word)]


def split_named(name: str) -> Split | None:
    """The split of a name that is nothing but a split's word."""
    return split_mentioned(name) if _is_split_word(name.lower()) else None


def split_mentioned(name: str, neighbours: Iterable[str] = ()) -> Split | None:
    """The split in a name such as `an4_val.json` or `train-clean-100`. None if it mentions none, or is unclear.

    `eval` is the test split if one of the `neighbours` is the validation split, and that split otherwise.
    """
    if split := _certain_split(name):
        return split
    if {word for word in words(name) if _is_split_word(word)}.issubset(_EVALUATION) and has_split_word(name):
        return "test" if any(_certain_split(other) == "valid" for other in neighbours) else "valid"
    return None


def splits_among(names: Iterable[str]) -> dict[str, Split]:
    """The split of each name that has one, where the names stand side by side."""
    names = list(names)
    starts = {name: "".join(words(name)[:1]) for name in names}
    if {"tr"} < set(starts.values()) <= _ABBREVIATIONS.keys():
        return {name: _ABBREVIATIONS[start] for name, start in starts.items()}
    mentioning = list(filter(has_split_word, names))
    validating = [name for name in mentioning if _certain_split(name) == "valid"][:1]
    return {name: split for name in mentioning if (split := split_mentioned(name, validating))}


def split_among(name: str, neighbours: Iterable[str]) -> Split | None:
    """The split in a name, provided that a neighbour has another: a lone `test.csv` is just someone's first try."""
    splits = splits_among({name, *neighbours})
    return splits.get(name) if len(set(splits.values())) > 1 else None


class SplitFolders:
    """Which folders of a tree stand for splits. Each is a path from the tree's root, such as "data/train_set".

    A folder that bears the name of one of the `speakers` stands for none.

    Attributes:
        splits: The folders that name a split.
        omitted: Those beside them that hold what belongs to no split.
        doubtful: Those whose split word may mean something else, like `dev_patel` beside `ann`.
    """

    def __init__(self, folders: Iterable[str], speakers: Iterable[str] = ()) -> None:
        self.splits: dict[str, Split] = {}
        self.omitted: set[str] = set()
        self.doubtful: list[str] = []
        children = defaultdict(set)
        for folder in set(folders):
            for path in _from_the_top(folder):
                name = path.rpartition("/")[2]
                children[path.removesuffix(name)].add(name)
        widths: Counter[int] = Counter()
        for parent, names in children.items():
            widths[parent.count("/")] += len(names)
        taken = set(speakers)
        for parent, names in sorted(children.items()):
            if not self.split_of(parent):
                self._assign_splits(parent, sorted(names - taken), widths[parent.count("/")] > _MANY_FOLDERS)

    @property
    def meaning(self) -> str:
        """A line for the summary."""
        return f"Split folders: {first_few(f'{path} = {split}' for path, split in self.splits.items())}"

    def split_of(self, folder: str) -> Split | None:
        above = _from_the_top(folder) if self.splits else ()
        return next((self.splits[path] for path in above if path in self.splits), None)

    def is_omitted(self, folder: str) -> bool:
        return not self.omitted.isdisjoint(_from_the_top(folder))

    def _assign_splits(self, parent: str, names: list[str], among_many: bool) -> None:
        splits = splits_among(names)
        is_clear = len(set(splits.values())) > 1 or len(splits) == len(names) > 1
        for name in names:
            if name in splits and (is_clear or split_named(name)):
                self.splits[parent + name] = splits[name]
            elif splits and name.lower() == _OMITTED:
                self.omitted.add(parent + name)
            elif len(names) > 1 and has_split_word(name) and not among_many:
                self.doubtful.append(parent + name)


def _is_split_word(word: str) -> bool:
    return word in _WORDS or word in _EVALUATION


def _certain_split(name: str) -> Split | None:
    if _WITHOUT_DEV.search(name):
        return "train"
    mentioned = {_WORDS[word] for word in words(name) if word in _WORDS}
    # WSJ's `test_dev93` and ESPnet's `train_dev` validate.
    if len(mentioned) == 2 and re.fullmatch(r"(?:train|test)[-_]dev\d*(?:\.\w+)*", name.lower()):
        return "valid"
    return mentioned.pop() if len(mentioned) == 1 else None


def _from_the_top(folder: str) -> list[str]:
    """For "a/b/c": "a", "a/b" and "a/b/c"."""
    parts = [part for part in folder.split("/") if part]
    return ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
