"""Finds the symbols that stored records dropped from their text. The manifest has only their sum."""

import contextlib
import dataclasses
from collections import Counter

import numpy as np

from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import INPUTS
from tfaudio_input.records.store import Store
from tfaudio_input.text import TextEncoder, Tokenizer


def unknown_symbols_of(store: Store, rows: np.ndarray, tokenizer: Tokenizer | None) -> Counter[str]:
    """How often each symbol was dropped from these rows of a folder, by encoding their text again."""
    manifest, unknown = store.folders[0].manifest, Counter[str]()
    if not (manifest.unknown_symbols and manifest.text_encoder and {"text", INPUTS} <= store.schema.keys()):
        return unknown
    encoder = TextEncoder.from_dict(manifest.text_encoder, tokenizer)
    stored = Reader(store).values(rows, ["text", INPUTS])
    for text, ids in zip(stored["text"], stored[INPUTS], strict=True):
        if text and ids is not None:
            unknown += _dropped(encoder, text.decode(errors="replace"), ids)
    return unknown


def _dropped(encoder: TextEncoder, text: str, ids: np.ndarray) -> Counter[str]:
    """Nothing if the ids were not made from the text, as the user's own weren't."""
    # Symbols grow at their end, so those past the record's highest id may have come after it was written.
    earlier = dataclasses.replace(encoder, symbols=encoder.symbols[: int(ids.max(initial=0)) + 1])
    for candidate in (encoder, earlier):
        with contextlib.suppress(BadInputError, SettingsError):
            encoded, dropped = candidate.encode_counting(text)
            if np.array_equal(encoded, ids):
                return dropped
    return Counter()
