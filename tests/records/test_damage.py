import json
import os
import shutil

import numpy as np
import pytest

from tests.conversion.support import assert_same_record, contents, flip, shards, tfaudio
from tests.helpers import assert_same_batch, noise, take, tts_examples, tts_hp, write_tts
from tfaudio_input import (
    HParams,
    Records,
    TFAudioError,
    TFDataSet,
    WaveNetDataSet,
    add_fields,
    reindex,
    verify,
    write_records,
)
from tfaudio_input.settings.manifest_file import fingerprint

HP = tts_hp(records_per_shard=2, valid_fraction=0)


def write(folder, seed=0):
    return write_tts(folder, [30] * 6, HP, seed=seed, inputs=lambda _: [5, 6], speaker=lambda n: f"s{n % 2}")


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "records")


def swap_with_other_records(path):
    other = write(path.parent.with_name("other"), seed=1) / path.name
    assert path.suffix == ".json" or other.stat().st_size == path.stat().st_size
    shutil.copy(other, path)


def flip_what_readers_use(path):
    columns = json.loads(path.with_name("manifest.json").read_text())["columns"]
    flip(path, columns["offset"]["offset"] if path.suffix == ".bin" else -100)


DAMAGE = {
    "flipped": flip_what_readers_use,
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "emptied": lambda path: path.write_bytes(b""),
    "missing": lambda path: path.unlink(),
    "swapped": swap_with_other_records,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["shard-00001.tfr", "index.bin", "manifest.json"])
def test_damage_is_named(folder, name, damage):
    DAMAGE[damage](folder / name)
    # Another folder's manifest is whole in itself: it shows as an index and shards that don't fit it.
    named = "index.bin" if (name, damage) == ("manifest.json", "swapped") else name
    assert named in verify(folder)[0]
    with pytest.raises(TFAudioError, match=named):
        list(Records(folder))
    with pytest.raises(TFAudioError, match=named):
        batches = TFDataSet(HP, folder).generator("all", x=["inputs", "mel_targets", "linear_targets"])
        [next(batches) for _ in range(2)]


def test_command_names_every_damaged_file_and_the_uid(folder):
    assert tfaudio("verify", folder).returncode == 0
    first, second, third = shards(folder)
    flip(second, -100)
    shutil.copy(first, folder / "copy.tfr")
    shutil.copy(first, third)
    done = tfaudio("verify", folder)
    damaged, swapped, stray = done.stderr.splitlines()
    assert done.returncode == 1
    assert ("shard-00001" in damaged, "'u00003'" in damaged) == (True, True)
    assert ("shard-00002" in swapped, "swapped" in swapped, "copy.tfr" in stray) == (True, True, True)
    with pytest.raises(TFAudioError, match=r"shard-00001.*'u00003'"):
        Records(folder)["u00003"]


def test_a_flip_anywhere_is_found_and_never_read(folder):
    expected = list(Records(folder))
    for path in (shards(folder)[0], folder / "index.bin", folder / "manifest.json"):
        for position in range(0, path.stat().st_size, 41):
            flip(path, position)
            assert verify(folder), (path.name, position)
            try:
                got = list(Records(folder))
            except TFAudioError:
                got = expected
            for record, original in zip(got, expected, strict=True):
                assert_same_record(record, original)
            flip(path, position)


def test_a_shard_that_shrinks_while_open(folder):
    records = Records(folder)
    records[0]
    DAMAGE["emptied"](shards(folder)[0])
    with pytest.raises(TFAudioError, match="shard-00000"):
        records[1]


def write_again(folder):
    shutil.rmtree(folder)
    write(folder, seed=1)


CHANGES = {
    "add_fields": lambda folder: add_fields(folder, {"u00001": {"score": 1.5}}),
    "overwrite": lambda folder: write_records(tts_examples([9] * 6, HP), folder, HP, overwrite=True),
    "deleted and written again": write_again,
}
CHANGED = r"rewritten after they were opened.*Open the records again"


