"""The features as a Keras layer, for a served model or an accelerator. docs/serving.md describes it."""

from tfaudio_input.layers.feature_layer import FeatureLayer

__all__ = ["FeatureLayer"]
