"""FastSpeech 2's usual preprocessing, in a process pool, as a whole command: CORPUS TEXTGRIDS OUT.

librosa makes the mel and the energy, WORLD's DIO and StoneMask the pitch, and each worker saves its own arrays.
"""

import importlib.metadata
import multiprocessing
import os
import sys
import types
from functools import cache, partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
# pyworld 0.3.5 asks pkg_resources for its own version, and setuptools no longer has that module.
sys.modules["pkg_resources"] = types.SimpleNamespace(get_distribution=importlib.metadata.distribution)

import librosa  # noqa: E402
import numpy as np  # noqa: E402
import pyworld  # noqa: E402
import soundfile  # noqa: E402
from praatio import textgrid  # noqa: E402

RATE, N_FFT, HOP = 22050, 1024, 256


@cache
def mel_filters():
    return librosa.filters.mel(sr=RATE, n_fft=N_FFT, n_mels=80, fmax=8000)


def world_pitch(audio):
    audio = audio.astype(np.float64)
    pitch, times = pyworld.dio(audio, RATE, frame_period=1000 * HOP / RATE)
    return pyworld.stonemask(audio, pitch, times, RATE).astype(np.float32)


def save_features(corpus, grids, out, uid):
    audio = soundfile.read(corpus / "wavs" / f"{uid}.wav", dtype="float32")[0]
    audio *= 0.95 / np.abs(audio).max()
    padded = np.pad(audio, (N_FFT - HOP) // 2, "reflect")
    magnitudes = np.abs(librosa.stft(padded, n_fft=N_FFT, hop_length=HOP, center=False))
    frames = magnitudes.shape[1]
    phones = textgrid.openTextgrid(str(grids / f"{uid}.TextGrid"), includeEmptyIntervals=True).getTier("phones").entries
    ends = [*(round(phone.end * RATE / HOP) for phone in phones[:-1]), frames]
    arrays = {
        "mel": np.log(np.maximum(mel_filters() @ magnitudes, 1e-5)).T,
        "pitch": world_pitch(audio)[:frames],
        "energy": np.linalg.norm(magnitudes, axis=0),
        "durations": np.diff(ends, prepend=0).astype(np.int32),
    }
    for name, values in arrays.items():
        np.save(out / f"{uid}-{name}", values)
    return f"{uid}|{' '.join(phone.label or 'sil' for phone in phones)}\n"


def main(corpus, grids, out):
    uids = [row.split("|")[0] for row in (corpus / "metadata.csv").read_text("utf-8").splitlines()]
    out.mkdir()
    save = partial(save_features, corpus, grids, out)
    first = save(uids[0])  # The workers then inherit librosa, and don't each import it.
    with multiprocessing.get_context("fork").Pool() as pool:
        (out / "phones.txt").write_text("".join([first, *pool.map(save, uids[1:], chunksize=4)]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
