"""`TFDataSet`: text and spectrograms for Tacotron, FastSpeech and VITS."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.datasets.tts_fields import FRAMES, INPUT_MASK, MEL_INPUTS, SPEC_MASK, Lengths, TTSFields
from tfaudio_input.datasets.tts_keys import MadeKeys
from tfaudio_input.datasets.views import FinitePass, Keys, StepTargets, TupleView, keys_in
from tfaudio_input.datasets.whole import at_each_speed, idle_bucket_settings
from tfaudio_input.delivery.graph.nodes import Column, Node
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError
from tfaudio_input.padding import length_mask
from tfaudio_input.plan.buckets import Buckets, budget_filter
from tfaudio_input.plan.schedule import Plan, Schedule
from tfaudio_input.plan.speeds import Speeds
from tfaudio_input.plan.stream_buckets import StreamBuckets
from tfaudio_input.records.columns import Where
from tfaudio_input.records.records import records_of
from tfaudio_input.records.schema import DURATIONS, INPUTS, MEL, SPECTROGRAMS, Field, time_axis
from tfaudio_input.records.store import Locations
from tfaudio_input.settings import HParams
from tfaudio_input.text import TextEncoder, Tokenizer
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.base import Statistics, Transform

if TYPE_CHECKING:
    from tfaudio_input.datasets.prosody import Prosody

_AS_SERVED = "/served"  # Tells a key's kept values from those of the stored field.


class TFDataSet(DataSet):
    """Text and spectrograms for speech synthesis, in padded batches of like length.

    It suits Tacotron (presets `emotion_tts` and `tacotron2`), FastSpeech (`fastspeech`) and VITS. Make the records once
    with `convert`, and open them with their settings, `HParams.load(folder)`. Records that the filters drop are counted
    in the log, and `print(data)` shows the splits and keys.

    `train()` and `valid()` give dicts as a `tf.data.Dataset`, and `batches(split)` the same as NumPy arrays.
    `keras(split)` and `generator(split)` give tuples for `model.fit`. By default `x` is a dict of `inputs`,
    `input_lengths` and the mels, for teacher forcing, and `y` is a dict of the spectrograms and `token_targets`. Where
    the records have alignments, `durations`, `pitch` and `energy` take the place of the mels in `x`, and of
    `token_targets` in `y`.

    Keys:
        inputs: int32 [batch, symbols], the text's ids, padded with 0.
        mel_targets, linear_targets: float32 [batch, frames, bands], padded with `hp.silence`.
        input_lengths, spec_lengths: int32 [batch], the real symbols and frames.
        spec_mask: float32 [batch, frames], 1 on real frames and 0 in the padding.
        token_targets: float32 [batch, frames], the stop token: 1 on the last `outputs_per_step` frames and in the
            padding.
        uid, text, speaker, emotion: Strings [batch], as far as the records have them.
        speaker_ids, emotion_ids: int32 [batch], positions in `speakers` and `classes`, if any record has one.
        pitch, energy: float32 [batch, frames], if they are stored. Pitch is in Hz, and 0 where unvoiced.
        durations: int32 [batch, symbols], the frames of each phone, if the records have alignments.
        mel_inputs: The mels after random transforms of features, if there are any. Those never touch a target.

    Any other stored field comes under its own name, padded with 0. It has `<name>_lengths` if its length varies, and
    `<name>_mask` if some records lack it.

    Settings:
        batch_size, max_batch_frames: The rows of a batch, or in their place a limit on rows × padded frames.
        min_frames, max_frames: Drop shorter and longer utterances. `emotion_tts` keeps 80 to 800 frames.
        outputs_per_step, length_rounding: The frames per decoder step. Lengths are trimmed or padded to a multiple.
        valid_fraction: The share that validates, if the corpus has no validation split.
        interpolate_pitch, log_pitch, average_per_phone, normalize_prosody: How `pitch` and `energy` are served.
        intersperse_blanks: Puts id 0 around and between the symbols, as VITS does.

    Args:
        hp: An `HParams`, which holds the settings above. `help(HParams)` lists all that there are.
        path: A records folder; a list of them, to join; or `{folder: weight}`, to mix.
        valid_batches: Validate on this many batches' worth of records, rather than on `valid_fraction`.
        fields: The fields to read and serve. By default, all that are stored, and spectrograms if none is. It may also
            name `input_mask` [batch, symbols], `attention_prior` [batch, frames, symbols] and `guided_attention`
            [batch, frames / outputs_per_step, symbols].
        transforms: Augmentation and normalisation, from `tfaudio_input.transforms`. They replace those in `hp`.
        where: Keeps only some records, as in `lambda r: r.seconds > 3` or `{"speaker": "anna"}`.

    Raises:
        RecordsError: The records are missing, unfinished or damaged.
        SettingsError: The settings contradict the records, or too few records are left for a batch.

    Example:
        >>> from tfaudio_input import HParams, TFDataSet, convert
        >>> hp = HParams.load("tacotron2", store=["mel"], batch_size=4)
        >>> _ = convert("LJSpeech-1.1", "speech", hp)
        >>> data = TFDataSet(hp, "speech")
        >>> for batch in data.train().take(2):
        ...     print(batch["inputs"].shape, batch["mel_targets"].shape)
        (4, 44) (4, 176, 80)
        (4, 44) (4, 181, 80)
        >>> x, y = next(data.generator("train"))
        >>> list(x), list(y)
        (['inputs', 'input_lengths', 'mel_targets'], ['mel_targets', 'token_targets'])
    """

    setting_groups = ("bucket", "tts")

    def __init__(
        self,
        hp: HParams,
        path: Locations,
        valid_batches: int | None = None,
        fields: Iterable[str] | None = None,
        transforms: Iterable[Transform] | None = None,
        where: Where | None = None,
    ) -> None:
        super().__init__(hp, path, transforms, where)
        if valid_batches is not None and (not isinstance(valid_batches, Integral) or valid_batches < 0 or hp.num_folds):
            raise SettingsError(f"valid_batches={valid_batches} must be a count from 0 up, and num_folds unset.")
        if hp.bucket_by == "text" and INPUTS not in self.fields:
            raise SettingsError(f"bucket_by=text needs text, and {self.store.url} holds none. Set bucket_by=frames.")
        self._valid_batches = valid_batches
        self._arguments = {"valid_batches": valid_batches and int(valid_batches)}
        self._fields = served = TTSFields(self.fields, fields)
        served.check_they_follow(self.transforms)
        self.fields.transformed = []  # Targets and `mel_inputs` get different ones.
        self._has_mel_inputs = any(each.training_only for each in self.transforms.of("features"))
        if self._has_mel_inputs and MEL not in served.names:
            raise SettingsError(f"Random transforms of features act on a copy of {MEL}. Add it to fields=.")

        self._made = made = MadeKeys(self.store, hp, served)
        self._lengths = made.with_own_axes(served.lengths())
        self._sped = None
        if speed := self.transforms.speed:
            axes, keys = zip(*(made.with_own_axes(served.lengths(factor)) for factor in speed.factors), strict=True)
            self._sped = Lengths(at_each_speed(axes), at_each_speed(keys))
        self._kept_dtypes = self._keep_phone_values()
        self._choose_default_keys()
        self.choose_rows(self._filters(), valid_count=valid_batches and valid_batches * hp.batch_size)
        if self._prosody and hp.normalize_prosody and len(self.selection.rows["train"]) + self._checks_training:
            self._prosody.normalized_by = {name: self.statistics(name) for name in served.contours}

    @property
    def classes(self) -> list[str]:
        """The emotions behind `emotion_ids`, in the order of `soft_emo_labels`. A later folder adds its own last.

        Example:
            >>> _ = convert("EmoDB", "emotional", hp)
            >>> TFDataSet(hp, "emotional").classes
            ['neutral', 'angry', 'happy', 'sad']
        """
        return list(self._made.classes)

    def text_encoder(self, tokenizer: Tokenizer | None = None) -> TextEncoder:
        """The `TextEncoder` that gives for a new text what `inputs` would hold, with blanks if the batches have them.

        Args:
            tokenizer: Your own, if the records were made with one.

        Example:
            >>> data.text_encoder().encode("Hi!").tolist()
            [9, 36, 54, 1]
        """
        encoder = records_of(self.store).text_encoder(tokenizer)
        return dataclasses.replace(encoder, intersperse_blanks=self.hp.intersperse_blanks)

    def statistics(self, field: str | None = None) -> Statistics:
        """The `(mean, std)` of `field` over the training split, as for any dataset: float32 [bins] for a spectrogram.

        For "pitch" and "energy" they are float32 [1], and what `normalize_prosody` divides out. With that and
        `log_pitch`, a predicted pitch is `np.exp(predicted * std + mean)` in Hz.

        Example:
            >>> data.statistics().mean.shape
            (80,)
        """
        if not (self._prosody and field and field in self._fields.contours):
            return super().statistics(field)
        if field not in self._statistics:
            self._statistics[field] = self._prosody.statistics(field, self.selection.rows["train"])
        return Statistics(*(values.copy() for values in self._statistics[field]))

    @cached_property
    def _prosody(self) -> "Prosody | None":
        if not (self._fields.contours or self._fields.has_durations):
            return None
        from tfaudio_input.datasets.prosody import Prosody  # Only these batches wait for Numba.

        return Prosody(self.fields, self._fields, self._lengths)

    def _keep_phone_values(self) -> dict[str, np.dtype]:
        """Has the keys with a value per phone kept as they are served, and not as they are stored."""
        served, kept, dtypes = self._fields, self.fields.kept, {}
        outputs = served.outputs({})
        for key in outputs.keys() & [INPUTS, DURATIONS, *served.averaged] if DURATIONS in served.prosody else ():
            dtype = np.dtype(outputs[key].dtype)
            if kept.admits(key + _AS_SERVED, self._lengths.axes[key, 0] * dtype.itemsize):
                kept.refuse(key)
                dtypes[key] = dtype
        return dtypes

    def _choose_default_keys(self) -> None:
        served = self._fields
        text = [INPUTS, "input_lengths"] if INPUTS in served.names else []
        if DURATIONS in served.prosody:  # Durations replace teacher forcing and the stop token.
            self.default_x, self.default_y = [*text, *served.prosody], [*served.spectrograms, *served.prosody]
            return
        x = [*text, *served.spectrograms[:1]]
        self.default_x = {key: MEL_INPUTS if key == MEL and self._has_mel_inputs else key for key in x}
        self.default_y = [*served.spectrograms, "token_targets"]

    def _filters(self) -> dict[str, np.ndarray]:
        hp, served, frames = self.hp, self._fields, self._fields.frames()
        filters = {self.fields.why_empty(name): ~self.fields.has(name) for name in served.spectrograms}
        filters[f"under min_frames={hp.min_frames}"] = frames < hp.min_frames
        if hp.max_frames:
            filters[f"over max_frames={hp.max_frames}"] = frames > hp.max_frames
        if hp.length_rounding == "trim":
            filters[f"under outputs_per_step={hp.outputs_per_step}"] = frames < hp.outputs_per_step
        if DURATIONS in served.prosody:  # First, since a record whose TextGrid was rejected lacks its phones too.
            filters["without durations"] = self.fields.lengths(DURATIONS) == 0
        if INPUTS in self.fields:
            symbols = self.fields.lengths(INPUTS)
            if INPUTS in served.names or hp.bucket_by == "text":
                filters["without text"] = symbols == 0
            reason = f"under short_text_symbols={hp.short_text_symbols} with over {hp.short_text_max_frames} frames"
            filters[reason] = (symbols > 0) & (symbols < hp.short_text_symbols) & (frames > hp.short_text_max_frames)
        longest = self._lengths.keys["spec_lengths"]
        if self._sped:
            longest = np.maximum(longest, self._sped.keys["spec_lengths"].max(axis=0))
        return filters | budget_filter(hp, longest)

    def feature_fields(self) -> dict[str, Field]:
        return {name: self.fields.spec(name) for name in self._fields.spectrograms}

    def used_settings(self) -> set[str]:
        stores_none = not any(name in self.store.schema for name in SPECTROGRAMS)
        return super().used_settings() | ({"store"} if stores_none else set())

    def idle_settings(self) -> dict[str, str]:
        idle = {"features": "`fields=` chooses what it serves", **idle_bucket_settings(self.hp)}
        if self._valid_batches is not None:
            idle["valid_fraction"] = "valid_batches decides what validates"
            idle.pop("batch_size", None)
        if not self.hp.short_text_symbols:
            idle["short_text_max_frames"] = "short_text_symbols is 0"
        elif INPUTS not in self.fields:
            idle |= dict.fromkeys(["short_text_symbols", "short_text_max_frames"], "the records hold no text")
        return idle | self._fields.idle_settings()

    def plan_split(self, split: str) -> Schedule:
        return self._buckets.schedule(split)

    @cached_property
    def _buckets(self) -> Buckets:
        sort_by = "input_lengths" if self.hp.bucket_by == "text" else "spec_lengths"
        (axes, keys), sped = self._lengths, self._sped
        speeds = sped and Speeds(sped.axes, sped.keys["spec_lengths"], sped.keys[sort_by])
        rows = {**self.rows, **self.selection.rows}
        return Buckets(self.hp, axes, keys["spec_lengths"], keys[sort_by], rows, self.mix, speeds)

    def true_lengths(self, key: str, split: str) -> np.ndarray | None:
        name, (axes, keys) = MEL if key == MEL_INPUTS else key, self._lengths
        if name not in self._fields.names:
            return None
        if name in self._fields.per_frame:
            return keys.get(f"{name}_lengths", keys["spec_lengths"])
        return axes.get((name, time_axis(len(self.fields.spec(name).shape))))

    def step_targets(self, split: str) -> StepTargets:
        masks = [key for key in (SPEC_MASK, INPUT_MASK) if key in self._made.keys]
        return StepTargets(self._fields.prosody, masks, lambda key: self.true_lengths(key, split))

    def tuple_view(self, split: str, x: Keys, y: Keys, weights: Keys | None, finite: FinitePass | None) -> TupleView:
        """A mask that is given for all targets weighs those whose steps it counts: the frames, or the symbols."""
        if isinstance(weights, str) and weights in self.step_targets(split).masks:
            targets = y if isinstance(y, Mapping) else {key: key for key in keys_in(y)}
            axes, steps = self._lengths.axes, self._lengths.axes[weights, 0]
            fitting = [name for name, key in targets.items() if np.array_equal(axes.get((key, 0), []), steps)]
            if not fitting and self.outputs(split).keys() >= set(targets.values()):
                raise SettingsError(f"{weights} counts the steps of no target in y. Leave out sample_weight.")
            if len(fitting) < len(targets):
                weights = dict.fromkeys(fitting, weights)
        return super().tuple_view(split, x, y, weights, finite)

    def outputs(self, split: str) -> dict[str, Output]:
        fixed = self.schedule(split).fixed
        fields = self._fields.outputs(fixed)
        return {
            "uid": Output("string"),
            **fields,
            **({MEL_INPUTS: fields[MEL]} if self._has_mel_inputs else {}),
            **dict.fromkeys(self._lengths.keys, Output("int32")),
            "token_targets": Output("float32", (fixed.get(FRAMES),)),
            **({"speaker_ids": Output("int32")} if self.speakers else {}),
            **self._made.outputs(fixed),
        }

    def assemble(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler) -> Batch:
        if self._sped and plan.speeds is not None:
            batch = {key: lengths[plan.speeds, plan.rows] for key, lengths in self._sped.keys.items()}
        else:
            batch = {key: lengths[plan.rows] for key, lengths in self._lengths.keys.items()}
        frames = batch["spec_lengths"]
        batch |= self._stored(plan, keys, assembler, frames)
        if self.transforms.of("features"):
            batch |= self._transformed(batch, plan, MEL_INPUTS in keys, assembler)
        if "token_targets" in keys:
            stops = frames - self.hp.outputs_per_step
            batch["token_targets"] = length_mask(stops, plan.padded[FRAMES], inside=0, outside=1)
        if "speaker_ids" in keys:
            batch["speaker_ids"] = self.speaker_ids_of(plan, assembler)
        if "uid" in keys:
            batch["uid"] = assembler.uids(plan.rows)
        return batch | self._made.assemble(plan, keys, batch, assembler)

    def _stored(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler, frames: np.ndarray) -> Batch:
        """The keys that come from the records' fields."""
        kept, rows, known = self.fields.kept, plan.rows, {}
        for key, dtype in self._kept_dtypes.items():
            values = kept.numbers(key + _AS_SERVED, rows, [plan.padded[key, 0]], dtype) if key in keys else None
            if values is not None:
                known[key] = values
        missing = set(keys).difference(known)
        batch = self._fields.read(plan, missing, assembler, frames)
        if self._prosody:
            self._prosody.apply(batch, plan.rows, missing)
        if self.hp.intersperse_blanks:
            self._fields.add_blanks(batch, plan)
        for key in missing.intersection(self._kept_dtypes):
            kept.keep(key + _AS_SERVED, rows, batch[key])
        return batch | known

    def for_streaming(self, split: str) -> tuple[StreamBuckets, dict[str, Node]]:
        from tfaudio_input.delivery.graph import fields, keys

        lengths = self._lengths.keys
        nodes: dict[str, Node] = {key: Column(values) for key, values in lengths.items()}
        nodes |= self._fields.graph_keys(lengths["spec_lengths"]) | self._made.graph_keys(lengths)
        nodes["uid"], nodes["speaker_ids"] = fields.uids(self.store), Column(self._speaker_ids[1])
        nodes["token_targets"] = keys.stop_tokens(lengths["spec_lengths"], self.hp.outputs_per_step, FRAMES)
        return self._buckets.for_streaming(split), nodes

    def _transformed(self, batch: Batch, plan: Plan, wants_inputs: bool, assembler: TransformingAssembler) -> Batch:
        result = {name: batch[name] for name in self._fields.spectrograms if name in batch}
        real = {name: assembler.real_lengths(name, plan, batch["spec_lengths"]) for name in result}
        if wants_inputs:
            result[MEL_INPUTS] = assembler.buffers.array(MEL_INPUTS, batch[MEL].shape, "float32")
            result[MEL_INPUTS][...] = batch[MEL]
            assembler.transform_features(MEL, result[MEL_INPUTS], real[MEL])
        for name, lengths in real.items():
            assembler.transform_features(name, result[name], lengths, is_target=True)
        return result
