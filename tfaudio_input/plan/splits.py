"""Puts each record in one split. Only the settings of the "split" group have a say.

Records are placed write by write: each folder's conversion, and then each of its appends. A write is placed from those
before it alone, so a later one moves nothing. It is shown only the few records that bear on it, so many cost little.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.history import History
from tfaudio_input.plan.placement import Placement, SplitCounts
from tfaudio_input.plan.shared_audio import NO_LINKS, Links
from tfaudio_input.plan.split_table import SPLIT_IDS, TEST, TRAIN, UNASSIGNED, VALID, SplitTable
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams

__all__ = ["SPLIT_IDS", "TEST", "TRAIN", "VALID", "Splits", "split_records"]

SHARES_AUDIO = "sharing audio with another split"
SHARES_SPEAKER = "sharing audio with one split and a speaker with another"
BEYOND_VALID_BATCHES = "held out, but beyond valid_batches"


@dataclass(frozen=True)
class Splits:
    """
    Attributes:
        split_ids: [records] TRAIN, VALID or TEST, for dropped records too.
        dropped: Reason to the [records] mask of those that no split can serve.
        shared_speakers: Under `split_by=speaker`, those who both train and are in an official held-out split.
        moved_by_appends: The rows that would be in another split, but for the appends to an earlier folder.
    """

    split_ids: np.ndarray
    dropped: dict[str, np.ndarray]
    shared_speakers: list[str]
    moved_by_appends: np.ndarray


def split_records(store: Store, hp: HParams, kept: np.ndarray, valid_count: int | None = None) -> Splits:
    """With `valid_count`, validation is that many of the `kept` records, the first in hash order."""
    if not any(folder.manifest.former for folder in store.folders):
        return _Splitter(store, hp, kept, valid_count).run()
    # Records that were replaced or left out of a copy still take their places, or the others would move up.
    history, held = History(store), len(store)
    splitter = _Splitter(history, hp, np.pad(kept, (0, len(history) - held), constant_values=True), valid_count)
    splits, table = splitter.run(), splitter.table
    leaks = history.leaks(hp, table.split_ids[:held], table.shares_audio[:held], table.shares_speaker[:held])
    dropped = {reason: mask[:held] for reason, mask in splits.dropped.items()}
    dropped[SHARES_AUDIO], dropped[SHARES_SPEAKER] = leaks
    shared = sorted(set(splits.shared_speakers) & set(store.categories["speaker"]))
    dropped = {reason: mask for reason, mask in dropped.items() if mask.any()}
    return Splits(splits.split_ids[:held], dropped, shared, splits.moved_by_appends[splits.moved_by_appends < held])


class _Splitter:
    """Masks and other arrays have one entry per record of the store."""

    def __init__(
        self, store: Store, hp: HParams, kept: np.ndarray, valid_count: int | None, absent: np.ndarray | None = None
    ) -> None:
        self.store, self.hp, self.valid_count = store, hp, valid_count
        self.absent = absent  # Records to leave unplaced, as if they had not come yet.
        self.table, self.links = SplitTable.of(store, hp, kept), Links.of(store)
        self.is_linked = np.zeros(len(store), bool)
        self.is_linked[self.links.across_folders.rows] = True
        # A served row, or -1, for each speaker, split and value of `is_our_choice`. The last speaker is anyone.
        self.representatives = np.full((self.table.speakers.max(initial=-1) + 2, TEST + 1, 2), -1)
        self.valid_order: list[np.ndarray] = []
        self.validating = self.groups_placed = 0

    def run(self) -> Splits:
        self._place_all()
        self._check_enough_groups()
        table = self.table
        dropped = {SHARES_AUDIO: table.shares_audio, SHARES_SPEAKER: table.shares_speaker}
        if self.valid_count is not None:
            unused = table.split_ids == VALID
            unused[np.concatenate(self.valid_order)[: self.valid_count]] = False
            dropped[BEYOND_VALID_BATCHES] = unused
        dropped = {reason: mask for reason, mask in dropped.items() if mask.any()}
        return Splits(table.split_ids, dropped, self._shared_speakers(), self._moved_by_appends())

    def _place_all(self) -> None:
        # A folder counts on from the conversions before it, so that appending to those doesn't deal it anew.
        counts = after_conversions = SplitCounts()
        for rows, begins_folder in self._writes():
            if begins_folder:
                counts = after_conversions
            before, counts = counts, replace(counts)
            self._place(rows, counts)
            self.groups_placed += counts.groups_placed - before.groups_placed
            if begins_folder:
                after_conversions = counts

    # The order of the writes.

    def _writes(self) -> Iterator[tuple[np.ndarray, bool]]:
        """The rows of each, and whether they begin a folder. Appends come together where that changes nothing."""
        order, bounds = self._in_order
        folders = self.store.folder_of[order[bounds[:-1]]].tolist()
        first = self._needed_for_valid_count()
        yield order[: bounds[first]], True
        while first < len(folders):
            end, begins_folder = first + 1, folders[first] != folders[first - 1]
            if not begins_folder and self._is_independent[first] and self._has_both_splits():
                while end < len(folders) and folders[end] == folders[first] and self._is_independent[end]:
                    end += 1
            yield order[bounds[first] : bounds[end]], begins_folder
            first = end

    @cached_property
    def _in_order(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows write by write, and the [writes + 1] bounds of the writes among them."""
        store = self.store
        if len(store.folders) == 1 and not store.append_of.any():
            return np.arange(len(store)), np.array([0, len(store)])
        writes = store.folder_of.astype(np.int64) << 32 | store.append_of
        order = np.argsort(writes, kind="stable")
        if self.absent is not None:
            order = order[~self.absent[order]]
        return order, np.flatnonzero(np.diff(writes[order], prepend=-1, append=-1))

    def _needed_for_valid_count(self) -> int:
        """How many of the first writes count as one, since it takes them all to give `valid_count` records."""
        if not self.valid_count:
            return 1
        table, (order, bounds) = self.table, self._in_order
        can_validate = table.kept & (table.is_candidate | (table.official == VALID))
        so_far = np.cumsum(np.add.reduceat(can_validate[order], bounds[:-1], dtype=np.int64))
        if self.valid_count > so_far[-1]:
            raise SettingsError(
                f"valid_batches asks for {self.valid_count:,} records, but only {so_far[-1]:,} can validate. Lower it."
            )
        return int(so_far.searchsorted(self.valid_count)) + 1

    @cached_property
    def _is_independent(self) -> list[bool]:
        """For each write, whether its own hash or a speaker who came before it decides each of its records."""
        table, (order, bounds) = self.table, self._in_order
        is_independent = ~self.is_linked[order]
        if self.hp.split_by == "speaker":
            speakers = table.speakers[order]
            first_places = np.full(len(self.representatives), len(order))
            np.minimum.at(first_places, speakers[is_independent], np.flatnonzero(is_independent))
            is_known = (speakers >= 0) & (first_places[speakers] < bounds[:-1].repeat(np.diff(bounds)))
            is_independent &= is_known & (table.official[order] == UNASSIGNED)
        elif self.hp.num_folds:  # Records are dealt in turn.
            is_independent[:] = False
        return np.logical_and.reduceat(is_independent, bounds[:-1]).tolist()

    def _has_both_splits(self) -> bool:
        """Whether training and validation have what they must, so that no record is placed to make up for a lack."""
        if self.valid_count is not None:
            return self.validating >= self.valid_count
        is_served = (self.representatives[-1] >= 0).any(axis=1)
        return is_served[TRAIN] and (is_served[VALID] or not self.hp.valid_fraction)

    # Placing one write.

    def _place(self, new: np.ndarray, counts: SplitCounts) -> None:
        if len(new) == len(self.store):
            rows, table, links = np.arange(len(new)), self.table, self.links
        else:
            rows = self._with_earlier(new)
            table = self.table.part(rows)
            links = self.links.among(rows, len(self.store)) if self.is_linked[new].any() else NO_LINKS
        is_new = table.split_ids == UNASSIGNED
        groups = Placement(self.hp, table, links, counts, self.valid_count, self.validating).place()
        if self.valid_count is not None:
            valid = np.flatnonzero(is_new & table.kept & table.served(VALID))
            self.valid_order.append(rows[valid[np.argsort(groups.keys[valid], kind="stable")]])
            self.validating += len(valid)
        if table is not self.table:
            self.table.update(rows, table)
            served = np.flatnonzero(~table.dropped())
            kinds = table.split_ids[served], table.is_our_choice[served].view(np.uint8)
            self.representatives[table.speakers[served], *kinds] = rows[served]
            self.representatives[-1, *kinds] = rows[served]

    def _with_earlier(self, new: np.ndarray) -> np.ndarray:
        """The new rows, the earlier ones with their audio, and those that stand for their speakers. Sorted."""
        table = self.table
        representatives = self.representatives[np.unique(np.append(table.speakers[new], -1))]
        earlier = np.unique(representatives[representatives >= 0])
        if self.is_linked[new].any():
            is_new = np.zeros(len(self.store), bool)
            is_new[new] = True
            is_placed = table.split_ids != UNASSIGNED
            linked = np.flatnonzero(self.links.across_folders.touching(is_new) & is_placed)
            earlier = np.union1d(earlier, linked)
            if len(linked) and (self.is_linked[new] & (table.official[new] > TRAIN)).any():
                # Earlier records may be dropped, so none can stand for others.
                earlier = np.flatnonzero(is_placed)
                self.representatives[:] = -1
        return np.sort(np.concatenate([earlier, new]), kind="stable")

    # The outcome.

    def _check_enough_groups(self) -> None:
        hp = self.hp
        if hp.num_folds and 0 < self.groups_placed < hp.num_folds:
            raise SettingsError(
                f"num_folds={hp.num_folds} exceeds the {self.groups_placed} {hp.split_by}s there are. Lower it."
            )
        if hp.split_by == "speaker" and self.groups_placed == 1 and not self.table.served(VALID).any():
            raise SettingsError("split_by=speaker needs two speakers or more, and there is one. Set split_by=uid.")

    def _moved_by_appends(self) -> np.ndarray:
        """A folder follows all that the earlier ones hold, so an append to those can take its records along."""
        store, table, none = self.store, self.table, np.zeros(0, np.int64)
        if len(store.folders) == 1:
            return none
        appended = (store.append_of > 0) & (store.folder_of < len(store.folders) - 1)
        if not appended.any():
            return none
        is_later = (store.folder_of > store.folder_of[appended].min()) & ~appended
        is_tied = table.with_speaker_of(appended) | self.links.across_folders.touching(appended)
        if self.valid_count is None and not (is_later & is_tied).any():  # A count ties all records together.
            return none
        before = _Splitter(store, self.hp, table.kept, self.valid_count, absent=appended)
        try:
            before._place_all()
        except SettingsError:  # Without the appends these records had no split at all.
            return none
        return np.flatnonzero(~appended & (before.table.split_ids != table.split_ids))

    def _shared_speakers(self) -> list[str]:
        table = self.table
        both = table.with_speaker_of(table.served(VALID) | table.served(TEST)) & table.served(TRAIN)
        return [self.store.categories["speaker"][number] for number in np.unique(table.speakers[both])]
