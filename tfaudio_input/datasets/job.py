"""`Job`: the records that a dataset serves, their order, and the state to resume from."""

import dataclasses
import logging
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
from tfaudio_input.datasets.speaker_ids import speaker_ids
from tfaudio_input.datasets.state import ORDER_VERSION, State, whole_number
from tfaudio_input.datasets.statistics import training_statistics
from tfaudio_input.datasets.summary import summary_of
from tfaudio_input.datasets.transform_checks import check_transforms_fit, has_frames
from tfaudio_input.datasets.unused_settings import SHARED_SETTINGS, unused_settings
from tfaudio_input.delivery.stream import Output
from tfaudio_input.display import first_names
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
_log = logging.getLogger("tfaudio_input")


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
        """The plans for one of `SPLITS`."""

    @abstractmethod
    def outputs(self, split: str) -> dict[str, Output]:
        """Each key of a batch, with the shape of one row."""

    @abstractmethod
    def assemble(self, plan: Plan, keys: Collection[str], assembler: TransformingAssembler) -> Batch:
        """At least the given keys of the batch that `plan` describes."""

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
        """Ends a job's constructor: filters and splits the records, and fails now if training would."""
        store, trains = self.store, trains and self._checks_training
        check_transforms_fit(type(self).__name__, self.transforms, self.fields, self.feature_fields())
        self.selection = selection = select(store, self.hp, filters, valid_count, self._subset)
        once_each = np.flatnonzero(selection.in_subset & ~repeated_records(store, selection.in_subset))
        self.rows = {**selection.rows, "all": once_each}
        _log.log(logging.WARNING if selection.dropped and trains else logging.INFO, "%s: %s", store.url, selection)
        self._log_shared_speakers()
        self._log_moved_records()
        self._log_unused_settings()
        self.fields.log_computed()
        if self.transforms:
            held_out, left_out = np.flatnonzero(selection.split_ids != TRAIN), np.flatnonzero(~selection.in_subset)
            context = Context(self.hp, store, held_out, self.feature_fields(), self.statistics, left_out=left_out)
            self.transforms = self.transforms.opened(context)
        if trains and not (selection.is_all_held_out or selection.is_held_out_subset):
            self.schedule("train")
            if not len(self.rows["valid"]) and valid_count is None and self.hp.valid_fraction:
                remedy = "" if selection.in_subset.all() else ", or widen the subset"
                _log.warning("%s: no record is left for validation. Raise valid_fraction%s.", store.url, remedy)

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
        return self.schedule("train").steps

    @property
    def validation_steps(self) -> int:
        return self.schedule("valid").steps

    @property
    def test_steps(self) -> int:
        return self.schedule("test").steps

    @property
    def speakers(self) -> list[str]:
        """The names behind `speaker_ids`. A later folder adds its own at the end."""
        return self.transforms.speakers(self._speaker_ids[0])

    def statistics(self, field: str | None = None) -> Statistics:
        """The `mean` and `std` of each bin over the training split's real frames, as float32 [bins].

        They are of the features before any transform, with each record counted once. They are computed on first use,
        and kept in your cache folder for later runs.

        Args:
            field: By default, the features that the batches hold, or the first spectrogram.

        Example:
            >>> mean, std = data.statistics()
            >>> mel = model.predict(text) * std + mean
        """
        name = self._field_for_statistics(field)
        if name not in self._statistics:
            self._statistics[name] = training_statistics(self.fields, name, self.selection.rows["train"])
        return Statistics(*(values.copy() for values in self._statistics[name]))

    def state(self, step: int) -> State:
        """What to save with a checkpoint and give back as `start_step`, which then notices any change."""
        return {
            "step": whole_number(step, "step"),
            "order": ORDER_VERSION,
            "records": self.store.fingerprint,
            "settings": self._settings_fingerprint,
        }

    def schedule(self, split: str) -> Schedule:
        """A split's plans, which say what each batch holds without reading it."""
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

    def _log_shared_speakers(self) -> None:
        if names := self.selection.shared_speakers:
            _log.warning(
                "%s: the corpus's own splits are kept, though %d of their held-out speakers (%s) train too. "
                "To hold them out whole, list the folder that has them held out first, or set official_splits=False.",
                *(self.store.url, len(names), ", ".join(names[:5]) + ", ..." * (len(names) > 5)),
            )

    def _log_moved_records(self) -> None:
        if len(rows := self.selection.moved_by_appends):
            _log.warning(
                "%s: appends to an earlier folder have moved %d other records to another split (%s), since later "
                "folders follow earlier ones. Don't validate here a model that trained on these folders before the "
                "appends. A folder that is listed last can grow without moving any.",
                *(self.store.url, len(rows), first_names(self.store.uids(rows))),
            )

    def _log_unused_settings(self) -> None:
        idle = self.idle_settings() if self.setting_groups else {}
        used = self.used_settings()
        if self._replaces_transforms:
            idle["transforms"] = "transforms= replaces them"
        if self.fields.computes_any():
            used |= self.hp.to_dict("level", "spectrogram").keys()
        for name, reason in unused_settings(self.store, self.hp, used, idle).items():
            _log.warning("%s ignores %s=%s: %s.", type(self).__name__, name, getattr(self.hp, name), reason)


def _shares(path: Locations) -> np.ndarray | None:
    if not isinstance(path, Mapping):
        return None
    for folder, weight in path.items():
        if not isinstance(weight, numbers.Real) or not 0 < float(weight) < math.inf:
            raise SettingsError(f"The weight of {folder} is {weight!r}. Give a number above 0.")
    return np.array(list(path.values()), np.float64) / sum(path.values())
