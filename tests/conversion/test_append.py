"""Appending: what is added, what stays, and what is refused."""

import csv
import os
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.conversion.support import WAVES, assert_same_record, contents, shards, tfaudio, write_wav
from tests.records.test_version_1_uids import as_version_1
from tfaudio_input import (
    EmotionDataSet,
    HParams,
    Records,
    SettingsError,
    TFAudioError,
    TFDataSet,
    add_fields,
    convert,
    extract_features,
    reindex,
    verify,
    write_records,
)
from tfaudio_input.conversion import known_utterances
from tfaudio_input.conversion.audio_extractor import AudioExtractor
from tfaudio_input.records import reader, stretch_reader
from tfaudio_input.records.store import Store

FIXTURES = Path(__file__).parents[1] / "fixtures"


def grow(corpus, numbers, text="Clip {}."):
    with (corpus / "metadata.csv").open("a") as metadata:
        for number in numbers:
            write_wav(corpus / f"wavs/u{number:03d}.wav", number, 1600 + number)
            metadata.write(f"u{number:03d}|{text.format(number)}|{text.format(number)}\n")
    return corpus


def clip(number, **labels):
    samples = np.random.default_rng(number).integers(-8000, 8000, 1600 + number, np.int16)
    return {"uid": f"c{number}", "audio": (samples, 16000), **labels}


def identities(folder):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in shards(folder)}


def assert_whole(folder):
    """Also that the index is what the shards give."""
    before = contents(folder)
    assert verify(folder) == []
    reindex(folder)
    assert contents(folder) == before


@pytest.fixture
def opened(monkeypatch):
    """The uids whose audio is hashed for a comparison, and those whose audio is decoded."""
    seen = {"hashed": [], "decoded": []}
    hashed_audio, extract = known_utterances.hashed_audio, AudioExtractor.extract

    def hashing(utterances):
        seen["hashed"] += [utterance.uid for utterance in utterances]
        return hashed_audio(utterances)

    def decoding(self, utterance):
        seen["decoded"].append(utterance.uid)
        return extract(self, utterance)

    monkeypatch.setattr(known_utterances, "hashed_audio", hashing)
    monkeypatch.setattr(AudioExtractor, "extract", decoding)
    return seen


def test_gives_the_records_of_one_conversion_and_opens_only_new_audio(corpus, records, out, opened):
    before = identities(records)
    summary = convert(grow(corpus, [6, 7, 8]), records, append=True)
    assert (summary.added, summary.known, summary.records) == (3, 6, 9)
    assert (opened["hashed"], sorted(opened["decoded"])) == ([], ["u006", "u007", "u008"])
    assert before.items() <= identities(records).items()
    convert(corpus, out, WAVES)
    for got, expected in zip(Records(records), Records(out), strict=True):
        assert_same_record(got, expected)
    assert_whole(records)
    after = contents(records)
    assert convert(corpus, records, append=True).unchanged
    assert convert(corpus, records, WAVES).unchanged
    assert contents(records) == after


def test_a_touch_a_copy_or_another_file_format_is_no_change(corpus, records, tmp_path, opened):
    os.utime(corpus / "wavs/u001.wav", (1, 1))
    assert convert(corpus, records, append=True).unchanged
    assert convert(corpus, records, append=True).unchanged
    assert opened == {"hashed": ["u001"], "decoded": []}
    copy = shutil.copytree(corpus, tmp_path / "copy")
    soundfile.write(copy / "wavs/u002.flac", *soundfile.read(copy / "wavs/u002.wav", dtype="int16"))
    (copy / "wavs/u002.wav").unlink()
    assert convert(copy, records, append=True).unchanged
    assert opened["decoded"] == ["u002"]


def test_changes_are_named_and_refused(corpus, records):
    before, audio = contents(records), corpus / "wavs/u001.wav"
    times = audio.stat()
    write_wav(audio, 99, 1601)
    os.utime(audio, ns=(times.st_atime_ns, times.st_mtime_ns))
    metadata = corpus / "metadata.csv"
    metadata.write_text(metadata.read_text().replace("Clip 4.", "Other."))
    grow(corpus, [6])
    for dry_run in (True, False):
        with pytest.raises(TFAudioError, match=r"'u001' \(audio\), 'u004' \(text\).*--append --replace"):
            convert(corpus, records, append=True, dry_run=dry_run)
    summary = convert(corpus, records, append=True, replace=True, dry_run=True)
    assert (summary.added, summary.replaced, summary.known) == (1, 2, 4)
    assert contents(records) == before


