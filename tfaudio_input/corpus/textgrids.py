"""Reads the phones of an utterance from a TextGrid, as the Montreal Forced Aligner writes them."""

import re
import sys
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from tfaudio_input.display import first_few
from tfaudio_input.errors import BadInputError, CorpusError
from tfaudio_input.textfile import read_text

SILENCE, SHORT_PAUSE, UNKNOWN_SPEECH = "sil", "sp", "spn"
# Decoders disagree on the length of a compressed file by a frame or two.
MAX_LENGTH_ERROR_SECONDS = 0.06
# Aligners round their times, which leaves slivers between intervals, and at the ends of a segment.
_SLIVER_SECONDS = 0.005
_OTHER_SILENCES = ("", "<eps>")
_PHONE_TIER = re.compile(r"(?:(?P<speaker>.*\S)\s*-\s*)?phone(?:me)?s?", re.IGNORECASE)
_ALIGN_AGAIN = "Align the audio again."


@dataclass(frozen=True, eq=False)
class Alignment:
    """The phones of one utterance, silences included.

    Attributes:
        file: The TextGrid, for messages.
        ends: float64 [phones], in seconds from the utterance's start.
        recording_seconds: If the phones were cut from the TextGrid of a longer recording, the length of that.
    """

    file: str
    phones: tuple[str, ...]
    ends: np.ndarray
    recording_seconds: float | None = None

    def fingerprint(self) -> str:
        """A hash of what it says, wherever the file lies and however it was saved."""
        return xxhash.xxh3_64_hexdigest(repr((self.phones, self.recording_seconds)).encode() + self.ends.tobytes())

    def check_length(self, seconds: float, recording_seconds: float | None = None) -> None:
        """Raises `BadInputError` unless it covers an utterance of `seconds`, before trimming."""
        for aligned, actual in (self.recording_seconds, recording_seconds), (self.ends[-1], seconds):
            if aligned and actual and abs(aligned - actual) > MAX_LENGTH_ERROR_SECONDS:
                raise BadInputError(
                    f"{self.file}: it covers {aligned:.2f} s, but the audio lasts {actual:.2f} s. "
                    "Align this very audio, uncut and untrimmed."
                )


@dataclass(frozen=True, eq=False)
class _Tier:
    name: str
    speaker: str | None
    phones: list[str]
    bounds: np.ndarray  # [phones + 1], in seconds.


class TextGrid:
    """The phone tiers of a file in Praat's long or short text format. Any fault raises `BadInputError`."""

    def __init__(self, file: str) -> None:
        self.file = file
        tiers = _parsed_tiers(file)
        self._tiers = [
            _checked_tier(file, tier, match["speaker"])
            for tier in tiers
            if tier["class"] == "IntervalTier" and (match := _PHONE_TIER.fullmatch(tier["name"].strip()))
        ]
        if not self._tiers:
            names = first_few(repr(tier["name"]) for tier in tiers) or "none"
            raise BadInputError(
                f"{file}: it has no interval tier named 'phones'. Its tiers: {names}. "
                "Give the aligner's output, not its input, or rename the tier."
            )
        self.start, self.end = self._tiers[0].bounds[[0, -1]].tolist()

    def whole(self, speaker: str | None = None) -> Alignment:
        """All its phones. `speaker` chooses among several tiers."""
        return Alignment(self.file, *self._phones(self.start, self.end, speaker))

    def segment(self, start: float, end: float | None, speaker: str | None) -> Alignment:
        """The phones from `start` to `end` seconds of the recording that it describes."""
        end = self.end if end is None else min(end, self.end)
        return Alignment(self.file, *self._phones(start, end, speaker), recording_seconds=self.end)

    def _phones(self, start: float, end: float, speaker: str | None) -> tuple[tuple[str, ...], np.ndarray]:
        speakers_own = [tier for tier in self._tiers if speaker is not None and tier.speaker == speaker]
        spoken = []
        for tier in speakers_own or self._tiers:
            # An interval that only touches the segment is its neighbour's. At the tier's own ends, there is none.
            inner = tier.bounds[1:-1]
            first = inner.searchsorted(start + _SLIVER_SECONDS) if start > self.start else 0
            last = inner.searchsorted(end - _SLIVER_SECONDS) if end < self.end else len(inner)
            phones = tuple(tier.phones[first : last + 1])
            if start < end and not {SILENCE, SHORT_PAUSE}.issuperset(phones):
                spoken.append((tier.name, phones, np.append(inner[first:last], end) - start))
        if not spoken:
            raise BadInputError(f"{self.file}: it has no phone from {start:g} s to {end:g} s. {_ALIGN_AGAIN}")
        if len(spoken) > 1:
            raise BadInputError(
                f"{self.file}: several speakers have phones in it: {first_few(repr(name) for name, *_ in spoken)}. "
                "List the recording as segments, each with its speaker as the tiers name them."
            )
        return spoken[0][1:]


def _parsed_tiers(file: str) -> list[dict[str, Any]]:
    from praatio.utilities import errors, textgrid_io  # Most conversions have no use for it.

    if not Path(file).is_file():  # Opening a pipe would wait for ever.
        raise BadInputError(f"{file}: it is not a file. Correct the link, or remove it.")
    try:
        lines = [line for line in map(str.strip, read_text(file).splitlines()) if line]
    except CorpusError as error:
        raise BadInputError(str(error)) from None
    if not lines or "ooTextFile" not in lines[0]:
        raise BadInputError(f"{file}: it is no TextGrid in text form. Save it from Praat as a text file.")
    try:
        # praatio counts on one empty line after the first two, and on a line break at the end.
        return textgrid_io.parseTextgridStr("\n".join([*lines[:2], "", *lines[2:], ""]), True)["tiers"]
    except (errors.PraatioException, ValueError, IndexError):
        raise _broken(file) from None


def _checked_tier(file: str, tier: dict[str, Any], speaker: str | None) -> _Tier:
    intervals = tier["entries"] or [(tier["xmin"], tier["xmax"], "")]
    starts, ends, labels = zip(*intervals, strict=True)
    try:
        bounds = np.array([tier["xmin"], *ends], np.float64)
        gaps = np.array([*starts, tier["xmax"]], np.float64) - bounds
    except ValueError:
        raise _broken(file) from None
    if not -MAX_LENGTH_ERROR_SECONDS <= gaps[-1] <= MAX_LENGTH_ERROR_SECONDS:
        raise BadInputError(
            f"{file}: its tier {tier['name']!r} lasts until {tier['xmax']:g} s, but the intervals end at "
            f"{bounds[-1]:g} s. The file may be cut short. {_ALIGN_AGAIN}"
        )
    is_in_place = (np.abs(gaps[:-1]) <= _SLIVER_SECONDS) & (np.diff(bounds) >= 0)
    if not is_in_place.all():
        number = int(is_in_place.argmin())
        raise BadInputError(
            f"{file}: interval {number + 1} of its tier {tier['name']!r} runs from {starts[number]} s to "
            f"{ends[number]} s, but should follow on from {bounds[number]:g} s. {_ALIGN_AGAIN}"
        )
    return _Tier(tier["name"], speaker, [_phone(label) for label in labels], bounds)


def _phone(label: str) -> str:
    return SILENCE if label in _OTHER_SILENCES else sys.intern(unicodedata.normalize("NFC", label))


def _broken(file: str) -> BadInputError:
    return BadInputError(
        f"{file}: it is a broken TextGrid, cut short or with a line missing or changed. {_ALIGN_AGAIN}"
    )
