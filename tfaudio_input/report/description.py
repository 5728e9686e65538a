"""`describe`: the whole report as a JSON-ready dict."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tfaudio_input.datasets.base import DataSet
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.splits import SPLIT_IDS
from tfaudio_input.records.columns import Where
from tfaudio_input.records.store import Locations
from tfaudio_input.records.subset import EXCLUDED
from tfaudio_input.report.batches import batch_summary
from tfaudio_input.report.bins import bin_statistics
from tfaudio_input.report.exclude_file import flagged_uids, write_uids
from tfaudio_input.report.findings import findings_of
from tfaudio_input.report.levels import levels_of
from tfaudio_input.report.record_facts import RecordFacts
from tfaudio_input.report.wording import summary
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.base import Transform
from tfaudio_input.transforms.one_of import OneOf

HISTOGRAM_BARS = 24


class Description(dict[str, Any]):
    """A JSON-ready dict that shows itself as a summary."""

    already_excluded: Sequence[str] = ()

    def write_exclude(self, path: str | os.PathLike[str], kinds: Iterable[str] | None = None) -> int:
        """Writes the flagged uids, and those that `exclude` listed already, to a new file. Returns their number.

        Of each group of duplicates, one is left off the list.

        Args:
            path: A .csv file gets commas, and any other tabs. One that exists is refused.
            kinds: The keys of "findings" to list, such as `["silent", "text_mismatch"]`. By default, all.
        """
        reasons = dict.fromkeys(self.already_excluded, "excluded before") | flagged_uids(self["findings"], kinds)
        write_uids(path, reasons)
        return len(reasons)

    def __repr__(self) -> str:
        return summary(self).text()

    def _repr_html_(self) -> str:
        return summary(self).html()


def describe(
    path: Locations,
    hp: HParams | None = None,
    *,
    dataset: type[DataSet] | None = None,
    transforms: Iterable[Transform] | None = None,
    where: Where | None = None,
) -> Description:
    """Says what is in the records, what is wrong with them, and what training would do with them.

    Args:
        path: A records folder, or several, as for a dataset.
        hp: The settings to filter, split and batch with. By default, the records' own.
        dataset: The class to plan batches with. By default, the one that the settings and fields suggest.
        transforms: Those to plan batches with, in place of the settings' own.
        where: Chooses a subset, as it does for a dataset.

    Returns:
        A JSON-ready dict that prints as a short summary. Its method `write_exclude(path, kinds=None)` writes the
        flagged uids to a new file for the setting `exclude`, and returns their number. These are its main keys, and
        docs/describe.md lists all.

    Keys:
        records, hours, bytes: The totals.
        findings: The records that look wrong, in a list each for "silent", "clipped", "text_mismatch", "duplicates" and
            "duplicates_across_splits".
        lengths: The distribution of "seconds", "frames" and "symbols", with "min", "median", "max" and a histogram.
        speakers, classes: For each name, its records and hours, and its records in each split.
        dropped: For each of the dataset's filters, the records that it drops.
        splits: For "train", "valid" and "test", the "records", "hours", "steps" and the shares of "padding".
        problem: Why training can't start, or None.

    Raises:
        RecordsError: The records are missing, unfinished or damaged.

    Example:
        >>> from tfaudio_input import HParams, describe
        >>> report = describe("records", HParams.load("records", batch_size=4, max_frames=250))
        >>> report["records"], report["dropped"]["over max_frames=250"], report["splits"]["train"]["steps"]
        (48, 2, 10)
        >>> report["findings"]["clipped"], report["problem"]
        ([], None)
    """
    return Report(RecordFacts(path, hp, dataset, transforms, where)).description()


class Report:
    def __init__(self, records: RecordFacts) -> None:
        self.records = records
        self.levels = levels_of(records)
        self.findings = findings_of(records, self.levels)

    def description(self) -> Description:
        selection = self.records.training.selection
        description = Description(self._facts())
        listed = self.records.store.uids(np.flatnonzero(selection.reasons.get(EXCLUDED, [])))
        description.already_excluded = [*listed, *selection.unmatched]
        return description

    def _facts(self) -> dict[str, Any]:
        records, store, training = self.records, self.records.store, self.records.training
        manifests = [folder.manifest for folder in store.folders]
        unknown = sum((Counter(manifest.unknown_symbols) for manifest in manifests), Counter[str]())
        splits = {split: self._split(split) for split in SPLIT_IDS}
        chosen = records.in_subset
        subset = {"records": int(chosen.sum()), "hours": float(records.seconds[chosen].sum()) / 3600}
        lengths = {name: values[chosen & (values > 0)] for name, values in records.lengths.items()}
        return {
            "path": store.url,
            "records": len(store),
            "hours": float(records.seconds.sum()) / 3600 if records.seconds.any() else None,
            "bytes": sum(shard.bytes for _, shard in store.shards),
            "shards": len(store.shards),
            "rejected": sum(manifest.rejected for manifest in manifests),
            "fields": {name: str(field) for name, field in records.fields.items()},
            "subset": None if chosen.all() else subset,
            "unmatched": training.selection.unmatched,
            "findings": {kind: [finding.facts for finding in found] for kind, found in self.findings.items()},
            "levels_checked": self.levels.checked,
            "lengths": {name: _distribution(values) for name, values in lengths.items() if len(values)},
            "speakers": self._shares(*records.speakers),
            "classes": self._shares(*records.classes),
            "unknown_symbols": dict(unknown.most_common()),
            "dataset": records.dataset and records.dataset.__name__,
            "computed": records.computed,
            "transforms": _transform_names(training.data),
            "problem": training.problem,
            "dropped": dict.fromkeys(training.selection.reasons, 0) | training.selection.dropped,
            "steps_per_epoch": None if training.problem else splits["train"]["steps"],
            "splits": splits,
            "bins": {name: bin_statistics(records.reader, name) for name in records.spectrograms},
            "settings": records.hp.to_dict(),
            "settings_are_assumed": all(folder.is_foreign for folder in store.folders),
        }

    def _split(self, split: str) -> dict[str, Any]:
        training = self.records.training
        rows = training.selection.rows[split]
        batches: dict[str, Any] = {"steps": None, "steps_measured": 0, "padding": {}, "largest_batch": None}
        if training.data:
            with contextlib.suppress(SettingsError):  # `training.problem` tells why there are none.
                batches = batch_summary(training.data, split)
        return {"records": len(rows), "hours": float(self.records.seconds[rows].sum()) / 3600, **batches}

    def _shares(self, names: list[str], ids: np.ndarray) -> dict[str, dict[str, Any]]:
        """Each name's records, hours and records per split, the most frequent name first."""
        ids = np.where(self.records.in_subset, ids, -1)

        def totals(weights: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(ids + 1, weights, len(names) + 1)[1:]

        columns = {"records": totals().tolist(), "hours": (totals(self.records.seconds) / 3600).tolist()}
        columns |= {split: totals(self.records.splits == split).astype(int).tolist() for split in SPLIT_IDS}
        is_whole = self.records.in_subset.all()
        order = sorted(range(len(names)), key=lambda i: -columns["records"][i])
        return {
            names[i]: {key: values[i] for key, values in columns.items()}
            for i in order
            if columns["records"][i] or is_whole
        }


def _transform_names(data: DataSet | None) -> list[str]:
    """In the order in which they run."""
    chain = [*data.transforms.of("waveform"), *data.transforms.of("features")] if data else []
    return [_name_of(transform) for transform in chain]


def _name_of(transform: Transform) -> str:
    if isinstance(transform, OneOf):
        return f"OneOf({', '.join(map(_name_of, transform.transforms))})"
    return type(transform).__name__


def _distribution(values: np.ndarray) -> dict[str, Any]:
    low, high = values.min().item(), values.max().item()
    if values.dtype.kind == "i":  # Bars of unequal whole widths would show a comb that isn't there.
        width = -(-(high - low + 1) // HISTOGRAM_BARS)
        edges = np.arange(low, high + width + 1, width)
    else:
        edges = np.linspace(low, high, HISTOGRAM_BARS + 1 if low < high else 2)
    p5, median, p95 = np.percentile(values, [5, 50, 95]).tolist()
    return {
        "count": len(values),
        **{"min": low, "p5": p5, "median": median, "mean": float(values.mean()), "p95": p95, "max": high},
        "histogram": {"edges": edges.tolist(), "counts": np.histogram(values, edges)[0].tolist()},
    }
