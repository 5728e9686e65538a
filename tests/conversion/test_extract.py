import shutil

import numpy as np
import pytest

from tests.conversion.soft_labels import by_class
from tests.conversion.support import contents, shards
from tfaudio_input import HParams, Records, TFAudioError, add_fields, convert, extract_features
from tfaudio_input.conversion import extract


def frames(waveform):
    return waveform[: len(waveform) // 3 * 3].reshape(-1, 3)


EXTRACTORS = {
    "vector": lambda waveform: waveform[:4] * 2,
    "frames": frames,
    "layers": lambda waveform: np.stack([frames(waveform), -frames(waveform)]),
}


def batched(kind):
    def run(batch, lengths):
        outputs = np.stack([EXTRACTORS[kind](row) for row in batch])
        return outputs if kind == "vector" else (outputs, lengths // 3)

    return run


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("kind", EXTRACTORS)
def test_singly_and_batched_store_the_same(records, out, kind, dtype):
    shutil.copytree(records, out)
    extract_features(records, "x", EXTRACTORS[kind], dtype=dtype)
    extract_features(out, "x", batched(kind), batch_size=2, dtype=dtype)
    assert [shard.read_bytes() for shard in shards(out)] == [shard.read_bytes() for shard in shards(records)]
    for record in Records(records):
        expected = EXTRACTORS[kind](record["waveform"]).astype(dtype).astype(np.float32)
        np.testing.assert_array_equal(record["x"], expected, strict=True)


def test_an_extractor_may_reuse_its_buffer(records):
    buffer = np.empty((1, 4), np.float32)
    extract_features(records, "x", lambda batch, _: np.add(batch[:, :4], 0, out=buffer), batch_size=1)
    assert all(np.array_equal(record["x"], record["waveform"][:4]) for record in Records(records))


class Model:
    """Its code stays the same, while its weights change."""

    def __init__(self, function, failing_length=None):
        self.function, self.failing_length, self.lengths = function, failing_length, []

    def __call__(self, waveform):
        if len(waveform) == self.failing_length:
            raise KeyboardInterrupt
        self.lengths.append(len(waveform))
        return self.function(waveform)


def interrupt_at_the_last_shard(records, function=EXTRACTORS["vector"], **options):
    with pytest.raises(KeyboardInterrupt):
        extract_features(records, "x", Model(function, failing_length=1604), **options)


def assert_holds(records, function):
    for record in Records(records):
        np.testing.assert_array_equal(record["x"], np.float32(function(record["waveform"])))


def test_resuming_keeps_the_finished_shards(records, out, monkeypatch):
    monkeypatch.setattr(extract, "SAMPLED_CALLS", 2)
    shutil.copytree(records, out)
    interrupt_at_the_last_shard(records)
    assert "x" not in Records(records).schema
    extract_features(records, "x", model := Model(EXTRACTORS["vector"]))
    extract_features(out, "x", Model(EXTRACTORS["vector"]))
    assert (model.lengths, contents(records)) == ([1600, 1603, 1604, 1605], contents(out))


CHANGES = {
    "a small entry beside a large one": (lambda x: [len(x) * 1e4, x.std()], lambda x: [len(x) * 1e4, np.log(x.std())]),
    "the same first record": (lambda x: [x.std()], lambda x: [x.std() * (1 if len(x) == 1600 else 2)]),
    "one record": (lambda x: [x.std()], lambda x: [x.std() * (len(x) != 1602)]),
    "a small layer": (
        lambda x: np.stack([frames(x) * 1e6, frames(x)]),
        lambda x: np.stack([frames(x) * 1e6, -frames(x)]),
    ),
    "a count": (lambda x: [len(x) % 2 * 9000], lambda x: [len(x) % 2 * 9001]),
    "the shape": (lambda x: x[:4], lambda x: x[:4, None]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_other_values_are_never_kept(records, change):
    old, new = CHANGES[change]
    interrupt_at_the_last_shard(records, old)
    extract_features(records, "x", Model(new))
    assert_holds(records, new)
    with pytest.raises(TFAudioError, match="overwrite=True"):
        extract_features(records, "x", Model(old))


def test_a_change_outside_the_sample_shows_in_the_code(records, monkeypatch):
    def scaled_at(length, failing_length=None):
        model = Model(np.std, failing_length)
        return lambda waveform: [model(waveform) * (2 if len(waveform) == length else 1)]

    monkeypatch.setattr(extract, "SAMPLED_CALLS", 2)
    with pytest.raises(KeyboardInterrupt):
        extract_features(records, "x", scaled_at(1601, failing_length=1604))
    extract_features(records, "x", scaled_at(1602))
    assert_holds(records, scaled_at(1602))
    with pytest.raises(TFAudioError, match="overwrite=True"):
        extract_features(records, "x", scaled_at(1601))


def test_overwriting_keeps_nothing_of_an_interrupted_run(records, monkeypatch):
    monkeypatch.setattr(extract, "SAMPLED_CALLS", 2)
    old, new = CHANGES["one record"]
    interrupt_at_the_last_shard(records, old, overwrite=True)
    extract_features(records, "x", Model(new), overwrite=True)
    assert_holds(records, new)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_rounding_and_padding_are_no_change(records, dtype):
    rng = np.random.default_rng(0)

    def noisy(batch, lengths):
        outputs = batch[:, :60].reshape(-1, 20, 3) + batch[:, -1, None, None]
        return outputs + rng.normal(0, 1e-5, outputs.shape), np.full(len(batch), 20)

    extract_features(records, "x", noisy, batch_size=2, dtype=dtype)
    before = contents(records)
    extract_features(records, "x", noisy, batch_size=2, dtype=dtype)
    assert contents(records) == before


def test_resuming_after_a_power_cut_emptied_a_shard(records):
    interrupt_at_the_last_shard(records)
    next(records.rglob("shard-00000.g1.tfr")).write_bytes(b"")
    extract_features(records, "x", Model(frames))
    assert_holds(records, frames)


def test_what_is_extracted_from_a_filler_is_masked(records):
    add_fields(records, {"u001": {"arousal_embedding": [1.0, 2.0]}})
    extract_features(records, "x", np.cos, source="arousal_embedding")
    assert [record["x_mask"] for record in Records(records)] == [0, 1, 0, 0, 0, 0]


def test_an_array_that_is_named_like_a_mask_is_not_lost(records):
    add_fields(records, {uid: {"x_mask": [1, 0]} for uid in Records(records).uids})
    with pytest.raises(TFAudioError, match="would pass for the mask"):
        extract_features(records, "x", frames)


def test_extracted_soft_labels_are_real_ones(records, caplog):
    add_fields(records, {"u000": {"emotion": "sad"}})
    extract_features(records, "soft_emo_labels", lambda _: [0.5, 0.5, 0, 0], overwrite=True)
    add_fields(records, {"u000": {"emotion": "happy"}}, overwrite=True)
    assert by_class(records) == [{"neutral": 0.5, "angry": 0.5}] * 6
    assert "taken to be neutral, angry, happy, sad" in caplog.text


def test_running_again_does_nothing_and_replacing_must_be_asked(records):
    extract_features(records, "x", frames)
    before = contents(records)
    extract_features(records, "x", frames)
    with pytest.raises(TFAudioError, match="overwrite=True"):
        extract_features(records, "x", EXTRACTORS["vector"])
    assert contents(records) == before


def test_replacing_a_field_drops_its_mask(records):
    add_fields(records, {"u000": {"x": 1}})
    extract_features(records, "x", frames, overwrite=True)
    assert "x_mask" not in Records(records)[1]


@pytest.mark.parametrize(
    ("name", "extractor", "options", "message"),
    [
        ("speaker", frames, {}, "another name"),
        ("spec_lengths", frames, {}, "another name"),
        ("x", frames, {"source": "mel"}, "no field"),
        ("x", frames, {"dtype": "int8"}, "float16"),
        ("x", lambda _: None, {}, "NoneType"),
        ("x", lambda _: {"hidden": 1}, {}, "dict"),
        ("x", lambda _: [np.nan], {}, "u000.*NaN"),
        ("x", lambda _: [1e6], {"dtype": "float16"}, "too large for float16"),
        ("x", lambda batch, _: batch[..., None], {"batch_size": 2}, "alone"),
        ("x", lambda batch, lengths: (batch[..., None], lengths * 2), {"batch_size": 2}, "lengths"),
    ],
)
def test_mistakes_change_nothing(records, name, extractor, options, message):
    before = contents(records)
    with pytest.raises(TFAudioError, match=message):
        extract_features(records, name, extractor, **options)
    assert contents(records) == before


def test_the_default_source_is_shown_where_there_is_a_choice(corpus, out, caplog):
    convert(corpus, out, HParams.load("hifigan"))
    with pytest.raises(ValueError, match="reshape") as error:
        extract_features(out, "x", lambda waveform: waveform.reshape(-1, 7919))
    assert "holds mel and waveform. 'x' is made from mel_targets" in caplog.text
    assert "was given mel_targets [" in error.value.__notes__[0]
    caplog.clear()
    extract_features(out, "x", frames, source="waveform")
    assert not caplog.text
