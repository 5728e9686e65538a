"""Loaders of .npy files at their best: every file is mapped once, and batches are written into reused memory."""

import itertools
import random
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from benchmarks import measuring

BUFFERS = 6  # More than are ever in use at once.


def _mapped(folder):
    """Plain arrays, which slice faster than NumPy's memmap class."""
    return {path.stem: np.asarray(np.load(path, mmap_mode="c")) for path in sorted(Path(folder).glob("*.npy"))}


def _measure(fill, shapes, threads):
    """`fill` writes one batch into float32 arrays of the given shapes."""
    torch.set_num_threads(1)
    buffers = itertools.cycle([[np.empty(shape, np.float32) for shape in shapes] for _ in range(BUFFERS)])

    def in_threads():
        pool = ThreadPoolExecutor(threads)
        ahead = deque(pool.submit(fill, *next(buffers)) for _ in range(threads))
        while True:
            ahead.append(pool.submit(fill, *next(buffers)))
            yield ahead.popleft().result()

    def start():
        return in_threads() if threads > 1 else (fill(*arrays) for arrays in buffers)

    return measuring.measure(start, lambda _: shapes[0][0])


def chunks(folder, batch_size, threads, frames=100):
    """A speaker, one of their clips, and a chunk of it. torch widens float16 several times as fast as NumPy."""
    by_speaker = defaultdict(list)
    for name, array in _mapped(folder).items():
        if array.shape[-2] >= frames:
            by_speaker[name.split("-")[0]].append(array)
    speakers = list(by_speaker.values())

    def fill(batch):
        labels = random.choices(range(len(speakers)), k=batch_size)
        for row, label in zip(batch, labels, strict=True):
            clip = random.choice(speakers[label])
            first = random.randint(0, clip.shape[-2] - frames)
            chunk = clip[..., first : first + frames, :]
            if chunk.dtype == np.float16:
                torch.from_numpy(row).copy_(torch.from_numpy(chunk))
            else:
                row[...] = chunk
        return batch, np.array(labels, np.int32)

    return _measure(fill, [(batch_size, *array.shape[:-2], frames, array.shape[-1])], threads)


def vocoder(mel_targets, pitch, waveform, threads, batch_size=16, frames=32, hop=256):
    clips = list(zip(*(_mapped(folder).values() for folder in (mel_targets, pitch, waveform)), strict=True))

    def fill(mels, pitches, audio):
        for row, (mel, f0, samples) in enumerate(random.sample(clips, batch_size)):
            first = random.randint(0, len(samples) // hop - frames)
            mels[row], pitches[row] = mel[first : first + frames], f0[first : first + frames]
            audio[row] = samples[first * hop : (first + frames) * hop]
        return mels, pitches, audio

    return _measure(fill, [(batch_size, frames, 80), (batch_size, frames), (batch_size, frames * hop)], threads)


if __name__ == "__main__":
    measuring.serve(globals())
