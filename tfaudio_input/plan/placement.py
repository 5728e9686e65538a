"""Places the records of one conversion or append, from those that came before it.

1. The corpus's own validation and test records keep their split.
2. A record follows those that are placed already and share its audio, or its speaker under `split_by=speaker`.
3. The groups that follow nothing are placed by their keys.
4. A record that would still link two splits is dropped. The only earlier ones that can be are training records
   whose audio comes again as official held-out data.
"""

from dataclasses import dataclass

import numpy as np

from tfaudio_input.plan.groups import Groups, group_records
from tfaudio_input.plan.shared_audio import Links, SharedAudio
from tfaudio_input.plan.split_table import SPLIT_IDS, TEST, TRAIN, UNASSIGNED, VALID, SplitTable
from tfaudio_input.settings import HParams


@dataclass
class SplitCounts:
    """What the conversions and appends so far add up to."""

    groups_placed: int = 0
    groups_held_out: int = 0
    candidates: int = 0


@dataclass
class Placement:
    """Masks and other arrays have one entry per record of `table`, which it fills in.

    Attributes:
        table: The new records, and at least the earlier ones that they can follow.
        counts: Those before it, to which it adds its own.
        validating: How many earlier records count towards `valid_count`.
    """

    hp: HParams
    table: SplitTable
    links: Links
    counts: SplitCounts
    valid_count: int | None
    validating: int

    @property
    def by_speaker(self) -> bool:
        return self.hp.split_by == "speaker"

    def place(self) -> Groups:
        """Gives a split to each record that has none, and returns their groups."""
        table = self.table
        earlier = table.split_ids != UNASSIGNED
        new = ~earlier
        fixed = new & (table.official != UNASSIGNED) & ~table.is_candidate
        table.split_ids[fixed] = table.official[fixed]
        self.counts.candidates += int(np.count_nonzero(new & table.is_candidate))
        groups = group_records(
            table,
            new,
            self.links,
            by_speaker=self.by_speaker,
            held_out_share=self._held_out_share(),
            total=self.counts.candidates,
        )
        self._follow(new, earlier, groups)

        left = table.split_ids == UNASSIGNED
        # One that has official held-out audio is dropped whatever its key, so it mustn't be all that validates.
        choices = left & table.is_candidate & ~self.links.within_folder.touching(new & table.is_official_held_out)
        held_out = self._held_out(new, groups, choices) if choices.any() else choices
        table.split_ids[left] = TRAIN
        table.split_ids[held_out] = VALID
        table.is_our_choice |= left

        self._drop_links(new, earlier)
        return groups

    def _held_out_share(self) -> float:
        if self.valid_count is not None:
            return self.valid_count / max(self.counts.candidates, 1)
        return 1 / self.hp.num_folds if self.hp.num_folds else self.hp.valid_fraction

    # Following the records that are placed.

    def _follow(self, new: np.ndarray, earlier: np.ndarray, groups: Groups) -> None:
        table, links = self.table, self.links
        placed = table.split_ids != UNASSIGNED
        if not placed.any() or not (self.by_speaker or len(links.across_folders.rows)):
            return
        # Official training records, and their copies, follow our own choices but never an official held-out split.
        trains_officially = new & (table.official == TRAIN)
        has_held_out_audio = links.within_folder.touching(new & table.is_official_held_out)
        trains_officially |= links.within_folder.touching(trains_officially) & ~has_held_out_audio
        left = new & ~placed
        ours = placed & (table.is_our_choice | (table.split_ids == TRAIN))
        by_ours = self._splits_to_follow(left, ours, earlier, groups)
        by_all = self._splits_to_follow(left & ~trains_officially, placed, earlier, groups)
        table.split_ids[left] = np.where(trains_officially, by_ours, by_all)[left]
        table.is_our_choice |= left & (table.split_ids == by_ours) & (by_ours != UNASSIGNED)

    def _splits_to_follow(
        self, left: np.ndarray, followed: np.ndarray, earlier: np.ndarray, groups: Groups
    ) -> np.ndarray:
        """The most held-out split of the `followed` that share a record's audio; else its speaker; else its group."""
        table, links = self.table, self.links
        by_audio, by_speaker, by_group = np.zeros((3, len(left)), np.uint8)
        for split_id in SPLIT_IDS.values():
            in_split = followed & (table.split_ids == split_id)
            shares_audio = links.within_folder.touching(in_split) | links.across_folders.touching(in_split & earlier)
            by_audio[shares_audio] = split_id
            by_speaker[table.with_speaker_of(in_split & ~table.dropped())] = split_id
        direct = np.where(by_audio, by_audio, by_speaker) * left
        if not (left & (direct == UNASSIGNED)).any():
            return direct
        for split_id in SPLIT_IDS.values():
            if (direct == split_id).any():
                by_group[np.isin(groups.keys, groups.keys[direct == split_id])] = split_id
        return np.where(direct, direct, by_group)

    # Placing new groups.

    def _held_out(self, new: np.ndarray, groups: Groups, choices: np.ndarray) -> np.ndarray:
        """Those of `choices` that validate."""
        table = self.table
        keys, held_out = groups.keys[choices], np.zeros(len(choices), bool)
        if self.valid_count is not None:
            followed = np.count_nonzero(new & table.kept & table.served(VALID))
            wanted = max(self.valid_count - self.validating - followed, 0)
            held_out[choices] = np.isin(keys, np.sort(groups.keys[choices & table.kept])[:wanted])
        elif self.hp.num_folds:
            held_out[choices] = self._folds(keys, groups.in_stretch[choices], self.hp.num_folds) == self.hp.fold
        elif self.hp.valid_fraction:
            held_out[choices] = self._in_fraction(keys)
        return held_out

    def _folds(self, keys: np.ndarray, in_stretch: np.ndarray, num_folds: int) -> np.ndarray:
        """Groups are dealt to the folds in turn, and a long chain gives each fold a stretch."""
        folds = ((keys >> 32) * np.uint64(num_folds) >> 32).astype(np.int64)
        distinct, ranks = np.unique(keys[~in_stretch], return_inverse=True)
        folds[~in_stretch] = (self.counts.groups_placed + ranks) % num_folds
        self.counts.groups_placed += len(distinct) + int(np.count_nonzero(in_stretch))
        return folds

    def _in_fraction(self, keys: np.ndarray) -> np.ndarray:
        fraction, lacks_valid = self.hp.valid_fraction, not self.table.served(VALID).any()
        if self.by_speaker:  # Speakers are few, so a threshold would miss the fraction widely.
            distinct = np.unique(keys)
            self.counts.groups_placed += len(distinct)
            due = round(fraction * self.counts.groups_placed) - self.counts.groups_held_out
            count = max(due, 1 if lacks_valid else 0)
            held_out = keys < distinct[count] if count < len(distinct) else np.ones(len(keys), bool)
        else:  # With a threshold, a record keeps its split when the corpus grows.
            held_out = keys <= max(np.uint64(fraction * 2**64), keys.min() if lacks_valid else np.uint64(0))
        if not self.table.served(TRAIN).any():
            held_out &= keys < keys.max()
        if self.by_speaker:
            self.counts.groups_held_out += len(np.unique(keys[held_out]))
        return held_out

    # Dropping what would link two splits.

    def _drop_links(self, new: np.ndarray, earlier: np.ndarray) -> None:
        table, links = self.table, self.links
        official, movable = new & table.is_official_held_out, new & ~table.is_official_held_out
        if len(links.across_folders.rows):
            self._drop_with_copies(
                earlier & (table.split_ids == TRAIN) & links.across_folders.touching(official), earlier
            )
            self._drop_touching(links.across_folders, movable, earlier)
            self._drop_touching(links.within_folder, movable, official)
        if self.by_speaker and (table.split_ids > TRAIN).any():
            self._drop_apart_from_speaker(new, earlier)
        if len(links.within_folder.rows):
            for split_id in (TEST, VALID):
                self._drop_touching(links.within_folder, movable, new & (table.split_ids == split_id))
        self._drop_with_copies(table.shares_audio & (table.split_ids == TRAIN), new)

    def _drop_with_copies(self, dropped: np.ndarray, among: np.ndarray) -> None:
        """A copy that was cut out beforehand doesn't know what its original overlaps."""
        table, links = self.table, self.links
        if dropped.any():
            copies = links.copies.touching(dropped) | links.stored_copies.touching(dropped & ~among)
            table.shares_audio |= dropped | (copies & among & (table.split_ids == TRAIN) & ~table.shares_speaker)

    def _drop_touching(self, shared: SharedAudio, movable: np.ndarray, staying: np.ndarray) -> None:
        table = self.table
        for split_id in SPLIT_IDS.values():
            touching = shared.touching(staying & table.served(split_id))
            table.shares_audio |= movable & (table.split_ids != split_id) & touching & ~table.shares_speaker

    def _drop_apart_from_speaker(self, new: np.ndarray, earlier: np.ndarray) -> None:
        """Drops the records without a split of their own that followed their audio away from their speaker."""
        table = self.table
        unsplit = new & (table.official == UNASSIGNED)
        settled = (earlier | (new & ~unsplit)) & ~table.dropped()
        is_new_speaker = ~table.with_speaker_of(settled)
        is_with_speaker = table.speakers < 0
        for split_id in (TEST, VALID, TRAIN):  # A new speaker is in the most held-out split of their records.
            in_split = table.served(split_id)
            speakers_here = table.with_speaker_of(in_split & (settled | (unsplit & is_new_speaker)))
            is_with_speaker |= in_split & speakers_here
            is_new_speaker &= ~speakers_here
        table.shares_speaker |= unsplit & ~is_with_speaker & ~table.dropped()
