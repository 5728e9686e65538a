"""`SeparationDataSet`: segments of sources, and their mixture."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from tfaudio_input import transforms as augment
from tfaudio_input.batch.assembly import Batch
from tfaudio_input.batch.mixing import add_up
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.datasets.cropped_fields import CroppedFields
from tfaudio_input.datasets.prediction.by_uid import distinct_rows
from tfaudio_input.datasets.stems import KEYS, audible_segments, song_lengths, stems_held, stems_of_sources
from tfaudio_input.delivery.stream import Output
from tfaudio_input.padding import pad
from tfaudio_input.plan import randomness
from tfaudio_input.plan.crops import grid_pass, whole_records
from tfaudio_input.plan.grid import Grid
from tfaudio_input.plan.schedule import CropCover, Plan, Schedule
from tfaudio_input.plan.segments import MixedWalk, Walk, segment_training
from tfaudio_input.records.columns import Where
from tfaudio_input.records.store import Locations
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.base import Transform

PITCH_STEPS = 65
PITCH_GRID = 400  # Factors are multiples of 1 / this, about 4 cents, which keeps the resampler's tables small.


class SeparationDataSet(DataSet):
    """Segments of sources and their mixture, for source separation. Preset: `separation`.

    The records hold songs with stems, and a source is a sum of stems. A stem that a song lacks is silence. Training
    draws each source's segments independently, unless `remix=False`. Validation tiles each held-out song with aligned,
    unaugmented segments, to its end.

    `train()` and `valid()` give dicts as a `tf.data.Dataset`, and `batches(split)` the same as NumPy arrays.
    `keras(split)` and `generator(split)` give tuples for `model.fit`. By default `x` is `mixture` and `y` is a dict of
    the sources.

    Keys:
        vocals, accompaniment: float32 [batch, samples, channels]. There is one such key per source, and these are the
            preset's.
        mixture: float32 [batch, samples, channels], their sum, neither scaled nor clipped.
        uid: Strings [batch]. Training has neither this nor the next two.
        offsets: int64 [batch], where each segment begins in its song, in samples.
        lengths: int32 [batch], the real samples. A song's last segment is filled up with silence.

    Settings:
        sources: The stems of each source, as in `{"vocals": "vocals", "rhythm": "drums+bass", "rest": "*"}`.
        segment_seconds: The length of a segment. Shorter songs are dropped and counted.
        remix, mix_audio: Whether sources are drawn independently, and how many segments are summed for each.
        skip_silent_db: Leaves out segments that peak below this level, in dB full scale.
        augment_pitch_semitones, augment_gain_db, augment_swap_channels, augment_flip_sign: Augmentation, off by
            default.
        batch_size, steps_per_epoch: The rows of a batch, and the batches of an epoch.

    Args:
        hp: An `HParams`, which holds the settings above. `help(HParams)` lists all that there are.
        path: A records folder; a list of them, to join; or `{folder: weight}`, to mix.
        transforms: Augmentation and normalisation, from `tfaudio_input.transforms`. They replace those in `hp`.
        fields: Further stored fields to serve, with `remix=False`. Those that run along the audio are cropped with it.
        where: Keeps only some records, as in `lambda r: r.seconds > 3` or `{"speaker": "anna"}`.

    Attributes:
        sources: The names of the sources.

    Raises:
        RecordsError: The records are missing, unfinished or damaged.
        SettingsError: The settings contradict the records, or too few records are left for a batch.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import HParams, SeparationDataSet, write_records
        >>> hp = HParams.load("separation", segment_seconds=1, batch_size=2)
        >>> noise = np.random.default_rng(0).normal(0, 0.1, (4, 2, 100_000, 2))  # It stands in for four songs.
        >>> _ = write_records(({"stem_vocals": vocals, "stem_drums": drums} for vocals, drums in noise), "songs", hp)
        >>> data = SeparationDataSet(hp, "songs")
        >>> mixture, sources = next(data.generator("train"))
        >>> mixture.shape, np.array_equal(mixture, sources["vocals"] + sources["accompaniment"])
        ((2, 44100, 2), True)
    """

    setting_groups = ("separation",)
    default_x = "mixture"

    def __init__(
        self,
        hp: HParams,
        path: Locations,
        transforms: Iterable[Transform] | None = None,
        fields: Iterable[str] | None = None,
        where: Where | None = None,
    ) -> None:
        super().__init__(hp, path, transforms, where)
        self._stems = stems_of_sources(self.store, hp)
        self.sources = self.default_y = list(self._stems)
        self._fields = list(dict.fromkeys(field for fields in self._stems.values() for field in fields))
        self.fields.require(self._fields)
        self._channels = (*self.store.schema[self._fields[0]].shape, 1)[1] or 1
        self._samples = song_lengths(self.store, self._fields)
        self._length = max(round(hp.segment_seconds * hp.sample_rate), 1)
        self._stride = max(round(hp.segment_hop_seconds * hp.sample_rate), 1)
        fastest = max(self.transforms.speed.factors) if self.transforms.speed else 1
        self._span = math.ceil(self._length * max(fastest, 1))  # The most that a segment is made from.
        self._axis = (self._fields[0], 0)
        self.fields.transformed = []
        self.own_fields: CroppedFields = CroppedFields(self.fields, fields, [*self.sources, *KEYS], self.transforms)
        if hp.remix:
            self.own_fields.refuse(self.own_fields.names, "a remix (remix=True), whose rows are of several songs")
        self._arguments = self.own_fields.arguments
        too_short = {f"shorter than segment_seconds={hp.segment_seconds}": self._samples < self._span}
        self.choose_rows(too_short | self.own_fields.filters())

    def songs(self, split: str = "all") -> Iterator[dict[str, Any]]:
        """Each song of a split once, whole and unaugmented, to score a model's `predict` against.

        Args:
            split: "train", "valid", "test" or "all".

        Yields:
            A dict of the song's `uid` (a str), of `mixture` and each source as float32 [samples, channels], and of what
            `fields=` names.

        Example:
            >>> estimates = data.predict(lambda mixture: mixture / 2, "valid")
            >>> for song in data.songs("valid"):
            ...     print((song["vocals"] - estimates[song["uid"]]).shape)
            (100000, 2)
        """
        return self._songs(distinct_rows(self, split))

    def _songs(self, rows: np.ndarray) -> Iterator[dict[str, Any]]:
        keys = [*self.sources, "mixture", *self.own_fields.crop_outputs(None)]
        assembler = self.open_assembler()
        for row in rows:
            plan = Plan(np.array([row]), padded={self._axis: int(self._samples[row])})
            batch = self.assemble(plan, keys, assembler.for_batch(plan))
            yield {"uid": self.store.uid(row), **{key: batch[key][0] for key in keys}}

    def own_transforms(self) -> list[Transform]:
        hp = self.hp
        own: list[Transform] = []
        if hp.augment_pitch_semitones:
            semitones = np.linspace(-1, 1, PITCH_STEPS) * hp.augment_pitch_semitones
            own.append(augment.Speed([round(2 ** (each / 12) * PITCH_GRID) / PITCH_GRID for each in semitones]))
        if hp.augment_gain_db:
            own.append(augment.Gain((-hp.augment_gain_db, hp.augment_gain_db)))
        if hp.augment_swap_channels and hp.channels == 2:
            own.append(augment.SwapChannels())
        if hp.augment_flip_sign:
            own.append(augment.FlipSign())
        return own

    def idle_settings(self) -> dict[str, str]:
        idle = super().idle_settings()
        if not self.hp.remix:
            idle["mix_audio"] = "remix=False serves one segment"
        if self._channels == 1:
            idle["augment_swap_channels"] = "the stems are mono"
        return idle

    def plan_split(self, split: str) -> Schedule:
        hp = self.hp
        if split != "train":
            return self._finite_pass(split)
        if hp.remix:
            walks = [self._walk(source, fields, hp.mix_audio.get(source, 1)) for source, fields in self._stems.items()]
        else:
            walks = [self._walk("the songs", self._fields, 1)]
        return segment_training(hp, walks)

    def _finite_pass(self, split: str) -> Schedule:
        samples, length, size = self._samples, self._length, self.hp.batch_size
        schedule = grid_pass(Grid(self.rows[split], samples + length - 1, length, length), size)
        key_lengths = dict.fromkeys([*self.sources, "mixture"], samples) | self.own_fields.steps_in(samples)
        whole = whole_records(self._axis, samples, length, size, key_lengths, CropCover(length))
        return dataclasses.replace(schedule, whole=whole)

    def _walk(self, name: str, fields: list[str], count: int) -> Walk | MixedWalk:
        """Over the training songs that have any of the stems. Folders that have none don't count for this source."""

        def songs_among(rows: np.ndarray) -> np.ndarray:
            return rows[np.any([self.store.has(field, rows) for field in fields], axis=0)]

        songs = songs_among(self.selection.rows["train"])
        if not (self.mix and len(songs)):
            return self._walk_over(songs, name, fields, count)
        by_folder = {number: own for number, own in enumerate(map(songs_among, self.mix.members())) if len(own)}
        walks = [self._walk_over(own, f"{name} in folder {n + 1}", fields, count) for n, own in by_folder.items()]
        return MixedWalk(name, walks, self.mix.shares[list(by_folder)], self.hp.seed)

    def _walk_over(self, rows: np.ndarray, name: str, fields: list[str], count: int) -> Walk:
        grid = Grid(rows, self._samples, self._span, self._stride)
        level = self.hp.skip_silent_db
        audible = None if level is None else audible_segments(self.store, grid, fields, self._length, level)
        return Walk(name, grid, self._span, count, audible, self.hp.seed)

    def outputs(self, split: str) -> dict[str, Output]:
        audio = dict.fromkeys([*self.sources, "mixture"], Output("float32", (self._length, self._channels)))
        places = {"uid": Output("string"), "offsets": Output("int64"), "lengths": Output("int32")}
        return audio | ({} if split == "train" else places) | self.own_fields.crop_outputs(self._length)

    def assemble(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler) -> Batch:
        size, length = len(plan.rows), plan.padded.get(self._axis, self._length)
        rows = plan.rows.reshape(size, -1)
        starts = plan.starts.reshape(size, -1) if len(plan.starts) else np.zeros_like(rows)
        songs, offsets = rows[:, 0], starts[:, 0]
        lengths = np.minimum(self._samples[songs] - offsets, length)
        batch = self._mixed(rows, starts, lengths, length, assembler)
        batch |= {"offsets": offsets, "lengths": lengths.astype(np.int32)}
        if "uid" in keys:
            batch["uid"] = assembler.uids(songs)
        return batch | self.own_fields.crops(songs, offsets, length, keys, assembler, lengths)

    def _mixed(
        self, rows: np.ndarray, starts: np.ndarray, lengths: np.ndarray, padded: int, assembler: TransformingAssembler
    ) -> Batch:
        """The sources and their mixture, from [batch, segments] rows and starts. Silence follows each row's length."""
        size, are_aligned = len(rows), rows.shape[1] == 1
        spans = np.full(size, self._span) if assembler.is_training else lengths
        counts = [self.hp.mix_audio.get(source, 1) if not are_aligned else 1 for source in self.sources]
        rows, starts = (np.broadcast_to(array, (size, sum(counts))) for array in (rows, starts))
        slots = dict(zip(self.sources, np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1]), strict=True))
        segments = {
            source: self._segments(source, rows[:, own], starts[:, own], spans, assembler)
            for source, own in slots.items()
        }
        shape = (size, padded, self._channels)
        batch = {key: assembler.buffers.array(key, shape, "float32") for key in [*self.sources, "mixture"]}
        for source in self.sources:
            pad(batch[source], lengths.tolist())
        scratch = assembler.buffers.array("segment", (int(spans.max()), self._channels), "float32")
        draw_keys = randomness.hashed(np.arange(sum(counts)), assembler.keys[:, None])
        for row, length in enumerate(lengths.tolist()):  # Row by row, the sums stay in the processor's cache.
            for source, own in slots.items():
                total = batch[source][row, :length]
                if not (assembler.changes_waveforms and length):
                    add_up([stem for _ in own for stem in next(segments[source])], total)
                    continue
                total.fill(0)
                for slot in own:
                    key = draw_keys[row, slot : slot + 1]
                    speed_key = draw_keys[row, :1] if are_aligned else key  # They stay aligned only at one speed.
                    segment = add_up(next(segments[source]), scratch[: spans[row]])
                    total += assembler.transform_segment(segment, length, key, speed_key)
            add_up([batch[source][row] for source in self.sources], batch["mixture"][row])
        return batch

    def _segments(
        self, source: str, rows: np.ndarray, starts: np.ndarray, spans: np.ndarray, assembler: TransformingAssembler
    ) -> Iterator[list[np.ndarray]]:
        """For each of [batch, segments] segments, the stretches of its stems. Those of one row are valid together."""
        per_row = rows.shape[1]
        rows, starts, spans = rows.ravel(), starts.ravel(), spans.repeat(per_row)
        held = stems_held(self.store, self._stems[source], rows)
        readers = {
            field: assembler.reader.stretches(field, rows[has], starts[has], spans[has], held=per_row)
            for field, has in held.items()
        }
        for number in range(len(rows)):
            yield [next(readers[field]) for field, has in held.items() if has[number]]
