"""Augmentation and normalisation, applied to batches as they are read. docs/transforms.md describes them.

Give a dataset a list of them, as in `transforms=[Speed(), Noise("musan", p=0.6), Normalize(), SpecAugment()]`. Those of
waveforms run before the features are computed and the others after, each in the order given. Random ones act on
training batches only.

Each loads on first use, so that a dataset without transforms doesn't import their libraries.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
