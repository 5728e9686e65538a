"""`predict` with NumPy functions as models. Each result is compared with the model on that record alone."""

import logging
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.helpers import noise, tts_examples, tts_hp
from tfaudio_input import (
    ASRDataSet,
    DataSet,
    EmotionDataSet,
    HParams,
    SeparationDataSet,
    SpeakerDataSet,
    TFAudioError,
    TFDataSet,
    VocoderDataSet,
    WaveNetDataSet,
    convert,
    quantize,
    write_records,
)
from tfaudio_input.delivery.stream import Output
from tfaudio_input.features import spectrograms
from tfaudio_input.plan.crops import centre_crops, random_crops
from tfaudio_input.transforms import Gain, SpecAugment, Speed

HP = HParams.load(
    "speaker", sample_rate=8000, n_fft=128, win_length=128, hop_length=64, num_mels=6, fmax=4000, batch_size=4,
    valid_fraction=0.2, min_chunk_seconds=0.2, max_chunk_seconds=0.4, store=["waveform", "mel"],
)  # fmt: skip
MEL = HP.replace(features="mel")


def speech(count=40, seed=0, prefix="u"):
    rng = np.random.default_rng(seed)
    for number in range(count):
        waveform = noise(rng, int(rng.integers(3400, 12_000)))
        yield {
            "uid": f"{prefix}{number:02d}",
            "waveform": waveform,
            "mel_targets": spectrograms(waveform, HP)["mel_targets"],
            "speaker": f"s{number % 3}",
            "emotion": "sad" if number % 5 else "happy",
            "text": "a b",
        }


@pytest.fixture(scope="module")
def examples():
    return {each["uid"]: each for each in speech()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, examples):
    folder = tmp_path_factory.mktemp("speech") / "records"
    write_records(examples.values(), folder, HP)
    return folder


class Watched:
    def __init__(self, function):
        self.function, self.shapes = function, []

    def __call__(self, x):
        self.shapes.append(x.shape)
        return self.function(x)


def mean(x):
    return x.mean(axis=1)


