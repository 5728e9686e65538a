"""What is compared with what. Each suite yields (case, {contender: result})."""

import shutil
import sys
from functools import partial

import numpy as np
import psutil
import soundfile

from benchmarks.appending import appending
from benchmarks.asr.suite import asr
from benchmarks.augmented.suite import augmented, gil_cases
from benchmarks.executors import executors
from benchmarks.fastspeech import fastspeech
from benchmarks.long_recording import long_recording
from benchmarks.ours import mean_record_bytes
from benchmarks.prosody import pitch_accuracy, prosody
from benchmarks.results import results
from benchmarks.running import TFAUDIO, contend, contender, gil_share, time_commands
from benchmarks.serving import serving
from benchmarks.streaming import streaming, streaming_graph
from benchmarks.subsets import subsets
from benchmarks.tuned_tf_data import tuned_tf_data
from tfaudio_input import HParams, Records

VIEWS = ("train", "generator", "fit")
SHORT = {"min_frames": 3}
CLASSIC_SHUFFLES = {"examples": 10_000, "batches": 128}


def _ours(job, records, settings=None, views=VIEWS):
    return {view: contender("ours.dataset", job=job, records=records, view=view, settings=settings) for view in views}


def _spectrograms(inputs):
    speech = inputs.speech()
    return {
        "mel + linear": inputs.records("mel+linear", speech, "emotion_tts"),
        "mel": inputs.records("mel", speech, "emotion_tts", store=["mel"]),
    }


def _cuts(inputs, peers, corpus):
    out = inputs.work / f"lhotse-{corpus.name}"
    if not (out / "cuts.jsonl").exists():
        time_commands({"": [peers, "-m", "benchmarks.lhotse_convert", corpus, out]}, runs=1)
    return out / "cuts.jsonl"


def tts(inputs, peers):
    stores, fsdd = _spectrograms(inputs), inputs.corpora / "fsdd"
    cases = [
        ("mel + linear", stores["mel + linear"], None, {}),
        ("mel", stores["mel"], inputs.speech(), {}),
        ("mel, batch 8", stores["mel"], inputs.speech(), {"batch_size": 8}),
        ("mel, batch 256", stores["mel"], inputs.speech(), {"batch_size": 256}),
        ("mel, sub-second clips", inputs.records("fsdd-mel", fsdd, "emotion_tts", store=["mel"]), fsdd, SHORT),
    ]
    for case, records, corpus, settings in cases:
        by_hand = partial(tuned_tf_data, records, settings=settings)
        field = _ours("TFDataSet", records, settings, VIEWS[:2] if settings else VIEWS) | {"tuned tf.data": by_hand()}
        if not settings:
            field |= {"tuned tf.data, fit": by_hand(view="fit"), "memcpy": contender("ours.memcpy", records=records)}
        if corpus:
            lhotse = partial(contender, "torch_peers.lhotse_batches", peers, cuts=_cuts(inputs, peers, corpus))
            field["Lhotse"] = [lhotse(batch_size=settings.get("batch_size", 32), workers=n) for n in (0, 1, 2)]
        else:
            half = inputs.records("float16", inputs.speech(), "emotion_tts", spectrogram_dtype="float16")
            field["train, float16"] = _ours("TFDataSet", half)["train"]
        yield f"TFDataSet, {case}", contend(field)
    for case, records in stores.items():
        labelled = inputs.labelled(records)
        field = _ours("TFDataSet", labelled, views=VIEWS[:2]) | {"tuned tf.data": tuned_tf_data(labelled)}
        yield f"TFDataSet, {case}, with labels", contend(field)
    lhotse = contender("torch_peers.lhotse_lookups", peers, cuts=_cuts(inputs, peers, inputs.speech()))
    yield "Records[uid], mel", contend({"look-up": contender("ours.lookups", records=stores["mel"]), "Lhotse": lhotse})


def cold(inputs, peers):
    for case, records in _spectrograms(inputs).items():
        field = {"train": contender("ours.dataset", job="TFDataSet", records=records, cold=True)}
        field["tuned tf.data"] = tuned_tf_data(records, cold=True)
        yield f"TFDataSet, {case}, cold cache", contend(field)


