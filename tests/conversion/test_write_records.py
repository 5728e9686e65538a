import numpy as np
import pytest

from tests.conversion.support import assert_same_record, contents, shards
from tests.helpers import tts_examples, tts_hp
from tfaudio_input import Records, TFAudioError, reindex, write_records
from tfaudio_input.records import tfrecord

HP = tts_hp(records_per_shard=2)
MEL = np.ones((3, HP.num_mels), np.float32)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ({"mel_targets": MEL.T}, "num_mels=4"),
        ({"mel_targets": MEL[:0]}, "shape"),
        ({"mel_targets": MEL * np.nan}, "NaN"),
        ({"mel_targets": MEL * 1j}, "complex"),
        ({"mel_targets": "mel.npy"}, "str"),
        ({"mel_targets": MEL, "spec_lengths": 4}, "derived"),
        ({"mel_targets": MEL, "linear_targets": np.ones((4, HP.num_spec))}, "differ in length"),
        ({"waveform": "a.wav"}, "str"),
        ({"waveform": np.full(9, 3000.0)}, "peaks at 3000"),
        ({"waveform": np.zeros((2, 900))}, "shape"),
        ({"inputs": [1.5]}, "int32"),
        ({"inputs": [2**40]}, "int32"),
        ({"soft_emo_labels": [3, 6, 0, 0]}, "distribution"),
        ({"soft_emo_labels": [1.5, -0.5]}, "distribution"),
        ({"soft_emo_labels": "happy"}, "str"),
        ({"split": "dev"}, "train, valid or test"),
        ({"a/b": 1}, "name a field"),
        ({"\ud800": 1}, "name a field"),
        ({"own": [[1], [1, 2]]}, "no array"),
        ({"own": {"a": 1}}, "dict"),
        ({"score": "high"}, "one type"),
        ({"text": "\ud800"}, "UTF-8"),
        ({"uid": "good"}, "repeated"),
        ({f"f{number}": "" for number in range(10_000)}, "over 10,000 fields"),
    ],
)
def test_bad_example_is_rejected(out, bad, reason):
    write_records([{"uid": "good", "score": 1}, bad], out, HP, max_rejected=0.5)
    assert Records(out).uids == ["good"]
    assert reason in (out / "rejected.tsv").read_text()


def test_record_over_the_size_limit_is_rejected(out, monkeypatch):
    monkeypatch.setattr(tfrecord, "MAX_RECORD_BYTES", 1000)
    write_records([{"x": np.zeros(500)}, {"x": np.zeros(5)}], out, HP, max_rejected=0.5)
    assert (Records(out).uids, "2 GiB" in (out / "rejected.tsv").read_text()) == (["1"], True)


@pytest.mark.parametrize(("examples", "message"), [([], "nothing to write"), ({"uid": ["a"]}, "dict per record")])
def test_no_examples(out, examples, message):
    with pytest.raises(TFAudioError, match=message):
        write_records(examples, out, HP)


def test_text_is_encoded_and_symbols_are_learnt_from_a_list(out):
    hp = HP.replace(cleaner="basic", symbols="corpus")
    examples = [{"text": "Öl"}, {"text": "Lö"}]
    with pytest.raises(TFAudioError, match="as a list"):
        write_records(iter(examples), out, hp)
    write_records(examples, out, hp)
    assert [record["inputs"].tolist() for record in Records(out)] == [[3, 2, 1], [2, 3, 1]]


def test_soft_labels_by_name_and_missing(out):
    write_records([{"soft_emo_labels": {"fear": 0.25, "sad": 0.75}}, {}], out, HP)
    records = Records(out)
    assert records.schema["soft_emo_labels"].classes == ("sad", "fear")
    labels = [(r["soft_emo_labels"].tolist(), r["soft_emo_labels_mask"]) for r in records]
    assert labels == [([0.75, 0.25], 1), ([0.5, 0.5], 0)]


def test_overwriting_must_be_asked_and_may_read_the_old_records(out):
    write_records(tts_examples([5, 6, 7, 8], HP), out, HP)
    before, old = contents(out), list(Records(out))
    with pytest.raises(TFAudioError, match="overwrite=True"):
        write_records([{}], out, HP)
    assert contents(out) == before
    write_records((record for record in Records(out) if record["spec_lengths"] > 6), out, HP, overwrite=True)
    assert len(shards(out)) == 1
    for got, expected in zip(Records(out), old[2:], strict=True):
        assert_same_record(got, expected)


def test_an_error_in_the_examples_leaves_nothing_that_opens(out):
    def examples():
        yield from tts_examples([5, 6, 7], HP)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        write_records(examples(), out, HP)
    for use in (Records, reindex):
        with pytest.raises(TFAudioError, match="unfinished"):
            use(out)
    write_records([{}], out, HP)
    assert (len(shards(out)), len(Records(out))) == (1, 1)


def test_more_fields_than_one_read_takes(out):
    write_records([{f"f{number}": number for number in range(1200)}], out, HP)
    assert Records(out)[0] == {"uid": "0", **{f"f{number}": number for number in range(1200)}}


def test_text_that_the_settings_would_garble_is_refused(out):
    with pytest.raises(TFAudioError, match="--cleaner=basic"):
        write_records(iter([{"text": "Der Lappen liegt auf dem Eisschrank."}]), out, HP)
