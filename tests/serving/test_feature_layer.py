"""`FeatureLayer` gives what conversion and the datasets give."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import DEMO_CORPUS
from tests.serving.support import KALDI, MFCC, assert_same_mels, converted, speech_batch
from tfaudio_input import ASRDataSet, HParams, SpeakerDataSet, TFDataSet, convert, load_audio
from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.features.framing import frame_counts
from tfaudio_input.layers import FeatureLayer
from tfaudio_input.settings.presets import PRESETS
from tfaudio_input.transforms import Apply, Normalize, SpecAugment

SETTINGS = {name: HParams.load(f"preset:{name}") for name in PRESETS} | {
    "mfcc": MFCC,
    "fbank with energy": KALDI.replace(log_energy=True, window="hamming", framing="kaldi_centered"),
    "whisper, unpadded": HParams.load("whisper", pad_to_seconds=None, num_mels=128),
    "whisper, filled": HParams.load("whisper", pad_to_seconds=0.75),
    "fbank, padded": KALDI.replace(pad_to_seconds=1.5),
}
# A value other than the default for every setting that the layer has to follow.
CHOICES = {
    "peak": [None, 0.5],
    "min_rms_db": [None, -15.0],
    "waveform_scale": [1.0, 3.0],
    "remove_dc": [False, True],
    "preemphasis": [0.0, 0.9],
    "preemphasis_per_frame": [False, True],
    "peak_after_preemphasis": [False, True],
    "n_fft": [64, 75],
    "win_length": [17, 48, 64],
    "window": ["hann", "povey", "hamming", "symmetric_hann", "blackman", "rectangular"],
    "hop_length": [7, 16, 24, 60],
    "framing": ["centered", "centered_drop_last", "hifigan", "kaldi", "kaldi_centered"],
    "pad_mode": ["reflect", "symmetric", "constant"],
    "spectrum": ["magnitude", "power"],
    "power_epsilon": [0.0, 1e-3],
    "num_mels": [6],
    "fmin": [0.0, 100.0],
    "fmax": [None, 7000.0],
    "mel_scale": ["slaney", "htk", "kaldi"],
    "mel_area_norm": [False, True],
    "compression": ["db", "ln", "whisper", "none"],
    "log_floor": [1e-5, 1e-3],
    "db_output_range": [(0.0, 1.0), (-4.0, 4.0)],
}
WITH_LN = {"num_cepstra": [None, 4], "cepstral_lifter": [0.0, 5.0], "log_energy": [True], "energy_floor": [0.0, 2.0]}


@pytest.mark.parametrize("name", SETTINGS)
def test_each_row_gives_the_frames_that_conversion_makes_of_it_alone(name):
    hp = SETTINGS[name]
    layer, (samples, lengths) = FeatureLayer(hp), speech_batch(hp)
    expected = converted(hp, samples, lengths)
    assert_same_mels(layer(samples, lengths), expected, hp)
    assert_same_mels(layer(samples[:1]), expected[:1], hp)
    np.testing.assert_array_equal(layer.frame_counts(lengths), frame_counts(hp, lengths))
    assert layer(keras.Input(samples.shape[1:])).shape == (None, *expected.shape[1:])


def test_the_random_settings_leave_none_out():
    assert {*CHOICES, *WITH_LN, "dither"} == {*HParams().to_dict("spectrogram"), "peak"}


@pytest.mark.parametrize("seed", range(40))
def test_random_settings_and_lengths(seed):
    rng = np.random.default_rng(seed)
    values = {name: options[rng.integers(len(options))] for name, options in CHOICES.items()}
    if values["compression"] == "ln":
        values |= {name: options[rng.integers(len(options))] for name, options in WITH_LN.items()}
    hp = HParams(store=["mel"], **values)
    lengths = np.array([0, 1, 2, *rng.integers(3, 300, 20), 300])
    samples = rng.normal(0.02, rng.uniform(0.01, 0.3, (len(lengths), 1)), (len(lengths), 300)).astype(np.float32)
    samples[5] = 0
    layer = FeatureLayer(hp, use_fft=bool(seed % 2))
    assert_same_mels(layer(samples, lengths), converted(hp, samples, lengths), hp, repr(hp))


@pytest.mark.parametrize("name", ["emotion_tts", "mfcc", "whisper, unpadded", "whisper"])
def test_one_graph_takes_any_length_down_to_none(name):
    hp = SETTINGS[name]
    graph = tf.function(FeatureLayer(hp), input_signature=[tf.TensorSpec((None, None))])
    for length in (0, 1, 159, 399, 400, 3000):
        samples, lengths = speech_batch(hp, [length])
        assert_same_mels(graph(samples), converted(hp, samples, lengths), hp, f"{length} samples")


def test_audio_past_pad_to_seconds_is_never_cut():
    layer, samples = FeatureLayer(HParams.load("whisper", pad_to_seconds=1)), np.zeros((1, 16001), np.float32)
    with pytest.raises(BadInputError, match="pad_to_seconds=1 allows 16000"):
        layer(samples)
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.function(layer, input_signature=[tf.TensorSpec((None, None))])(samples)


def clips_of(uids, hp):
    clips = [load_audio(DEMO_CORPUS / "wavs" / f"{uid.decode()}.flac", hp) for uid in uids]
    return keras.utils.pad_sequences(clips, dtype="float32", padding="post"), np.array([len(clip) for clip in clips])


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving") / "records"
    convert(str(DEMO_CORPUS), folder, HParams.load("ge2e", store=["mel", "linear", "waveform"], split_by="uid"))
    return folder


@pytest.mark.parametrize("over", ["utterance", "training"])
@pytest.mark.parametrize("variance", [False, True])
def test_a_saved_layer_gives_a_datasets_validation_batches(records, over, variance):
    hp = HParams.load(records, store=["mel"], compression="ln", log_floor=1e-3)
    data = TFDataSet(hp, records, transforms=[SpecAugment(), Normalize(over, variance)])
    saved = keras.saving.serialize_keras_object(FeatureLayer.from_dataset(data))
    layer = keras.saving.deserialize_keras_object(saved)
    batch = next(iter(data.batches("valid")))
    mels = np.array(layer(*clips_of(batch["uid"][:4], layer.hp)))
    np.testing.assert_allclose(mels, batch["mel_targets"][:4, : mels.shape[1]], atol=5e-3)


def test_the_settings_transforms_apply_unless_they_are_replaced():
    hp = KALDI.replace(transforms=[{"type": "Noise", "records": "gone"}, {"type": "Normalize", "variance": True}])
    samples, lengths = speech_batch(hp, [8000])
    mels = np.array(FeatureLayer(hp)(samples))[0]
    np.testing.assert_allclose([mels.mean(axis=0) + 1, mels.std(axis=0)], 1, atol=1e-4)
    assert_same_mels(FeatureLayer(hp, [])(samples), converted(hp, samples, lengths), hp)
    assert not np.any(FeatureLayer(hp)(np.zeros((1, 8000), np.float32)))
    assert "gone" not in repr(FeatureLayer(hp).get_config())


def test_a_dataset_that_ignores_pad_to_seconds_gets_a_layer_that_does(records):
    data = TFDataSet(HParams.load("whisper"), records)
    assert FeatureLayer.from_dataset(data)(np.zeros((1, 1600), np.float32)).shape == (1, 10, 80)


def test_a_dataset_of_other_features_is_refused(records):
    data = SpeakerDataSet(HParams.load(records, features="linear"), records)
    with pytest.raises(SettingsError, match="serves linear_targets"):
        FeatureLayer.from_dataset(data)


@pytest.mark.parametrize(
    ("hp", "arguments", "message"),
    [
        (KALDI.replace(dither=1), {}, "dither=1"),
        (KALDI.replace(loudness_lufs=-23), {}, "loudness_lufs=-23"),
        ("kaldi", {}, "HParams.load"),
        (KALDI, {"stored_peak": 0.5}, "needs round_to_int16"),
        (KALDI, {"dtype": "float16"}, "float32"),
        (KALDI, {"transforms": [Apply(np.negative, "features", training_only=False)]}, "can't run Apply"),
        (KALDI, {"transforms": [Normalize("training")]}, r"data\.statistics"),
        (KALDI, {"statistics": np.ones((2, 80))}, "Nothing uses"),
        (KALDI, {"transforms": [Normalize("training")], "statistics": np.ones((2, 40))}, r"shape \(80,\)"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(hp, arguments, message):
    with pytest.raises(SettingsError, match=message):
        FeatureLayer(hp, **arguments)


def test_loudness_is_met_in_the_way_that_the_refusal_gives():
    hp = HParams.load("hifigan", loudness_lufs=-30)
    samples, lengths = speech_batch(hp, [12000])
    scaled = load_audio((samples[0], hp.sample_rate), hp, as_stored=True)
    layer = FeatureLayer(hp.replace(loudness_lufs=None, peak=None))
    assert_same_mels(layer(scaled[None]), converted(hp, samples, lengths), hp)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([np.zeros((1, 800), np.uint8)], "uint8"),
        ([np.zeros((1, 800), np.float16)], "autocast=False"),
        ([np.zeros(800, np.float32)], r"\[batch, samples\]"),
        ([np.zeros((1, 800, 2), np.float32)], r"\[batch, samples\]"),
        ([np.zeros((1, 800), np.float32), np.array([0.5])], "count samples"),
    ],
)
def test_wrong_inputs_are_refused(inputs, message):
    with pytest.raises(BadInputError, match=message):
        FeatureLayer(KALDI)(*inputs)


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
@pytest.mark.parametrize("rounds", [False, True])
def test_a_model_that_casts_integer_samples_gives_the_features_of_their_floats(dtype, rounds):
    samples, lengths = speech_batch(KALDI, [4000, 4000])
    samples = np.rint(samples * 32768) / 32768
    samples[0, 2000] = -1
    integers = (samples * -float(np.iinfo(dtype).min)).astype(dtype)
    model = keras.Sequential([keras.Input((None,)), FeatureLayer(KALDI, round_to_int16=rounds)])
    assert_same_mels(model(integers), converted(KALDI, samples, lengths), KALDI)
    assert_same_mels(model.predict(integers, verbose=0), converted(KALDI, samples, lengths), KALDI)


def test_int16_is_scaled_however_quiet():
    integers = np.random.default_rng(0).integers(-1, 2, (1, 800), np.int16)
    model = keras.Sequential([keras.Input((None,), dtype="int16"), FeatureLayer(KALDI)])
    for run in (model, FeatureLayer(KALDI)):
        assert_same_mels(run(integers), converted(KALDI, integers / np.float32(32768), [800]), KALDI)


def test_floats_that_are_loud_or_whole_are_taken_as_they_are():
    noise = np.random.default_rng(0).normal(size=800)
    samples = np.array([noise, np.sign(noise), noise * 0], np.float32)
    assert_same_mels(FeatureLayer(KALDI)(samples), converted(KALDI, samples, [800] * 3), KALDI)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_a_model_trains_on_exact_features_under_mixed_precision(policy):
    samples, lengths = speech_batch(KALDI, [4000, 4000])
    keras.config.set_dtype_policy(policy)
    try:
        inputs = keras.Input((None,))
        mels = FeatureLayer(KALDI)(inputs)
        features = keras.Model(inputs, mels)
        sequential = keras.Sequential([keras.Input((None,)), FeatureLayer(KALDI)])
        model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.GlobalAveragePooling1D()(mels)))
    finally:
        keras.config.set_dtype_policy("float32")
    assert_same_mels(features(samples), converted(KALDI, samples, lengths), KALDI)
    assert_same_mels(sequential(samples), converted(KALDI, samples, lengths), KALDI)
    model.compile("adam", "mae")
    losses = model.fit(samples, np.full((2, 1), 100), epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_whisper_batches_of_recognition_are_the_layers(tmp_path):
    hp = HParams.load("whisper", batch_size=2)
    convert(str(DEMO_CORPUS), tmp_path / "records", hp)
    data = ASRDataSet(hp, tmp_path / "records", transforms=[Normalize(variance=True)])
    batch, layer = (
        next(iter(data.batches("valid"))),
        FeatureLayer.from_dataset(data),
    )
    samples, lengths = clips_of(batch["uid"], hp)
    np.testing.assert_allclose(layer(samples, lengths), batch["features"], atol=1e-3)
    np.testing.assert_array_equal(layer.frame_counts(lengths), batch["lengths"])


@pytest.mark.parametrize(
    ("stored", "served"),
    [({}, {}), ({"peak": 0.1}, {}), ({}, {"peak": 0.9}), ({"waveform_dtype": "float32"}, {}), ({"store": ["mel"]}, {})],
)
def test_a_served_layer_has_the_rounding_that_training_had(tmp_path, stored, served):
    """Telephone speech has nothing above 4 kHz but the noise of the stored waveform's rounding."""
    hp = HParams.load("asr", batch_size=1, **stored)
    clip = (speech_batch(hp.replace(sample_rate=8000), [8000])[0][0], 8000)
    convert([{"uid": "call", "audio": clip, "text": "hi", "split": "test"}], tmp_path, hp)
    data = ASRDataSet(hp.replace(**served), tmp_path)
    layer = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(FeatureLayer.from_dataset(data)))
    misses = np.abs(layer(load_audio(clip, hp)[None]) - next(data.batches("test"))["features"])
    assert misses.mean() < 5e-3
