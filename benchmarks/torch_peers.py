"""Lhotse, and the loaders that people write by hand. They run in a virtualenv of their own."""

import itertools
import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import lhotse
import numpy as np
import soundfile
import torch
from torch.utils.data import DataLoader

from benchmarks import measuring

IDENTITY = np.eye(256, dtype=np.uint8)


class Endless(torch.utils.data.IterableDataset):
    def __init__(self, make_batch):
        self.make_batch = make_batch

    def __iter__(self):
        while True:
            yield self.make_batch()


def measure_loader(make_batch, batch_size, workers):
    return measuring.measure(
        lambda: iter(DataLoader(Endless(make_batch), None, num_workers=workers)), lambda _: batch_size
    )


def _mu_law(samples):
    return np.rint(127.5 * (np.sign(samples) * np.log1p(255 * abs(samples)) / np.log(256) + 1)).astype(np.uint8)


def _as_served(codes, one_hot):
    return IDENTITY.take(codes, axis=0) if one_hot else codes.astype(np.int32)


def wavenet(corpus, batch_size, one_hot, threads, length=1152, stride=128):
    """The classic generator, on codes that are already in memory. Like ours, it gives uint8 one-hots or int32 codes."""
    samples = np.concatenate([soundfile.read(path)[0] for path in sorted(Path(corpus).rglob("*.wav"))[:200]])
    codes = _mu_law(samples)
    starts = range(0, len(codes) - length - 1, stride)

    def make_batch():
        chosen = random.sample(starts, batch_size)
        pair = [np.stack([codes[at + shift :][:length] for at in chosen]) for shift in (0, 1)]
        return [_as_served(part, one_hot) for part in pair]

    def start():
        while not threads:
            yield make_batch()
        pool = ThreadPoolExecutor(threads)
        ahead = deque(pool.submit(make_batch) for _ in range(threads))
        while True:
            ahead.append(pool.submit(make_batch))
            yield ahead.popleft().result()

    return measuring.measure(start, lambda _: batch_size)


def wavenet_from_files(corpus, batch_size, one_hot, workers, length=1152):
    """For a corpus that isn't in memory: it seeks to each fragment, and looks its samples' codes up."""
    files = _long_files(corpus, length + 1)
    table = _mu_law(np.arange(1 << 16, dtype=np.uint16).view(np.int16) / 32768)

    def make_batch():
        samples = np.empty((batch_size, length + 1), np.int16)
        for row, (path, frames) in zip(samples, random.choices(files, k=batch_size), strict=True):
            soundfile.read(path, start=random.randint(0, frames - length - 1), out=row)
        codes = table.take(samples.view(np.uint16))
        return _as_served(codes[:, :-1], one_hot), _as_served(codes[:, 1:], one_hot)

    return measure_loader(make_batch, batch_size, workers)


def emotion(corpus, batch_size, workers):
    files = sorted(map(str, Path(corpus).rglob("*.wav")))

    def make_batch():
        clips = [
            torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in random.sample(files, batch_size)
        ]
        return torch.nn.utils.rnn.pad_sequence(clips, batch_first=True), torch.tensor([len(clip) for clip in clips])

    return measure_loader(make_batch, batch_size, workers)


def _long_files(corpus, samples):
    lengths = ((str(path), soundfile.info(path).frames) for path in sorted(Path(corpus).rglob("*.wav")))
    return [(path, length) for path, length in lengths if length >= samples]


def speaker(corpus, batch_size, workers, chunk=64_000):
    """It seeks, so it too reads only the chunk."""
    files = _long_files(corpus, chunk)

    def make_batch():
        batch = np.empty((batch_size, chunk), np.float32)
        for row, (path, length) in zip(batch, random.choices(files, k=batch_size), strict=True):
            soundfile.read(path, start=random.randint(0, length - chunk), out=row)
        return batch

    return measure_loader(make_batch, batch_size, workers)


def vocoder(corpus, mels, batch_size, workers, frames=32, hop=256):
    """It seeks in both files. The headers of the .npy files are read once."""
    files = _long_files(corpus, frames * hop)
    mel_files = {path: f"{mels}/{Path(path).stem}.npy" for path, _ in files}
    header_bytes = {path: np.load(file, mmap_mode="r").offset for path, file in mel_files.items()}

    def make_batch():
        mel, audio = np.empty((batch_size, frames, 80), np.float32), np.empty((batch_size, frames * hop), np.float32)
        for row, (path, length) in enumerate(random.sample(files, batch_size)):
            first = random.randint(0, length // hop - frames)
            with Path(mel_files[path]).open("rb", buffering=0) as file:
                file.seek(header_bytes[path] + first * mel[row, 0].nbytes)
                file.readinto(mel[row])
            soundfile.read(path, start=first * hop, out=audio[row])
        return mel, audio

    return measure_loader(make_batch, batch_size, workers)


def separation(corpus, batch_size, workers, length=132_300):
    """Two segments per source from HDF5 files that stay open, summed in float32."""
    songs = [{stem: file[stem] for stem in file} for file in map(h5py.File, sorted(Path(corpus).glob("*.h5")))]
    sources = [["vocals"], ["drums", "bass", "other"]]

    def make_batch():
        batch = [np.zeros((batch_size, length, 2), np.float32) for _ in sources]
        for source, stems in zip(batch, sources, strict=True):
            for row, _ in itertools.product(source, range(2)):
                song = random.choice(songs)
                at = random.randrange(0, len(song["vocals"]) - length, 4410)
                for stem in stems:
                    row += song[stem][at : at + length]
            source /= 32768
        return *batch, batch[0] + batch[1]

    return measure_loader(make_batch, batch_size, workers)


class _Features(torch.utils.data.Dataset):
    def __getitem__(self, cuts):
        return lhotse.dataset.collation.collate_features(cuts)


def lhotse_batches(cuts, batch_size, workers):
    """Precomputed .npy features, bucketed. It doesn't batch the text."""
    import lhotse.dataset

    def start():
        manifest = lhotse.load_manifest(cuts).to_eager()
        sampler = lhotse.dataset.DynamicBucketingSampler(
            manifest.repeat(preserve_id=True), max_cuts=batch_size, max_duration=1e9, num_buckets=30, shuffle=True,
            buffer_size=max(5000, 60 * batch_size),
        )  # fmt: skip
        return iter(DataLoader(_Features(), batch_size=None, sampler=sampler, num_workers=workers))

    def frames(batch):
        return int(batch[1].sum()), batch[0].shape[0] * batch[0].shape[1]

    torch.set_num_threads(1)
    return measuring.measure(start, lambda batch: len(batch[1]), frames)


def lhotse_lookups(cuts):
    def start():
        by_id = {cut.id: cut for cut in lhotse.load_manifest(cuts)}
        return (by_id[uid].load_features() for uid in itertools.cycle(random.sample(list(by_id), len(by_id))))

    return measuring.measure(start, lambda _: 1)


if __name__ == "__main__":
    measuring.serve(globals())
