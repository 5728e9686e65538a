"""What `add_fields` reports."""

import dataclasses

from tfaudio_input.corpus import Rejection
from tfaudio_input.display import escaped, first_few

_MAX_SHOWN = 10


@dataclasses.dataclass(frozen=True)
class Addition:
    """What `add_fields` did. `print` it for a few lines of text."""

    fields: list[str]
    matched: int
    not_in_table: list[str]  # uids of the records that the table has no row for.
    not_in_records: list[str]  # uids of the rows that no record has.
    unchanged: bool = False
    rejected: list[Rejection] = dataclasses.field(default_factory=list)  # Records without a usable TextGrid.
    understood: list[str] = dataclasses.field(default_factory=list)  # What was found among the TextGrids.

    def __str__(self) -> str:
        names = ", ".join(self.fields)
        lines = self.understood or [f"{self.matched:,} records have a row in the table."]
        for uids, text in [(self.not_in_table, "records have no row"), (self.not_in_records, "rows match no record")]:
            if uids:
                lines = [*lines, f"{len(uids):,} {text}: {first_few(uids, _MAX_SHOWN)}"]
        if self.rejected:
            lines = [*lines, f"{len(self.rejected):,} records got no alignment:", *listed(self.rejected)]
        headline = f"Nothing to do: {names} is there already." if self.unchanged else f"Added {names}."
        return "\n  ".join(map(escaped, [headline, *lines]))


def listed(rejections: list[Rejection]) -> list[str]:
    """A line for each of the first few."""
    more = [f"  and {len(rejections) - _MAX_SHOWN:,} more"] if len(rejections) > _MAX_SHOWN else []
    return [f"  {rejection.uid}: {rejection.reason}" for rejection in rejections[:_MAX_SHOWN]] + more
