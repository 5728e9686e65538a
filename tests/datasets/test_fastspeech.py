"""`TFDataSet` for FastSpeech and VITS, on records with random durations, pitch and energy."""

import pickle

import numpy as np
import pytest
import soundfile
from scipy.stats import betabinom

from tests.helpers import DEMO_CORPUS, TINY, assert_same_batch, noise, take, tts_hp, uids_of, write_tts
from tests.textgrids import write_textgrid
from tfaudio_input import HParams, TextEncoder, TFAudioError, TFDataSet, Utterance, convert, write_records
from tfaudio_input.datasets.attention import fill_attention_prior, fill_guided_attention
from tfaudio_input.transforms import Gain, Speed

SHAPED = {"interpolate_pitch": True, "log_pitch": True, "average_per_phone": True, "normalize_prosody": True}
EVERYTHING = ["inputs", "mel_targets", "durations", "pitch", "energy", "attention_prior", "guided_attention"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def fastspeech_hp(**changes):
    return HParams.load("fastspeech", **{**TINY, "fmax": None, "batch_size": 4, "valid_fraction": 0.25, **changes})


def examples_of(count, prefix="u", seed=0):
    rng = np.random.default_rng(seed)
    for number in range(count):
        frames, phones = rng.integers(7, 60), rng.integers(1, 12)
        is_voiced = rng.random(frames) < (0.6 if number % 9 else 0)
        yield {
            "uid": f"{prefix}{number:05d}",
            "inputs": rng.integers(2, 50, phones),
            "mel_targets": rng.normal(size=(frames, 4)).astype(np.float32),
            "durations": rng.multinomial(frames, rng.dirichlet(np.full(phones, 0.4))).astype(np.int32),
            "pitch": (rng.uniform(80, 300, frames) * is_voiced).astype(np.float32),
            "energy": (rng.uniform(0, 40, frames) * (rng.random(frames) < 0.9)).astype(np.float32),
        }


EXAMPLES = {example["uid"]: example for example in examples_of(60)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    write_records(EXAMPLES.values(), folder, fastspeech_hp())
    return folder


def rows_of(data, split="all"):
    for batch in data.batches(split):
        for row, uid in enumerate(batch["uid"]):
            yield EXAMPLES.get(uid.decode()), {key: values[row] for key, values in batch.items()}


def padded_like(values, row):
    return np.pad(values, [(0, size - own) for size, own in zip(row.shape, np.shape(values), strict=True)])


def phone_of_each_frame(example, frames):
    phones = np.arange(len(example["inputs"]))
    return np.append(phones.repeat(example["durations"]), [phones[-1]] * frames)[:frames].astype(int)


def expected_contour(example, name, frames, hp):
    """Before normalisation, with NaN where there is no value."""
    values = np.append(example[name], np.zeros(frames))[:frames]
    if name == "pitch":
        voiced = np.flatnonzero(values)
        values[values == 0] = np.nan
        if hp.interpolate_pitch and len(voiced):
            values = np.interp(np.arange(frames), voiced, values[voiced])
        values = np.log(values) if hp.log_pitch else values
    if not hp.average_per_phone:
        return values
    phones = phone_of_each_frame(example, frames)
    own = [values[(phones == phone) & ~np.isnan(values)] for phone in range(len(example["inputs"]))]
    return np.array([each.mean() if len(each) else np.nan for each in own])


@pytest.mark.parametrize("rounding", ["trim", "pad"])
@pytest.mark.parametrize("step", [1, 2, 7])
def test_durations_sum_to_the_rounded_length(folder, rounding, step):
    data = TFDataSet(fastspeech_hp(outputs_per_step=step, length_rounding=rounding), folder)
    for example, row in rows_of(data):
        frames = row["spec_lengths"]
        assert (row["durations"].sum(), frames % step) == (frames, 0)
        counts = np.bincount(phone_of_each_frame(example, frames), minlength=len(row["inputs"]))
        np.testing.assert_array_equal(row["durations"], counts)
        np.testing.assert_array_equal(row["spec_mask"], np.arange(len(row["mel_targets"])) < frames)
        for name in ("pitch", "energy"):
            np.testing.assert_array_equal(row[name], padded_like(example[name][:frames], row["spec_mask"]))


@pytest.mark.parametrize("case", range(1, 16))
def test_each_combination_of_settings_matches_plain_numpy(folder, case):
    settings = {name: bool(case >> bit & 1) for bit, name in enumerate(SHAPED)}
    hp = fastspeech_hp(**settings, outputs_per_step=3, length_rounding=["trim", "pad"][case % 3 % 2])
    data = TFDataSet(hp, folder)
    held_out, rows = set(uids_of(data.batches("valid"))), list(rows_of(data))
    for name in ("pitch", "energy"):
        expected = {example["uid"]: expected_contour(example, name, row["spec_lengths"], hp) for example, row in rows}
        training = np.concatenate([values for uid, values in expected.items() if uid not in held_out])
        mean, std = np.nanmean(training), np.nanstd(training)
        np.testing.assert_allclose(np.ravel(data.statistics(name)), [mean, std], rtol=1e-5)
        for example, row in rows:
            values = expected[example["uid"]]
            values = np.nan_to_num((values - mean) / std if hp.normalize_prosody else values)
            np.testing.assert_allclose(row[name], padded_like(values, row[name]), rtol=1e-5, atol=2e-5)
            assert row[f"{name}_lengths"] == len(values)
            assert row[name].shape == row["inputs" if hp.average_per_phone else "spec_mask"].shape


def test_held_out_records_leave_no_trace_in_the_statistics(folder, tmp_path):
    data = TFDataSet(fastspeech_hp(**SHAPED), folder)
    held_out = set(uids_of(data.batches("valid")))
    changed = (each | {"pitch": each["pitch"] * (9 if uid in held_out else 1)} for uid, each in EXAMPLES.items())
    write_records(changed, tmp_path / "changed", fastspeech_hp())
    np.testing.assert_equal(TFDataSet(data.hp, tmp_path / "changed").statistics("pitch"), data.statistics("pitch"))


@pytest.mark.parametrize(("frames", "symbols"), [(1, 1), (1, 5), (9, 1), (33, 40), (870, 190), (3000, 900)])
def test_the_guides_follow_their_formulas_at_any_size(frames, symbols):
    guide = np.full((1, frames + 2, symbols + 3), np.nan, np.float32)
    t, k = np.unique(np.linspace(0, frames - 1, 90).astype(int))[:, None], np.arange(symbols)
    lengths = np.array([frames], np.int32), np.array([symbols], np.int32)
    fill_attention_prior(guide, *lengths)
    expected = betabinom.pmf(k, symbols - 1, t + 1, frames - t)
    np.testing.assert_allclose(guide[0, t, k], expected, rtol=1e-6, atol=2e-38)
    assert guide.sum(dtype=float) == pytest.approx(frames)
    for sigma in (0.05, 0.2):
        guide[:] = np.nan
        fill_guided_attention(guide, *lengths, sigma)
        expected = 1 - np.exp(-((k / symbols - t / frames) ** 2) / (2 * sigma**2))
        np.testing.assert_allclose(guide[0, t, k], expected, atol=1e-6)
        assert not (guide[0, frames:].any() or guide[0, :, symbols:].any())


def test_blanks_reach_every_key_that_counts_symbols(folder):
    hp = fastspeech_hp(**SHAPED, outputs_per_step=2, guided_attention_sigma=0.4)
    plain = TFDataSet(hp, folder)
    assert not {"attention_prior", "guided_attention", "input_mask"} & plain.outputs("all").keys()
    blanks = TFDataSet(hp.replace(intersperse_blanks=True), folder, fields=EVERYTHING)
    for (_, without), (_, row) in zip(rows_of(plain), rows_of(blanks), strict=True):
        frames, symbols = row["spec_lengths"], 2 * without["input_lengths"] + 1
        assert row["input_lengths"] == row["durations_lengths"] == row["pitch_lengths"] == symbols
        assert row["input_mask"].tolist() == (np.arange(len(row["inputs"])) < symbols).tolist()
        for name in ("inputs", "durations", "pitch", "energy"):
            assert (row[name][1::2].tolist(), row[name][::2].any()) == (without[name].tolist(), False)
        t, k = np.arange(frames)[:, None], np.arange(symbols)
        prior = betabinom.pmf(k, symbols - 1, t + 1, frames - t)
        np.testing.assert_allclose(row["attention_prior"], padded_like(prior, row["attention_prior"]), atol=1e-7)
        penalty = 1 - np.exp(-((k / symbols - t[::2] / frames) ** 2) / 0.32)
        np.testing.assert_allclose(row["guided_attention"], padded_like(penalty, row["guided_attention"]), atol=1e-6)
        assert row["guided_attention"].shape == (len(row["mel_targets"]) // 2, len(row["inputs"]))


def write_waveforms(folder, hp, **more):
    rng = np.random.default_rng(0)
    examples = [
        {"text": "ab " * (n % 7) + "c", "waveform": noise(rng, 8 * (20 + n)), **{k: f(20 + n) for k, f in more.items()}}
        for n in range(24)
    ]
    write_records(examples, folder, hp)
    return folder


def test_a_vits_batch_and_its_encoder_agree(tmp_path):
    hp = fastspeech_hp(store=["waveform"], intersperse_blanks=True, bucket_by="text", bucket_boundaries=[20])
    fields = ["text", "inputs", "waveform", "linear_targets", "attention_prior"]
    data = TFDataSet(hp, write_waveforms(tmp_path / "records", hp), fields=fields, transforms=[Speed([0.5, 1])])
    data.text_encoder().save(tmp_path / "encoder.json")
    encoder = TextEncoder.load(tmp_path / "encoder.json")
    for batch in take(data.batches(), 8):
        np.testing.assert_array_equal(batch["waveform_lengths"], 8 * batch["spec_lengths"])
        np.testing.assert_allclose(batch["attention_prior"].sum(axis=2), batch["spec_mask"], atol=1e-5)
        assert batch["linear_targets"].shape == (*batch["spec_mask"].shape, 9)
        for text, ids, length in zip(batch["text"], batch["inputs"], batch["input_lengths"], strict=True):
            assert ids[:length].tolist() == encoder.encode(text.decode()).tolist()


@pytest.mark.parametrize(
    ("transform", "message"), [(Speed(), "pitch, energy can't follow Speed"), (Gain(), "^energy can't follow Gain")]
)
def test_transforms_that_would_leave_a_field_behind_are_refused(tmp_path, transform, message):
    hp = fastspeech_hp(store=["waveform", "pitch", "energy"])
    write_waveforms(tmp_path, hp, pitch=np.ones, energy=np.ones)
    with pytest.raises(TFAudioError, match=message):
        TFDataSet(hp, tmp_path, transforms=[transform])
    assert "pitch" not in next(TFDataSet(hp, tmp_path, fields=["mel_targets"], transforms=[transform]).batches())


@pytest.mark.parametrize("changes", [{"max_shapes": 1}, {"max_batch_frames": 200, "batch_multiple": 2}])
def test_ranks_resuming_and_pickling_give_the_same_rows(folder, changes):
    hp = fastspeech_hp(**SHAPED, intersperse_blanks=True, outputs_per_step=2, **changes)
    data = TFDataSet(hp, folder, fields=EVERYTHING)
    whole, copy = take(data.batches(), 6)[5], pickle.loads(pickle.dumps(data))
    parts = [next(copy.batches("train", data.state(5), rank, 2)) for rank in range(2)]
    assert_same_batch({key: np.concatenate([part[key] for part in parts]) for key in whole}, whole)
    assert_same_batch(next(data.train(5).as_numpy_iterator()), whole)
    for key, (dtype, shape) in data.outputs("train").items():
        assert all(size in (None, real) for size, real in zip(shape, whole[key].shape[1:], strict=True))
        assert dtype in ("string", whole[key].dtype)
    with pytest.raises(TFAudioError, match="settings have changed"):
        TFDataSet(hp.replace(log_pitch=False), folder).batches("train", data.state(5))


@pytest.mark.parametrize("per_phone", [False, True])
def test_keras_losses_are_means_over_real_frames_and_phones(folder, per_phone):
    import keras

    hp = fastspeech_hp(average_per_phone=per_phone, batch_size=6, max_shapes=2)
    data = TFDataSet(hp, folder)
    x, y, _ = next(data.generator())
    assert (list(x), list(y)) == (
        ["inputs", "input_lengths", "pitch", "energy", "durations"],
        ["mel_targets", *list(x)[2:]],
    )
    inputs = {name: keras.Input((None,), name=name) for name in ("pitch", "durations")}
    model = keras.Model(inputs, {name: keras.ops.ones_like(each)[..., None] * 3 for name, each in inputs.items()})
    model.compile(loss=dict.fromkeys(inputs, "mse"), jit_compile=False)
    for split, batches in [("valid", list(data.batches("valid"))), ("train", take(data.batches(), 1))]:
        tuples = data.keras(split, x=list(inputs), y=list(inputs))
        expected = 0
        for name in inputs:
            rows = [
                row
                for b in batches
                for row in zip(b[name], b[f"{name}_lengths"], b.get("weights", b["uid"]), strict=True)
            ]
            expected += np.mean((np.concatenate([values[:length] for values, length, real in rows if real]) - 3.0) ** 2)
        assert model.evaluate(tuples, steps=len(batches), verbose=0)[0] == pytest.approx(expected, rel=1e-4)


def test_spec_mask_weighs_frames_and_stop_targets(tmp_path):
    data = TFDataSet(tts_hp(), write_tts(tmp_path, range(9, 40)))
    batch = next(data.batches())
    _, y, weights = next(data.generator(y=["mel_targets", "token_targets"], sample_weight="spec_mask"))
    np.testing.assert_array_equal(weights, batch["spec_mask"])
    np.testing.assert_array_equal(y["token_targets"], batch["token_targets"][..., None])


def test_spec_mask_leaves_targets_per_phone_to_their_own_weights(folder):
    data = TFDataSet(fastspeech_hp(**SHAPED), folder)
    np.testing.assert_equal(next(data.generator(sample_weight="spec_mask")), next(data.generator()))
    with pytest.raises(TFAudioError, match="counts the steps of no target"):
        data.generator(y="durations", sample_weight="spec_mask")


@pytest.mark.parametrize("blanks", [False, True])
def test_values_that_are_kept_in_memory_equal_those_that_are_read(folder, blanks):
    hp = fastspeech_hp(**SHAPED, intersperse_blanks=blanks, outputs_per_step=3)
    data = TFDataSet(hp, folder)
    take(data.generator(x="inputs", y="pitch"), 7)
    for batch in take(data.batches(), 30):
        batch["pitch"][:] = batch["durations"][:] = 9  # A batch is the caller's to change.
    for step in range(40, 50):
        assert_same_batch(next(data.batches("train", step)), next(TFDataSet(hp, folder).batches("train", step)))


def test_aligned_folders_join_unless_their_phones_differ(tmp_path):
    hp, files = HParams.load("fastspeech", store=["mel"], batch_size=2), sorted((DEMO_CORPUS / "wavs").iterdir())
    for number, (name, phone) in enumerate([("first", "AH0"), ("second", "ZH"), ("ipa", "ʒ")]):
        own = files[3 * number : 3 * number + 3]
        for file in own:
            intervals = [(0, 0.2, ""), (0.2, soundfile.info(file).duration, phone)]
            write_textgrid(tmp_path / "grids" / name / f"{file.stem}.TextGrid", intervals)
        utterances = [Utterance(uid=file.stem, audio=file) for file in own]
        convert(utterances, tmp_path / name, hp, alignments=tmp_path / "grids" / name, workers=1)
    data = TFDataSet(hp.replace(outputs_per_step=4), [tmp_path / "first", tmp_path / "second"])
    rows = [row for _, row in rows_of(data)]
    assert [data.text_encoder().decode(row["inputs"]) for row in rows] == ["sil AH0"] * 3 + ["sil ZH"] * 3
    assert [row["durations"].tolist() for row in rows] == [[17, row["spec_lengths"] - 17] for row in rows]
    assert data.default_y == ["mel_targets", "durations"]
    with pytest.raises(TFAudioError, match="different symbols"):
        TFDataSet(hp, [tmp_path / "first", tmp_path / "ipa"])


def test_a_folder_without_prosody_is_masked_and_one_without_durations_is_counted(folder, tmp_path):
    def without(*names):
        rest = ({k: v for k, v in each.items() if k not in names} for each in examples_of(20, "other", 1))
        write_records(rest, tmp_path / names[0], fastspeech_hp(store=["mel"]))
        return [folder, tmp_path / names[0]]

    hp = fastspeech_hp(**SHAPED)
    data = TFDataSet(hp, without("pitch", "energy"))
    for name in ("pitch", "energy"):
        np.testing.assert_allclose(data.statistics(name), TFDataSet(hp, folder).statistics(name), rtol=1e-6)
        for example, row in rows_of(data):
            assert row[f"{name}_mask"] == bool(row[f"{name}_lengths"]) == bool(example)
            assert example or not row[name].any()
    for batch, (*_, weights) in zip(take(data.batches(), 9), data.generator(), strict=False):
        np.testing.assert_array_equal(weights["pitch"].any(axis=1), batch["pitch_mask"])
    assert TFDataSet(hp, without("durations")).selection.dropped == {"without durations": 20}
    unaligned = without("inputs", "input_lengths", "text", "durations")  # No phones, as after a rejected TextGrid.
    assert TFDataSet(hp, unaligned).selection.dropped == {"without durations": 20}


def test_folders_whose_pitch_was_tracked_differently_are_refused(folder, tmp_path):
    write_records(examples_of(9, "other", 1), tmp_path, fastspeech_hp(max_pitch=333))
    with pytest.raises(TFAudioError, match=r"max_pitch is .* but 333"):
        TFDataSet(fastspeech_hp(), [folder, tmp_path])


def test_fields_of_the_users_own_with_these_names_stay_as_they_are(tmp_path):
    own = {"spec_mask": np.arange(3), "emotion_ids": np.array(7), "attention_prior": np.eye(2), "emotion": "sad"}
    examples = [each | own | {"durations": each["durations"] * 10} for each in EXAMPLES.values()]
    write_records(examples, tmp_path, tts_hp(store=["mel"]))
    data = TFDataSet(tts_hp(), tmp_path)
    for example, row in rows_of(data):
        np.testing.assert_array_equal(row["durations"], padded_like(example["durations"] * 10, row["inputs"]))
        for name in list(own)[:3]:
            np.testing.assert_array_equal(row[name], own[name])
    _, y = next(data.generator(y="pitch"))
    assert y.ndim == 2
    with pytest.raises(TFAudioError, match=r"durations of 'u0.* must be counts that sum to its \d+ frames"):
        TFDataSet(tts_hp(**SHAPED), tmp_path)


@pytest.mark.parametrize(
    ("stored", "setting", "message"),
    [
        ({}, "log_pitch", "log_pitch needs pitch, and .* holds none"),
        ({"pitch": lambda _: 1.5}, "normalize_prosody", "needs one float per frame"),
        ({"pitch": lambda n: np.ones(n + 9)}, "average_per_phone", "needs durations"),
        ({"pitch": lambda n: np.zeros(n + 9)}, "normalize_prosody", "No training record has a value of pitch"),
    ],
)
def test_settings_that_the_records_cannot_meet_are_refused(tmp_path, stored, setting, message):
    with pytest.raises(TFAudioError, match=message):
        TFDataSet(tts_hp(**{setting: True}), write_tts(tmp_path, range(9, 29), **stored))


def test_a_setting_whose_field_is_left_out_is_reported(folder, caplog):
    TFDataSet(fastspeech_hp(log_pitch=True, guided_attention_sigma=0.3), folder, fields=["inputs", "mel_targets"])
    assert "ignores log_pitch=True: pitch is not among the fields" in caplog.text
    assert "ignores guided_attention_sigma=0.3" in caplog.text


def test_contours_that_the_settings_name_and_the_records_lack_are_reported(tmp_path, caplog):
    folder = write_tts(tmp_path / "records", [30] * 4, tts_hp())
    hp = tts_hp(store=["mel", "pitch", "energy"], batch_size=2, valid_fraction=0)
    TFDataSet(hp, folder, fields=["mel_targets"])
    assert "holds no" not in caplog.text
    TFDataSet(hp, folder)
    assert "holds no pitch or energy" in caplog.text
