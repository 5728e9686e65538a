"""`read_corpus`: opens a corpus, and yields what its layout's reader finds."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Self

from tfaudio_input.corpus.companions import refuse_lists_beside, with_transcripts
from tfaudio_input.corpus.containers.archives import Archive
from tfaudio_input.corpus.held_out import with_listed_splits
from tfaudio_input.corpus.layout import ContainerLayout, FolderLayout, Items, Layout, ListLayout, NameLayout
from tfaudio_input.corpus.layouts import LAYOUTS
from tfaudio_input.corpus.paths import absolute
from tfaudio_input.corpus.pattern import Pattern
from tfaudio_input.corpus.recognition import Recognised, recognise_file, recognise_folder
from tfaudio_input.corpus.source import Options
from tfaudio_input.corpus.utterance import Rejection, Utterance
from tfaudio_input.display import first_few
from tfaudio_input.errors import CorpusError, suggest

FORMATS = tuple(sorted(LAYOUTS))


class Corpus:
    """Yields utterances and rejections, in an order that doesn't depend on the file system.

    Use it in a `with` block, or call `close`, to remove the temporary folder that an archive was unpacked to.

    Attributes:
        skipped: After a pass, reason to count for what was left out on purpose and is no fault.
        understood: After a pass, lines that say what each list, column and folder level was taken for.
    """

    def __init__(
        self, found: Recognised, pattern: Pattern | None, left_out: Counter[str], archive: Archive | None = None
    ) -> None:
        self._layout, self._source, self._files, self._transcripts = found
        self._pattern = pattern
        self._left_out = left_out
        self._archive = archive
        self.skipped: Counter[str] = Counter()
        self.understood: list[str] = []

    @property
    def format(self) -> str:
        """The layout's name, as --format takes it."""
        return self._layout.name

    @property
    def name(self) -> str:
        """The public corpus whose own numbering the speakers have. Empty if their names are the user's."""
        if self._source.options.speaker or (self._pattern and "speaker" in self._pattern.names):
            return ""
        if isinstance(self._layout, NameLayout):
            return self._layout.shares_speakers_with or self._layout.name
        return self._layout.corpus if isinstance(self._layout, ListLayout) else ""

    @property
    def sentence_language(self) -> str | None:
        """The language of the text, if that is a few fixed sentences that the layout supplies."""
        return self._layout.sentence_language if isinstance(self._layout, NameLayout) else None

    def __iter__(self) -> Iterator[Utterance | Rejection]:
        return self._archive.relocated(self._items()) if self._archive else self._items()

    def _items(self) -> Iterator[Utterance | Rejection]:
        source = self._source
        source.skipped, source.understood, source.used = Counter(self._left_out), [], set(map(str, self._files))
        items = self._read()
        if self._transcripts:
            items = with_transcripts(source, self._transcripts, items)
        if self._pattern:
            items = self._pattern.apply(source, items)
        if source.options.speaker:
            items = with_speaker(items, source.options.speaker)
        for item in with_listed_splits(source, items):
            yield _storable(item) if isinstance(item, Utterance) else item
        unread = source.unread()
        source.skipped[f"files that were not read ({first_few(map(source.relative, unread))})"] = len(unread)
        self.skipped = +source.skipped  # Drops the reasons that count nothing.
        self.understood = source.understood

    def close(self) -> None:
        if self._archive:
            self._archive.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self) -> Items:
        if isinstance(self._layout, ContainerLayout):
            return self._layout.read(self._source, self._files)
        if isinstance(self._layout, ListLayout):
            return self._layout.read_all(self._source, self._files)
        return self._layout.read_all(self._source)


