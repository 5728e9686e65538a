"""What a column's cells show about it, in any script."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tfaudio_input.corpus.labels import is_emotion, is_gender, is_language
from tfaudio_input.corpus.paths import is_audio_file
from tfaudio_input.corpus.splits import split_named
from tfaudio_input.corpus.tables.values import is_empty

SAMPLED_CELLS = 500
# A column repeats itself if it has fewer distinct values than this share of its rows.
MAX_DISTINCT_SHARE = 0.75
# So few names may well have one row each.
FEW_SPEAKERS = 12

_PATH = re.compile(r"(?:\S*[/\\]\S*|[\w.-]*[\d_-][\w.-]*)\.[a-zA-Z][a-zA-Z0-9]{1,7}|\S+\.(?:txt|lab|npy|npz|pt|json)")
_SENTENCE_END = re.compile(r"[.!?…。！？।؟۔][\"'”’»」)]*\Z")
_UNSPACED_LETTER = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]")  # Thai to Burmese, Khmer, kana and Han.
_WORD = re.compile(rf"{_UNSPACED_LETTER.pattern}|[^\W\d_]+")
_LABELS = {"emotion": is_emotion, "split": split_named, "language": is_language, "gender": is_gender}


def sample(cells: Iterable[Any]) -> list[Any]:
    """Filled cells from all over the column."""
    filled = [cell for cell in cells if not is_empty(cell)]
    return filled[:: len(filled) // SAMPLED_CELLS + 1]


def mostly(test: Callable[[Any], object], cells: Iterable[Any]) -> bool:
    results = [bool(test(cell)) for cell in sample(cells)]
    return 2 * sum(results) > len(results)


def is_path(cell: Any) -> bool:
    return isinstance(cell, str) and (is_audio_file(cell) or (len(cell) < 1000 and _PATH.fullmatch(cell) is not None))


def sentence_grade(cell: Any) -> int:
    """2 for what is surely a sentence, 1 for a phrase, and 0 for one word, a name or a number."""
    if not isinstance(cell, str):
        return 0
    words = [word for word in cell.split() if word[0].isalpha()]
    count = max(len(words), len(_UNSPACED_LETTER.findall(cell)) // 2)
    if _SENTENCE_END.search(cell) and not re.search(r"\A\w+ [A-Z]\.\Z", cell):  # Not an initial, as in "Ann B."
        return 2
    if len(words) == count < 4 and all(word[0].isupper() and not word[1:].isupper() for word in words):
        return 0
    return 2 if count >= 4 else 1 if count >= 2 else 0


def is_short_and_repeated(cells: list[Any]) -> bool:
    return _repeats(cells) and not mostly(lambda cell: sentence_grade(cell) > 1, cells)


def best_texts(columns: Mapping[str, list[Any]]) -> list[str]:
    """Of the columns that compete for the text, the one that wins, or those that the evidence can't tell apart."""
    varied = [column for column, cells in columns.items() if not is_short_and_repeated(cells)] or list(columns)
    phrases = [column for column, cells in columns.items() if mostly(sentence_grade, cells)] or list(columns)
    left = [column for column in varied if column in phrases]
    if len(left) < 2:
        return left or list(columns)
    sentences = [column for column in left if mostly(lambda cell: sentence_grade(cell) > 1, columns[column])]
    return sentences or left


def are_alike(raw: list[str], normalised: list[str]) -> bool:
    """Whether two columns hold the same text, the second with its numbers and abbreviations spelt out."""

    def share_words(pair: tuple[str, str]) -> bool:
        first, second = (set(_WORD.findall(cell.casefold())) for cell in pair)
        if not first:  # Nothing but numbers.
            return " " in pair[0] and bool(second)
        is_spelt_out = bool(re.search(r"\d", pair[0])) and not re.search(r"\d", pair[1])
        return 2 * len(first & second) + is_spelt_out > len(first)

    if _repeats(raw) and not _repeats(normalised):  # Speakers who say their own names.
        return False
    pairs = [pair for pair in zip(raw, normalised, strict=True) if all(pair)]
    return mostly(share_words, pairs) or 10 * sum(first == second for first, second in pairs) > len(pairs)


def known_label(cells: list[Any]) -> str | None:
    """The kind of label that every cell is, if any: an emotion, a split, a language or a gender."""
    values = {str(cell) for cell in cells if not is_empty(cell)}
    return next((name for name, test in _LABELS.items() if values and all(map(test, values))), None)


def is_speaker_like(cells: list[str]) -> bool:
    """Whether the cells are names or whole numbers that recur."""
    if mostly(lambda cell: sentence_grade(cell) > 1 or re.fullmatch(r"[-+]?[\d:]*[.,:]\d+", cell), cells):
        return False
    are_names = not any(sentence_grade(cell) or re.search(r"\. |[,$%&]|\d \w", cell) for cell in cells)
    return _repeats(cells) or (are_names and len(set(cells)) <= FEW_SPEAKERS)


def _repeats(cells: list[Any]) -> bool:
    filled = [str(cell) for cell in cells if not is_empty(cell)]
    return len(set(filled)) <= MAX_DISTINCT_SHARE * len(filled)