def test_another_stretch_or_channel_of_a_file_is_a_change(tmp_path, out):
    soundfile.write(tmp_path / "talk.wav", np.random.default_rng(0).uniform(-0.5, 0.5, (8000, 2)), 16000)
    talk = {"uid": "a", "audio": tmp_path / "talk.wav", "end": 0.2, "channel": 0}
    convert([talk], out, WAVES)
    for change in ({"end": 0.3}, {"channel": 1}):
        with pytest.raises(TFAudioError, match=r"'a' \(audio\)"):
            convert([talk | change], out, append=True)


def test_replacing(corpus, records):
    import tensorflow as tf

    add_fields(records, {f"u00{n}": {"score": n + 0.5, "split": "test", "speaker": "ann"} for n in range(6)})
    extract_features(records, "head", lambda waveform: waveform[:4])
    before = identities(records)
    samples = write_wav(corpus / "wavs/u001.wav", 99, 2000)
    summary = convert(corpus, records, append=True, replace=True)
    assert (summary.added, summary.replaced) == (0, 1)
    assert "a 0 in head_mask" in str(summary)
    record = Records(records)["u001"]
    np.testing.assert_array_equal(record["waveform"], samples)
    assert (record["score"], record["split"], record["speaker"], record["head_mask"]) == (1.5, "test", "ann", 0)
    assert not record["head"].any()
    assert len(before.items() & identities(records).items()) == 2
    examples = map(tf.train.Example.FromString, tf.data.TFRecordDataset(shards(records)).as_numpy_iterator())
    uids = [example.features.feature["uid"].bytes_list.value[0].decode() for example in examples]
    assert sorted(uids) == [f"u00{n}" for n in range(6)]
    assert_whole(records)
    extract_features(records, "head", lambda waveform: waveform[:4])
    np.testing.assert_array_equal(Records(records)["u001"]["head"], samples[:4])


def test_a_bad_replacement_leaves_the_record(corpus, records):
    old = Records(records)["u001"]
    (corpus / "wavs/u001.wav").write_bytes(b"no audio")
    summary = convert(grow(corpus, [6]), records, append=True, replace=True, max_rejected=0.5)
    assert (summary.added, summary.replaced, summary.rejected) == (1, 0, 1)
    assert_same_record(Records(records)["u001"], old)


