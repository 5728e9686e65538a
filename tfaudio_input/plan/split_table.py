"""`SplitTable`: what the split knows of each record, and what it has decided so far."""

from dataclasses import dataclass

import numpy as np

from tfaudio_input.plan import randomness
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams

UNASSIGNED, TRAIN, VALID, TEST = range(4)  # The index's codes, from the least held out to the most.
SPLIT_IDS = {"train": TRAIN, "valid": VALID, "test": TEST}
_DECIDED = ("split_ids", "is_our_choice", "shares_audio", "shares_speaker")


@dataclass
class SplitTable:
    """Each array has one entry per record.

    Attributes:
        keys: The hash of its uid, or of its speaker under `split_by=speaker`.
        speakers: Under `split_by=speaker` its speaker's id. Otherwise, and where it has none, -1.
        official: Its split in the corpus, as far as the settings keep that.
        is_candidate: Whether we may hold it out: it may train, and its folder had no validation split when it came.
        kept: Whether it counts towards `valid_count`.
        is_our_choice: Whether it was placed by a key, or follows a record that was.
        shares_audio, shares_speaker: Whether it is dropped, since it would link two splits in that way.
    """

    keys: np.ndarray
    speakers: np.ndarray
    official: np.ndarray
    is_candidate: np.ndarray
    kept: np.ndarray
    split_ids: np.ndarray
    is_our_choice: np.ndarray
    shares_audio: np.ndarray
    shares_speaker: np.ndarray

    @classmethod
    def of(cls, store: Store, hp: HParams, kept: np.ndarray) -> "SplitTable":
        """With nothing decided."""
        official = store.column("split") * np.uint8(hp.official_splits)
        if hp.num_folds:
            official[official == VALID] = TRAIN
        is_candidate = official <= TRAIN
        if len(valid := np.flatnonzero(official == VALID)):
            first_with_valid = np.full(len(store.folders), np.iinfo(np.int32).max, np.int32)
            np.minimum.at(first_with_valid, store.folder_of[valid], store.append_of[valid])
            is_candidate &= store.append_of < first_with_valid[store.folder_of]

        keys, speakers = store.column("uid_hash"), np.full(len(store), -1, np.int32)
        if hp.split_by == "speaker":
            speakers = store.column("speaker")
            hashes = np.array([*map(randomness.key, store.categories["speaker"]), 0], np.uint64)
            keys = np.where(speakers >= 0, hashes[speakers], keys)
        split_ids = np.full(len(store), UNASSIGNED, np.uint8)
        return cls(keys, speakers, official, is_candidate, kept, split_ids, *np.zeros((3, len(store)), bool))

    def part(self, rows: np.ndarray) -> "SplitTable":
        """A copy of some records, which `update` takes back."""
        return SplitTable(**{name: values[rows] for name, values in vars(self).items()})

    def update(self, rows: np.ndarray, part: "SplitTable") -> None:
        for name in _DECIDED:
            getattr(self, name)[rows] = getattr(part, name)

    @property
    def is_official_held_out(self) -> np.ndarray:
        return self.official > TRAIN

    def dropped(self) -> np.ndarray:
        return self.shares_audio | self.shares_speaker

    def served(self, split_id: int) -> np.ndarray:
        return (self.split_ids == split_id) & ~self.dropped()

    def with_speaker_of(self, mask: np.ndarray) -> np.ndarray:
        """The records of everyone who speaks in `mask`."""
        last = self.speakers.max(initial=-1)
        if last < 0 or not mask.any():
            return np.zeros(len(mask), bool)
        speaks = np.zeros(last + 2, bool)
        speaks[self.speakers[mask]] = True
        speaks[-1] = False  # Records without a speaker have none in common.
        return speaks[self.speakers]
