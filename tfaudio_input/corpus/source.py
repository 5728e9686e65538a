"""What a reader works from: the files of a corpus, what the user said of them, and notes for the summary."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tfaudio_input.corpus.finder import AudioFinder
from tfaudio_input.corpus.paths import (
    folder_of,
    is_audio_file,
    is_folder,
    is_notice,
    is_video,
    may_be_metadata,
    names_in,
    without_ending,
)
from tfaudio_input.corpus.splits import SplitFolders, has_split_word, split_among, without_split_words
from tfaudio_input.corpus.utterance import Split
from tfaudio_input.display import first_few
from tfaudio_input.errors import BadInputError, CorpusError
from tfaudio_input.textfile import filled_lines, read_head, read_with_encoding


@dataclass(frozen=True)
class Options:
    """What the user said about a corpus. `read_corpus` describes each."""

    encoding: str | None = None
    columns: tuple[str, ...] = ()
    pattern: str | None = None
    speaker: str | None = None
    format: str | None = None


class Source:
    """A corpus's folder.

    Attributes:
        root: The folder, which uids are relative to.
        audio: The audio files in view, as sorted absolute paths. Strings, as there may be millions.
        others: The other files in view.
        chosen: The file that the user pointed at, if any.
        archive: The zip or tar file that `root` stands for, if any.
        vouched: The files that are metadata on the user's word, whatever they look like.
        skipped: Reason to count, for what a reader leaves out on purpose.
        understood: The lines that `explain` was given.
        used: The files that have been read, or that metadata has named as audio, so far.
    """

    def __init__(self, root: Path, files: list[str], options: Options, chosen: Path | None = None) -> None:
        self.root = root
        audio = [file for file in files if is_audio_file(file)]
        # Corpora that come with videos have their sound as audio files too.
        self.audio = [file for file in audio if not is_video(file)] or audio
        self.others = sorted(set(files).difference(self.audio))
        self.options = options
        self.chosen = chosen
        self.archive: Path | None = None
        self.vouched = {chosen} if chosen else set()
        self.skipped: Counter[str] = Counter()
        self.understood: list[str] = []
        self.used: set[str] = set()
        self.finder = AudioFinder(self.audio)
        self._prefix = str(root).rstrip("/") + "/"
        self._heads: dict[Path, str] = {}
        self._split_folders = SplitFolders(())

    def explain(self, line: str) -> None:
        """Adds a line to the summary, on what something was taken for."""
        if line not in self.understood:
            self.understood.append(line)

    def text(self, path: Path) -> str:
        self.used.add(str(path))
        text, encoding = read_with_encoding(path, self.options.encoding)
        if not (self.options.encoding or text.isascii() or encoding.lower().startswith("utf")):
            self.explain(f"Encoding: {encoding}, by detection")
        return text

    def lines(self, path: Path) -> Iterator[tuple[int, str]]:
        """The numbered lines that aren't blank. A file that doesn't exist has none."""
        return filled_lines(self.text(path) if path.is_file() else "")

    def head(self, path: Path) -> str:
        if path not in self._heads:
            self._heads[path] = read_head(path, self.options.encoding)
        return self._heads[path]

    def unread(self) -> list[str]:
        """The files that nothing has used so far, apart from notices. Those most likely to be metadata come first."""
        files = [file for file in self.others if file not in self.used and not is_notice(file)]
        return sorted(files, key=lambda file: (not may_be_metadata(file), file.count("/")))

    def find_audio(self, written: str, listed_in: Path) -> Path:
        """The audio file that a metadata file names. Raises BadInputError if there is none."""
        audio = self.finder.find(written, listed_in.parent)
        self.used.add(str(audio))
        return audio

    def names_audio(self, cell: object, listed_in: Path) -> bool:
        """Whether a cell is the path of an audio file, or the id of one that exists."""
        if not isinstance(cell, str):
            return False
        try:
            return is_audio_file(cell) or is_audio_file(self.finder.find(cell, listed_in.parent, claim=False).name)
        except BadInputError:
            return False

    def is_main_list(self, path: Path) -> bool:
        """Whether the file is surely meant as the corpus's metadata, whatever it looks like."""
        return path in self.vouched or path.name.lower().split(".")[0] == "metadata"

    def relative(self, path: str | Path) -> str:
        """The path from the root, or from the nearest folder above it that holds the file."""
        if str(path).startswith(self._prefix):
            return str(path).removeprefix(self._prefix)
        return str(Path(path).relative_to(os.path.commonpath([self.root, path])))

    def relative_folder(self, file: str | Path) -> str:
        return folder_of(self.relative(file))

    def uid(self, audio: str | Path) -> str:
        return without_ending(self.relative(audio))

    def find_splits(self, files: Iterable[str | Path], speakers: Iterable[str] = ()) -> SplitFolders:
        """Judges the folders of these files, for `split_of`. A doubtful name stops the reading."""
        self._split_folders = folders = SplitFolders(map(self.relative_folder, files), speakers)
        if folders.doubtful and not self.options.pattern:
            above = "*/" * folders.doubtful[0].count("/")
            raise CorpusError(
                f"{self.root}: can't tell whether the folder {first_few(folders.doubtful)} holds a split. If so, pass "
                f"--pattern='{above}{{split}}/**'. If not, pass --pattern='{above}*/**', "
                "with {speaker} for any level that names speakers."
            )
        return folders

    def split_of(self, file: str | Path) -> Split | None:
        """The split of a file, by the folders that `find_splits` last judged."""
        return self._split_folders.split_of(self.relative_folder(file)) or self._root_split

    def split_of_list(self, path: Path) -> Split | None:
        """The split of a metadata file, by its own name or its folder's."""
        folder = path.parent
        namesakes = (name for name in names_in(folder.parent) if os.access(folder.parent / name / path.name, os.F_OK))
        return (
            split_among(path.name, (name for name in names_in(folder) if name.endswith(path.suffix)))
            or (split_among(folder.name, namesakes) if has_split_word(folder.name) else None)
            or self.split_of(path)
        )

    @cached_property
    def _root_split(self) -> Split | None:
        """Anything may lie beside a corpus, so only folders or archives that plainly belong with it count."""
        place = self.archive or self.root
        if not has_split_word(place.name):
            return None
        beside = names_in(place.parent)
        if self.archive:
            beside = [other for other in beside if other.endswith(place.suffix)]
        else:
            beside = [other for other in beside if is_folder(place.parent / other)]
        if not all(map(has_split_word, beside)):
            beside = [other for other in beside if without_split_words(other) == without_split_words(place.name)]
        return split_among(place.name, beside)
