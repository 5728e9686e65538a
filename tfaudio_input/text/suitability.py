"""Judges whether the cleaner and the symbols suit a corpus's texts, before any of them is encoded."""

import contextlib
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from tfaudio_input.errors import BadInputError
from tfaudio_input.settings import HParams
from tfaudio_input.text.arpabet import ARPABET, split_arpabet
from tfaudio_input.text.cleaning import ENGLISH_CLEANERS
from tfaudio_input.text.encoder import TextEncoder, Tokenizer
from tfaudio_input.text.english import is_other_script
from tfaudio_input.text.symbols import LEARNT

SAMPLED_TEXTS = 1000
SAMPLED_CHARACTERS = 300
# A corpus is stopped for half of its texts, or for a tenth if those are too many to be a few quotations.
MIN_SHARE, MIN_COUNT = 0.1, 10

# By how much another language must beat English, in the identifier's log-likelihood. Lists of names, places and drugs
# reach 0.2 a character, and sentences of other languages start near 1. The total takes about one whole sentence.
_MIN_LEAD_PER_CHARACTER, _MIN_TOTAL_LEAD = 0.6, 30
_MIN_PASSAGE_CHARACTERS = 30
_ENGLISH_CODES = ("en", "pcm")  # Nigerian Pidgin is spelt much like English.
# Frequent in English and rare in other languages, unlike "a", "in", "is", "no" and "was".
_ENGLISH_WORDS = re.compile(
    r"\b(?:the|and|that|with|you|your|this|these|they|their|there|them|she|his|him|it|its|have|has|been|were|from|"
    r"what|which|who|when|where|why|how|would|could|should|not|our|about|into|said|please)\b"
)
_DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_WORD = re.compile(r"[^\W_]+")
_IPA_LETTER = re.compile("[ɐ-ʯˈˌː]")
_TIMIT_PHONE = re.compile("[aiudn]x|axr|hv|e[lmn]|eng|[bdgptk]cl|sil|spn?|pau|epi")
_TONE_SYLLABLES = re.compile(r"(?=\w{3})(?:[b-df-hj-np-tw-z]{0,2}[aeiouüv]{1,3}(?:ng?|r)?[1-6])+")

_AS_WRITTEN = f"--cleaner=none --symbols={LEARNT}"
_AS_CHARACTERS = f"--cleaner=basic --symbols={LEARNT}"


def garbling(hp: HParams, texts: Iterable[str], tokenizer: Tokenizer | None = None) -> str | None:
    """Why the text settings would garble a corpus, with examples and the flags to use. None if they suit it.

    The corpus is judged as a whole, on a fixed sample: names, loan words and a few foreign lines in English pass.

    Args:
        hp: The settings, of which `cleaner`, `symbols` and `phoneme_language` count.
        texts: Every transcript of the corpus.
        tokenizer: The user's own, if any. Then only the cleaner is judged.

    Example:
        >>> garbling(HParams(), ["Zoë is at the café."]) is None
        True
        >>> "--cleaner=basic" in garbling(HParams(), ["Der Lappen liegt auf dem Eisschrank."])
        True
    """
    sample = _sample(texts)
    if not sample:
        return None
    # `TextEncoder.build` refuses an English cleaner with another language's phonemes, in words of its own.
    if hp.cleaner in ENGLISH_CLEANERS and (hp.phoneme_language or "en").startswith("en"):
        for kind, flags, find in _NOT_ENGLISH:
            if _is_too_many(found := find(sample), sample):
                return _message(found, sample, f"are {kind}, which cleaner={hp.cleaner} would garble", f"Pass {flags}.")
    if hp.symbols == LEARNT or hp.phoneme_language or tokenizer:
        return None
    return _missing_symbols(hp, sample)


def _sample(texts: Iterable[str]) -> Counter[str]:
    """Texts, and how often each was drawn. A draw at even steps could miss one of two languages that alternate."""
    drawn = [text for text in texts if isinstance(text, str) and text]
    if len(drawn) > SAMPLED_TEXTS:
        drawn = random.Random(0).sample(drawn, SAMPLED_TEXTS)
    return Counter(unicodedata.normalize("NFC", text[:SAMPLED_CHARACTERS]) for text in drawn)


def _is_too_many(found: list[str], sample: Counter[str]) -> bool:
    count = sum(sample[text] for text in found)
    share = count / sample.total()
    return share >= 0.5 or (share >= MIN_SHARE and count >= MIN_COUNT)


def _message(found: list[str], sample: Counter[str], fault: str, remedy: str) -> str:
    share = sum(sample[text] for text in found) / sample.total()
    examples = ", ".join(repr(text[:60]) for text in found[:3])
    return f"About {share:.0%} of the texts {fault}: {examples}. {remedy}"


