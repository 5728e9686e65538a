"""The report as one HTML page that needs no script and no other file."""

import base64
import html
from collections.abc import Iterable
from importlib import resources
from string import Template

import numpy as np

from tfaudio_input.display import duration, visible
from tfaudio_input.report import plots, wording
from tfaudio_input.report.clips import MAX_SECONDS, Clip, clip_of, clips_of_comparison
from tfaudio_input.report.description import Description, Report
from tfaudio_input.report.recipe import first_row_of_step
from tfaudio_input.report.record_facts import RecordFacts
from tfaudio_input.report.wording import ReportTable

MAX_ROWS = 50
MAX_PLOTS = 8
SAMPLES = 6
RECIPE_STEPS = 5
CLIPS_PER_FINDING = 3


def as_page(report: Report, description: Description) -> str:
    records = report.records
    shares = (
        _panel(f"{key.title()}: {len(description[key]):,}", _table(wording.shares_table(description[key], MAX_ROWS)))
        for key in ("speakers", "classes")
    )
    fields = ReportTable(["field", "type"], [list(item) for item in description["fields"].items()])
    sections = {
        "Findings": _findings(report, description),
        "Training": _training(description),
        "Recipe": _recipe(records, description),
        "Lengths": _lengths(report, description),
        "Labels": _grid([*shares, _panel("Unknown symbols", _table(wording.symbols_table(description, MAX_ROWS)))]),
        "Spectrogram bins": _bins(description),
        "Samples": _grid((_card(records, row) for row in _sample_rows(records)), "cards"),
        "Fields": _panel("", _table(fields)),
    }
    shown = [(title, title.split()[-1].lower(), body) for title, body in sections.items() if body]
    return Template(resources.files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        path=_text(description["path"]),
        name=_text(description["path"].rstrip("/").rsplit("/", 1)[-1]),
        links="".join(f'<a href="#{anchor}">{title}</a>' for title, anchor, _ in shown),
        figures=_figures(description),
        notes="".join(f'<p class="soft">{_text(note)}</p>' for note in wording.notes(description)),
        sections="\n".join(f'<section id="{anchor}"><h2>{title}</h2>{body}</section>' for title, anchor, body in shown),
    )


def _figures(description: Description) -> str:
    counts = {"speakers": len(description["speakers"]), "classes": len(description["classes"])}
    counts["steps per epoch"] = description["steps_per_epoch"]
    figures = {
        "records": f"{description['records']:,}",
        **({"of audio": duration(description["hours"])} if description["hours"] else {}),
        "on disk": wording.size(description["bytes"]),
        **{label: f"{count:,}" for label, count in counts.items() if count},
        "dropped by filters": f"{sum(description['dropped'].values()):,}",
        "findings": f"{sum(map(len, description['findings'].values())):,}",
    }
    return "".join(f"<div><b>{value}</b>{label}</div>" for label, value in figures.items())


def _findings(report: Report, description: Description) -> str:
    panels = []
    for kind, found in report.findings.items():
        if found:
            cards = [
                _card(report.records, finding.rows[0], wording.finding_detail(kind, finding.facts))
                for finding in found[:CLIPS_PER_FINDING]
            ]
            body = f'<p class="soft">{wording.FINDING_ADVICE[kind]}</p>{"".join(cards)}'
            if len(found) > sum(map(bool, cards)):
                body += _table(wording.findings_table(kind, description["findings"][kind], MAX_ROWS))
            panels.append(_panel(f"{wording.FINDING_TITLES[kind]}: {len(found):,}", body, "warning"))
    return "".join(panels) or '<p class="panel good">Nothing is flagged.</p>'


def _training(description: Description) -> str:
    problem = description["problem"]
    alert = f'<p class="panel warning"><b>Training can\'t start.</b> {_text(problem, 2000)}</p>' if problem else ""
    notes = "".join(f'<p class="soft">{_text(note)}</p>' for note in wording.training_notes(description))
    splits = _panel(description["dataset"] or "Splits", notes + _table(wording.splits_table(description)))
    return alert + splits + _panel("Filters", _table(wording.filters_table(description)))


