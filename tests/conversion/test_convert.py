import csv
import importlib
import json
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from tests.conversion.support import WAVES, WAVES_FLAGS, contents, make_corpus, shards, tfaudio, write_wav
from tfaudio_input import HParams, Records, TFAudioError, Utterance, convert, longarray, spectrograms, verify
from tfaudio_input.conversion import shard_runs


def rejected(folder):
    with (folder / "rejected.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def own(corpus, number, **more):
    return {"uid": f"u{number}", "audio": corpus / f"wavs/u{number:03d}.wav", **more}


def test_records_hold_the_audio_and_text(corpus, out):
    hp = HParams(store=["mel", "linear", "waveform"], peak=None)
    summary = convert(corpus, out, hp)
    records = Records(out)
    samples = soundfile.read(corpus / "wavs/u003.wav", dtype="float32")[0]
    record = records["u003"]
    np.testing.assert_array_equal(record["waveform"], samples)
    for name, values in spectrograms(samples, hp).items():
        np.testing.assert_array_equal(record[name], values)
    assert (record["text"], records.text_encoder().decode(record["inputs"])) == ("Clip 3.", "clip three.")
    assert (record["spec_lengths"], record["input_lengths"]) == (9, 12)
    assert (summary.records, summary.hours) == (6, pytest.approx(9615 / 16000 / 3600))
    assert HParams.load(out) == hp
    assert sorted(path.name for path in out.iterdir()) == [
        ".stamps",
        "index.bin",
        "manifest.json",
        "rejected.tsv",
        "shard-00000.tfr",
    ]


def test_bytes_do_not_depend_on_the_workers_or_on_paths(corpus, tmp_path, monkeypatch):
    hp = HParams(records_per_shard=2)
    convert(corpus, tmp_path / "one", hp, workers=1)
    convert(shutil.copytree(corpus, tmp_path / "moved"), tmp_path / "threads", hp, workers=3)
    with ThreadPoolExecutor(2) as executor:
        convert(corpus, tmp_path / "executor", hp, executor=executor)
    monkeypatch.setattr(shard_runs, "MIN_BYTES_FOR_PROCESSES", 0)
    importlib.import_module("tensorflow").constant(1) + 1  # Forking would be unsafe from here on.
    convert(corpus, tmp_path / "processes", hp, workers=2)
    for other in ("threads", "executor", "processes"):
        assert contents(tmp_path / other) == contents(tmp_path / "one"), other


def test_script_without_a_main_guard_imports_no_tensorflow(corpus, tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")  # Workers would find it too.
    (tmp_path / "script.py").write_text(
        "import importlib\n"
        "from tfaudio_input import HParams, Records, convert, write_records\n"
        "importlib.import_module('tfaudio_input.conversion.shard_runs').MIN_BYTES_FOR_PROCESSES = 0\n"
        "print('start')\n"
        "hp = HParams.load('emotion', records_per_shard=2)\n"
        "convert('corpus', 'a', hp, workers=2, tokenizer=lambda text: text.split())\n"
        "write_records(Records('a'), 'b', hp)\n"
        "print(Records('a').text_encoder().decode(Records('b')[1]['inputs']))\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("start\nclip one.\n", "")


def test_bad_inputs_are_listed_and_limited(corpus, out):
    (corpus / "wavs/u001.wav").write_bytes(b"not audio")
    (corpus / "wavs/u004.wav").unlink()
    with (corpus / "metadata.csv").open("a") as file:
        file.write("u000|Again.|Again.\n")
    failed = tfaudio("convert", f"--corpus={corpus}", f"--out={out}", *WAVES_FLAGS)
    assert (failed.returncode, "3 of 7" in failed.stderr, "Traceback" in failed.stderr) == (1, True, False)
    assert [(row["line"], row["uid"]) for row in rejected(out)] == [("2", "u001"), ("5", "u004"), ("7", "u000")]
    assert all(row["file"].endswith("metadata.csv") for row in rejected(out))
    with pytest.raises(TFAudioError, match="unfinished"):
        Records(out)
    summary = convert(corpus, out, WAVES, max_rejected=3 / 7)
    assert (summary.rejected, summary.kept_shards, len(rejected(out))) == (3, 3, 3)
    assert Records(out).uids == ["u000", "u002", "u003", "u005"]


def test_a_shard_of_only_bad_inputs_leaves_no_file(corpus, out):
    for name in ("u002", "u003"):
        (corpus / f"wavs/{name}.wav").write_bytes(b"not audio")
    convert(corpus, out, WAVES, max_rejected=0.5)
    assert (len(shards(out)), verify(out), len(Records(out))) == (2, [], 4)


def test_finished_records_are_left_alone(corpus, records):
    before = {path: path.stat().st_mtime_ns for path in records.iterdir()}
    done = tfaudio("convert", f"--corpus={corpus}", f"--out={records}", *WAVES_FLAGS, "--batch_size=3")
    assert (done.returncode, "Nothing to do" in done.stdout, done.stderr) == (0, True, "")
    assert {path: path.stat().st_mtime_ns for path in records.iterdir()} == before


def change_audio(corpus):
    write_wav(corpus / "wavs/u002.wav", seed=99, samples=1602)  # The same size.
    return WAVES


def change_text(corpus):
    (corpus / "metadata.csv").write_text((corpus / "metadata.csv").read_text().replace("Clip 2", "Clap 2"))
    return WAVES


@pytest.mark.parametrize(
    ("change", "message", "kept"),
    [
        (change_audio, "changed", 2),
        (change_text, "changed", 2),
        (lambda _: WAVES.replace(sample_rate=8000), "sample_rate=16000, not 8000", 0),
    ],
)
def test_changes_are_noticed(corpus, records, out, tmp_path, change, message, kept):
    (corpus / "wavs/u005.wav").rename(tmp_path / "aside.wav")
    (corpus / "wavs/u005.wav").write_bytes(b"not audio")
    with pytest.raises(TFAudioError, match="1 of 6"):
        convert(corpus, out, WAVES)
    hp = change(corpus)
    assert convert(corpus, out, hp, max_rejected=0.5).kept_shards == kept

    (tmp_path / "aside.wav").replace(corpus / "wavs/u005.wav")
    before = contents(records)
    with pytest.raises(TFAudioError, match=f"{message}.*--overwrite"):
        convert(corpus, records, hp)
    assert contents(records) == before
    convert(corpus, records, hp, overwrite=True)
    convert(corpus, tmp_path / "fresh", hp)
    assert [path.read_bytes() for path in shards(records)] == [path.read_bytes() for path in shards(tmp_path / "fresh")]


def test_a_label_that_moves_between_fields_is_a_change(corpus, out):
    convert([own(corpus, 0, a="xy", b="z")], out, WAVES)
    with pytest.raises(TFAudioError, match="changed"):
        convert([own(corpus, 0, a="x", b="yz")], out, WAVES)


def test_own_iterable(corpus, out, monkeypatch):
    monkeypatch.chdir(corpus)
    twice = Utterance(uid="twice", audio="wavs/u003.wav", end=0.05)
    items = [
        {"uid": 0, "audio": "wavs/u000.wav", "emotion": "Anger", "speaker": 7, "age": 31, "fields": {"room": "b"}},
        {"audio": "wavs/u001.wav", "emotion": float("nan"), "start": None},
        {"uid": "0", "audio": "wavs/u002.wav"},
        twice,
        twice,
    ]
    convert(iter(items), out, WAVES, max_rejected=0.5)
    first, second, third = Records(out)
    assert [first[key] for key in ("uid", "emotion", "speaker", "age", "room")] == ["0", "angry", "7", 31, "b"]
    assert (second["uid"], "emotion" in second, second["age_mask"], first["age_mask"]) == ("wavs/u001", False, 0, 1)
    assert len(third["waveform"]) == 800
    assert [(row["uid"], "repeated" in row["reason"]) for row in rejected(out)] == [("0", True), ("twice", True)]


@pytest.mark.parametrize("item", ["a.wav", {"uid": "a"}, {"uid": "a", "audio": np.zeros(9)}, {"audio": {"array": []}}])
def test_items_that_are_no_utterances(out, item):
    with pytest.raises(TFAudioError, match=r"Item 0 .*write_records"):
        convert([item], out, WAVES)


def test_tokenizer_sees_only_cleaned_text_and_its_changes_are_noticed(corpus, out):
    ids = {letter: number for number, letter in enumerate("abcdefghijklmnopqrstuvwxyz .", start=1)}
    convert(corpus, out, WAVES, tokenizer=lambda text: [ids[letter] for letter in text])
    assert Records(out)[1]["inputs"].tolist() == [3, 12, 9, 16, 27, 15, 14, 5, 28]
    with pytest.raises(TFAudioError, match="changed"):
        convert(corpus, out, WAVES, tokenizer=lambda text: [ids[letter] + 1 for letter in text])


def test_tokenizer_that_cannot_reach_the_workers(corpus, out, monkeypatch):
    monkeypatch.setattr(shard_runs, "MIN_BYTES_FOR_PROCESSES", 0)
    lock = threading.Lock()
    with pytest.raises(TFAudioError, match="workers=1"):
        convert(corpus, out, WAVES, workers=2, tokenizer=lambda text: lock and text.split())


def test_soft_labels_from_votes_hard_labels_and_nothing(corpus, out):
    items = [
        own(corpus, 0, emotion="happy", soft_labels={"soft_emo_labels": {"Happiness": 1 / 3, "neutral": 2 / 3}}),
        own(corpus, 1, emotion="happy"),
        own(corpus, 2),
        own(corpus, 3, soft_labels={"soft_emo_labels": {"happy": 0.5, "neutral": 0.2}}),
    ]
    convert(items, out, WAVES.replace(label_smoothing=0.2), max_rejected=0.25)
    records = Records(out)
    assert records.schema["soft_emo_labels"].classes == ("neutral", "happy")
    np.testing.assert_allclose([r["soft_emo_labels"] for r in records], [[2 / 3, 1 / 3], [0.1, 0.9], [0.5, 0.5]])
    assert [r["soft_emo_labels_mask"] for r in records] == [1, 1, 0]
    assert "distribution" in rejected(out)[0]["reason"]


def test_a_given_vector_is_not_replaced_by_a_derived_label(corpus, out):
    convert([own(corpus, 0, emotion="sad", soft_emo_labels=[0.25, 0, 0, 0.75])], out, WAVES)
    assert Records(out)[0]["soft_emo_labels"].tolist() == [0.25, 0, 0, 0.75]


def test_summary_counts_what_was_changed_or_repeated(corpus, out):
    soundfile.write(corpus / "loud.wav", np.tile(np.float32([1.5, -0.5]), 800), 16000, subtype="FLOAT")
    items = [own(corpus, 0, text="Snow ☃ falls."), own(corpus, 0, uid="copy"), {"audio": corpus / "loud.wav"}]
    summary = convert(items, out, WAVES)
    assert (summary.unknown_symbols, summary.duplicates, summary.clipped) == ({"☃": 1}, 2, 1)
    assert "'☃' × 1" in str(summary)


def test_long_recording_is_never_held_whole(tmp_path, out, monkeypatch):
    monkeypatch.setattr(longarray, "MAX_MEMORY_BYTES", 1 << 20)
    monkeypatch.setattr(longarray, "CHUNK_BYTES", 1 << 18)
    hp = HParams.load("ge2e", store=["mel", "waveform"])
    convert(make_corpus(tmp_path / "short", 1), tmp_path / "warm", hp)
    samples = write_wav(tmp_path / "long.wav", 0, 16000 * 1200)
    tracemalloc.start()
    try:
        convert([{"uid": "long", "audio": tmp_path / "long.wav"}], out, hp)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < samples.nbytes / 2
    np.testing.assert_array_equal(Records(out)[0]["waveform"], samples)


@pytest.mark.parametrize(
    ("options", "message"), [({"workers": 0}, "workers=0"), ({"max_rejected": 5}, "max_rejected=5")]
)
def test_bad_options(corpus, out, options, message):
    with pytest.raises(TFAudioError, match=message):
        convert(corpus, out, **options)


@pytest.mark.parametrize(("name", "data"), [("theirs.tfr", b"x"), ("manifest.json", json.dumps({"a": 1}).encode())])
def test_other_files_in_the_folder_are_never_overwritten(corpus, out, name, data):
    out.mkdir()
    (out / name).write_bytes(data)
    with pytest.raises(TFAudioError, match="folder"):
        convert(corpus, out, WAVES, overwrite=True)
    assert contents(out) == {name: data}
