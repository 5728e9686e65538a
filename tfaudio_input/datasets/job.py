"""`Job`: the records that a dataset serves, their order, and the state to resume from."""

import dataclasses
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import xxhash

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.batch.fields import Fields
from tfaudio_input.datasets import notices
from tfaudio_input.datasets.speaker_ids import speaker_ids
from tfaudio_input.datasets.state import ORDER_VERSION, State, whole_number
from tfaudio_input.datasets.statistics import training_statistics
from tfaudio_input.datasets.summary import summary_of
from tfaudio_input.datasets.transform_checks import check_transforms_fit, has_frames
from tfaudio_input.datasets.unused_settings import SHARED_SETTINGS
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError, suggest
from tfaudio_input.plan.mix import Mix
from tfaudio_input.plan.schedule import Plan, Schedule, TooFewItemsError
from tfaudio_input.plan.selection import repeated_records, select
from tfaudio_input.plan.splits import TRAIN
from tfaudio_input.records.columns import Where
from tfaudio_input.records.schema import SPECTROGRAMS, STORE_FIELDS, Field
from tfaudio_input.records.store import Locations, Store
from tfaudio_input.records.subset import subset_of
from tfaudio_input.settings import HParams
from tfaudio_input.settings.manifest_file import fingerprint
from tfaudio_input.settings.stored import STORED_GROUPS
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.base import Context, Statistics, Transform, checked_transforms
from tfaudio_input.transforms.chain import Chain
from tfaudio_input.transforms.extractor import EXTRACTED
from tfaudio_input.transforms.tables import from_tables

SPLITS = ("train", "valid", "test", "all")


