"""Gives `write_records` one text encoder for all examples: that of the records they were copied from, or a new one."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tfaudio_input.conversion.append_fields import stored_encoder, with_symbols_of
from tfaudio_input.conversion.copies import Copy
from tfaudio_input.conversion.record import Record
from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.records.manifest import Manifest
from tfaudio_input.records.origin import SourceFolder
from tfaudio_input.records.schema import DURATIONS, INPUTS
from tfaudio_input.records.token_ids import check_same_ids, check_tokenizer, probe_tokenizer, refuse_different_ids
from tfaudio_input.settings import HParams
from tfaudio_input.text import TextEncoder, Tokenizer, garbling

TEXTS_JUDGED_EARLY = 1000  # So that unsuitable settings show before all is written.
_ENCODED, _GIVEN = "the examples with only text", "the examples with ids of your own"


class ExampleText:
    """`put_inputs` for each example, then put `facts` in the manifest."""

    def __init__(self, examples: Iterable[Mapping[str, Any]], hp: HParams, tokenizer: Tokenizer | None) -> None:
        self._examples, self._hp, self._tokenizer = examples, hp, tokenizer
        self._encoder: TextEncoder | None = None
        self._may_grow = False
        self._encoded: list[str] = []
        self._makers: dict[str, Manifest] = {}  # All that ids came from, and what each says of them.

    def continue_from(self, url: str, manifest: Manifest) -> None:
        """Keeps the ids of the records that are added to. Symbols that were learnt grow at the end."""
        if INPUTS in manifest.schema:
            self._makers[url] = manifest
            self._encoder = stored_encoder(url, manifest, self._tokenizer)
            self._may_grow = self._encoder is not None

    def put_inputs(self, record: Record, copy: Copy) -> Mapping[str, int]:
        """Encodes the text of a record that has no `inputs`. Returns the count of each unknown symbol."""
        text = _text_of(copy.example)
        if INPUTS in record.fields:
            origin = copy.origin_of(INPUTS)
            if origin and copy.is_as_stored(INPUTS):
                self._take_encoder(origin.source)
                if self._encoder and self._encoder.phones:  # They come from an aligner, whatever the text says.
                    _put_durations(record, copy)
                elif text and origin.has("text") and not origin.holds("text", text) and copy.is_unchanged(INPUTS):
                    self._check_inputs_fit(text, copy, origin.source)
            elif _GIVEN not in self._makers:
                self._makers[_GIVEN] = Manifest()
            return {}
        if not text or copy.keeps_text_unencoded:
            return {}
        if self._encoder and self._encoder.phones:
            raise BadInputError("The other examples' inputs are aligned phones, but it has only text. Give it inputs.")
        if self._encoder is None:
            self._encoder = TextEncoder.build(self._hp, self._texts(), self._tokenizer)
            self._makers[_ENCODED] = Manifest(text_encoder=self._encoder.to_dict())
        if self._may_grow:
            self._encoder = with_symbols_of([text], self._encoder, self._hp)
        self._encoded.append(text)
        if len(self._encoded) == TEXTS_JUDGED_EARLY:
            self._check_settings_suit()
        ids, unknown = self._encoder.encode_counting(text)
        record.put(INPUTS, ids)
        return unknown

    def facts(self) -> dict[str, Any]:
        if self._encoder is None:
            check_same_ids(self._makers)
            return {}
        self._check_settings_suit()
        encoder = self._encoder.to_dict()
        if _ENCODED in self._makers:
            self._makers[_ENCODED] = Manifest(text_encoder=encoder, tokenizer_probes=probe_tokenizer(self._encoder))
        check_same_ids(self._makers)
        probes = [manifest.tokenizer_probes for manifest in self._makers.values() if manifest.text_encoder]
        return {"text_encoder": encoder, "tokenizer_probes": probes[0] if all(probes) else {}}

    def _check_settings_suit(self) -> None:
        if problem := garbling(self._hp, self._encoded, self._tokenizer):
            raise SettingsError(problem)

    def _take_encoder(self, source: SourceFolder) -> None:
        if self._makers.get(source.url) == source.manifest:
            return
        if source.url in self._makers:  # It was rewritten while it was read.
            refuse_different_ids({f"{source.url}, as it was,": self._makers[source.url], source.url: source.manifest})
        self._makers[source.url] = source.manifest
        refuse_different_ids(self._makers)
        if source.manifest.text_encoder:
            encoder = TextEncoder.from_dict(source.manifest.text_encoder, self._tokenizer)
            if self._tokenizer:
                check_tokenizer(source.url, source.manifest, self._tokenizer)
            self._encoder = self._encoder or encoder

    def _check_inputs_fit(self, new_text: str, copy: Copy, source: SourceFolder) -> None:
        if self._encoder is None or not source.manifest.text_encoder:
            return
        with contextlib.suppress(BadInputError, SettingsError):
            if np.array_equal(self._encoder.encode(new_text), copy.example[INPUTS]):
                return
        raise SettingsError(
            f"The text of {copy.example['uid']!r} was changed, but its inputs are still those in {source.url}. "
            "Give `inputs` as None to have the new text encoded."
        )

    def _texts(self) -> Iterator[str]:
        """Runs only if the symbols must be learnt."""
        if not isinstance(self._examples, Collection):
            raise SettingsError("Learning symbols takes two passes. Give the examples as a list, or set symbols=FILE.")
        for example in self._examples:
            if (text := _text_of(example)) and not Copy(example).keeps_text_unencoded:
                yield text


def _put_durations(record: Record, copy: Copy) -> None:
    """An aligner's durations are held to the phones and frames beside them, unlike a field of the user's."""
    if DURATIONS in record.fields:
        record.put_durations(copy.example[DURATIONS])


def _text_of(example: Mapping[str, Any]) -> str:
    text = example.get("text")
    return text.decode(errors="replace") if isinstance(text, bytes) else str(text or "")
