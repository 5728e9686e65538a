"""Conversion with pitch, energy and alignments beside the usual script, and the default pitch beside pYIN."""

import itertools
import shutil
import sys
from functools import partial

import librosa
import numpy as np
import soundfile
import soxr

from benchmarks import measuring
from benchmarks.running import TFAUDIO, contend, contender, time_commands
from tests.textgrids import random_phones, write_textgrid
from tfaudio_input import HParams
from tfaudio_input.features import spectrograms

RATE = 22050
PITCH = HParams.load("fastspeech", framing="centered", store=["pitch"])  # Centred, as pYIN's frames are.
# None of these clips had a part in choosing the voicing thresholds.
HELD_OUT = {
    "LJSpeech": ("ljspeech/wavs/*.wav", [slice(11, None, 6)]),
    "EmoDB": ("emodb/wav/*.wav", [slice(5, None, 11)]),
    "LibriSpeech": ("librispeech/*/*/*/*.flac", [slice(first, None, 10) for first in (3, 5, 8)]),
}
MAX_CLIP_SECONDS = 7


def prosody(inputs, peers):
    corpus, out = _aligned_hour(inputs), inputs.work / "out"
    grids, clear = corpus / "TextGrid", partial(shutil.rmtree, out, ignore_errors=True)
    flags = [f"--corpus={corpus / 'speech'}", f"--alignments={grids}", f"--out={out}", "--hparams=fastspeech"]
    script = [sys.executable, "-m", "benchmarks.fastspeech_convert", corpus / "speech", grids, out]
    commands = {"tfaudio": [*TFAUDIO, "convert", *flags], "librosa and WORLD pool": script}
    yield "convert, 1 hour of mel, pitch, energy and durations", time_commands(commands, clear, runs=2)
    clear()
    command = partial(contender, "prosody.tracking", folder=inputs.corpora / "ljspeech" / "wavs")
    yield "pitch, seconds of audio", contend({name: command(tracker=name) for name in TRACKERS})


def pitch_accuracy(inputs, peers):
    """Shares of frames, with pYIN taken for the truth."""
    for corpus, (pattern, slices) in HELD_OUT.items():
        files = sorted(inputs.corpora.glob(pattern))
        clips = [_clip(file, MAX_CLIP_SECONDS) for chosen in slices for file in files[chosen]]
        tracks = {name: np.concatenate([track(clip) for clip in clips]) for name, track in TRACKERS.items()}
        truth = tracks.pop("librosa.pyin")
        yield corpus, {name: _agreement(pitch, truth) for name, pitch in tracks.items()}


def _agreement(pitch, truth):
    both = (pitch > 0) & (truth > 0)
    return {
        "found": float(both.sum() / (truth > 0).sum()),
        "within_semitone": float(np.mean(np.abs(np.log2(pitch[both] / truth[both])) <= 1 / 12)),
        "falsely_voiced": float(np.mean(pitch[truth == 0] > 0)),
    }


def _aligned_hour(inputs):
    """A quarter of the four hours of speech, with synthetic TextGrids of as many phones as real ones have."""
    speech = inputs.speech()

    def make(folder):
        rows = (speech / "metadata.csv").read_text("utf-8").splitlines()[::4]
        (folder / "speech" / "wavs").mkdir(parents=True)
        (folder / "speech" / "metadata.csv").write_text("\n".join(rows) + "\n", "utf-8")
        for seed, uid in enumerate(row.split("|")[0] for row in rows):
            (wav := folder / "speech" / "wavs" / f"{uid}.wav").hardlink_to(speech / "wavs" / f"{uid}.wav")
            write_textgrid(folder / "TextGrid" / f"{uid}.TextGrid", random_phones(soundfile.info(wav).duration, seed))

    return inputs._once("aligned hour", make)


def _clip(file, seconds):
    samples, rate = soundfile.read(file, dtype="float32")
    return soxr.resample(samples, rate, RATE)[: seconds * RATE]


def _pyin(samples):
    return librosa.pyin(samples, fmin=65, fmax=800, sr=RATE, frame_length=1024, hop_length=256, fill_na=0)[0]


def _world(samples):
    from benchmarks.fastspeech_convert import world_pitch

    return librosa.util.fix_length(world_pitch(samples), size=1 + len(samples) // 256)


TRACKERS = {"ours": lambda clip: spectrograms(clip, PITCH)["pitch"], "librosa.pyin": _pyin, "DIO + StoneMask": _world}


def tracking(tracker, folder):
    """Seconds of audio a second on one core, in clips of three seconds."""
    clips = [_clip(file, 3) for file in librosa.util.find_files(folder, limit=16)]
    TRACKERS[tracker](clips[0])
    return measuring.measure(lambda: map(TRACKERS[tracker], itertools.cycle(clips)), lambda f0: len(f0) * 256 / RATE)


if __name__ == "__main__":
    measuring.serve({"tracking": tracking})
