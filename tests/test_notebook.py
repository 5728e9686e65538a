"""What objects show of themselves, slices of `Records`, and batches as PyTorch takes them."""

import html
import pickle

import numpy as np
import pytest

from tests.helpers import EMOTIONS, TINY, noise, take, tts_hp, write_tts
from tfaudio_input import (
    EmotionDataSet,
    HParams,
    Records,
    SeparationDataSet,
    SpeakerDataSet,
    TFDataSet,
    VocoderDataSet,
    WaveNetDataSet,
    describe,
    write_records,
)
from tfaudio_input.transforms import Gain, Normalize, SpecAugment, Speed

MARKUP = "<img src=x>\x1b[31m"


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    return write_tts(folder, [20] * 100, speaker=lambda i: f"s{i}" if i else MARKUP, emotion=lambda i: EMOTIONS[i % 4])


def test_summaries_are_short_and_keep_text_as_text(records):
    data = EmotionDataSet(tts_hp(emotions=["sad", "neutral"]), records)
    for shown in (data, data.selection, Records(records), describe(records)):
        assert len(repr(shown).splitlines()) < 12
        assert "\x1b" not in repr(shown) + shown._repr_html_()
        assert "<img" not in shown._repr_html_()
    assert html.escape("<img src=x>") in data._repr_html_()
    assert f"{len(data.rows['train'])} records, 0.5 s, {data.steps_per_epoch} steps" in repr(data)
    assert "50 not among emotions" in repr(data.selection)
    assert "100 records" in repr(Records(records))
    assert "and 88 more" in repr(Records(records))


def test_a_dataset_that_cannot_train_still_shows(records):
    assert "100 under min_frames=50" in repr(TFDataSet.for_inspection(tts_hp(min_frames=50), records))


@pytest.mark.parametrize("part", [slice(3), slice(90, None), slice(-5, -1), slice(None, None, -7), slice(5, 5)])
def test_a_slice_of_records_is_that_of_a_list(records, part):
    whole = Records(records)
    expected = whole.uids[part]
    for sliced in (whole[part], pickle.loads(pickle.dumps(whole[part]))):
        assert [record["uid"] for record in sliced] == sliced.uids == expected
        assert [sliced[i]["uid"] for i in range(-len(sliced), 0)] == expected
        assert [uid for uid in whole.uids if uid in sliced] == sorted(expected)
        assert sliced[1::2].uids == expected[1::2]
        assert f": {len(expected)} records" in repr(sliced)
        with pytest.raises(IndexError):
            sliced[len(expected)]


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("audio"), np.random.default_rng(0)
    hp = HParams.load("speaker", **TINY)
    labels = [{"speaker": f"s{i % 5}", "emotion": EMOTIONS[i % 4], "inputs": np.arange(2, 5 + i)} for i in range(30)]
    write_records(({"waveform": noise(rng, 2000 + 9 * i), **labels[i]} for i in range(30)), folder / "speech", hp)
    write_records(({"stem_a": noise(rng, 900), "stem_b": noise(rng, 900)} for _ in range(30)), folder / "songs", hp)
    return folder


@pytest.mark.parametrize(
    ("job", "settings", "transforms"),
    [
        (TFDataSet, {}, []),
        (EmotionDataSet, {"features": "mel"}, [Speed(), Normalize(), SpecAugment(freq_width=1)]),
        (SpeakerDataSet, {}, []),
        (SpeakerDataSet, {"features": "mel"}, [Gain()]),
        (VocoderDataSet, {"segment_samples": 64}, []),
        (WaveNetDataSet, {"one_hot": False}, []),
        (SeparationDataSet, {"segment_seconds": 0.02}, []),
    ],
)
def test_batches_are_safe_for_torch_from_numpy(audio, job, settings, transforms):
    """It shares the memory, so that must be writable, have no negative stride, and never be filled again."""
    chunks = {"min_chunk_seconds": 0.05, "max_chunk_seconds": 0.05} if job is SpeakerDataSet else {}
    hp = HParams.load("speaker", **TINY, **chunks, **settings, batch_size=2, valid_fraction=0.2)
    data = job(hp, audio / ("songs" if job is SeparationDataSet else "speech"), transforms=transforms)
    for split in ("train", "valid", "all"):
        kept, copies = [], []
        for batch in data.batches(split):
            arrays = [values for values in batch.values() if values.dtype != object]
            assert all(each.flags.writeable and each.flags.aligned and min(each.strides) >= 0 for each in arrays)
            copies += [each.copy() for each in arrays]
            kept += arrays
            if len(kept) > 100:
                break
        for array, copy in zip(kept, copies, strict=True):
            np.testing.assert_array_equal(array, copy)
        # Writing to a batch, as a tensor's in-place operations do, must not reach the dataset's own arrays.
        for array in kept:
            array.fill(1)
        (again,) = take(data.batches(split), 1)
        for values, copy in zip((each for each in again.values() if each.dtype != object), copies, strict=False):
            np.testing.assert_array_equal(values, copy)
