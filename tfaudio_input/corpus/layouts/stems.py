"""Tracks as folders of stems, as in MUSDB18-HQ and Slakh, or a folder for each source, as in WSJ0-2mix and LibriMix."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tfaudio_input.corpus.containers.parts import stem_tracks
from tfaudio_input.corpus.layout import FolderLayout, Items
from tfaudio_input.corpus.paths import ending_rank
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.splits import SplitFolders
from tfaudio_input.corpus.utterance import Rejection, Utterance
from tfaudio_input.errors import CorpusError

MAX_STEMS = 64

_MIXTURE = re.compile(r"(?:linear_)?mix(?:ture)?s?|mix_(?:clean|both|single)\w*", re.IGNORECASE)
_STEM_FILE = re.compile(r"\.stem\.(?:mp4|m4a)\Z", re.IGNORECASE)  # MUSDB18's songs, with a stream for each stem.
_NUMBERED = re.compile(r"(?:s|src|source|stem)_?\d+", re.IGNORECASE)
_BACKING = frozenset(("drums", "bass", "other"))
_SOURCES = _BACKING | {"vocals", "vocal", "accompaniment", "instrumental", "no_vocals", "guitar", "piano"}
_SOURCES |= {"speech", "music", "noise", "sfx"}

# Each track's place, which gives its uid, to the name and the file of each of its stems.
# Every corpus of folders is tried for stems, and `Path`s would take most of the time of listing it.
_Tracks = dict[str, list[tuple[str, str]]]


def recognises(source: Source, audio: list[str]) -> bool:
    """A mixture or the usual sources' names give stems away. Names that merely recur could be speakers' prompts."""
    if 2 * sum(bool(_STEM_FILE.search(file)) for file in audio) > len(audio):
        return True
    by_folder, by_name = _by_folder(source, audio), _by_file_name(audio)
    if _are_tracks(by_folder) or _are_tracks(by_name):
        return True
    names, folders = _common_stems(by_folder), _common_stems(by_name)
    is_worded = names and all(_NUMBERED.fullmatch(name) or not re.search(r"\d", name) for name in names)
    if is_worded or (folders and all(map(_NUMBERED.fullmatch, folders))):
        raise CorpusError(
            f"{source.root}: every folder holds the same names ({', '.join(sorted(names or folders)[:6])}). "
            "Pass --format=stems if they are the sources of one track, or --format=speakers if each folder is a "
            "speaker. If each is a source, pass --pattern='**/{stem}/*'."
        )
    return False


def track(source: Source, uid: str, place: Path, files: Iterable[tuple[str, Path]]) -> Utterance | Rejection:
    """The one utterance of a track's stems, each given as a name and a file."""
    stems: dict[str, Path] = {}
    for name, file in sorted(files, key=lambda stem: ending_rank(stem[1].name)):
        if _MIXTURE.fullmatch(name):
            source.skipped["mixtures, which are the sum of their stems"] += 1
        elif stems.setdefault(_stem_name(name), file) != file:
            source.skipped["second copies of a stem"] += 1
    if _BACKING.issubset(stems) and "accompaniment" in stems:
        del stems["accompaniment"]
        source.skipped["accompaniments, which are drums + bass + other"] += 1
    if not stems:
        return Rejection(file=str(place), uid=uid, reason="holds a mixture and no stems")
    return Utterance(uid=uid, stems=dict(sorted(stems.items())), file=place)


def _read(source: Source, audio: list[str], splits: SplitFolders) -> Items:
    for file in filter(_STEM_FILE.search, audio):
        source.explain("Stems: the audio streams of each .stem.mp4")
        yield Utterance(uid=_STEM_FILE.sub("", source.relative(file)), stems=stem_tracks(file), file=Path(file))
    if not (audio := [file for file in audio if not _STEM_FILE.search(file)]):
        return
    tracks, by_name = _by_folder(source, audio), _by_file_name(audio)
    folders = _common_stems(by_name)
    if not _are_tracks(tracks) and (_are_tracks(by_name) or (folders and all(map(_NUMBERED.fullmatch, folders)))):
        tracks = by_name
    source.explain(
        f"Folder levels: each folder is {'a stem' if tracks is by_name else 'a track, with a file per stem'}"
    )
    for place, files in zip(map(Path, tracks), tracks.values(), strict=True):
        uid = source.relative(place) if place != source.root else place.name
        yield track(source, uid, place, ((name, Path(file)) for name, file in files))


def _by_folder(source: Source, audio: list[str]) -> _Tracks:
    tracks = defaultdict(list)
    for file in audio:
        above, folder, name = _levels(file)
        # Slakh keeps the stems in <track>/stems/, below the mixture.
        nested = folder.lower() == "stems" and Path(above or "/").is_relative_to(source.root)
        tracks[(above or "/") if nested else f"{above}/{folder}"].append((name, file))
    return tracks


def _by_file_name(audio: list[str]) -> _Tracks:
    tracks = defaultdict(list)
    for file in audio:
        above, folder, name = _levels(file)
        tracks[f"{above}/{name}"].append((folder, file))
    return tracks


def _levels(file: str) -> tuple[str, str, str]:
    """For /a/b/c/d.wav, these are /a/b, c and d."""
    parent, _, name = file.rpartition("/")
    above, _, folder = parent.rpartition("/")
    return above, folder, name.rpartition(".")[0]


def _stem_name(name: str) -> str:
    """`Vocals` is "vocals", and a name of the user's own keeps its capitals."""
    return name.lower() if name.lower() in _SOURCES else name


def _are_tracks(tracks: _Tracks) -> bool:
    def is_track(names: set[str]) -> bool:
        has_mixture = any(map(_MIXTURE.fullmatch, names))
        return 1 < len(names) <= MAX_STEMS and (has_mixture or 2 * len(names & _SOURCES) >= max(len(names), 3))

    several = (files for files in tracks.values() if len(files) > 1)
    return 2 * sum(is_track({_stem_name(name) for name, _ in files}) for files in several) > len(tracks)


def _common_stems(tracks: _Tracks) -> frozenset[str]:
    """The names of the stems, if there are several tracks and all have the same."""
    names, *others = {frozenset(name for name, _ in files) for files in tracks.values()}
    return names if len(tracks) > 1 and not others and 1 < len(names) <= MAX_STEMS else frozenset()


LAYOUT = FolderLayout("stems", "<track>/<stem>.wav or <stem>/<track>.wav", _read)
