"""A Kaldi data folder: `wav.scp`, and optionally `text`, `utt2spk` and `segments`."""

import re
from pathlib import Path

from tfaudio_input.corpus.layout import Items, ListLayout, utterance_or_rejection
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.tables.values import stretch, to_number
from tfaudio_input.corpus.transcripts import Entry, entries_by_id
from tfaudio_input.corpus.utterance import Rejection, Utterance
from tfaudio_input.errors import BadInputError, CorpusError

_FILES = ("wav.scp", "text", "utt2spk", "segments")


def _recognises(source: Source, path: Path) -> bool:
    return path.name in _FILES and path.with_name("wav.scp").is_file()


def _narrow(source: Source, lists: list[Path]) -> list[Path]:
    """Kaldi copies a data folder's rows into `split4/1/` and the like."""
    folders = {path.parent for path in lists}
    return [path for path in lists if not folders.intersection(path.parent.parents)]


def _read(source: Source, path: Path) -> Items:
    scp = path.with_name("wav.scp")
    recordings, texts, speakers, segments = (entries_by_id(source.lines(path.with_name(n)), n) for n in _FILES)
    if not recordings:
        raise CorpusError(f"{scp} is missing or empty. Write one line of `id path` for each recording.")
    split = source.split_of_list(scp)
    parts = {
        "wav.scp = audio": recordings,
        "text = text": texts,
        "utt2spk = speaker": speakers,
        "segments = times": segments,
    }
    source.explain(f"Files: {', '.join(meaning for meaning, entries in parts.items() if entries)}")

    def utterance(uid: str, entry: Entry) -> Utterance:
        recording, start, end, channel = _segment(entry.value) if segments else (uid, 0.0, None, None)
        if recording not in recordings:
            raise BadInputError(f"wav.scp has no recording {recording}")
        written = recordings[recording].value
        if written.endswith("|"):
            raise BadInputError(
                f"wav.scp, line {recordings[recording].line}, is a shell command, and commands are never run. "
                "Write the audio to a file and list that"
            )
        if re.search(r"\.ark:\d+$", written):
            raise BadInputError(f"{written} is inside a Kaldi archive. Write the audio to a file and list that")
        text, speaker = (table[uid].value if uid in table else "" for table in (texts, speakers))
        audio = source.find_audio(written, scp)
        return Utterance(
            uid=uid,
            audio=audio,
            start=start,
            end=end,
            channel=channel,
            text=text or None,
            speaker=speaker or None,
            split=split,
        )

    listing, listed = (path.with_name("segments"), segments) if segments else (scp, recordings)
    for uid, entry in listed.items():
        yield utterance_or_rejection(listing, entry.line, uid, utterance, uid, entry)
    for uid, entry in texts.items():
        if uid not in listed:
            yield Rejection(
                file=str(path.with_name("text")), line=entry.line, uid=uid, reason=f"is not in {listing.name}"
            )


def _segment(rest: str) -> tuple[str, float, float | None, int | None]:
    cells = rest.split()
    if len(cells) not in (3, 4):
        raise BadInputError(f"has {len(cells) + 1} columns. Write `utterance recording start end [channel]`")
    start, end = stretch(to_number(cells[1], "start"), to_number(cells[2], "end"))
    return cells[0], start, end, _channel(cells[3]) if len(cells) == 4 else None


def _channel(cell: str) -> int:
    """Kaldi counts from 0. NIST's files call the two sides of a call A and B."""
    if cell.upper() in ("A", "B"):
        return "AB".index(cell.upper())
    if not re.fullmatch(r"[0-9]{1,3}", cell):
        raise BadInputError(f"its channel is {cell[:20]!r}. Write 0 for the first, 1 for the second and so on")
    return int(cell)


LAYOUT = ListLayout("kaldi", "a wav.scp file", _recognises, _read, _narrow)
