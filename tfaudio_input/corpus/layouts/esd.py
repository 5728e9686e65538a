"""The Emotional Speech Dataset: `<speaker>/<Emotion>/[<split>/]<id>.wav`, and `<speaker>/<speaker>.txt`."""

import re
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

from tfaudio_input.corpus.labels import canonical_emotion
from tfaudio_input.corpus.layout import Clips, Items, NameLayout, missing_audio, utterance_or_rejection
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.splits import split_named
from tfaudio_input.corpus.transcripts import Entry, entries_by_id
from tfaudio_input.corpus.utterance import Utterance
from tfaudio_input.errors import CorpusError

_UID = r"\d{4}_\d{6}"


def _read(source: Source, clips: Clips) -> Items:
    speakers: dict[Path, Clips] = defaultdict(list)
    for audio, match in clips:
        speakers[audio.parents[2 if match["split"] else 1]].append((audio, match))
    for folder, own in speakers.items():
        transcript = folder / f"{folder.name}.txt"
        if not transcript.is_file():
            transcript = folder.parent / transcript.name
        entries = entries_by_id(source.lines(transcript), transcript.name)
        if entries and not any(re.fullmatch(_UID, uid) for uid in entries):
            raise CorpusError(f"{transcript}: no line starts with an id. Put tabs between id, text and emotion.")
        for audio, match in own:
            if entry := entries.pop(audio.stem, None):
                yield utterance_or_rejection(transcript, entry.line, audio.stem, _utterance, audio, match, entry)
            else:
                yield _utterance(audio, match, None)
        if folder.is_relative_to(source.root):  # Otherwise the user chose a part of the speaker's audio.
            unheard = ((uid, entry) for uid, entry in entries.items() if re.fullmatch(_UID, uid))
            yield from (missing_audio(transcript, entry.line, uid) for uid, entry in unheard)


def _utterance(audio: Path, match: re.Match[str], entry: Entry | None) -> Utterance:
    """The rows are ragged, so the label comes from the folder."""
    emotion = canonical_emotion(match["emotion"])
    cells = [cell.strip() for cell in entry.value.split("\t") if cell.strip()] if entry else []
    if len(cells) > 1 or cells == [match["emotion"]]:
        cells = list(takewhile(lambda cell: canonical_emotion(cell) != emotion, cells[:-1]))
    elif len(cells) == 1 and (ending := re.fullmatch(r"(.*[^\w\s]) +(\w+)", cells[0])):
        cells = [ending[1]] if canonical_emotion(ending[2]) == emotion else cells  # A space for the tab.
    return Utterance(
        uid=audio.stem,
        audio=audio,
        text=" ".join(cells) or None,
        speaker=match["speaker"],
        emotion=emotion,
        split=split_named(match["split"] or ""),
    )


LAYOUT = NameLayout(
    "esd",
    "0011/Angry/[train/]0011_000351.wav",
    rf"(?P<speaker>\d{{4}})/(?P<emotion>Angry|Happy|Neutral|Sad|Surprise)/(?:(?P<split>train|evaluation|test)/)?{_UID}",
    _read,
)
