"""Rows that carry their own audio, as those of Parquet files, tar shards and Hugging Face datasets do."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from tfaudio_input.corpus.containers.part_reader import PartReader
from tfaudio_input.corpus.containers.parts import Part
from tfaudio_input.corpus.labels import is_emotion
from tfaudio_input.corpus.layout import Items
from tfaudio_input.corpus.paths import folder_of, without_ending
from tfaudio_input.corpus.splits import SplitFolders
from tfaudio_input.corpus.tables.columns import Table
from tfaudio_input.corpus.tables.roles import CORPUS_ROLES, IGNORED, given_names
from tfaudio_input.corpus.tables.rows import Row, plain_name
from tfaudio_input.corpus.utterance import Rejection, Split, Utterance
from tfaudio_input.display import first_few
from tfaudio_input.errors import BadInputError, CorpusError

MEASURED_CLIPS = 5
MAX_CUT_ERROR_SECONDS = 0.15  # Encoders pad a clip, and tables round its times.
_CLASS_COLUMNS = ("label", "class", "cls")


@dataclass(frozen=True, slots=True, kw_only=True)
class PackedRow:
    """One row of a container.

    Attributes:
        cells: By column. Those of the audio columns don't count.
        audio: Its address, or the fault that keeps the row from being used.
        file: The container, for messages.
        line: The row's number there, counted from 1.
        name: What the container calls the clip, if anything. It is the uid if no two rows share one.
        place: A name made of `file` and `line`, which is the uid otherwise.
        split: The split of its container.
    """

    cells: dict[str, Any]
    audio: Any
    file: str
    line: int
    name: str | None
    place: str
    split: Split | None = None


class PackedTable:
    """Settles which column is the audio before any row is read, and leaves the other roles to `Table`.

    Args:
        origin: The corpus, for messages.
        columns: All its columns, in order.
        audio_columns: Those that hold audio.
        given: The entries of --columns.
        class_columns: Those whose cells are the names of classes.

    Attributes:
        audio_column: The one that is read.
    """

    def __init__(
        self,
        origin: str | Path,
        columns: Sequence[str],
        audio_columns: Sequence[str],
        given: Sequence[str],
        class_columns: Collection[str] = (),
    ) -> None:
        self._origin = origin
        self._columns = columns
        self._class_columns = class_columns
        self._given = given_names(origin, columns, given) if given else {}
        self.audio_column = self._choose(audio_columns)
        self._names = dict.fromkeys(audio_columns, IGNORED) | {self.audio_column: "audio"}
        if kept := [name for column, name in self._given.items() if name != self._names.get(column, name)]:
            raise CorpusError(f"{origin}: --columns gives {kept[0]!r} to a column of audio. Write `audio` or `_`.")

    def leave_out(self, column: str) -> None:
        """For a column that is not read. The summary shows it as not used."""
        if self._given.get(column, IGNORED) != IGNORED:
            raise CorpusError(f"{self._origin}: the column {column} is binary or too large to be read. Leave it out.")
        self._names.setdefault(column, IGNORED)

    def utterances(self, rows: Sequence[PackedRow], explain: Callable[[str], None], *, are_cut: bool = False) -> Items:
        """An utterance or a rejection for each row. With `are_cut`, no column says which stretch to read."""
        rows = _with_folder_splits(rows, explain)
        names = self._settled_names(rows, explain)
        table = self._table(rows, names)
        times = [column for column in table.time_columns if column not in self._given]
        if times and (are_cut or self._are_cut_already(table, rows, times)):
            explain(f"Times: the clips are cut already, so {first_few(times)} only say where they came from")
            table = self._table(rows, names | {column: f"original_{plain_name(column)}" for column in times})
        explain(table.meaning)
        return _utterances(table, rows)

    def _choose(self, audio_columns: Sequence[str]) -> str:
        asked = [column for column, name in self._given.items() if name == "audio"]
        left = asked or [column for column in audio_columns if self._given.get(column) != IGNORED]
        if len(left) > 1:
            left = [column for column in left if plain_name(column) == "audio"] or left
        if len(left) == 1 and left[0] in audio_columns:
            return left[0]
        if not audio_columns:
            raise CorpusError(
                f"{self._origin}: no column holds audio. Its columns are: {first_few(self._columns, 40)}."
            )
        raise CorpusError(
            f"{self._origin}: the audio is in {' and '.join(audio_columns)}. "
            f"Pass --columns=audio={audio_columns[0]}, or the one that you mean."
        )

    def _settled_names(self, rows: Sequence[PackedRow], explain: Callable[[str], None]) -> dict[str, str]:
        names = self._names | self._given
        free = {plain_name(column): column for column in self._columns if column not in names}
        for column in [free[name] for name in CORPUS_ROLES["uid"] if name in free]:
            # FLEURS numbers its sentences, and many corpora count from 0 in each split.
            if _repeats([row.cells.get(column) for row in rows]):
                explain(f"Ids: the column {column} repeats itself, so it is not the uid")
                names[column] = f"original_{plain_name(column)}"
        if "emotion" not in names.values() and free.keys().isdisjoint(CORPUS_ROLES["emotion"]):
            for column in [free[name] for name in _CLASS_COLUMNS if name in free]:
                labels = {str(row.cells[column]) for row in rows if row.cells.get(column) is not None}
                if column in self._class_columns or (labels and all(map(is_emotion, labels))):
                    return names | {column: "emotion"}  # Where records keep any class.
        return names

    def _table(self, rows: Sequence[PackedRow], names: Mapping[str, str]) -> Table:
        empty = dict.fromkeys(self._columns)
        cells = (empty | row.cells | {self.audio_column: row.audio} for row in rows)
        pairs = [f"{name}={column}" for column, name in names.items()]
        return Table(self._origin, (Row(0, row) for row in cells), pairs, lambda cell: isinstance(cell, Part | Path))

    def _are_cut_already(self, table: Table, rows: Sequence[PackedRow], times: list[str]) -> bool:
        """GigaSpeech, AMI and others keep the times that each clip had in its recording. The clips' lengths tell."""
        timed = (item for item in _utterances(table, rows) if isinstance(item, Utterance) and item.start)
        samples = list(islice(timed, MEASURED_CLIPS))
        with PartReader(sample.audio for sample in samples if isinstance(sample.audio, Part)) as parts:
            verdicts = {_is_cut(sample, _seconds(sample.audio, parts)) for sample in samples} - {None}
        if not samples or len(verdicts) == 1:
            return True in verdicts
        raise CorpusError(
            f"{self._origin}: can't tell whether {first_few(times)} say which stretch of each clip to read. If so, "
            f"pass --columns=start={times[0]} and so on for end or duration. If not, write `_` or a name of your own."
        )


