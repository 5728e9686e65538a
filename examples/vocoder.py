"""Trains a small vocoder, from mel frames to their samples, on a spectral loss.

python examples/vocoder.py --corpus=LJSpeech-1.1 --records=records/vocoder
"""

import keras
from absl import app
from common import fit, prepare
from keras import layers, ops

from tfaudio_input import HParams, VocoderDataSet

WIDTH = 128


def vocoder(hp: HParams) -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((hp.segment_samples // hp.hop_length, hp.mel_width)),
            layers.Rescaling(1 / 5, offset=1),  # Log mels lie around -5.
            layers.Conv1D(WIDTH, 5, padding="same", activation="leaky_relu"),
            layers.Conv1D(WIDTH, 3, padding="same", activation="leaky_relu"),
            layers.Conv1D(hp.hop_length, 2, padding="same", activation="tanh"),  # Each frame's samples.
            layers.Flatten(),  # [batch, frames × hop]
        ]
    )


def spectral_loss(real: keras.KerasTensor, made: keras.KerasTensor) -> keras.KerasTensor:
    """[batch] the mean distance between log magnitudes, which leaves the phase free."""

    def log_magnitude(samples: keras.KerasTensor) -> keras.KerasTensor:
        re, im = ops.stft(samples, sequence_length=512, sequence_stride=256, fft_length=512, center=False)
        return ops.log(re**2 + im**2 + 1e-5) / 2

    return ops.mean(ops.abs(log_magnitude(real) - log_magnitude(made)), axis=(1, 2))


def main(_: list[str]) -> None:
    hp, records = prepare("vocoder")
    model = vocoder(hp)
    model.compile(keras.optimizers.Adam(1e-3), spectral_loss)
    fit(model, VocoderDataSet(hp, records))  # x is the mel, and y the waveform.


if __name__ == "__main__":
    app.run(main)