def _missing_symbols(hp: HParams, sample: Counter[str]) -> str | None:
    encoder = TextEncoder.build(hp)
    lost: dict[str, list[str]] = {}
    for text in sample:
        with contextlib.suppress(BadInputError):  # Encoding it will reject it, with the reason.
            # A lost digit is most often a number, which is counted. In these notations it is part of the word.
            digits_count = _has_tone_digits(text) or _is_bare_arpabet(text)
            unknown = encoder.unknown_tokens(text)
            if letters := [token for token in unknown if _is_letter(token) or (digits_count and token.isdigit())]:
                lost[text] = letters
    if not _is_too_many(list(lost), sample):
        return None
    commonest = Counter(letter for letters in lost.values() for letter in letters).most_common(8)
    fault = f"would lose letters that symbols={hp.symbols} lacks ({' '.join(letter for letter, _ in commonest)})"
    return _message(list(lost), sample, fault, f"Pass --symbols={LEARNT}, or a file of symbols that holds them.")


def _is_letter(token: str) -> bool:
    return unicodedata.category(token[0])[0] in "LM"


def _outside_braces(text: str) -> str:
    return " ".join(part for part in split_arpabet(text, Counter()) if isinstance(part, str))


def _words(text: str) -> list[str]:
    return _WORD.findall(_outside_braces(text).lower())


def _is_ipa(text: str) -> bool:
    letters = _IPA_LETTER.findall(text)
    is_spelling = set(letters) <= set("əɛɔɓɗɣ") and text != text.lower()  # Azerbaijani and African alphabets.
    return bool(letters) and not is_spelling and 10 * len(letters) >= sum(map(str.isalpha, text))


def _has_tone_digits(text: str) -> bool:
    words = _words(text)
    return 2 * sum(bool(_TONE_SYLLABLES.fullmatch(word)) for word in words) > len(words)


def _is_bare_arpabet(text: str) -> bool:
    words = _words(text)
    phonemes = [word for word in words if f"@{word.upper()}" in ARPABET or _TIMIT_PHONE.fullmatch(word)]
    # Spelt letters (B, D, F) and hesitations (uh, er) are phonemes too, but a word has both kinds.
    kinds = {"vowel" if phoneme[0] in "aeiou" else "consonant" for phoneme in phonemes}
    return len(kinds) == 2 and 3 * len(phonemes) >= 2 * len(words)


def _in_other_languages(sample: Counter[str]) -> list[str]:
    doubtful = _not_plainly_english(sample)
    if not _is_too_many(doubtful, sample):
        return []
    found, total_lead = [], 0.0
    for texts in _passages(doubtful):
        passage = " ".join(dict.fromkeys(word for text in texts for word in _words(text) if word.isalpha()))
        lead = _lead_over_english(passage) if passage else 0
        if lead > _MIN_LEAD_PER_CHARACTER * len(passage):
            found += texts
            total_lead += lead
    return found if total_lead >= _MIN_TOTAL_LEAD else []


def _not_plainly_english(texts: Iterable[str]) -> list[str]:
    """Those with few of `_ENGLISH_WORDS`, unless most of their words are digits' names or occur in texts with many.

    That leaves too few of an English corpus to need the identifier, whose model takes half a second and 100 MB.
    """
    doubtful: dict[str, list[str]] = {}
    english = set(_DIGIT_NAMES)
    for text in texts:
        words = _words(text)
        if 8 * len(_ENGLISH_WORDS.findall(" ".join(words))) >= len(words):
            english.update(words)
        else:
            doubtful[text] = words
    return [text for text, words in doubtful.items() if 3 * sum(word in english for word in words) < 2 * len(words)]


def _passages(texts: list[str]) -> Iterator[list[str]]:
    """Each long text alone, and short ones in groups: one word says little about its language."""
    group: list[str] = []
    for text in texts:
        if len(text) >= _MIN_PASSAGE_CHARACTERS:
            yield [text]
            continue
        group.append(text)
        if sum(map(len, group)) >= 2 * _MIN_PASSAGE_CHARACTERS:
            yield group
            group = []
    if group:
        yield group


def _lead_over_english(passage: str) -> float:
    import py3langid  # Most corpora have no use for it.

    scores = dict(py3langid.rank(passage))
    return max(scores.values()) - max(scores[code] for code in _ENGLISH_CODES)


def _each(test: Callable[[str], bool]) -> Callable[[Counter[str]], list[str]]:
    return lambda sample: list(filter(test, sample))


# What the texts are, the flags that suit them, and what finds them. The most particular come first.
_NOT_ENGLISH = (
    ("IPA", _AS_WRITTEN, _each(_is_ipa)),
    ("in a script other than Latin", _AS_CHARACTERS, _each(is_other_script)),
    ("ARPAbet without braces", f"{_AS_WRITTEN}, or write {{HH AH0 L OW1}}", _each(_is_bare_arpabet)),
    ("syllables with tone digits", _AS_WRITTEN, _each(_has_tone_digits)),
    ("not spelt like English", _AS_CHARACTERS, _in_other_languages),
)
