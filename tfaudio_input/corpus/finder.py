"""Finds the audio file that a row of metadata means."""

import re
import unicodedata
from collections import defaultdict
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from tfaudio_input.corpus.paths import (
    AUDIO_FOLDERS,
    absolute,
    ending_rank,
    folder_of,
    is_audio_file,
    is_folder,
    names_in,
    without_ending,
)
from tfaudio_input.display import first_few
from tfaudio_input.errors import BadInputError

MAX_PATH_LENGTH = 4096
_PLACEHOLDER = re.compile(r"\A(?:\$?\{\w+\}|\$\w+)/+")  # SpeechBrain's {data_root}/ and $data_root/.


class _Fit(IntEnum):
    """How well a file fits a written path, best first."""

    EXACT = 0
    CLOSE = 1  # But for letter case, the form of accents, or the folders above the corpus.
    NAME_ONLY = 2  # The written folder exists nowhere.


class AudioFinder:
    """Resolves the paths and ids in metadata files, listing each folder once."""

    def __init__(self, audio: list[str]) -> None:
        self._audio = audio
        self._places: dict[tuple[Path, str], tuple[list[Path], _Fit]] = {}
        self._contents: dict[Path, dict[str, str]] = {}
        self._folded: dict[Path, dict[str, set[str]]] = {}
        self._exact: set[str] = set()
        self._guesses: dict[str, dict[str, _Fit]] = defaultdict(dict)  # File to the paths that were taken to mean it.
        self._named_folders: set[Path] = set()
        self._wrong: set[str] = set()

    def find(self, written: str, base: Path, *, claim: bool = True) -> Path:
        """The file that `written` stands for in a metadata file of the folder `base`.

        Without `claim`, the question is only whether there is one, and `drop_wrong_guesses` takes no notice.
        """
        if not written:
            raise BadInputError("names no audio file")
        if len(written) > MAX_PATH_LENGTH:
            raise BadInputError(f"{written[:40]!r}... is too long to be a path")
        if "://" in written:
            raise BadInputError(f"{written} is a URL. Download the audio and list the local file")
        if written in self._wrong:
            raise BadInputError(f"audio file not found: no {written}, and its namesake belongs to other rows")
        folder, slash, name = _PLACEHOLDER.sub("", written.replace("\\", "/")).rpartition("/")
        key = (base, folder + slash)
        if key not in self._places:
            self._places[key] = self._find_places(*key)
        places, fit = self._places[key]
        if not (found := self._exact_file(places, name)):
            found, fit = self._close_file(places, name), max(fit, _Fit.CLOSE)
        if not found and not slash and not self._audio_folders.intersection(map(str, places)):
            found = self._only_namesake(name)
        if not found:
            searched = " or ".join(map(str, places)) or f"{base} or the folders above it"
            raise BadInputError(f"audio file not found: no {written} in {searched}")
        if claim:
            self._claim(found, written, fit, bool(folder))
        return found

    def drop_wrong_guesses(self) -> bool:
        """Rules out the guesses that other rows contradict, and says whether there were any.

        A missing `wavs2/` is no placeholder for `wavs/` if other rows name that, and two paths don't mean one file.
        """
        known = len(self._wrong)
        for file, guesses in self._guesses.items():
            best, *others = sorted(guesses.values())
            for written, fit in guesses.items():
                is_contested = file in self._exact or fit > best or fit in others
                if is_contested or (fit == _Fit.NAME_ONLY and Path(file).parent in self._named_folders):
                    self._wrong.add(written)
        return len(self._wrong) > known

    def first_guess(self) -> tuple[str, str] | None:
        """A path that doesn't exist as it is written, and the file that was taken for it."""
        guesses = ((written, file) for file, paths in self._guesses.items() for written in paths)
        return next((guess for guess in guesses if guess[0] not in self._wrong), None)

    def _claim(self, file: Path, written: str, fit: _Fit, has_folder: bool) -> None:
        if fit == _Fit.EXACT:
            self._exact.add(str(file))
        else:
            self._guesses[str(file)][written] = fit
        if has_folder and fit < _Fit.NAME_ONLY:
            self._named_folders.add(file.parent)

    def _exact_file(self, places: list[Path], name: str) -> Path | None:
        for place in places:
            contents = self._names(place)
            if found := contents.get(name) or contents.get(without_ending(name)):
                return place / found
        return None

    def _close_file(self, places: list[Path], name: str) -> Path | None:
        for place in places:
            found = self._like(place, name) or self._like(place, without_ending(name))
            if len(found) > 1:
                raise BadInputError(f"{name} could be {' or '.join(sorted(found))}. Write the file's exact name")
            if found:
                return place / next(iter(found))
        return None

    def _only_namesake(self, name: str) -> Path | None:
        """For a list of bare ids whose audio lies in subfolders."""
        files = self._audio_by_name.get(without_ending(name), [])
        if len(files) > 1:
            raise BadInputError(f"{name} could be {first_few(files, 2)}. Write the file's path")
        return Path(files[0]) if files else None

    @cached_property
    def _audio_folders(self) -> set[str]:
        return set(map(folder_of, self._audio))

    @cached_property
    def _audio_by_name(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for file in self._audio:
            files[without_ending(file.rpartition("/")[2])].append(file)
        return files

    def _names(self, folder: Path) -> dict[str, str]:
        """The files by name, and the audio files by name without ending too: people swap in FLAC or MP3."""
        if folder not in self._contents:
            names = names_in(folder)
            audio = sorted(filter(is_audio_file, names), key=ending_rank, reverse=True)
            self._contents[folder] = {name: name for name in names} | {without_ending(name): name for name in audio}
        return self._contents[folder]

    def _like(self, folder: Path, name: str) -> set[str]:
        """What a file system that ignores letter case and the form of accents would find."""
        if folder not in self._folded:
            self._folded[folder] = defaultdict(set)
            for key, actual in self._names(folder).items():
                self._folded[folder][_fold(key)].add(actual)
        return self._folded[folder].get(_fold(name), set())

    def _find_places(self, base: Path, written: str) -> tuple[list[Path], _Fit]:
        """The existing folders that the folder part of a written path may mean."""
        audio_folders = self._existing([(base, name) for name in AUDIO_FOLDERS])
        if not written:
            beside = [] if audio_folders else self._existing([(base.parent, name) for name in AUDIO_FOLDERS])
            return [*audio_folders, base, *beside], _Fit.EXACT
        if found := self._existing([(folder, written) for folder in (base, *reversed(audio_folders))]):
            return found, _Fit.EXACT
        # Toolkits write paths relative to a project's root.
        if found := self._existing([(folder, written) for folder in base.parents]):
            return found[:1], _Fit.EXACT
        # No such folder exists: the list was made on another machine, or holds a placeholder such as DUMMY/.
        parts = written.strip("/").split("/")
        tails = ["/".join(parts[start:]) for start in range(max(len(parts) - 8, 1), len(parts))]
        if found := self._existing([(base, tail) for tail in tails]):
            return found[:1], _Fit.CLOSE
        return self._find_places(base, "")[0], _Fit.NAME_ONLY

    def _existing(self, paths: list[tuple[Path, str]]) -> list[Path]:
        """Of the paths, each below a folder, those that are folders: as written, else in another letter case."""
        found = [folder / path for folder, path in paths if is_folder(folder / path)]
        if not found:
            respelt = (self._respelt(folder, path) for folder, path in paths)
            found = [folder for folder in respelt if folder and is_folder(folder)]
        return list(dict.fromkeys(map(absolute, found)))

    def _respelt(self, folder: Path, path: str) -> Path | None:
        for part in Path(path).parts:
            names = {part} if is_folder(folder / part) else self._like(folder, part)
            if len(names) != 1:
                return None
            folder /= next(iter(names))
        return folder


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
