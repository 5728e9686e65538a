"""Checks `CTCLoss` on the backend that KERAS_BACKEND names: python -m tests.datasets.ctc_run RECORDS."""

import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import scipy.special

from tfaudio_input import ASRDataSet, HParams, Records, spectrograms
from tfaudio_input.layers import CTCLoss


def tokenizer(text):
    return [len(word) % 5 for word in text.split()]  # With 0, and with repeats.


def ctc(logits, tokens, blank):
    """The forward algorithm, for one utterance."""
    logs = scipy.special.log_softmax(logits.astype(np.float64), axis=1)
    states = np.full(2 * len(tokens) + 1, blank)
    states[1::2] = tokens
    may_skip = np.append([False, False], states[2:] != states[:-2])
    alpha = np.where(np.arange(len(states)) < 2, logs[0, states], -np.inf)
    for frame in logs[1:]:
        before = np.append([-np.inf, -np.inf], alpha)
        alpha = np.logaddexp.reduce([alpha, before[1:-1], np.where(may_skip, before[:-2], -np.inf)]) + frame[states]
    return -np.logaddexp(*alpha[-2:])


def main(folder):
    hp, records = HParams.load(folder, subsampling=2, pad_id=-1), Records(folder)
    data = ASRDataSet(hp, folder, tokenizer)
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Rescaling(0.05), keras.layers.Conv1D(data.num_classes, 2, strides=2)]
    model = keras.Sequential([keras.Input((None, hp.num_mels)), *layers])
    model.compile(keras.optimizers.SGD(1.0), CTCLoss(data.blank_id))
    model.save(file := Path(folder).with_suffix(".keras"))
    kernel, bias = model.get_weights()

    def mean_loss(rows, bias):
        losses = []
        for record in map(records.__getitem__, data.store.uids(rows)):
            mel = spectrograms(record["waveform"], hp)["mel_targets"] * 0.05
            logits = mel[: len(mel) // 2 * 2].reshape(-1, 2 * hp.num_mels) @ kernel.reshape(-1, len(bias)) + bias
            losses.append(ctc(logits, tokenizer(record["text"]), data.blank_id))
        return np.mean(losses)

    expected = mean_loss(data.rows["valid"], bias)
    for changes in ({"batch_size": 32}, {"batch_size": 5, "max_shapes": 1}):  # The last batch has fillers.
        data = ASRDataSet(hp.replace(**changes), folder, tokenizer)
        assert model.evaluate(data.keras("valid"), verbose=0) == pytest.approx(expected, rel=1e-4), changes

    model.fit(data.generator(), steps_per_epoch=1, verbose=0, shuffle=False)
    rows, steps = data.schedule("train").plan(0).rows, np.eye(len(bias)) * 1e-4
    gradient = [(mean_loss(rows, bias + step) - mean_loss(rows, bias - step)) / 2e-4 for step in steps]
    np.testing.assert_allclose(bias - model.get_weights()[1], gradient, atol=5e-3)

    for subsampling in (1, 4):
        wrong = ASRDataSet(data.hp.replace(subsampling=subsampling), folder, tokenizer)
        with pytest.raises(Exception, match="do not fit these targets"):
            keras.models.load_model(file).evaluate(wrong.keras("valid"), verbose=0)
    features, targets = next(data.generator())
    with pytest.raises(Exception, match="Leave the softmax out"):
        float(CTCLoss(data.blank_id)(targets, keras.ops.softmax(model(features))))
    with_spare_class = keras.ops.pad(model(features), [(0, 0), (0, 0), (0, 1)])
    with pytest.raises(Exception, match="do not fit these targets"):  # No text has that id, but decode expects ours.
        float(CTCLoss(data.num_classes)(targets, with_spare_class))
    with pytest.raises(ValueError, match="expected to be a tensor of shape"):
        keras.losses.CTC()(targets, model(features))


if __name__ == "__main__":
    main(sys.argv[1])
