import librosa
import numpy as np
import pytest
import soundfile
from scipy import stats

from tests.helpers import noise, take
from tfaudio_input import (
    HParams,
    TFAudioError,
    WaveNetDataSet,
    convert,
    dequantize,
    fragment_length,
    quantize,
    receptive_field,
    write_records,
)

SETTINGS = {"fragment_length": 40, "fragment_stride": 16, "batch_size": 4, "valid_fraction": 0, "receptive_field": 8}


def opened(folder, waveforms, **changes):
    hp = HParams.load("wavenet", **SETTINGS | changes)
    write_records(({"waveform": waveform} for waveform in waveforms), folder, hp)
    return WaveNetDataSet(hp, folder)


def places(data, steps):
    plans = map(data.schedule("train").plan, steps)
    return [place for plan in plans for place in zip(plan.rows.tolist(), plan.starts.tolist(), strict=True)]


def reference_codes(samples):
    return np.rint(127.5 * (librosa.mu_compress(samples.astype(float), mu=255, quantize=False) + 1))


def test_codes_match_librosa_and_survive_a_round_trip():
    samples = np.linspace(-1, 1, 10_001)
    np.testing.assert_array_equal(quantize(samples), reference_codes(samples))
    assert quantize([1.02, -1.02]).tolist() == [255, 0]
    assert quantize([-1, -0.5, 0.5, 1], 5, "linear").tolist() == [0, 1, 3, 4]
    for bins, kind in [(256, "mu_law"), (256, "linear"), (1024, "mu_law"), (65536, "linear")]:
        assert quantize(dequantize(np.arange(bins), bins, kind), bins, kind).tolist() == list(range(bins))


def test_the_receptive_field_follows_depth_and_stacks():
    assert (receptive_field(9), receptive_field(9, 3), fragment_length(9)) == (1024, 3070, 1152)


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_fragments_in_order_are_the_audio_and_targets_its_next_sample(tmp_path, dtype):
    samples = noise(np.random.default_rng(0), 5000)
    data = opened(tmp_path, [samples], shuffle_fragments=False, waveform_dtype=dtype)
    assert data.steps_per_epoch == len(range(0, 5000 - 40, 16)) // 4
    batches = take(data.batches(), data.steps_per_epoch)
    inputs, targets = (np.concatenate([batch[key] for batch in batches]) for key in ("inputs", "targets"))
    expected = np.eye(256, dtype=np.uint8)[reference_codes(samples).astype(int)]
    for number in range(len(inputs)):
        np.testing.assert_array_equal(inputs[number], expected[16 * number :][:40], strict=True)
        np.testing.assert_array_equal(targets[number], expected[16 * number + 1 :][:40], strict=True)
    *_, weights = next(data.generator("train", sample_weight="loss_mask"))
    assert weights.tolist() == [[0] * 7 + [1] * 33] * 4


def test_overshoot_from_resampling_reaches_the_outermost_codes(tmp_path):
    square = np.where(np.arange(8000) % 200 < 100, 0.99, -0.99)
    (tmp_path / "corpus").mkdir()
    soundfile.write(tmp_path / "corpus" / "square.wav", square, 44100)
    hp = HParams.load("wavenet", **SETTINGS, one_hot=False)
    assert convert(tmp_path / "corpus", tmp_path / "records", hp).clipped == 1
    resampled, _ = librosa.load(tmp_path / "corpus" / "square.wav", sr=16000)
    codes = next(WaveNetDataSet(hp.replace(fragment_length=2800), tmp_path / "records").batches("all"))["inputs"][0]
    assert set(codes[resampled[:2800] > 1]) == {255}
    assert set(codes[resampled[:2800] < -1]) == {0}


def test_soft_targets_are_a_renormalised_gaussian(tmp_path):
    samples = np.tile(dequantize([0, 128, 255, 60]), 40)
    batch = next(opened(tmp_path, [samples], soft_target_stdev=0.5, shuffle_fragments=False).batches())
    for step, code in enumerate([128, 255, 60, 0]):
        bell = stats.norm.pdf(np.arange(256), code, 0.5) * (abs(np.arange(256) - code) <= 4)
        np.testing.assert_allclose(batch["targets"][0, step], bell / bell.sum(), atol=1e-7)


def test_an_epoch_serves_no_fragment_twice_and_the_next_has_another_order(tmp_path):
    rng = np.random.default_rng(0)
    data = opened(tmp_path, [noise(rng, length) for length in (41, 40, 30_000, 9000)])
    steps = data.steps_per_epoch
    first, second = places(data, range(steps)), places(data, range(steps, 2 * steps))
    grid = {(row, start) for row, length in [(0, 41), (2, 30_000), (3, 9000)] for start in range(0, length - 40, 16)}
    assert len(set(first)) == len(first) > len(grid) - 4
    assert set(first) <= grid
    assert first != second
    assert data.selection.dropped == {"no longer than fragment_length=40": 1}


def test_random_positions_are_all_equally_likely(tmp_path):
    rng = np.random.default_rng(0)
    data = opened(tmp_path, [noise(rng, 44), noise(rng, 440)], random_train_batches=True)
    counts = np.bincount([4 * row + start for row, start in places(data, range(5000))])
    assert len(counts) == 404
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("function", [quantize, dequantize])
def test_a_misspelt_quantization_is_refused(function):
    with pytest.raises(TFAudioError, match="Did you mean 'mu_law'"):
        function([0], quantization="mulaw")
