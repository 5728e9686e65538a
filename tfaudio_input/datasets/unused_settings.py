"""Finds the settings that a user gave and that would do nothing."""

from collections.abc import Collection, Mapping

import numpy as np

from tfaudio_input.plan.splits import VALID
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams
from tfaudio_input.settings.presets import PRESET_PREFIX
from tfaudio_input.settings.stored import STORED_GROUPS, same_meaning

NOT_THIS_JOBS = "it belongs to another job"
SHARED_GROUPS = ("subset", "split", "batch", "transforms", "reading")
SHARED_SETTINGS = ("steps_per_epoch", "max_shapes")  # Of one job's group, but every job honours them.


def unused_settings(store: Store, hp: HParams, used: Collection[str], of_job: Mapping[str, str]) -> dict[str, str]:
    """Each such setting, with the reason. A preset's own values are none.

    Args:
        used: The settings beyond the shared ones that the job reads.
        of_job: Those that it can't honour as things are, each with the reason.
    """
    read = {*used, *SHARED_SETTINGS, *hp.to_dict(*SHARED_GROUPS, *STORED_GROUPS)}
    reasons = dict.fromkeys(hp.given - read, NOT_THIS_JOBS)
    reasons |= _unused_for_records(store, hp, used) | _unused_for_splits(store, hp) | dict(of_job)
    values, of_preset = hp.to_dict(), HParams.load(PRESET_PREFIX + hp.preset).to_dict()
    return {
        name: reasons[name]
        for name, value in values.items()
        if name in hp.given and name in reasons and value is not None and value != of_preset[name]
    }


def _unused_for_records(store: Store, hp: HParams, used: Collection[str]) -> dict[str, str]:
    """Settings that act at conversion, and that the records were not made with."""
    made_with = [folder.manifest.hp.to_dict() for folder in store.folders if not folder.is_foreign]
    reasons = {}
    for name, value in hp.to_dict(*STORED_GROUPS).items():
        theirs = [settings[name] for settings in made_with]
        if theirs and name not in used and not any(same_meaning(name, value, other, hp) for other in theirs):
            reasons[name] = f"it acts at conversion, and the records were made with {theirs[0]}"
    return reasons


def _unused_for_splits(store: Store, hp: HParams) -> dict[str, str]:
    reasons = {}
    if hp.split_by == "speaker" and not store.categories["speaker"]:
        reasons["split_by"] = "the records name no speakers, so it holds out single records"
    if hp.num_folds:
        reasons["valid_fraction"] = "num_folds decides what validates"
    elif hp.official_splits and "valid_fraction" in hp.given:
        folders_with_valid = np.unique(store.folder_of[store.column("split") == VALID])
        if len(folders_with_valid) == len(store.folders):
            reasons["valid_fraction"] = "the corpus has its own validation split, which official_splits=False ignores"
    return reasons
