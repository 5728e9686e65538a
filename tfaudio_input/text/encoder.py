"""`TextEncoder`: text to ids and back, the same at conversion and at inference."""

import contextlib
import dataclasses
import functools
import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfaudio_input.errors import BadInputError, RecordsError, SettingsError
from tfaudio_input.settings import HParams
from tfaudio_input.text.arpabet import ARPABET, join_arpabet, split_arpabet
from tfaudio_input.text.cleaning import ENGLISH_CLEANERS, UnicodeForm, clean_characters, clean_words
from tfaudio_input.text.english import OTHER_LANGUAGE_REMEDY
from tfaudio_input.text.phonemes import check_language, to_phonemes
from tfaudio_input.text.saved import read_encoder, write_encoder
from tfaudio_input.text.symbols import BUILT_IN, END_ID, FIRST_TOKEN_ID, LEARNT, read_symbols, with_pad_and_end

Tokenizer = Callable[[str], Sequence[str] | Sequence[int]]

_MAX_ID = np.iinfo(np.int32).max
_STORED = ("symbols", "cleaner", "unicode_form", "phoneme_language", "needs_tokenizer")
_FLAGS = ("phones", "intersperse_blanks")  # Stored only where they are set, so that fingerprints stay.


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextEncoder:
    """Turns text into the ids that `inputs` holds, and back, in the same way at conversion and at inference.

    It cleans the text, cuts it into tokens and gives each its position in `symbols`. Id 0 pads, and id 1 ends a text.
    Get one from `TextEncoder.load`, `TextEncoder.build` or a dataset's `text_encoder()`.

    Attributes:
        symbols: The token of each id, so an embedding needs `len(symbols)` rows. Empty if the tokenizer returns ids of
            its own.
        cleaner, unicode_form, phoneme_language: The settings of those names.
        needs_tokenizer: Whether the text was encoded with a tokenizer of yours.
        tokenizer: That function, or None. It is never saved.
        phones: Whether a text is an aligner's phones, separated by spaces. It then gets no end id.
        intersperse_blanks: Whether `encode` puts a 0 before, between and after the ids, as VITS does.

    Example:
        >>> from tfaudio_input import TextEncoder
        >>> encoder = TextEncoder.load("records")
        >>> encoder.decode(encoder.encode("Dr. Lee has 2 cats."))
        'doctor lee has two cats.'
    """

    symbols: tuple[str, ...] = dataclasses.field(repr=False)
    cleaner: str
    unicode_form: UnicodeForm
    phoneme_language: str | None
    needs_tokenizer: bool
    tokenizer: Tokenizer | None = dataclasses.field(compare=False)
    phones: bool = False
    intersperse_blanks: bool = False

    @classmethod
    def build(cls, hp: HParams, texts: Iterable[str] = (), tokenizer: Tokenizer | None = None) -> Self:
        """The encoder that the text settings describe, without any records.

        Args:
            hp: The settings, of which `cleaner`, `unicode_form`, `symbols` and `phoneme_language` count.
            texts: Those to learn the symbols from. They are read only with `symbols="corpus"`, phonemes or a tokenizer.
            tokenizer: Your own function from text to tokens or ids.

        Example:
            >>> from tfaudio_input import HParams
            >>> TextEncoder.build(HParams(cleaner="basic", symbols="corpus"), ["Öl", "Lob"]).symbols[2:]
            ('b', 'l', 'o', 'ö')
        """
        if language := hp.phoneme_language:
            check_language(language)
            if hp.cleaner in ENGLISH_CLEANERS and language.partition("-")[0] != "en":
                raise SettingsError(
                    f"cleaner={hp.cleaner!r} would strip the accents and read the numbers in English, "
                    f"but phoneme_language={language!r}. Pass --cleaner=basic."
                )
        encoder = cls(
            symbols=(),
            cleaner=hp.cleaner,
            unicode_form=hp.unicode_form,
            phoneme_language=language or None,
            needs_tokenizer=tokenizer is not None,
            tokenizer=tokenizer,
        )
        if hp.symbols != LEARNT and hp.symbols not in BUILT_IN:
            symbols = read_symbols(hp.symbols, hp.unicode_form, for_tokenizer=encoder.needs_tokenizer)
        elif hp.symbols == LEARNT or language or encoder.needs_tokenizer:
            symbols = encoder._learn_symbols(texts)
        else:
            symbols = BUILT_IN[hp.symbols]
        return dataclasses.replace(encoder, symbols=symbols)

    @classmethod
    def of_phones(cls, symbols: Sequence[str]) -> Self:
        """The encoder of records that were made from alignments. `symbols` begin with padding and end."""
        settings: dict[str, Any] = {"cleaner": "none", "unicode_form": "NFC", "phoneme_language": None}
        return cls(symbols=tuple(symbols), **settings, needs_tokenizer=False, tokenizer=None, phones=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str], tokenizer: Tokenizer | None = None) -> Self:
        """The encoder of a records folder, of which only manifest.json is read, or of a file that `save` wrote.

        Args:
            path: A path or a URL.
            tokenizer: The one that the text was encoded with, if any. Decoding doesn't need it.

        Raises:
            RecordsError: There is no encoder at `path`, or it is damaged.

        Example:
            >>> len(TextEncoder.load("records").symbols)
            150
        """
        return cls.from_dict(read_encoder(path, tokenizer), tokenizer)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a small JSON file to `path`, to keep beside a model. `load` reads it.

        Example:
            >>> encoder.save("text.json")
            >>> TextEncoder.load("text.json") == encoder
            True
        """
        write_encoder(path, self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """JSON-ready settings and symbols. A tokenizer is code, and is never stored."""
        flags = {name: True for name in _FLAGS if getattr(self, name)}
        return {name: getattr(self, name) for name in _STORED} | {"symbols": list(self.symbols)} | flags

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], tokenizer: Tokenizer | None = None) -> Self:
        """The encoder that `to_dict` described. To encode, it needs the tokenizer that it was built with, if any."""
        try:
            stored = {name: data[name] for name in _STORED}
            symbols = stored.pop("symbols")
            if not isinstance(symbols, list) or not all(isinstance(symbol, str) for symbol in symbols):
                raise TypeError("symbols must be a list of strings")
            HParams(**{name: value for name, value in stored.items() if name != "needs_tokenizer"})
        except (KeyError, TypeError, SettingsError) as error:
            raise RecordsError(f"The stored text encoder is damaged ({error!r}). Convert the corpus again.") from None
        if tokenizer is not None and not stored["needs_tokenizer"]:
            raise SettingsError("This text was encoded without a tokenizer, so its ids would differ. Pass none.")
        stored |= {name: data.get(name) is True for name in _FLAGS}
        return cls(**stored, symbols=tuple(symbols), tokenizer=tokenizer)

    def encode(self, text: str | Sequence[str]) -> NDArray[np.int32]:
        """The ids of a text. Characters that are not among the symbols are dropped.

        Args:
            text: A string. Phones may be a list too.

        Returns:
            int32 [length], with the end id last. Phones and a tokenizer's own ids get none.

        Raises:
            BadInputError: Nothing is left to speak, most of the text would be dropped, or a phone is unknown.

        Example:
            >>> encoder.encode("Hi!").tolist()
            [36, 37, 55, 1]
        """
        return self.encode_counting(text)[0]

    def encode_counting(self, text: str | Sequence[str]) -> tuple[NDArray[np.int32], Counter[str]]:
        """What `encode` gives for `text`, and a `Counter` of the unknown characters or tokens that were dropped.

        Example:
            >>> ids, dropped = encoder.encode_counting("Hello ☃")
            >>> dict(dropped)
            {'☃': 1}
        """
        dropped: Counter[str] = Counter()
        ids = self._phone_ids(text) if self.phones else self._text_ids(cast(str, text), dropped)
        if not self.intersperse_blanks:
            return ids, dropped
        with_blanks = np.zeros(2 * len(ids) + 1, np.int32)
        with_blanks[1::2] = ids
        return with_blanks, dropped

    def unknown_tokens(self, text: str) -> list[str]:
        """The tokens of the cleaned text that are not among the symbols."""
        return [token for token in self._tokens(text, Counter()) if token not in self._id_of]

    def decode(self, ids: ArrayLike, *, ctc: bool = False) -> str:
        """The cleaned text of some ids, without padding and end. ARPAbet comes back in braces.

        Args:
            ids: One row of integers, [length].
            ctc: The ids are a CTC model's best for each frame, so a run of one id counts once. The blank is 0.

        Raises:
            BadInputError: `ids` is not one row of this encoder's ids.

        Example:
            >>> encoder.decode([36, 37, 55, 1, 0, 0]), encoder.decode([36, 36, 0, 37, 37], ctc=True)
            ('hi!', 'hi')
        """
        if not self.symbols:
            raise SettingsError("These ids are a tokenizer's own, so there are no symbols. Decode with the tokenizer.")
        row = np.asarray(ids)
        if row.ndim != 1 or (row.size and row.dtype.kind not in "iu"):
            raise BadInputError(f"decode takes one row of integer ids, not {row.dtype} of shape {row.shape}.")
        if (outside := row[(row < 0) | (row >= len(self.symbols))]).size:
            raise BadInputError(
                f"Id {outside[0]} is not one of this encoder's, which are 0 to {len(self.symbols) - 1}."
            )
        listed = [symbol_id for symbol_id, _ in itertools.groupby(row.tolist())] if ctc else row.tolist()
        tokens = [self.symbols[symbol_id] for symbol_id in listed if symbol_id >= FIRST_TOKEN_ID]
        if self.phones:
            return " ".join(tokens)
        return self._token_separator.join(tokens) if self.needs_tokenizer else join_arpabet(tokens)

    def _text_ids(self, text: str, dropped: Counter[str]) -> NDArray[np.int32]:
        tokens = self._tokens(text, dropped)
        if tokens and _are_ids(tokens) == bool(self.symbols):
            raise SettingsError(
                "The tokenizer must return either tokens for every text, or ids. With ids, name no file of symbols."
            )
        if _are_ids(tokens):
            return _checked_ids(tokens, text)
        id_of = self._id_of
        kept = [token for token in tokens if token in id_of]
        if len(kept) < len(tokens):
            dropped.update(token for token in tokens if token not in id_of)
        self._check_enough_is_left(text, kept, dropped)
        return np.array([*map(id_of.__getitem__, kept), END_ID], np.int32)

    def _phone_ids(self, text: str | Sequence[str]) -> NDArray[np.int32]:
        given = text.split() if isinstance(text, str) else text
        phones = [unicodedata.normalize(self.unicode_form, str(phone)) for phone in given]
        unknown = [phone for phone in phones if phone not in self._id_of]
        if unknown or not phones:
            problem = f"{unknown[0][:40]!r} is no known phone" if unknown else "The text is empty"
            raise BadInputError(
                f"{problem}. These records were made from alignments, so give the aligner's phones, "
                f"separated by spaces, such as: {' '.join(itertools.islice(self._id_of, 12))}"
            )
        return np.array([self._id_of[phone] for phone in phones], np.int32)

    def _learn_symbols(self, texts: Iterable[str]) -> tuple[str, ...]:
        seen: set[str] = set()
        for text in texts:
            with contextlib.suppress(BadInputError):  # Encoding it will reject it, with the reason.
                tokens = self._tokens(text, Counter())
                if _are_ids(tokens):
                    return ()
                seen.update(tokens)
        return with_pad_and_end(sorted(seen))

    def _tokens(self, text: str, dropped: Counter[str]) -> list[Any]:
        if not isinstance(text, str):
            raise BadInputError(f"Text must be a str, not {type(text).__name__}. Decode or convert it first.")
        text = clean_characters(text, self.cleaner, self.unicode_form, self._id_of, dropped)
        if self.needs_tokenizer:
            return self._users_tokens(self._as_spoken(text))
        tokens: list[str] = []
        for part in split_arpabet(text, dropped):
            if isinstance(part, list):
                tokens += part
            elif self._longest_symbol:
                tokens += self._longest_symbol.findall(self._as_spoken(part))
            else:
                tokens += self._as_spoken(part)
        return tokens

    def _as_spoken(self, text: str) -> str:
        text = clean_words(text, self.cleaner)
        if not self.phoneme_language:
            return text
        return unicodedata.normalize(self.unicode_form, to_phonemes(text, self.phoneme_language))

    def _users_tokens(self, text: str) -> list[Any]:
        if self.tokenizer is None:
            raise SettingsError(
                "This text was encoded with a tokenizer, and code is never stored. "
                "Pass the same one again: text_encoder(tokenizer=...)."
            )
        result = self.tokenizer(text)
        if isinstance(result, Iterable) and not isinstance(result, Mapping):
            tokens = list(result)
            if any(all(isinstance(token, kind) for token in tokens) for kind in (str, int | np.integer)):
                return tokens
        raise SettingsError(f"The tokenizer must return a list of strings or of integer ids, not {result!r:.80}.")

    def _check_enough_is_left(self, text: str, kept: list[str], dropped: Counter[str]) -> None:
        lost = sum(count for token, count in dropped.items() if _is_spoken(token))
        spoken = filter(_is_spoken, kept)
        if next(itertools.islice(spoken, max(lost - 1, 0), None), None):  # Counts no further than it must.
            return
        if not lost:
            raise BadInputError(f"The text {text[:60]!r} has nothing to speak. Correct it, or remove the utterance.")
        unknown = ", ".join(repr(token) for token, _ in dropped.most_common(8))
        remedy = OTHER_LANGUAGE_REMEDY if self.cleaner in ENGLISH_CLEANERS else ""
        raise BadInputError(
            f"Most of the text {text[:60]!r} is not among the symbols: {unknown}. "
            f"Convert with symbols that hold them, as --symbols={LEARNT} learns. {remedy}".rstrip()
        )

    @functools.cached_property
    def _id_of(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols) if index >= FIRST_TOKEN_ID}

    @functools.cached_property
    def _longest_symbol(self) -> re.Pattern[str] | None:
        """Matches the longest symbol, else one character. None if all symbols are single characters."""
        longer = sorted((s for s in self._id_of if len(s) > 1 and s not in ARPABET), key=len, reverse=True)
        return re.compile("|".join([*map(re.escape, longer), "."])) if longer else None

    @functools.cached_property
    def _token_separator(self) -> str:
        """Words and syllables are set apart, unless the tokenizer keeps the spaces itself."""
        return "" if any(" " in token for token in self._id_of) or all(len(t) == 1 for t in self._id_of) else " "


def _is_spoken(token: str) -> bool:
    return any(map(str.isalnum, token))


def _are_ids(tokens: list[Any]) -> bool:
    return bool(tokens) and not isinstance(tokens[0], str)


def _checked_ids(ids: list[int], text: str) -> NDArray[np.int32]:
    if min(ids) < 1 or max(ids) > _MAX_ID:
        raise SettingsError(
            f"The tokenizer gave ids from {min(ids)} to {max(ids)} for {text[:60]!r}. "
            f"Id 0 is padding, so shift them into 1 to {_MAX_ID}."
        )
    return np.array(ids, np.int32)
