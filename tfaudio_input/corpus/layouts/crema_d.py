"""CREMA-D: the acted emotion is in the name, and the raters' votes in `processedResults/tabulatedVotes.csv`."""

from dataclasses import replace
from pathlib import Path

from tfaudio_input.corpus.labels import SOFT_EMOTION, canonical_emotion, shares
from tfaudio_input.corpus.layout import Clips, Items, NameLayout, utterance_or_rejection
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.tables.rows import Row, delimited_rows, find_header
from tfaudio_input.corpus.tables.values import to_number
from tfaudio_input.corpus.utterance import Rejection, Utterance
from tfaudio_input.errors import BadInputError, CorpusError

_VOTES_FILE = "processedResults/tabulatedVotes.csv"
_VOTE_COLUMNS = {"n": "neutral", "a": "angry", "h": "happy", "s": "sad", "d": "disgust", "f": "fear"}
_SENTENCES = {
    "DFA": "Don't forget a jacket.",
    "IEO": "It's eleven o'clock.",
    "IOM": "I'm on my way to the meeting.",
    "ITH": "I think I have a doctor's appointment.",
    "ITS": "I think I've seen this before.",
    "IWL": "I would like a new alarm clock.",
    "IWW": "I wonder what this is about.",
    "MTI": "Maybe tomorrow it will be cold.",
    "TAI": "The airplane is almost full.",
    "TIE": "That is exactly what happened.",
    "TSI": "The surface is slick.",
    "WSI": "We'll stop in a couple of minutes.",
}


def _read(source: Source, clips: Clips) -> Items:
    path = clips[0][0].parent.parent / _VOTES_FILE
    votes: dict[str, Row] = {}
    for row in _voice_rows(source, path) if path.is_file() else ():
        if row.fault:
            yield Rejection(file=str(path), line=row.line, reason=row.fault)
        else:
            votes[row.cells.get("filename", "")] = row
    for audio, match in clips:
        emotion = canonical_emotion(match["emotion"])
        text = _SENTENCES.get(match["sentence"].upper())
        clip = Utterance(uid=audio.stem, audio=audio, text=text, speaker=match["speaker"], emotion=emotion)
        voted = votes.pop(audio.stem, None)
        yield utterance_or_rejection(path, voted.line, audio.stem, _with_votes, clip, voted) if voted else clip
    source.skipped["votes on clips that aren't there"] += len(votes)


def _voice_rows(source: Source, path: Path) -> list[Row]:
    """Each clip was rated by voice, by face and by both. The ids of the rows for voice alone start with 1."""
    text = source.text(path)
    if text.startswith("version https://git-lfs"):
        raise CorpusError(f"{path} is a Git LFS pointer. Run `git lfs pull` in the corpus.")
    header = find_header(text, ["filename"])
    if header is None or not set(_VOTE_COLUMNS) <= {name.lower() for name in header.names[1:]}:
        raise CorpusError(f"{path}: expected the columns of id, A, D, F, H, N, S and fileName. Fetch the file again.")
    header = replace(header, names=["id", *(name.lower() for name in header.names[1:])])
    return [row for row in delimited_rows(path, text, header) if row.fault or row.cells["id"].startswith("1")]


def _with_votes(clip: Utterance, row: Row) -> Utterance:
    counts = {name: to_number(row.cells.get(column), column.upper()) for column, name in _VOTE_COLUMNS.items()}
    if min(counts.values()) < 0:
        raise BadInputError("has a negative number of votes")
    return replace(clip, soft_labels={SOFT_EMOTION: shares(counts)}) if any(counts.values()) else clip


LAYOUT = NameLayout(
    "crema_d",
    "AudioWAV/1001_DFA_ANG_XX.wav",
    r"(?P<speaker>\d{4})_(?P<sentence>[A-Z]{3})_(?P<emotion>ANG|DIS|FEA|HAP|NEU|SAD)_[A-Z]{1,2}",
    _read,
    sentence_language="en",
)
