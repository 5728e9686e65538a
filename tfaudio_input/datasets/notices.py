"""What a dataset logs as it opens: the records that it chose, and the settings that it ignores."""

import logging
from typing import TYPE_CHECKING

from tfaudio_input.datasets.unused_settings import unused_settings
from tfaudio_input.display import first_few, first_names
from tfaudio_input.plan.selection import Selection
from tfaudio_input.records.store import Store

if TYPE_CHECKING:
    from tfaudio_input.datasets.job import Job

_log = logging.getLogger("tfaudio_input")


def log_selection(store: Store, selection: Selection, trains: bool) -> None:
    """The counts of each split, and what may make validation look better than it is."""
    _log.log(logging.WARNING if selection.dropped and trains else logging.INFO, "%s: %s", store.url, selection)
    if names := selection.shared_speakers:
        _log.warning(
            "%s: the corpus's own splits are kept, though %d of their held-out speakers (%s) train too. "
            "To hold them out whole, list the folder that has them held out first, or set official_splits=False.",
            *(store.url, len(names), first_few(names, 5)),
        )
    if len(rows := selection.moved_by_appends):
        _log.warning(
            "%s: appends to an earlier folder have moved %d other records to another split (%s), since later "
            "folders follow earlier ones. Don't validate here a model that trained on these folders before the "
            "appends. A folder that is listed last can grow without moving any.",
            *(store.url, len(rows), first_names(store.uids(rows))),
        )


def log_no_validation(store: Store, selection: Selection) -> None:
    remedy = "" if selection.in_subset.all() else ", or widen the subset"
    _log.warning("%s: no record is left for validation. Raise valid_fraction%s.", store.url, remedy)


def log_unused_settings(data: "Job", replaces_transforms: bool) -> None:
    idle = data.idle_settings() if data.setting_groups else {}
    used = data.used_settings()
    if replaces_transforms:
        idle["transforms"] = "transforms= replaces them"
    if data.fields.computes_any():
        used |= data.hp.to_dict("level", "spectrogram").keys()
    for name, reason in unused_settings(data.store, data.hp, used, idle).items():
        _log.warning("%s ignores %s=%s: %s.", type(data).__name__, name, getattr(data.hp, name), reason)
