"""The exclude file as people save it, and as `describe` writes it."""

import csv
import gzip
import json

import numpy as np
import pytest

from tests.helpers import TINY, noise, tts_hp, write_tts
from tfaudio_input import HParams, TFDataSet, WaveNetDataSet, describe, write_records
from tfaudio_input.cli.main import main
from tfaudio_input.errors import SettingsError
from tfaudio_input.records.store import Store
from tfaudio_input.records.uid_list import read_uid_list

PLAIN = ["a1", "b/2", "café", "007", "#5", "-minus", *(f"other{number}" for number in range(20))]
AWKWARD = ["my clip", "my", "one, two", 'say "hi"', "=sum", "# 1", "other"]


def store_of(folder, uids):
    return Store(write_tts(folder, [9] * len(uids), uid=uids.__getitem__))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return store_of(tmp_path_factory.mktemp("plain"), PLAIN)


def listed(store, path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    found = read_uid_list(str(path), store)
    return store.uids(np.flatnonzero(found.listed)), found.unmatched


@pytest.mark.parametrize(
    "content",
    [
        "a1\nb/2\ncafé",
        "\ufeffa1\r\n\r\n  b/2 \r\ncafé\r\na1\r\n",
        "a1\rb/2\rcafe\u0301\r",
        "a1\r\nb/2\r\ncafé\r\n".encode("utf-16"),
        "# Bad clips\na1  # hum\nb/2 too quiet, and cut\ncafé\tcough\n#007\n",
        '"a1"\n\'b/2\'\n"café","hum, loud"\n',
        "a1,,\nb/2,,\n,,\ncafé,,\n",
        "UID\na1\nb/2\ncafé\n",
        "uid,reason\na1,007\nb/2,\ncafé\n",
        'Bad clips\n\n"Note"; "Uid" \n"hum; and\nmore";a1\n;;\n007;b/2\nx;café\n',
        ",uid\n0,a1\n1,b/2\n2,café\n",
        "uid\treason\na1\thum\n# 007\tfine after all\nuid\treason\nb/2\t\ncafé\t\n",
    ],
)
def test_a_list_is_read_however_it_was_saved(plain, tmp_path, content):
    assert listed(plain, tmp_path / "bad.txt", content) == (PLAIN[:3], [])


def test_uids_that_look_like_something_else(plain, tmp_path):
    assert listed(plain, tmp_path / "bad.gz", gzip.compress(b"007\n#5\n'-minus\n")) == (PLAIN[3:6], [])
    awkward = store_of(tmp_path / "records", AWKWARD)
    assert listed(awkward, tmp_path / "bad.txt", "\n".join(AWKWARD[:-1])) == (AWKWARD[:-1], [])
    assert listed(awkward, tmp_path / "bad.txt", "my clap\n") == ([], [(1, "my clap")])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a1\n007,b/2,café\n", "line 2: the uid 'b/2' is not at the start"),
        ("0,a1\n1,007\n", "line 1: the uid 'a1' is not at the start"),
        ('uid,note\na1,"open\n007,x\n', "not a valid table"),
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00" + bytes(range(256)), "exclude file"),
    ],
)
def test_an_unclear_list_is_refused(plain, tmp_path, content, message):
    with pytest.raises(SettingsError, match=message):
        listed(plain, tmp_path / "bad.txt", content)


def test_uids_that_match_nothing_are_reported(plain, tmp_path, caplog):
    (tmp_path / "bad.txt").write_text("a1\n\na1.wav\n7\n")
    hp = tts_hp(exclude=tmp_path / "bad.txt")
    selection = TFDataSet(hp, plain.url).selection
    assert (selection.dropped, selection.unmatched) == ({"listed in exclude": 1}, ["a1.wav", "7"])
    assert "no record has 2 of its uids: 'a1.wav' (line 3), '7' (line 4)" in caplog.text
    assert describe(plain.url, hp)["unmatched"] == ["a1.wav", "7"]
    (tmp_path / "bad.txt").write_text("uid,reason\n,hum\n")
    TFDataSet(hp, plain.url)
    assert "lists no uids" in caplog.text


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("flawed"), np.random.default_rng(0)
    audio = {f"fine{number}": noise(rng, 2000) for number in range(20)}
    audio |= {"=silent, é": np.zeros(2000, np.float32), "clipped": np.clip(noise(rng, 2000) * 20, -1, 1)}
    audio |= {"copy": audio["fine0"], "test copy": audio["fine1"]}
    examples = (
        {"uid": uid, "waveform": samples, "speaker": "ab"["fine" in uid], "split": "test" if "test" in uid else "train"}
        for uid, samples in audio.items()
    )
    write_records(examples, folder, HParams.load("wavenet", **TINY, batch_size=2))
    return folder


def command(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["describe", *map(str, arguments)])
    return ended.value.code


@pytest.mark.parametrize("name", ["flagged.txt", "flagged.csv"])
def test_excluding_what_describe_flags_leaves_nothing_to_flag(flawed, tmp_path, capsys, name):
    assert command(flawed, f"--write_exclude={tmp_path / name}") == 0
    data = WaveNetDataSet(HParams.load(flawed, exclude=tmp_path / name), flawed)
    assert set(data.store.uids(np.flatnonzero(~data.selection.in_subset))) == {"=silent, é", "clipped", "copy", "fine1"}
    capsys.readouterr()
    assert command(flawed, f"--exclude={tmp_path / name}", "--json", f"--html={tmp_path / 'page.html'}") == 0
    described = json.loads(capsys.readouterr().out)
    assert not any(described["findings"].values())
    assert (described["records"], described["subset"]["records"], described["unmatched"]) == (24, 20, [])


def test_a_list_is_never_overwritten_and_a_new_one_includes_it(flawed, tmp_path, capsys):
    mine = tmp_path / "mine.txt"
    mine.write_text("fine7\nelsewhere\n")
    assert command(flawed, f"--write_exclude={mine}") == 1
    assert "exists" in capsys.readouterr().err
    described = describe(flawed, HParams.load(flawed, exclude=mine))
    with pytest.raises(SettingsError, match="exists"):
        described.write_exclude(mine)
    assert mine.read_text() == "fine7\nelsewhere\n"
    with pytest.raises(SettingsError, match="Did you mean 'clipped'"):
        described.write_exclude(tmp_path / "new.csv", kinds=["cliped"])
    assert described.write_exclude(tmp_path / "new.csv", kinds=["clipped"]) == 3
    with (tmp_path / "new.csv").open(encoding="utf-8-sig") as file:
        assert [row["uid"] for row in csv.DictReader(file)] == ["fine7", "elsewhere", "clipped"]


def test_describe_follows_a_subset(flawed, tmp_path, capsys):
    described = describe(flawed, where={"speaker": "b"})
    assert described == describe(flawed, where=lambda r: r.speaker == "b")
    assert described["subset"] == {"records": 20, "hours": pytest.approx(20 * 2000 / 16000 / 3600)}
    assert (list(described["speakers"]), described["lengths"]["seconds"]["count"]) == (["b"], 20)
    assert described["dropped"]["left out by where"] == 4
    assert command(flawed, "--min_seconds=9", f"--html={tmp_path / 'a.html'}", f"--table={tmp_path / 'a.csv'}") == 0
    assert "Training can't start" in capsys.readouterr().out
    assert command(flawed, "--speakers=bb") == 1
    assert "Did you mean 'b'" in capsys.readouterr().err
