"""`VocoderDataSet`: waveform segments with exactly their mel frames."""

from collections.abc import Collection, Iterable

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError
from tfaudio_input.features.framing import frame_counts
from tfaudio_input.plan.crops import centre_crops, random_crops
from tfaudio_input.plan.schedule import Plan, Schedule, single_pass
from tfaudio_input.records.columns import Where
from tfaudio_input.records.schema import MEL, WAVEFORM
from tfaudio_input.records.store import Locations
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.base import Transform


class VocoderDataSet(DataSet):
    """Keys: `uid`, `mel` [batch, frames, mels], `waveform` [batch, frames × hop], and `offsets` [batch] in samples.

    Frame f belongs to the samples from f × hop. Validation takes the middle of each utterance.
    The split "all" serves whole utterances, padded, with their `lengths` in frames.
    The setting `features` names another field to serve as `mel`, such as a synthesiser's teacher-forced output.
    """

    setting_groups = ("vocoder",)
    default_x, default_y = "mel", "waveform"

    def __init__(
        self,
        hp: HParams,
        path: Locations,
        transforms: Iterable[Transform] | None = None,
        where: Where | None = None,
    ) -> None:
        super().__init__(hp, path, transforms, where)
        store, fields = self.store, self.fields
        self._name = fields.features_field() if hp.features not in (None, WAVEFORM) else MEL
        if self._name not in fields or WAVEFORM not in fields:
            raise SettingsError(f"A vocoder needs the waveforms of {store.url}. Convert with --store=mel,waveform.")
        field = fields.spec(self._name)
        if len(field.shape) != 2 or field.shape[1] is None:
            raise SettingsError(f"features={self._name} is {field}, and a vocoder takes [frames, bands]. Name another.")
        fields.require([self._name, WAVEFORM])
        fields.transformed = [self._name]
        self._arguments = {"features": self._name}
        self._span, rest = divmod(hp.segment_samples, hp.hop_length)
        if rest:
            raise SettingsError(
                f"segment_samples={hp.segment_samples} must be a multiple of hop_length={hp.hop_length}, "
                f"such as {(self._span + 1) * hp.hop_length}."
            )
        frames, samples = fields.lengths(self._name) * fields.real(self._name), fields.lengths(WAVEFORM)
        self._check_frames_fit(frames, samples)
        self._frames = np.minimum(frames, samples // hp.hop_length)
        filters = {
            f"without {self._name} or {WAVEFORM}": (frames == 0) | (samples == 0),
            f"shorter than segment_samples={hp.segment_samples}": self._frames < self._span,
        }
        self.choose_rows(filters)

    def _check_frames_fit(self, frames: np.ndarray, samples: np.ndarray) -> None:
        """Any count but that of the settings, samples // hop or one more would pair them wrongly."""
        hop = self.hp.hop_length
        surplus = frames - samples // hop
        fits = (surplus == 0) | (surplus == 1) | (frames == frame_counts(self.hp, samples))
        misfits = np.flatnonzero((frames > 0) & (samples > 0) & ~fits)
        if len(misfits):
            row = misfits[0]
            raise SettingsError(
                f"In {len(misfits):,} records of {self.store.url}, {self._name} doesn't have one frame per "
                f"hop_length={hop} samples: {self.store.uid(row)!r} has {frames[row]:,} frames for {samples[row]:,} "
                f"samples, not {samples[row] // hop:,}. Write frames of this hop length, from the waveform as stored."
            )

    def idle_settings(self) -> dict[str, str]:
        idle = super().idle_settings()
        del idle["features"]
        return idle | ({"features": "the waveform is its target"} if self.hp.features == WAVEFORM else {})

    def true_lengths(self, key: str, split: str) -> np.ndarray | None:
        return self._frames if (key, split) == ("mel", "all") else None

    def plan_split(self, split: str) -> Schedule:
        if split == "train":
            return random_crops(self.hp, self.rows[split], self._frames, self._span)
        if split == "all":
            return single_pass(len(self.rows[split]), self.hp.batch_size, self._whole_plan)
        return centre_crops(self.rows[split], self._frames, (self._name, 0), self._span, self.hp.batch_size)

    def _whole_plan(self, items: np.ndarray) -> Plan:
        rows = self.rows["all"][items]
        frames = max(int(self._frames[rows].max()), 1)
        return Plan(rows, padded={(self._name, 0): frames, (WAVEFORM, 0): frames * self.hp.hop_length})

    def outputs(self, split: str) -> dict[str, Output]:
        frames, samples = (None, None) if split == "all" else (self._span, self.hp.segment_samples)
        field = self.fields.spec(self._name)
        return {
            "uid": Output("string"),
            "mel": Output(field.dtype, (frames, field.shape[1])),
            "waveform": Output("float32", (samples, *self.store.schema[WAVEFORM].shape[1:])),
            "offsets": Output("int64"),
            **({"lengths": Output("int32")} if split == "all" else {}),
        }

    def assemble(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler) -> Batch:
        hop, rows = self.hp.hop_length, plan.rows
        batch = {"uid": assembler.uids(rows)} if "uid" in keys else {}
        if not len(plan.starts):
            frames = self._frames[rows]
            whole = assembler.padded(plan, [self._name, WAVEFORM], {self._name: frames, WAVEFORM: frames * hop})
            lengths = {"lengths": frames.astype(np.int32), "offsets": np.zeros(len(rows), np.int64)}
            return batch | lengths | {"mel": whole[self._name], "waveform": whole[WAVEFORM]}
        crops = assembler.cropped_together([self._name, WAVEFORM], rows, plan.starts, self._span)
        return batch | {"mel": crops[self._name], "waveform": crops[WAVEFORM], "offsets": assembler.offsets}
