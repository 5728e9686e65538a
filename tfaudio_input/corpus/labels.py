"""The words that are labels, and the order of soft labels' classes, which are the same for every corpus."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

SOFT_LABEL_TOLERANCE = 0.05  # How far from 1 a sum may be, as when the values were rounded.
SOFT_EMOTION = "soft_emo_labels"
SOFT_AROUSAL = "soft_arousal_labels"
SOFT_VALENCE = "soft_valance_labels"  # The spelling of existing records.

CLASSIC_CLASSES = {
    SOFT_EMOTION: ("neutral", "angry", "happy", "sad"),
    SOFT_AROUSAL: ("low", "high"),
    SOFT_VALENCE: ("negative", "positive"),
}

_SYNONYMS = {
    "neutral": "neu neutrality 中立",
    "angry": "ang anger 生气",
    "happy": "hap happiness joy joyful 快乐",
    "sad": "sadness 伤心",
    "fear": "fea fearful afraid scared",
    "disgust": "dis disgusted",
    "surprise": "sur surprised pleasant_surprise pleasant_surprised 惊喜",
    "calm": "calmness",
    "bored": "boredom",
    "excited": "exc excitement",
    "frustrated": "fru frustration",
    "contempt": "contemptuous",
    "amused": "amusement",
    "anxious": "anxiety",
    "sleepy": "sleepiness",
    "other": "oth",
}
_EMOTIONS = {word: name for name, words in _SYNONYMS.items() for word in (name, *words.split())}
_LANGUAGES = frozenset("ar cs de en es fr hi it ja jp ko kr nl pl pt ru sv th tr uk vi yue zh".split())  # noqa: SIM905
_GENDERS = frozenset(("f", "m", "female", "male"))


def canonical_emotion(name: str) -> str:
    """The one name that an emotion has in every corpus: "Anger" is "angry". Unknown words are kept, lower-cased."""
    name = name.strip().lower()
    return _EMOTIONS.get(unicodedata.normalize("NFKC", name).rstrip(".").replace(" ", "_"), name)


def is_emotion(name: str) -> bool:
    return canonical_emotion(name) in _SYNONYMS


def is_language(name: str) -> bool:
    """Whether this is the code of a common language, such as "EN" or "pt-BR"."""
    code = re.fullmatch(r"([a-z]+)(?:[-_][a-z]{2})?", name.lower())
    return code is not None and code[1] in _LANGUAGES


def is_gender(name: str) -> bool:
    return name.lower() in _GENDERS


def ordered_classes(field_name: str, names: Iterable[str]) -> list[str]:
    """The distinct names: the field's classic classes first, then numbers by value, then the rest alphabetically."""
    classic = CLASSIC_CLASSES.get(field_name, ())

    def rank(name: str) -> tuple[int, int, str, str]:
        if name in classic:
            return 0, classic.index(name), "", name
        if name.isdecimal():
            digits = name.lstrip("0")
            return 1, len(digits), digits, name
        return 2, 0, name.lower(), name

    return sorted(set(names), key=rank)


def shares(votes: Mapping[str, float]) -> dict[str, float]:
    """Votes or weights, scaled to sum to 1."""
    total = sum(votes.values())
    return {name: count / total for name, count in votes.items()}
