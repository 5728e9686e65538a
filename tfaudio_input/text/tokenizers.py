"""One interface to the tokenizers that users bring. None of their libraries is imported here."""

import copy
import pickle
from collections.abc import Sequence
from typing import Any

import xxhash

from tfaudio_input.errors import SettingsError


class OwnTokenizer:
    """A function from a text to its ids. Subclasses know more about their library's tokenizers.

    Attributes:
        size: The number of ids.
        pad_id, unknown_id: Those of its own padding and unknown tokens.
    """

    size: int | None = None
    pad_id: int | None = None
    unknown_id: int | None = None

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def __getstate__(self) -> dict[str, Any]:
        is_function = type(self) is OwnTokenizer  # It may be a lambda, and has done its work.
        return {"_tokenizer": None} if is_function else vars(self)

    def encode(self, texts: list[str]) -> list[Sequence[int]]:
        return list(map(self._tokenizer, texts))

    def decode(self, ids: list[int]) -> str:
        raise SettingsError("The tokenizer is a function, so only you can turn its ids into text. Do so yourself.")

    def definition(self) -> str | None:
        """A hash of what its ids depend on, or None if that is code."""
        return None


class _SentencePiece(OwnTokenizer):
    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self.size, self.unknown_id = tokenizer.get_piece_size(), tokenizer.unk_id()
        self.pad_id = tokenizer.pad_id() if tokenizer.pad_id() >= 0 else None

    def encode(self, texts: list[str]) -> list[Sequence[int]]:
        return self._tokenizer.encode(texts, out_type=int)

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids)

    def definition(self) -> str:
        return xxhash.xxh3_64_hexdigest(self._tokenizer.serialized_model_proto())


class _TokenizersBase(OwnTokenizer):
    """What all versions of `tokenizers` share. `model` names the unknown token, where it can be reached."""

    def __init__(self, tokenizer: Any, model: Any) -> None:
        super().__init__(tokenizer)
        self.size = max(tokenizer.get_vocab().values(), default=-1) + 1
        if unknown := getattr(model, "unk_token", None):
            self.unknown_id = tokenizer.token_to_id(unknown)

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids)


class _CompiledTokenizers(_TokenizersBase):
    """Of `tokenizers` 1.0 and later, where only a compiled tokenizer encodes, and only an editable one has settings."""

    def __init__(self, tokenizer: Any) -> None:
        if hasattr(tokenizer, "compile"):
            super().__init__(tokenizer.compile(), tokenizer.model)
            self.pad_id = tokenizer.padding and tokenizer.padding.pad_id
        else:
            super().__init__(tokenizer, model=None)

    def encode(self, texts: list[str]) -> list[Sequence[int]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch(texts, padding=None, truncation=None)]

    def definition(self) -> str:
        return xxhash.xxh3_64_hexdigest(pickle.dumps(self._tokenizer))


class _Tokenizers(_TokenizersBase):
    """Of `tokenizers` before 1.0, which `transformers` still installs."""

    def __init__(self, tokenizer: Any) -> None:
        self.pad_id = (tokenizer.padding or {}).get("pad_id")
        tokenizer = copy.deepcopy(tokenizer)  # Padding would pass for tokens, and truncation would lose some.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        super().__init__(tokenizer, tokenizer.model)

    def encode(self, texts: list[str]) -> list[Sequence[int]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch(texts)]

    def definition(self) -> str:
        return xxhash.xxh3_64_hexdigest(self._tokenizer.to_str().encode())


class _Transformers(OwnTokenizer):
    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self.size, self.pad_id = len(tokenizer), tokenizer.pad_token_id
        if tokenizer.unk_token_id != tokenizer.eos_token_id:  # Whisper's and GPT-2's have no unknown of their own.
            self.unknown_id = tokenizer.unk_token_id

    def encode(self, texts: list[str]) -> list[Sequence[int]]:
        return self._tokenizer(texts, return_attention_mask=False, return_token_type_ids=False)["input_ids"]

    def decode(self, ids: list[int]) -> str:
        # Without group_tokens=False, wav2vec 2.0's would merge the letters of "ll".
        return self._tokenizer.decode(ids, skip_special_tokens=True, group_tokens=False)

    def definition(self) -> str | None:
        backend = getattr(self._tokenizer, "backend_tokenizer", None)  # Without one it runs in Python.
        return None if backend is None else own_tokenizer(backend).definition()


def own_tokenizer(tokenizer: Any) -> OwnTokenizer:
    """Takes a SentencePiece processor, a tokenizer of `tokenizers` or `transformers`, or a function."""
    if hasattr(tokenizer, "feature_extractor"):  # A processor of `transformers`.
        tokenizer = tokenizer.tokenizer
    kinds = {
        "serialized_model_proto": _SentencePiece,
        "no_truncation": _Tokenizers,
        "pad_token_id": _Transformers,
        "piece_normalizer": _CompiledTokenizers,
        "decode_tokens": _CompiledTokenizers,
    }
    for attribute, kind in kinds.items():
        if hasattr(tokenizer, attribute):
            return kind(tokenizer)
    if not callable(tokenizer) or isinstance(tokenizer, type):
        raise SettingsError(
            f"tokenizer={tokenizer!r:.80} is none that is known. Give a SentencePieceProcessor, a Hugging Face "
            "tokenizer, or a function from a text to its ids, such as yours.encode."
        )
    return OwnTokenizer(tokenizer)