def classic(inputs, peers):
    """Alone and last, because its buffers push everything else out of memory."""
    for case, records in reversed(_spectrograms(inputs).items()):
        rows = CLASSIC_SHUFFLES["examples"] + CLASSIC_SHUFFLES["batches"] * HParams.load(records).batch_size
        if (needed := rows * mean_record_bytes(records)) > 0.8 * psutil.virtual_memory().available:
            print(f"Skipping classic tf.data on {case}: its buffers need {needed / 1e9:.0f} GB of memory.")
            continue
        pipeline = contender("tensorflow_peers.streaming", records=records, classic=CLASSIC_SHUFFLES)
        yield f"TFDataSet, {case}", contend({"classic tf.data": pipeline})


def jobs(inputs, peers):
    speech, emodb, fsdd = inputs.speech(), inputs.corpora / "emodb", inputs.corpora / "fsdd"
    speakers, songs = inputs.speakers(), inputs.songs()

    def loader(name, **arguments):
        variants = [contender(f"torch_peers.{name}", peers, workers=workers, **arguments) for workers in (0, 2)]
        return {"HDF5 loader" if name == "separation" else "soundfile loader": variants}

    wavenet = inputs.records("wavenet", speech, "wavenet")
    generator = partial(contender, "torch_peers.wavenet", peers, corpus=speech, batch_size=16)
    for case, one_hot in [("one-hot", True), ("codes", False)]:
        peer = {"classic generator": [generator(one_hot=one_hot, threads=threads) for threads in (0, 2)]}
        peer |= loader("wavenet_from_files", corpus=speech, batch_size=16, one_hot=one_hot)
        yield f"WaveNet, {case}", contend(_ours("WaveNetDataSet", wavenet, {"one_hot": one_hot}) | peer)
    sentences = inputs.records("emodb", emodb, "emotion")
    clips = inputs.records("fsdd", fsdd, "emotion", sample_rate=8000, label_chars=(0, 1))
    for case, records, corpus, size in [
        ("sentences", sentences, emodb, 32),
        ("sub-second clips, batch 8", clips, fsdd, 8),
        ("sub-second clips, batch 256", clips, fsdd, 256),
    ]:
        ours = _ours("EmotionDataSet", records, {"batch_size": size}, VIEWS if size == 32 else VIEWS[:2])
        yield f"Emotion, {case}", contend(ours | loader("emotion", corpus=corpus, batch_size=size))
    ours = _ours("SpeakerDataSet", inputs.records("speaker", speakers, "speaker"))
    yield "Speaker", contend(ours | loader("speaker", corpus=speakers, batch_size=128))
    ours = _ours("SeparationDataSet", inputs.records("separation", songs / "wav", "separation"))
    yield "Separation", contend(ours | loader("separation", corpus=songs, batch_size=16))
    vocoder = inputs.records("hifigan", speech, "hifigan")
    peer = loader("vocoder", corpus=speech, mels=inputs.mels_as_npy(vocoder), batch_size=16)
    yield "Vocoder", contend(_ours("VocoderDataSet", vocoder) | peer)


def conversion(inputs, peers):
    out = inputs.work / "out"
    clear = partial(shutil.rmtree, out, ignore_errors=True)
    speech, fsdd = inputs.speech(), inputs.corpora / "fsdd"

    def field(corpus, *flags, **rivals):
        ours = [*TFAUDIO, "convert", f"--corpus={corpus}", f"--out={out}", *flags]
        return time_commands({"tfaudio": ours, **rivals}, clear)

    recipe = [sys.executable, "-m", "benchmarks.librosa_convert", speech, out]
    yield "convert, mel + linear", field(speech, **{"librosa pool": recipe})
    # Lhotse resamples slowly without torchaudio, so here both keep the corpus's rate, with the same frames and FFT.
    for case, corpus, rate, n_fft in [
        ("mel, not resampled", speech, 22050, 2048),
        ("mel, sub-second clips", fsdd, 8000, 512),
    ]:
        frames = [
            f"--sample_rate={rate}",
            f"--n_fft={n_fft}",
            f"--win_length={rate // 20}",
            f"--hop_length={rate // 80}",
        ]
        lhotse = [peers, "-m", "benchmarks.lhotse_convert", corpus, out]
        yield f"convert, {case}", field(corpus, "--store=mel", *frames, Lhotse=lhotse)
    clear()


