"""rejected.tsv, and the limit on how much of a corpus may be in it."""

import contextlib
import csv
import io
from collections.abc import Collection, Iterable, Sequence

from tfaudio_input.corpus import Rejection
from tfaudio_input.errors import CorpusError, SettingsError
from tfaudio_input.records.manifest import Manifest
from tfaudio_input.records.ownership import REJECTED_NAME
from tfaudio_input.records.storage import Storage
from tfaudio_input.spreadsheet import escaped_formula, table_text

DEFAULT_MAX_REJECTED = 0.05
_HEADER = ("file", "line", "uid", "reason")

Row = list[str]


def check_max_rejected(max_rejected: float) -> None:
    if not 0 <= max_rejected <= 1:
        raise SettingsError(f"max_rejected={max_rejected} is no fraction. Give 0 to 1, such as 0.1 for 10%.")


def check_rejections(records: int, rejections: list[Rejection], limit: float, where: str, more: str = "") -> None:
    total = records + len(rejections)
    if not total:
        raise CorpusError("There is nothing to write: the input holds no utterance.")
    if not records or len(rejections) / total > limit:
        first = "".join(f"\n  {with_place(rejection)}" for rejection in rejections[:3])
        verdict = f"That is over max_rejected={limit:g}: fix them, or raise it. " if records else ""
        raise CorpusError(f"{len(rejections):,} of {total:,} inputs were rejected. {verdict}{where}{first}{more}")


def list_and_check(
    storage: Storage, records: int, rejections: Iterable[Rejection], limit: float, earlier: Sequence[Row] = ()
) -> None:
    """Writes the list, with the `earlier` rows first, and raises if too many inputs were rejected."""
    ordered = _in_order(rejections)
    write_rows(storage, [*earlier, *rows_of(ordered)])
    check_rejections(records, ordered, limit, f"{storage.path(REJECTED_NAME)} lists them all.")


def rows_of(rejections: Iterable[Rejection]) -> list[Row]:
    """As they are read back from the list."""
    cells = ((r.file, r.line or "", r.uid, _reason(r)) for r in rejections)
    return [[escaped_formula(str(cell).encode(errors="backslashreplace").decode()) for cell in row] for row in cells]


def write_rows(storage: Storage, rows: Iterable[Row]) -> None:
    storage.write(REJECTED_NAME, table_text(_HEADER, rows).encode())


def with_place(rejection: Rejection) -> str:
    line = f", line {rejection.line}" if rejection.line else ""
    return f"{rejection.file}{line}: {_reason(rejection)}"


class EarlierRejections:
    """What finished records list as rejected. Offered again and rejected again, it counts against no limit."""

    def __init__(self, storage: Storage, manifest: Manifest) -> None:
        self.rows: list[Row] = []
        with contextlib.suppress(FileNotFoundError, csv.Error):  # The rows after those are a failed append's.
            self.rows = _parsed(storage.read_all(REJECTED_NAME, 1 << 32))[: manifest.rejected]
        self._keys = set(map(_key, self.rows))

    def others_among(self, rejections: Sequence[Rejection]) -> list[Rejection]:
        return [r for r, row in zip(rejections, rows_of(rejections), strict=True) if _key(row) not in self._keys]

    def updated(self, rejections: Iterable[Rejection], stored: Collection[str], files: Collection[str]) -> list[Row]:
        """The list once these uids are `stored`, and these `files` were read again."""
        now = rows_of(_in_order(rejections))
        settled = set(map(_key, [*now, *rows_of(Rejection(file="", uid=uid, reason="") for uid in stored)]))
        return [row for row in self.rows if _key(row) not in settled and (row[2] or row[0] not in files)] + now


def _key(row: Row) -> tuple[str, ...]:
    file, line, uid, _ = row
    return (uid,) if uid else (file, line)


def _parsed(data: bytes) -> list[Row]:
    lines = io.StringIO(data.decode(errors="replace"), newline="")
    return [row for row in csv.reader(lines, delimiter="\t") if len(row) == len(_HEADER)][1:]


def _in_order(rejections: Iterable[Rejection]) -> list[Rejection]:
    return sorted(rejections, key=lambda rejection: (rejection.file, rejection.line or 0))


def _reason(rejection: Rejection) -> str:
    return " ".join(rejection.reason.removeprefix(f"{rejection.file}: ").split())