def read_corpus(
    path: str | PathLike[str],
    format: str | None = None,
    encoding: str | None = None,
    *,
    columns: str | Sequence[str] | None = None,
    pattern: str | None = None,
    speaker: str | None = None,
    scratch: str | Path | None = None,
) -> Corpus:
    """Opens a corpus.

    Args:
        path: Its folder, one metadata file, or a zip or tar file that holds it.
        format: One of `FORMATS`. None recognises the layout.
        encoding: Of the metadata files. None detects it, file by file.
        columns: A name for each column of a list or table, as in "audio,speaker,_,text", where `_` leaves one out.
            Or pairs for only some, as in "text=normalized,speaker=reader".
        pattern: Takes labels from the audio's paths, as in "{split}/*/{speaker}/*.wav".
        speaker: The speaker of the utterances that have none.
        scratch: The folder in which an archive is unpacked. By default, TMPDIR.

    Example:
        with read_corpus("recordings", pattern="{speaker}/{emotion}_*.wav") as corpus:
            items = list(corpus)
        print(corpus.understood)
    """
    layout = None
    if format is not None and (layout := LAYOUTS.get(format.strip().lower())) is None:
        raise CorpusError(f"Unknown --format={format}. {suggest(format.lower(), FORMATS)}")
    options = Options(encoding, column_names(columns), pattern, speaker, layout.name if layout else None)
    compiled = Pattern(pattern) if pattern else None
    path = absolute(Path(path).expanduser())
    left_out: Counter[str] = Counter()
    if found := _recognise(path, layout, options, left_out):
        return Corpus(found, compiled, left_out)
    archive = Archive(path, scratch)
    with archive.closing_on_error():
        found = _recognise(archive.root, layout, options, left_out)
        assert found  # A folder is no archive.
        found.source.archive = path
        if isinstance(found.layout, FolderLayout) and layout is None:
            refuse_lists_beside(found.source, path)
    return Corpus(found, compiled, left_out, archive)


def _recognise(path: Path, layout: Layout | None, options: Options, left_out: Counter[str]) -> Recognised | None:
    """None for an archive."""
    found: Recognised | None
    try:
        if path.is_dir():
            found = recognise_folder(path, layout, options, left_out)
        elif path.is_file():
            found = recognise_file(path, layout, options)
        else:
            raise CorpusError(f"{path}: no such folder or file. Pass a corpus's folder, or its metadata file.")
    except OSError as error:
        raise CorpusError(f"{error.filename or path}: {error.strerror}. Check the path.") from None
    if found:
        _check_options(path, found, options)
    return found


def with_speaker(items: Items, speaker: str) -> Items:
    """Gives the utterances that have no speaker this one."""
    named = unnamed = 0
    for item in items:
        if isinstance(item, Utterance) and item.speaker in (None, ""):
            item = replace(item, speaker=speaker)
            unnamed += 1
        elif isinstance(item, Utterance):
            named += 1
        yield item
    if named and not unnamed:
        raise CorpusError(
            f"--speaker={speaker} is for a corpus without speakers, and every utterance here has one. "
            "Leave it out, or drop the corpus's own with `_` in --columns, or with --format=audio."
        )


def column_names(columns: str | Sequence[str] | None) -> tuple[str, ...]:
    if not columns:
        return ()
    names = columns.replace("|", ",").split(",") if isinstance(columns, str) else columns
    return tuple(name.strip() or "_" for name in names)


def _check_options(path: Path, found: Recognised, options: Options) -> None:
    """No option is silently ignored."""
    layout = found.layout
    is_packed = isinstance(layout, ContainerLayout)
    if options.columns and not (is_packed or (isinstance(layout, ListLayout) and layout.takes_columns)):
        raise CorpusError(
            f"{path} is read as {layout.name}, with no list or table for --columns to name. "
            "Pass the table as --corpus, or leave out --columns."
        )
    if options.pattern and (is_packed or layout.name == "stems"):
        raise CorpusError(f"{path} is read as {layout.name}, which --pattern doesn't label. Leave it out.")


def _storable(utterance: Utterance) -> Utterance | Rejection:
    """Rejects the stray bytes that file names and JSON escapes can hold, and gives a speaker's accents one form."""
    values = (utterance.uid, utterance.text, utterance.speaker, utterance.emotion, *(utterance.fields or {}).values())
    for value in values:
        if isinstance(value, str) and not value.isascii() and value.encode(errors="replace").decode() != value:
            return utterance.rejected(f"{value[:80]!a} is not valid Unicode. Rename the file or retype the text")
    if utterance.speaker and not unicodedata.is_normalized("NFC", utterance.speaker):
        return replace(utterance, speaker=unicodedata.normalize("NFC", utterance.speaker))
    return utterance
