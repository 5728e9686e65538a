"""`EmotionDataSet`: whole utterances with their emotion."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.datasets.emotion_labels import emotion_labels
from tfaudio_input.datasets.own_fields import OwnFields
from tfaudio_input.datasets.views import Keys
from tfaudio_input.datasets.whole import WholeFields, idle_bucket_settings
from tfaudio_input.delivery.graph.nodes import Column, Node, Refused
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.buckets import Buckets, budget_filter
from tfaudio_input.plan.mix import Mix, balanced
from tfaudio_input.plan.schedule import Plan, Schedule
from tfaudio_input.plan.speeds import Speeds
from tfaudio_input.plan.stream_buckets import StreamBuckets
from tfaudio_input.records.columns import Where
from tfaudio_input.records.schema import WAVEFORM, Field, mask_of, time_axis
from tfaudio_input.records.store import Locations
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.base import Transform
from tfaudio_input.transforms.chain import Chain
from tfaudio_input.transforms.extractor import EXTRACTED, Extractor

LABELS_MASK = "labels_mask"
KEYS = ("uid", "features", "lengths", "labels", "class_weights", "soft_labels", "soft_labels_mask", LABELS_MASK)


class EmotionDataSet(DataSet):
    """Whole utterances with their emotion, in padded batches of like length. Presets: `emotion` and `ge2e`.

    `train()` and `valid()` give dicts as a `tf.data.Dataset`, and `batches(split)` the same as NumPy arrays.
    `keras(split)` and `generator(split)` give tuples for `model.fit`. By default `x` is `features` and `y` is `labels`.

    Keys:
        features: float32 [batch, samples], [batch, dim], [batch, time, dim] or [batch, layers, time, dim].
        lengths: int32 [batch], the real length in time. It is 1 for [batch, dim].
        labels: int32 [batch], positions in `classes`. In the split "all", a record without one has -1.
        class_weights: float32 [batch], the weight of each row's class.
        soft_labels, soft_labels_mask: float32 [batch, classes], the soft emotion label over `classes`; and float32
            [batch], 0 where there is none. They are absent if the records have no soft label of these classes. The
            stored soft labels come too, under their own names.
        uid: Strings [batch].

    Settings:
        features: What to serve: "waveform", "mel" or a stored field, such as one from `extract_features`.
        batch_size: The rows of a batch.
        label_map: Renames and merges classes, and drops those that it leaves out.
        label_pattern, label_chars: Take the labels from the file names.
        balance_classes: Repeats the rarer classes until all are served equally often.
        split_by, valid_fraction, num_folds, fold: What validates. Both presets hold out a fifth of the speakers.

    Args:
        hp: An `HParams`, which holds the settings above. `help(HParams)` lists all that there are.
        path: A records folder; a list of them, to join; or `{folder: weight}`, to mix.
        extractor: Turns one utterance's features into others as batches are read. It is never called twice at once. It
            runs after the transforms of waveforms, and before those of features.
        transforms: Augmentation and normalisation, from `tfaudio_input.transforms`. They replace those in `hp`.
        fields: Further stored fields to serve, such as "arousal". A record that lacks one is dropped and counted,
            unless "arousal_mask" is named too. Likewise "labels_mask" keeps the records without an emotion. If no
            record has an emotion, the fields are the default targets.
        where: Keeps only some records, as in `lambda r: r.seconds > 3` or `{"speaker": "anna"}`.

    Attributes:
        classes: The names behind `labels`.

    Raises:
        RecordsError: The records are missing, unfinished or damaged.
        SettingsError: The settings contradict the records, or too few records are left for a batch.

    Example:
        >>> from tfaudio_input import EmotionDataSet, HParams, convert
        >>> hp = HParams.load("emotion", batch_size=4)
        >>> _ = convert("EmoDB", "speech", hp)
        >>> data = EmotionDataSet(hp, "speech")
        >>> data.classes
        ['neutral', 'angry', 'happy', 'sad']
        >>> waveforms, labels = next(data.generator("train"))
        >>> waveforms.shape, labels.shape
        ((4, ...), (4,))
    """

    setting_groups = ("bucket", "emotion")
    default_x = "features"
    default_y: Keys = "labels"

    def __init__(
        self,
        hp: HParams,
        path: Locations,
        extractor: Callable[[np.ndarray], Any] | None = None,
        transforms: Iterable[Transform] | None = None,
        fields: Iterable[str] | None = None,
        where: Where | None = None,
    ) -> None:
        super().__init__(hp, path, transforms, where)
        store = self.store
        self._name = name = self.fields.features_field()
        self.fields.require([name])
        self._labels = emotion_labels(store, hp)
        self.classes = self._labels.classes
        gaps = {"labels": self._labels.ids < 0}
        self.own_fields: OwnFields = OwnFields(self.fields, fields, KEYS, self.transforms, gaps)
        self._has_labels = bool(self.classes or not self.own_fields.names)
        self._keeps_unlabelled = "labels" in self.own_fields.masked
        if not self._has_labels:
            self.default_y = self.own_fields.names if len(self.own_fields.names) > 1 else self.own_fields.names[0]
        elif self._keeps_unlabelled and hp.balance_classes:
            raise SettingsError(
                f"balance_classes has no share for the records that {LABELS_MASK} keeps. Leave one out."
            )
        self._soft = [key for key, field in store.schema.items() if field.classes and key != name]
        self._fields = WholeFields(self.fields, [name, *self._soft])
        field = self.fields.spec(name)
        self._axis = (name, 0 if name == WAVEFORM else time_axis(len(field.shape)))
        self._is_timed = len(field.shape) > 1 or bool(field.varying_axes)
        lengths = self.fields.lengths(*self._axis) if self._is_timed else 1
        self._lengths = (lengths * self.fields.has_value(name)).astype(np.int32)
        self._sped_lengths = None  # [factors, records]
        if speed := self.transforms.speed:
            if speed.new_speakers:
                raise speed.refuse("new_speakers has no meaning where the labels are emotions. Leave it out.")
            self._sped_lengths = np.array([self.fields.lengths(*self._axis, speed=f) for f in speed.factors], np.int32)
        self._extractor = Extractor(extractor, self._first_features()) if extractor else None
        self.fields.transformed = [] if extractor else [name]
        self._arguments = {"features": name, **self.own_fields.arguments}
        self.choose_rows(self._filters(), trains=bool(self.classes or self.own_fields.names))

    def _first_features(self) -> np.ndarray:
        rows = np.flatnonzero(self._lengths)[:1]
        if not len(rows):
            raise SettingsError(f"No record in {self.store.url} has {self._name}. Set features to another field.")
        plan = Plan(rows, padded={axis: int(sizes[rows[0]]) for axis, sizes in self._fields.lengths().items()})
        assembler = TransformingAssembler(self.fields, Chain([])).for_batch(plan)
        return assembler.padded(plan, [self._name])[self._name][0]

    def _filters(self) -> dict[str, np.ndarray]:
        hp, lengths = self.hp, self._lengths
        sped = lengths[None] if self._sped_lengths is None else self._sped_lengths
        filters = {
            self.fields.why_empty(self._name): (sped.min(axis=0) == 0) | (lengths == 0),
            "without a label": self._labels.unlabelled & (self._has_labels and not self._keeps_unlabelled),
            "left out by label_map": (self._labels.ids < 0) & ~self._labels.unlabelled,
            **self.own_fields.filters(),
        }
        if self._is_timed and self._name != WAVEFORM:  # A preset's limits are meant for synthesis.
            if "min_frames" in hp.given:
                filters[f"under min_frames={hp.min_frames}"] = lengths < hp.min_frames
            if "max_frames" in hp.given and hp.max_frames:
                filters[f"over max_frames={hp.max_frames}"] = lengths > hp.max_frames
        return filters | budget_filter(hp, np.maximum(lengths, sped.max(axis=0)))

    def feature_fields(self) -> dict[str, Field]:
        return {EXTRACTED: self._extractor.field} if self._extractor else super().feature_fields()

    @property
    def class_weights(self) -> dict[int, float]:
        """A dict from each label to its weight: rows / (classes × the class's rows), over what training serves.

        Give `keras` or `generator` `sample_weight="class_weights"` to apply them.

        Example:
            >>> merged = hp.replace(label_map={"neutral": "calm", "sad": "calm", "angry": "aroused"})
            >>> uneven = EmotionDataSet(merged, "speech")
            >>> uneven.classes, uneven.class_weights
            (['aroused', 'calm'], {0: 1.5, 1: 0.75})
        """
        return dict(enumerate(self._class_weights[:-1].tolist()))

    @cached_property
    def _class_weights(self) -> np.ndarray:
        """[classes + 1], the last being that of the label -1."""
        rows, mix = self.selection.rows["train"], self.mix
        served = (mix.shares / np.bincount(mix.groups))[mix.groups] if mix else None
        counts = np.bincount(self._labels.ids[rows] + 1, served, len(self.classes) + 1)[1:]
        mean_count = counts.sum() / max(np.count_nonzero(counts), 1)
        return np.append(np.divide(mean_count, counts, out=np.ones(len(counts)), where=counts > 0), 0)

    @cached_property
    def mix(self) -> Mix | None:
        rows, by_folder = self.selection.rows["train"], self.mix_of_folders()
        if not (self.hp.balance_classes and len(rows) and self._has_labels):
            return by_folder
        if mix := balanced(rows, self._labels.ids[rows], by_folder):
            return mix
        held = []
        for folder, own, share in zip(self.store.folders, by_folder.members(), by_folder.shares, strict=True):  # type: ignore[union-attr]
            classes = ", ".join(self.classes[number] for number in np.unique(self._labels.ids[own]))
            held.append(f"{folder.storage.url} has {share:.0%} of the rows for {classes}")
        raise SettingsError(
            f"balance_classes can't make the classes equal while each folder keeps its weight: {'; '.join(held)}. "
            "Change the weights, keep the shared classes alone with label_map, or give sample_weight='class_weights' "
            "in place of balance_classes."
        )

    def used_settings(self) -> set[str]:
        return super().used_settings() | {"store", "min_frames", "max_frames"}

    def idle_settings(self) -> dict[str, str]:
        idle = {"bucket_by": "it buckets by the length of its features", **idle_bucket_settings(self.hp)}
        if not self._has_labels:
            idle |= dict.fromkeys(["balance_classes", "label_map"], "the records have no emotions")
        if not self._is_timed:
            idle |= dict.fromkeys(["min_frames", "max_frames", "bucket_boundaries"], f"{self._name} has no time axis")
        elif self._name == WAVEFORM:
            idle |= dict.fromkeys(["min_frames", "max_frames"], "a waveform has no frames, unlike features=mel")
        return idle

    def plan_split(self, split: str) -> Schedule:
        return self._buckets.schedule(split)

    @cached_property
    def _buckets(self) -> Buckets:
        rows = {**self.rows, **self.selection.rows}
        sped = self._sped_lengths
        speeds = None if sped is None else Speeds({self._axis: sped}, sped, sped)
        axes = self._fields.lengths() | self.own_fields.lengths()
        return Buckets(self.hp, axes, self._lengths, self._lengths, rows, self.mix, speeds)

    def true_lengths(self, key: str, split: str) -> np.ndarray | None:
        if key == "features":
            return self._lengths if self._is_timed and not self._extractor else None
        return self.own_fields.true_lengths(key)

    def outputs(self, split: str) -> dict[str, Output]:
        fixed = self.schedule(split).fixed
        stored = self._fields.outputs(fixed)
        features = stored.pop(self._name)
        if self._extractor:
            features = Output("float32", self._extractor.field.shape)
        if self._labels.soft_to_classes.any():
            stored |= {"soft_labels": Output("float32", (len(self.classes),)), "soft_labels_mask": Output("float32")}
        labels = {"labels": Output("int32"), "class_weights": Output("float32")}
        if self._keeps_unlabelled:
            labels[LABELS_MASK] = Output("float32")
        return {
            "uid": Output("string"),
            "features": features,
            "lengths": Output("int32"),
            **(labels if self._has_labels else {}),
            **stored,
            **self.own_fields.outputs(fixed),
        }

    def assemble(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler) -> Batch:
        wanted = {*keys, *([self._name] if "features" in keys or self._extractor else [])}
        projects = "soft_labels" in keys or "soft_labels_mask" in keys
        if projects:
            wanted |= {SOFT_EMOTION, mask_of(SOFT_EMOTION)}
        batch = self._fields.assemble(plan, wanted, assembler)
        lengths = (
            self._lengths[plan.rows]
            if self._sped_lengths is None or plan.speeds is None
            else self._sped_lengths[plan.speeds, plan.rows]
        )
        batch |= {"lengths": lengths, "labels": self._labels.ids[plan.rows]}
        if "class_weights" in keys:
            batch["class_weights"] = self._class_weights[batch["labels"]].astype(np.float32)
        if self._keeps_unlabelled:  # A loss refuses -1, even at no weight.
            batch |= {LABELS_MASK: (batch["labels"] >= 0).astype(np.float32), "labels": batch["labels"].clip(min=0)}
        if self._extractor:
            batch |= self._extracted(self._extractor, batch[self._name], lengths, plan, assembler)
        elif "features" in keys:
            batch["features"] = batch[self._name]
        if projects:
            shares = batch[SOFT_EMOTION] @ self._labels.soft_to_classes
            totals = shares.sum(axis=1, keepdims=True)
            has_label = totals * np.reshape(batch.get(mask_of(SOFT_EMOTION), 1), (-1, 1)) > 0
            uniform = np.full_like(shares, 1 / len(self.classes))
            batch["soft_labels"] = np.divide(shares, totals, out=uniform, where=has_label)
            batch["soft_labels_mask"] = has_label[:, 0].astype(np.float32)
        if "uid" in keys:
            batch["uid"] = assembler.uids(plan.rows)
        return batch | self.own_fields.assemble(plan, keys, assembler)

    def for_streaming(self, split: str) -> tuple[StreamBuckets, dict[str, Node]]:
        from tfaudio_input.delivery.graph import fields, keys

        if self._extractor:
            raise Refused("extractor=, which runs in Python", "Store its output with extract_features.").error()
        ids, nodes = self._labels.ids, self._fields.graph_keys()
        nodes |= {
            "uid": fields.uids(self.store),
            "features": nodes[self._name],
            "lengths": Column(self._lengths),
            "labels": Column(ids.clip(min=0) if self._keeps_unlabelled else ids),
            LABELS_MASK: Column(ids >= 0),
            "class_weights": fields.looked_up(self._class_weights, ids),
        }
        if self._labels.soft_to_classes.any():
            mask = nodes.get(mask_of(SOFT_EMOTION), Column(np.ones(len(ids), bool)))
            projected = keys.soft_labels(nodes[SOFT_EMOTION], mask, self._labels.soft_to_classes)
            nodes["soft_labels"], nodes["soft_labels_mask"] = projected
        return self._buckets.for_streaming(split), nodes | self.own_fields.graph_keys()

    def _extracted(
        self,
        extractor: Extractor,
        padded: np.ndarray,
        lengths: np.ndarray,
        plan: Plan,
        assembler: TransformingAssembler,
    ) -> Batch:
        shapes = np.tile(padded.shape[1:], (len(padded), 1))
        for axis in self.fields.spec(self._name).varying_axes:
            is_time = axis == self._axis[1]
            shapes[:, axis] = lengths if is_time else self.fields.lengths(self._name, axis, rows=plan.rows)
        inputs = [row[tuple(map(slice, shape))] for row, shape in zip(padded, shapes.tolist(), strict=True)]
        # Ranks and bounded shapes must agree without seeing each other's rows, so a padded row sets the length.
        is_free = plan.whole and not self.hp.max_shapes
        features, lengths = extractor.batch(inputs, None if is_free else padded[0].copy(), assembler)
        assembler.transform_features(EXTRACTED, features, lengths)
        return {"features": features, "lengths": lengths}
