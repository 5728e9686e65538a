"""The kinds of layout, by how one is recognised. A reader module declares one as `LAYOUT`."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tfaudio_input.corpus.containers.parts import whole_file
from tfaudio_input.corpus.paths import ending_rank, without_ending
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.splits import SplitFolders
from tfaudio_input.corpus.utterance import Rejection, Utterance
from tfaudio_input.display import first_few
from tfaudio_input.errors import BadInputError, CorpusError

Items = Iterator[Utterance | Rejection]
Clips = list[tuple[Path, re.Match[str]]]


@dataclass(frozen=True)
class ListLayout:
    """Metadata files list the audio.

    Attributes:
        name: The value of --format.
        expects: What the layout looks like, for messages.
        recognises: Whether a file is such a list. It looks only at the file's name and head.
        read: Reads one list.
        narrow: Picks, from the lists of a folder, those worth reading.
        takes_columns: Whether its columns are the user's to name.
        corpus: The public corpus whose own numbering the speakers have, if any.
    """

    name: str
    expects: str
    recognises: Callable[[Source, Path], bool]
    read: Callable[[Source, Path], Items]
    narrow: Callable[[Source, list[Path]], list[Path]] = lambda source, lists: lists
    takes_columns: bool = False
    corpus: str = ""

    def read_all(self, source: Source, lists: list[Path]) -> Items:
        source.find_splits(lists)
        splits = {source.relative(path): source.split_of_list(path) for path in lists}
        source.explain(f"Lists: {first_few(f'{name} = {split}' if split else name for name, split in splits.items())}")
        skipped, used = Counter(source.skipped), set(source.used)
        items = self._items(source, lists)
        if source.finder.drop_wrong_guesses():
            source.skipped, source.used = skipped, used
            items = self._items(source, lists)
        if guess := source.finder.first_guess():
            source.explain(f"Paths that don't exist as written: {guess[0]} = {source.relative(guess[1])}, and so on")
        unlisted = sum(audio not in source.used for audio in source.audio)
        source.skipped["audio files that the metadata doesn't list"] += unlisted
        yield from _with_folder_splits(source, items)

    def _items(self, source: Source, lists: list[Path]) -> list[Utterance | Rejection]:
        """Where the lists of several folders each number their own clips, the folder becomes part of the uid."""
        items = [(source.relative_folder(path), item) for path in lists for item in self.read(source, path)]
        first: dict[str, tuple[str, Path]] = {}
        for folder, item in items:
            if isinstance(item, Utterance):
                other_folder, other_audio = first.setdefault(item.uid, (folder, item.audio))
                if other_folder != folder and other_audio != item.audio:
                    source.explain("Ids: they repeat from folder to folder, so each uid starts with its list's folder")
                    return [replace(item, uid=f"{folder}/{item.uid}".lstrip("/")) for folder, item in items]
        return [item for _, item in items]


@dataclass(frozen=True)
class NameLayout:
    """The audio files' paths follow the pattern of a public corpus.

    Attributes:
        pattern: Matches the end of a path, from a slash up to the audio ending, in any letter case.
        read: Reads the files that match, each with its match.
        sentence_language: Set if the text is a few fixed sentences that `read` supplies.
        shares_speakers_with: The layout of another corpus, if both number their speakers alike.
    """

    name: str
    expects: str
    pattern: str
    read: Callable[[Source, Clips], Items]
    sentence_language: str | None = None
    shares_speakers_with: str = ""

    def match(self, audio: str) -> re.Match[str] | None:
        return re.search(rf"/(?:{self.pattern})\Z", without_ending(audio), re.IGNORECASE | re.ASCII)

    def read_all(self, source: Source) -> Items:
        """Mirrors nest a second copy, or add one as MP3. Of these the best, then the topmost, is read."""
        clips: Clips = []
        first_by_match: dict[str, Path] = {}
        for audio in sorted(source.audio, key=lambda audio: (ending_rank(audio), audio.count("/"))):
            path = Path(audio)
            if not (match := self.match(audio)):
                yield Rejection(file=audio, reason=f"is not named as {self.name} files are ({self.expects})")
            elif (first := first_by_match.setdefault(match[0], path)) is not path and _is_copy(path, first):
                source.skipped["second copies of a clip"] += 1
            else:
                clips.append((path, match))
        clips.sort(key=lambda clip: (clip[1][0], str(clip[0])))
        for path, match in clips[:1]:
            parts = (f"{value} = {name}" for name, value in match.groupdict().items() if value)
            source.explain(f"Paths: in {source.relative(path)}, {', '.join(parts)}")
        # The folders within a match are the corpus's own, and mean something else.
        tops = {match.string[: match.start()] + "/_" for _, match in clips}
        explain_splits(source, source.find_splits(top for top in tops if top.startswith(f"{source.root}/")))
        yield from (_with_split(source, item) for item in self.read(source, clips))


@dataclass(frozen=True)
class FolderLayout:
    """Nothing but folders of audio. `read` is given the files to read, and their folders' splits."""

    name: str
    expects: str
    read: Callable[[Source, list[str], SplitFolders], Items]

    def read_all(self, source: Source) -> Items:
        folders = source.find_splits(source.audio)
        explain_splits(source, folders)
        audio = kept_audio(source, folders)
        source.skipped[f"audio files in {first_few(sorted(folders.omitted))}"] += len(source.audio) - len(audio)
        yield from (_with_split(source, item) for item in self.read(source, audio, folders))


