"""Growing a corpus: appending beside converting again, reading after many appends, and deriving from records."""

import os
import shutil
from functools import partial

from benchmarks import measuring
from benchmarks.running import TFAUDIO, contend, contender, time_commands
from tfaudio_input import HParams, TFDataSet, convert
from tfaudio_input.corpus import read_corpus

NEW_CLIPS, APPENDS = 200, 100
# The corpus's own rate, since Lhotse resamples slowly, with the frames and FFT of its benchmark.
MEL = {"sample_rate": 22050, "n_fft": 2048, "win_length": 1102, "hop_length": 275}
MEL_FLAGS = ["--hparams=emotion_tts", "--store=mel", *(f"--{name}={value}" for name, value in MEL.items())]


def appending(inputs, peers):
    speech, out, grown = inputs.speech(), inputs.work / "out", inputs.work / "grown"
    with read_corpus(speech) as corpus:
        utterances = list(corpus)
    old, new = utterances[:-NEW_CLIPS], utterances[-NEW_CLIPS:]
    hp = HParams(store=["mel"], **MEL)
    most = inputs._once("all but 200", lambda folder: convert(old, folder, hp))
    only_new = inputs._once("the last 200", partial(_as_corpus, new))

    def reset():
        for folder in (out, grown):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(most, grown, copy_function=os.link)  # No writer changes a file in place.

    from_files = [*TFAUDIO, "convert", f"--corpus={speech}", f"--out={out}", *MEL_FLAGS]
    append = [*TFAUDIO, "convert", f"--out={grown}", "--append"]
    commands = {
        "tfaudio": [*append, f"--corpus={speech}"],
        "tfaudio, given only the new files": [*append, f"--corpus={only_new}"],
        "converting again": from_files,
        "Lhotse, given only the new files": [peers, "-m", "benchmarks.lhotse_convert", only_new, out],
    }
    yield f"append {NEW_CLIPS} clips to {len(old):,}, mel", time_commands(commands, reset)

    waveforms = inputs.records("waveforms", speech, "wavenet", sample_rate=MEL["sample_rate"])
    from_records = [*TFAUDIO, "convert", f"--corpus={waveforms}", f"--out={out}", *MEL_FLAGS]
    yield "derive mel from records", time_commands({"tfaudio": from_records, "from the files": from_files}, reset)

    def append_often(folder):
        shutil.copytree(most, folder, copy_function=os.link, dirs_exist_ok=True)
        for number in range(APPENDS):
            convert(new[number::APPENDS], folder, append=True)

    folders = {
        f"{APPENDS} appends": inputs._once("appended", append_often),
        "one conversion": inputs._once("not appended", lambda folder: convert(speech, folder, hp)),
    }
    readers = {
        "reading": partial(contender, "ours.dataset", job="TFDataSet", view="train"),
        "opening": partial(contender, "appending.openings"),
    }
    for case, reader in readers.items():
        yield f"{case} after appends", contend({name: reader(records=folder) for name, folder in folders.items()})
    for folder in (out, grown):
        shutil.rmtree(folder, ignore_errors=True)


def _as_corpus(utterances, folder):
    (folder / "wavs").mkdir()
    for utterance in utterances:
        shutil.copy(utterance.audio, folder / "wavs")
    (folder / "metadata.csv").write_text("".join(f"{u.uid}|{u.text}|{u.text}\n" for u in utterances), "utf-8")


def openings(records):
    """How often a second a dataset opens the folder and gives its first batch."""
    hp = HParams.load(records)
    return measuring.measure(lambda: iter(lambda: next(TFDataSet(hp, records).batches()), None), lambda _: 1)


if __name__ == "__main__":
    measuring.serve({"openings": openings})
