"""Appends that bring a soft label a new class. The reference is one conversion of everything."""

import numpy as np
import pytest

from tests.conversion.support import WAVES, contents
from tests.conversion.test_append import assert_whole, clip
from tfaudio_input import Records, TFAudioError, add_fields, convert, write_records
from tfaudio_input.conversion.transaction import Transaction
from tfaudio_input.records.store import Store

HP = WAVES.replace(label_smoothing=0.2, records_per_shard=2)
SOFT = "soft_emo_labels"


def voted(number, name=SOFT, **shares):
    return clip(number, soft_labels={name: shares})


HARD = [clip(0, emotion="sad"), clip(1, emotion="happy"), clip(2)]
MIXED = [*HARD, voted(3, sad=0.25, happy=0.75), voted(4, "soft_tone_labels", dry=0.5, warm=0.5)]
CASES = {
    "hard to hard": (HARD, [clip(7, emotion="Anger"), clip(8, emotion="sad")]),
    "votes to hard": (HARD, [voted(7, sad=0.5, happy=0.5), clip(8, emotion="sad")]),
    "new votes to hard": (HARD, [voted(7, sad=0.5, fear=0.5)]),
    "both to mixed": (MIXED, [voted(7, fear=1), clip(8, emotion="calm"), voted(9, "soft_tone_labels", cold=1)]),
}


def assert_same_labels(folder, reference):
    ours, theirs = Records(folder), Records(reference)
    assert sorted(ours.uids) == sorted(theirs.uids)
    for name, field in theirs.schema.items():
        for uid in theirs.uids if field.classes else ():
            shares = dict(zip(ours.schema[name].classes, ours[uid][name], strict=True))
            assert shares == pytest.approx(dict(zip(field.classes, theirs[uid][name], strict=True)))
            assert ours[uid][f"{name}_mask"] == theirs[uid][f"{name}_mask"]
    for uid in theirs.uids:
        np.testing.assert_array_equal(ours[uid]["waveform"], theirs[uid]["waveform"])


@pytest.mark.parametrize("case", CASES)
def test_replace_gives_the_labels_of_one_conversion(out, tmp_path, case):
    old, new = CASES[case]
    convert(old + new, tmp_path / "whole", HP)
    convert(old, out, HP)
    running = Records(out)
    classes, first = running.schema[SOFT].classes, Records(out)[0][SOFT]
    assert "would be written again" in str(convert(new, out, append=True, replace=True, dry_run=True))
    assert "All records were written again" in str(convert(new, out, append=True, replace=True))
    assert Records(out).schema[SOFT].classes[: len(classes)] == classes
    assert_same_labels(out, tmp_path / "whole")
    np.testing.assert_array_equal(running[0][SOFT], first)
    assert convert(old + new, out, append=True, replace=True).unchanged
    assert_whole(out)
    for folder in (out, tmp_path / "whole"):  # Only the labels that were made from an emotion follow it.
        add_fields(folder, {"c0": {"emotion": "happy"}, "c7": {"emotion": "happy"}}, overwrite=True)
    assert_same_labels(out, tmp_path / "whole")


def test_an_earlier_appends_emotion_gets_its_class_later(out, tmp_path):
    old, new = CASES["hard to hard"]
    convert(old + new, tmp_path / "whole", HP)
    convert(old, out, HP)
    assert "has no class angry, so it is masked there. --append --replace" in str(convert(new, out, append=True))
    assert "has no class" not in str(convert(new, out, append=True, replace=True))
    assert_same_labels(out, tmp_path / "whole")
    assert Store(out).append_of.tolist() == [0, 0, 0, 1, 1]


def test_a_replaced_record_and_a_fault(out, tmp_path, monkeypatch):
    again = {**clip(20, emotion="fear"), "uid": "c1"}
    convert([MIXED[0], again, *MIXED[2:]], tmp_path / "whole", HP)
    convert(MIXED, out, HP)
    before = [record[SOFT].tolist() for record in Records(out)]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Transaction, "commit", lambda *_, **__: 1 / 0)
        convert([again], out, append=True, replace=True)
    assert [record[SOFT].tolist() for record in Records(out)] == before
    convert([again], out, append=True, replace=True)
    assert_same_labels(out, tmp_path / "whole")


def test_write_records(out):
    def example(uid, **shares):
        return {"uid": uid, "waveform": np.full(100, len(uid) / 9, np.float32), SOFT: shares}

    write_records([example("a", sad=0.25, happy=0.75)], out, WAVES)
    before, new = contents(out), [example("bb", calm=1)]
    with pytest.raises(TFAudioError, match=r"has the class 'calm'.*--append --replace"):
        write_records(new, out, append=True)
    with pytest.raises(TFAudioError, match="as a list"):
        write_records(iter(new), out, append=True, replace=True)
    assert {name: contents(out)[name] for name in before} == before
    write_records(new, out, append=True, replace=True)
    assert Records(out).schema[SOFT].classes == ("happy", "sad", "calm")
    assert [record[SOFT].tolist() for record in Records(out)] == [[0.75, 0.25, 0], [0, 0, 1]]
    assert_whole(out)
