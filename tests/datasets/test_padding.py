import numpy as np
import pytest

from tfaudio_input.batch.mixing import add_up
from tfaudio_input.batch.quantization import one_hot
from tfaudio_input.padding import fitted_rows, length_mask, pad


@pytest.mark.parametrize("shape", [(5, 7), (5, 300, 80), (5, 0, 3)])
@pytest.mark.parametrize(("dtype", "value"), [("float32", -11.5), ("int16", 0), ("complex128", 1)])
def test_only_the_steps_past_each_length_are_padded(shape, dtype, value):
    batch = np.random.default_rng(0).integers(2, 99, shape).astype(dtype)
    lengths, expected = [0, 1, shape[1] // 2, shape[1], shape[1] + 9], batch.copy()
    for row, length in zip(expected, lengths, strict=True):
        row[length:] = value
    pad(batch, lengths, value)
    np.testing.assert_array_equal(batch, expected)


@pytest.mark.parametrize("size", [0, 1, 3, 4, 6])
@pytest.mark.parametrize("width", [0, 4])
def test_rows_of_a_table_are_cut_or_padded(width, size):
    table, rows = np.arange(1, 1 + 3 * width, dtype=np.int16).reshape(3, width), np.array([2, 0, 2, 1])
    fitted = fitted_rows(table.view(np.uint8), rows, [size], table.dtype)
    np.testing.assert_array_equal(fitted, np.pad(table, [(0, 0), (0, size)])[rows, :size], strict=True)
    assert not np.shares_memory(fitted, table)


def test_length_mask():
    assert length_mask(np.array([0, 2, 3]), 3).tolist() == [[0, 0, 0], [1, 1, 0], [1, 1, 1]]
    assert length_mask(np.array([0, 0]), 0).shape == (2, 0)
    assert length_mask(np.array([1]), 3, inside=0, outside=1).tolist() == [[0, 1, 1]]


@pytest.mark.parametrize(("count", "size"), [(0, 5), (1, 0), (1, 5), (3, 1003), (65, 64)])
def test_stems_add_up_exactly(count, size):
    stems = np.random.default_rng(0).integers(-32768, 32768, (count, size)).astype(np.int16)
    floats = (stems / 32768).astype(np.float32)
    for stored in (stems, floats, [*floats[:1], *stems[1:]]):
        out = np.full(size + 1, 7, np.float32)
        add_up(list(stored), out[:-1])
        np.testing.assert_array_equal(out, [*(stems.sum(axis=0) / 32768), 7])


@pytest.mark.parametrize("bins", [2, 256, 5000])
def test_one_hot(bins):
    codes = np.array([[0, bins - 1, 1]], np.int32)
    np.testing.assert_array_equal(one_hot(codes, np.ones((1, 3, bins), np.uint8)), codes[..., None] == np.arange(bins))
