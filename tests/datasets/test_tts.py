import re
import tracemalloc
from pathlib import Path

import keras
import numpy as np
import pytest

from tests.helpers import TINY, UNFILTERED, take, tts_examples, tts_hp, uids_of, write_tts
from tfaudio_input import HParams, Records, TFAudioError, TFDataSet, write_records

LENGTHS = np.random.default_rng(2).integers(3, 90, 130).tolist()


def bytes_read():
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_tts(tmp_path_factory.mktemp("records"), LENGTHS)


@pytest.mark.parametrize("rounding", ["trim", "pad"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_batches_hold_the_examples_and_silence(tmp_path, rounding, dtype):
    changes = {"batch_size": 8, "outputs_per_step": 3, "length_rounding": rounding, "spectrogram_dtype": dtype}
    hp = HParams.load("tacotron2", **TINY, **changes)
    examples = {example["uid"]: example for example in tts_examples(LENGTHS, hp, text=lambda n: "é" * n)}
    write_records(examples.values(), tmp_path, hp)
    for batch in TFDataSet(hp, tmp_path).train().take(40).as_numpy_iterator():
        assert batch["mel_targets"].shape[1] == batch["spec_lengths"].max()
        for row, uid in enumerate(batch["uid"]):
            example = examples[uid.decode()]
            stored = len(example["mel_targets"])
            frames = stored // 3 * 3 if rounding == "trim" else -(-stored // 3) * 3
            assert batch["spec_lengths"][row] == frames
            for name in ("mel_targets", "linear_targets"):
                expected = np.full_like(batch[name][row], -4)
                expected[: min(frames, stored)] = example[name][:frames].astype(dtype)
                np.testing.assert_array_equal(batch[name][row], expected)
            ids, count = batch["inputs"][row], batch["input_lengths"][row]
            assert (ids[:count].tolist(), ids[count:].any()) == (example["inputs"].tolist(), False)
            assert batch["text"][row].decode() == example["text"]


def test_stop_targets_mark_the_last_step_and_the_padding(tmp_path):
    hp = tts_hp(outputs_per_step=5, batch_size=2, valid_fraction=0)
    batch = next(TFDataSet(hp, write_tts(tmp_path, [7, 10])).batches())
    order = np.argsort(batch["spec_lengths"])
    assert batch["spec_lengths"][order].tolist() == [5, 10]
    assert batch["token_targets"][order].tolist() == [[1] * 10, [0] * 5 + [1] * 5]


def test_static_shapes_and_dtypes(folder):
    spec = TFDataSet(tts_hp(), folder).train().element_spec
    assert {key: (value.dtype.name, *value.shape) for key, value in spec.items()} == {
        "uid": ("string", 4),
        "inputs": ("int32", 4, None),
        "input_lengths": ("int32", 4),
        "spec_lengths": ("int32", 4),
        "mel_targets": ("float32", 4, None, 4),
        "linear_targets": ("float32", 4, None, 9),
        "token_targets": ("float32", 4, None),
        "spec_mask": ("float32", 4, None),
    }


def test_the_default_filter_counts_each_reason(tmp_path, caplog):
    hp = HParams(**TINY, batch_size=1, valid_fraction=0)
    cases = [(79, 10), (80, 10), (800, 70), (801, 99), (700, 69), (701, 69), (701, 70)]
    write_tts(tmp_path, [frames for frames, _ in cases], hp, inputs=lambda n: np.ones(cases[n][1], int))
    data = TFDataSet(hp, tmp_path)
    assert {int(uid[1:]) for uid in uids_of(take(data.batches(), data.steps_per_epoch))} == {1, 2, 4, 6}
    assert "1 under min_frames=80; 1 over max_frames=800; 1 under short_text_symbols=70" in caplog.text
    assert len(uids_of(data.batches("all"))) == 7


@pytest.mark.parametrize(
    ("changes", "message"), [({"min_frames": 500}, "130 under min_frames=500"), ({"batch_size": 200}, "batch of 200")]
)
def test_too_few_records_fail_at_once(folder, changes, message):
    with pytest.raises(TFAudioError, match=message):
        TFDataSet(tts_hp(**changes), folder)


@pytest.mark.parametrize(("name", "ours", "theirs"), [("num_mels", 6, 4), ("hop_length", 4, 8), ("peak", None, 0.999)])
def test_settings_that_contradict_the_records_are_refused(folder, name, ours, theirs):
    with pytest.raises(TFAudioError, match=f"{name} is {ours} in the settings, but {theirs} in the records"):
        TFDataSet(tts_hp(**{name: ours}), folder)


def test_a_budget_bounds_the_padded_size(tmp_path):
    hp = tts_hp(max_batch_frames=2000, valid_fraction=0, outputs_per_step=1)
    data = TFDataSet(hp, write_tts(tmp_path, [80] * 5 + [1600]))
    shapes = [batch["mel_targets"].shape[:2] for batch in take(data.batches(), data.steps_per_epoch)]
    assert sorted(shapes) == [(1, 1600), (5, 80)]
    assert TFDataSet(hp.replace(max_batch_frames=1000), tmp_path).selection.dropped == {
        "too long for max_batch_frames=1000": 1
    }
    with pytest.raises(TFAudioError, match="batch_multiple=2"):
        data.train(world_size=2)


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs Linux's count of bytes read")
def test_only_the_fields_and_steps_asked_for_are_read(tmp_path):
    hp = HParams(**UNFILTERED, batch_size=4)
    data = TFDataSet(hp, write_tts(tmp_path, [90] * 24, hp), fields=["inputs", "mel_targets"])
    next(data.batches())
    before = bytes_read()
    batch = next(data.batches(start_step=10**12))
    assert "linear_targets" not in batch
    assert bytes_read() - before < 1.05 * batch["mel_targets"].nbytes
    with pytest.raises(TFAudioError, match="Did you mean 'mel_targets'"):
        TFDataSet(hp, tmp_path, fields=["mel_target"])


def test_own_fields_of_any_shape_batch(tmp_path):
    fields = {
        "score": lambda n: n / 7,
        "flag": lambda n: n % 2 == 0,
        "pitch": lambda n: np.arange(n % 5, dtype=np.float64),
        "alignment": lambda n: np.full((n % 3 + 1, n % 4 + 1), n, np.uint8),
        "layers": lambda n: np.full((2, n % 6 + 1, 3), n, np.float16),
        "rare": lambda n: [1.0, n] if n % 3 else None,
        "soft_emo_labels": lambda n: [0.5, 0.5, 0, 0] if n % 2 else None,
    }
    data = TFDataSet(tts_hp(), write_tts(tmp_path, LENGTHS[:30], **fields))
    for batch in data.all().as_numpy_iterator():
        for row, number in enumerate(int(uid[1:]) for uid in batch["uid"]):
            for name, value in ((name, field(number)) for name, field in fields.items()):
                expected = np.full_like(batch[name][row], 0.25 if name == "soft_emo_labels" and not value else 0)
                if value is not None:
                    expected[tuple(map(slice, np.shape(value)))] = value
                np.testing.assert_array_equal(batch[name][row], expected)
            assert (batch["rare_mask"][row], batch["soft_emo_labels_mask"][row]) == (number % 3 > 0, number % 2)
            assert (batch["pitch_lengths"][row], batch["layers_lengths"][row]) == (number % 5, number % 6 + 1)


def test_memory_stays_flat_over_twenty_epochs(tmp_path):
    hp = HParams(**UNFILTERED, batch_size=4, read_threads=1)
    data = TFDataSet(hp, write_tts(tmp_path, LENGTHS[:60], hp))
    tracemalloc.start()
    for step, batch in zip(range(20 * data.steps_per_epoch), data.batches(), strict=False):
        assert len(batch["uid"]) == 4, step
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 4 * 90 * 1105 * 4


def frame_model(jit_compile=False):
    mel = keras.Input((None, 4), name="mel_targets")
    text = keras.Input((None,), dtype="int32", name="inputs")
    summary = keras.layers.GlobalAveragePooling1D(keepdims=True)(keras.layers.Embedding(100, 9)(text))
    model = keras.Model([mel, text], keras.layers.Dense(9)(mel) + summary)
    model.compile(keras.optimizers.Adam(0.03), "mse", jit_compile=jit_compile)
    return model


KEYS = {"x": ["mel_targets", "inputs"], "y": "linear_targets"}


def test_fit_takes_a_longer_batch_after_equal_ones_and_never_runs_out(tmp_path):
    data = TFDataSet(tts_hp(batch_size=2, valid_fraction=0), write_tts(tmp_path, [100] * 10 + [140] * 2))
    model = frame_model()
    model.fit(data.keras("train", **KEYS), steps_per_epoch=data.steps_per_epoch, epochs=3, shuffle=False, verbose=0)
    assert int(model.optimizer.iterations) == 18


def test_xla_sees_at_most_max_shapes(folder):
    data = TFDataSet(tts_hp(max_shapes=3, valid_fraction=0.2), folder)
    tuples = take(data.generator("train", **KEYS), 100) + take(data.generator("valid", **KEYS), 20)
    assert len({(x["mel_targets"].shape, x["inputs"].shape) for x, *_ in tuples}) == 3
    model = frame_model(jit_compile=True)
    history = model.fit(data.keras("train", **KEYS), steps_per_epoch=9, epochs=2, shuffle=False, verbose=0).history
    assert history["loss"][1] < history["loss"][0]


def test_101_items_on_four_ranks_count_once_and_keep_their_mean_loss(tmp_path):
    hp = tts_hp(batch_size=8)
    data = TFDataSet(hp, write_tts(tmp_path, [30] * 121, split=lambda n: "valid" if n < 101 else "train"))
    ranks = [list(data.valid(rank, 4).as_numpy_iterator()) for rank in range(4)]
    assert [len(batches) for batches in ranks] == [13] * 4
    assert sorted(uid for batches in ranks for uid in uids_of(batches)) == [f"u{n:05d}" for n in range(101)]
    model = keras.Sequential([keras.Input((None, 4)), keras.layers.Dense(9, kernel_initializer="zeros")])
    model.compile(loss="mse")
    expected = np.mean([Records(tmp_path)[n]["linear_targets"] ** 2 for n in range(101)])
    loss = model.evaluate(data.keras("valid", "mel_targets", "linear_targets"), verbose=0)
    assert loss == pytest.approx(expected, rel=1e-5)


def test_the_keras_view_holds_only_numbers(folder):
    data = TFDataSet(tts_hp(), folder)
    x, y = data.keras("train", x={"text": "inputs"}).element_spec
    assert (list(x), list(y)) == (["text"], ["mel_targets", "linear_targets", "token_targets"])
    with pytest.raises(TFAudioError, match="'uid' is text"):
        data.keras("train", x="uid")
