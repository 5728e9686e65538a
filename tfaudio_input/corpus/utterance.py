"""What a corpus reader yields."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tfaudio_input.corpus.containers.parts import AudioSource

Split = Literal["train", "valid", "test"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Utterance:
    """One stretch of audio and what the corpus says about it. `convert` makes one record of each.

    Give `convert` a list or a generator of these for a corpus whose layout it doesn't know.

    Attributes:
        uid: Its name, which is unique within the corpus.
        audio: The path of the audio file, its bytes, or `(array, rate)`. None for a song that has `stems` instead.
        stems: A dict from stem name to audio, in the same forms, for source separation.
        start: Seconds into the file at which the utterance begins.
        end: Seconds into the file at which it ends. None is the end of the file.
        channel: The one channel to take, counted from 0. None takes them all.
        text: The transcript, before any cleaning.
        speaker, emotion: Their names, if they are known.
        split: The corpus's official split, if it has one: "train", "valid" or "test".
        soft_labels: A dict from field name, such as "soft_emo_labels", to `{class name: probability}`.
        fields: A dict of your own values: text, numbers or arrays.
        file: The metadata file that lists the utterance, for messages.
        line: Its line there, counted from 1.

    Example:
        >>> from tfaudio_input import HParams, Records, Utterance, convert
        >>> file = "LJSpeech-1.1/wavs/demo-001.flac"
        >>> utterance = Utterance(uid="kettle", audio=file, end=0.5, speaker="anna", fields={"take": 2})
        >>> _ = convert([utterance], "mine", HParams.load("speaker"))
        >>> record = Records("mine")["kettle"]
        >>> record["waveform"].shape, record["speaker"], int(record["take"])
        ((8000,), 'anna', 2)
    """

    uid: str
    audio: Any = None
    stems: Mapping[str, AudioSource] | None = None
    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    text: str | None = None
    speaker: str | None = None
    emotion: str | None = None
    split: Split | None = None
    soft_labels: Mapping[str, Mapping[str, float]] | None = None
    fields: Mapping[str, Any] | None = None
    file: str | Path | None = None
    line: int | None = None

    @property
    def audio_files(self) -> list[AudioSource]:
        return [self.audio] if self.audio else list((self.stems or {}).values())

    def rejected(self, reason: str) -> "Rejection":
        return Rejection(file=str(self.file or self.audio or ""), line=self.line, uid=self.uid, reason=reason)


@dataclass(frozen=True, slots=True, kw_only=True)
class Rejection:
    """A row or file that can't become a record: one line of rejected.tsv."""

    file: str
    line: int | None = None
    uid: str = ""
    reason: str
