"""The suite's inputs, cases and contenders."""

import csv
from functools import partial
from pathlib import Path

import librosa
import numpy as np
import soundfile

from benchmarks.augmented import recipe
from benchmarks.augmented.inputs import AugmentedInputs
from benchmarks.running import contend, contender
from tfaudio_input import ASRDataSet, HParams

VIEWS = ("train", "generator", "fit")
CLIPS, CHARACTERS_PER_SECOND = 500, 15


class ASRInputs(AugmentedInputs):
    def transcribed(self) -> Path:
        """A table of clips of 1 to 30 s, each with a stretch of LJSpeech's text that is as long as its own would be."""

        def make(folder: Path) -> None:
            rng, files = np.random.default_rng(0), sorted(self.utterances().rglob("*.wav"), key=lambda file: file.name)
            rows = (self.corpora / "ljspeech_text" / "metadata.csv").read_text("utf-8").splitlines()
            text = " ".join(row.split("|")[-1] for row in rows if row.isascii())
            with (folder / "clips.csv").open("w", newline="") as table:
                writer = csv.writer(table)
                writer.writerow(["path", "text"])
                for file in files[:: len(files) // CLIPS]:
                    size = int(soundfile.info(file).duration * CHARACTERS_PER_SECOND)
                    writer.writerow([file, text[rng.integers(len(text) - size) :][:size].strip()])

        return self._once("transcribed", make) / "clips.csv"

    def whisper_as_npy(self, records: str) -> Path:
        """Each clip's padded mel, as a script stores it before fine-tuning, and the filters."""

        def make(folder: Path) -> None:
            np.save(folder / "filters", librosa.filters.mel(sr=recipe.RATE, n_fft=400, n_mels=recipe.BINS).T)
            for batch in ASRDataSet(HParams.load(records), records).batches("all"):
                for uid, mel in zip(batch["uid"], batch["features"], strict=True):
                    np.save(folder / Path(uid.decode()).stem, mel)

        return self._once("whisper-npy", make)


def asr(inputs, peers):
    inputs = ASRInputs(inputs.corpora, inputs.work)
    table, whisper = inputs.transcribed(), inputs.records("asr-whisper", inputs.transcribed(), "whisper")
    waveforms = inputs.records("asr-float", table, "whisper", store=["waveform"], waveform_dtype="float32")
    shared = {"table": table, "audio": inputs.utterances()}
    loader = partial(contender, "asr.loader.batches", peers, **shared)

    def ours(records):
        return {view: contender("asr.ours.batches", records=records, view=view) for view in VIEWS}

    field = ours(inputs.records("asr-fbank", table, "asr"))
    field["NumPy loader"] = loader(features="fbank", reference=inputs.reference(), workers=2)
    field["Lhotse"] = contender("asr.lhotse_cuts.batches", peers, reference=inputs.reference(), workers=2, **shared)
    yield "ASR, fbank and characters", contend(field)

    stored = partial(loader, reference=inputs.whisper_as_npy(whisper))
    peer = {".npy loader": [stored(features="stored", workers=2), stored(features="stored", threads=2)]}
    yield "ASR, Whisper's mel, stored", contend(ours(whisper) | peer)
    peer = {"NumPy loader": stored(features="whisper", workers=2)}
    yield "ASR, Whisper's mel from waveforms", contend(ours(waveforms) | peer)
