"""Symbol sets: built in, learnt, or read from a file. A symbol's id is its position."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase, digits

from tfaudio_input.errors import CorpusError, SettingsError, suggest
from tfaudio_input.text.arpabet import ARPABET
from tfaudio_input.text.cleaning import UnicodeForm
from tfaudio_input.textfile import read_text

PAD_ID, END_ID, FIRST_TOKEN_ID = 0, 1, 2
LEARNT = "corpus"
BUILT_IN = {
    "emotion_tts": ("_", "~", '"', *ascii_uppercase, *ascii_lowercase, *"!'(),-.:;? ", *sorted(ARPABET)),
    "tacotron2": ("_", "~", *ascii_uppercase, *ascii_lowercase, *"!'\"(),-.:;? "),
    "latin": (
        *("_", "~", *ascii_lowercase, *digits, *"!'\"(),-.:;? ", *"¡¿«»‘’“”„–—…"),
        *filter(str.islower, map(chr, range(0xDF, 0x180))),  # The small letters of Latin-1 and Latin Extended-A.
        *"șț",
    ),
}

_PAD, _END = "<pad>", "<end>"
_WORD = re.compile(r"[A-Za-z]{5}")


def with_pad_and_end(tokens: Iterable[str]) -> tuple[str, ...]:
    """Puts padding and end first. They are called `_` and `~`, unless those are real tokens."""
    real = [token for token in tokens if token not in (_PAD, _END)]
    return (_PAD if "_" in real else "_", _END if "~" in real else "~", *real)


def read_symbols(path: str, unicode_form: UnicodeForm, *, for_tokenizer: bool) -> tuple[str, ...]:
    """The symbols of a file with one per line, in its order. Only a tokenizer's symbols may be whole words."""
    if not Path(path).is_file():
        raise SettingsError(f"symbols={path!r} is not a symbol set or a file. {suggest(path, [*BUILT_IN, LEARNT])}")
    try:
        lines = read_text(path).splitlines()
    except CorpusError as error:
        raise SettingsError(f"{path}: can't be read as text. Save it as UTF-8, one symbol per line.") from error

    line_of: dict[str, int] = {}
    for number, line in enumerate(lines, start=1):
        symbol = _symbol_on(unicodedata.normalize(unicode_form, line))
        if symbol in line_of and symbol != " ":
            raise SettingsError(f"{path}, line {number}: {symbol!r} is on line {line_of[symbol]} too. Remove one.")
        if len(symbol.split()) > 1 or (not for_tokenizer and _WORD.match(symbol)):
            raise SettingsError(
                f"{path}, line {number}: {symbol[:40]!r} is not one symbol. Remove headings and other columns."
            )
        if symbol:
            line_of.setdefault(symbol, number)

    tokens = list(line_of)
    for names in (("_", _PAD), ("~", _END)):  # A file that lists these first keeps its ids.
        if tokens and tokens[0] in names:
            del tokens[0]
    if not "".join(tokens).strip():
        raise SettingsError(f"{path} lists no symbols. Write one per line, or pass --symbols={LEARNT}.")
    if " " not in tokens and not for_tokenizer:  # Editors strip it, and words would run together.
        tokens.append(" ")
    return with_pad_and_end(tokens)


def _symbol_on(line: str) -> str:
    symbol = line.strip()
    if set(line) == {" "} or symbol == "<space>":
        return " "
    if len(symbol) > 2 and symbol[0] == symbol[-1] == '"':  # How a spreadsheet saves a comma or a quote.
        return symbol[1:-1].replace('""', '"')
    return symbol
