import json

import numpy as np
import pytest

from tests.conversion.soft_labels import by_class
from tests.conversion.support import WAVES, assert_same_record, contents, flip, shards, tfaudio
from tfaudio_input import Records, TFAudioError, add_fields, convert, verify

UIDS = [f"u{number:03d}" for number in range(6)]


def column(folder, name):
    return [np.asarray(record[name]).tolist() if name in record else None for record in Records(folder)]


def test_command_joins_a_csv_and_reports_both_sides(records, tmp_path):
    before = list(Records(records))
    table = tmp_path / "labels.csv"
    table.write_text("uid,angry,sad,score,note\nu001,0.25,0.75,1.5,a\nu004,1,0,2,b\nstranger,1,0,3,c\n")
    done = tfaudio("add-fields", records, f"--table={table}")
    assert (done.returncode, done.stderr) == (0, "")
    assert "4 records have no row: u000, u002" in done.stdout
    assert "1 rows match no record: stranger" in done.stdout
    assert column(records, "soft_emo_labels")[:2] == [[0.5, 0.5], [0.25, 0.75]]
    assert column(records, "soft_emo_labels_mask") == column(records, "score_mask") == [0, 1, 0, 0, 1, 0]
    assert (column(records, "score"), column(records, "note")[:2]) == ([0, 1.5, 0, 0, 2, 0], ["", "a"])
    for old, new in zip(before, Records(records), strict=True):
        assert_same_record({name: new[name] for name in old}, old)
    after = contents(records)
    assert (add_fields(records, table).unchanged, verify(records), contents(records)) == (True, [], after)


def test_a_uid_in_the_report_cannot_steer_the_terminal(records):
    report = str(add_fields(records, {"u001": {"score": 1}, "a\x1b[2Jb": {"score": 2}}))
    assert r"1 rows match no record: a\x1b[2Jb" in report


def test_a_name_in_an_error_cannot_steer_the_terminal(records, tmp_path):
    done = tfaudio("add-fields", records, f"--table={tmp_path}/a\x1b[2Jb.csv")
    assert (done.returncode, "\x1b" in done.stderr, r"a\x1b[2Jb.csv" in done.stderr) == (1, False, True)


def test_a_plain_tensorflow_parser_finds_the_field_in_every_record(records, tmp_path):
    import tensorflow as tf

    vectors = np.random.default_rng(0).random((5, 256))
    np.savez(tmp_path / "table.npz", uids=UIDS[:5], arousal_embedding=vectors)
    add_fields(records, tmp_path / "table.npz")
    features = {"arousal_embedding": tf.io.FixedLenFeature([], tf.string)}
    serialized = tf.data.TFRecordDataset(list(map(str, shards(records))))
    stored = [tf.io.parse_single_example(one, features)["arousal_embedding"].numpy() for one in serialized]
    assert stored == [*(vector.astype("<f4").tobytes() for vector in vectors), bytes(1024)]


def test_json_lines_with_arrays_of_any_length_and_splits(records, tmp_path):
    rows = [{"uid": uid, "f0": [1.5] * (n + 1), "split": "test" if n < 2 else "train"} for n, uid in enumerate(UIDS)]
    (tmp_path / "table.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert add_fields(records, tmp_path / "table.jsonl").fields == ["f0", "split"]
    assert (column(records, "f0")[2], Records(records).schema["f0"].shape) == ([1.5] * 3, (None,))
    with pytest.raises(TFAudioError, match="split already"):
        add_fields(records, {"u000": {"split": "train"}})


def test_values_are_replaced_only_when_asked_and_only_for_the_rows_given(records):
    add_fields(records, {"u000": {"score": 1.0, "speaker": "a"}, "u001": {"score": 2.0, "speaker": "b"}})
    table = {"u001": {"score": 5.0, "speaker": "c"}, "u002": {"score": 6.0}}
    with pytest.raises(TFAudioError, match=r"score, score_mask, speaker already.*--overwrite"):
        add_fields(records, table)
    add_fields(records, table, overwrite=True)
    assert (column(records, "score"), column(records, "score_mask")) == ([1, 5, 6, 0, 0, 0], [1, 1, 1, 0, 0, 0])
    assert column(records, "speaker") == ["a", "c", None, None, None, None]
    add_fields(records, {uid: {"score": "high"} for uid in UIDS}, overwrite=True)
    assert (column(records, "score")[0], "score_mask" in Records(records).schema) == ("high", False)


def test_derived_soft_labels_follow_the_hard_ones_until_real_ones_come(records):
    add_fields(records, {"u000": {"emotion": "sad"}, "u001": {"emotion": "Anger"}})
    add_fields(records, {"u002": {"emotion": "happy"}}, overwrite=True)
    assert column(records, "soft_emo_labels")[:3] == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
    add_fields(records, {"u000": {"soft_emo_labels": {"sad": 0.75, "fear": 0.25}}})
    add_fields(records, {"u000": {"emotion": "happy"}}, overwrite=True)
    assert by_class(records)[:3] == [{"sad": 0.75, "fear": 0.25}, {"angry": 1}, {"happy": 1}]
    add_fields(records, {"u001": {"emotion": "calm"}, "u003": {"emotion": "sad"}}, overwrite=True)
    assert by_class(records) == [{"sad": 0.75, "fear": 0.25}, {"calm": 1}, {"happy": 1}, {"sad": 1}, None, None]


def test_a_field_that_is_named_like_a_mask_is_not_lost(records):
    add_fields(records, {uid: {"attention_mask": [1, 0]} for uid in UIDS})
    with pytest.raises(TFAudioError, match="attention_mask already"):
        add_fields(records, {uid: {"attention": 1} for uid in UIDS})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"u000.wav": {"a": 1}}, "none of the records' uids.*'u000'"),
        ({"u000": {"text": "New."}}, "text column"),
        ({"u000": {}}, "no values"),
        ({"u000": {"waveform": [0.5]}}, "made by the conversion"),
        ({"u000": {"soft_emo_labels": [3, 1, 0, 0]}}, "sums to 4"),
        ({"u000": {"a": [1, 2]}, "u001": {"a": [[1], [2]]}}, "u001"),
    ],
)
def test_bad_table_changes_nothing(records, table, message):
    before = contents(records)
    with pytest.raises(TFAudioError, match=message):
        add_fields(records, table)
    assert contents(records) == before


def test_damage_is_not_copied_under_new_checksums(records):
    flip(shards(records)[1], 1000)
    with pytest.raises(TFAudioError, match="shard-00001"):
        add_fields(records, {"u000": {"a": 1}})
    assert "a" not in Records(records).schema


def test_converting_again_keeps_added_fields(corpus, records):
    add_fields(records, {"u000": {"a": 1}})
    assert (convert(corpus, records, WAVES).unchanged, column(records, "a")[0]) == (True, 1)