@pytest.mark.parametrize("change", CHANGES)
def test_records_that_change_while_open_are_not_called_damaged(folder, change):
    unread, read, data = Records(folder), Records(folder), TFDataSet(HP, folder)
    read[0]
    list(data.batches("all"))
    CHANGES[change](folder)
    for use in (lambda: unread[5], lambda: read[5], lambda: list(data.batches("all"))):
        with pytest.raises(TFAudioError, match=CHANGED):
            use()
    assert len(list(Records(folder))) == 6


@pytest.fixture
def crops(tmp_path):
    hp = HParams.load("wavenet", fragment_length=3000, fragment_stride=900, receptive_field=100, batch_size=2)
    rng = np.random.default_rng(0)
    write_records(({"uid": f"u{n:05d}", "waveform": noise(rng, 9000)} for n in range(6)), tmp_path / "waves", hp)
    return WaveNetDataSet(hp, tmp_path / "waves")


@pytest.mark.parametrize("loaded_sums", [0, 1 << 26])
def test_crops_of_records_that_changed(crops, tmp_path, monkeypatch, loaded_sums):
    monkeypatch.setattr("tfaudio_input.records.stretch_reader.MAX_LOADED_SUMS_BYTES", loaded_sums)
    next(crops.batches())
    CHANGES["add_fields"](tmp_path / "waves")
    with pytest.raises(TFAudioError, match=CHANGED):
        next(crops.batches())


def test_reads_that_come_back_short_are_completed(folder, crops, monkeypatch):
    records, batches = list(Records(folder)), take(crops.batches(), 3)
    rng, preadv = np.random.default_rng(0), os.preadv

    def short_preadv(descriptor, buffers, offset):
        last = rng.integers(len(buffers))
        return preadv(descriptor, [*buffers[:last], buffers[last][: rng.integers(1, 300)]], offset)

    monkeypatch.setattr(os, "preadv", short_preadv)
    monkeypatch.setattr("tfaudio_input.records.ranges.RangeReader.is_from_memory", lambda _: False)
    monkeypatch.setattr("tfaudio_input.records.stretch_reader.MAX_LOADED_SUMS_BYTES", 0)
    for got, expected in zip(Records(folder), records, strict=True):
        assert_same_record(got, expected)
    for got, expected in zip(take(crops.batches(), 3), batches, strict=True):
        assert_same_batch(got, expected)


@pytest.mark.parametrize("damage", DAMAGE)
def test_reindex_gives_the_same_bytes(folder, damage):
    add_fields(folder, {"u00001": {"emotion": "sad", "split": "test", "grid": [[1, 2], [3, 4]]}})
    before = contents(folder)
    DAMAGE["missing" if damage == "swapped" else damage](folder / "index.g1.bin")
    if damage == "swapped":
        shutil.copy(write(folder.with_name("other")) / "index.bin", folder / "index.g1.bin")
    reindex(folder)
    assert contents(folder) == before


def test_reindex_command_refuses_swapped_shards(folder):
    swap_with_other_records(shards(folder)[1])
    done = tfaudio("reindex", folder)
    assert (done.returncode, "shard-00001.tfr holds other records" in done.stderr) == (1, True)


def test_our_shards_alone_do_not_pass_for_another_programs(folder):
    for name in ("manifest.json", "index.bin", "shard-00002.tfr"):
        (folder / name).unlink()
    with pytest.raises(TFAudioError, match=r"manifest\.json is missing"):
        Records(folder)


def test_later_format_asks_for_an_upgrade(folder):
    content = json.loads((folder / "manifest.json").read_text()) | {"format_version": 99}
    del content["checksum"]
    (folder / "manifest.json").write_text(json.dumps(content | {"checksum": fingerprint(content)}))
    with pytest.raises(TFAudioError, match=r"version 99\. Upgrade"):
        Records(folder)


@pytest.mark.parametrize(("where", "message"), [("absent", "no records"), ("records/index.bin", "Not a directory")])
def test_no_records(folder, where, message):
    with pytest.raises(TFAudioError, match=message):
        Records(folder.parent / where)
