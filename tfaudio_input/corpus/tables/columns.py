"""Reads a table's rows by what their columns mean. Corpora and the tables of `tfaudio add-fields` share this."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfaudio_input.corpus.labels import canonical_emotion
from tfaudio_input.corpus.paths import is_audio_file
from tfaudio_input.corpus.splits import splits_among
from tfaudio_input.corpus.tables.roles import CORPUS_ROLES, IGNORED, Roles, find_roles, given_names
from tfaudio_input.corpus.tables.rows import Row, check_width, plain_name
from tfaudio_input.corpus.tables.soft_labels import SoftLabelColumns
from tfaudio_input.corpus.tables.times import TimeColumns
from tfaudio_input.corpus.tables.values import column_reader, is_no_number, to_array, to_text
from tfaudio_input.corpus.utterance import Split, Utterance
from tfaudio_input.display import first_few
from tfaudio_input.errors import BadInputError

_EMBEDDINGS = {
    "arousal_embedding": "arousal_embedding",
    "valance_embedding": "valance_embedding",
    "valence_embedding": "valance_embedding",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Annotation:
    """What a table says about one utterance. The attributes mean the same as those of `Utterance`."""

    text: str | None = None
    speaker: str | None = None
    emotion: str | None = None
    split: Split | None = None
    soft_labels: Mapping[str, Mapping[str, float]] | None = None
    fields: Mapping[str, Any] | None = None


def _is_audio_path(cell: Any) -> bool:
    return isinstance(cell, str) and is_audio_file(cell)


class Table:
    """Rows, with a role or a type for each column. The methods raise BadInputError for a bad row.

    Args:
        origin: The table, for messages.
        rows: All of them, since a column is judged as a whole. Their cells may hold any value.
        given: The entries of --columns.
        names_audio: Whether a cell holds audio, or names an audio file.
        roles: The roles to look for. Without "audio", the table has no times either.
        has_header: False if the columns have no names of their own.
        decimal_comma: Whether the table writes a half as 0,5.

    Attributes:
        names: Each column to the role or the field that it is read as.
    """

    def __init__(
        self,
        origin: str | Path,
        rows: Iterable[Row],
        given: Sequence[str] = (),
        names_audio: Callable[[Any], bool] = _is_audio_path,
        *,
        roles: Roles = CORPUS_ROLES,
        has_header: bool = True,
        decimal_comma: bool = False,
    ) -> None:
        self.rows = list(rows)
        columns: dict[str, list[Any]] = {}
        for row in self.rows:
            for column, cell in row.cells.items():
                columns.setdefault(column, []).append(cell)
        check_width(origin, len(columns))
        settled = given_names(origin, list(columns), given) if given else {}
        self.names = find_roles(origin, columns, roles, settled, names_audio, has_header)
        self._roles = {role: [column for column, name in self.names.items() if name == role] for role in roles}
        own = {name: columns[column] for column, name in self.names.items() if name not in (*roles, IGNORED)}
        splits = {str(cell).strip() for column in self._roles.get("split", ()) for cell in columns[column]}
        self._splits = splits_among(name for name in splits if not is_no_number(name))

        files = columns[self._roles["audio"][0]] if self.has("audio") else []
        timed = own if "audio" in roles else {}
        self._times = TimeColumns(origin, timed, files, list(settled.values()), decimal_comma)
        own = {name: cells for name, cells in own.items() if name not in self._times.roles}
        self._soft_labels = SoftLabelColumns(own, decimal_comma)
        self._fields = {
            name: column_reader(name, cells, decimal_comma)
            for name, cells in own.items()
            if name not in self._soft_labels.columns
        }
        starting = (row for row in self.rows if self._times.roles and self._times.has_start(self._named(row)))
        self._segmented = {str(self.cell(row, "audio")) for row in starting}

    @property
    def meaning(self) -> str:
        """What each column was taken for, as a line of the summary."""
        meanings = []
        for column, name in self.names.items():
            meaning = self._times.roles.get(name, name)
            if name in self._fields:
                meaning = "a field" if name == column else f"the field {name}"
            elif name in self._soft_labels.columns:
                meaning = "a soft label"
            meanings.append(f"{column} = {'not used' if name == IGNORED else meaning}")
        return f"Columns: {first_few(meanings, 40)}"

    @property
    def time_columns(self) -> list[str]:
        """The columns that were taken for a start, an end or a duration."""
        return [column for column, name in self.names.items() if name in self._times.roles]

    def has(self, role: str) -> bool:
        return bool(self._roles.get(role))

    def cell(self, row: Row, role: str) -> Any:
        """The row's value for a role such as "audio", as it is. None if it has none."""
        if row.fault:
            raise BadInputError(row.fault)
        return next((row.cells[column] for column in self._roles.get(role, ()) if column in row.cells), None)

    def text(self, row: Row, role: str) -> str | None:
        return to_text(self.cell(row, role), role)

    def annotation(self, row: Row) -> Annotation:
        emotion = self.text(row, "emotion")
        cells = self._named(row)
        return Annotation(
            text=self.text(row, "text"),
            speaker=self.text(row, "speaker"),
            emotion=canonical_emotion(emotion) if emotion and not _is_placeholder(emotion) else None,
            split=self._split(self.text(row, "split")),
            soft_labels=self._soft_labels.read(cells) or None,
            fields=self._own_fields(cells) or None,
        )

    def utterance(self, row: Row, audio: Any, uid: str, split: Split | None = None) -> Utterance:
        """The row's utterance, with `audio` as its audio. `uid` and `split` hold unless the row has its own."""
        said = self.annotation(row)
        is_segment = bool(self._segmented) and str(self.cell(row, "audio")) in self._segmented
        start, end = self._times.read(self._named(row), audio, is_segment)
        if start or end:  # Several rows may share the file.
            uid += f"_{start * 1000:.0f}-{'end' if end is None else f'{end * 1000:.0f}'}"
        return Utterance(
            uid=self.text(row, "uid") or uid,
            audio=audio,
            start=start,
            end=end,
            text=said.text,
            speaker=said.speaker,
            emotion=said.emotion,
            split=said.split or split,
            soft_labels=said.soft_labels,
            fields=said.fields,
        )

    def _split(self, name: str | None) -> Split | None:
        if name is None or is_no_number(name):
            return None
        if name not in self._splits:
            raise BadInputError(f"split is {name[:40]!r}. Write train, valid or test")
        return self._splits[name]

    def _named(self, row: Row) -> dict[str, Any]:
        return {self.names[column]: cell for column, cell in row.cells.items()}

    def _own_fields(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        fields = {}
        for name, cell in cells.items():
            if name not in self._fields:
                continue
            if embedding := _EMBEDDINGS.get(plain_name(name)):
                if not is_no_number(cell):
                    fields[embedding] = to_array(cell, name, np.float32)
            elif (value := self._fields[name](cell)) is not None:
                fields[name] = value
        return fields


def _is_placeholder(text: str) -> bool:
    """Whether a program wrote this for a missing label. "none" may well be a class."""
    return is_no_number(text) and text.lower() != "none"