def _with_folder_splits(rows: Sequence[PackedRow], explain: Callable[[str], None]) -> Sequence[PackedRow]:
    """Where the containers have no splits, the folders in the clips' own names may."""
    folders = SplitFolders(() if any(row.split for row in rows) else (folder_of(row.name or "") for row in rows))
    if not folders.splits:
        return rows
    explain(folders.meaning)
    return [replace(row, split=folders.split_of(folder_of(row.name or ""))) for row in rows]


def _utterances(table: Table, rows: Sequence[PackedRow]) -> Iterator[Utterance | Rejection]:
    use_names = all(row.name for row in rows if not isinstance(row.audio, BadInputError))
    use_names = use_names and not _repeats([row.name for row in rows])
    for packed, row in zip(rows, table.rows, strict=True):
        uid = (use_names and packed.name) or packed.place
        try:
            if isinstance(packed.audio, BadInputError):
                raise BadInputError(str(packed.audio))
            yield replace(table.utterance(row, packed.audio, uid, packed.split), file=packed.file, line=packed.line)
        except BadInputError as error:
            yield Rejection(file=packed.file, line=packed.line, uid=uid, reason=str(error))


def _repeats(cells: list[Any]) -> bool:
    counts = Counter(str(cell) for cell in cells if cell is not None)
    return counts.total() > len(counts)


def _is_cut(utterance: Utterance, seconds: float | None) -> bool | None:
    """Whether a clip of this length is the utterance's stretch, rather than holding it. None if that doesn't show."""
    if seconds is None:
        return None
    if (utterance.end or utterance.start) > seconds + MAX_CUT_ERROR_SECONDS:
        return True
    return seconds - (utterance.end - utterance.start) <= MAX_CUT_ERROR_SECONDS if utterance.end else None


def _seconds(audio: Part | Path, parts: PartReader) -> float | None:
    """The length that the audio's header states, if libsndfile can read it."""
    import soundfile  # Slow to import, and few corpora have times.

    try:
        with parts.open(audio)[0] if isinstance(audio, Part) else audio.open("rb") as file:
            return float(soundfile.info(file).duration)
    except (BadInputError, soundfile.SoundFileError, OSError):
        return None


def named_classes(cells: dict[str, Any], class_names: Mapping[str, Sequence[str]]) -> None:
    """Puts each class's name in place of its number. Hugging Face writes −1 where a test set's labels are withheld."""
    for column, names in class_names.items():
        if isinstance(number := cells.get(column), int):
            if number >= len(names):
                raise BadInputError(f"{column} is {number}, but only {len(names)} classes have names")
            cells[column] = names[number] if number >= 0 else None


def clip_name(path: Any) -> str | None:
    """A clip's name, from the path that it once had. Of an absolute one, only the end says anything about the clip."""
    if not isinstance(path, str):
        return None
    path = path.replace("\\", "/")
    return without_ending(path.rpartition("/")[2] if path.startswith("/") or ":" in path else path)
