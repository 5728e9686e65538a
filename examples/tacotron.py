"""Trains a small Tacotron-style model, from text to mel frames and stop tokens.

python examples/tacotron.py --corpus=LJSpeech-1.1 --records=records/tacotron
"""

import keras
from absl import app
from common import fit, prepare
from keras import layers, ops

from tfaudio_input import HParams, TFDataSet

WIDTH = 64
LOSSES = {"frames": "mae", "stop": keras.losses.BinaryCrossentropy(from_logits=True)}


def tacotron(hp: HParams, num_symbols: int, style: keras.Model | None = None) -> keras.Model:
    """`style` maps a dict of further inputs to a [batch, WIDTH] vector, which is added to each encoded symbol."""
    text = keras.Input((None,), dtype="int32", name="text")  # [batch, symbols]
    mel = keras.Input((None, hp.mel_width), name="mel")  # [batch, frames, mels]
    r = hp.outputs_per_step

    is_symbol = ops.not_equal(text, 0)  # Id 0 pads.
    embedded = layers.Embedding(num_symbols, WIDTH)(text)
    encoded = layers.Conv1D(WIDTH, 5, padding="same", activation="relu")(embedded)
    memory = layers.GRU(WIDTH, return_sequences=True)(encoded)
    inputs = {"text": text, "mel": mel}
    if style:
        inputs |= style.input
        memory += style.output[:, None]

    # Teacher forcing: each step sees the last true frame of the step before. Frames come in multiples of r.
    previous = ops.pad(mel[:, r - 1 : -1 : r], [(0, 0), (1, 0), (0, 0)], constant_values=hp.silence)
    prenet = layers.Dropout(0.5)(layers.Dense(WIDTH, activation="relu")(previous))
    query = layers.GRU(WIDTH, return_sequences=True)(prenet)
    context = layers.Attention(use_scale=True)([query, memory], mask=[None, is_symbol])
    decoded = layers.GRU(WIDTH, return_sequences=True)(layers.Concatenate()([query, context]))

    frames = layers.Reshape((-1, hp.mel_width))(layers.Dense(r * hp.mel_width)(decoded))
    stop_logits = layers.Reshape((-1,))(layers.Dense(r)(decoded))
    return keras.Model(inputs, {"frames": frames, "stop": stop_logits})


def main(_: list[str]) -> None:
    hp, records = prepare("tacotron")
    data = TFDataSet(hp, records)
    model = tacotron(hp, len(data.text_encoder().symbols))
    # The padding is silence with the stop token set. It stays in the loss, which teaches the model to end.
    model.compile(keras.optimizers.Adam(3e-3, clipnorm=1.0), LOSSES)
    # Each mapping goes from the model's names to the batch's keys.
    fit(model, data, x={"text": "inputs", "mel": "mel_targets"}, y={"frames": "mel_targets", "stop": "token_targets"})


if __name__ == "__main__":
    app.run(main)
