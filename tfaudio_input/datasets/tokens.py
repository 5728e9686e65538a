"""Where recognition's tokens come from: the stored ids, or the stored text and a tokenizer."""

import contextlib
import dataclasses
import itertools
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from typing import Any

import numpy as np
from tqdm import tqdm

from tfaudio_input.batch.agreement import contradiction
from tfaudio_input.datasets.cache import cached_arrays
from tfaudio_input.datasets.token_table import TokenTable
from tfaudio_input.delivery.graph.nodes import Node
from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import INPUTS
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams
from tfaudio_input.text import TextEncoder, garbling
from tfaudio_input.text.symbols import FIRST_TOKEN_ID, LEARNT, PAD_ID, with_pad_and_end
from tfaudio_input.text.tokenizers import OwnTokenizer, own_tokenizer

TEXT = "text"
MIN_CACHED_RECORDS = 2000  # Fewer are tokenised in a moment.
_RECORDS_AT_ONCE = 2048
_SAMPLED_TEXTS = 64
_MAX_ID = np.iinfo(np.int32).max - 1
_log = logging.getLogger("tfaudio_input")
_Part = tuple[np.ndarray, np.ndarray]  # The ids and the lengths of consecutive records.


@dataclasses.dataclass(frozen=True)
class Tokens:
    """The tokens of all records, and what they stand for.

    Attributes:
        unknown: How often each character was dropped, or the tokenizer gave its unknown token.
        encoder, tokenizer: What turns the ids into text. Neither is known for stored ids of the user's own.
        is_stored: Whether they are the records' `inputs`.
    """

    table: TokenTable
    unknown: dict[str, int]
    encoder: TextEncoder | None = None
    tokenizer: OwnTokenizer | None = None
    is_stored: bool = False

    def vocabulary_size(self) -> int:
        if self.encoder:
            return len(self.encoder.symbols)
        return max(int(self.table.ids.max()) + 1, (self.tokenizer and self.tokenizer.size) or 0)

    def blank_id(self, given_pad_id: int | None) -> int:
        """An id that no text has: one that is set aside for padding, or else the one after the vocabulary."""
        if self.encoder:
            return PAD_ID
        size = self.vocabulary_size()
        own = self.tokenizer.pad_id if self.tokenizer and self.tokenizer.size else PAD_ID
        free = (each for each in (given_pad_id, own) if each is not None and 0 <= each < size)
        return next((each for each in free if not self.table.count(each)), size)

    def graph_key(self, store: Store) -> Node:
        """Each row's tokens, for streaming. Those that the records don't hold travel in the graph."""
        from tfaudio_input.delivery.graph.keys import carried_tokens, stored_tokens

        if self.is_stored:
            return stored_tokens(store, FIRST_TOKEN_ID if self.encoder else 0, _joined_symbols(store)[1])
        return carried_tokens(self.table.bytes_of, self.table.ids.dtype)


def tokens_of(store: Store, hp: HParams, tokenizer: Any) -> Tokens:
    if tokenizer is not None:
        tokens = _tokenised(store, own_tokenizer(tokenizer))
    elif (cause := _why_not_stored(store, hp)) is None:
        tokens = _stored(store)
    else:
        tokens = _encoded(store, hp)
        _log.warning("%s: the text is encoded anew, so save data.text_encoder() with your model. %s", store.url, cause)
    if not tokens.table.ids.size:
        raise SettingsError(f"No text in {store.url} gives any token. Check the transcripts and the tokenizer.")
    if tokens.unknown:
        commonest = ", ".join(f"{count:,} × {token!r}" for token, count in Counter(tokens.unknown).most_common(8))
        # Conversion has reported those of stored ids.
        level = logging.INFO if tokens.is_stored else logging.WARNING
        _log.log(level, "%s: the text has characters that the vocabulary lacks: %s.", store.url, commonest)
    return tokens


