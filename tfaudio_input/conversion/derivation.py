"""Turns a stored record into one under other settings."""

from dataclasses import dataclass

import numpy as np

from tfaudio_input.audio.resampling import mixed_and_resampled
from tfaudio_input.conversion.record import Record
from tfaudio_input.conversion.shards import ShardCounts
from tfaudio_input.errors import BadInputError
from tfaudio_input.features import level
from tfaudio_input.features.fields import scaled_fields
from tfaudio_input.features.spectrogram import Spectrograms
from tfaudio_input.longarray import LongArray, gather
from tfaudio_input.records import schema
from tfaudio_input.records.example import Value, piece_of
from tfaudio_input.records.schema import INPUTS, WAVEFORM, Field
from tfaudio_input.settings import HParams
from tfaudio_input.text import TextEncoder


@dataclass(frozen=True)
class Derivation:
    """All that turns a stored record into a new one.

    Attributes:
        hp: The new settings, and `made_with` the source's.
        stored: The source's fields.
        removed: Those that are not copied as they are.
        computed: The entries of `store` that are made from the waveform.
        recast: Arrays that keep their values under another dtype.
        encoder: Makes `inputs` anew, if they are.
    """

    hp: HParams
    made_with: HParams
    stored: dict[str, Field]
    removed: frozenset[str]
    computed: tuple[str, ...]
    recast: tuple[str, ...]
    encoder: TextEncoder | None

    @property
    def carried(self) -> dict[str, Field]:
        return {name: field for name, field in self.stored.items() if name not in self.removed}

    @property
    def computing(self) -> HParams:
        """The settings under which the stored waveform gives what is computed."""
        trim_db = None if self.made_with.trim_db else self.hp.trim_db
        return self.hp.replace(store=self.computed or ["waveform"], trim_db=trim_db, features=None)

    def apply(self, record: Record, hp: HParams, maker: Spectrograms | None, counts: ShardCounts) -> None:
        """Changes a record that holds the source's features. `hp` is `computing`, and `maker` its spectrograms."""
        source = dict(record.features)
        for name in self.removed:
            record.features.pop(name, None)
            record.features.pop(name + schema.SHAPE_SUFFIX, None)
        unknown: dict[str, int] = {}
        if self.encoder and "text" in source:
            ids, unknown = self.encoder.encode_counting(_bytes(source["text"]).decode())
            record.put(INPUTS, ids)
        for name in source.keys() & self.recast:
            record.put(name, self._array(source, name))
        if self.computed and WAVEFORM in source:
            waveform, start = level.trim(self._mixed_and_resampled(source, WAVEFORM), hp)
            for name, values in scaled_fields(waveform, level.peak_of(waveform), hp, maker).items():
                record.put(name, values)
            record.notes["num_samples"] = len(waveform)
            if hp.trim_db:
                record.notes["trim_start"] = start
            elif "trim_start" in record.notes:
                record.notes["trim_start"] = round(record.notes["trim_start"] * self._stretch)
        elif self.computed:
            self._convert_stems(record, source)
        counts.count_unknown(unknown)

    @property
    def _stretch(self) -> float:
        return self.hp.sample_rate / self.made_with.sample_rate

    def _convert_stems(self, record: Record, source: dict[str, Value]) -> None:
        stems = sorted(filter(schema.is_audio_field, source))
        if not stems or self.computed != ("waveform",):
            raise BadInputError(f"It has no waveform to make {', '.join(self.computed)} from. Leave it out.")
        record.notes.pop("num_samples", None)
        for name in stems:
            samples = self._mixed_and_resampled(source, name)[:]
            record.put(name, samples.reshape(len(samples), -1))

    def _array(self, source: dict[str, Value], name: str) -> np.ndarray:
        field = self.stored[name]
        return field.decode(np.frombuffer(_bytes(source[name]), field.stored_dtype)).reshape(-1, *field.shape[1:])

    def _mixed_and_resampled(self, source: dict[str, Value], name: str) -> LongArray:
        samples = self._array(source, name)
        blocks = [samples.reshape(len(samples), -1)]
        return gather(mixed_and_resampled(blocks, self.made_with.sample_rate, self.hp.sample_rate, self.hp.channels))


def _bytes(value: Value) -> bytes:
    return piece_of("", value).tobytes()
