"""`SpeakerDataSet`: equally long chunks of speakers drawn by weight."""

import logging
from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.batch.timing import timing_of
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.datasets.cropped_fields import CroppedFields
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.crops import centre_crops, whole_pass, whole_records
from tfaudio_input.plan.schedule import CropCover, Plan, Schedule
from tfaudio_input.plan.speakers import SpeakerSampler, speaker_weights
from tfaudio_input.records.columns import Where
from tfaudio_input.records.schema import SPECTROGRAMS, WAVEFORM
from tfaudio_input.records.store import Locations
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.base import Transform

KEYS = ("uid", "features", "labels", "offsets", "lengths")
MAX_SHARE_ERROR = 0.015
_WHY_SHARES_MISS = (
    "a speaker has at most one group of num_egs_per_class × num_egs_per_utt rows in a batch, "
    "and none where the chunk is longer than all their utterances"
)
_log = logging.getLogger("tfaudio_input")


class SpeakerDataSet(DataSet):
    """Equally long chunks of speech with their speaker, for speaker recognition. Presets: `speaker` and `kaldi`.

    Training draws speakers by weight, then their utterances, then a random chunk of each. Validation takes
    `min_chunk_seconds` from the middle of each utterance. The split "all" serves whole utterances, padded, and
    `predict` runs your embedding model on each.

    `train()` and `valid()` give dicts as a `tf.data.Dataset`, and `batches(split)` the same as NumPy arrays.
    `keras(split)` and `generator(split)` give tuples for `model.fit`. By default `x` is `features` and `y` is `labels`.

    Keys:
        features: float32 [batch, samples], [batch, frames, dim] or [batch, layers, frames, dim].
        labels: int32 [batch], positions in `classes`. In the split "all", a record without a speaker has -1.
        offsets: int64 [batch], where each chunk begins in its utterance, in samples.
        lengths: int32 [batch], the real samples or frames. Only the split "all" has it.
        uid: Strings [batch].

    Settings:
        features: What to serve: "waveform", "mel" or a stored field that has frames.
        batch_size: The rows of a batch.
        min_chunk_seconds, max_chunk_seconds: Each batch draws one length between the two. Utterances shorter than the
            first are dropped and counted.
        num_egs_per_class, num_egs_per_utt: The utterances per drawn speaker, and the chunks per utterance.
        class_weights: How often each speaker is drawn: "uniform", "duration", or a dict of weights.

    Args:
        hp: An `HParams`, which holds the settings above. `help(HParams)` lists all that there are.
        path: A records folder; a list of them, to join; or `{folder: weight}`, to mix.
        transforms: Augmentation and normalisation, from `tfaudio_input.transforms`. They replace those in `hp`.
        fields: Further stored fields to serve. Those that run along the audio are cropped with the chunk.
        where: Keeps only some records, as in `lambda r: r.seconds > 3` or `{"speaker": "anna"}`.

    Attributes:
        classes: The names behind `labels`, so a classifier needs `len(classes)` outputs.
        feature_rate: The steps of `features` per second.

    Raises:
        RecordsError: The records are missing, unfinished or damaged.
        SettingsError: The settings contradict the records, or too few records are left for a batch.

    Example:
        >>> from tfaudio_input import HParams, SpeakerDataSet, convert
        >>> from tfaudio_input.transforms import Normalize, SpecAugment
        >>> hp = HParams.load("kaldi", batch_size=4, min_chunk_seconds=1, max_chunk_seconds=1)
        >>> _ = convert("EmoDB", "voices", hp)
        >>> data = SpeakerDataSet(hp, "voices", transforms=[Normalize(), SpecAugment()])
        >>> features, labels = next(data.generator("train"))
        >>> features.shape, labels.shape
        ((4, 100, 80), (4,))
    """

    setting_groups = ("speaker",)
    default_x, default_y = "features", "labels"

    def __init__(
        self,
        hp: HParams,
        path: Locations,
        transforms: Iterable[Transform] | None = None,
        fields: Iterable[str] | None = None,
        where: Where | None = None,
    ) -> None:
        super().__init__(hp, path, transforms, where)
        store = self.store
        self.classes = self.speakers
        self._name = name = self.fields.features_field()
        self._is_standard = name in (WAVEFORM, *SPECTROGRAMS)
        field = self.fields.spec(name)
        if len(field.shape) < 2 and not field.varying_axes:
            raise SettingsError(f"features={name} has no frame rate to chunk by: it is {field}. Name one with frames.")
        self.fields.require([name])
        self.fields.transformed = [name]
        axis, self._hop, self._lengths = timing_of(self.fields, name, hp.feature_rate)
        self.feature_rate = hp.sample_rate / self._hop
        self.own_fields: CroppedFields = CroppedFields(self.fields, fields, KEYS, self.transforms)
        self._alignment = self.own_fields.alignment(self._hop)
        self._arguments = {"features": name, **self.own_fields.arguments}
        shortest, longest = (
            max(round(seconds * hp.sample_rate / self._hop), 1)
            for seconds in (hp.min_chunk_seconds, hp.max_chunk_seconds)
        )
        self._chunks, self._axis = (shortest, longest), (name, axis)
        filters = {
            "without a speaker": store.column("speaker") < 0,
            f"shorter than min_chunk_seconds={hp.min_chunk_seconds}": self._lengths < shortest,
        }
        if not self._is_standard:
            filters = {f"without {name}": self._lengths == 0, **filters}
        self.choose_rows(filters | self.own_fields.filters(), trains=bool(self.classes))
        trained, validated = (
            np.unique(store.column("speaker")[self.selection.rows[split]]) for split in ("train", "valid")
        )
        if len(trained) and (unseen := np.setdiff1d(validated, trained).size):
            _log.warning(
                "%s: %d of %d validation speakers never train, so a classifier can't name them. "
                "official_splits=False with split_by=uid holds out utterances instead.",
                *(store.url, unseen, len(validated)),
            )

    @property
    def speakers(self) -> list[str]:
        """The names behind `labels`, as in `classes`. They include those that `Speed(new_speakers=True)` makes.

        Example:
            >>> data.speakers
            ['03', '04', '05', '06', '07', '08']
        """
        return self.transforms.speakers(self.store.categories["speaker"])

    def used_settings(self) -> set[str]:
        return super().used_settings() | {"store"}

    def idle_settings(self) -> dict[str, str]:
        hp, idle = self.hp, {}
        if self._is_standard:
            idle["feature_rate"] = f"the rate of {self._name} is known"
        if not hp.var_batch_size:
            idle["batch_multiple"] = "the batch size varies only with var_batch_size"
        if hp.class_weights != "duration":
            idle["weight_exponent"] = "it acts on class_weights=duration"
        if "steps_per_epoch" in hp.given:
            idle["iters_per_epoch"] = "steps_per_epoch replaces it"
        return idle

    def plan_split(self, split: str) -> Schedule:
        hp, speakers = self.hp, self.store.column("speaker")
        if split == "all":
            key_lengths = {"features": self._lengths, **self._own_lengths}
            windows = CropCover(are_joined=False)
            whole = whole_records(self._axis, self._lengths, self._chunks[1], hp.batch_size, key_lengths, windows)
            return whole_pass(self.rows[split], whole, hp.batch_size)
        rows = self.selection.rows[split]
        if split != "train":
            return centre_crops(rows, self._lengths, self._axis, self._chunks[0], hp.batch_size)
        if not self.classes:
            raise SettingsError(f"{self.store.url} names no speakers. Add a speaker column with `tfaudio add-fields`.")
        weights = speaker_weights(hp, self.store.categories["speaker"], speakers[rows], self._lengths[rows])
        sampler = SpeakerSampler(hp, rows, speakers, self._lengths, weights, self._axis, self._chunks, self.mix)
        schedule = sampler.schedule()
        if self.mix:
            self._check_folder_shares(self.mix.shares, sampler.served_shares().sum(axis=0))
        elif hp.class_weights != "uniform":
            self._check_speaker_shares(weights / weights.sum(), sampler.served_shares()[:, 0])
        return schedule

    def _check_folder_shares(self, wanted: np.ndarray, served: np.ndarray) -> None:
        worst = int((wanted - served).argmax())
        if np.abs(wanted - served).max() > MAX_SHARE_ERROR:
            raise SettingsError(
                f"{self.store.folders[worst].storage.url} would get {served[worst]:.2f} of the rows, not its weight "
                f"of {wanted[worst]:.2f}: {_WHY_SHARES_MISS}. Lower its weight, batch_size or max_chunk_seconds."
            )

    def _check_speaker_shares(self, wanted: np.ndarray, served: np.ndarray) -> None:
        worst = int((wanted - served).argmax())
        if wanted[worst] - served[worst] > MAX_SHARE_ERROR:
            _log.warning(
                "SpeakerDataSet gives %r %.2f of the rows, where class_weights asks for %.2f: %s.",
                *(self.classes[worst], served[worst], wanted[worst], _WHY_SHARES_MISS),
            )

    @cached_property
    def _own_lengths(self) -> dict[str, np.ndarray]:
        return self.own_fields.steps_in(self._lengths * self._hop)

    def true_lengths(self, key: str, split: str) -> np.ndarray | None:
        if split != "all":
            return None
        return self._lengths if key == "features" and self._name != WAVEFORM else self._own_lengths.get(key)

    def outputs(self, split: str) -> dict[str, Output]:
        length = self._chunks[0] if split in ("valid", "test") else self.schedule(split).fixed.get(self._axis)
        field = self.fields.spec(self._name)
        shape = tuple(length if axis == self._axis[1] else size for axis, size in enumerate(field.shape))
        return {
            "uid": Output("string"),
            "features": Output(field.dtype, shape),
            "labels": Output("int32"),
            "offsets": Output("int64"),
            **({"lengths": Output("int32")} if split == "all" else {}),
            **self.own_fields.crop_outputs(length and length * self._hop, with_lengths=split == "all"),
        }

    def assemble(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler) -> Batch:
        rows, name, size = plan.rows, self._name, plan.padded[self._axis]
        batch = {"labels": self.store.column("speaker")[rows]}
        if "uid" in keys:
            batch["uid"] = assembler.uids(rows)
        if len(plan.starts):
            starts, real_samples = plan.starts - plan.starts % self._alignment, None
            batch["features"] = assembler.cropped(name, rows, starts, size)
            batch["labels"] = assembler.speaker_ids(batch["labels"], len(self.store.categories["speaker"]))
            batch["offsets"] = assembler.offsets if self._is_standard else np.rint(starts * self._hop).astype(np.int64)
        else:
            batch |= {"lengths": self._lengths[rows].astype(np.int32), "offsets": np.zeros(len(rows), np.int64)}
            batch["features"] = self._whole_features(plan, assembler)
            real_samples = self._lengths[rows] * self._hop
        return batch | self.own_fields.crops(rows, batch["offsets"], size * self._hop, keys, assembler, real_samples)

    def _whole_features(self, plan: Plan, assembler: TransformingAssembler) -> np.ndarray:
        if self._is_standard:
            return assembler.padded(plan, [self._name])[self._name]
        lengths, size = self._lengths[plan.rows], plan.padded[self._axis]
        features = assembler.cropped_and_padded(self._name, plan.rows, np.zeros_like(lengths), lengths, size)
        assembler.transform_features(self._name, features, lengths)
        return features
