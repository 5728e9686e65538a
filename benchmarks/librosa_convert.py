"""The usual librosa recipe with TFRecordWriter in a process pool, as a whole command: CORPUS OUT.

Each worker writes its own shard, so no features cross between processes.
"""

import multiprocessing
import os
import sys
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import librosa
import numpy as np
import tensorflow as tf

from benchmarks.librosa_features import MEL_FILTERS, RATE, magnitudes, normalised


def write_shard(corpus, path, rows):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for uid, _, text in (row.split("|") for row in rows):
            spectrum = magnitudes(librosa.load(corpus / "wavs" / f"{uid}.wav", sr=RATE)[0])
            values = {"uid": uid.encode(), "inputs": np.array(list(text.lower().encode()), np.int32).tobytes()}
            values["mel_targets"] = normalised(MEL_FILTERS @ spectrum).tobytes()
            values["linear_targets"] = normalised(spectrum).tobytes()
            example = tf.train.Example()
            for name, value in values.items():
                example.features.feature[name].bytes_list.value.append(value)
            example.features.feature["spec_lengths"].int64_list.value.append(spectrum.shape[1])
            writer.write(example.SerializeToString())


def main(corpus, out):
    rows = (corpus / "metadata.csv").read_text("utf-8").splitlines()
    out.mkdir()
    write_shard(corpus, out / "first.tfr", [rows.pop(0)])  # The workers then inherit librosa, and don't each import it.
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.starmap(write_shard, [(corpus, out / f"{n}.tfr", rows[n::32]) for n in range(32)], chunksize=1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
