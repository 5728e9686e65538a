"""Trains on several hosts, with a loop of its own: Keras 3's `fit` fails under `MultiWorkerMirroredStrategy`.

Convert first. Then run this on every host, each with its own index:

tfaudio convert --corpus=LJSpeech-1.1 --out=/shared/records --hparams=hparams/tacotron.toml --store=mel,linear
export TF_CONFIG='{"cluster": {"worker": ["one:2222", "two:2222"]}, "task": {"type": "worker", "index": 0}}'
python examples/multi_worker.py --records=/shared/records --store=mel,linear
"""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf
from absl import app
from common import EPOCHS, prepare

from tfaudio_input import DataSet, HParams, TFDataSet


def post_net(hp: HParams) -> keras.Model:
    """From mel frames to linear ones."""
    return keras.Sequential(
        [
            keras.Input((None, hp.mel_width)),
            keras.layers.Conv1D(64, 5, padding="same", activation="relu"),
            keras.layers.Dense(hp.num_spec),
        ]
    )


def train(
    strategy: tf.distribute.Strategy, model: keras.Model, loss: Callable, data: DataSet, epochs: int, **keys: Any
) -> Iterator[dict[str, float]]:
    """Yields each epoch's losses, which are the same on every worker.

    Args:
        model: Compiled with an optimizer, in the strategy's scope.
        loss: From targets and outputs to a loss per row or per frame, as `keras.losses.mean_absolute_error` is.
        keys: The `x`, `y` and `sample_weight` of `data.distribute`.
    """

    def loss_share(x: Any, y: Any, weights: Any = 1.0, *, training: bool) -> tf.Tensor:
        """The replicas' gradients are summed, so each takes its share of the mean."""
        return tf.reduce_mean(weights * loss(y, model(x, training=training))) / strategy.num_replicas_in_sync

    def update(*batch: Any) -> tf.Tensor:
        with tf.GradientTape() as tape:
            share = loss_share(*batch, training=True)
        model.optimizer.apply(tape.gradient(share, model.trainable_variables), model.trainable_variables)
        return share

    def evaluate(*batch: Any) -> tf.Tensor:
        """The loss times the rows, and the rows, since batches may differ in size."""
        rows = tf.cast(tf.shape(tf.nest.flatten(batch)[0])[0], tf.float32)
        return rows * tf.stack([loss_share(*batch, training=False), 1 / strategy.num_replicas_in_sync])

    @tf.function  # It takes the iterator, and so is traced once for all shapes.
    def step(function: Callable, batches: Iterator) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(function, next(batches)), axis=None)

    training = iter(data.distribute(strategy, "train", **keys))
    validation = data.distribute(strategy, "valid", **keys) if data.validation_steps else None
    for _ in range(epochs):
        total = sum(step(update, training) for _ in range(data.steps_per_epoch))
        losses = {"loss": float(total) / data.steps_per_epoch}
        if validation is not None:
            batches = iter(validation)
            total, rows = sum(step(evaluate, batches) for _ in range(data.validation_steps))
            losses["val_loss"] = float(total / rows)
        yield losses


def main(_: list[str]) -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()  # Before any other use of TensorFlow.
    hp, records = prepare("tacotron")
    data = TFDataSet(hp, records)
    with strategy.scope():
        model = post_net(hp)
        model.compile(keras.optimizers.Adam(1e-2))
    keys = {"x": "mel_targets", "y": "linear_targets"}
    for epoch, losses in enumerate(
        train(strategy, model, keras.losses.mean_absolute_error, data, EPOCHS.value, **keys)
    ):
        print(f"Epoch {epoch + 1}", *(f"{name}: {value:.4f}" for name, value in losses.items()), sep=" - ")


if __name__ == "__main__":
    app.run(main)
