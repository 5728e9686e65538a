"""The description as text for a terminal."""

import textwrap

from tfaudio_input.display import counted, duration, visible
from tfaudio_input.report import wording
from tfaudio_input.report.description import Description
from tfaudio_input.report.wording import ReportTable

MAX_FINDINGS = 5
MAX_ROWS = 12
_CELL_WIDTH = 80
_BARS = " ▁▂▃▄▅▆▇█"


def as_text(description: Description) -> str:
    sections = [_opening(description), *_findings(description)]
    dataset, problem = description["dataset"], description["problem"]
    training = [f"Training with {dataset}" if dataset else "Training"]
    for note in wording.training_notes(description):
        training += _paragraph(note)
    if problem:
        training += _paragraph(f"Training can't start. {problem}")
    sections += [
        _titled("Lengths", _with_bars(wording.lengths_table(description), description)),
        *(
            _titled(f"{key.title()}: {len(description[key]):,}", wording.shares_table(description[key], MAX_ROWS))
            for key in ("speakers", "classes")
        ),
        _titled("Unknown symbols", wording.symbols_table(description, MAX_ROWS)),
        training + _aligned(wording.splits_table(description)),
        _titled("Filters", wording.filters_table(description)),
        _titled("Spectrogram bins (--json lists each)", wording.bins_table(description)),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _opening(description: Description) -> list[str]:
    figures = [counted(description["records"], "record")]
    if description["hours"]:
        figures.append(f"{duration(description['hours'])} of audio")
    figures.append(f"{wording.size(description['bytes'])} in {counted(description['shards'], 'shard')}")
    paragraphs = [f"Fields: {', '.join(description['fields'])}", *wording.notes(description)]
    head = f"{visible(description['path'])}: {', '.join(figures)}, {description['rejected']:,} rejected"
    return [head, *(line for paragraph in paragraphs for line in _paragraph(paragraph))]


def _findings(description: Description) -> list[list[str]]:
    sections = [
        [
            f"{wording.FINDING_TITLES[kind]}: {len(found):,}",
            *_paragraph(wording.FINDING_ADVICE[kind]),
            *_aligned(wording.findings_table(kind, found, MAX_FINDINGS)._replace(header=[])),
        ]
        for kind, found in description["findings"].items()
        if found
    ]
    return sections or [["Nothing is flagged."]]


def _with_bars(table: ReportTable, description: Description) -> ReportTable:
    for row, spread in zip(table.rows, description["lengths"].values(), strict=True):
        counts = spread["histogram"]["counts"]
        row.append("".join(_BARS[-(-count * (len(_BARS) - 1) // max(counts))] for count in counts))
    return table._replace(header=[*table.header, ""])


def _titled(title: str, table: ReportTable) -> list[str]:
    return [title, *_aligned(table)] if table.rows else []


def _paragraph(text: str) -> list[str]:
    return textwrap.wrap(visible(text, 2000), 110, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)


def _aligned(table: ReportTable) -> list[str]:
    rows = [[visible(cell, _CELL_WIDTH) for cell in row] for row in (table.header, *table.rows) if row]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.rjust(widths[i]) if i in table.numbers else cell.ljust(widths[i]) for i, cell in enumerate(row))
        for row in rows
    ]
    return [f"  {line}".rstrip() for line in lines] + [f"  and {table.more:,} more (--json)"] * bool(table.more)
