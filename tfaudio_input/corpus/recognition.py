"""Decides which layout a file or folder has, and which of its files to read."""

from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tfaudio_input.corpus.companions import find_clip_lists, find_transcripts, refuse_unread
from tfaudio_input.corpus.containers.archives import ARCHIVE_ENDINGS
from tfaudio_input.corpus.layout import ContainerLayout, FolderLayout, Layout, ListLayout, NameLayout, kept_audio
from tfaudio_input.corpus.layouts import LAYOUTS, file_names, folders, stems
from tfaudio_input.corpus.lists import Lists, choose_lists, find_lists, unrecognised
from tfaudio_input.corpus.paths import (
    AUDIO_FOLDERS,
    TABLE_ENDINGS,
    is_audio_file,
    list_ending,
    list_files,
    names_in,
    without_our_output,
)
from tfaudio_input.corpus.source import Options, Source
from tfaudio_input.corpus.splits import has_split_word
from tfaudio_input.corpus.utterance import Utterance
from tfaudio_input.display import first_few
from tfaudio_input.errors import CorpusError

SAMPLED_FILES = 1000
_UNREAD_ARCHIVE_ENDINGS = (".7z", ".rar", ".zst")
_PASS_ONE_ARCHIVE = "Unpack the archives, or pass one zip or tar file itself. For tar shards, pass --format=webdataset."


class Recognised(NamedTuple):
    """`files` are the lists or containers to read, and `transcripts` the text file of each clip that has one."""

    layout: Layout
    source: Source
    files: list[Path]
    transcripts: dict[str, str]


def recognise_file(path: Path, layout: Layout | None, options: Options) -> Recognised | None:
    """None for an archive, whose layout shows only once it is opened."""
    if is_audio_file(path.name):
        raise CorpusError(f"{path} is one audio file. Pass the folder that holds it, or a table that lists it.")
    if not without_our_output([str(path)]):
        raise CorpusError(f"{path} was written by a conversion, and is no corpus. Pass the corpus itself.")
    source = Source(path.parent, [str(path)], options, chosen=path)
    if packed := _containers(source, layout):
        return packed
    if path.name.lower().endswith(ARCHIVE_ENDINGS):
        return None
    if path.name.lower().endswith(_UNREAD_ARCHIVE_ENDINGS):
        raise CorpusError(f"{path} is an archive, but no zip or tar file. Unpack it and pass the folder.")
    layout = layout or next(iter(find_lists(source)), None)
    if layout is None:
        raise unrecognised(source, path)
    if not isinstance(layout, ListLayout):
        raise CorpusError(f"--format={layout.name} reads a folder ({layout.expects}), and {path} is a file.")
    return Recognised(layout, source, [path], {})


def recognise_folder(folder: Path, layout: Layout | None, options: Options, left_out: Counter[str]) -> Recognised:
    source = Source(folder, list_files(folder, left_out), options)
    if packed := _containers(source, layout):
        return packed
    lists: Lists = {}
    if layout is None or isinstance(layout, ListLayout):
        source, lists = _lists(source, layout)
    is_given = layout is not None
    layout = layout or _known_layout(source, lists) or _folder_layout(source)
    if isinstance(layout, ListLayout) and layout in lists:
        return Recognised(layout, source, choose_lists(source, layout.narrow(source, lists[layout])), {})
    if isinstance(layout, NameLayout) and any(map(layout.match, source.audio)):
        return Recognised(layout, source, [], {})
    if isinstance(layout, FolderLayout) and source.audio:
        is_bare = layout is stems.LAYOUT or (is_given and layout is folders.AUDIO)
        return Recognised(layout, source, [], {} if is_bare else find_transcripts(source))
    raise CorpusError(
        f"{folder}: --format={layout.name} expects {layout.expects}, but the folder holds {_contents(source)}. "
        "Check the path, or leave out --format."
    )


def _containers(source: Source, wanted: Layout | None) -> Recognised | None:
    for layout in [wanted] if wanted else LAYOUTS.values():
        if isinstance(layout, ContainerLayout) and (files := layout.find(source)):
            return Recognised(layout, source, files, {})
    return None


def _lists(source: Source, layout: ListLayout | None) -> tuple[Source, Lists]:
    """The lists of the audio, and the folder that they lie in."""
    if lists := find_lists(source, layout):
        return source, lists
    if above := _listed_above(source, layout):
        return above
    if source.options.columns:  # So there is a list, whatever it looks like.
        source.vouched.update(find_clip_lists(source))
        return source, find_lists(source, layout)
    return source, {}


