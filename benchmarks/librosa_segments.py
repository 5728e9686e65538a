"""The mels of one recording's segments with librosa in a process pool, as a whole command: TABLE OUT.

Each worker seeks to its segments and saves them as .npy files. libsndfile can't read M4A, so that is decoded first.
"""

import csv
import multiprocessing
import os
import sys
from functools import cache, partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import soundfile
import soxr

from benchmarks.librosa_features import MEL_FILTERS, RATE, magnitudes, normalised

_decoded = {}  # The workers inherit it.


def decode(path):
    import av

    with av.open(str(path)) as container:
        stream = container.streams.audio[0]
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(stream)])
        return samples, stream.codec_context.sample_rate


@cache
def opened(path, process):
    return soundfile.SoundFile(path)


def read(path, start, end):
    if path in _decoded:
        samples, rate = _decoded[path]
        return samples[round(start * rate) : round(end * rate)], rate
    file = opened(path, os.getpid())
    if file.tell() != round(start * file.samplerate):
        file.seek(round(start * file.samplerate))
    return file.read(round((end - start) * file.samplerate), "float32"), file.samplerate


def save_mel(folder, out, row):
    samples, rate = read(folder / row["audio"], float(row["start"]), float(row["end"]))
    np.save(out / row["uid"], normalised(MEL_FILTERS @ magnitudes(soxr.resample(samples, rate, RATE))))


def main(table, out):
    rows = list(csv.DictReader(table.read_text().splitlines()))
    if (path := table.parent / rows[0]["audio"]).suffix == ".m4a":
        _decoded[path] = decode(path)
    out.mkdir()
    save = partial(save_mel, table.parent, out)
    save(rows[0])  # The workers then inherit librosa, and don't each import it.
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.map(save, rows[1:])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
