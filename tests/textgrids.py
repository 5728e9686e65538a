"""Writes synthetic TextGrids, laid out as the Montreal Forced Aligner and Praat lay them out."""

from pathlib import Path

import numpy as np

PHONES = ["AH0", "B", "D", "EH1", "IY1", "K", "L", "M", "N", "S", "T", "UW1"]


def textgrid_text(tiers, *, short=False):
    """`tiers` maps each name to its intervals, as (start, end, label)."""
    start = min(intervals[0][0] for intervals in tiers.values())
    end = max(intervals[-1][1] for intervals in tiers.values())
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]

    def add(depth, key, value=""):
        if not short:
            lines.append(f"{'    ' * depth}{key}{value} ")
        elif value != "":
            lines.append(str(value))

    def add_times(depth, first, last):
        add(depth, "xmin = ", first)
        add(depth, "xmax = ", last)

    add_times(0, start, end)
    add(0, "tiers? ", "<exists>")
    add(0, "size = ", len(tiers))
    add(0, "item []:")
    for number, (name, intervals) in enumerate(tiers.items(), start=1):
        add(1, f"item [{number}]:")
        add(2, "class = ", '"IntervalTier"')
        add(2, "name = ", f'"{name}"')
        add_times(2, start, end)
        add(2, "intervals: size = ", len(intervals))
        for place, (first, last, label) in enumerate(intervals, start=1):
            add(2, f"intervals [{place}]:")
            add_times(3, first, last)
            add(3, "text = ", '"' + label.replace('"', '""') + '"')
    return "\n".join(lines) + "\n"


def write_textgrid(path, phones, *, short=False, encoding="utf-8"):
    """`phones` is a list of (start, end, phone), or a dict of tiers."""
    tiers = phones if isinstance(phones, dict) else {"words": [(phones[0][0], phones[-1][1], "word")], "phones": phones}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textgrid_text(tiers, short=short), encoding=encoding)
    return path


def random_phones(seconds, seed=0):
    """About twelve phones a second on a 10 ms grid, with silence at both ends. They don't follow any audio."""
    rng = np.random.default_rng(seed)
    inner = np.cumsum(rng.integers(3, 14, int(seconds * 34))) / 100
    bounds = [0, *inner[inner < seconds - 0.02].tolist(), round(seconds, 6)]
    labels = ["", *rng.choice(PHONES, len(bounds) - 3).tolist(), ""]
    return list(zip(bounds[:-1], bounds[1:], labels, strict=True))
