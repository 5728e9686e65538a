"""Makes the benchmarks' corpora from the real ones, and converts them. What is there already is kept."""

import dataclasses
import os
import shutil
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import soundfile
import soxr
import xxhash

from benchmarks.packing import FORMS, Clip
from benchmarks.tuned_tf_data import add_labels
from tfaudio_input import HParams, Records, convert, write_records
from tfaudio_input.plan import randomness
from tfaudio_input.records.folder import Folder
from tfaudio_input.records.index import IndexWriter
from tfaudio_input.records.manifest import write_manifest
from tfaudio_input.records.shard import index_shard
from tfaudio_input.records.storage import open_storage

SPEECH_HOURS = 4
SONGS, SONG_SECONDS = 8, 180
STEMS = ("vocals", "drums", "bass", "other")
SHARD_RECORDS = 10_000
SPEAKERS = 6000
DIGIT_COPIES = 3


class Inputs:
    def __init__(self, corpora: Path, work: Path) -> None:
        self.corpora, self.work = corpora, work

    def _once(self, name: str, make) -> Path:
        folder, draft = self.work / name, self.work / f"{name}.partial"
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            make(draft)
            draft.rename(folder)
        return folder

    def _seconds(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Lengths drawn from LJSpeech's."""
        table = np.loadtxt(self.corpora / "ljspeech_text" / "durations.tsv", skiprows=1, usecols=1)
        return rng.choice(table, count) + rng.uniform(-0.04, 0.04, count)

    def _all_speech(self) -> np.ndarray:
        files = sorted((self.corpora / "ljspeech" / "wavs").glob("*.wav"))
        return np.concatenate([soundfile.read(file, dtype="int16")[0] for file in files])

    def speech(self) -> Path:
        """Four hours in LJSpeech's layout: random stretches of its clips, with its transcripts of like length."""

        def make(folder: Path) -> None:
            rng, audio = np.random.default_rng(0), self._all_speech()
            rows = (self.corpora / "ljspeech_text" / "metadata.csv").read_text("utf-8").splitlines()
            seconds = self._seconds(rng, len(rows))
            seconds = seconds[: np.cumsum(seconds).searchsorted(SPEECH_HOURS * 3600) + 1]
            rows = sorted(rows[: len(seconds)], key=len)
            (folder / "wavs").mkdir()
            for row, samples in zip(rows, (np.sort(seconds) * 22050).astype(int), strict=True):
                clip = audio[rng.integers(len(audio) - samples) :][:samples]
                soundfile.write(folder / "wavs" / f"{row.split('|')[0]}.wav", clip, 22050)
            (folder / "metadata.csv").write_text("\n".join(sorted(rows)) + "\n", "utf-8")

        return self._once("speech", make)

    def speakers(self) -> Path:
        """LibriSpeech's clips as WAV, which a loader reads faster than FLAC, in a folder per speaker."""

        def make(folder: Path) -> None:
            for file in sorted((self.corpora / "librispeech").rglob("*.flac")):
                audio, rate = soundfile.read(file, dtype="int16")
                (speaker := folder / file.parts[-3]).mkdir(exist_ok=True)
                for copy in range(20):
                    soundfile.write(speaker / f"{file.stem}_{copy}.wav", audio[copy:], rate)

        return self._once("speakers", make)

    def songs(self) -> Path:
        """Three-minute stereo songs whose stems are speech, as WAV folders and as HDF5 files of int16."""

        def make(folder: Path) -> None:
            rng, audio = np.random.default_rng(0), soxr.resample(self._all_speech(), 22050, 44100)
            for number in range(SONGS):
                (song := folder / "wav" / f"song{number}").mkdir(parents=True)
                with h5py.File(folder / f"song{number}.h5", "w") as file:
                    for stem in STEMS:
                        channels = [np.roll(audio, rng.integers(len(audio)))[: SONG_SECONDS * 44100] for _ in "LR"]
                        file[stem] = samples = np.stack(channels, axis=1)
                        soundfile.write(song / f"{stem}.wav", samples, 44100)

        return self._once("songs", make)

    def packed_sentences(self) -> dict[str, Path]:
        """The four hours of speech as files, and in each container."""
        rows = (line.split("|") for line in (self.speech() / "metadata.csv").read_text("utf-8").splitlines())
        clips = [Clip(uid, self.speech() / "wavs" / f"{uid}.wav", text, "lj") for uid, _, text in rows]
        return {form: self._once(f"sentences as {form}", partial(pack, clips)) for form, pack in FORMS.items()}

    def packed_digits(self) -> dict[str, Path]:
        """FSDD's clips three times over, as files and in each container."""
        files = sorted((self.corpora / "fsdd").rglob("*.wav"))
        clips = [
            Clip(f"{file.stem}_{copy}", file, file.stem[0], file.stem.split("_")[1])
            for copy in range(DIGIT_COPIES)
            for file in files
        ]
        return {form: self._once(f"digits as {form}", partial(pack, clips)) for form, pack in FORMS.items()}

    def records(self, name: str, corpus: Path, preset: str, **settings) -> str:
        return str(self._once(name, lambda folder: convert(corpus, folder, HParams.load(preset, **settings))))

    def labelled(self, records: str) -> str:
        """The same records with three soft labels and two embeddings."""
        return str(self._once(f"{Path(records).name}-labels", partial(add_labels, records)))

    def mels_as_npy(self, records: str) -> str:
        def make(folder: Path) -> None:
            for record in Records(records):
                np.save(folder / record["uid"], record["mel_targets"])

        return str(self._once(f"{Path(records).name}-npy", make))

    def ljspeech_sized(self) -> str:
        """13,100 records of mel and linear spectrograms: 30 GB, of which one shard is on the disk."""

        def make(folder: Path) -> None:
            records = Records(self.records("mel+linear", self.speech(), "emotion_tts"))
            _repeated_shard((records[20 * n] for n in range(100)), HParams(records_per_shard=100), folder, 131)

        return str(self._once("13100", make))

    def many(self, count: int) -> str:
        """`count` records as long as LJSpeech's, narrow enough that the index is what costs."""
        hp = HParams(num_mels=1, store=["mel"], records_per_shard=SHARD_RECORDS)

        def make(folder: Path) -> None:
            rng = np.random.default_rng(0)
            examples = (
                {"inputs": rng.integers(2, 99, frames // 5), "mel_targets": rng.random((frames, 1)), "speaker": "s"}
                for frames in (self._seconds(rng, SHARD_RECORDS) * 80).astype(int)
            )
            _repeated_shard(examples, hp, folder, count // SHARD_RECORDS)

        return str(self._once(f"many-{count}", make))


def _repeated_shard(examples, hp: HParams, folder: Path, copies: int) -> None:
    """Records whose shards are links to one real shard. The index gives each record its own uid, hashes and speaker."""
    write_records(examples, folder / "one", hp)
    one = Folder.open(folder / "one")
    part = index_shard(one.storage, one.manifest.shards[0].name)
    index, size = IndexWriter(), part.shard.records
    categories = {**part.categories, "speaker": [f"id{number:05d}" for number in range(SPEAKERS)]}
    for copy in range(copies):
        shard = dataclasses.replace(part.shard, name=one.manifest.shard_name(copy))
        os.link(one.storage.path(part.shard.name), folder / shard.name)
        numbers = np.arange(copy * size, (copy + 1) * size)
        uids = [f"recording/{n:015d}".encode() for n in numbers.tolist()]
        own = {
            "uid_bytes": np.frombuffer(b"".join(uids), np.uint8),
            "uid_size": np.full(size, 25, "<u4"),
            "uid_hash": np.array([xxhash.xxh3_64_intdigest(uid) for uid in uids], np.uint64),
            "audio_hash": randomness.hashed(numbers, 2),
        }
        if "speaker" in one.manifest.schema:
            own["speaker"] = (numbers % SPEAKERS).astype("<i4")
        names = categories if "speaker" in own else part.categories
        index.add(dataclasses.replace(part, shard=shard, columns=part.columns | own, categories=names))
    storage = open_storage(folder)
    write_manifest(storage, index.write(storage, one.manifest, one.manifest.schema))
    shutil.rmtree(folder / "one")
