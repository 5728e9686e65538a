"""`WaveNetDataSet`: fragments of quantised audio, and the same one sample later."""

from collections.abc import Collection, Iterable

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.batch.quantization import one_hot, quantize_stored, soft_one_hot
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.crops import fragment_training, grid_pass
from tfaudio_input.plan.grid import Grid
from tfaudio_input.plan.schedule import Plan, Schedule
from tfaudio_input.records.columns import Where
from tfaudio_input.records.schema import WAVEFORM
from tfaudio_input.records.store import Locations
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.base import Transform


def receptive_field(depth: int, stacks: int = 1) -> int:
    """Samples that a WaveNet sees when each of its stacks has the dilations 1, 2, 4, …, 2^depth."""
    return stacks * 2 ** (depth + 1) - (stacks - 1)


def fragment_length(depth: int, stacks: int = 1, extra: int = 128) -> int:
    """A fragment length that covers such a WaveNet's receptive field, and `extra` samples more."""
    return receptive_field(depth, stacks) + extra


class WaveNetDataSet(DataSet):
    """Keys: `inputs` and `targets`, [batch, length, bins] uint8 one-hot or [batch, length] int32 codes;
    `loss_mask` [batch, length], 0 while the receptive field fills; and `speaker_ids` [batch] if speakers are known.
    """

    setting_groups = ("wavenet",)
    default_x, default_y = "inputs", "targets"

    def __init__(
        self,
        hp: HParams,
        path: Locations,
        transforms: Iterable[Transform] | None = None,
        where: Where | None = None,
    ) -> None:
        super().__init__(hp, path, transforms, where)
        if self.store.field(WAVEFORM).shape[1:] not in ((), (1,)):
            raise SettingsError(f"WaveNet takes mono audio, and {self.store.url} is stereo. Convert with --channels=1.")
        self.fields.require([WAVEFORM])
        self._samples = self.store.lengths(WAVEFORM)
        self._span = hp.fragment_length + 1
        self._loss_mask = (np.arange(hp.fragment_length) >= hp.receptive_field - 1).astype(np.float32)
        self.choose_rows({f"no longer than fragment_length={hp.fragment_length}": self._samples < self._span})

    def idle_settings(self) -> dict[str, str]:
        idle = super().idle_settings()
        if self.hp.random_train_batches:
            idle["shuffle_fragments"] = "random_train_batches draws positions at random"
        if not self._loss_mask.any():
            idle["receptive_field"] = f"it exceeds fragment_length={self.hp.fragment_length}, so there is no loss_mask"
        return idle

    def plan_split(self, split: str) -> Schedule:
        if split == "train":
            return fragment_training(self.hp, self.selection.rows[split], self._samples, self.mix)
        return grid_pass(Grid(self.rows[split], self._samples, self._span, self.hp.fragment_stride), self.hp.batch_size)

    def outputs(self, split: str) -> dict[str, Output]:
        hp = self.hp
        length = (hp.fragment_length,)
        inputs = Output("uint8", (*length, hp.output_bins)) if hp.one_hot else Output("int32", length)
        return {
            "inputs": inputs,
            "targets": inputs._replace(dtype="float32") if hp.soft_target_stdev else inputs,
            **({"loss_mask": Output("float32", length)} if self._loss_mask.any() else {}),
            **({"speaker_ids": Output("int32")} if self.speakers else {}),
        }

    def assemble(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler) -> Batch:
        hp, buffers = self.hp, assembler.buffers
        stored = assembler.cropped(WAVEFORM, plan.rows, plan.starts, self._span, decode=False)
        codes = quantize_stored(stored.reshape(len(stored), -1), hp.output_bins, hp.quantization)
        batch = {"inputs": codes[:, :-1].copy(), "targets": codes[:, 1:].copy()}
        shape = (len(codes), hp.fragment_length, hp.output_bins)
        for key in batch.keys() & keys if hp.one_hot else ():
            if key == "targets" and hp.soft_target_stdev:
                batch[key] = soft_one_hot(batch[key], hp.soft_target_stdev, buffers.array(key, shape, "float32"))
            else:
                batch[key] = one_hot(batch[key], buffers.array(key, shape, "uint8"))
        if "loss_mask" in keys:
            batch["loss_mask"] = self._loss_mask[None].repeat(len(codes), axis=0)
        if "speaker_ids" in keys:
            batch["speaker_ids"] = self.speaker_ids_of(plan, assembler)
        return batch
