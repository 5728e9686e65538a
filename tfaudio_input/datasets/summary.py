"""What a dataset shows of itself in a terminal or a notebook."""

import contextlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from tfaudio_input.display import Overview, counted, duration, first_names
from tfaudio_input.errors import SettingsError
from tfaudio_input.records.columns import seconds_of

if TYPE_CHECKING:
    from tfaudio_input.datasets.job import Job


def summary_of(data: "Job") -> Overview:
    if not hasattr(data, "selection"):  # A debugger may ask while the constructor runs.
        return Overview(type(data).__name__, {})
    seconds = seconds_of(data.store, data.hp)
    lines: dict[str, str] = {}
    keys: Iterable[str] = ()
    for split, rows in data.selection.rows.items():
        figures = [counted(len(rows), "record")]
        if hours := np.nansum(seconds[rows]) / 3600:
            figures.append(duration(hours))
        with contextlib.suppress(SettingsError):  # It may have too few records for a batch.
            figures.append(counted(data.schedule(split).steps, "step"))
            keys = keys or data.outputs(split)
        lines[split] = ", ".join(figures) if len(rows) or split == "train" else ""
    lines |= data.selection.left_out_in_words()
    lines["keys"] = ", ".join(keys)
    classes = getattr(data, "classes", [])
    lines["speakers"] = first_names(data.speakers)
    lines["classes"] = "" if classes == data.speakers else first_names(classes)
    lines["transforms"] = ", ".join(type(each).__name__ for each in data.transforms.transforms)
    return Overview(f"{type(data).__name__} of {data.store.url}", lines)