def containers(inputs, peers):
    """Storing the waveform at the corpus's own rate computes least, so reading the container shows most there."""
    out = inputs.work / "out"
    clear = partial(shutil.rmtree, out, ignore_errors=True)
    sentences, digits = inputs.packed_sentences(), inputs.packed_digits()
    for case, corpora, flags in [
        ("4 hours of sentences, mel", sentences, ["--hparams=whisper"]),
        ("4 hours of sentences, waveform", sentences, ["--hparams=emotion", "--sample_rate=22050"]),
        ("9,000 sub-second clips, mel", digits, ["--hparams=whisper"]),
    ]:
        command = [*TFAUDIO, "convert", f"--out={out}", *flags]
        yield case, time_commands({form: [*command, f"--corpus={corpus}"] for form, corpus in corpora.items()}, clear)
    clear()


def commands(inputs, peers):
    mel, out, table = _spectrograms(inputs)["mel"], inputs.work / "out", inputs.work / "embeddings.npz"
    uids = Records(mel).uids
    np.savez(table, uid=uids, embedding=np.ones((len(uids), 256), np.float32))
    long = inputs.work / "three hours" / "recording.wav"
    long.parent.mkdir(exist_ok=True)
    song = soundfile.read(next(inputs.songs().rglob("*.wav")), dtype="int16")[0]
    with soundfile.SoundFile(long, "w", 44100, 2) as file:
        for _ in range(3 * 3600 * 44100 // len(song)):
            file.write(song)

    def fresh_copy():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(mel, out)

    for case, arguments in {
        "--help": ["--help"],
        "describe, 13,100 records": ["describe", inputs.ljspeech_sized()],
        "describe --html, 13,100 records": ["describe", inputs.ljspeech_sized(), f"--html={out}/page.html"],
        "verify, 4 hours of mel": ["verify", out],
        "reindex, 4 hours of mel": ["reindex", out],
        "add-fields, 4 hours of mel": ["add-fields", out, f"--table={table}"],
        "convert, one 3-hour recording": [
            "convert",
            f"--corpus={long.parent}",
            f"--out={out}/new",
            "--store=mel,waveform",
        ],
        "demo": ["demo"],
    }.items():
        yield case, time_commands({"tfaudio": [*TFAUDIO, *arguments]}, fresh_copy, runs=1 if "3-hour" in case else 3)
    shutil.rmtree(long.parent)


def scale(inputs, peers):
    speaker = {"batch_size": 128, "min_chunk_seconds": 2, "num_egs_per_class": 4}
    for count in (10**6, 10**7):
        for job, settings in [("TFDataSet", {}), ("SpeakerDataSet", speaker)]:
            opening = contender("ours.scale", job=job, records=inputs.many(count), settings=settings)
            yield f"{job}, {count:,} records", contend({"scale": opening})


def gil(inputs, peers):
    cases = [(f"TFDataSet, {case}", "TFDataSet", records) for case, records in _spectrograms(inputs).items()]
    cases.append(("Speaker", "SpeakerDataSet", inputs.records("speaker", inputs.speakers(), "speaker")))
    cases.append(
        ("Separation", "SeparationDataSet", inputs.records("separation", inputs.songs() / "wav", "separation"))
    )
    cases.append(("WaveNet, one-hot", "WaveNetDataSet", inputs.records("wavenet", inputs.speech(), "wavenet")))
    cases.append(("Vocoder", "VocoderDataSet", inputs.records("hifigan", inputs.speech(), "hifigan")))
    for case, job, records, settings in [*((*case, {}) for case in cases), *gil_cases(inputs)]:
        share = gil_share(inputs.work / "profile.txt", job=job, records=records, settings=settings)
        yield case, {"GIL": {"share": share}}


def s3(inputs, peers):
    if not shutil.which("weed"):
        print("Skipping S3: SeaweedFS's `weed` is not on the PATH.")
        return
    both = contend({"S3": contender("object_storage.reading", records=_spectrograms(inputs)["mel"])})["S3"]
    yield "TFDataSet, mel, S3 with 20 ms delay", {"train": {"rate": both["rate"]}, "cat_ranges": {"rate": both["raw"]}}


SUITES = {
    suite.__name__: suite
    for suite in (
        *(tts, jobs, asr, fastspeech, augmented, results, serving, streaming, streaming_graph, executors, gil, s3),
        *(
            scale,
            subsets,
            conversion,
            prosody,
            pitch_accuracy,
            appending,
            containers,
            commands,
            long_recording,
            cold,
            classic,
        ),
    )
}
