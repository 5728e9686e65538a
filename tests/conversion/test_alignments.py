"""TextGrids become `inputs` and `durations`. The audio here has a tone for each phone, so the mel shows the truth."""

import shutil

import numpy as np
import pytest
import soundfile

from tests.conversion.support import assert_same_record, contents, tfaudio
from tests.textgrids import textgrid_text, write_textgrid
from tfaudio_input import HParams, Records, TextEncoder, Utterance, add_fields, convert, write_records
from tfaudio_input.errors import CorpusError, RecordsError, SettingsError
from tfaudio_input.features import spectrograms

RATE = 16000
TONES = {"AA1": 300, "B": 900, "IY0": 2000, "spn": 4000}
HP = HParams.load("fastspeech", store=["mel"])
TRIMMED = HP.replace(trim_db=30)
PHONES = [(0, 0.42, ""), (0.42, 0.6, "B"), (0.6, 0.85, "AA1"), (0.85, 1.0, "spn"), (1.0, 1.3, "")]


def sound(intervals):
    seconds = np.arange(round(intervals[-1][1] * RATE)) / RATE
    hertz = np.zeros(len(seconds))
    for start, end, phone in intervals:
        hertz[(start <= seconds) & (seconds < end)] = TONES.get(phone, 0)
    return 0.5 * np.sin(2 * np.pi * np.cumsum(hertz) / RATE) * (hertz > 0)


def drawn(seed):
    rng = np.random.default_rng(seed)
    labels = ["", *rng.permutation(list(TONES)).tolist(), ""]
    bounds = np.cumsum([0, *rng.uniform(0.15, 0.5, len(labels))]).round(3).tolist()
    return list(zip(bounds[:-1], bounds[1:], labels, strict=True))


def write_audio(path, intervals):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound(intervals), RATE)
    return path


@pytest.fixture
def grids(tmp_path):
    return tmp_path / "grids"


@pytest.fixture
def corpus(tmp_path, grids):
    """Four utterances in LJSpeech's layout, and their TextGrids in `grids`."""
    folder = tmp_path / "corpus"
    for n in range(4):
        write_audio(folder / f"wavs/u{n}.wav", drawn(n))
        write_textgrid(grids / "speaker" / f"u{n}.TextGrid", drawn(n), short=n % 2)
    (folder / "metadata.csv").write_text("".join(f"u{n}|A clip.|A clip.\n" for n in range(4)))
    return folder


def phones_of(folder, uid):
    return TextEncoder.load(folder).decode(Records(folder)[uid]["inputs"]).split()


