"""Finds each utterance's TextGrid in a folder of them, however it is nested."""

import functools
import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfaudio_input.corpus.paths import absolute, is_folder, list_files, without_ending
from tfaudio_input.corpus.textgrids import MAX_LENGTH_ERROR_SECONDS, Alignment, TextGrid
from tfaudio_input.corpus.utterance import Utterance
from tfaudio_input.display import first_few
from tfaudio_input.errors import BadInputError, CorpusError

_ENDING = ".textgrid"

Tail = tuple[str, ...]  # The last few parts of a path, without the ending.


class TextGridFolder:
    """A TextGrid is named after the uid, or after the audio file. Where names repeat, the folders above them decide.

    Attributes:
        files: Every TextGrid under the folder.
        used: Those that `alignment` has chosen so far.
    """

    def __init__(self, folder: str | os.PathLike[str], utterances: Sequence[Utterance]) -> None:
        self._root = root = absolute(Path(folder))
        if not is_folder(root):
            raise CorpusError(f"{folder} is not a folder on this machine. Give the aligner's output as alignments.")
        self.files = [file for file in list_files(root, Counter()) if file.lower().endswith(_ENDING)]
        if not self.files:
            raise CorpusError(f"{folder} holds no .TextGrid file. Give the aligner's output as alignments.")
        self.used: set[str] = set()
        names = [file[len(str(root)) : -len(_ENDING)] for file in self.files]
        self._depth = max(name.count("/") for name in names)
        self._files_by_tail: dict[Tail, list[str]] = defaultdict(list)
        for file, name in zip(self.files, names, strict=True):
            for tail in self._tails(name):
                self._files_by_tail[tail].append(file)

        # A name that two uids or two recordings share can't say whose TextGrid it is.
        self._uids = Counter(tail for u in utterances for tail in self._tails(u.uid, u.speaker))
        recordings = {
            (path, tail) for u in utterances if (path := _path_of(u)) for tail in self._tails(path, u.speaker)
        }
        self._recordings = Counter(tail for _, tail in recordings)
        self._read = functools.lru_cache(maxsize=16)(TextGrid)  # The segments of a recording share one.

    def alignment(self, utterance: Utterance) -> Alignment:
        """Raises `BadInputError` if its TextGrid is missing or unusable."""
        file = self._find(utterance)
        self.used.add(file)
        grid, start, end = self._read(file), utterance.start, utterance.end
        speaker = None if utterance.speaker is None else str(utterance.speaker)
        if not start and end is None:
            # Another speaker's words would pass for silence, unless they are on another channel.
            return grid.whole(None if utterance.channel is None else speaker)
        has_its_length = end is not None and abs(grid.end - grid.start - (end - start)) <= MAX_LENGTH_ERROR_SECONDS
        is_named_for_recording = _parts(file[: -len(_ENDING)])[-1:] == _parts(_path_of(utterance))[-1:]
        if is_named_for_recording and not has_its_length:
            return grid.segment(start, end, speaker)
        return grid.whole(speaker)

    def _find(self, utterance: Utterance) -> str:
        doubtful: list[str] = []
        for name, claims in (utterance.uid, self._uids), (_path_of(utterance), self._recordings):
            for tail in self._tails(name, utterance.speaker):
                files = self._files_by_tail.get(tail, [])
                if len(files) == 1 and claims[tail] == 1:
                    return files[0]
                doubtful = doubtful or files
        if doubtful:
            raise BadInputError(
                f"It has no TextGrid that is clearly its own: {first_few(doubtful, 3)} may be another's of the same "
                "name. Keep one TextGrid for each, in folders like those of the audio."
            )
        raise BadInputError(f"It has no TextGrid: {self._root} holds no {utterance.uid}.TextGrid. Align it.")

    def _tails(self, path: str, speaker: str | None = None) -> Iterator[Tail]:
        """The ways in which a TextGrid's path may end for this one, the most telling first."""
        parts = _parts(path)[-self._depth :]
        tails = [parts[first:] for first in range(len(parts))]
        if parts and speaker not in (None, ""):
            tails.insert(len(tails) - 1, (*_parts(str(speaker)), parts[-1]))
        return iter(dict.fromkeys(tails))


def _path_of(utterance: Utterance) -> str:
    return without_ending(str(utterance.audio or ""))


def _parts(path: str) -> Tail:
    return tuple(filter(None, unicodedata.normalize("NFC", path).split("/")))
