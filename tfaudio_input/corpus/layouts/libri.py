"""LibriSpeech and LibriTTS: `<subset>/<speaker>/<chapter>/`, with one transcript file per chapter."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from tfaudio_input.corpus.layout import Clips, Items, NameLayout, missing_audio, utterance_or_rejection
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.splits import split_named
from tfaudio_input.corpus.transcripts import Entry, entries_by_id
from tfaudio_input.corpus.utterance import Utterance


def _read(transcript_name: str, source: Source, clips: Clips) -> Items:
    chapters: dict[Path, dict[str, Path]] = defaultdict(dict)
    for audio, _ in clips:
        chapters[audio.parent][audio.stem] = audio
    for chapter, files in chapters.items():
        transcript = chapter / transcript_name.format(chapter.parent.name, chapter.name)
        if not transcript.is_file():
            yield from (_utterance(audio, None) for audio in files.values())
            continue
        entries = entries_by_id(source.lines(transcript), transcript.name)
        source.skipped["audio files that the transcripts don't list"] += len(files.keys() - entries.keys())
        for uid, entry in entries.items():
            if uid in files:
                yield utterance_or_rejection(transcript, entry.line, uid, _utterance, files[uid], entry)
            else:
                yield missing_audio(transcript, entry.line, uid)


def _utterance(audio: Path, entry: Entry | None) -> Utterance:
    speaker = audio.parent.parent
    text = entry.value if entry else ""
    if "\t" in text:  # LibriTTS has the original, then the normalised text.
        text = text.rpartition("\t")[2].strip()
    split = split_named(speaker.parent.name.partition("-")[0])  # As in train-clean-100.
    return Utterance(uid=audio.stem, audio=audio, text=text or None, speaker=speaker.name, split=split)


LAYOUTS = (
    NameLayout(
        "librispeech",
        "<speaker>/<chapter>/<speaker>-<chapter>-0000.flac",
        r"(?P<speaker>\d+)/(\d+)/\1-\2-\d+",
        partial(_read, "{}-{}.trans.txt"),
    ),
    NameLayout(
        "libritts",
        "<speaker>/<chapter>/<speaker>_<chapter>_000000_000000.wav",
        r"(?P<speaker>\d+)/(\d+)/\1_\2_\d+_\d+",
        partial(_read, "{}_{}.trans.tsv"),
        shares_speakers_with="librispeech",
    ),
)
