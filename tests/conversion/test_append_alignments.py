"""Appending to aligned records."""

import pytest

from tests.conversion.test_alignments import (
    HP,
    TRIMMED,
    assert_durations_follow_the_tones,
    drawn,
    phones_of,
    write_audio,
)
from tests.textgrids import write_textgrid
from tfaudio_input import Records, TextEncoder, Utterance, add_fields, convert
from tfaudio_input.errors import RecordsError, SettingsError


@pytest.fixture
def utterances(tmp_path):
    for n in range(3):
        write_textgrid(tmp_path / f"u{n}.TextGrid", drawn(n))
    return [Utterance(uid=f"u{n}", audio=write_audio(tmp_path / f"u{n}.wav", drawn(n)), text="A.") for n in range(3)]


def test_new_phones_get_new_ids_and_the_old_ones_stay(utterances, tmp_path, out):
    hp = TRIMMED.replace(store=["mel", "energy"])
    convert(utterances[:2], out, hp, alignments=tmp_path)
    symbols = TextEncoder.load(out).symbols
    with pytest.raises(SettingsError, match="--alignments"):
        convert(utterances, out, hp, append=True)
    write_textgrid(tmp_path / "u2.TextGrid", [(*times, phone.replace("spn", "ʔ")) for *times, phone in drawn(2)])
    assert convert(utterances, out, hp, alignments=tmp_path, append=True).added == 1
    assert TextEncoder.load(out).symbols == (*symbols, "ʔ")
    assert "ʔ" in phones_of(out, "u2")
    assert len(Records(out)["u2"]["energy"]) == Records(out)["u2"]["durations"].sum()
    assert_durations_follow_the_tones(out)


def test_a_rerun_with_or_without_alignments_is_told_so(utterances, tmp_path, out):
    convert(utterances, out, HP)
    with pytest.raises(RecordsError, match="converted without alignments"):
        convert(utterances, out, HP, alignments=tmp_path)
    convert(utterances, out, HP, alignments=tmp_path, overwrite=True)
    with pytest.raises(RecordsError, match="the same --alignments"):
        convert(utterances, out, HP)


def test_alignments_are_not_appended_to_records_of_text(utterances, tmp_path, out):
    convert(utterances[:2], out, HP)
    with pytest.raises(SettingsError, match="add-fields --alignments"):
        convert(utterances, out, HP, alignments=tmp_path, append=True)


@pytest.mark.parametrize("hp", [HP, TRIMMED], ids=["plain", "trimmed"])
@pytest.mark.parametrize("change", ["phone", "time"])
def test_a_changed_textgrid_is_noticed_and_can_be_replaced(utterances, tmp_path, out, hp, change):
    convert(utterances[:2], out, hp)
    add_fields(out, alignments=tmp_path)
    convert(utterances, out, hp, alignments=tmp_path, append=True)
    assert convert(utterances, out, hp, alignments=tmp_path).unchanged
    before = Records(out)["u0"]

    silence, (start, end, first), (_, after, second), *rest = drawn(0)
    end, first = (end, "ZH") if change == "phone" else (end + 0.05, first)
    write_textgrid(tmp_path / "u0.TextGrid", [silence, (start, end, first), (end, after, second), *rest])
    with pytest.raises(RecordsError):
        convert(utterances, out, hp, alignments=tmp_path)
    with pytest.raises(RecordsError, match="alignment"):
        convert(utterances, out, hp, alignments=tmp_path, append=True)
    assert convert(utterances, out, hp, alignments=tmp_path, append=True, replace=True).replaced == 1
    assert phones_of(out, "u0")[1] == first
    longer_by = Records(out)["u0"]["durations"][1] - before["durations"][1]
    assert longer_by in ((0,) if change == "phone" else (4, 5))