@dataclass(frozen=True)
class ContainerLayout:
    """Files such as Parquet or tar hold the audio and its metadata.

    Attributes:
        find: The files in view that make up such a corpus, if there is one.
        read: Reads all of them.
    """

    name: str
    expects: str
    find: Callable[[Source], list[Path]]
    read: Callable[[Source, list[Path]], Items]


Layout = ListLayout | NameLayout | FolderLayout | ContainerLayout


def utterance_or_rejection(
    file: Path, line: int, uid: str, make: Callable[..., Utterance], *arguments: object
) -> Utterance | Rejection:
    """The utterance that `make(*arguments)` builds from a row, or the row's rejection if that finds it bad."""
    try:
        return replace(make(*arguments), file=file, line=line)
    except BadInputError as error:
        return Rejection(file=str(file), line=line, uid=uid, reason=str(error))


def with_text_file(source: Source, utterance: Utterance, file: Path) -> Utterance | Rejection:
    """The utterance with the text of its own file, if that exists. One bad file mustn't stop the rest."""
    try:
        return replace(utterance, text=" ".join(line for _, line in source.lines(file)) or None)
    except CorpusError as error:
        return Rejection(file=str(file), uid=utterance.uid, reason=str(error).removeprefix(f"{file}: "))


def missing_audio(file: Path, line: int, uid: str) -> Rejection:
    return Rejection(file=str(file), line=line, uid=uid, reason=f"audio file not found: none is named {uid}")


def kept_audio(source: Source, folders: SplitFolders) -> list[str]:
    """The audio files outside the folders that the corpus omits."""
    if not folders.omitted:
        return source.audio
    return [audio for audio in source.audio if not folders.is_omitted(source.relative_folder(audio))]


def explain_splits(source: Source, folders: SplitFolders) -> None:
    if folders.splits:
        source.explain(folders.meaning)


def _with_folder_splits(source: Source, items: list[Utterance | Rejection]) -> Items:
    """Gives rows without a split that of their audio's folder, where the folders tell the rows apart."""
    utterances = [item for item in items if isinstance(item, Utterance)]
    if all(utterance.split for utterance in utterances):
        return iter(items)
    folders = source.find_splits((u.audio for u in utterances), (u.speaker for u in utterances if u.speaker))
    if len({source.split_of(str(utterance.audio)) for utterance in utterances}) < 2:
        return iter(items)
    explain_splits(source, folders)
    return (_with_split(source, item) for item in items)


def _with_split(source: Source, item: Utterance | Rejection) -> Utterance | Rejection:
    if isinstance(item, Rejection) or item.split:
        return item
    split = source.split_of(str(whole_file(item.audio_files[0])))
    return replace(item, split=split) if split else item


def _is_copy(path: Path, first: Path) -> bool:
    try:
        return path.suffix != first.suffix or path.stat().st_size == first.stat().st_size
    except OSError:  # A broken link, which the audio stage will name.
        return False
