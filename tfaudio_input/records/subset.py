"""The part of the records that `where` and the settings of the "subset" group choose."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tfaudio_input.corpus import canonical_emotion
from tfaudio_input.display import first_few
from tfaudio_input.errors import SettingsError
from tfaudio_input.records.columns import Columns, Where, known_seconds, matching, no_record_has
from tfaudio_input.records.schema import STORED_SPLITS
from tfaudio_input.records.store import Store
from tfaudio_input.records.uid_list import read_uid_list
from tfaudio_input.settings import HParams

EXCLUDED = "listed in exclude"
_MAX_UIDS_SHOWN = 5
_log = logging.getLogger("tfaudio_input")


@dataclass(frozen=True)
class Subset:
    """All but `max_hours`, which can only be applied once it is known what trains.

    Attributes:
        reasons: Reason to the [records] mask of those that it leaves out.
        unmatched: The uids in the exclude file that no record has.
    """

    reasons: dict[str, np.ndarray] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)


def subset_of(store: Store, hp: HParams, where: Where | None = None) -> Subset:
    reasons, unmatched = {}, []
    if hp.exclude:
        reasons[EXCLUDED], lines = read_uid_list(hp.exclude, store)
        unmatched = [uid for _, uid in lines]
        if lines:
            shown = first_few((f"{uid[:80]!r} (line {number})" for number, uid in lines), _MAX_UIDS_SHOWN)
            _log.warning(
                "%s: no record has %s of its uids: %s. Those of %s look like %r.",
                *(hp.exclude, f"{len(lines):,}", shown, store.url, store.uid(0)),
            )
        elif not reasons[EXCLUDED].any():
            _log.warning("%s lists no uids, so it leaves nothing out.", hp.exclude)
    if hp.speakers:
        reasons["not among speakers"] = ~_with_speakers(store, hp.speakers)
    if hp.emotions:
        reasons["not among emotions"] = ~_with_emotions(store, hp.emotions)
    if hp.min_seconds or hp.max_seconds or hp.max_hours:
        seconds = known_seconds(store, hp)
        if np.isnan(seconds).any():
            reasons["of unknown duration"] = np.isnan(seconds)
        if hp.min_seconds:
            reasons[f"under min_seconds={hp.min_seconds:g}"] = seconds < hp.min_seconds
        if hp.max_seconds:
            reasons[f"over max_seconds={hp.max_seconds:g}"] = seconds > hp.max_seconds
    if where is not None:
        reasons["left out by where"] = ~matching(Columns(store, hp), where)
    return Subset(reasons, unmatched)


def hours_filter(store: Store, hp: HParams, limited: np.ndarray, counted: np.ndarray) -> dict[str, np.ndarray]:
    """Takes records in an order that their uids fix, and drops all from the first that would pass `max_hours`.

    Args:
        limited: [records] those that it may drop.
        counted: [records] those whose duration counts, since nothing else drops them.
    """
    if not hp.max_hours:
        return {}
    rows = np.flatnonzero(limited)
    hashes = store.column("uid_hash")[rows]
    rows = rows[np.argsort(hashes << 32 | hashes >> 32, kind="stable")]  # The upper half decides what validates.
    totals = np.cumsum(np.where(counted, known_seconds(store, hp), 0)[rows])
    beyond = np.zeros(len(store), bool)
    beyond[rows[totals > hp.max_hours * 3600]] = True
    return {f"beyond max_hours={hp.max_hours:g}": beyond}


def subset_rows(store: Store, hp: HParams, where: Where | None = None) -> tuple[np.ndarray, dict[str, int]]:
    """The rows to copy, and how many each reason leaves out. `max_hours` spares the corpus's own held-out splits."""
    reasons, everything = subset_of(store, hp, where).reasons, np.ones(len(store), bool)
    may_train = store.column("split") * hp.official_splits <= STORED_SPLITS.index("train")
    hours = hours_filter(store, hp, may_train, apply_filters(reasons, everything)[0])
    kept, dropped = apply_filters(reasons | hours, everything)
    return np.flatnonzero(kept), dropped


def warn_of_unused_subset(hp: HParams) -> None:
    """For writing records from anything but other records."""
    if given := ", ".join(hp.non_default("subset")):
        _log.warning(
            "Everything is written, whatever %s may say: a subset is chosen among records, and they don't keep it. "
            "Give it to the dataset, or copy it with `tfaudio convert --corpus=RECORDS`.",
            given,
        )


def apply_filters(reasons: Mapping[str, np.ndarray], members: np.ndarray) -> tuple[np.ndarray, dict[str, int]]:
    """The members that no reason drops, and how many each reason is the first to drop."""
    kept, dropped = members.copy(), {}
    for reason, mask in reasons.items():
        if count := int(np.count_nonzero(kept & mask)):
            dropped[reason] = count
            kept &= ~mask
    return kept, dropped


def _with_speakers(store: Store, wanted: tuple[str, ...]) -> np.ndarray:
    names, chosen = store.categories["speaker"], set(wanted)
    if unknown := sorted(chosen.difference(names)):
        raise SettingsError(f"speakers: {no_record_has('speaker', unknown, names)}")
    return np.array([*(name in chosen for name in names), False])[store.column("speaker")]


def _with_emotions(store: Store, wanted: tuple[str, ...]) -> np.ndarray:
    """Emotions are stored under canonical names, so "anger" must find "angry"."""
    names = store.categories["emotion"]
    known, chosen = list(map(canonical_emotion, names)), set(map(canonical_emotion, wanted))
    if unknown := [name for name in wanted if canonical_emotion(name) not in known]:
        remedy = "" if names else " label_map chooses among the labels of file names and of soft labels."
        raise SettingsError(f"emotions: {no_record_has('emotion', unknown, names)}{remedy}")
    return np.array([*(name in chosen for name in known), False])[store.column("emotion")]
