"""One recording of an hour, cut into segments by a table, beside a pool that uses librosa."""

import shutil
import sys
from fractions import Fraction
from functools import partial

import av
import numpy as np
import soundfile
import soxr

from benchmarks.running import TFAUDIO, time_commands

RATE = 24000  # Opus has no 22,050 Hz.
HOUR, REPEATS = 3600, 30
SEGMENT_SECONDS = 6
ENDINGS = {"WAV": "wav", "FLAC": "flac", "MP3": "mp3", "Opus": "opus", "M4A": "m4a"}
_CODECS = {"mp3": "libmp3lame", "opus": "libopus", "m4a": "aac"}


def long_recording(inputs, peers):
    out = inputs.work / "out"
    clear = partial(shutil.rmtree, out, ignore_errors=True)
    for name, ending in ENDINGS.items():
        table = inputs._once(f"one hour as {name}", partial(_make_corpus, inputs, ending)) / "segments.csv"
        ours = [*TFAUDIO, "convert", f"--corpus={table}", f"--out={out}", "--store=mel"]
        commands = {
            "tfaudio": ours,
            "tfaudio, one worker": [*ours, "--workers=1"],
            "librosa pool": [sys.executable, "-m", "benchmarks.librosa_segments", table, out],
        }
        yield f"convert, one hour of {name} in segments", time_commands(commands, clear, runs=1)
    clear()


def _make_corpus(inputs, ending, folder):
    """Two minutes of speech, over and over."""
    speech = soxr.resample(inputs._all_speech()[: 22050 * HOUR // REPEATS], 22050, RATE)
    file = folder / f"talk.{ending}"
    if ending in _CODECS:
        _write_lossy(file, speech, _CODECS[ending])
    else:
        soundfile.write(file, np.tile(speech, REPEATS), RATE)
    starts = range(0, HOUR - SEGMENT_SECONDS, SEGMENT_SECONDS)
    rows = (f"talk{start:04d},{file.name},{start},{start + SEGMENT_SECONDS}\n" for start in starts)
    (folder / "segments.csv").write_text("uid,audio,start,end\n" + "".join(rows))


def _write_lossy(file, speech, codec):
    """Encodes the speech once, and repeats its packets."""
    with av.open(str(file), "w") as container:
        stream = container.add_stream(codec, RATE, layout="mono", bit_rate=64000)
        packets = []
        for start in range(0, len(speech), RATE):
            frame = av.AudioFrame.from_ndarray(speech[None, start : start + RATE], "s16", "mono")
            frame.rate, frame.pts = RATE, start
            packets += stream.encode(frame)
        size = stream.codec_context.frame_size
        for number in range(HOUR * RATE // size):
            packet = av.Packet(bytes(packets[number % len(packets)]))
            packet.stream, packet.time_base, packet.duration = stream, Fraction(1, RATE), size
            packet.pts = packet.dts = packets[0].pts + number * size
            container.mux(packet)
