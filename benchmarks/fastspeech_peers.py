"""FastSpeech batches from .npy files, in torch's DataLoader. Every value was computed beforehand."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage, stats
from torch.utils.data import DataLoader

from benchmarks import measuring

MEL, PER_PHONE = "mel_targets", ("inputs", "durations", "pitch", "energy")
HEADER_BYTES = 128
FRAME_GRID, PHONE_GRID = 100, 20  # The sizes at which an interpolated prior is exact.


@cache
def exact_prior(frames, phones):
    t = np.arange(1, frames + 1)[:, None]
    return stats.betabinom.pmf(np.arange(phones), phones - 1, t, frames + 1 - t).astype(np.float32)


def nearest_exact_prior(frames, phones):
    return exact_prior(max(round(frames / FRAME_GRID), 1) * FRAME_GRID, max(round(phones / PHONE_GRID), 1) * PHONE_GRID)


def interpolated_prior(frames, phones):
    """As in NeMo: the prior of a nearby size, stretched."""
    prior = nearest_exact_prior(frames, phones)
    return ndimage.zoom(prior, (frames / len(prior), phones / prior.shape[1]), order=1)


def padded(arrays):
    batch = np.zeros((len(arrays), *map(max, zip(*(array.shape for array in arrays), strict=True))), arrays[0].dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return batch


class Batches(torch.utils.data.Dataset):
    """The usual script: `np.load` of each file, and then padding. An item is a batch."""

    def __init__(self, folder, guides, interpolates):
        self.folder, self.guides, self.interpolates = folder, guides, interpolates
        self.uids = sorted(path.name.split("-")[0] for path in Path(folder).glob(f"*-{MEL}.npy"))
        self.small = {key: [np.load(self.path(row, key)) for row in range(len(self.uids))] for key in PER_PHONE}
        self.frames = np.array([durations.sum() for durations in self.small["durations"]], np.int32)
        self.phones = np.array([len(ids) for ids in self.small["inputs"]], np.int32)
        for sizes in zip(self.frames, self.phones, strict=True) if interpolates else ():
            nearest_exact_prior(*sizes)

    def path(self, row, key):
        return f"{self.folder}/{self.uids[row]}-{key}.npy"

    def __getitem__(self, rows):
        frames = self.frames[rows]
        batch = {key: self.read(key, rows) for key in (MEL, *PER_PHONE, *self.guides)}
        mask = (np.arange(frames.max()) < frames[:, None]).astype(np.float32)
        return batch | {"spec_lengths": frames, "input_lengths": self.phones[rows], "spec_mask": mask}

    def read(self, key, rows):
        if key == "inputs":  # It comes from the list of utterances.
            return padded([self.small[key][row] for row in rows])
        if key in self.guides and self.interpolates:
            return padded([interpolated_prior(self.frames[row], self.phones[row]) for row in rows])
        return padded([np.load(self.path(row, key)) for row in rows])


class TunedBatches(Batches):
    """It holds the small arrays in memory, parses no header, and reads each mel straight into its row."""

    def read(self, key, rows):
        if key in PER_PHONE:
            return padded([self.small[key][row] for row in rows])
        frames = self.frames[rows]
        batch = np.zeros((len(rows), frames.max(), 80 if key == MEL else self.phones[rows].max()), np.float32)
        for target, row, count in zip(batch, rows, frames, strict=True):
            with open(self.path(row, key), "rb", buffering=0) as file:  # noqa: PTH123 (a Path takes time to make)
                file.seek(HEADER_BYTES)
                if key == MEL:
                    file.readinto(target[:count])
                else:
                    target[:count, : self.phones[row]] = np.frombuffer(file.read(), np.float32).reshape(count, -1)
        return batch


def bucketed(frames, batch_size):
    """Endless batches of like length, with about as much padding as ours."""
    rng = np.random.default_rng(0)
    while True:
        order = np.argsort(frames + rng.uniform(0, 0.05 * frames.mean(), len(frames)))
        yield from rng.permutation(order[len(order) % batch_size :].reshape(-1, batch_size)).tolist()


def loader(folder, batch_size, workers, window_seconds, guides, tuned=False, interpolates=False):
    torch.set_num_threads(1)
    data = (TunedBatches if tuned else Batches)(folder, guides, interpolates)
    if tuned:
        rows = list(range(batch_size))
        np.testing.assert_equal(data[rows], Batches(folder, guides, False)[rows])

    def start():
        return iter(DataLoader(data, None, sampler=bucketed(data.frames, batch_size), num_workers=workers))

    return measuring.measure(start, lambda _: batch_size, window_seconds=window_seconds)


if __name__ == "__main__":
    measuring.serve(globals())
