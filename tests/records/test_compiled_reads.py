"""The compiled loops, against the arrays that were written. They begin once a batch has opened the files."""

import os

import numpy as np
import pytest

from tests.conversion.support import shards
from tfaudio_input import DamagedRecordsError, HParams, write_records
from tfaudio_input.records import compiled_reads
from tfaudio_input.records.ranges import RangeReader
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.store import Store

RECORDS, LONGEST, CROP = 12, 3000, 700
ALL = np.arange(RECORDS)


@pytest.fixture
def written(tmp_path):
    rng = np.random.default_rng(0)
    examples = [{"uid": f"u{n}", "long": rng.random(rng.integers(CROP, LONGEST), np.float32)} for n in ALL]
    for example in examples[1::2]:
        example["rare"] = rng.random(rng.integers(1, 9), np.float32)
    write_records(examples, tmp_path, HParams.load("emotion_tts", records_per_shard=5))
    return examples


@pytest.fixture
def reader(written, tmp_path, monkeypatch):
    monkeypatch.setattr(RangeReader, "_is_disk_busy", lambda _: False)
    reader = Reader(Store(tmp_path))
    whole(reader, ALL)
    return reader


def whole(reader, rows):
    batch = {name: np.zeros((len(rows), LONGEST), np.float32) for name in ("long", "rare")}
    reader.read_into(rows, {name: (each.reshape(-1).view(np.uint8).data, 4 * LONGEST) for name, each in batch.items()})
    return batch


def crops(reader, rows):
    return reader.short_stretches("long", rows, np.zeros_like(rows), CROP)


def check_random_batches(reader, written):
    rng = np.random.default_rng(1)
    for _ in range(30):
        rows = rng.integers(RECORDS, size=rng.integers(1, 9))
        for name, values in whole(reader, rows).items():
            for row, got in zip(rows, values, strict=True):
                expected = written[row].get(name, [])
                np.testing.assert_array_equal(got, np.pad(expected, (0, LONGEST - len(expected))))
        starts = np.array([rng.choice([0, last := len(written[row]["long"]) - CROP, last // 2]) for row in rows])
        expected = [written[row]["long"][start : start + CROP] for row, start in zip(rows, starts, strict=True)]
        np.testing.assert_array_equal(reader.short_stretches("long", rows, starts, CROP), expected)


def test_open_files_are_read_without_python(reader, written, monkeypatch):
    monkeypatch.delattr(os, "preadv")
    check_random_batches(reader, written)


def test_libraries_that_hide_their_functions_give_the_same(reader, written, monkeypatch):
    assert compiled_reads._c_function("xxhash._xxhash", "absent") is None
    assert compiled_reads._c_function("xxhash.absent", "XXH3_64bits") is None
    monkeypatch.setattr(reader._compiled_reads, "_field_loop", None)
    monkeypatch.setattr(reader._compiled_reads, "_block_loop", None)
    check_random_batches(reader, written)


@pytest.mark.parametrize("read", [whole, crops])
@pytest.mark.parametrize("damage", ["a flipped bit", "cut short"])
def test_damage_to_an_open_file_is_noticed(reader, written, tmp_path, read, damage):
    shard = shards(tmp_path)[1]
    place = shard.read_bytes().index(written[7]["long"].tobytes()) + 100
    with shard.open("r+b") as file:
        if damage == "cut short":
            file.truncate(place)
        else:
            os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, place)[0] ^ 1]), place)
    read(reader, np.array([0, 5, 11]))
    with pytest.raises(DamagedRecordsError, match=r"shard-00001.*'u7'"):
        read(reader, np.array([0, 7, 11]))


def test_nothing_is_written_beyond_the_buffer(reader, written):
    size, loops = written[3]["long"].nbytes, reader._compiled_reads
    memory = np.zeros(size + 8, np.uint8)
    assert not loops.read_fields(np.array([3]), {"long": (memory.data[: size - 1], size)})
    blocks = reader._blocks("long", np.array([3]), np.array([0]), 4 * CROP)
    assert not loops.read_blocks(blocks, memory.data[:100], first=int(blocks[2, 0]), stride=0)
    for row in (-1, RECORDS):
        assert not loops.read_fields(np.array([row]), {"long": (memory.data, size)})
    assert not memory.any()
    assert loops.read_fields(np.array([3]), {"long": (memory.data[:size], size)})
    assert memory.tobytes() == written[3]["long"].tobytes() + bytes(8)
