"""The assembler that jobs use. It computes what isn't stored, and applies the transforms on the way."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tfaudio_input.audio.channels import mono
from tfaudio_input.batch.assembly import Assembler, Batch
from tfaudio_input.batch.fields import Fields
from tfaudio_input.errors import SettingsError
from tfaudio_input.features.framing import Framing, samples_for
from tfaudio_input.features.whisper import END_FRAMES, add_end_frames, fill_as_whisper
from tfaudio_input.padding import pad
from tfaudio_input.plan import randomness
from tfaudio_input.plan.schedule import Plan
from tfaudio_input.records.reader import Target
from tfaudio_input.records.schema import MEL, SPECTROGRAMS, WAVEFORM, time_axis
from tfaudio_input.transforms.chain import Chain
from tfaudio_input.transforms.rows import Resampling, Rows
from tfaudio_input.transforms.windows import EVERYTHING, Crop, Windows, crop_speeds, crop_windows, whole_windows

SAMPLES_AT_ONCE = 1 << 23  # Of all rows together. It bounds the memory that waveforms take on their way to features.


class Place(NamedTuple):
    """Where some training rows lie in the endless stream. Their random draws depend on nothing else.

    Attributes:
        first_row: The place of the first in the batch of all ranks.
        group_size: The rows that share a speaker, and so a speed.
    """

    seed: int
    step: int
    first_row: int = 0
    group_size: int = 1


class TransformingAssembler(Assembler):
    """`padded` and `cropped` give any field of `Fields`, as the transforms leave it.

    One is opened per stream, and `for_batch` gives a light copy of it for each batch.
    """

    def __init__(self, fields: Fields, chain: Chain) -> None:
        super().__init__(fields.store, fields.hp.silence, fields.kept)
        self._fields, self._chain = fields, chain
        self._plan: Plan
        self._place: Place | None = None
        self.speeds: np.ndarray | None = None  # Each row's position among `Speed`'s factors, once that is known.
        self.offsets: np.ndarray  # After `cropped`: where each crop begins in its record, in samples.

    def for_batch(self, plan: Plan, place: Place | None = None) -> Self:
        """With a `place`, the batch is one of training."""
        own = object.__new__(type(self))  # Several times as fast as `copy.copy`.
        vars(own).update(vars(self))
        own._plan, own._place, own.speeds = plan, place, plan.speeds
        return own

    @property
    def is_training(self) -> bool:
        return self._place is not None

    @cached_property
    def keys(self) -> np.ndarray:
        """[batch] uint64. Outside training they follow the record, so that every pass is the same."""
        rows = self._plan.rows.reshape(len(self._plan.rows), -1)[:, 0]
        if self._place is None:
            return self.store.column("uid_hash")[rows]
        seed, step, first_row, _ = self._place
        return randomness.hashed(first_row + np.arange(len(rows)), randomness.key(seed, "transforms", step))

    @property
    def changes_waveforms(self) -> bool:
        return bool(self._chain.of("waveform", training=self.is_training))

    def padded(self, plan: Plan, names: Sequence[str], cut_to: Mapping[str, np.ndarray] | None = None) -> Batch:
        made = [name for name in names if self._is_made(name)]
        batch = super().padded(plan, [name for name in names if name not in made], cut_to)
        if not made and not self._chain:
            return batch
        lengths = {
            name: self.real_lengths(name, plan, (cut_to or {}).get(name))
            for name in names
            if name in made or self._gets_transforms(name)
        }
        if made:
            if self._chain.speed and self.is_training and plan.speeds is None:
                raise SettingsError("Speed changes lengths, and this job plans whole records without it. Leave it out.")
            windows = whole_windows(self.store.lengths(WAVEFORM, plan.rows), self._chain.speed, plan.speeds)
            sizes = {name: plan.padded[name, 0] for name in made}
            batch |= self._made(plan.rows, windows, sizes, lengths)
        for name in filter(self._gets_transforms, names):
            self.transform_features(name, batch[name], lengths[name])
        return batch

    def whisper_mel(self, plan: Plan) -> np.ndarray:
        """[batch, frames, bands] of whole records, each as Whisper makes it from the clip and the zeros after it."""
        hp, rows = self._fields.hp, plan.rows
        batch = self.buffers.array(MEL, (len(rows), plan.padded[MEL, 0], hp.mel_width), "float32")
        if self._is_made(MEL):
            maker = self._fields.spectrograms((MEL,))
            windows = whole_windows(self.store.lengths(WAVEFORM, rows), self._chain.speed, plan.speeds)
            for part, audio, gains in self._transformed_audio(rows, windows, with_gains=True):
                dither_keys = self.keys[part] if self.is_training else None
                fill_as_whisper(hp, maker, _mixed_down(audio), audio.lengths, batch[part], gains, dither_keys)
        else:
            lengths = self.store.lengths(MEL, rows)
            target: Target
            if self.store.schema[MEL].stored_as:
                target = self._decoder_into(MEL, batch)
            else:
                target = batch.reshape(-1).view(np.uint8).data, batch.strides[0]
            counts = self.store.lengths(END_FRAMES, rows).tolist()
            ends = self.read_small(rows, {END_FRAMES: [max(counts)]}, {MEL: target})[END_FRAMES]
            for row, length, end, count in zip(batch, lengths.tolist(), ends, counts, strict=True):
                add_end_frames(hp, row, length, end[:count])
        if self._gets_transforms(MEL):
            self.transform_features(MEL, batch, self.real_lengths(MEL, plan, None))
        return batch

    def cropped(self, name: str, rows: np.ndarray, starts: np.ndarray, length: int, decode: bool = True) -> np.ndarray:
        """As in `Assembler`, but what is computed or transformed is float32 even without `decode`."""
        if not self._is_made(name) and not self._gets_transforms(name):
            self.offsets = starts * self._fields.samples_per_step(name)
            return super().cropped(name, rows, starts, length, decode)
        return self.cropped_together([name], rows, starts, length)[name]

    def cropped_together(self, names: Sequence[str], rows: np.ndarray, starts: np.ndarray, length: int) -> Batch:
        """The same stretch of several fields. `starts` and `length` count steps of the first, whose are the longest."""
        hop = self._fields.samples_per_step(names[0])
        ratios = {name: hop // self._fields.samples_per_step(name) for name in names}
        self.offsets = starts * hop
        batch = {}
        for name in (name for name in names if not self._is_made(name)):
            batch[name] = super().cropped(name, rows, starts * ratios[name], length * ratios[name])
        if sizes := {name: length * ratios[name] for name in names if name not in batch}:
            samples, crop = self.store.lengths(WAVEFORM, rows), self._crop(length * hop)
            if self._chain.speed and self._place:
                self.speeds = crop_speeds(self._chain.speed, self.keys, samples, crop.needed, self._place.group_size)
            windows = crop_windows(samples, self.offsets, crop, self._chain.speed, self.speeds)
            self.offsets = windows.offsets
            batch |= self._made(rows, windows, sizes, {name: np.full(len(rows), size) for name, size in sizes.items()})
        for name in filter(self._gets_transforms, names):
            self.transform_features(name, batch[name], np.full(len(rows), length * ratios[name]))
        return batch

    def transform_features(self, name: str, array: np.ndarray, lengths: np.ndarray, *, is_target: bool = False) -> None:
        """Changes a padded batch in place. A target gets only the transforms that every split gets."""
        training = self.is_training and not is_target
        if self._chain.of("features", training=training):
            lengths = lengths.astype(np.int64)
            served = np.stack([np.zeros_like(lengths), lengths], axis=1)
            rows = Rows(name, array, lengths, self.keys, np.arange(len(array)), served, self)
            self._chain.run(rows, "features", training=training)

    def transform_segment(self, segment: np.ndarray, length: int, key: np.ndarray, speed_key: np.ndarray) -> np.ndarray:
        """[length, channels] from a float32 segment, which it may change. The keys are uint64 [1]."""
        zero, read, lengths = np.zeros(1, np.int64), np.array([len(segment)]), np.array([length])
        resampling = None
        if self._chain.speed and self.is_training:
            resampling = Resampling(
                crop_speeds(self._chain.speed, speed_key, read, length, 1), zero, zero, lengths, lengths
            )
        rows = Rows(WAVEFORM, segment[None], read, key, zero, np.array([[0, length]]), self, resampling)
        return self._chain.run(rows, "waveform", training=self.is_training).array[0, :length]

    def speaker_ids(self, ids: np.ndarray, count: int) -> np.ndarray:
        """The ids of `count` speakers, moved to those of the new speakers that `Speed` has made of them."""
        return ids if self.speeds is None else ids + np.int32(count) * self._chain.speaker_blocks(self.speeds)

    def _is_made(self, name: str) -> bool:
        if name == WAVEFORM:
            return self.changes_waveforms
        return name in SPECTROGRAMS and self._fields.is_computed(name)

    def _gets_transforms(self, name: str) -> bool:
        return name in self._fields.transformed and bool(self._chain.of("features", training=self.is_training))

    def real_lengths(self, name: str, plan: Plan, cut_to: np.ndarray | None) -> np.ndarray:
        """[batch] the steps in time of each whole record that are no padding."""
        axis = 0 if name == WAVEFORM else time_axis(len(self._fields.spec(name).shape))
        factors = (
            np.array(self._chain.speed.factors)[plan.speeds] if self._chain.speed and plan.speeds is not None else 1
        )
        lengths = self._fields.lengths(name, axis, rows=plan.rows, speed=factors)
        return lengths if cut_to is None else np.minimum(lengths, cut_to)

    def _crop(self, length: int) -> Crop:
        """Every field's crop gets the same margins, so that all come from the same transformed samples."""
        if not self._fields.computes_any():
            return Crop(length, length)
        framing = Framing.of_spectrogram(self._fields.hp)
        needed = max(length, int(samples_for(self._fields.hp, length // framing.hop)))
        if self._fields.needs_whole_utterance:
            return Crop(length, needed, EVERYTHING, EVERYTHING, framing.hop)
        before = -(-(max(framing.lead, 0) + 1) // framing.hop) * framing.hop  # Pre-emphasis looks one sample back.
        after = max(framing.length - framing.lead - framing.hop, framing.lead + 1 - length, needed - length, 0) + 1
        return Crop(length, needed, before, after, framing.hop)

    def _made(
        self, rows: np.ndarray, windows: Windows, sizes: Mapping[str, int], lengths: Mapping[str, np.ndarray]
    ) -> Batch:
        """Reads and transforms the windows, and makes each field of them: `lengths` steps, padded to `sizes`."""
        batch = {}
        for name, size in sizes.items():
            shape = (len(rows), size, *(each or 0 for each in self._fields.spec(name).shape[1:]))
            batch[name] = self.buffers.array(name, shape, "float32")
        names = tuple(name for name in sizes if name != WAVEFORM)
        for part, audio, gains in self._transformed_audio(rows, windows, with_gains=bool(names)):
            leads = audio.served[:, 0]
            if WAVEFORM in batch:
                counts = np.minimum(lengths[WAVEFORM][part], audio.lengths - leads)
                for source, target, lead, count in zip(audio.array, batch[WAVEFORM][part], leads, counts, strict=True):
                    target[:count] = source[lead : lead + count]
                pad(batch[WAVEFORM][part], counts.tolist())
            if names:
                spectrograms = self._fields.spectrograms(names)
                signals = _mixed_down(audio)
                first_frames = leads // spectrograms.framing.hop
                counts = np.minimum(lengths[names[0]][part], spectrograms.frame_counts(audio.lengths) - first_frames)
                out = {name: batch[name][part] for name in names}
                dither_keys = self.keys[part] if self.is_training else None
                spectrograms.fill(signals, audio.lengths, out, first_frames, counts, gains, dither_keys)
                for values in out.values():
                    pad(values, counts.tolist(), self.silence)
        return batch

    def _transformed_audio(
        self, rows: np.ndarray, windows: Windows, *, with_gains: bool
    ) -> Iterator[tuple[slice, Rows, np.ndarray | None]]:
        """Some rows at a time, and the gains that their spectrograms need."""
        for part in _parts(windows.lengths):
            audio = self._read(rows, windows, part)
            gains = self._fields.gains(audio.array, audio.lengths) if with_gains else None
            yield part, self._chain.run(audio, "waveform", training=self.is_training), gains

    def _read(self, rows: np.ndarray, windows: Windows, part: slice) -> Rows:
        field, lengths = self.store.schema[WAVEFORM], windows.lengths[part]
        shape = (len(lengths), max(int(lengths.max()), 1), *(size or 0 for size in field.shape[1:]))
        array = self.buffers.array("audio", shape, "float32")
        chosen = np.flatnonzero(lengths)  # In the split "all", a record may have no audio.
        stretches = self.reader.stretches(WAVEFORM, rows[part][chosen], windows.firsts[part][chosen], lengths[chosen])
        for row, stretch in zip(chosen.tolist(), stretches, strict=True):
            field.decode(stretch, array[row, : len(stretch)])
        resampling = windows.resampling and Resampling(*(values[part] for values in windows.resampling))
        return Rows(WAVEFORM, array, lengths, self.keys[part], chosen, windows.served[part], self, resampling)


def _parts(lengths: np.ndarray) -> Iterator[slice]:
    count = -(-len(lengths) * max(int(lengths.max()), 1) // SAMPLES_AT_ONCE)
    size = -(-len(lengths) // count)
    return (slice(first, first + size) for first in range(0, len(lengths), size))


def _mixed_down(audio: Rows) -> np.ndarray:
    if audio.array.ndim == 2:
        return audio.array
    signals = np.empty(audio.array.shape[:2], np.float32)
    for row, length in enumerate(audio.lengths.tolist()):
        signals[row, :length] = mono(audio.array[row, :length])
    return signals
