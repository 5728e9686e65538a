"""Short summaries for a terminal or a notebook, in which users' text stays text."""

import html
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_ORTHOGRAPHIC = "\xa0\u202f\u3000\u200c\u200d"  # Spaces and joiners that French, Japanese or Persian is written with.
_MAX_NAMES = 12


class Overview(NamedTuple):
    """A title over labelled lines. Empty lines are left out."""

    title: str
    lines: Mapping[str, str]

    def text(self) -> str:
        lines = self._shown()
        width = max((len(label) for label, _ in lines), default=0)
        return "\n".join([visible(self.title), *(f"  {label:<{width}}  {line}" for label, line in lines)])

    def html(self) -> str:
        # These classes keep Jupyter from reading text between dollar signs as a formula.
        left = 'style="text-align: left"'
        rows = "".join(
            f"<tr><th {left}>{html.escape(label)}</th><td {left}>{html.escape(line)}</td></tr>"
            for label, line in self._shown()
        )
        title = html.escape(visible(self.title))
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{title}</b><table>{rows}</table></div>'

    def _shown(self) -> list[tuple[str, str]]:
        return [(visible(label), visible(line)) for label, line in self.lines.items() if line]


def visible(text: str, most: int = 400) -> str:
    """One line of at most `most` characters, with control and other invisible characters spelt out."""
    return escaped(text if len(text) <= most else text[: most - 1] + "…", kept=_ORTHOGRAPHIC)


def escaped(text: str, kept: str = "") -> str:
    """Spells out what can't be printed, apart from the characters in `kept`. A corpus must not steer the terminal."""
    return "".join(c if c.isprintable() or c in kept else c.encode("unicode_escape").decode() for c in text)


def duration(hours: float) -> str:
    if hours >= 1:
        return f"{hours:,.2f} h"
    return f"{hours * 60:.1f} min" if hours >= 1 / 60 else f"{hours * 3600:.1f} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Iterable[str], limit: int = 6) -> str:
    """For a message: up to `limit` names, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def first_names(names: Iterable[str]) -> str:
    """`first_few` for a summary, where they have a line to themselves."""
    return first_few(names, _MAX_NAMES)