def _recipe(records: RecordFacts, description: Description) -> str:
    data = records.training.data
    if data is None or not data.transforms or description["problem"]:
        return ""
    panels = []
    for step in range(RECIPE_STEPS):
        comparison = first_row_of_step(data, step)
        before, after = clips_of_comparison(data, comparison)
        speed = f" at speed {comparison.speed:g}" if comparison.speed != 1 else ""
        figures = [_titled_clip("Before", before), _titled_clip(f"After{speed}", after)]
        uids = ", ".join(records.store.uids(np.array(comparison.rows)))
        panels.append(_panel(f"Step {step}: {uids}", _grid(figures, "pair")))
    names = _text(" → ".join(description["transforms"]), 2000)
    basis = f"The first row of the first {RECIPE_STEPS} training steps, up to {MAX_SECONDS} s of each."
    return f'<p>{names}</p><p class="soft">{basis}</p>{"".join(panels)}'


def _lengths(report: Report, description: Description) -> str:
    records = report.records
    spreads = list(description["lengths"].items())[:MAX_PLOTS]
    panels = [_panel(f"Records by {name}", plots.histogram(**spread["histogram"])) for name, spread in spreads]
    if (both := records.in_subset & (records.symbols > 0) & (records.seconds > 0)).any():
        flagged = np.isin(np.flatnonzero(both), [finding.rows[0] for finding in report.findings["text_mismatch"]])
        plot = plots.scatter(records.symbols[both], records.seconds[both], flagged)
        panels.append(_panel("Seconds by length of text", plot))
    return _grid(panels) + _panel("", _table(wording.lengths_table(description)))


def _bins(description: Description) -> str:
    panels = []
    for name, bins in description["bins"].items():
        mean, deviation = np.array([bins["mean"], bins["std"]], float)
        plot = plots.band(mean, deviation) if np.isfinite(deviation).all() else "<p>Some are NaN or infinite.</p>"
        panels.append(_panel(name, f'{plot}<p class="soft">Mean ± deviation over {wording.bins_basis(bins)}.</p>'))
    return _grid(panels)


def _sample_rows(records: RecordFacts) -> list[int]:
    """From the shortest record to the longest."""
    rows = np.flatnonzero(records.seconds * records.in_subset)
    rows = rows[np.argsort(records.seconds[rows], kind="stable")]
    return rows[np.linspace(0, len(rows) - 1, min(SAMPLES, len(rows))).round().astype(int)].tolist()


def _card(records: RecordFacts, row: int, finding: str = "") -> str:
    clip = clip_of(records, row)
    if not clip:
        return ""
    rows = np.array([row])
    labels = [names[ids[row]] for names, ids in (records.speakers, records.classes) if ids[row] >= 0]
    facts = " · ".join([f"{records.seconds[row]:.1f} s", *labels, records.splits[row], clip.source])
    lines = {"finding": finding, "said": records.texts(rows)[0], "soft": facts}
    return (
        f"<figure>{_media(clip)}<figcaption><b>{_text(records.store.uids(rows)[0])}</b>"
        + "".join(f'<p class="{style}" dir="auto">{_text(line)}</p>' for style, line in lines.items() if line)
        + "</figcaption></figure>"
    )


def _titled_clip(title: str, clip: Clip) -> str:
    caption = f'<b>{title}</b> <span class="soft">{clip.source}</span>'
    return f"<figure>{_media(clip)}<figcaption>{caption}</figcaption></figure>"


def _media(clip: Clip) -> str:
    player = f'<audio controls src="{_data("audio/flac", clip.flac)}"></audio>' if clip.flac else ""
    return f'<div><img alt="Spectrogram" src="{_data("image/png", clip.png)}">{player}</div>'


def _table(table: ReportTable) -> str:
    def row(tag: str, cells: list[str]) -> str:
        styles = (' class="number"' if i in table.numbers else "" for i in range(len(cells)))
        parts = (f"<{tag}{style}>{_text(cell)}</{tag}>" for style, cell in zip(styles, cells, strict=True))
        return f"<tr>{''.join(parts)}</tr>"

    if not table.rows:
        return ""
    more = f'<p class="soft">And {table.more:,} more, which --json lists.</p>' if table.more else ""
    body = "".join(row("td", cells) for cells in table.rows)
    return (
        f'<div class="scroll"><table><thead>{row("th", table.header)}</thead><tbody>{body}</tbody></table></div>{more}'
    )


def _panel(title: str, body: str, style: str = "") -> str:
    heading = f"<h3>{_text(title)}</h3>" if title else ""
    return body and f'<div class="panel {style}">{heading}{body}</div>'


def _grid(parts: Iterable[str], style: str = "") -> str:
    body = "".join(parts)
    return body and f'<div class="columns {style}">{body}</div>'


def _text(text: str, most: int = 400) -> str:
    return html.escape(visible(text, most))


def _data(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