def _listed_above(source: Source, layout: ListLayout | None) -> tuple[Source, Lists] | None:
    """For someone who points at `wavs`: the lists one folder up, if they are about this audio."""
    if source.root.name.lower() not in AUDIO_FOLDERS:
        return None
    parent = source.root.parent
    beside = without_our_output([str(parent / name) for name in names_in(parent) if not is_audio_file(name)])
    files = source.audio + [file for file in beside if Path(file).is_file()]
    trial = Source(parent, files, source.options)

    def is_about_this_audio(kind: ListLayout, path: Path) -> bool:
        items = islice(kind.read(trial, path), SAMPLED_FILES)
        return any(isinstance(item, Utterance) and source.root in Path(str(item.audio)).parents for item in items)

    lists = {
        kind: paths
        for kind, paths in find_lists(trial, layout).items()
        if any(is_about_this_audio(kind, path) for path in paths)
    }
    return (Source(parent, files, source.options), lists) if lists else None


def _known_layout(source: Source, lists: Lists) -> Layout | None:
    """The one layout that fits, other than plain folders. Of two, neither is taken for granted."""
    sample = source.audio[:: len(source.audio) // SAMPLED_FILES + 1]
    named = {} if source.options.columns and lists else _named_layouts(source, sample)
    if any(len(files) == len(sample) for files in named.values()):
        lists = {kind: paths for kind, paths in lists.items() if not _are_extras(source, kind, paths)}
    found: dict[Layout, str] = {kind: first_few(map(source.relative, paths)) for kind, paths in lists.items()}
    found |= {kind: f"files such as {source.relative(files[0])}" for kind, files in named.items()}
    if len(found) == 1 and any(2 * len(files) <= len(sample) for files in named.values()):
        found[folders.AUDIO] = "most of the audio is named otherwise"
    if len(found) > 1:
        options = "; ".join(f"{kind.name} ({evidence})" for kind, evidence in found.items())
        raise CorpusError(
            f"{source.root} fits more than one layout: {options}. "
            "Pass --format=NAME, or the one folder or metadata file that you mean."
        )
    return next(iter(found), None)


def _are_extras(source: Source, layout: ListLayout, lists: list[Path]) -> bool:
    """Whether a public corpus can do without these tables, which the summary then names. Not if they hold splits."""
    matter = (source.is_main_list(path) or has_split_word(source.relative(path)) for path in lists)
    return layout.takes_columns and not any(matter)


def _folder_layout(source: Source) -> FolderLayout:
    """The layout of audio that has no known list and no known names."""
    for file in source.others:
        if list_ending(file) in TABLE_ENDINGS and source.is_main_list(Path(file)):
            raise unrecognised(source, Path(file))
    if not source.audio:
        packed = any(file.lower().endswith(ARCHIVE_ENDINGS + _UNREAD_ARCHIVE_ENDINGS) for file in source.others)
        raise CorpusError(
            f"{source.root}: found no audio files and no list of them. It holds {_contents(source)}. "
            + (_PASS_ONE_ARCHIVE if packed else "Pass a corpus's folder, or its metadata file.")
        )
    splits = source.find_splits(source.audio)
    audio = kept_audio(source, splits)
    if not source.options.pattern and stems.recognises(source, audio):
        return stems.LAYOUT
    refuse_unread(source, find_transcripts(source))
    return folders.AUDIO if source.options.pattern else folders.recognise(source, audio, splits)


def _named_layouts(source: Source, sample: list[str]) -> dict[NameLayout, list[str]]:
    """The layouts whose pattern fits most of the audio in some subfolder, each with the files that it fits."""
    groups = defaultdict(list)
    for audio in sample:
        top, slash, _ = source.relative(audio).partition("/")
        groups[top if slash else ""].append(audio)
    named = {}
    for layout in LAYOUTS.values():
        # The user's own pattern replaces ours, where the names are all that there is.
        if isinstance(layout, NameLayout) and not (source.options.pattern and layout in file_names.LAYOUTS):
            fitting = set(filter(layout.match, sample))
            if any(2 * len(fitting.intersection(group)) > len(group) for group in groups.values()):
                named[layout] = sorted(fitting)
    return named


def _contents(source: Source) -> str:
    return first_few(map(source.relative, source.others[:2] + source.audio + source.others[2:])) or "no files"