class Job(ABC):
    """The part of `DataSet` that opens, filters, splits and plans, and that each job fills in."""

    # The groups of settings that shape this job's batches, beside the shared ones. Empty stands for any of them.
    setting_groups: ClassVar[tuple[str, ...]] = ()
    _checks_training = True

    def __init__(
        self, hp: HParams, path: Locations, transforms: Iterable[Transform] | None = None, where: Where | None = None
    ) -> None:
        if not isinstance(hp, HParams):
            raise SettingsError(f"The first argument must be HParams, not {hp!r}. Use HParams.load(preset or folder).")
        self.hp = hp
        self.store = Store(path)
        self.shares = _shares(path)
        self._subset = subset_of(self.store, hp, where)  # Not `where` itself, since a lambda can't be pickled.
        self._replaces_transforms = transforms is not None
        given = from_tables(hp.transforms) if transforms is None else checked_transforms(transforms)
        self.transforms = Chain([*self.own_transforms(), *given])
        self.fields = Fields(self.store, hp, from_waveforms=bool(self.transforms.of("waveform")))
        self._statistics: dict[str, Statistics] = {}
        self._schedules: dict[str, Schedule] = {}
        self._arguments: dict[str, Any] = {}  # What shapes the batches beside the settings, such as the field served.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_schedules": {}}  # Plans are functions, and are made again on first use.

    def __repr__(self) -> str:
        return summary_of(self).text()

    def _repr_html_(self) -> str:
        return summary_of(self).html()

    @classmethod
    def for_inspection(cls, hp: HParams, path: Locations, **arguments: Any) -> Self:
        """Opens it even if training couldn't start, to look at its `selection`. `schedule("train")` then says why."""
        data = cls.__new__(cls)
        data._checks_training = False
        cls.__init__(data, hp, path, **arguments)
        return data

    # What a job supplies.

    @abstractmethod
    def plan_split(self, split: str) -> Schedule:
        """A new job supplies this: the `Schedule` of `split`, which is "train", "valid", "test" or "all".

        It chooses among `self.rows[split]`, as `random_crops` and `centre_crops` do. A plan must depend on nothing but
        the index, the settings and the step. The job's filters don't act on the split "all".
        """

    @abstractmethod
    def outputs(self, split: str) -> dict[str, Output]:
        """A new job supplies this: a dict from each key of the batches of `split` to its `Output`.

        On any dataset, it tells the dtype and the shape of one row of each key, without reading a batch.
        """

    @abstractmethod
    def assemble(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler) -> Batch:
        """A new job supplies this: it reads one batch. Several threads may call it at once.

        `assembler` reads the records, checks their checksums, computes the spectrograms that aren't stored, and applies
        the transforms:

        - `assembler.cropped(name, plan.rows, plan.starts, length)` gives `length` samples or frames of a field from
          each start on, as [batch, length, ...].
        - `assembler.cropped_together(names, plan.rows, plan.starts, length)` gives a dict with the same stretch of
          several fields. Starts and length count steps of the first, so name a spectrogram before "waveform".
        - `assembler.padded(plan, names)` gives a dict of whole fields, padded to `plan.padded`.
        - `assembler.uids(plan.rows)` gives the uids, and `assembler.is_training` says whether this is a training batch.

        Args:
            plan: The `Plan` of this rank's rows.
            keys: The keys that the caller wants. Others need not be read.
            assembler: What reads the fields, with the methods above.

        Returns:
            A dict with at least `keys`. Each is a NumPy array [batch, ...], as `outputs` declares it.
        """

    def true_lengths(self, key: str, split: str) -> np.ndarray | None:
        """For a key that is padded in time, each record's length, so that a finite pass gives the padding no weight."""
        return None

    def own_transforms(self) -> list[Transform]:
        """Those that the job's settings ask for. They run before the user's."""
        return []

    def feature_fields(self) -> dict[str, Field]:
        """The fields that transforms of features act on."""
        names = self.fields.served or [name for name in SPECTROGRAMS if self.fields.may_serve(name)]
        return {name: self.fields.spec(name) for name in names if name in self.fields.transformed}

    def used_settings(self) -> set[str]:
        """The settings that this job reads, beside the shared ones."""
        return set(self.hp.to_dict(*self.setting_groups))

    def idle_settings(self) -> dict[str, str]:
        """The settings that it would read, but that do nothing beside the others. Each has its reason."""
        return {"features": "this job has no choice of features", "batch_multiple": "the batch size doesn't vary"}

    def speaker_ids_of(self, plan: Plan, assembler: TransformingAssembler) -> np.ndarray:
        """[batch] positions in `speakers`. Call it once the audio is assembled, since `Speed` may make new ones."""
        names, ids = self._speaker_ids
        return assembler.speaker_ids(ids[plan.rows], len(names))

    def choose_rows(
        self, filters: Mapping[str, np.ndarray], *, valid_count: int | None = None, trains: bool = True
    ) -> None:
        """A new job ends its constructor with this: it filters and splits the records, and sets `rows` and `selection`.

        Before that, `self.fields` tells what the records hold, without reading them:

        - `require(names)` says which fields the job serves, and checks that the settings agree with them.
        - `lengths(name)` gives each record's samples, frames or symbols, and `has(name)` whether it has the field. Both
          are arrays of shape [records].
        - `spec(name)` gives a field's `dtype` and `shape`, and `name in self.fields` whether it can be served.

        Args:
            filters: For each reason to drop records, a bool [records] mask of them. The log counts them by reason.
            valid_count: Validate on this many records, rather than on `valid_fraction`.
            trains: False opens the dataset even if training couldn't start.

        Raises:
            SettingsError: Training couldn't start, or the transforms don't suit the fields.

        Example:
            >>> from tfaudio_input import DataSet, Output, centre_crops, random_crops
            >>> class MelCrops(DataSet):
            ...     default_x, default_y = "past", "future"
            ...
            ...     def __init__(self, hp, path, transforms=None, where=None):
            ...         super().__init__(hp, path, transforms, where)
            ...         self.fields.require(["mel_targets"])
            ...         self.frames = self.fields.lengths("mel_targets")
            ...         self.choose_rows({"under 150 frames": self.frames < 150})
            ...
            ...     def plan_split(self, split):
            ...         if split == "train":
            ...             return random_crops(self.hp, self.rows[split], self.frames, 150)
            ...         rows = self.rows[split][self.frames[self.rows[split]] >= 150]
            ...         return centre_crops(rows, self.frames, ("mel_targets", 0), 150, self.hp.batch_size)
            ...
            ...     def outputs(self, split):
            ...         return {"past": Output("float32", (100, 80)), "future": Output("float32", (50, 80))}
            ...
            ...     def assemble(self, plan, keys, assembler):
            ...         mel = assembler.cropped("mel_targets", plan.rows, plan.starts, 150)
            ...         return {"past": mel[:, :100], "future": mel[:, 100:]}
            >>> crops = MelCrops(hp, "records")
            >>> crops.selection.dropped
            {'under 150 frames': 6}
            >>> [array.shape for array in next(crops.generator("train"))]
            [(4, 100, 80), (4, 50, 80)]
        """
        store, trains = self.store, trains and self._checks_training
        check_transforms_fit(type(self).__name__, self.transforms, self.fields, self.feature_fields())
        self.selection = selection = select(store, self.hp, filters, valid_count, self._subset)
        once_each = np.flatnonzero(selection.in_subset & ~repeated_records(store, selection.in_subset))
        self.rows = {**selection.rows, "all": once_each}
        notices.log_selection(store, selection, trains)
        notices.log_unused_settings(self, self._replaces_transforms)
        self.fields.log_computed()
        if self.transforms:
            held_out, left_out = np.flatnonzero(selection.split_ids != TRAIN), np.flatnonzero(~selection.in_subset)
            context = Context(self.hp, store, held_out, self.feature_fields(), self.statistics, left_out=left_out)
            self.transforms = self.transforms.opened(context)
        if trains and not (selection.is_all_held_out or selection.is_held_out_subset):
            self.schedule("train")
            if not len(self.rows["valid"]) and valid_count is None and self.hp.valid_fraction:
                notices.log_no_validation(store, selection)

    @cached_property
    def mix(self) -> Mix | None:
        """The shares that training gives to groups of its records."""
        return self.mix_of_folders()

    def mix_of_folders(self) -> Mix | None:
        """The training records by folder, if the folders have weights."""
        rows = self.selection.rows["train"]
        if self.shares is None or len(self.shares) == 1 or not len(rows):
            return None
        folders = self.store.folder_of[rows]
        for number in np.flatnonzero(np.bincount(folders, minlength=len(self.shares)) == 0):
            raise SettingsError(
                f"{self.store.folders[number].storage.url} has a weight, but nothing to train on. "
                f"{self.selection.counts_among(self.store.folder_of == number)} "
                "Relax the filters, hold out less (valid_fraction), or leave it out."
            )
        return Mix(rows, folders, self.shares)

    # What users call.

    @property
    def steps_per_epoch(self) -> int:
        """The batches in one epoch of training, which is the same on every rank. `model.fit` needs it.

        Example:
            >>> len(data.rows["train"]), data.steps_per_epoch
            (43, 10)
        """
        return self.schedule("train").steps

    @property
    def validation_steps(self) -> int:
        """The batches in one pass over the validation split, with the short one at its end.

        Example:
            >>> len(data.rows["valid"]), data.validation_steps
            (5, 2)
        """
        return self.schedule("valid").steps

    @property
    def test_steps(self) -> int:
        """The batches in one pass over the test split. It is 0 if the corpus has none.

        Example:
            >>> data.test_steps
            0
        """
        return self.schedule("test").steps

    @property
    def speakers(self) -> list[str]:
        """The names behind `speaker_ids`, or an empty list. A later folder adds its own at the end.

        Example:
            >>> from tfaudio_input import convert
            >>> _ = convert("EmoDB", "voices", hp)
            >>> TFDataSet(hp, "voices").speakers
            ['03', '04', '05', '06', '07', '08']
        """
        return self.transforms.speakers(self._speaker_ids[0])

    def statistics(self, field: str | None = None) -> Statistics:
        """The mean and the standard deviation of each bin, over the training split's real frames.

        They are of the features before any transform, with each record counted once. They are computed on first use,
        and kept in your cache folder for later runs.

        Args:
            field: By default, the features that the batches hold, or the first spectrogram.

        Returns:
            The named tuple `(mean, std)`, each float32 [bins].

        Raises:
            SettingsError: The field has no frames, as a waveform hasn't.

        Example:
            >>> mean, std = data.statistics("mel")
            >>> mean.shape, std.shape
            ((80,), (80,))
        """
        name = self._field_for_statistics(field)
        if name not in self._statistics:
            self._statistics[name] = training_statistics(self.fields, name, self.selection.rows["train"])
        return Statistics(*(values.copy() for values in self._statistics[name]))

    def state(self, step: int) -> State:
        """What to save with a checkpoint, so that training can go on with the very next batch.

        Give it back as `start_step`. Unlike a bare number, it raises `SettingsError` there if the records or the
        settings have changed, so that the batches would differ.

        Args:
            step: The number of batches that have been trained on.

        Returns:
            A small JSON-ready dict.

        Example:
            >>> batches = data.batches("train")
            >>> first, second = next(batches), next(batches)
            >>> resumed = data.batches("train", start_step=data.state(1))
            >>> next(resumed)["uid"].tolist() == second["uid"].tolist()
            True
        """
        return {
            "step": whole_number(step, "step"),
            "order": ORDER_VERSION,
            "records": self.store.fingerprint,
            "settings": self._settings_fingerprint,
        }

    def schedule(self, split: str) -> Schedule:
        """The `Schedule` of `split`, whose plans say what each batch holds without reading it.

        Example:
            >>> data.schedule("all").plan(1).rows.tolist()
            [4, 5, 6, 7]
        """
        if split not in SPLITS:
            raise SettingsError(f"There is no split {split!r}. {suggest(str(split), SPLITS)}")
        if split not in self._schedules:
            try:
                self._schedules[split] = self._training() if split == "train" else self.plan_split(split)
            except TooFewItemsError as error:
                raise TooFewItemsError(f"{self.store.url}: {error} {self.selection}") from None
        return self._schedules[split]

    # Opening.

    def _training(self) -> Schedule:
        if self.selection.is_all_held_out:
            raise TooFewItemsError(
                "The corpus's own splits hold every record out. official_splits=False trains on them anyway."
            )
        if self.mix:
            self.rows["train"] = self.mix.repeated_rows()
        schedule = self.plan_split("train")
        if "steps_per_epoch" in self.hp.given:
            return dataclasses.replace(schedule, steps=self.hp.steps_per_epoch)
        return schedule

    def _field_for_statistics(self, asked: str | None) -> str:
        name = next(iter(self.feature_fields()), None) if asked is None else STORE_FIELDS.get(asked, asked)
        if name == EXTRACTED:
            raise SettingsError("There are no statistics of an extractor's output. Store it with extract_features.")
        if name is None or not has_frames(name, self.fields.spec(name)):
            problem = f"{type(self).__name__} serves no features" if name is None else f"{name} has no frames"
            raise SettingsError(f"{problem} to take statistics of. Name a spectrogram, as in statistics('mel').")
        return name

    @cached_property
    def _speaker_ids(self) -> tuple[list[str], np.ndarray]:
        return speaker_ids(self.store)

    @cached_property
    def _settings_fingerprint(self) -> str:
        covered = {*self.used_settings(), *SHARED_SETTINGS, *self.hp.to_dict("split", "batch")}
        # The records cover what made them, and `_arguments` names the field that `features` comes to.
        covered -= {"features", *self.hp.to_dict("subset", "transforms", "reading", *STORED_GROUPS)}
        if self.fields.computes_any():
            covered |= self.hp.to_dict("level", "spectrogram").keys()
        settings = {name: value for name, value in self.hp.non_default().items() if name in covered}
        shares = None if self.shares is None else self.shares.tolist()
        training_rows = xxhash.xxh3_64_hexdigest(self.selection.rows["train"].astype("<i8").data)
        parts = [type(self).__name__, settings, self._arguments, shares, training_rows, self.speakers]
        if not self.selection.in_subset.all():  # What is chosen counts, and not how it was said.
            parts.append(xxhash.xxh3_64_hexdigest(np.packbits(self.selection.in_subset).data))
        return fingerprint([*parts, *self.transforms.identity()])


def _shares(path: Locations) -> np.ndarray | None:
    if not isinstance(path, Mapping):
        return None
    for folder, weight in path.items():
        if not isinstance(weight, numbers.Real) or not 0 < float(weight) < math.inf:
            raise SettingsError(f"The weight of {folder} is {weight!r}. Give a number above 0.")
    return np.array(list(path.values()), np.float64) / sum(path.values())
