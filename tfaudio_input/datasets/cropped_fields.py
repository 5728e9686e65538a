"""`fields=` for the jobs that serve crops: what runs along the audio is cropped with it."""

from collections.abc import Collection, Iterable

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.batch.fields import Fields
from tfaudio_input.batch.timing import Timing, has_one_step_per_frame_or_sample, timing_of
from tfaudio_input.datasets.own_fields import OwnFields
from tfaudio_input.delivery.stream import Output
from tfaudio_input.plan.schedule import Plan
from tfaudio_input.records.schema import SPECTROGRAMS, WAVEFORM
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.chain import Chain


class CroppedFields(OwnFields):
    """A field in time gives round(samples / its hop) steps, from the one nearest to the crop's start.

    Where it ends a step or two before the audio, its last step is repeated. Other fields come whole.
    """

    def __init__(self, fields: Fields, asked: Iterable[str] | None, keys: Collection[str], transforms: Chain) -> None:
        self._timed: dict[str, bool] = {}
        super().__init__(fields, asked, keys, transforms)
        self.timings = {name: timing_of(fields, name) for name in self.names if self.is_in_time(name)}

    def is_in_time(self, name: str) -> bool:
        if name not in self._timed:
            self._timed[name] = self._varies(name) or has_one_step_per_frame_or_sample(self._fields, name)
        return self._timed[name]

    def alignment(self, hop: float) -> int:
        """Crops that start at multiples of this many steps of `hop` samples start on a step of the coarsest field."""
        ratios = [timing.hop / hop for timing in self.timings.values()]
        return int(max([1, *(ratio for ratio in ratios if ratio % 1 == 0)]))

    def steps_in(self, samples: np.ndarray) -> dict[str, np.ndarray]:
        """For each field in time, the [records] steps that it gives for so many samples of each record."""
        return {name: timing.steps(samples) * (timing.lengths > 0) for name, timing in self.timings.items()}

    def crop_outputs(self, samples: float | None, *, with_lengths: bool = False) -> dict[str, Output]:
        """For crops of this many samples, or of a number that varies."""
        outputs = self.outputs({})
        for name, timing in self.timings.items():
            field = self._fields.spec(name)
            shape = list(field.shape)
            shape[timing.axis] = None if samples is None else _size(timing, samples)
            outputs[name] = Output(field.dtype, tuple(shape))
            if with_lengths:
                outputs[f"{name}_lengths"] = Output("int32")
        return outputs

    def crops(
        self,
        rows: np.ndarray,
        offsets: np.ndarray,
        samples: float,
        keys: Collection[str],
        assembler: TransformingAssembler,
        real_samples: np.ndarray | None = None,
    ) -> Batch:
        """The fields for the `samples` from each of `offsets`. It may change `assembler.offsets`.

        Args:
            real_samples: [batch] those of each row that are no padding, if not all.
        """
        batch = self.assemble(Plan(rows), keys, assembler)
        for name, timing in self.timings.items():
            size = _size(timing, samples)
            lengths = np.full(len(rows), size) if real_samples is None else timing.steps(real_samples)
            lengths = lengths * (timing.lengths[rows] > 0)
            batch[f"{name}_lengths"] = lengths.astype(np.int32)
            if name in keys:
                batch[name] = self._crop(name, rows, timing.steps(offsets), lengths, size, assembler)
        return batch

    def _crop(
        self,
        name: str,
        rows: np.ndarray,
        starts: np.ndarray,
        lengths: np.ndarray,
        size: int,
        assembler: TransformingAssembler,
    ) -> np.ndarray:
        if self._fields.is_computed(name) or (name == WAVEFORM and assembler.changes_waveforms):
            if starts.any() or (lengths == size).all():
                return assembler.cropped(name, rows, starts, size)
            return assembler.padded(Plan(rows, padded={(name, 0): size}), [name], {name: lengths})[name]
        padding = assembler.silence if name in SPECTROGRAMS else 0
        crops = assembler.cropped_and_padded(name, rows, starts, lengths, size, padding)
        if name in self._fields.transformed:
            assembler.transform_features(name, crops, lengths)
        return crops

    def _whole_names(self) -> list[str]:
        return [name for name in self.names if not self.is_in_time(name)]


def _size(timing: Timing, samples: float) -> int:
    return max(int(timing.steps(samples)), 1)