def _why_not_stored(store: Store, hp: HParams) -> str | None:
    if INPUTS not in store.schema:
        return "The records hold no ids."
    if TEXT not in store.schema:
        if problem := contradiction(store.folders, hp, hp.to_dict("text")):
            raise SettingsError(str(problem))
        return None
    if any(folder.manifest.holds_phones for folder in store.folders):
        return "The stored ids are an aligner's phones."
    if (store.has(TEXT) & ~store.has(INPUTS)).any():
        return "Some records have text but no ids."
    problem = contradiction(store.folders, hp, hp.to_dict("text"))
    return problem.cause if problem else None


def _stored(store: Store) -> Tokens:
    encoder, new_ids = _joined_symbols(store)

    def parts() -> Iterator[_Part]:
        reader = Reader(store)
        for rows in _runs(store):
            lengths = store.lengths(INPUTS, rows)
            stored = np.empty((len(rows), max(int(lengths.max()), 1)), np.int32)
            reader.read_into(rows, {INPUTS: (stored.reshape(-1).view(np.uint8).data, stored.strides[0])})
            is_token = np.arange(stored.shape[1]) < lengths[:, None]
            if encoder:
                is_token &= stored >= FIRST_TOKEN_ID  # CTC has no use for the end symbol.
            ids, lengths = stored[is_token], is_token.sum(axis=1)
            folders = store.folder_of[rows].repeat(lengths)
            if ids.min(initial=0) < 0 or (new_ids is not None and ids.max(initial=0) >= new_ids.shape[1]):
                raise SettingsError(f"{store.url} has `inputs` from {ids.min()} to {ids.max()}, not all of them ids.")
            yield ids if new_ids is None else new_ids[folders, ids], lengths

    table, _ = _table(store, [INPUTS, encoder and encoder.symbols], lambda: (TokenTable.joined(parts()), None))
    unknown = sum((Counter(folder.manifest.unknown_symbols) for folder in store.folders), Counter[str]())
    return Tokens(table, dict(unknown), encoder, is_stored=True)


def _joined_symbols(store: Store) -> tuple[TextEncoder | None, np.ndarray | None]:
    """The encoder of all folders, and [folders, ids] what each folder's ids become. Later folders' symbols go last."""
    described = {n: f.manifest.text_encoder for n, f in enumerate(store.folders) if INPUTS in f.manifest.schema}
    encoders = {n: TextEncoder.from_dict(each) for n, each in described.items() if each and each["symbols"]}
    if len(encoders) < len(described) or len({(e.needs_tokenizer, e.phones) for e in encoders.values()}) > 1:
        store.check_same_symbols()
        return None, None
    first = next(iter(encoders.values()))
    tokens = dict.fromkeys(symbol for each in encoders.values() for symbol in each.symbols[FIRST_TOKEN_ID:])
    id_of = {symbol: number for number, symbol in enumerate(tokens, FIRST_TOKEN_ID)}
    new_ids = np.zeros((len(store.folders), max(len(each.symbols) for each in encoders.values())), np.int32)
    for number, each in encoders.items():
        joined_ids = [id_of[symbol] for symbol in each.symbols[FIRST_TOKEN_ID:]]
        new_ids[number, FIRST_TOKEN_ID : len(each.symbols)] = joined_ids
    return dataclasses.replace(first, symbols=with_pad_and_end(tokens)), new_ids


def _encoded(store: Store, hp: HParams) -> Tokens:
    _check_has_text(store)

    def compute() -> tuple[TokenTable, Any]:
        texts = [_texts(store, rows) for rows in _runs(store)]
        if problem := garbling(hp, itertools.chain(*texts)):
            raise SettingsError(problem)
        encoder, unknown = TextEncoder.build(hp, set(itertools.chain(*texts))), Counter[str]()

        def encode(text: str) -> np.ndarray:
            with contextlib.suppress(BadInputError):  # Its record is dropped and counted.
                ids, dropped = encoder.encode_counting(text)
                unknown.update(dropped)
                return ids[:-1]
            return np.empty(0, np.int32)

        runs = (list(map(encode, each)) for each in tqdm(texts, "Encoding", disable=None, leave=False))
        table = TokenTable.joined((np.concatenate(run), np.array(list(map(len, run)))) for run in runs)
        return table, {"encoder": encoder.to_dict(), "unknown": unknown}

    symbols = None if hp.symbols == LEARNT else TextEncoder.build(hp).symbols  # A file may have been edited.
    table, notes = _table(store, [hp.to_dict("text"), symbols], compute)
    return Tokens(table, notes["unknown"], TextEncoder.from_dict(notes["encoder"]))


