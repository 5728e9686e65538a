"""`emotion_ids` and `classes` of `TFDataSet`."""

import numpy as np
import pytest

from tests.helpers import DEMO_CORPUS, tts_hp, write_tts
from tfaudio_input import EmotionDataSet, HParams, TFAudioError, TFDataSet, Utterance, convert

SOFT = "soft_emo_labels"


def folder_of(path, emotions, name="emotion"):
    labels = {name: lambda n: emotions[n % len(emotions)]} if emotions else {}
    return write_tts(path, range(9, 21), prefix=path.name, seed=sum(path.name.encode()), **labels)


def columns(data):
    batches = list(data.batches("all"))
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0] if "emo" in key}


def test_ids_agree_with_classes_and_soft_labels_and_later_folders_shift_none(tmp_path):
    folders = [
        folder_of(tmp_path / "plain", []),
        folder_of(tmp_path / "acted", [{"sad": 1, "fear": 0, "neutral": 0}, {"fear": 1}, {"neutral": 1}], name=SOFT),
        folder_of(tmp_path / "voted", [{"bored": 0.7, "angry": 0.3}, {"angry": 1.0}], name=SOFT),
    ]
    earlier, data = TFDataSet(tts_hp(), folders[:2]), TFDataSet(tts_hp(), folders)
    got = columns(data)
    ids, is_labelled = got["emotion_ids"], got["emotion_ids_mask"] == 1
    assert data.classes[: len(earlier.classes)] == earlier.classes
    assert ids[:24].tolist() == columns(earlier)["emotion_ids"].tolist()
    assert (is_labelled.tolist(), ids[:12].tolist()) == ([False] * 12 + [True] * 24, [0] * 12)
    assert [data.classes[number] for number in ids[12:]] == ["sad", "fear", "neutral"] * 4 + ["bored", "angry"] * 6
    assert got["soft_emo_labels"].shape[1] == len(data.classes)
    np.testing.assert_array_equal(got["soft_emo_labels"].argmax(axis=1)[is_labelled], ids[is_labelled])


def test_an_earlier_folder_without_soft_labels_keeps_its_ids_and_is_reported(tmp_path, caplog):
    hard = folder_of(tmp_path / "hard", ["sad", "fear"])
    soft = folder_of(tmp_path / "soft", [{"angry": 0.6, "sad": 0.4}], name=SOFT)
    assert "emotion_ids_mask" not in columns(TFDataSet(tts_hp(), hard))
    assert TFDataSet(tts_hp(), [hard, soft]).classes[:2] == TFDataSet(tts_hp(), hard).classes == ["sad", "fear"]
    assert "since an earlier folder has no soft labels" in caplog.text


@pytest.mark.parametrize("soft", [False, True])
def test_an_appended_emotion_shifts_no_id(tmp_path, soft):
    hp = HParams(store=["mel"], batch_size=1, valid_fraction=0, soft_labels_from_emotion=soft)
    labelled = zip(sorted((DEMO_CORPUS / "wavs").iterdir()), ["fear", "sad", "angry"], strict=False)
    utterances = [Utterance(uid=file.stem, audio=file, emotion=emotion) for file, emotion in labelled]
    convert(utterances[:2], tmp_path, hp, workers=1)
    before = {job: job(hp, tmp_path).classes for job in (TFDataSet, EmotionDataSet)}
    convert(utterances, tmp_path, hp, workers=1, append=True)
    for job, classes in before.items():
        assert job(hp, tmp_path).classes == list(dict.fromkeys([*classes, "angry"]))


def test_records_without_emotions_have_no_ids(tmp_path):
    data = TFDataSet(tts_hp(), folder_of(tmp_path, []))
    assert (data.classes, columns(data)) == ([], {})
    with pytest.raises(TFAudioError, match="has an emotion"):
        TFDataSet(tts_hp(), tmp_path, fields=["mel_targets", "emotion_ids"])
