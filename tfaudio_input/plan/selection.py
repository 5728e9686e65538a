"""Applies a job's filters and the split, and accounts for every record that is left out."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tfaudio_input.display import Overview, first_names
from tfaudio_input.plan import randomness
from tfaudio_input.plan.splits import SPLIT_IDS, TRAIN, split_records
from tfaudio_input.records.store import Store
from tfaudio_input.records.subset import Subset, apply_filters, hours_filter
from tfaudio_input.settings import HParams

IN_AN_EARLIER_FOLDER = "in an earlier folder too"


@dataclass(frozen=True, repr=False)
class Selection:
    """The records of each split, and those that no split serves. `print` it for the counts.

    Attributes:
        rows: Split to positions in the store.
        dropped: Reason to count. A record counts under the first reason that holds.
        reasons: Reason to the [records] mask of those that it holds for.
        split_ids: [records] the split that each belongs to, dropped or not.
        in_subset: [records] whether `where` and the subset's settings keep each, whatever the job's filters say.
        unmatched: The uids in the `exclude` file that no record has.
        shared_speakers: Under `split_by=speaker`, those who both train and are in an official held-out split.
        moved_by_appends: The rows that would be in another split, but for the appends to an earlier folder.
        is_all_held_out: Whether the corpus's own splits leave nothing to train on.
        is_held_out_subset: Whether the subset has held-out records alone, as when it is chosen to evaluate on.
    """

    rows: dict[str, np.ndarray]
    dropped: dict[str, int]
    reasons: dict[str, np.ndarray]
    split_ids: np.ndarray
    in_subset: np.ndarray
    unmatched: list[str]
    shared_speakers: list[str]
    moved_by_appends: np.ndarray
    is_all_held_out: bool
    is_held_out_subset: bool

    def __str__(self) -> str:
        return _counts_in_words({split: len(rows) for split, rows in self.rows.items()}, self.dropped)

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()

    def _summary(self) -> Overview:
        lines = {split: f"{len(rows):,}" for split, rows in self.rows.items()}
        return Overview(f"Selection among {len(self.split_ids):,} records", lines | self.left_out_in_words())

    def left_out_in_words(self) -> dict[str, str]:
        """Lines for a summary."""
        return {
            "dropped": "; ".join(f"{count:,} {reason}" for reason, count in self.dropped.items()),
            "unknown uids": first_names(self.unmatched),
        }

    def counts_among(self, members: np.ndarray) -> str:
        """The text of `str`, for the records of a [records] mask alone."""
        counts = {split: int(np.count_nonzero(members[rows])) for split, rows in self.rows.items()}
        return _counts_in_words(counts, apply_filters(self.reasons, members)[1])


def select(
    store: Store,
    hp: HParams,
    filters: Mapping[str, np.ndarray],
    valid_count: int | None = None,
    subset: Subset | None = None,
) -> Selection:
    """`filters` maps each reason to the [records] mask of those that it drops."""
    subset = subset or Subset()
    everything = np.ones(len(store), bool)
    usable, _ = apply_filters(filters, everything)
    if not usable.any():  # There is nothing to hold out, so the counts are the error to show.
        hp, valid_count = hp.replace(valid_fraction=0.0, num_folds=None, fold=0), None
    # The split never sees the subset, so that no subset can move a record.
    splits = split_records(store, hp, usable & ~repeated_records(store, usable) if valid_count else usable, valid_count)

    reasons = {**subset.reasons, **filters, **splits.dropped}
    kept, _ = apply_filters(reasons, everything)
    repeated = np.logical_or.reduce(
        [repeated_records(store, kept & (splits.split_ids == split_id)) for split_id in SPLIT_IDS.values()]
    )
    if repeated.any():
        reasons[IN_AN_EARLIER_FOLDER] = repeated
    hours = hours_filter(store, hp, splits.split_ids == TRAIN, kept & ~repeated)
    reasons |= hours
    kept, dropped = apply_filters(reasons, everything)
    chosen, _ = apply_filters(subset.reasons, everything)
    return Selection(
        rows={split: np.flatnonzero(kept & (splits.split_ids == split_id)) for split, split_id in SPLIT_IDS.items()},
        dropped=dropped,
        reasons=reasons,
        split_ids=splits.split_ids,
        in_subset=apply_filters(hours, chosen)[0],
        unmatched=subset.unmatched,
        shared_speakers=splits.shared_speakers,
        moved_by_appends=splits.moved_by_appends,
        is_all_held_out=hp.official_splits and bool((store.column("split") > TRAIN).all()),
        is_held_out_subset=bool(chosen.any() and not chosen.all() and (splits.split_ids[chosen] > TRAIN).all()),
    )


def repeated_records(store: Store, among: np.ndarray) -> np.ndarray:
    """[records] those of the mask `among` whose uid and audio one in an earlier folder has too."""
    repeated = np.zeros(len(store), bool)
    for rows, groups in (store.copies, store.stored_copies) if len(store.folders) > 1 else ():
        rows, groups = rows[among[rows]], groups[among[rows]]
        identities = randomness.hashed(groups, store.column("uid_hash")[rows])
        _, first, identity = np.unique(identities, return_index=True, return_inverse=True)
        repeated[rows[store.folder_of[rows] > store.folder_of[rows[first]][identity]]] = True
    return repeated


def _counts_in_words(served: Mapping[str, int], dropped: Mapping[str, int]) -> str:
    splits = ", ".join(f"{count:,} {split}" for split, count in served.items())
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in dropped.items())
    return f"Records: {splits}." + (f" Dropped: {reasons}." if reasons else "")
