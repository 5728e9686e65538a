"""IEMOCAP: `Session<N>/sentences/wav/<dialog>/<id>.wav`, with raters' labels and transcripts under `dialog/`."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfaudio_input.corpus.labels import (
    CLASSIC_CLASSES,
    SOFT_AROUSAL,
    SOFT_EMOTION,
    SOFT_VALENCE,
    canonical_emotion,
    shares,
)
from tfaudio_input.corpus.layout import Clips, Items, NameLayout, missing_audio
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.utterance import Utterance

_CLASSES = ("neutral", "angry", "happy", "sad", "disgust", "fear", "frustrated", "other", "surprise")
_HIGHEST_LOW_SCORE = 2.5
_SCORE = r"(\d+(?:\.\d+)?)"
_BLOCK = re.compile(rf"\[[^]]*\]\s+(Ses\w+)\s+(\w+)(?:\s+\[{_SCORE},\s*{_SCORE})?")
_TRANSCRIPT = re.compile(r"(Ses\w+)\s+\[[^]]*\]:(.*)")
# Only raters E1, E2, ... count. Those named F or M are the actors, rating themselves.
_VOTE = re.compile(r"C-E\d+:([^(]*)")
_SCORES = re.compile(r"A-E\d+:")


@dataclass
class _Rating:
    line: int
    code: str
    means: dict[str, str | None]
    votes: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_CLASSES, 0.0))
    scores: dict[str, list[float]] = field(default_factory=lambda: {"val": [], "act": []})

    def add_vote(self, labels: str) -> None:
        """A rater has one vote, which several labels share."""
        names = [_emotion(label) for label in labels.split(";") if label.strip()]
        for name in names:
            self.votes[name if name in self.votes else "other"] += 1 / len(names)

    def soft_labels(self) -> dict[str, dict[str, float]]:
        labels = {SOFT_EMOTION: shares(self.votes)} if any(self.votes.values()) else {}
        for scale, name in (("act", SOFT_AROUSAL), ("val", SOFT_VALENCE)):
            mean = self.means[scale]
            if scores := self.scores[scale] or ([float(mean)] if mean else []):
                low = sum(score <= _HIGHEST_LOW_SCORE for score in scores)
                labels[name] = shares(dict(zip(CLASSIC_CLASSES[name], (low, len(scores) - low), strict=True)))
        return labels


def _read(source: Source, clips: Clips) -> Items:
    dialogs: dict[Path, list[Utterance]] = defaultdict(list)
    for audio, match in clips:
        if match["actor"]:
            dialogs[audio.parent].append(Utterance(uid=audio.stem, audio=audio, speaker=match["pair"] + match["actor"]))
        else:
            source.skipped["recordings of whole dialogs"] += 1
    for folder, utterances in dialogs.items():
        notes = folder.parent.parent.parent / "dialog"
        evaluation = notes / "EmoEvaluation" / f"{folder.name}.txt"
        ratings = _ratings(source, evaluation)
        lines = source.lines(notes / "transcriptions" / evaluation.name)
        texts = {said[1]: said[2].strip() for _, line in lines if (said := _TRANSCRIPT.match(line))}
        for utterance in utterances:
            utterance = replace(utterance, text=texts.get(utterance.uid) or None)
            if rating := ratings.pop(utterance.uid, None):
                utterance = replace(
                    utterance,
                    emotion=None if rating.code == "xxx" else _emotion(rating.code),
                    soft_labels=rating.soft_labels() or None,
                    fields={"emotion_code": rating.code},
                    file=evaluation,
                    line=rating.line,
                )
            yield utterance
        yield from (missing_audio(evaluation, rating.line, uid) for uid, rating in ratings.items())


def _ratings(source: Source, path: Path) -> dict[str, _Rating]:
    ratings = {}
    rating = None
    for number, line in source.lines(path):
        if line.startswith("["):
            rating = None
            if block := _BLOCK.match(line):
                rating = ratings[block[1]] = _Rating(number, block[2].lower(), {"val": block[3], "act": block[4]})
        elif rating and (vote := _VOTE.match(line)):
            rating.add_vote(vote[1])
        elif rating and _SCORES.match(line):
            for scale, score in re.findall(rf"\b(val|act)\s+{_SCORE}", line.partition("(")[0]):
                rating.scores[scale].append(float(score))
    return ratings


def _emotion(label: str) -> str:
    """As is usual for this corpus, excitement counts as happy."""
    name = canonical_emotion(label)
    return "happy" if name == "excited" else name


LAYOUT = NameLayout(
    "iemocap",
    "Session1/sentences/wav/Ses01F_impro01/Ses01F_impro01_F000.wav",
    r"(?P<pair>Ses\d\d)[FM]_(?:impro|script)\d\d[a-z]?(?:_\d[a-z]?)?(?:_(?P<actor>[FM])\d{3})?",
    _read,
)
