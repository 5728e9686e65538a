"""Recognition batches in torch's DataLoader, by hand. Texts are tokenised once, beforehand."""

import csv
import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader

from benchmarks import measuring
from benchmarks.augmented import loader, recipe
from benchmarks.torch_peers import Endless

WHISPER_FRAMES = 3000
HANN = np.hanning(recipe.WINDOW + 1)[:-1].astype(np.float32)


def read_table(table):
    """Each clip's text, by its path."""
    with Path(table).open(newline="") as file:
        return {row["path"]: row["text"] for row in csv.DictReader(file)}


def whisper_mel(samples, filters, out):
    """Unlike Whisper's own code, it transforms only the frames that hold audio."""
    frames = min(len(samples) // recipe.HOP + 3, WHISPER_FRAMES)
    padded = np.pad(np.pad(samples, (0, frames * recipe.HOP - len(samples))), recipe.WINDOW // 2, "reflect")
    windows, mel = sliding_window_view(padded, recipe.WINDOW)[:: recipe.HOP][:frames], out[:frames]
    for first in range(0, frames, loader.BLOCK_FRAMES):
        block = slice(first, first + loader.BLOCK_FRAMES)
        np.matmul(np.abs(fft.rfft(windows[block] * HANN)) ** 2, filters, out=mel[block])
    np.log10(np.maximum(mel, 1e-10, out=mel), out=mel)
    out[frames:] = floor = max(mel.max() - 8, -10) / 4 + 1
    np.maximum(mel / 4 + 1, floor, out=mel)


def row_filler(features, reference, first_clip):
    """A function that writes a clip's features to a row, once it has given the right values for one."""
    if features == "fbank":
        recipe.check_fbank(loader.fbank, reference)

        def fill(clip, row):
            mel = loader.fbank(loader.read(clip, clip.samples))
            row[: len(mel)], row[len(mel) :] = mel, np.log(recipe.FLOOR)

        return fill

    def load(clip, row):
        row[:] = np.load(f"{reference}/{Path(clip.path).stem}.npy")

    def compute(clip, row):
        whisper_mel(loader.read(clip, clip.samples), filters, row)

    filters = np.ascontiguousarray(np.load(f"{reference}/filters.npy"))
    loaded, computed = np.empty((2, WHISPER_FRAMES, recipe.BINS), np.float32)
    load(first_clip, loaded)
    compute(first_clip, computed)
    np.testing.assert_allclose(computed, loaded, rtol=0, atol=1e-3)
    return load if features == "stored" else compute


def in_threads(make_batch, threads):
    pool = ThreadPoolExecutor(threads)
    ahead = deque(pool.submit(make_batch) for _ in range(threads))
    while True:
        ahead.append(pool.submit(make_batch))
        yield ahead.popleft().result()


def batches(table, audio, features, reference, workers=0, threads=0):
    threadpool_limits(1)  # The workers have the cores.
    texts = read_table(table)
    ids = {path: np.frombuffer(text.lower().encode(), np.uint8) for path, text in texts.items()}
    clips = [recipe.Clip(path, soundfile.info(path).frames, 0) for path in texts]
    fill, buckets = row_filler(features, reference, clips[0]), {}
    for clip in clips:
        buckets.setdefault(np.searchsorted(recipe.BUCKET_FRAMES, clip.samples // recipe.HOP), []).append(clip)
    groups, sizes = list(buckets.values()), list(map(len, buckets.values()))

    def make_batch():
        chosen = random.sample(random.choices(groups, sizes)[0], recipe.WHOLE_BATCH)
        samples = np.array([clip.samples for clip in chosen], np.int32)
        lengths = recipe.count_frames(samples) if features == "fbank" else samples // recipe.HOP
        token_lengths = np.array([len(ids[clip.path]) for clip in chosen], np.int32)
        mels = np.empty(
            (len(chosen), lengths.max() if features == "fbank" else WHISPER_FRAMES, recipe.BINS), np.float32
        )
        tokens = np.zeros((len(chosen), token_lengths.max()), np.int32)
        for row, clip in enumerate(chosen):
            fill(clip, mels[row])
            tokens[row, : token_lengths[row]] = ids[clip.path]
        return {"features": mels, "lengths": lengths, "tokens": tokens, "token_lengths": token_lengths}

    if threads:  # They spare the copy between processes.
        return recipe.measure(lambda: in_threads(make_batch, threads), crops=False)
    return recipe.measure(lambda: iter(DataLoader(Endless(make_batch), None, num_workers=workers)), crops=False)


if __name__ == "__main__":
    measuring.serve(globals())
