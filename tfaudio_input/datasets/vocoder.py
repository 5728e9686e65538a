"""`VocoderDataSet`: waveform segments with exactly their mel frames."""

from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.datasets.cropped_fields import CroppedFields
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError
from tfaudio_input.features.framing import frame_counts
from tfaudio_input.plan.crops import centre_crops, random_crops, whole_pass, whole_records
from tfaudio_input.plan.schedule import CropCover, Plan, Schedule
from tfaudio_input.records.columns import Where
from tfaudio_input.records.schema import MEL, WAVEFORM
from tfaudio_input.records.store import Locations
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.base import Transform

KEYS = ("uid", "mel", "waveform", "offsets", "lengths")


class VocoderDataSet(DataSet):
    """Waveform segments with exactly their mel frames, for vocoders such as HiFi-GAN. Preset: `hifigan`.

    Training takes a random segment of each utterance per epoch, and validation the middle one. The split "all" serves
    whole utterances, padded. The records must hold waveforms.

    `train()` and `valid()` give dicts as a `tf.data.Dataset`, and `batches(split)` the same as NumPy arrays.
    `keras(split)` and `generator(split)` give tuples for `model.fit`. By default `x` is `mel` and `y` is `waveform`.

    Keys:
        mel: float32 [batch, frames, bands]. Frame f belongs to the samples from f × `hop_length` on.
        waveform: float32 [batch, frames × hop_length].
        offsets: int64 [batch], where each segment begins in its utterance, in samples.
        lengths: int32 [batch], the real frames. Only the split "all" has it.
        uid: Strings [batch].

    Settings:
        segment_samples: The length of a segment, a multiple of `hop_length`. Shorter utterances are dropped and
            counted.
        batch_size: The rows of a batch.
        features: Another stored field to serve as `mel`, such as a synthesiser's teacher-forced output.

    Args:
        hp: An `HParams`, which holds the settings above. `help(HParams)` lists all that there are.
        path: A records folder; a list of them, to join; or `{folder: weight}`, to mix.
        transforms: Augmentation and normalisation, from `tfaudio_input.transforms`. They replace those in `hp`.
        fields: Further stored fields to serve. Those that run along the audio, such as `pitch`, are cropped with it.
        where: Keeps only some records, as in `lambda r: r.seconds > 3` or `{"speaker": "anna"}`.

    Raises:
        RecordsError: The records are missing, unfinished or damaged.
        SettingsError: The settings contradict the records, or too few records are left for a batch.

    Example:
        >>> from tfaudio_input import HParams, VocoderDataSet, convert
        >>> hp = HParams.load("hifigan", batch_size=4, segment_samples=8192)
        >>> _ = convert("LJSpeech-1.1", "speech", hp)
        >>> mel, waveform = next(VocoderDataSet(hp, "speech").generator("train"))
        >>> mel.shape, waveform.shape
        ((4, 32, 80), (4, 8192))
    """

    setting_groups = ("vocoder",)
    default_x, default_y = "mel", "waveform"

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
        self._name = self.fields.features_field() if hp.features not in (None, WAVEFORM) else MEL
        if self._name not in self.fields or WAVEFORM not in self.fields:
            raise SettingsError(f"A vocoder needs the waveforms of {store.url}. Convert with --store=mel,waveform.")
        field = self.fields.spec(self._name)
        if len(field.shape) != 2 or field.shape[1] is None:
            raise SettingsError(f"features={self._name} is {field}, and a vocoder takes [frames, bands]. Name another.")
        self.fields.require([self._name, WAVEFORM])
        self.fields.transformed = [self._name]
        self.own_fields: CroppedFields = CroppedFields(self.fields, fields, KEYS, self.transforms)
        self._alignment = self.own_fields.alignment(hp.hop_length)
        self._arguments = {"features": self._name, **self.own_fields.arguments}
        self._span, rest = divmod(hp.segment_samples, hp.hop_length)
        if rest:
            raise SettingsError(
                f"segment_samples={hp.segment_samples} must be a multiple of hop_length={hp.hop_length}, "
                f"such as {(self._span + 1) * hp.hop_length}."
            )
        frames, samples = (
            self.fields.lengths(self._name) * self.fields.has_value(self._name),
            self.fields.lengths(WAVEFORM),
        )
        self._check_frames_fit(frames, samples)
        self._frames = np.minimum(frames, samples // hp.hop_length)
        filters = {
            f"without {self._name} or {WAVEFORM}": (frames == 0) | (samples == 0),
            f"shorter than segment_samples={hp.segment_samples}": self._frames < self._span,
        }
        self.choose_rows(filters | self.own_fields.filters())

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

    @cached_property
    def _whole_lengths(self) -> dict[str, np.ndarray]:
        return {"mel": self._frames, **self.own_fields.steps_in(self._frames * self.hp.hop_length)}

    def true_lengths(self, key: str, split: str) -> np.ndarray | None:
        return self._whole_lengths.get(key) if split == "all" else None

    def plan_split(self, split: str) -> Schedule:
        hp, axis = self.hp, (self._name, 0)
        if split == "train":
            return random_crops(hp, self.rows[split], self._frames, self._span)
        if split != "all":
            return centre_crops(self.rows[split], self._frames, axis, self._span, hp.batch_size)
        key_lengths = {**self._whole_lengths, "waveform": self._frames * hp.hop_length}
        windows = CropCover(before=self._span // 4, after=self._span // 4)
        whole = whole_records(axis, self._frames, self._span, hp.batch_size, key_lengths, windows)
        return whole_pass(self.rows[split], whole, hp.batch_size)

    def outputs(self, split: str) -> dict[str, Output]:
        frames, samples = (None, None) if split == "all" else (self._span, self.hp.segment_samples)
        field = self.fields.spec(self._name)
        return {
            "uid": Output("string"),
            "mel": Output(field.dtype, (frames, field.shape[1])),
            "waveform": Output("float32", (samples, *self.store.schema[WAVEFORM].shape[1:])),
            "offsets": Output("int64"),
            **({"lengths": Output("int32")} if split == "all" else {}),
            **self.own_fields.crop_outputs(samples, with_lengths=split == "all"),
        }

    def assemble(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler) -> Batch:
        hop, rows = self.hp.hop_length, plan.rows
        batch = {"uid": assembler.uids(rows)} if "uid" in keys else {}
        if len(plan.starts):
            starts, size, real_samples = plan.starts - plan.starts % self._alignment, self._span, None
            pair = assembler.cropped_together([self._name, WAVEFORM], rows, starts, size)
            batch["offsets"] = assembler.offsets
        else:
            frames, size = self._frames[rows], plan.padded[self._name, 0]
            real_samples = frames * hop
            plan = plan._replace(padded={**plan.padded, (WAVEFORM, 0): size * hop})
            names = [name for name, key in [(self._name, "mel"), (WAVEFORM, "waveform")] if key in keys]
            pair = assembler.padded(plan, names, {self._name: frames, WAVEFORM: real_samples})
            batch |= {"lengths": frames.astype(np.int32), "offsets": np.zeros(len(rows), np.int64)}
        batch |= {"waveform" if name == WAVEFORM else "mel": values for name, values in pair.items()}
        return batch | self.own_fields.crops(rows, batch["offsets"], size * hop, keys, assembler, real_samples)
