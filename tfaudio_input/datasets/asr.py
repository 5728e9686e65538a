"""`ASRDataSet`: speech and its tokens, for recognition."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.datasets.asr_features import ASRFeatures
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.datasets.ctc_lengths import CTCLengths, ctc_lengths_of
from tfaudio_input.datasets.own_fields import OwnFields
from tfaudio_input.datasets.tokens import TEXT, tokens_of
from tfaudio_input.datasets.views import FinitePass, Keys, TupleView, keys_in
from tfaudio_input.datasets.whole import WholeFields, idle_bucket_settings
from tfaudio_input.delivery.graph.nodes import Column, Node
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.plan.buckets import Buckets, budget_filter
from tfaudio_input.plan.schedule import Plan, Schedule
from tfaudio_input.plan.speeds import Speeds
from tfaudio_input.plan.stream_buckets import StreamBuckets
from tfaudio_input.records.columns import Where
from tfaudio_input.records.store import Locations
from tfaudio_input.settings import HParams
from tfaudio_input.text import TextEncoder
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.base import Transform

CTC_TARGETS = "ctc_targets"
_KEYS = ("uid", TEXT, "features", "lengths", "tokens", "token_lengths", CTC_TARGETS)
_TOKENS_AXIS = ("tokens", 0)
_log = logging.getLogger("tfaudio_input")


class ASRDataSet(DataSet):
    """Speech and its tokens for speech recognition, in padded batches of like length. Presets: `asr` and `whisper`.

    `train()` and `valid()` give dicts as a `tf.data.Dataset`, and `batches(split)` the same as NumPy arrays.
    `keras(split)` and `generator(split)` give tuples for `model.fit`. By default `x` is `features` and `y` is `tokens`.
    With `subsampling` or `output_lengths`, `y` is what `layers.CTCLoss` takes.

    Keys:
        features: float32 [batch, frames, bands], or [batch, samples] for waveforms.
        lengths: int32 [batch], the real frames or samples.
        tokens: int32 [batch, tokens], padded with `pad_id`. Characters get no end id.
        token_lengths: int32 [batch], the real tokens.
        uid, text: Strings [batch]. The text is as the corpus has it.

    Settings:
        features: What to serve: "mel", "waveform" or a stored field of yours.
        batch_size, max_batch_frames: The rows of a batch, or in their place a limit on rows × padded frames.
        min_seconds, max_seconds: Leave out shorter and longer utterances.
        subsampling: The frames per output of a CTC model. Utterances that it couldn't align are dropped and counted.
        pad_id, pad_to_seconds: The id that pads `tokens`, and one length for all rows, as Whisper needs. Longer
            utterances are dropped, even from the split "all".

    Args:
        hp: An `HParams`, which holds the settings above. `help(HParams)` lists all that there are.
        path: A records folder; a list of them, to join; or `{folder: weight}`, to mix.
        tokenizer: A SentencePiece processor, a Hugging Face tokenizer, or a function from the stored text to ids.
            Without one, the tokens are characters.
        fields: Stored fields to serve as well, each under its own name.
        transforms: Augmentation and normalisation, from `tfaudio_input.transforms`. They replace those in `hp`.
        where: Keeps only some records, as in `lambda r: r.seconds > 3` or `{"speaker": "anna"}`.
        output_lengths: In place of `subsampling`, a function from an array of lengths to those of a CTC model's output,
            such as `lambda samples: (samples - 80) // 320` for wav2vec 2.0.

    Attributes:
        blank_id: An id that no text has, for CTC's blank. With characters it is 0.
        num_classes: The outputs that a CTC model needs: one for each id, the blank included.
        unknown_tokens: How often each unknown character was dropped, or the tokenizer gave its unknown token.
        token_table: The `ids`, `starts` and `lengths` of all records' tokens, as plain arrays.

    Raises:
        RecordsError: The records are missing, unfinished or damaged.
        SettingsError: The settings contradict the records, or too few records are left for a batch.

    Example:
        >>> from tfaudio_input import ASRDataSet, HParams, convert
        >>> hp = HParams.load("asr", batch_size=4, subsampling=2)
        >>> _ = convert("LJSpeech-1.1", "speech", hp)
        >>> data = ASRDataSet(hp, "speech")
        >>> batch = next(data.batches("all"))
        >>> batch["features"].shape, batch["lengths"].tolist(), batch["tokens"].shape
        ((4, 206, 80), [206, 200, 183, 200], (4, 35))
    """

    setting_groups = ("bucket", "asr")
    own_fields: OwnFields
    default_x = "features"

    def __init__(
        self,
        hp: HParams,
        path: Locations,
        tokenizer: Any = None,
        fields: Iterable[str] | None = None,
        transforms: Iterable[Transform] | None = None,
        where: Where | None = None,
        output_lengths: Callable[[np.ndarray], ArrayLike] | None = None,
    ) -> None:
        super().__init__(hp, path, transforms, where)
        speed = self.transforms.speed
        if speed and speed.new_speakers:
            raise speed.refuse("new_speakers has no meaning where the labels are text. Leave it out.")
        self._features = features = ASRFeatures(self.fields, self.transforms)
        self.fields = features.fields
        self.fields.transformed = [features.name]
        self.own_fields = OwnFields(self.fields, fields, _KEYS, self.transforms)
        self._text = WholeFields(self.fields, [TEXT] if TEXT in self.store.schema else [])

        self._tokens = tokens = tokens_of(self.store, hp, tokenizer)
        self.token_table, self.unknown_tokens = tokens.table, tokens.unknown
        self.blank_id = tokens.blank_id(hp.pad_id if "pad_id" in hp.given else None)
        self.num_classes = max(tokens.vocabulary_size(), self.blank_id + 1)
        self._pads_with_a_token = self._warn_if_padding_is_a_token()

        # Row 0 is for the records as they are, and the others for `Speed`'s factors.
        self._factors = (1, *(speed.factors if speed else ()))
        self._lengths = np.stack([features.lengths(factor) for factor in self._factors])
        self._ctc_lengths = ctc_lengths_of(np.append(self._lengths, features.size or 0), hp.subsampling, output_lengths)
        self.default_y = "tokens" if self._ctc_lengths is None else CTC_TARGETS
        self._arguments = {
            "features": features.name,
            "seconds": features.seconds,
            "tokens": tokens.table.fingerprint,
            "classes": [self.blank_id, self.num_classes],
            "outputs": output_lengths and self._required_ctc_lengths().fingerprint,
            **self.own_fields.arguments,
        }
        self.choose_rows(self._filters())
        self.rows["all"] = features.servable(self.rows["all"])

    def text_encoder(self) -> TextEncoder:
        """The `TextEncoder` of the characters, to `save` beside the model. Its `encode` adds an end id, unlike here.

        Raises:
            SettingsError: The tokens are a tokenizer's own ids.

        Example:
            >>> data.text_encoder().decode(batch["tokens"][0])
            'the kettle began to sing at dawn.'
        """
        if self._tokens.encoder is None:
            raise SettingsError("These tokens are a tokenizer's own ids. Keep that tokenizer beside the model.")
        return self._tokens.encoder

    def decode(self, ids: ArrayLike, *, ctc: bool = False) -> str:
        """The text of one row of ids. Blanks, special tokens and negative ids are left out.

        Args:
            ids: Integers [length]: a row of `tokens`, or a model's output.
            ctc: The ids are a CTC model's best for each output, so a run of one id counts once.

        Raises:
            BadInputError: `ids` is not one row of integers.

        Example:
            >>> ids = batch["tokens"][0, : batch["token_lengths"][0]]
            >>> data.decode(ids), data.decode(ids[:3].repeat(2), ctc=True)
            ('the kettle began to sing at dawn.', 'the')
        """
        row = np.asarray(ids)
        if row.ndim != 1 or (row.size and row.dtype.kind not in "iu"):
            raise BadInputError(f"decode takes one row of integer ids, not {row.dtype} of shape {row.shape}.")
        listed = [each for each, _ in itertools.groupby(row.tolist())] if ctc else row.tolist()
        padding = None if ctc or self._pads_with_a_token else self.hp.pad_id
        kept = [each for each in listed if each >= 0 and each not in (self.blank_id, padding)]
        return (self._tokens.tokenizer or self.text_encoder()).decode(kept)

    # Opening.

    def _warn_if_padding_is_a_token(self) -> bool:
        if count := self.token_table.count(self.hp.pad_id):
            _log.warning(
                "%s: pad_id=%d is also a token, which the texts have %s times. "
                "Tell the two apart by token_lengths, or set pad_id=%d, which no text has.",
                *(self.store.url, self.hp.pad_id, f"{count:,}", self.blank_id),
            )
        return bool(count)

    def output_lengths(self, lengths: ArrayLike) -> np.ndarray:
        """For a batch's `lengths`, the outputs of the CTC model that are no padding, as int32 [batch].

        Raises:
            SettingsError: The dataset has neither `subsampling` nor `output_lengths`. Or it has the latter, and no
                record has one of these lengths: for new audio, call your own function.

        Example:
            >>> data.output_lengths(batch["lengths"]).tolist(), data.output_lengths([1000]).tolist()
            ([103, 100, 91, 100], [500])
        """
        return self._required_ctc_lengths().checked(lengths)

    def _required_ctc_lengths(self) -> CTCLengths:
        if self._ctc_lengths is None:
            raise SettingsError(
                "CTC needs the length of the model's output. Set subsampling to the frames per output: 1 if the model "
                "has no stride, or 4 for two strides of 2."
            )
        return self._ctc_lengths

    def _filters(self) -> dict[str, np.ndarray]:
        features, lengths, tokens = self._features, self._lengths, self.token_table
        filters = {
            self.fields.why_empty(features.name): (lengths.min(axis=0) == 0) | ~self.fields.has_value(features.name),
            "without text": tokens.lengths == 0,
        }
        if features.seconds is not None:
            reason = f"over pad_to_seconds={features.seconds:g}"
            filters[reason] = features.too_long()
            if (slowest := min(self._factors)) < 1:
                filters[f"{reason} at speed {slowest:g}"] = features.too_long(slowest)
        if self._ctc_lengths is not None:
            needed, reason = tokens.ctc_lengths(), "with more tokens than CTC can align"
            filters[reason] = self._ctc_lengths.of(lengths[0]) < needed
            if (fastest := max(self._factors)) > 1:
                filters[f"{reason} at speed {fastest:g}"] = self._ctc_lengths.of(lengths.min(axis=0)) < needed
        return filters | self.own_fields.filters() | budget_filter(self.hp, self._padded(lengths.max(axis=0)))

    def used_settings(self) -> set[str]:
        return super().used_settings() | {"store", *self.hp.to_dict("text")}

    def idle_settings(self) -> dict[str, str]:
        idle = idle_bucket_settings(self.hp)
        idle |= {f"{end}_frames": f"{end}_seconds limits the length here" for end in ("min", "max")}
        if self._arguments["outputs"]:
            idle["subsampling"] = "output_lengths= replaces it"
        if self._tokens.tokenizer:
            converted = {name for folder in self.store.folders for name in folder.manifest.given_settings}
            idle |= dict.fromkeys(self.hp.to_dict("text").keys() - converted, "the tokenizer gets the text as stored")
        return idle

    # Planning.

    def _padded(self, lengths: np.ndarray) -> np.ndarray:
        """The least that each row is padded to."""
        return lengths if self._features.size is None else np.full_like(lengths, self._features.size)

    @cached_property
    def _buckets(self) -> Buckets:
        features, tokens, plain, sped = self._features, self.token_table.lengths, self._lengths[0], self._lengths[1:]
        axes = WholeFields(self.fields, [features.name]).lengths() | self.own_fields.lengths()
        axes |= {features.axis: self._padded(plain), _TOKENS_AXIS: np.maximum(tokens, 1)}
        sort_by = np.broadcast_to(tokens, self._lengths.shape) if self.hp.bucket_by == "text" else self._lengths
        speeds = Speeds({features.axis: self._padded(sped)}, self._padded(sped), sort_by[1:]) if len(sped) else None
        rows = {**self.selection.rows, "all": features.servable(self.rows["all"])}
        return Buckets(self.hp, axes, self._padded(plain), sort_by[0], rows, self.mix, speeds)

    def plan_split(self, split: str) -> Schedule:
        schedule = self._buckets.schedule(split)
        if self._features.size is None:
            return schedule
        return dataclasses.replace(schedule, fixed={**schedule.fixed, self._features.axis: self._features.size})

    # Batches.

    def true_lengths(self, key: str, split: str) -> np.ndarray | None:
        own = {"features": self._lengths[0], "tokens": self.token_table.lengths}
        return own[key] if key in own else self.own_fields.true_lengths(key)

    def outputs(self, split: str) -> dict[str, Output]:
        fixed, name = self.schedule(split).fixed, self._features.name
        return {
            "uid": Output("string"),
            **self._text.outputs(fixed),
            "features": WholeFields(self.fields, [name]).outputs(fixed)[name],
            "lengths": Output("int32"),
            "tokens": Output("int32", (fixed.get(_TOKENS_AXIS),)),
            "token_lengths": Output("int32"),
            **self.own_fields.outputs(fixed),
        }

    def tuple_view(self, split: str, x: Keys, y: Keys, weights: Keys | None, finite: FinitePass | None) -> TupleView:
        keys = {*keys_in(x), *keys_in(y)}
        if CTC_TARGETS in keys:
            self._required_ctc_lengths()
        if self._pads_with_a_token and "tokens" in keys_in(y) and "token_lengths" not in keys:
            raise SettingsError(
                f"pad_id={self.hp.pad_id} is also a token, so a loss can't tell where `tokens` end. Set subsampling "
                f"and use CTCLoss, or serve token_lengths too, or set pad_id={self.blank_id}, which no text has."
            )
        outputs = self.outputs(split)
        outputs[CTC_TARGETS] = Output("int32", (*outputs["tokens"].shape, 4))
        return TupleView(outputs, x, y, weights, finite, self.step_targets(split))

    def assemble(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler) -> Batch:
        rows, table = plan.rows, self.token_table
        batch = self.own_fields.assemble(plan, keys, assembler)
        batch["lengths"] = self._lengths[0 if plan.speeds is None else plan.speeds + 1, rows]
        batch["token_lengths"] = table.lengths[rows]
        if "features" in keys:
            batch["features"] = self._features.batch(plan, assembler)
        if "tokens" in keys:
            batch["tokens"] = table.padded(rows, plan.padded[_TOKENS_AXIS], self.hp.pad_id)
        if CTC_TARGETS in keys:
            batch[CTC_TARGETS] = self._ctc_targets(plan, batch["lengths"])
        if TEXT in keys:
            batch |= self._text.assemble(plan, [TEXT], assembler)
        if "uid" in keys:
            batch["uid"] = assembler.uids(rows)
        return batch

    def for_streaming(self, split: str) -> tuple[StreamBuckets, dict[str, Node]]:
        from tfaudio_input.delivery.graph import fields, keys

        tokens, token_lengths, lengths = self._tokens.graph_key(self.store), self.token_table.lengths, self._lengths[0]
        nodes: dict[str, Node] = {
            "uid": fields.uids(self.store),
            "features": self._features.graph_key(),
            "lengths": Column(lengths),
            "tokens": keys.padded_tokens(tokens, _TOKENS_AXIS, self.hp.pad_id),
            "token_lengths": Column(token_lengths),
        }
        if self._ctc_lengths is not None:
            with_blanks = keys.padded_tokens(tokens, _TOKENS_AXIS, self.blank_id)
            axis = self._features.axis
            nodes[CTC_TARGETS] = keys.ctc_targets(with_blanks, token_lengths, lengths, axis, self._ctc_lengths.table)
        return self._buckets.for_streaming(split), nodes | self._text.graph_keys() | self.own_fields.graph_keys()

    def _ctc_targets(self, plan: Plan, lengths: np.ndarray) -> np.ndarray:
        """[batch, tokens, 4], as `CTCLoss` describes. Keras's own CTC loss refuses that, rather than misread it."""
        tokens = self.token_table.padded(plan.rows, plan.padded[_TOKENS_AXIS], self.blank_id)
        token_lengths = self.token_table.lengths[plan.rows, None]
        ctc_lengths = self._required_ctc_lengths()
        outputs = ctc_lengths.of(lengths)[:, None]
        padded_outputs = ctc_lengths.of(plan.padded[self._features.axis])
        return np.stack(np.broadcast_arrays(tokens, token_lengths, outputs, padded_outputs), axis=-1)
