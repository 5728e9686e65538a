import numpy as np
import pytest

from tfaudio_input import HParams, SettingsError, centre_crops, random_crops


def test_a_record_that_is_shorter_than_the_crop_is_refused():
    lengths = np.array([100, 99, 300])
    with pytest.raises(SettingsError, match="1 records are shorter than a crop of 100"):
        random_crops(HParams(batch_size=1), np.arange(3), lengths, 100)
    with pytest.raises(SettingsError, match="1 records are shorter"):
        centre_crops(np.arange(3), lengths, ("waveform", 0), 100, 1)
    assert centre_crops(np.array([0, 2]), lengths, ("waveform", 0), 100, 2).plan(0).starts.tolist() == [0, 100]
