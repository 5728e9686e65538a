"""`Spectrograms` over the rows of a batch."""

import doctest
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.features.audio import voice
from tfaudio_input import machine_code
from tfaudio_input.features import framing, spectrogram, spectrograms
from tfaudio_input.features.spectrogram import LINEAR, MEL, Spectrograms
from tfaudio_input.settings import HParams

PRESETS = ["emotion_tts", "tacotron2", "hifigan", "whisper", "ge2e", "resemblyzer", "kaldi"]
CASES = {name: HParams.load(name, trim_db=None) for name in PRESETS} | {
    "dither": HParams.load("kaldi", dither=1, framing="kaldi_centered", log_energy=True),
    "mfcc": HParams.load("kaldi", num_mels=23, num_cepstra=13),
    "loudness": HParams.load("hifigan", loudness_lufs=-30),
    "odd": HParams(n_fft=77, win_length=9, hop_length=70, framing="hifigan", num_mels=5),
}
UNTOUCHED = -12345.0
each_case = pytest.mark.parametrize("hp", CASES.values(), ids=CASES)


def maker_of(hp):
    return Spectrograms(hp, [MEL, LINEAR] if "linear" in hp.store else [MEL])


def filled(maker, signals, first_frames=None, counts=None, **options):
    lengths = np.array([len(signal) for signal in signals])
    waveforms = np.full((len(signals), lengths.max() + 20), np.nan, np.float32)
    for row, signal in zip(waveforms, signals, strict=True):
        row[: len(signal)] = signal
    if counts is None:
        first_frames, counts = 0 * lengths, maker.frame_counts(lengths)
    shape = len(signals), max(counts) + 1
    out = {name: np.full((*shape, width), UNTOUCHED, np.float32) for name, width in maker.widths.items()}
    maker.fill(waveforms, lengths, out, first_frames, counts, **options)
    assert all((rows[r, count:] == UNTOUCHED).all() for rows in out.values() for r, count in enumerate(counts))
    return [{name: rows[r, :count] for name, rows in out.items()} for r, count in enumerate(counts)]


@each_case
def test_rows_equal_what_conversion_stores(hp):
    maker = maker_of(hp)
    signals = [(voice(seconds) * level).astype(np.float32) for seconds, level in [(0.5, 1), (0.03, 0.1), (1, 0.01)]]
    rows = filled(maker, signals, gains=[maker.input_gain(signal) for signal in signals])
    np.testing.assert_equal(rows, [spectrograms(signal, hp) for signal in signals])


@each_case
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 9000) | st.integers(0, 40), min_size=1, max_size=4), st.integers(0, 1000))
def test_a_frame_is_the_same_in_any_crop_and_batch(hp, lengths, seed):
    maker, rng = maker_of(hp), np.random.default_rng(seed)
    signals = [rng.normal(size=length) * np.geomspace(1, 1e-6, length) for length in lengths]
    gains, keys = rng.uniform(0.1, 2, len(lengths)), rng.integers(0, 2**64, len(lengths), np.uint64)
    first, stop = np.sort(rng.integers(0, maker.frame_counts(np.array(lengths)) + 1, (2, len(lengths))), axis=0)
    for r, crop in enumerate(filled(maker, signals, first, stop - first, gains=gains, dither_keys=keys)):
        [alone] = filled(maker, [signals[r]], gains=gains[[r]], dither_keys=keys[[r]])
        np.testing.assert_equal(crop, {name: values[first[r] : stop[r]] for name, values in alone.items()})


@each_case
def test_long_waveforms_give_the_same_in_runs(hp, monkeypatch):
    samples = voice(1.01)
    expected = spectrograms(samples, hp)
    monkeypatch.setattr(framing, "RUN_VALUES", 1500)
    np.testing.assert_equal(spectrograms(samples, hp), expected)


@each_case
def test_samples_for_is_the_inverse_of_frame_counts(hp):
    maker, frames = maker_of(hp), np.arange(1, 50)
    np.testing.assert_equal(maker.frame_counts(maker.samples_for(frames)), frames)
    np.testing.assert_equal(maker.frame_counts(maker.samples_for(frames) - 1), frames - 1)
    assert (maker.frame_counts(0), maker.samples_for(0), type(maker.frame_counts(9000))) == (0, 0, int)


