"""Stored fields in batches, and results by uid: the suite, and our contenders in it."""

import itertools
import logging
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import measuring
from benchmarks.running import contend, contender
from tfaudio_input import HParams, Records, SpeakerDataSet, convert, extract_features, write_records

CHUNKS = {
    "min_chunk_seconds": 2,
    "max_chunk_seconds": 2,
    "batch_size": 64,
    "official_splits": False,
    "valid_fraction": 0,
}
ENCODERS = {  # The layers, the dtype, and how many clips are kept of each speaker's ten.
    "[time, 768] float32": ((), "float32", 10),
    "[time, 768] float16": ((), "float16", 10),
    "[13, time, 768] float16": ((13,), "float16", 2),
}
UTTERANCES = 400


def _clips(inputs):
    return Records(inputs.records("librispeech", inputs.corpora / "librispeech", "speaker"))


def _as_npy(inputs, records, name, dtype="float32"):
    """One file per record, whose name starts with the speaker's."""

    def make(folder):
        for number, record in enumerate(Records(records)):
            np.save(folder / f"{record.get('speaker')}-{number}", record[name].astype(dtype))

    return inputs._once(f"{Path(records).name}-{name}-npy", make)


def _encoded(inputs, layers, dtype, per_speaker):
    """Random numbers, as many as wav2vec 2.0 makes of LibriSpeech's clips."""

    def make(folder):
        clips, rng, hp = _clips(inputs), np.random.default_rng(0), HParams.load("speaker")
        kept = (clips[number] for number in range(len(clips)) if number % 10 < per_speaker)
        write_records(({key: each[key] for key in ("uid", "speaker", "waveform")} for each in kept), folder, hp)

        def encoder(waveform):
            return rng.random((*layers, (len(waveform) - 400) // 320 + 1, 768), np.float32)

        extract_features(folder, "encoded", encoder, dtype=dtype)

    return str(inputs._once(f"encoded-{len(layers)}-{dtype}", make))


def _utterances(inputs):
    """Filterbanks of stretches of LibriSpeech's clips, from 1 s to whole."""

    def make(folder):
        hp, rng = HParams.load("kaldi", store=["mel"]), np.random.default_rng(0)
        convert(inputs.corpora / "librispeech", whole := inputs.work / "librispeech-fbank", hp)
        mels = itertools.islice(itertools.cycle([record["mel_targets"] for record in Records(whole)]), UTTERANCES)
        write_records(({"mel_targets": mel[: rng.integers(100, len(mel) + 1)]} for mel in mels), folder, hp)

    return str(inputs._once("fbank-utterances", make))


def results(inputs, peers):
    def loaders(name, **arguments):
        """In one thread or two. Worker processes would copy each batch once more."""
        return [contender(f"results_loaders.{name}", peers, threads=threads, **arguments) for threads in (1, 2)]

    for case, (layers, dtype, per_speaker) in ENCODERS.items():
        records = _encoded(inputs, layers, dtype, per_speaker)
        settings = CHUNKS | {"features": "encoded", "batch_size": 16 if layers else 64}
        ours = contender("results.batches", job="SpeakerDataSet", records=records, settings=settings)
        peer = loaders("chunks", folder=_as_npy(inputs, records, "encoded", dtype), batch_size=settings["batch_size"])
        yield f"Speaker, 2 s of {case}", contend({"generator": ours, ".npy memory maps": peer})

    records = inputs.records(
        "ljspeech-pitch", inputs.corpora / "ljspeech", "hifigan", store=["mel", "waveform", "pitch"]
    )
    ours = contender("results.batches", job="VocoderDataSet", records=records, fields=["pitch"])
    folders = {name: _as_npy(inputs, records, name) for name in ("mel_targets", "pitch", "waveform")}
    yield "Vocoder with pitch", contend({"generator": ours, ".npy memory maps": loaders("vocoder", **folders)})

    records = _utterances(inputs)
    for case, model in [("masked pooling of one layer", "masked"), ("x-vector without a mask", "x_vector")]:
        loop = partial(contender, "results_loops.loop", folder=_as_npy(inputs, records, "mel_targets"), model=model)
        ours = contender("results.predict", records=records, model=model)
        yield f"predict, {case}", contend({"predict": ours, "loop by hand": [loop(traced=False), loop(traced=True)]})


def batches(job, records, settings=None, fields=()):
    import tfaudio_input

    kind, hp = getattr(tfaudio_input, job), HParams.load(records, **settings or {})
    x = ["mel", *fields] if fields else None
    return measuring.measure(lambda: kind(hp, records, fields=fields).generator(x=x), lambda _: hp.batch_size)


def predict(records, model):
    from benchmarks import results_loops

    logging.getLogger("tfaudio_input").setLevel(logging.ERROR)
    hp, built = HParams.load(records, batch_size=32, min_chunk_seconds=1), results_loops.MODELS[model]()
    x = {0: "features", 1: "lengths"} if model == "masked" else None
    return results_loops.measure_passes(lambda: SpeakerDataSet(hp, records).predict(built, x=x))


if __name__ == "__main__":
    measuring.serve(globals())
