"""Small fields stay in memory once they were read. Batches must not show it."""

import os
import pickle

import numpy as np
import pytest

from tests.conversion.support import shards
from tests.helpers import assert_same_batch, take, tts_examples, tts_hp
from tfaudio_input import TFAudioError, TFDataSet, write_records
from tfaudio_input.batch import kept_values
from tfaudio_input.batch.kept_values import KeptValues
from tfaudio_input.delivery.packing import key_of
from tfaudio_input.records.ranges import RangeReader

HP = tts_hp(valid_fraction=0, batch_size=4, outputs_per_step=3, length_rounding="trim")


@pytest.fixture
def examples(tmp_path):
    rng = np.random.default_rng(0)
    examples = list(tts_examples(rng.integers(20, 60, 12).tolist(), HP))
    for number, example in enumerate(examples):
        example["note"] = "é" * number
        example["loudness"] = rng.random(len(example["mel_targets"]), np.float32)
        if number % 3:
            example["embedding"] = rng.random(16, np.float32)
    write_records(examples, tmp_path / "records", HP)
    return examples


def test_later_epochs_hold_what_was_written(examples, tmp_path):
    by_uid = {example["uid"].encode(): example for example in examples}
    for batch in take(TFDataSet(HP, tmp_path / "records").batches(), 9):
        for row, uid in enumerate(batch["uid"]):
            example, frames = by_uid[uid], batch["spec_lengths"][row]
            assert batch["note"][row].decode() == example["note"]
            np.testing.assert_array_equal(batch["embedding"][row], example.get("embedding", 0))
            np.testing.assert_array_equal(batch["loudness"][row, :frames], example["loudness"][:frames])
            assert not batch["loudness"][row, frames:].any()
        batch["embedding"][...] = batch["loudness"][...] = -1  # A batch is the caller's to change.


@pytest.mark.parametrize("room", [0, 1500])
def test_batches_are_the_same_with_little_room(examples, tmp_path, monkeypatch, room):
    expected = take(TFDataSet(HP, tmp_path / "records").batches(), 9)
    monkeypatch.setattr(kept_values, "MAX_KEPT_BYTES", room)
    for got, wanted in zip(take(TFDataSet(HP, tmp_path / "records").batches(), 9), expected, strict=True):
        assert_same_batch(got, wanted)


def test_a_second_pass_reads_only_the_spectrograms(examples, tmp_path, monkeypatch):
    data, sizes, preadv = TFDataSet(HP, tmp_path / "records", fields=["mel_targets", "embedding"]), [], os.preadv
    list(data.batches("all"))
    monkeypatch.setattr(RangeReader, "is_from_memory", lambda _: False)  # So that Python makes the calls.
    monkeypatch.setattr(os, "preadv", lambda *arguments: sizes.append(preadv(*arguments)) or sizes[-1])
    list(data.batches("all"))
    assert sum(sizes) == sum(example["mel_targets"].nbytes for example in examples)


def test_workers_know_a_dataset_again_after_it_has_kept_values(examples, tmp_path):
    data = TFDataSet(HP, tmp_path / "records")
    before = key_of(data)
    take(data.batches(), 2)
    assert key_of(data) == before


def test_a_damaged_value_is_never_kept(examples, tmp_path):
    (shard,) = shards(tmp_path / "records")
    shard.write_bytes(shard.read_bytes().replace(examples[4]["embedding"].tobytes(), bytes(64)))
    data = TFDataSet(HP, tmp_path / "records")
    for _ in range(2):
        with pytest.raises(TFAudioError, match=rf"shard-00000.*'{examples[4]['uid']}'"):
            list(data.batches("all"))


def test_room_is_shared_and_a_pickle_holds_no_values(monkeypatch):
    monkeypatch.setattr(kept_values, "MAX_KEPT_BYTES", 25_000)
    kept = KeptValues()
    sizes = {"large": 5000, "first": 4000, "second": 4000, "tiny": 4}
    assert [key for key, size in sizes.items() if kept.admits(key, np.full(4, size))] == ["first", "tiny"]
    kept.keep("first", np.array([1, 2]), np.array([[5, 6], [7, 0]], np.int32))
    assert kept.numbers("first", np.array([2, 1]), [3], np.dtype("int32")).tolist() == [[7, 0, 0], [5, 6, 0]]
    assert kept.numbers("first", np.array([2, 3]), [3], np.dtype("int32")) is None
    assert len(pickle.dumps(kept)) < 1000