def assert_durations_follow_the_tones(folder):
    """Between two tones, the stored boundary is within a frame of where the second takes over in the mel."""
    hp = HParams.load(folder)
    plain = hp.replace(trim_db=None, store=["mel"])
    seconds = np.arange(hp.sample_rate // 4) / hp.sample_rate
    tones = {phone: spectrograms(np.sin(2 * np.pi * hertz * seconds), plain) for phone, hertz in TONES.items()}
    bands = {phone: fields["mel_targets"][8].argmax() for phone, fields in tones.items()}
    errors = []
    for record in Records(folder):
        mel, phones, ends = record["mel_targets"], phones_of(folder, record["uid"]), np.cumsum(record["durations"])
        assert (record["durations"].dtype, len(ends), ends[-1]) == (np.int32, len(phones), len(mel))
        for before, after, end in zip(phones, phones[1:], ends, strict=False):
            if before in bands and after in bands:
                near = mel[end - 5 : end + 5]
                errors.append((near[:, bands[before]] > near[:, bands[after]]).sum() - 5)
    assert np.abs(errors).max() <= 1
    assert abs(np.mean(errors)) < 0.9


def rejections(folder):
    rows = [line.split("\t") for line in (folder / "rejected.tsv").read_text().splitlines()[1:]]
    return {uid: reason for _, _, uid, reason in rows}


@pytest.mark.parametrize("trim_db", [None, 30])
@pytest.mark.parametrize("preset", ["fastspeech", "emotion_tts", "whisper", "kaldi"])
def test_durations_sum_to_the_frames_and_follow_the_audio(corpus, grids, out, preset, trim_db):
    hp = HParams.load(preset, store=["mel"], trim_db=trim_db, preemphasis=0)
    convert(corpus, out, hp, alignments=grids)
    assert phones_of(out, "u2") == [phone or "sil" for *_, phone in drawn(2)]
    assert_durations_follow_the_tones(out)


def test_boundaries_are_rounded_and_a_phone_may_have_no_frame(tmp_path, grids, out):
    intervals = [(0, 0.1, "sil"), (0.1, 0.102, "B"), (0.102, 0.5, "AA1"), (0.5, 0.7, "sp"), (0.7, 0.8, "<eps>")]
    write_textgrid(grids / "a.TextGrid", intervals)
    utterances = [Utterance(uid="a", audio=write_audio(tmp_path / "a.wav", intervals))]
    convert(utterances, out, HP.replace(store=["waveform"]), alignments=grids)
    assert Records(out)["a"]["durations"].tolist() == [9, 0, 34, 17, 8]
    assert phones_of(out, "a") == ["sil", "B", "AA1", "sp", "sil"]


def test_the_command_stores_everything_and_the_encoder_serves_inference(corpus, grids, out):
    run = tfaudio("convert", f"--corpus={corpus}", f"--out={out}", "--hparams=fastspeech", f"--alignments={grids}")
    assert "4 TextGrids" in run.stdout, run.stderr
    assert "4 utterances hold 'spn'" in run.stdout
    record = Records(out)["u1"]
    assert record["pitch"].shape == record["energy"].shape == (record["durations"].sum(),)
    assert record["text"] == "A clip."
    spoken = " ".join(phone or "sil" for *_, phone in drawn(1))
    np.testing.assert_array_equal(TextEncoder.load(out).encode(spoken), record["inputs"])
    in_aa = np.repeat(spoken.split(), record["durations"]) == "AA1"
    assert np.median(record["pitch"][in_aa]) == pytest.approx(300, abs=2)


LONG = textgrid_text({"words": [(0, 1.3, 'a "word"')], "phones": PHONES})
SHORT = textgrid_text({"words": [(0, 1.3, 'a "word"')], "phones": PHONES}, short=True)
SAVED = {
    "long.TextGrid": LONG.encode(),
    "short.textgrid": SHORT.encode(),
    "deep/er/big.TEXTGRID": LONG.encode("utf-16"),
    "praat.TextGrid": b"\xfe\xff" + SHORT.encode("utf-16-be"),
    "windows.TextGrid": LONG.replace("\n", "\r\n").encode("utf-8-sig"),
    "mac.TextGrid": SHORT.replace("\n", "\r").encode(),
    "unended.TextGrid": SHORT.strip().encode(),
    "dense.TextGrid": LONG.replace("\n\n", "\n").replace("    ", "\t").encode(),
    "named.TextGrid": LONG.replace('"phones"', '"ann - phones"').encode(),
    "sliver.TextGrid": LONG.replace("xmin = 0.6 ", "xmin = 0.6009 ").encode(),
}
BAD = {
    "missing": (None, "no TextGrid"),
    "longer": (textgrid_text({"phones": [*PHONES, (1.3, 1.5, "B")]}), "covers 1.50 s, but the audio lasts 1.30 s"),
    "shorter": (textgrid_text({"phones": PHONES[:-1]}), "covers 1.00 s"),
    "words": (textgrid_text({"words": PHONES}), "no interval tier named 'phones'. Its tiers: 'words'"),
    "two": (textgrid_text({"a - phones": PHONES, "b - phones": PHONES}), "several speakers"),
    "silent": (textgrid_text({"phones": [(0, 1.3, "")]}), "no phone"),
    "gap": (textgrid_text({"phones": PHONES[:1] + PHONES[2:]}), "interval 2 of its tier 'phones'"),
    "cut": (LONG[:-30], "broken"),
    "cut_short": (SHORT[:-8], "cut short"),
    "nan": (SHORT.replace("0.85", "nan"), "interval 3"),
    "comma": (SHORT.replace("0.85", "0,85"), "broken"),
    "empty": ("", "no TextGrid in text form"),
    "page": ("<html>Not found</html>", "no TextGrid in text form"),
}


def test_every_way_of_saving_gives_the_same(tmp_path, grids, out):
    audio = write_audio(tmp_path / "audio.wav", PHONES)
    for name, data in SAVED.items():
        (grids / name).parent.mkdir(parents=True, exist_ok=True)
        (grids / name).write_bytes(data)
    utterances = [Utterance(uid=(grids / name).stem, audio=audio) for name in SAVED]
    convert(utterances, out, HP, alignments=grids, max_rejected=0)
    for record in Records(out):
        assert record["durations"].tolist() == [36, 16, 21, 13, 25]
        assert phones_of(out, record["uid"]) == ["sil", "B", "AA1", "spn", "sil"]


def test_each_bad_textgrid_is_a_named_rejection(tmp_path, grids, out):
    audio = write_audio(tmp_path / "audio.wav", PHONES)
    write_textgrid(grids / "good.TextGrid", PHONES)
    for uid, (text, _) in BAD.items():
        if text is not None:
            (grids / f"{uid}.TextGrid").write_text(text)
    convert([Utterance(uid=uid, audio=audio) for uid in ["good", *BAD]], out, HP, alignments=grids, max_rejected=1)
    assert Records(out).uids == ["good"]
    for uid, (_, cause) in BAD.items():
        assert cause in rejections(out)[uid]
        assert f"{uid}.TextGrid" in rejections(out)[uid]


def test_a_damaged_textgrid_is_read_or_rejected_but_never_crashes(tmp_path, grids, out):
    rng, audio = np.random.default_rng(0), write_audio(tmp_path / "audio.wav", PHONES)
    grids.mkdir()
    for n in range(300):
        data = bytearray([LONG, SHORT][n % 2].encode())
        at = rng.integers(len(data))
        data[at : at + rng.choice([1, 5, 10**4])] = rng.choice([b"", b'"', b"\n", b"9", b"-", b"\xff", b"e999"])
        (grids / f"{n}.TextGrid").write_bytes(data)
    utterances = [Utterance(uid=str(n), audio=audio) for n in range(300)]
    summary = convert(utterances, out, HP, alignments=grids, max_rejected=1)
    assert summary.records + summary.rejected == 300
    assert {(record["durations"].sum(), record["durations"].min() >= 0) for record in Records(out)} == {(111, True)}


def test_repeated_names_are_told_apart_by_their_folders_or_rejected(tmp_path, grids, out):
    utterances = []
    for n, (speaker, folder) in enumerate([("ann", "ann"), ("bob", "bob/wavs"), ("cy", "cy")]):
        audio = write_audio(tmp_path / folder / "001.wav", drawn(n))
        utterances.append(Utterance(uid=f"{speaker}_1", audio=audio, speaker=speaker))
    write_textgrid(grids / "ann/001.TextGrid", drawn(0))
    write_textgrid(grids / "bob/001.TextGrid", drawn(1))
    convert(utterances, out, HP, alignments=grids, max_rejected=1)
    assert Records(out).uids == ["ann_1", "bob_1"]
    assert "clearly its own" in rejections(out)["cy_1"]
    assert_durations_follow_the_tones(out)


@pytest.mark.parametrize("named_by", ["recording", "uid", "uid, with the recording's times"])
def test_segments_of_a_conversation(tmp_path, grids, out, named_by):
    first, second = drawn(0), drawn(1)
    turn = first[-1][1]
    later = [(round(start + turn, 3), round(end + turn, 3), phone) for start, end, phone in second]
    end = later[-1][1]
    audio = write_audio(tmp_path / "talk.wav", first + later)
    if named_by == "recording":
        tiers = {"ann - phones": [*first, (turn, end, "")], "bob - phones": [(0, turn, ""), *later]}
        write_textgrid(grids / "talk.TextGrid", tiers)
    else:
        write_textgrid(grids / "a.TextGrid", first)
        write_textgrid(grids / "b.TextGrid", second if named_by == "uid" else later)
    utterances = [Utterance(uid="a", audio=audio, end=turn, speaker="ann"), Utterance(uid="b", audio=audio, start=turn)]
    convert(utterances, out, TRIMMED, alignments=grids, max_rejected=0)
    assert phones_of(out, "b") == [phone or "sil" for *_, phone in second]
    assert_durations_follow_the_tones(out)


def test_the_textgrid_of_another_recording_is_rejected_for_a_segment(tmp_path, grids, out):
    write_textgrid(grids / "talk.TextGrid", [*PHONES, (1.3, 9, "")])
    utterance = Utterance(uid="a", audio=write_audio(tmp_path / "talk.wav", PHONES), start=0.3, end=0.9)
    with pytest.raises(CorpusError, match=r"covers 9\.00 s, but the audio lasts 1\.30 s"):
        convert([utterance], out, HP, alignments=grids)


def test_a_rerun_notices_a_changed_textgrid_but_not_a_moved_one(corpus, grids, out):
    convert(corpus, out, HP, alignments=grids)
    (grids / "speaker/u0.TextGrid").unlink()
    write_textgrid(grids / "u0.TextGrid", drawn(0), short=True)
    assert convert(corpus, out, HP, alignments=grids).unchanged
    (start, end, _), (_, after, phone), *rest = drawn(0)
    write_textgrid(grids / "u0.TextGrid", [(start, end - 0.05, ""), (end - 0.05, after, phone), *rest])
    for alignments in grids, None:
        with pytest.raises(RecordsError, match="--overwrite"):
            convert(corpus, out, HP, alignments=alignments)


def test_symbols_are_fixed_for_english_and_else_learnt_or_read(corpus, grids, tmp_path):
    convert(corpus, tmp_path / "english", HP, alignments=grids)
    assert {"ZH", "UH2", "sp"} < set(TextEncoder.load(tmp_path / "english").symbols)
    write_textgrid(grids / "speaker/u0.TextGrid", [(*times, phone.replace("B", "tʃʰ")) for *times, phone in drawn(0)])
    convert(corpus, tmp_path / "ipa", HP, alignments=grids)
    assert TextEncoder.load(tmp_path / "ipa").symbols[2:] == ("AA1", "B", "IY0", "sil", "spn", "tʃʰ")
    (tmp_path / "phones.txt").write_text("spn\nsil\nIY0\nB\nAA1\n")
    listed = HP.replace(symbols=str(tmp_path / "phones.txt"))
    convert(corpus, tmp_path / "listed", listed, alignments=grids, max_rejected=1)
    assert Records(tmp_path / "listed")["u1"]["inputs"][0] == 3
    assert "lack its phones tʃʰ" in rejections(tmp_path / "listed")["u0"]


def test_what_contradicts_alignments_is_refused(corpus, grids, out):
    with pytest.raises(SettingsError, match="tokenizer"):
        convert(corpus, out, HP, alignments=grids, tokenizer=str.split)
    with pytest.raises(SettingsError, match="phoneme_language"):
        convert(corpus, out, HP.replace(phoneme_language="en-us"), alignments=grids)
    with pytest.raises(SettingsError, match="another name"):
        convert([{"uid": "u0", "audio": corpus / "wavs/u0.wav", "durations": 1}], out, HP, alignments=grids)
    for folder, cause in (corpus, "holds no .TextGrid"), (corpus / "absent", "not a folder"):
        with pytest.raises(CorpusError, match=cause):
            convert(corpus, dry_run=True, alignments=folder)


@pytest.mark.parametrize("hp", [HP, TRIMMED, TRIMMED.replace(store=["waveform"])], ids=["plain", "trimmed", "waveform"])
def test_adding_alignments_gives_what_converting_with_them_does(corpus, grids, out, tmp_path, hp):
    convert(corpus, tmp_path / "direct", hp, alignments=grids)
    convert(corpus, out, hp)
    (tmp_path / "table.csv").write_text("uid,take\nu0,1\n")
    for folder in out, tmp_path / "direct":  # A rewrite must not lose where the audio was trimmed.
        add_fields(folder, tmp_path / "table.csv")
    assert "Added inputs, durations" in str(add_fields(out, alignments=grids))
    for added, direct in zip(Records(out), Records(tmp_path / "direct"), strict=True):
        assert_same_record(added, direct)
    assert TextEncoder.load(out) == TextEncoder.load(tmp_path / "direct")
    assert add_fields(out, alignments=grids).unchanged


def test_adding_finds_repeated_names_in_their_speakers_folders(tmp_path, grids, out):
    utterances = []
    for n, speaker in enumerate(["ann", "bob"]):
        audio = write_audio(tmp_path / f"day{n}/001.wav", drawn(n))
        utterances.append(Utterance(uid=f"day{n}/001", audio=audio, speaker=speaker))
        write_textgrid(grids / speaker / "001.TextGrid", drawn(n))
    convert(utterances, out, HP)
    assert add_fields(out, alignments=grids).matched == 2
    assert_durations_follow_the_tones(out)


def test_adding_to_trimmed_records_that_lost_their_offset_is_refused(corpus, grids, out, tmp_path):
    convert(corpus, tmp_path / "first", TRIMMED)
    write_records(Records(tmp_path / "first"), out)
    before = contents(out)
    with pytest.raises(SettingsError, match="doesn't say how much was cut"):
        add_fields(out, alignments=grids)
    assert contents(out) == before


def test_adding_names_the_rejected_and_can_mend_them_later(corpus, grids, out, tmp_path):
    convert(corpus, out, HP)
    write_textgrid(grids / "speaker/u1.TextGrid", PHONES)
    refused = tfaudio("add-fields", out, f"--alignments={grids}")
    assert refused.returncode
    assert "u1.TextGrid: it covers 1.30 s" in refused.stderr
    assert [r.uid for r in add_fields(out, alignments=grids, max_rejected=0.3).rejected] == ["u1"]
    assert not {"inputs", "input_lengths", "durations"} & Records(out)["u1"].keys()
    kept = Records(out)["u0"]

    shutil.rmtree(grids)
    write_textgrid(grids / "u1.TextGrid", [(*times, phone.replace("B", "β")) for *times, phone in drawn(1)])
    with pytest.raises(RecordsError, match="--overwrite"):
        add_fields(out, alignments=grids)
    add_fields(out, alignments=grids, overwrite=True)
    assert "β" in phones_of(out, "u1")
    np.testing.assert_array_equal(Records(out)["u0"]["inputs"], kept["inputs"])
    assert_durations_follow_the_tones(out)


def test_copies_keep_their_phones_and_may_not_cut_one_field_alone(corpus, grids, out, tmp_path):
    convert(corpus, out, HP.replace(store=["mel", "energy"]), alignments=grids)
    records = list(Records(out))
    records[1]["text"] = "Corrected."
    records[2]["mel_targets"] = records[2]["mel_targets"][:-1]
    records[3] |= {name: records[3][name][:-1] for name in ("mel_targets", "energy")}
    write_records(records, tmp_path / "copy", max_rejected=1)
    assert phones_of(tmp_path / "copy", "u1") == phones_of(out, "u1")
    assert "one value per frame" in rejections(tmp_path / "copy")["u2"]
    assert "doesn't fit" in rejections(tmp_path / "copy")["u3"]


def test_the_names_stay_the_users_own_unless_the_conversion_makes_them(corpus, out, tmp_path):
    own = {"pitch": np.ones((3, 2)), "energy": "high", "durations": np.array([0.5, 1.5])}
    utterances = [{"uid": "a", "audio": corpus / "wavs/u0.wav", "text": "Hello.", **own}]
    convert(utterances, out, HP)
    write_records(Records(out), tmp_path / "copy")
    assert_same_record({name: Records(tmp_path / "copy")["a"][name] for name in own}, own)
    with pytest.raises(CorpusError, match="'pitch' is made by the conversion"):
        convert(utterances, tmp_path / "other", HParams.load("fastspeech"))
