"""What runs inside a Keras model: the features (docs/serving.md), and the CTC loss (docs/asr.md)."""

from tfaudio_input.layers.ctc_loss import CTCLoss
from tfaudio_input.layers.feature_layer import FeatureLayer

__all__ = ["CTCLoss", "FeatureLayer"]