def assert_as_if_alone(results, examples, model, key="mel_targets"):
    assert list(results) == list(examples)
    for uid, result in results.items():
        np.testing.assert_allclose(result, model(examples[uid][key][None])[0], rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("job", [EmotionDataSet, SpeakerDataSet, ASRDataSet])
@pytest.mark.parametrize(
    "model",
    [mean, lambda x: x.cumsum(axis=1), lambda x: x[:, ::2], lambda x: x.transpose(0, 2, 1), lambda x: x[:, ::-1]],
    ids=["mean", "causal", "strided", "time last", "backwards"],
)
def test_padding_never_changes_a_result(folder, examples, job, model):
    assert_as_if_alone(job(MEL, folder).predict(model), examples, model)


def test_a_model_that_ignores_padding_gets_batches_of_like_length(folder, examples, caplog):
    data, model = EmotionDataSet(MEL, folder), Watched(lambda x: 2 * x)
    caplog.clear()
    assert_as_if_alone(data.predict(model), examples, model.function)
    batches = np.array(model.shapes[4:])  # After the trial.
    assert len(batches) < 20
    assert sum(len(each["mel_targets"]) for each in examples.values()) > 0.95 * batches[:, 0] @ batches[:, 1]
    assert not caplog.text

    model = Watched(model.function)
    assert_as_if_alone(EmotionDataSet(MEL.replace(max_shapes=2), folder).predict(model), examples, model.function)
    assert len(set(model.shapes[4:])) == 2


def test_a_model_that_padding_changes_is_reported_and_can_be_padded_anyway(folder, examples, caplog):
    data = EmotionDataSet(MEL.replace(max_shapes=1), folder)
    exact = data.predict(mean)
    assert "Padding changes the model's output for 'u" in caplog.text
    assert any(not np.allclose(exact[uid], padded) for uid, padded in data.predict(mean, pad=True).items())
    with pytest.raises(TFAudioError, match="Pass lengths="):
        data.predict(lambda x: x[:, ::2], pad=True)


def test_several_inputs_and_nested_outputs_with_their_own_lengths(folder, examples, caplog):
    def model(x):
        is_real = np.arange(x["mel"].shape[1])[:, None] < x["n"][:, None, None]
        return {"pooled": (x["mel"] * is_real).sum(axis=1), "timed": [x["mel"], x["mel"][:, ::2]], "n": x["n"]}

    data = EmotionDataSet(MEL, folder)
    caplog.clear()
    results = data.predict(model, x={"mel": "features", "n": "lengths"}, lengths=lambda n: (n + 1) // 2)
    assert not caplog.text
    for uid, result in results.items():
        mel = examples[uid]["mel_targets"]
        assert (list(result), result["n"]) == (["pooled", "timed", "n"], len(mel))
        np.testing.assert_allclose(result["pooled"], mel.sum(axis=0), rtol=1e-4)
        np.testing.assert_array_equal(result["timed"][0], mel)
        np.testing.assert_array_equal(result["timed"][1], mel[::2])


def test_teacher_forced_outputs_end_with_their_own_inputs(tmp_path):
    hp = tts_hp(outputs_per_step=1)
    stored = list(tts_examples(range(20, 200, 7), hp))
    write_records(stored, tmp_path, hp)

    def model(x):
        return x["mel_targets"] + 1, x["mel_targets"][:, :, :1] * x["inputs"][:, None, :].astype(np.float32)

    results = TFDataSet(hp, tmp_path).predict(model)
    for example in stored:
        mel, alignment = results[example["uid"]]
        np.testing.assert_array_equal(mel, example["mel_targets"] + 1)
        np.testing.assert_allclose(alignment, example["mel_targets"][:, :1] * example["inputs"], rtol=1e-6)


def test_an_output_whose_length_depends_on_the_values_is_not_padded_by_batch_mates(tmp_path):
    hp = tts_hp(outputs_per_step=1)
    stored = list(tts_examples([20, 21, 22, 40, 41, 42] * 4, hp))
    write_records(stored, tmp_path, hp)
    results = TFDataSet(hp, tmp_path).predict(lambda ids: np.ones((len(ids), ids.sum(axis=1).max())), x="inputs")
    assert [len(result) for result in results.values()] == [example["inputs"].sum() for example in stored]


def test_training_records_come_once_and_unaugmented(folder, examples):
    data = EmotionDataSet(MEL.replace(balance_classes=True), folder, transforms=[Speed(), Gain(), SpecAugment()])
    model = Watched(lambda x: x)
    results = data.predict(model, "train")
    trained = {uid: examples[uid] for uid in data.store.uids(data.selection.rows["train"])}
    assert_as_if_alone(results, trained, model.function)
    assert sum(shape[0] for shape in model.shapes[4:]) == len(trained) < len(examples)
    assert data.predict(model, "test") == {}


def test_an_extractors_output_is_cut_to_its_own_length(folder, examples):
    def encoder(waveform):
        return waveform[: len(waveform) // 100 * 100].reshape(-1, 100)[:, :3]

    for changes in ({}, {"max_shapes": 2}):
        data = EmotionDataSet(HP.replace(**changes), folder, extractor=encoder)
        assert_as_if_alone(data.predict(np.abs), examples, lambda x: np.abs(encoder(x[0]))[None], "waveform")
        assert_as_if_alone(data.predict(mean), examples, lambda x: mean(encoder(x[0])[None]), "waveform")


def test_a_vocoder_and_a_wavenet_get_whole_utterances(folder, examples):
    sounds = VocoderDataSet(HP.replace(segment_samples=1024), folder).predict(lambda x: x[..., 0].repeat(64, axis=1))
    codes = WaveNetDataSet(HP.replace(one_hot=False), folder).predict(lambda x: x.cumsum(axis=1))
    for uid, example in examples.items():
        frames = len(example["waveform"]) // 64
        np.testing.assert_array_equal(sounds[uid], example["mel_targets"][:frames, 0].repeat(64))
        np.testing.assert_array_equal(codes[uid], quantize(example["waveform"][:-1]).cumsum())


def test_a_song_is_separated_in_segments_and_joined(tmp_path):
    hp = HParams.load("separation", sample_rate=8000, segment_seconds=0.5, batch_size=3, mix_audio={})
    rng = np.random.default_rng(0)
    songs = [{f"stem_{stem}": noise(rng, n, 2) for stem in ("vocals", "bass")} for n in (8000, 900, 21_001, 30_000)]
    write_records(songs, tmp_path, hp)
    data, model = SeparationDataSet(hp, tmp_path), Watched(lambda x: {"half": x / 2, "peak": x.max(axis=(1, 2))})
    results = data.predict(model)
    assert {shape[1:] for shape in model.shapes} == {(4000, 2)}
    for song in data.songs():
        np.testing.assert_array_equal(results[song["uid"]]["half"], song["mixture"] / 2)
        assert results[song["uid"]]["peak"].shape == (-(-len(song["mixture"]) // 4000),)
    assert len(results) == 4


def test_equal_uids_in_joined_folders_are_refused_unless_they_are_copies(folder, examples, tmp_path):
    write_records(speech(3, seed=1), tmp_path / "others", HP)
    write_records([*speech(3), *speech(2, seed=2, prefix="v")], tmp_path / "copies", HP)
    with pytest.raises(TFAudioError, match=r"3 uids stand for several recordings.*records and in .*others"):
        EmotionDataSet(HP, [folder, tmp_path / "others"]).predict(mean)
    mixed = EmotionDataSet(HP, {folder: 1, tmp_path / "copies": 1})
    assert list(mixed.predict(np.abs)) == [*examples, "v00", "v01"]


def test_records_without_the_input_are_counted(tmp_path, caplog):
    records = list(speech(12))
    for record in records[2:]:
        record["embedding"] = record["mel_targets"][0]
    write_records(records, tmp_path, HP)
    for data, x in [
        (EmotionDataSet(HP.replace(features="embedding"), tmp_path), None),
        (EmotionDataSet(HP, tmp_path, fields=["embedding"]), "embedding"),
    ]:
        caplog.clear()
        assert_as_if_alone(data.predict(np.abs, x=x), {each["uid"]: each for each in records[2:]}, np.abs, "embedding")
        assert "leaves out 2 records that have no" in caplog.text
        assert "u00, u01" in caplog.text


def test_rows_of_one_fixed_size_are_cut_and_longer_records_counted(folder, examples, caplog):
    fitting = {uid: each for uid, each in examples.items() if len(each["waveform"]) <= 8000}
    with caplog.at_level(logging.WARNING):
        results = ASRDataSet(MEL.replace(pad_to_seconds=1), folder).predict(np.abs, lengths=lambda n: n)
    assert_as_if_alone(results, fitting, np.abs)
    assert f"predict leaves out {len(examples) - len(fitting)} records" in caplog.text


def test_a_job_of_the_users_own_gets_its_own_pass(folder, examples):
    class Middles(DataSet):
        default_x = default_y = "middle"

        def __init__(self, hp, path):
            super().__init__(hp, path)
            self.samples = self.fields.lengths("waveform")
            self.choose_rows({})

        def plan_split(self, split):
            if split == "train":
                return random_crops(self.hp, self.rows[split], self.samples, 2)
            return centre_crops(self.rows[split], self.samples, ("waveform", 0), 2, self.hp.batch_size)

        def outputs(self, split):
            return {"middle": Output("float32", (2,))}

        def assemble(self, plan, keys, assembler):
            return {"middle": assembler.cropped("waveform", plan.rows, plan.starts, 2)}

    results = Middles(HP, folder).predict(np.abs)
    assert_as_if_alone(results, examples, lambda x: np.abs(x[:, (x.shape[1] - 2) // 2 :][:, :2]), "waveform")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": None}, "takes a Keras model or a function"),
        ({"split": "tset"}, "Did you mean 'test'"),
        ({"x": "feature"}, "Did you mean 'features'"),
        ({"lengths": 2}, "must be a function"),
        ({"lengths": lambda n: 2 * n}, "but the model gives"),
        ({"lengths": lambda n: n, "model": mean}, "nothing to cut"),
        ({"lengths": lambda n: n, "x": "labels"}, "nothing to map"),
        ({"model": np.sum}, "rows on its first axis"),
    ],
)
def test_mistakes_are_named(folder, arguments, message):
    with pytest.raises(TFAudioError, match=message):
        EmotionDataSet(MEL, folder).predict(**{"model": np.abs, **arguments})


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_keras_models_on_every_backend(folder, backend):
    if not find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    command = [sys.executable, Path(__file__).with_name("predict_with_keras.py"), folder]
    done = subprocess.run(command, env={**os.environ, "KERAS_BACKEND": backend}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def test_a_voxceleb_trial_lists_paths_are_uids_with_an_extension(tmp_path):
    paths = ["id10270/x6uYqmx31kE/00001.wav", "id10270/8jEAjG6SegY/00008.wav", "id10300/ize_eiCFEg0/00003.wav"]
    for path, example in zip(paths, speech(3), strict=True):
        (file := tmp_path / "vox1_test_wav" / "wav" / path).parent.mkdir(parents=True)
        soundfile.write(file, example["waveform"], 8000)
    convert(tmp_path / "vox1_test_wav", tmp_path / "records", HP, workers=1)
    embeddings = SpeakerDataSet(MEL, tmp_path / "records").predict(mean)
    assert embeddings.keys() == {path.replace(".wav", "") for path in paths}


def test_lengths_that_round_the_wrong_way_are_pointed_out(folder, caplog):
    data = EmotionDataSet(MEL, folder)
    data.predict(lambda mel: mel[:, ::7], lengths=lambda n: (n + 6) // 7)
    assert "cut off" not in caplog.text
    data.predict(lambda mel: mel[:, ::7], lengths=lambda n: n // 7)
    assert "The rest is cut off" in caplog.text
