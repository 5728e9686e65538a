"""`RecordFacts`: what is known of each record under some settings. Every form of the report is made from it."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from tfaudio_input.datasets.base import DataSet
from tfaudio_input.datasets.emotion_labels import emotion_labels
from tfaudio_input.errors import SettingsError
from tfaudio_input.records.columns import Where, seconds_of
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import INPUTS, SPECTROGRAMS, is_audio_field
from tfaudio_input.records.store import Locations, Store
from tfaudio_input.report.job import own_settings, suggested_dataset
from tfaudio_input.report.training import open_training
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.base import Transform

DROPPED = "dropped"


class RecordFacts:
    """Arrays have one entry per record. A length of 0 is unknown.

    Attributes:
        hp: The settings to train with.
        made_with: The settings that give the stored values their meaning, whatever `hp` says.
    """

    def __init__(
        self,
        path: Locations,
        hp: HParams | None = None,
        dataset: type[DataSet] | None = None,
        transforms: Iterable[Transform] | None = None,
        where: Where | None = None,
    ) -> None:
        self.store = store = Store(path)
        self.reader = Reader(store)
        self.made_with = own_settings(store, hp)
        self.hp = hp or self.made_with
        self.dataset = dataset or suggested_dataset(store, self.hp, self.hp)
        self.training = open_training(self.dataset, self.hp, path, store, transforms, where)
        self.in_subset = self.training.selection.in_subset
        self.fields = {name: field for name, field in store.schema.items() if "/" not in name}
        self.spectrograms = [name for name in SPECTROGRAMS if name in self.fields]
        self.audio = [name for name in self.fields if is_audio_field(name)]

    @cached_property
    def computed(self) -> list[str]:
        """The spectrograms that the dataset computes from the waveforms."""
        data = self.training.data
        return list(filter(data.fields.is_computed, data.fields.served)) if data else []

    @cached_property
    def frames(self) -> np.ndarray:
        """Those that the dataset computes, at the original speed; else the stored ones."""
        if self.training.data and self.computed:
            return self.training.data.fields.lengths(self.computed[0])
        return self._longest(self.spectrograms)

    @cached_property
    def symbols(self) -> np.ndarray:
        return self._longest([INPUTS] if INPUTS in self.fields else [])

    @cached_property
    def seconds(self) -> np.ndarray:
        return np.nan_to_num(seconds_of(self.store, self.made_with))

    @cached_property
    def lengths(self) -> dict[str, np.ndarray]:
        """Seconds, frames and symbols where any record has them, and the length of each own field that varies."""
        lengths = {"seconds": self.seconds, "frames": self.frames, "symbols": self.symbols}
        for name, field in self.fields.items():
            if field.varying_axes and name not in (INPUTS, *self.spectrograms, *self.audio):
                lengths[f"{name}_lengths"] = self.store.lengths(name, axis=field.length_axis)
        return {name: values for name, values in lengths.items() if values.any()}

    @cached_property
    def splits(self) -> np.ndarray:
        """The name of each record's split, or `DROPPED`."""
        splits = np.full(len(self.store), DROPPED)
        for split, rows in self.training.selection.rows.items():
            splits[rows] = split
        return splits

    @cached_property
    def speakers(self) -> tuple[list[str], np.ndarray]:
        """The names, and each record's position among them or -1."""
        return self.store.categories["speaker"], self.store.column("speaker")

    @cached_property
    def classes(self) -> tuple[list[str], np.ndarray]:
        """Like `speakers`, for the emotion classes as the settings name them."""
        try:
            labels = emotion_labels(self.store, self.hp)
        except SettingsError:  # `training.problem` tells why.
            labels = emotion_labels(self.store, HParams())
        return labels.classes, labels.ids

    def texts(self, rows: np.ndarray) -> list[str]:
        if "text" not in self.fields or not len(rows):
            return [""] * len(rows)
        return [(text or b"").decode(errors="replace") for text in self.reader.values(rows, ["text"])["text"]]

    def _longest(self, names: list[str]) -> np.ndarray:
        return np.maximum.reduce([np.zeros(len(self.store), np.int64), *map(self.store.lengths, names)])