def _tokenised(store: Store, tokenizer: OwnTokenizer) -> Tokens:
    _check_has_text(store)

    def part(rows: np.ndarray) -> _Part:
        texts = _texts(store, rows)
        has_text = np.array([bool(text.strip()) for text in texts])
        lengths = np.zeros(len(rows), np.int64)
        if not has_text.any():
            return lengths[:0], lengths
        ids, lengths[has_text] = _ids_of(list(itertools.compress(texts, has_text)), tokenizer)
        return ids, lengths

    key = None
    if len(store) >= MIN_CACHED_RECORDS and (definition := tokenizer.definition()):
        with_text = np.flatnonzero(store.has(TEXT))
        sample = part(with_text[:: max(len(with_text) // _SAMPLED_TEXTS, 1)])[0]
        # Options such as add_bos are no part of a definition, but show in any text.
        key = [definition, sample.tolist()]
    table, _ = _table(store, key, lambda: (TokenTable.joined(map(part, _runs(store))), None))
    count = 0 if tokenizer.unknown_id is None else table.count(tokenizer.unknown_id)
    return Tokens(table, {"<unk>": count} if count else {}, tokenizer=tokenizer)


def _ids_of(texts: list[str], tokenizer: OwnTokenizer) -> _Part:
    """Refuses what are no ids, and names the first text that gives such."""
    try:
        rows: Sequence[Any] = tokenizer.encode(texts)
        ids = np.array(list(itertools.chain.from_iterable(rows)))
        if not ids.size or (ids.dtype.kind in "iu" and ids.ndim == 1 and 0 <= ids.min() <= ids.max() <= _MAX_ID):
            return ids.astype(np.int64), np.array(list(map(len, rows)))
        problem, cause = f"gave {rows[0]!r:.80}", None
    except Exception as error:  # The user's code may fail in any way.
        problem, cause = f"failed with {error!r:.200}", error
    if len(texts) > 1:
        table = TokenTable.joined(_ids_of([text], tokenizer) for text in texts)
        return table.ids, table.lengths
    raise SettingsError(
        f"The tokenizer {problem} for the text {texts[0][:80]!r}. It must give a list of ids from 0 up for every text."
    ) from cause


def _table(store: Store, key: Any, compute: Callable[[], tuple[TokenTable, Any]]) -> tuple[TokenTable, Any]:
    """A table and JSON-ready notes. With a `key` for all that they depend on beside the records, they are cached."""
    if key is None or len(store) < MIN_CACHED_RECORDS:
        return compute()

    def as_arrays() -> dict[str, np.ndarray]:
        table, notes = compute()
        return {"ids": table.ids, "lengths": table.lengths, "notes": np.array(json.dumps(notes))}

    arrays = cached_arrays("tokens", [metadata.version("tfaudio_input"), store.fingerprint, key], as_arrays)
    return TokenTable(arrays["ids"], arrays["lengths"]), json.loads(arrays["notes"].item())


def _check_has_text(store: Store) -> None:
    if TEXT not in store.schema:
        raise SettingsError(f"{store.url} holds no text. Convert a corpus with transcripts, into a new folder.")


def _runs(store: Store) -> Iterator[np.ndarray]:
    with tqdm(desc="Tokens", total=len(store), unit=" records", disable=None, leave=False, delay=1) as progress:
        for first in range(0, len(store), _RECORDS_AT_ONCE):
            rows = np.arange(first, min(first + _RECORDS_AT_ONCE, len(store)))
            yield rows
            progress.update(len(rows))


def _texts(store: Store, rows: np.ndarray) -> list[str]:
    return [text.decode() if text else "" for text in Reader(store).values(rows, [TEXT])[TEXT]]
