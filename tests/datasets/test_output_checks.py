"""A new job whose batches are not what it declares."""

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import tts_hp, write_tts
from tfaudio_input import DataSet, Output, SettingsError, random_crops

HP = tts_hp(batch_size=4, valid_fraction=0)


class Given(DataSet):
    def __init__(self, path, batch):
        super().__init__(HP, path)
        self.batch = batch
        self.choose_rows({})

    def plan_split(self, split):
        return random_crops(HP, self.rows[split], self.fields.lengths("mel_targets"), 5)

    def outputs(self, split):
        return {"x": Output("float32", (5, None))}

    def assemble(self, plan, keys, assembler):
        return self.batch


@pytest.mark.parametrize(
    ("batch", "problem"),
    [
        ({}, "gave no 'x'"),
        ({"x": [1.0] * 4}, "gave 'x' as a list"),
        ({"x": np.zeros((4, 5, 2))}, "gave 'x' as float64"),
        *(({"x": np.zeros(shape, np.float32)}, "gave 'x' as float32") for shape in [(4, 5), (4, 6, 2), (3, 5, 2)]),
    ],
)
def test_the_key_and_what_is_wrong_are_named(tmp_path, batch, problem):
    data = Given(write_tts(tmp_path, [30] * 6, HP), batch)
    message = rf"Given.assemble {problem}.*float32 \(4, 5, None\)"
    with pytest.raises(SettingsError, match=message):
        next(data.batches())
    with pytest.raises(tf.errors.OpError, match=message):
        next(iter(data.train()))
