"""The files beside plain folders of audio that say something about it: a transcript for each clip, or a list."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from tfaudio_input.corpus.layout import Items, with_text_file
from tfaudio_input.corpus.lists import MAX_SNIFFED_FILES
from tfaudio_input.corpus.paths import (
    SPREADSHEET_ENDINGS,
    list_ending,
    may_be_metadata,
    names_in,
    without_ending,
    without_our_output,
)
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.tables.evidence import mostly
from tfaudio_input.corpus.utterance import Rejection
from tfaudio_input.display import first_few
from tfaudio_input.errors import CorpusError
from tfaudio_input.textfile import filled_lines

# Best first. The first two are LibriTTS's, which other corpora copy.
_TRANSCRIPT_ENDINGS = (".normalized.txt", ".original.txt", ".lab", ".txt")
_ANNOTATION_ENDINGS = ("textgrid", "srt", "vtt", "eaf", "trn", "stm", "ctm", "rttm", "xml", "yaml", "yml", "cha")
_TIMED_LINE = re.compile(r"\s*[\d.:]+\s+[\d.:]{3,}\s+\S")  # As in HTK's and Audacity's labels.
_IGNORE = "To convert the audio without, pass --format=audio."


def find_transcripts(source: Source) -> dict[str, str]:
    """For each audio file that has one, the text file of its name: beside it, or in a folder such as `txt/`."""
    texts: dict[str, str] = {}
    for ending in _TRANSCRIPT_ENDINGS:
        for file in source.others:
            if file.lower().endswith(ending):
                texts.setdefault(file[: -len(ending)], file)
    clips = {audio: without_ending(audio) for audio in source.audio} if texts else {}
    found = {audio: texts.pop(clip) for audio, clip in clips.items() if clip in texts}
    # Elsewhere a file belongs to a clip if the ends of their paths are equal, and no other's is.
    for levels in (1, 2, 3):
        ends = {audio: tuple(clip.split("/")[-levels:]) for audio, clip in clips.items() if audio not in found}
        counts = Counter(ends.values())
        candidates = defaultdict(list)
        for name in texts:
            candidates[tuple(name.split("/")[-levels:])].append(name)
        for audio, end in ends.items():
            if counts[end] == 1 == len(candidates.get(end, ())):
                found[audio] = texts.pop(candidates[end][0])
    return found


def with_transcripts(source: Source, transcripts: dict[str, str], items: Items) -> Items:
    """Gives each utterance the text of its file, unless the files hold times as well."""
    files = [Path(file) for file in transcripts.values()]
    if mostly(lambda file: _TIMED_LINE.match(source.head(file)), filter(Path.is_file, files[:50])):
        raise CorpusError(
            f"{files[0]} and its like hold times, not plain transcripts. "
            f"List the segments in a table with audio, start, end and text. {_IGNORE}"
        )
    source.explain(f"Text: from a file for each clip, such as {source.relative(files[0])}")
    for item in items:
        if isinstance(item, Rejection) or (file := transcripts.get(str(item.audio))) is None:
            yield item
        else:
            yield with_text_file(source, item, Path(file))


def find_clip_lists(source: Source) -> list[Path]:
    """The files that name the clips or their ids, in whatever form."""
    names = {_name(audio) for audio in source.audio}
    files = [file for file in source.unread() if _name(file).partition(".")[0] not in names]
    paths = [Path(file) for file in files[:MAX_SNIFFED_FILES]]
    return [path for path in paths if path.is_file() and _lists_clips(source.head(path), names)]


def refuse_unread(source: Source, transcripts: dict[str, str]) -> None:
    """Stops at a file that describes the audio and would not be used."""
    if lists := find_clip_lists(source):
        raise CorpusError(
            f"{source.root}: {first_few(map(source.relative, lists))} names the audio files, in no known layout. "
            f"To use it, say what its columns are, as in --columns=audio,text, or pass it as --corpus. {_IGNORE}"
        )
    if sheets := [file for file in source.others if list_ending(file) in SPREADSHEET_ENDINGS]:
        raise CorpusError(f"{sheets[0]} is a spreadsheet, and may describe the audio. Save it as CSV. {_IGNORE}")
    names = {_name(audio) for audio in source.audio if audio not in transcripts}
    notes = [file for file in source.others if may_be_metadata(file) or list_ending(file) in _ANNOTATION_ENDINGS]
    notes += [file for file in source.others if file.lower().endswith(".lab")]
    used = set(transcripts.values())
    if unread := [file for file in notes if file not in used and _name(file).rpartition(".")[0] in names]:
        raise CorpusError(
            f"{source.root}: {first_few(map(source.relative, unread), 3)} describes the clip of its name, but can't be "
            f"read. Put what it says in a table with an `audio` column. {_IGNORE}"
        )


def refuse_lists_beside(source: Source, archive: Path) -> None:
    """Stops at a list of an archive's clips that lies outside it."""
    beside = [str(archive.parent / name) for name in names_in(archive.parent) if may_be_metadata(name)]
    if lists := find_clip_lists(Source(archive.parent, source.audio + without_our_output(beside), source.options)):
        raise CorpusError(
            f"{lists[0]} names the audio files in {archive.name}. To use it, unpack the archive beside it and pass "
            f"the folder. {_IGNORE}"
        )


def _name(file: str) -> str:
    return without_ending(file.rpartition("/")[2]).casefold()


def _lists_clips(head: str, names: set[str]) -> bool:
    """Whether a text names many of the clips, or one in many of its lines."""
    if "\0" in head:
        return False
    lines = [line.casefold() for _, line in filled_lines(head)]
    named: set[str] = set()
    naming_lines = 0
    for line in lines:
        cells = [cell.strip() for cell in re.split(r"""[\t|;,"'(){}\[\]<>/\\=:]""", line)]
        # A word or a number within a sentence may be a clip's name by chance.
        words = [word for word in re.findall(r"[\w.-]+", line) if not (word.isalpha() or word.isdecimal())]
        found = names.intersection(map(without_ending, (*cells, *words, line.split()[0])))
        named |= found
        naming_lines += bool(found)
    return bool(named) and (2 * len(named) > len(names) or len(named) >= 20 or 2 * naming_lines >= len(lines))
