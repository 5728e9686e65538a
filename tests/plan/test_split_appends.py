"""Appends move no earlier record, under any kind of split. The indexes are made up, so that thousands are quick."""

from types import SimpleNamespace

import numpy as np
import pytest

from tfaudio_input import HParams
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.split_table import TEST, TRAIN, UNASSIGNED, VALID
from tfaudio_input.plan.splits import BEYOND_VALID_BATCHES, split_records
from tfaudio_input.records.copies import NO_COPIES, equal_hashes
from tfaudio_input.records.manifest import Manifest

KINDS = {
    "fraction": (HParams(valid_fraction=0.2), None),
    "speakers": (HParams(valid_fraction=0.3, split_by="speaker"), None),
    "folds": (HParams(num_folds=3, fold=1), None),
    "speaker folds": (HParams(num_folds=2, split_by="speaker"), None),
    "count": (HParams(), 4),
    "speaker count": (HParams(split_by="speaker"), 4),
}


class Index:
    """What the split reads of a `Store`."""

    stored_copies = NO_COPIES

    def __init__(self, columns):
        self.columns, self.column = columns, columns.__getitem__
        self.folder_of, self.append_of = columns["folder"], columns["append"]
        self.folders = [SimpleNamespace(manifest=Manifest())] * (self.folder_of.max() + 1)
        self.categories = {"speaker": [f"s{number}" for number in range(columns["speaker"].max() + 1)]}
        self.copies = equal_hashes(columns["audio_hash"])

    def __len__(self):
        return len(self.folder_of)

    def only(self, rows):
        return Index({name: values[rows] for name, values in self.columns.items()})


def made_up(rng, official=(TRAIN, VALID, TEST)):
    """One folder with 12 appends, and in some cases copies, overlapping segments and splits of its own."""
    append = np.arange(13, dtype=np.int32).repeat([rng.integers(1, 40), *rng.integers(1, 6, 12)])
    count = len(append)

    def sometimes(values, otherwise):
        return np.where(rng.random(count) < rng.choice([0, 0.05, 0.3]), values, otherwise).astype(values.dtype)

    uids, audio = rng.integers(1, 2**64, (2, count), np.uint64)
    starts = rng.integers(0, 9000, count).astype(np.uint32)
    return Index(
        {
            "uid_hash": uids,
            "audio_hash": sometimes(rng.choice(audio, count), audio),
            "recording": sometimes(rng.integers(1, 3, count, np.uint64), 0),
            "start_ms": starts,
            "end_ms": starts + np.uint32(1500),
            "split": sometimes(rng.choice(np.array(official, np.uint8), count), UNASSIGNED),
            "speaker": sometimes(np.full(count, -1, np.int32), rng.integers(0, rng.choice([3, 6, 20]), count)),
            "folder": np.zeros(count, np.int16),
            "append": append,
        }
    )


def outcome(index, kind):
    """Each record's split and whether it is served, or None where there are too few records to split."""
    hp, valid_count = KINDS[kind]
    try:
        splits = split_records(index, hp, index.column("uid_hash") % 7 > 0, valid_count)
    except SettingsError:
        return None
    return splits.split_ids, ~np.logical_or.reduce([np.zeros(len(index), bool), *splits.dropped.values()]), splits


@pytest.mark.parametrize("kind", KINDS)
def test_earlier_records_keep_their_side_and_copies_stay_with_them(kind):
    compared = 0
    for seed in range(25):
        index = made_up(rng := np.random.default_rng(seed))
        old = index.append_of <= rng.integers(0, 12)
        if not (before := outcome(index.only(old), kind)):
            continue
        split_ids, served, _ = outcome(index, kind)
        np.testing.assert_array_equal(split_ids[old], before[0])
        held_out = before[0] > TRAIN
        np.testing.assert_array_equal(served[old][held_out], before[1][held_out])
        audio = index.column("audio_hash")
        assert not np.isin(audio[served & (split_ids == TRAIN)], audio[served & (split_ids > TRAIN)]).any()
        compared += 1
    assert compared > 15


@pytest.mark.parametrize("kind", KINDS)
def test_rows_may_lie_in_any_order(kind):
    index = made_up(rng := np.random.default_rng(1), official=(TRAIN, TEST))
    order = rng.permutation(len(index))
    np.testing.assert_array_equal(outcome(index.only(order), kind)[0], outcome(index, kind)[0][order])


@pytest.mark.parametrize("kind", KINDS)
def test_appends_that_are_placed_together_get_the_sides_that_folders_do(kind):
    for seed in range(15):
        index = made_up(np.random.default_rng(seed), official=(TRAIN, TEST))
        folders = Index(index.columns | {"folder": index.append_of, "append": np.zeros(len(index), np.int32)})
        if expected := outcome(folders, kind):
            np.testing.assert_array_equal(outcome(index, kind)[:2], expected[:2])


@pytest.mark.parametrize("kind", KINDS)
def test_an_append_leaves_the_next_folder_alone(kind):
    rng, count = np.random.default_rng(0), 150
    folder, append = np.repeat([0, 0, 1], [60, 31, 59]), np.repeat([0, 1, 0], [60, 31, 59])
    columns = dict.fromkeys(["recording", "start_ms", "end_ms", "split"], np.zeros(count, np.uint8))
    columns |= {name: rng.integers(1, 2**64, count, np.uint64) for name in ("uid_hash", "audio_hash")}
    speakers = np.repeat([0, 7, 12], [60, 31, 59]) + np.arange(count) % np.repeat([7, 5, 6], [60, 31, 59])
    index = Index(columns | {"folder": folder, "append": append, "speaker": speakers})
    split_ids, _, splits = outcome(index, kind)
    np.testing.assert_array_equal(split_ids[append == 0], outcome(index.only(append == 0), kind)[0])
    assert splits.dropped.keys() <= {BEYOND_VALID_BATCHES}


@pytest.mark.parametrize("kind", KINDS)
def test_the_later_records_that_an_append_moves_are_named(kind):
    moved = 0
    for seed in range(40):
        columns = made_up(np.random.default_rng(seed), official=(TRAIN, TEST)).columns
        is_later = columns["append"] > 5
        index = Index(columns | {"folder": is_later.astype(np.int16), "append": columns["append"] * ~is_later})
        old = index.append_of == 0
        if (before := outcome(index.only(old), kind)) and not before[2].moved_by_appends.size:
            split_ids, _, splits = outcome(index, kind)
            expected = np.flatnonzero(old)[split_ids[old] != before[0]]
            assert splits.moved_by_appends.tolist() == expected.tolist(), seed
            moved += len(expected)
    assert moved
