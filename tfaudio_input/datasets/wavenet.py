"""`WaveNetDataSet`: fragments of quantised audio, and the same one sample later."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Iterable

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.batch.quantization import one_hot, quantize_stored, soft_one_hot
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.datasets.cropped_fields import CroppedFields
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.crops import fragment_training, grid_pass, whole_records
from tfaudio_input.plan.grid import Grid
from tfaudio_input.plan.schedule import CropCover, Plan, Schedule, WholeRecords
from tfaudio_input.records.columns import Where
from tfaudio_input.records.schema import WAVEFORM
from tfaudio_input.records.store import Locations
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.base import Transform

KEYS = ("inputs", "targets", "loss_mask", "speaker_ids")


def receptive_field(depth: int, stacks: int = 1) -> int:
    """The samples that a WaveNet sees, for the setting `receptive_field`.

    Args:
        depth: Each stack has the dilations 1, 2, 4, …, 2^depth, with kernels of size 2.
        stacks: The number of such stacks.

    Returns:
        stacks × 2^(depth + 1) − (stacks − 1).

    Example:
        >>> from tfaudio_input import receptive_field
        >>> receptive_field(depth=9), receptive_field(depth=9, stacks=3)
        (1024, 3070)
    """
    return stacks * 2 ** (depth + 1) - (stacks - 1)


def fragment_length(depth: int, stacks: int = 1, extra: int = 128) -> int:
    """A value for the setting `fragment_length`: a WaveNet's receptive field and some more, in samples.

    Args:
        depth, stacks: As for `receptive_field`.
        extra: The samples beyond the receptive field. `loss_mask` is 1 on `extra` + 1 steps of each fragment.

    Example:
        >>> from tfaudio_input import fragment_length
        >>> fragment_length(depth=9)
        1152
    """
    return receptive_field(depth, stacks) + extra


class WaveNetDataSet(DataSet):
    """Fragments of quantised audio and the same one sample later, for WaveNet. Preset: `wavenet`.

    An epoch serves each fragment of a grid over the recordings once. The records must hold mono waveforms.

    `train()` and `valid()` give dicts as a `tf.data.Dataset`, and `batches(split)` the same as NumPy arrays.
    `keras(split)` and `generator(split)` give tuples for `model.fit`. By default `x` is `inputs` and `y` is `targets`.

    Keys:
        inputs, targets: uint8 [batch, fragment_length, output_bins], one-hot. With `one_hot=False` they are int32
            [batch, fragment_length] codes, which `dequantize` turns into samples.
        loss_mask: float32 [batch, fragment_length], 0 on the first `receptive_field` − 1 steps. It is absent if that is
            every step. Apply it with `sample_weight="loss_mask"`.
        speaker_ids: int32 [batch], positions in `speakers`, if any record has a speaker.

    Settings:
        fragment_length, fragment_stride: The samples of a fragment, and those from one of the grid to the next.
        receptive_field: The samples that the model sees.
        quantization, output_bins, one_hot: How samples become codes, how many there are, and how they are served.
        soft_target_stdev: Blurs `targets` over neighbouring bins, which makes them float32.
        random_train_batches: Trains on fragments at random positions, off the grid.
        batch_size: The rows of a batch.

    Args:
        hp: An `HParams`, which holds the settings above. `help(HParams)` lists all that there are.
        path: A records folder; a list of them, to join; or `{folder: weight}`, to mix.
        transforms: Augmentation and normalisation, from `tfaudio_input.transforms`. They replace those in `hp`.
        fields: Further stored fields to serve. Those that run along the audio are cropped with `inputs`.
        where: Keeps only some records, as in `lambda r: r.seconds > 3` or `{"speaker": "anna"}`.

    Raises:
        RecordsError: The records are missing, unfinished or damaged.
        SettingsError: The settings contradict the records, or too few records are left for a batch.

    Example:
        >>> from tfaudio_input import HParams, WaveNetDataSet, convert
        >>> hp = HParams.load("wavenet", batch_size=4)
        >>> _ = convert("LJSpeech-1.1", "waveforms", hp)
        >>> inputs, targets = next(WaveNetDataSet(hp, "waveforms").generator("train"))
        >>> inputs.shape, bool((inputs[:, 1:] == targets[:, :-1]).all())
        ((4, 1152, 256), True)
    """

    setting_groups = ("wavenet",)
    default_x, default_y = "inputs", "targets"

    def __init__(
        self,
        hp: HParams,
        path: Locations,
        transforms: Iterable[Transform] | None = None,
        fields: Iterable[str] | None = None,
        where: Where | None = None,
    ) -> None:
        super().__init__(hp, path, transforms, where)
        if self.store.field(WAVEFORM).shape[1:] not in ((), (1,)):
            raise SettingsError(f"WaveNet takes mono audio, and {self.store.url} is stereo. Convert with --channels=1.")
        self.fields.require([WAVEFORM])
        self._samples = self.store.lengths(WAVEFORM)
        self._span = hp.fragment_length + 1
        self._has_loss_mask = hp.receptive_field <= hp.fragment_length
        self.own_fields: CroppedFields = CroppedFields(self.fields, fields, KEYS, self.transforms)
        hops = {name: int(timing.hop) for name, timing in self.own_fields.timings.items() if timing.hop % 1 == 0}
        self._check_frames_fit(hops)
        self._alignment = math.lcm(*hops.values())
        self._arguments = self.own_fields.arguments
        too_short = {f"no longer than fragment_length={hp.fragment_length}": self._samples < self._span}
        self.choose_rows(too_short | self.own_fields.filters())

    def _check_frames_fit(self, hops: dict[str, int]) -> None:
        """A model spreads each frame over its samples, so a fragment must begin and end with a frame."""
        for (name, hop), setting in itertools.product(hops.items(), ("fragment_length", "fragment_stride")):
            if (value := getattr(self.hp, setting)) % hop:
                raise SettingsError(
                    f"{name} has a frame per {hop} samples, so {setting}={value} must be a multiple of that, "
                    f"such as {-(-value // hop) * hop}."
                )

    def idle_settings(self) -> dict[str, str]:
        idle = super().idle_settings()
        if self.hp.random_train_batches:
            idle["shuffle_fragments"] = "random_train_batches draws positions at random"
        if not self._has_loss_mask:
            idle["receptive_field"] = f"it exceeds fragment_length={self.hp.fragment_length}, so there is no loss_mask"
        return idle

    def plan_split(self, split: str) -> Schedule:
        if split == "train":
            return fragment_training(self.hp, self.selection.rows[split], self._samples, self.mix)
        grid = Grid(self.rows[split], self._samples, self._span, self.hp.fragment_stride)
        whole = self._whole_records() if split == "all" else None
        return dataclasses.replace(grid_pass(grid, self.hp.batch_size), whole=whole)

    def _whole_steps(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The inputs that have a target, in whole frames."""
        return np.maximum(self._samples[rows] - 1, 0) // self._alignment * self._alignment

    def _whole_records(self) -> WholeRecords:
        hp, steps, hop = self.hp, self._whole_steps(), self._alignment
        key_lengths = dict.fromkeys(["inputs", "targets", "loss_mask"], steps) | self.own_fields.steps_in(steps)
        context = min(-(-(hp.receptive_field - 1) // hop) * hop, hp.fragment_length - hop)
        if not self._has_loss_mask:
            context = max(hp.fragment_length - hp.fragment_stride, 0)
        windows = CropCover(before=context)
        return whole_records((WAVEFORM, 0), steps, hp.fragment_length, hp.batch_size, key_lengths, windows)

    def outputs(self, split: str) -> dict[str, Output]:
        hp = self.hp
        length = (hp.fragment_length,)
        inputs = Output("uint8", (*length, hp.output_bins)) if hp.one_hot else Output("int32", length)
        return {
            "inputs": inputs,
            "targets": inputs._replace(dtype="float32") if hp.soft_target_stdev else inputs,
            **({"loss_mask": Output("float32", length)} if self._has_loss_mask else {}),
            **({"speaker_ids": Output("int32")} if self.speakers else {}),
            **self.own_fields.crop_outputs(hp.fragment_length),
        }

    def assemble(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler) -> Batch:
        hp, buffers, rows = self.hp, assembler.buffers, plan.rows
        if len(plan.starts):
            starts, size, real_samples = plan.starts - plan.starts % self._alignment, hp.fragment_length, None
            stored = assembler.cropped(WAVEFORM, rows, starts, size + 1, decode=False)
        else:
            starts, size, real_samples = np.zeros_like(rows), plan.padded[WAVEFORM, 0], self._whole_steps(rows)
            plan = plan._replace(padded={(WAVEFORM, 0): size + 1})
            stored = assembler.padded(plan, [WAVEFORM], {WAVEFORM: real_samples + 1})[WAVEFORM]
        codes = quantize_stored(stored.reshape(len(stored), -1), hp.output_bins, hp.quantization)
        batch = {"inputs": codes[:, :-1].copy(), "targets": codes[:, 1:].copy()}
        shape = (len(codes), size, hp.output_bins)
        for key in batch.keys() & keys if hp.one_hot else ():
            if key == "targets" and hp.soft_target_stdev:
                batch[key] = soft_one_hot(batch[key], hp.soft_target_stdev, buffers.array(key, shape, "float32"))
            else:
                batch[key] = one_hot(batch[key], buffers.array(key, shape, "uint8"))
        if "loss_mask" in keys:
            batch["loss_mask"] = np.ones((len(codes), size), np.float32)
            batch["loss_mask"][:, : hp.receptive_field - 1] = 0
        if "speaker_ids" in keys:
            batch["speaker_ids"] = self.speaker_ids_of(plan, assembler)
        return batch | self.own_fields.crops(rows, starts, size, keys, assembler, real_samples)