@pytest.mark.parametrize("batch_size", [None, 2])
def test_added_fields_stay_and_only_the_gaps_are_filled_in(corpus, records, batch_size):
    calls = []

    def halved(waveform, lengths=None):
        calls.extend([len(waveform)] if lengths is None else lengths.tolist())
        return waveform[::2, None] if lengths is None else (waveform[:, ::2, None], (lengths + 1) // 2)

    table = {f"u00{n}": {"score": n + 0.5, "mood": "calm"} for n in range(8)}
    add_fields(records, table)
    extract_features(records, "halved", halved, batch_size=batch_size, dtype="float16")
    old, before = list(Records(records)), identities(records)
    convert(grow(corpus, [6, 7]), records, append=True)
    new = Records(records)["u007"]
    assert (new["score"], new["score_mask"], new["mood"], new["halved_mask"]) == (0, 0, "", 0)
    assert new["halved"].shape == (0, 1)
    calls.clear()
    extract_features(records, "halved", halved, batch_size=batch_size, dtype="float16")
    assert calls[-2:] == [1606, 1607]
    assert before.items() <= identities(records).items()
    with pytest.raises(TFAudioError, match="--overwrite"):
        add_fields(records, table | {"u000": {"score": 9.0}})
    add_fields(records, table)
    new = Records(records)["u007"]
    assert (new["score"], new.get("score_mask", 1), new["mood"], new["halved_mask"]) == (7.5, 1, "calm", 1)
    np.testing.assert_array_equal(new["halved"][:, 0], new["waveform"][::2].astype(np.float16))
    for got, expected in zip(Records(records), old, strict=False):
        assert_same_record({name: got[name] for name in expected}, expected)
    assert_whole(records)


def test_ids_stay(out):
    hp = WAVES.replace(cleaner="basic", symbols="corpus")
    convert(
        [clip(0, text="no", speaker="zoe", emotion="sad"), clip(1, text="on", speaker="max", emotion="happy")], out, hp
    )
    symbols, classes = Records(out).text_encoder().symbols, Records(out).schema["soft_emo_labels"].classes
    convert([clip(2, text="nab", speaker="ann", emotion="angry"), clip(3, text="o", emotion="sad")], out, append=True)
    add_fields(out, {"c3": {"speaker": "bob"}})
    records = Records(out)
    assert records.text_encoder().symbols == (*symbols, "a", "b")
    assert [records.text_encoder().decode(record["inputs"]) for record in records] == ["no", "on", "nab", "o"]
    assert Store(out).categories == {"speaker": ["max", "zoe", "ann", "bob"], "emotion": ["happy", "sad", "angry"]}
    assert records.schema["soft_emo_labels"].classes == classes
    assert [record["soft_emo_labels_mask"] for record in records] == [1, 1, 0, 1]
    np.testing.assert_array_equal(records["c3"]["soft_emo_labels"], records["c0"]["soft_emo_labels"])
    assert_whole(out)


def test_labels_take_the_types_and_classes_of_the_records(out):
    convert([clip(0, score=0.5, soft_labels={"soft_emo_labels": {"sad": 0.5, "happy": 0.5}})], out, WAVES)
    summary = convert([clip(0, score=2.5), clip(1, score=3, emotion="sad", take=7)], out, append=True)
    assert "keep their stored score" in str(summary)
    old, new = Records(out)
    assert (old["score"], new["score"], new["score"].dtype, new["take"]) == (0.5, 3, old["score"].dtype, 7)
    assert Store(out).column("soft_label_is_derived").tolist() == [0, 1]
    with pytest.raises(TFAudioError, match="has the class 'angry'"):
        convert([clip(2, soft_labels={"soft_emo_labels": {"angry": 1}})], out, append=True)
    with pytest.raises(TFAudioError, match="one type throughout"):
        convert([clip(2, score="high")], out, append=True)


def test_a_given_mask_takes_the_type_of_the_records(out):
    convert([clip(0, score=0.5), clip(1)], out, WAVES)
    write_records([{"uid": "new", "waveform": np.zeros(99), "score": 2.0, "score_mask": 0.0}], out, append=True)
    assert [record["score_mask"] for record in Records(out)] == [1, 0, 0]


def test_rejections_add_up_and_count_once(corpus, out):
    def listed():
        return [row["uid"] for row in csv.DictReader((out / "rejected.tsv").open(), delimiter="\t")]

    (corpus / "wavs/u000.wav").write_bytes(b"no audio")
    convert(corpus, out, WAVES, max_rejected=0.5)
    assert convert(grow(corpus, [6]), out, append=True).rejected == 1
    grow(corpus, [7, 8])
    (corpus / "wavs/u007.wav").write_bytes(b"no audio")
    for _ in range(2):
        with pytest.raises(TFAudioError, match="1 of 2 inputs were rejected"):
            convert(corpus, out, append=True)
        assert (listed(), len(Records(out))) == (["u000", "u007"], 6)
    write_wav(corpus / "wavs/u000.wav", 0)
    assert convert(corpus, out, append=True, max_rejected=0.5).added == 2
    assert listed() == ["u007"]


def test_old_audio_may_be_gone(corpus, records):
    (corpus / "wavs/u000.wav").unlink()
    summary = convert(grow(corpus, [6]), records, append=True)
    assert (summary.added, summary.rejected, summary.records) == (1, 0, 7)


def test_the_command(corpus, records, tmp_path):
    (tmp_path / "more/wavs").mkdir(parents=True)
    more = grow(tmp_path / "more", [6, 7])
    assert "--append" in tfaudio("convert", f"--corpus={more}", f"--out={records}", f"--hparams={records}").stderr
    command = "convert", f"--corpus={more}", f"--out={records}", "--append"
    assert "sample_rate=16000, not 8000" in tfaudio(*command, "--sample_rate=8000").stderr
    assert "Added 2: there are now 8 records" in tfaudio(*command).stdout
    for options in ({"replace": True}, {"append": True, "overwrite": True}):
        with pytest.raises(TFAudioError, match="--append"):
            convert(more, records, **options)
    with pytest.raises(TFAudioError, match="--append"):
        convert(corpus, records, WAVES)
    convert(corpus, records, WAVES, overwrite=True)
    assert (len(Records(records)), Store(records).append_of.any()) == (6, False)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_an_archive_that_has_grown(corpus, tmp_path, out, opened, mode):
    archive = tmp_path / ("corpus.tar" if mode == "w" else "corpus.tar.gz")
    for numbers in ([], [6, 7]):
        with tarfile.open(archive, mode) as file:
            file.add(grow(corpus, numbers), "corpus")
        opened["decoded"].clear()
        convert(archive, out, WAVES, append=True)
    assert (sorted(opened["decoded"]), len(Records(out))) == (["u006", "u007"], 8)


def test_onto_version_1(corpus, records, opened):
    (as_version_1(records) / ".stamps").unlink()
    assert convert(grow(corpus, [6]), records, append=True).added == 1
    assert len(opened["decoded"]) == 7
    assert convert(grow(corpus, [7]), records, append=True).added == 1
    assert len(opened["decoded"]) == 8
    assert verify(records) == []


def test_fixed_sentences_that_the_records_lack_are_no_change(tmp_path, out):
    (corpus := tmp_path / "emodb").mkdir()
    names = ["03a01Fa", "03a02Wb", "08a01Na"]
    for seed, name in enumerate(names):
        write_wav(corpus / f"{name}.wav", seed)
    convert([{"uid": name, "audio": corpus / f"{name}.wav"} for name in names[:2]], out, WAVES)
    assert convert(corpus, out, format="emodb", append=True).added == 1


def test_datasets_serve_old_and_new_records(out):
    hp = HParams(store=["mel"], min_frames=1, batch_size=4, valid_fraction=0)
    convert([clip(n, text="Hi.", speaker="zoe", emotion="sad") for n in range(3)], out, hp)
    extract_features(out, "mean", lambda mel: mel.mean(axis=0))
    convert([clip(3, text="Ho.", speaker="ann", emotion="angry")], out, append=True)
    batch = next(TFDataSet(hp, out, fields=["uid", "mean", "speaker_ids"]).batches())
    order = np.argsort(batch["uid"])
    assert (batch["mean_mask"][order].tolist(), batch["speaker_ids"][order].tolist()) == ([1, 1, 1, 0], [0, 0, 0, 1])
    assert EmotionDataSet(hp, out).classes == ["sad", "angry"]


def test_version_1_segments_stay_known(tmp_path, out):
    write_wav(tmp_path / "talk.wav", 0, 16000)
    (tmp_path / "t.csv").write_text("audio,start,end\ntalk.wav,0,0.6\ntalk.wav,0.4,1\n")
    convert(tmp_path / "t.csv", out, WAVES)
    before = Store(as_version_1(out)).column("recording")
    convert([clip(0)], out, append=True)
    assert before.all()
    np.testing.assert_array_equal(Store(out).column("recording")[:2], before)
    assert Store(out).column("end_ms").tolist() == [600, 1000, 100]


@pytest.mark.parametrize("version", ["version_1", "version_2"])
def test_onto_folders_with_every_kind_of_field(tmp_path, version):
    folder = shutil.copytree(FIXTURES / version, tmp_path / version)
    old = list(Records(folder))
    assert convert([clip(4000, text="More." if version == "version_1" else None)], folder, append=True).added == 1
    for got, expected in zip(Records(folder), old, strict=False):
        assert_same_record(got, expected)
    assert_whole(folder)


def test_open_records_go_on(corpus, records, monkeypatch):
    monkeypatch.setattr(stretch_reader, "MAX_LOADED_SUMS_BYTES", 0)
    expected = list(Records(records))
    early, pickled, cropping = Records(records), pickle.dumps(Records(records)), reader.Reader(Store(records))

    def assert_as_opened(opened):
        for got, record in zip(opened, expected, strict=True):
            assert_same_record(got, record)

    convert(grow(corpus, [6]), records, append=True)
    convert(grow(corpus, [7]), records, append=True)
    assert_as_opened(early)
    for number in (1, 3):
        write_wav(corpus / f"wavs/u00{number}.wav", 99 + number)
        convert(grow(corpus, [10 + number]), records, append=True, replace=True)
        assert_as_opened(pickle.loads(pickled))
    crop = next(cropping.stretches("waveform", np.array([1]), np.array([5]), 10))
    np.testing.assert_array_equal(crop / 32768, expected[1]["waveform"][5:15])
    add_fields(records, {"u000": {"score": 1}})
    assert not list(records.glob("*.superseded"))
    with pytest.raises(TFAudioError, match="Open the records again"):
        pickle.loads(pickled)[0]


def example(number, **values):
    return {"uid": f"e{number}", "text": "ab", "waveform": np.full(100, number / 100, np.float32), **values}


def test_examples(out):
    hp = HParams.load("wavenet", cleaner="basic", symbols="corpus")
    write_records([example(n, score=0.5, split="test") for n in range(3)], out, hp, append=True)
    extract_features(out, "mean", lambda waveform: waveform.mean(keepdims=True))
    symbols, before = Records(out).text_encoder().symbols, identities(out)
    summary = write_records(iter([example(2), example(3, text="cab"), example(4, score=1)]), out, append=True)
    assert (summary.added, summary.known) == (2, 1)
    assert before.items() <= identities(out).items()
    records = Records(out)
    assert records.text_encoder().symbols == (*symbols, "c")
    assert (records["e3"]["score_mask"], records["e3"]["mean_mask"], records["e4"]["score"]) == (0, 0, 1)

    changed = [records["e0"] | {"waveform": np.full(50, 0.5, np.float32)}, example(1, text="ba")]
    with pytest.raises(TFAudioError, match=r"'e0' \(waveform\), 'e1' \(text\)"):
        write_records(changed, out, append=True)
    assert write_records(changed, out, append=True, replace=True).replaced == 2
    records = Records(out)
    assert [(r["split"], r["score"], r["mean_mask"]) for r in records[-2:]] == [("test", 0.5, 0)] * 2
    assert records.text_encoder().decode(records["e1"]["inputs"]) == "ba"
    with pytest.raises(TFAudioError, match="no uid"):
        write_records([{"text": "a"}], out, append=True)
    with pytest.raises(TFAudioError, match="records' own are used"):
        write_records([example(9)], out, HParams(), append=True)
    assert_whole(out)


def test_replacing_the_only_record_with_a_field(out):
    write_records([example(0, f0=np.ones(3)), example(1)], out, HParams.load("wavenet", records_per_shard=1))
    write_records([example(0, text="other")], out, append=True, replace=True)
    assert ([record["uid"] for record in Records(out)], verify(out)) == (["e1", "e0"], [])


def test_several_sources(out):
    convert([clip(n, text="a" * (n + 1), speaker="ba"[n % 2]) for n in range(5)], out, WAVES)

    def batched(inputs, input_lengths, speakers, waveforms, lengths):
        assert (inputs.shape[1], waveforms.shape[1]) == (input_lengths.max(), lengths.max())
        return np.stack([input_lengths, speakers, lengths], axis=1)

    sources = ["inputs", "speaker", "waveform"]
    extract_features(out, "batched", batched, source=sources, batch_size=2)
    extract_features(out, "single", lambda ids, speaker, samples: [len(ids), speaker, len(samples)], source=sources)
    for number, record in enumerate(Records(out)):
        assert record["batched"].tolist() == record["single"].tolist() == [number + 2, 1 - number % 2, 1600 + number]
    with pytest.raises(TFAudioError, match="'inputs'"):
        extract_features(out, "x", batched, source=["waveform", "imputs"])


def test_an_append_that_moves_a_later_folders_records_is_reported(out, tmp_path, caplog):
    hp = WAVES.replace(split_by="speaker", valid_fraction=0.5, batch_size=1)
    convert([clip(n, speaker=f"a{n}", emotion="sad") for n in range(2)], out, hp)
    convert([clip(10 + n, speaker=f"b{n}", emotion="sad") for n in range(6)], tmp_path / "later", hp)
    folders = [out, tmp_path / "later"]
    before = EmotionDataSet(hp, folders).selection.split_ids[-6:]
    convert([clip(5, speaker="a1", emotion="sad")], out, append=True)
    EmotionDataSet(hp, folders)
    assert "have moved" not in caplog.text
    for n in range(6):
        convert([clip(20 + n, speaker=f"b{n}", emotion="sad")], out, append=True)
    moved = np.count_nonzero(EmotionDataSet(hp, folders).selection.split_ids[-6:] != before)
    assert moved
    assert f"moved {moved} other records" in caplog.text


def test_replaced_records_no_longer_count_their_unknown_symbols(out):
    convert([clip(0, text="Snow ☃☃ falls ☂."), clip(1, text="More ☃ snow."), clip(2, text="Sun.")], out, WAVES)
    assert Store(out).folders[0].manifest.unknown_symbols == {"☃": 3, "☂": 1}
    convert([clip(0, text="Snow ★ falls.")], out, append=True, replace=True)
    assert Store(out).folders[0].manifest.unknown_symbols == {"☃": 1, "★": 1}
    convert([{**clip(5), "uid": "c1"}], out, append=True, replace=True)  # It inherits its text.
    assert Store(out).folders[0].manifest.unknown_symbols == {"☃": 1, "★": 1}


@pytest.mark.parametrize("tokenizer", [None, list])
def test_a_replaced_record_gives_back_what_it_dropped_before_the_symbols_grew(out, tmp_path, tokenizer):
    def example(uid, text):
        return {"uid": uid, "text": text, "waveform": np.zeros(800)}

    symbols = tmp_path / "symbols.txt"
    symbols.write_text("<space>\na\nb\n")
    hp = WAVES.replace(cleaner="basic", symbols=str(symbols))
    write_records([example("x", "ab!"), example("y", "ab!?")], out, hp, tokenizer=tokenizer)
    symbols.write_text("<space>\na\nb\n!\n")
    write_records([example("z", "ab!")], out, append=True, tokenizer=tokenizer)
    write_records([example("y", "ab")], out, append=True, replace=True, tokenizer=tokenizer)
    assert Store(out).folders[0].manifest.unknown_symbols == {"!": 1}


def test_a_replaced_record_with_ids_of_its_own_had_no_unknown_symbols(out):
    counted = {"uid": "x", "text": "More ☃ snow.", "waveform": np.zeros(800)}
    own = {**counted, "uid": "y", "inputs": np.array([5, 6, 1], np.int32)}
    write_records([counted], out, WAVES)
    write_records([own], out, append=True)
    write_records([{**own, "text": "Sun."}], out, append=True, replace=True)
    assert Store(out).folders[0].manifest.unknown_symbols == {"☃": 1}


def test_a_symbols_file_without_the_space_is_told_how_to_grow(out, tmp_path):
    symbols, later = tmp_path / "symbols.txt", [{"uid": "y", "text": "a c", "waveform": np.zeros(800)}]
    symbols.write_text("a\nb\n")
    hp = WAVES.replace(cleaner="basic", symbols=str(symbols))
    write_records([{"uid": "x", "text": "a b", "waveform": np.zeros(800)}], out, hp)
    symbols.write_text("a\nb\nc\n")
    with pytest.raises(SettingsError, match="put a line <space> after 'b'"):
        write_records(later, out, append=True)
    symbols.write_text("a\nb\n<space>\nc\n")
    write_records(later, out, append=True)
    assert [record["inputs"].tolist() for record in Records(out)] == [[2, 4, 3, 1], [2, 4, 5, 1]]
