"""Trains a small CTC recogniser on characters, and prints its error rate on held-out speech after each epoch.

python examples/asr.py --corpus=fsdd --records=records/asr --model=digits
"""

from pathlib import Path

import keras
import numpy as np
from absl import app, flags
from common import EPOCHS, prepare
from keras import layers, ops

from tfaudio_input import ASRDataSet, HParams
from tfaudio_input.layers import CTCLoss

MODEL = flags.DEFINE_string("model", None, "A folder to save the model, its settings and its characters in.")
INPUTS = ["features", "lengths"]
WIDTH = 64


def recogniser(hp: HParams, num_classes: int) -> keras.Model:
    """Gives logits [batch, frames // subsampling, classes]. Padding never reaches those of real frames."""
    mel = keras.Input((None, hp.mel_width), name="features")
    lengths = keras.Input((), dtype="int32", name="lengths")
    hidden = layers.Conv1D(WIDTH, hp.subsampling, strides=hp.subsampling, activation="relu")(mel)
    positions = ops.cumsum(ops.ones_like(hidden[:, :, :1]), axis=1)
    is_real = ops.cast(positions <= ops.cast(lengths[:, None, None] // hp.subsampling, "float32"), "float32")
    for dilation in (1, 2, 4):
        change = layers.Conv1D(WIDTH, 5, dilation_rate=dilation, padding="same", activation="relu")(hidden * is_real)
        hidden = layers.LayerNormalization()(hidden + change)
    return keras.Model({"features": mel, "lengths": lengths}, layers.Dense(num_classes)(hidden))


def edit_distance(one: str, other: str) -> int:
    row = list(range(len(other) + 1))
    for i, ours in enumerate(one, start=1):
        above, row = row, [i]
        for j, theirs in enumerate(other):
            row.append(min(above[j] + (ours != theirs), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def print_error_rate(model: keras.Model, data: ASRDataSet) -> None:
    """The character error rate of greedy decoding, and one transcript."""
    pairs = []
    for batch in data.batches("valid"):
        best = model.predict_on_batch({key: batch[key] for key in INPUTS}).argmax(axis=-1)
        outputs = data.output_lengths(batch["lengths"])
        for row in np.flatnonzero(batch["weights"]):
            pairs.append((data.decode(batch["tokens"][row]), data.decode(best[row, : outputs[row]], ctc=True)))
    rate = sum(edit_distance(*pair) for pair in pairs) / sum(len(said) for said, _ in pairs)
    print(f"{len(pairs)} held-out utterances - cer: {rate:.4f} - said {pairs[0][0]!r}, heard {pairs[0][1]!r}")


def main(_: list[str]) -> None:
    hp, records = prepare("asr")
    data = ASRDataSet(hp, records)
    model = recogniser(hp, data.num_classes)
    decaying = keras.optimizers.schedules.CosineDecay(3e-3, EPOCHS.value * data.steps_per_epoch)
    model.compile(keras.optimizers.Adam(decaying), CTCLoss(data.blank_id))
    model.fit(
        data.keras("train", x=INPUTS),
        steps_per_epoch=data.steps_per_epoch,
        validation_data=data.keras("valid", x=INPUTS),
        epochs=EPOCHS.value,
        shuffle=False,
        verbose=2,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: print_error_rate(model, data))],
    )
    if MODEL.value:
        folder = Path(MODEL.value)
        hp.save(folder / "settings.toml")
        data.text_encoder().save(folder / "text.json")
        model.save(folder / "model.keras")


if __name__ == "__main__":
    app.run(main)
