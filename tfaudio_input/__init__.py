"""The input pipeline for speech and audio training in TensorFlow and Keras.

`convert` turns a corpus into TFRecords, and a dataset such as `TFDataSet` or `ASRDataSet` turns those into batches.
`HParams` holds the settings of both. Augmentation is in `tfaudio_input.transforms`, and Keras layers are in
`tfaudio_input.layers`.

Names load on first use, so that conversion never pays for TensorFlow and `tfaudio --help` pays for nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
