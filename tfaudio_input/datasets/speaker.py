"""`SpeakerDataSet`: equally long chunks of speakers drawn by weight."""

import logging
from collections.abc import Collection, Iterable

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.crops import centre_crops
from tfaudio_input.plan.schedule import Plan, Schedule, single_pass
from tfaudio_input.plan.speakers import SpeakerSampler, speaker_weights
from tfaudio_input.records.columns import Where
from tfaudio_input.records.schema import SPECTROGRAMS, WAVEFORM
from tfaudio_input.records.store import Locations
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.base import Transform

MAX_SHARE_ERROR = 0.015
_WHY_SHARES_MISS = (
    "a speaker has at most one group of num_egs_per_class × num_egs_per_utt rows in a batch, "
    "and none where the chunk is longer than all their utterances"
)
_log = logging.getLogger("tfaudio_input")


class SpeakerDataSet(DataSet):
    """Keys: `uid`, `features` ([batch, samples] or [batch, frames, mels]), `labels` and `offsets` [batch] in samples.

    `labels` index `classes`. Validation takes `min_chunk_seconds` from the middle of each utterance.
    The split "all" serves whole utterances, padded, with their `lengths`, and the label -1 for unknown speakers.
    """

    setting_groups = ("speaker",)
    default_x, default_y = "features", "labels"

    def __init__(
        self,
        hp: HParams,
        path: Locations,
        transforms: Iterable[Transform] | None = None,
        where: Where | None = None,
    ) -> None:
        super().__init__(hp, path, transforms, where)
        store = self.store
        self.classes = self.speakers
        self._name = self.fields.features_field()
        if self._name not in (WAVEFORM, *SPECTROGRAMS):
            raise SettingsError(f"features={self._name} has no known frame rate to chunk by. Choose waveform or mel.")
        self.fields.require([self._name])
        self.fields.transformed = [self._name]
        self._arguments = {"features": self._name}
        self._hop = 1 if self._name == WAVEFORM else hp.hop_length
        shortest, longest = (
            max(round(seconds * hp.sample_rate / self._hop), 1)
            for seconds in (hp.min_chunk_seconds, hp.max_chunk_seconds)
        )
        self._chunks, self._axis = (shortest, longest), (self._name, 0)
        self._lengths = self.fields.lengths(self._name)
        filters = {
            "without a speaker": store.column("speaker") < 0,
            f"shorter than min_chunk_seconds={hp.min_chunk_seconds}": self._lengths < shortest,
        }
        self.choose_rows(filters, trains=bool(self.classes))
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
        """The names behind `labels`."""
        return self.transforms.speakers(self.store.categories["speaker"])

    def used_settings(self) -> set[str]:
        return super().used_settings() | {"store"}

    def idle_settings(self) -> dict[str, str]:
        hp, idle = self.hp, {}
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
            return single_pass(len(self.rows[split]), hp.batch_size, self._whole_plan)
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

    def _whole_plan(self, items: np.ndarray) -> Plan:
        rows = self.rows["all"][items]
        return Plan(rows, padded={self._axis: int(self._lengths[rows].max())})

    def true_lengths(self, key: str, split: str) -> np.ndarray | None:
        return self._lengths if (key, split) == ("features", "all") and self._name != WAVEFORM else None

    def outputs(self, split: str) -> dict[str, Output]:
        length = self._chunks[0] if split in ("valid", "test") else self.schedule(split).fixed.get(self._axis)
        return {
            "uid": Output("string"),
            "features": Output("float32", (length, *self.fields.spec(self._name).shape[1:])),
            "labels": Output("int32"),
            "offsets": Output("int64"),
            **({"lengths": Output("int32")} if split == "all" else {}),
        }

    def assemble(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler) -> Batch:
        rows, name = plan.rows, self._name
        batch = {"labels": self.store.column("speaker")[rows]}
        if "uid" in keys:
            batch["uid"] = assembler.uids(rows)
        if len(plan.starts):
            features = assembler.cropped(name, rows, plan.starts, plan.padded[self._axis])
            labels = assembler.speaker_ids(batch["labels"], len(self.store.categories["speaker"]))
            return batch | {"features": features, "labels": labels, "offsets": assembler.offsets}
        lengths = {"lengths": self._lengths[rows].astype(np.int32), "offsets": np.zeros(len(rows), np.int64)}
        return batch | lengths | {"features": assembler.padded(plan, [name])[name]}
