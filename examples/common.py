"""What the examples share: their flags, the conversion, and the call to `model.fit`."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
from absl import flags

from tfaudio_input import DataSet, EmotionDataSet, HParams, SpeakerDataSet, convert, define_flags

CORPUS = flags.DEFINE_string("corpus", None, "The corpus to convert. Leave it out if the records exist.")
RECORDS = flags.DEFINE_string("records", None, "The records folder.", required=True)
EPOCHS = flags.DEFINE_integer("epochs", 10, "Epochs to train for.", lower_bound=1)
define_flags()  # --hparams, and one flag per setting: --batch_size, --num_mels and so on.


def prepare(job: str, **options: Any) -> tuple[HParams, str]:
    """The settings (hparams/<job>.toml with the flags on top), and the records folder, converted if need be.

    `options` go to `convert`.
    """
    hp = HParams.from_flags(Path(__file__).resolve().parent.parent / "hparams" / f"{job}.toml")
    if CORPUS.value:
        # Finished records are checked, and left as they are.
        print(convert(CORPUS.value, RECORDS.value, hp.without_subset(), **options))
    keras.utils.set_random_seed(hp.seed)
    return hp, RECORDS.value


def fit(model: keras.Model, data: DataSet, **keys: Any) -> None:
    """Trains and prints a line per epoch. `keys` are the `x`, `y` and `sample_weight` of `data.keras`."""
    model.fit(
        data.keras("train", **keys),
        steps_per_epoch=data.steps_per_epoch,  # Training batches never end.
        validation_data=data.keras("valid", **keys) if data.validation_steps else None,
        epochs=EPOCHS.value,
        shuffle=False,  # They come shuffled.
        verbose=2,
    )


def fit_classifier(model: keras.Model, data: EmotionDataSet | SpeakerDataSet, **keys: Any) -> None:
    """Prints the validation accuracies to beat, then trains a model that gives class probabilities."""
    counts = np.bincount([label for batch in data.batches("valid") for label in batch["labels"][batch["weights"] > 0]])
    print(
        f"{counts.sum()} held-out utterances, {len(data.classes)} classes"
        f" - chance: {1 / len(data.classes):.4f} - majority: {counts.max() / counts.sum():.4f}"
    )
    decaying = keras.optimizers.schedules.CosineDecay(2e-3, EPOCHS.value * data.steps_per_epoch)
    # A weighted metric stays right where --max_shapes fills up the last validation batch.
    model.compile(keras.optimizers.Adam(decaying), "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])
    fit(model, data, **keys)
