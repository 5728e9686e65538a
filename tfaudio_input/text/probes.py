"""Recognises a tokenizer, whose code is never stored, by the ids that it gives for a few texts."""

from collections.abc import Callable, Iterable
from typing import Any

from tfaudio_input.errors import SettingsError

Probes = dict[str, list[int]]  # Text to a tokenizer's ids for it.


def check_probes(url: str, probes: Probes, tokenizer: Callable[[str], Any]) -> None:
    """Refuses a tokenizer that is not the one whose ids the records at `url` hold."""
    if difference := probes_difference(ids_by_text(tokenizer, probes), probes):
        raise SettingsError(f"This is not the tokenizer that {url} was made with: {difference}. Pass that one.")


def probes_difference(first: Probes, second: Probes) -> str | None:
    for text in first:
        if text in second and first[text] != second[text]:
            return f"{text!r} gives {first[text] or 'no ids'} with one and {second[text] or 'no ids'} with the other"
    return None


def ids_by_text(tokenizer: Callable[[str], Any], texts: Iterable[str]) -> Probes:
    probes = {}
    for text in texts:
        try:
            probes[text] = [int(number) for number in tokenizer(text)]
        except Exception:  # The user's code may fail in any way on a text outside its vocabulary.
            probes[text] = []
    return probes
