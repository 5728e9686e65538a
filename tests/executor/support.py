"""A dataset that notes where it is opened, and the means to compare batches."""

import os
import sys
from pathlib import Path

import numpy as np

from tests.helpers import TINY, assert_same_batch, noise, take
from tfaudio_input import HParams, SpeakerDataSet, write_records

HP = HParams.load(
    "hifigan",
    **TINY,
    sample_rate=1000,
    fmax=None,
    peak=None,
    batch_size=4,
    valid_fraction=0.3,
    split_by="uid",
    features="waveform",
    min_chunk_seconds=0.05,
    max_chunk_seconds=0.09,
)


def write_speakers(folder, seed=0, samples=200, **options):
    rng = np.random.default_rng(seed)
    clips = ({"uid": f"{seed}-{n}", "waveform": noise(rng, samples + n), "speaker": f"s{n % 5}"} for n in range(30))
    write_records(clips, folder, HP, **options)
    return folder


class Noting(SpeakerDataSet):
    """Each process that unpickles it adds its id to the file `log`."""

    def __init__(self, folder, log, hp=HP, **options):
        super().__init__(hp, folder, **options)
        self.log = log

    def __setstate__(self, state):
        vars(self).update(state)
        with Path(self.log).open("a") as file:
            print(os.getpid(), file=file)

    def openers(self):
        return Path(self.log).read_text().split()


def assert_same(got, expected, count):
    for one, other in zip(take(got, count), take(expected, count), strict=True):
        assert_same_batch(one, other)


def has_tensorflow():
    return "tensorflow" in sys.modules
