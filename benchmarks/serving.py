"""Features at serving time: `FeatureLayer` and `load_audio`, beside what users write without them."""

import itertools
import timeit
from pathlib import Path

import numpy as np

from benchmarks import measuring
from benchmarks.running import contend, contender
from tfaudio_input import HParams, load_audio, spectrograms
from tfaudio_input.features.framing import window_of
from tfaudio_input.features.mel import mel_filters

CLIP_SECONDS = 5
WINDOW_SECONDS = 0.3
SETTINGS = {
    # What keras.layers.MelSpectrogram computes, with a logarithm after it.
    "log-mel": HParams.load("ge2e", n_fft=512, num_mels=80, mel_scale="kaldi", compression="ln"),
    "Kaldi fbank": HParams.load("kaldi"),
    "Whisper": HParams.load("whisper"),
}


def serving(inputs, peers):
    corpus = inputs.corpora / "ljspeech" / "wavs"
    for case, rows in ("log-mel", 16), ("Kaldi fbank", 16), ("Whisper", 1):
        names = ["FeatureLayer", "tf.signal", *(["MelSpectrogram"] if case != "Kaldi fbank" else [])]
        field = {name: contender("serving.layer", who=name, case=case, corpus=corpus, rows=rows) for name in names}
        yield f"{case}, {rows} × {CLIP_SECONDS} s", contend(field)
    for case, preset in ("a file to mels", "hifigan"), ("a file to mels, resampled", "whisper"):
        names = "load_audio", "librosa"
        yield (
            case,
            contend({name: contender("serving.files", who=name, preset=preset, corpus=corpus) for name in names}),
        )


def _with_tf_signal(hp):
    import tensorflow as tf

    filters = mel_filters(hp).T.astype(np.float32)

    def power(samples):
        if hp.framing != "kaldi":
            edge = hp.win_length // 2
            padded = tf.pad(samples, [(0, 0), (edge, edge)], "REFLECT")
            return tf.abs(tf.signal.stft(padded, hp.win_length, hp.hop_length, hp.n_fft)) ** 2
        frames = tf.signal.frame(samples * hp.waveform_scale, hp.win_length, hp.hop_length)
        frames -= tf.reduce_mean(frames, axis=-1, keepdims=True)
        frames -= hp.preemphasis * tf.concat([frames[..., :1], frames[..., :-1]], axis=-1)
        return tf.abs(tf.signal.rfft(frames * window_of(hp), [hp.n_fft])) ** 2

    return _compressed(hp, lambda samples: tf.tensordot(power(samples), filters, 1))


def _with_keras(hp):
    import keras

    layer = keras.layers.MelSpectrogram(
        hp.n_fft, hp.hop_length, hp.win_length, num_mel_bins=hp.num_mels, min_freq=0, power_to_db=False
    )
    layer.linear_to_mel_weight_matrix = lambda *_, **__: mel_filters(hp).T.astype(np.float32)  # It has no Slaney scale.
    return _compressed(hp, lambda samples: keras.ops.swapaxes(layer(samples), 1, 2))


def _compressed(hp, mels_of):
    import tensorflow as tf

    def log_mels(samples):
        return tf.math.log(tf.maximum(mels_of(samples), hp.log_floor))

    def as_whisper(samples):
        missing = round(hp.pad_to_seconds * hp.sample_rate) - tf.shape(samples)[1]
        decades = log_mels(tf.pad(samples, [(0, 0), (0, missing)]))[:, :-1] / np.log(10)
        return (tf.maximum(decades, tf.reduce_max(decades, axis=(1, 2), keepdims=True) - 8) + 4) / 4

    return as_whisper if hp.compression == "whisper" else log_mels


def graphs(who, case, corpus, rows):
    """A batch of speech, and the contender's graph for it without and with XLA. Both are checked against conversion."""
    import tensorflow as tf

    from tfaudio_input.layers import FeatureLayer

    hp = SETTINGS[case]
    speech = np.concatenate([load_audio(path, hp) for path in sorted(Path(corpus).glob("*.wav"))[:8]])
    samples = np.resize(speech, (rows, CLIP_SECONDS * hp.sample_rate))
    padded = np.pad(samples[0], (0, round(((hp.pad_to_seconds or CLIP_SECONDS) - CLIP_SECONDS) * hp.sample_rate)))
    compute = {"FeatureLayer": FeatureLayer, "tf.signal": _with_tf_signal, "MelSpectrogram": _with_keras}[who](hp)
    both = [tf.function(compute, jit_compile=with_xla) for with_xla in (False, True)]
    for graph in both:
        np.testing.assert_allclose(graph(tf.constant(samples))[0], spectrograms(padded, hp)["mel_targets"], atol=0.05)
    return tf.constant(samples), both


def layer(who, case, corpus, rows):
    samples, both = graphs(who, case, corpus, rows)
    fastest = min(both, key=lambda graph: min(timeit.repeat(lambda: graph(samples).numpy(), number=3, repeat=5)))
    results = (fastest(samples).numpy() for _ in itertools.count())
    return measuring.measure(lambda: results, len, window_seconds=WINDOW_SECONDS)


def _with_librosa(hp):
    import librosa
    import threadpoolctl

    threadpoolctl.threadpool_limits(1)  # More BLAS threads only spin on products this small.
    filters = librosa.filters.mel(sr=hp.sample_rate, n_fft=hp.n_fft, n_mels=hp.num_mels, fmax=hp.fmax)  # Made once.
    stft = {"n_fft": hp.n_fft, "hop_length": hp.hop_length, "pad_mode": "reflect"}

    def mels_of(path):
        samples, _ = librosa.load(path, sr=hp.sample_rate)
        if hp.compression == "whisper":
            decades = np.log10(np.maximum(filters @ np.abs(librosa.stft(samples, **stft)[:, :-1]) ** 2, hp.log_floor))
            return (np.maximum(decades, decades.max() - 8).T + 4) / 4
        samples = np.pad(samples * (hp.peak / np.abs(samples).max()), (hp.n_fft - hp.hop_length) // 2, "reflect")
        magnitude = np.sqrt(np.abs(librosa.stft(samples, center=False, **stft)) ** 2 + hp.power_epsilon)
        return np.log(np.maximum(filters @ magnitude, hp.log_floor)).T

    return mels_of


def file_reader(who, preset, corpus):
    """The corpus's files, and the contender's function from one to its mels, checked against conversion."""
    hp, paths = HParams.load(preset), sorted(Path(corpus).glob("*.wav"))

    def ours(path):
        return spectrograms(load_audio(path, hp), hp)["mel_targets"]

    mels_of = _with_librosa(hp) if who == "librosa" else ours
    np.testing.assert_allclose(mels_of(paths[0]), ours(paths[0]), atol=0.05)
    return paths, mels_of


def files(who, preset, corpus):
    paths, mels_of = file_reader(who, preset, corpus)
    return measuring.measure(lambda: map(mels_of, itertools.cycle(paths)), lambda _: 1, window_seconds=WINDOW_SECONDS)


if __name__ == "__main__":
    measuring.serve({"layer": layer, "files": files})
