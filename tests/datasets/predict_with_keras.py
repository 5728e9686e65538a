"""Checks `predict` on the Keras backend that the environment names. The expected values come from NumPy."""

import sys

import keras
import numpy as np
import pytest
from keras import layers, ops

from tfaudio_input import (
    EmotionDataSet,
    HParams,
    Records,
    SpeakerDataSet,
    TFAudioError,
    VocoderDataSet,
    WaveNetDataSet,
    quantize,
)
from tfaudio_input.datasets.prediction import inputs, padded

FOLDER = sys.argv[1]
HP = HParams.load(FOLDER, features="mel")
RECORDS = {record["uid"]: record for record in Records(FOLDER)}
DATA = EmotionDataSet(HP, FOLDER)
FEW = SpeakerDataSet(HP, FOLDER, where=lambda records: records.uid < "u07")


def check(results, expected, count=None):
    assert len(results) == (count or len(RECORDS))
    for uid, result in results.items():
        wanted = expected(RECORDS[uid]["mel_targets"], RECORDS[uid]["waveform"])
        keras.tree.assert_same_structure(result, wanted)
        for got, value in zip(keras.tree.flatten(result), keras.tree.flatten(wanted), strict=True):
            assert got.shape == np.shape(value)
            np.testing.assert_allclose(got, value, rtol=1e-4, atol=1e-4)


class Subclassed(keras.Model):
    shapes = frozenset()

    def call(self, x):
        Subclassed.shapes |= {tuple(x["features"].shape)}
        is_real = ops.arange(ops.shape(x["features"])[1])[None, :, None] < x["lengths"][:, None, None]
        return {"sum": ops.sum(ops.where(is_real, x["features"], 0), axis=1), "frames": x["features"] * 2}


check(DATA.predict(Subclassed(), x=["features", "lengths"]), lambda mel, _: {"sum": mel.sum(0), "frames": mel * 2})
if keras.backend.backend() == "jax":
    assert len(Subclassed.shapes) <= inputs.COMPILED_BUCKETS + padded.TRIAL_ROWS + 2

mel = keras.Input((None, HP.num_mels))
strided = keras.Model(mel, [mel + 1, layers.MaxPooling1D(1, strides=2)(mel)])
check(DATA.predict(strided, lengths=lambda n: (n + 1) // 2), lambda mel, _: [mel + 1, mel[::2]])

pooling = keras.Sequential([layers.GlobalAveragePooling1D()])
pooling.compile(jit_compile=keras.backend.backend() != "torch")
for _ in range(2):  # The first call builds it, with that batch's shape.
    check(FEW.predict(pooling), lambda mel, _: mel.mean(axis=0), 7)
if keras.backend.backend() == "jax":
    padded.MAX_COMPILED_LENGTHS = 3
    with pytest.raises(TFAudioError, match=r"Padding changes.*each of 7 lengths.*pad=False"):
        FEW.predict(pooling)

# Models of a fixed length. An axis that they don't declare as None is not cut.
check(
    DATA.predict(keras.Sequential([keras.Input((200, HP.num_mels)), layers.Identity()])),
    lambda mel, _: np.pad(mel, [(0, 200 - len(mel)), (0, 0)], constant_values=HP.silence),
)
chunks = keras.Sequential([keras.Input((50, HP.num_mels)), layers.GlobalAveragePooling1D()])
with pytest.raises(TFAudioError, match=r"takes 50 steps of features, and 'u\d\d' has"):
    DATA.predict(chunks)
check(
    FEW.predict(chunks),
    lambda mel, _: np.mean([mel[min(at, len(mel) - 50) :][:50].mean(0) for at in range(0, len(mel), 50)], axis=0),
    7,
)

mel = keras.Input((16, HP.num_mels))
smoothing = keras.Model(mel, ops.repeat(ops.roll(mel, 1, axis=1)[:, :, 0], 64, axis=1))  # Wrong at a window's start.
sounds = VocoderDataSet(HP.replace(segment_samples=1024), FOLDER).predict(smoothing)
check({uid: sound[64:] for uid, sound in sounds.items()}, lambda mel, audio: mel[: len(audio) // 64 - 1, 0].repeat(64))

codes = keras.Input((512,), dtype="int32")
echo = keras.Model(codes, codes + ops.pad(codes, [(0, 0), (99, 0)])[:, :512])
wavenet = WaveNetDataSet(HP.replace(one_hot=False, fragment_length=512, receptive_field=100), FOLDER)
check(wavenet.predict(echo), lambda _, audio: quantize(audio[:-1]) + np.pad(quantize(audio[:-100]), (99, 0)))
