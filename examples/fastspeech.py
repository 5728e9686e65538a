"""Trains a small FastSpeech 2 on the Montreal Forced Aligner's TextGrids, then speaks some phones.

python examples/fastspeech.py --corpus=LJSpeech-1.1 --alignments=TextGrids --records=records/fastspeech \
    --phones="sil HH AH0 L OW1 sil" --out=hello.wav
"""

import keras
import numpy as np
import soundfile
from absl import app, flags
from common import fit, prepare
from keras import layers, ops

from tfaudio_input import HParams, TFDataSet, griffin_lim

ALIGNMENTS = flags.DEFINE_string("alignments", None, "The folder of the corpus's TextGrids.")
PHONES = flags.DEFINE_string("phones", "sil HH AH0 L OW1 sil", "What to speak, in the aligner's phones.")
OUT = flags.DEFINE_string("out", "speech.wav", "The WAV file to write.")
WIDTH = 64
PROSODY = ("durations", "pitch", "energy")  # Each is [batch, phones].


def block(states: keras.KerasTensor, mask: keras.KerasTensor) -> keras.KerasTensor:
    """Self-attention and a convolution, neither of which sees the padding."""
    attended = layers.MultiHeadAttention(1, WIDTH)(states, states, attention_mask=mask[:, None])
    states = layers.LayerNormalization()(states + attended) * mask[..., None]
    convolved = layers.Conv1D(WIDTH, 5, padding="same", activation="relu")(states)
    return layers.LayerNormalization()(states + convolved) * mask[..., None]


def encoder(num_symbols: int) -> keras.Model:
    """Phones to their states, and to [batch, phones, 1] of ln(1 + duration), pitch and energy."""
    phones = keras.Input((None,), dtype="int32")
    states = block(layers.Embedding(num_symbols, WIDTH)(phones), ops.cast(phones > 0, "float32"))
    hidden = layers.Conv1D(WIDTH, 3, padding="same", activation="relu")(states)
    return keras.Model(phones, {"states": states, **{name: layers.Dense(1)(hidden) for name in PROSODY}})


def decoder(hp: HParams, mean_mel: np.ndarray) -> keras.Model:
    """The states of phones with their prosody to mel frames."""
    inputs = {name: keras.Input((None,), name=name) for name in (*PROSODY, "spec_mask")}
    inputs["states"] = keras.Input((None, WIDTH), name="states")
    states = inputs["states"] + layers.Dense(WIDTH)(ops.stack([inputs["pitch"], inputs["energy"]], axis=-1))

    # The length regulator: each frame takes the state of the phone that it lies in.
    frames = ops.cumsum(inputs["spec_mask"], axis=1)[:, :, None]
    ends = ops.cumsum(inputs["durations"], axis=1)[:, None]
    lies_in = ops.logical_and(frames > ends - inputs["durations"][:, None], frames <= ends)  # [batch, frames, phones]
    states = block(ops.matmul(ops.cast(lies_in, "float32"), states), inputs["spec_mask"])
    return keras.Model(inputs, layers.Dense(hp.mel_width)(states) + mean_mel)


def fastspeech(encode: keras.Model, decode: keras.Model) -> keras.Model:
    """For training: the decoder gets the true prosody, and the encoder learns to predict it."""
    phones = keras.Input((None,), dtype="int32", name="inputs")
    given = {name: keras.Input((None,), name=name) for name in (*PROSODY, "spec_mask")}
    encoded = encode(phones)
    mel = decode(given | {"states": encoded["states"]})
    return keras.Model({"inputs": phones, **given}, {"mel_targets": mel, **{name: encoded[name] for name in PROSODY}})


def log_duration_loss(durations: keras.KerasTensor, predicted: keras.KerasTensor) -> keras.KerasTensor:
    return keras.losses.mean_squared_error(ops.log1p(durations), predicted)


def synthesize(encode: keras.Model, decode: keras.Model, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mel frames, and each phone's pitch as the batches would hold it."""
    encoded = encode.predict_on_batch(ids[None])
    inputs = {"states": encoded["states"], **{name: encoded[name][..., 0] for name in PROSODY}}
    inputs["durations"] = np.expm1(inputs["durations"]).round().clip(1)
    inputs["spec_mask"] = np.ones((1, int(inputs["durations"].sum())), np.float32)
    return decode.predict_on_batch(inputs)[0], inputs["pitch"][0]


def main(_: list[str]) -> None:
    hp, records = prepare("fastspeech", alignments=ALIGNMENTS.value)
    data = TFDataSet(hp, records)
    text_encoder = data.text_encoder()
    ids = text_encoder.encode(PHONES.value)

    encode, decode = encoder(len(text_encoder.symbols)), decoder(hp, data.statistics("mel").mean)
    model = fastspeech(encode, decode)
    losses = {"mel_targets": "mae", "durations": log_duration_loss, "pitch": "mse", "energy": "mse"}
    model.compile(keras.optimizers.Adam(3e-3, clipnorm=1.0), losses)
    # With prosody among the targets, each loss is a mean over the real frames or phones alone.
    fit(model, data, x=["inputs", *PROSODY, "spec_mask"], y=["mel_targets", *PROSODY])

    mel, pitch = synthesize(encode, decode, ids)
    soundfile.write(OUT.value, griffin_lim(mel, hp), hp.sample_rate)
    mean, std = data.statistics("pitch")
    print(f"Wrote {len(mel)} frames at about {np.exp(pitch * std + mean).mean():.0f} Hz to {OUT.value}")


if __name__ == "__main__":
    app.run(main)