@each_case
def test_values_are_always_finite(hp):
    maker, signs = maker_of(hp), np.random.default_rng(0).choice([-1, 1], 3000)
    signals = [signs * value for value in (0, 1e-42, 1e20, 3e38, np.inf, np.nan)]
    assert all(np.isfinite(values).all() for row in filled(maker, signals) for values in row.values())
    assert maker.input_gain(np.zeros(3000, np.float32)) == 1


def test_threads_and_copies_give_the_same():
    maker = maker_of(CASES["dither"])
    batches = [[voice(2) * level] * 4 for level in np.linspace(0.1, 1, 32)]
    with ThreadPoolExecutor(8) as threads:
        shared = list(threads.map(lambda batch: filled(maker, batch), batches))
    np.testing.assert_equal(shared, [filled(pickle.loads(pickle.dumps(maker)), batch) for batch in batches])


def test_narrower_vectors_give_the_same_bits(tmp_path):
    script = f"""
import llvmlite.binding as llvm, numpy as np
features = llvm.get_host_cpu_features()
features.update({{name: False for name in features if name.startswith("avx512")}})
llvm.get_host_cpu_features = lambda: features
from tfaudio_input import HParams
from tfaudio_input.features import spectrograms
path = {str(tmp_path / "values.npy")!r}
np.save(path, spectrograms(np.load(path), {CASES["dither"]!r})["mel_targets"])
"""
    np.save(tmp_path / "values.npy", voice())
    subprocess.run([sys.executable, "-c", script], check=True)
    np.testing.assert_equal(np.load(tmp_path / "values.npy"), spectrograms(voice(), CASES["dither"])[MEL])


def test_each_dither_key_gives_other_noise():
    keys = np.array([0, 1, 2, 1 << 32, 1 << 63], np.uint64)
    rows = filled(maker_of(CASES["dither"]), [np.zeros(8000)] * len(keys), dither_keys=keys)
    frames = np.concatenate([row[MEL] for row in rows])
    assert len(np.unique(frames, axis=0)) == len(frames)


def test_the_logarithm_is_as_exact_as_float32():
    hp = HParams.load("ge2e", store="linear", log_floor=1e-30)
    samples = np.random.default_rng(0).normal(size=16000) * np.geomspace(1e-12, 1, 16000)
    plain, logarithm = (spectrograms(samples, hp.replace(compression=kind))[LINEAR] for kind in ("none", "ln"))
    np.testing.assert_allclose(logarithm, np.log(plain.astype(float).clip(1e-30)), rtol=2e-7, atol=2e-7)


@pytest.mark.parametrize(
    "changes",
    [
        {"waveforms": np.zeros((1, 1000))},
        {"waveforms": np.zeros((1, 2000), np.float32)[:, ::2]},
        {"lengths": [1001]},
        {"first_frames": [1]},
        {"first_frames": [-1]},
        {"counts": [-1]},
        {"out": {MEL: np.zeros((1, 3, 80), np.float32)}},
        {"out": {MEL: np.zeros((1, 4, 79), np.float32)}},
        {"out": {MEL: np.zeros((0, 4, 80), np.float32)}},
        {"out": {MEL: np.frombuffer(bytes(1280), np.float32).reshape(1, 4, 80)}},
    ],
)
def test_arrays_that_do_not_fit_are_refused(changes):
    arguments = {"waveforms": np.zeros((1, 1000), np.float32), "lengths": [1000], "first_frames": [0], "counts": [4]}
    arguments["out"] = {MEL: np.zeros((1, 4, 80), np.float32)}
    maker_of(CASES["kaldi"]).fill(**arguments)
    with pytest.raises(ValueError, match=r"(?i)rows|read-only"):
        maker_of(CASES["kaldi"]).fill(**arguments | changes)


def test_planning_imports_no_compiler_decoder_or_corpus():
    script = """
import sys
from tfaudio_input.features.spectrogram import Spectrograms
from tfaudio_input.settings import HParams
Spectrograms(HParams(), ["mel_targets"]).frame_counts(1000)
print(sys.modules.keys() & {"llvmlite", "numba", "soundfile", "soxr", "tfaudio_input.corpus"})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("module", [machine_code, spectrogram])
def test_examples_in_docstrings(module):
    results = doctest.testmod(module)
    assert results.attempted and not results.failed
