"""Chooses the records to run a model on and the way to run it, and names the results."""

import logging
from typing import Any

import numpy as np

from tfaudio_input.datasets.job import Job
from tfaudio_input.datasets.prediction.inputs import Inputs
from tfaudio_input.datasets.prediction.model import Model
from tfaudio_input.datasets.prediction.padded import Lengths, Results, whole_results
from tfaudio_input.datasets.prediction.windows import window_results, windows_for
from tfaudio_input.datasets.views import Keys
from tfaudio_input.display import first_few
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.selection import repeated_records

_log = logging.getLogger("tfaudio_input")


def predict(data: Job, model: Any, split: str, x: Keys, lengths: Lengths | None, pad: bool | None) -> dict[str, Any]:
    """See `DataSet.predict`."""
    rows = distinct_rows(data, split)
    if lengths is not None and not callable(lengths):
        raise SettingsError(f"lengths={lengths!r} must be a function, as in lengths=lambda frames: frames // 2.")
    runner = Model(model)
    inputs = Inputs(data, x, runner)
    if lengths and not inputs.timed:
        raise SettingsError(f"lengths has nothing to map: no input ({', '.join(inputs.keys)}) has a time axis.")
    if split == "all":  # A job of fixed length leaves out even here what it would have to cut.
        chosen = data.selection.in_subset & ~repeated_records(data.store, data.selection.in_subset)
        chosen[rows] = False
        _report(data, np.flatnonzero(chosen), f"{type(data).__name__} can't serve whole")
    rows = _having_inputs(inputs, rows)
    if not len(rows):
        return {}
    if data.schedule("all").whole is None:
        results = _results_of_pass(runner, inputs, rows)
    elif windows := windows_for(inputs, rows):
        results = window_results(runner, inputs, rows, windows, lengths)
    else:
        results = whole_results(runner, inputs, rows, lengths, pad)
    by_row = {row: runner.arranged(outputs) for row, outputs in results}
    _report(data, rows[~np.isin(rows, list(by_row))], "are in no batch of the split 'all'")
    return {uid: by_row[row] for row, uid in zip(rows.tolist(), data.store.uids(rows), strict=True) if row in by_row}


def distinct_rows(data: Job, split: str) -> np.ndarray:
    """Each record of a split once, in stored order. Raises unless their uids tell them apart."""
    if split != "train":
        data.schedule(split)  # It names a split that doesn't exist.
    store, rows = data.store, data.rows["all"] if split == "all" else data.selection.rows[split]
    hashes = store.column("uid_hash")[rows]
    order = np.argsort(hashes, kind="stable")
    if len(repeats := np.flatnonzero(np.diff(hashes[order]) == 0)):
        pair = rows[order[repeats[0] : repeats[0] + 2]]
        first, second = (store.folders[number].storage.url for number in store.folder_of[pair])
        raise SettingsError(
            f"{len(repeats):,} uids stand for several recordings, such as {store.uid(pair[0])!r} in {first} and in "
            f"{second}, so their results would replace each other. Open one folder at a time."
        )
    return rows


def _having_inputs(inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    data, own = inputs.data, getattr(inputs.data, "own_fields", None)
    lacking = {key: inputs.record_lengths(key) == 0 for key in inputs.timed}
    lacking |= {key: lacks | ~data.fields.has(key) for key, lacks in lacking.items() if key in data.fields.served}
    lacking |= own.lacking(inputs.keys) if own else {}
    lacking["audio or features"] = inputs.whole.sort_by == 0
    for key, lacks in lacking.items():
        _report(data, rows[lacks[rows]], f"have no {key}")
        rows = rows[~lacks[rows]]
    return rows


def _report(data: Job, rows: np.ndarray, reason: str) -> None:
    if len(rows):
        uids = first_few(data.store.uids(rows), 5)
        _log.warning("%s: predict leaves out %d records that %s: %s", data.store.url, len(rows), reason, uids)


def _results_of_pass(model: Model, inputs: Inputs, rows: np.ndarray) -> Results:
    """For a job of the user's own that says nothing about whole records: what its split "all" serves."""
    schedule = inputs.data.schedule("all")
    plans = [schedule.plan(step).without_fillers() for step in range(schedule.steps)]
    served = np.concatenate([rows[:0], *(plan.rows.ravel() for plan in plans)])
    if inputs.timed or len(np.unique(served)) < len(served):
        raise SettingsError(
            f"{type(inputs.data).__name__} pads records or serves them in parts, and doesn't say how to serve them "
            "whole. Plan its split 'all' with Buckets or whole_pass, or loop over batches('all')."
        )
    is_wanted = np.zeros(len(inputs.data.store), bool)
    is_wanted[rows] = True
    plans = [plan for plan in plans if is_wanted[plan.rows].any()]
    for plan, batch in zip(plans, inputs.batches(plans), strict=True):
        outputs = model.run(inputs.arranged(batch), len(plan.rows))
        for place in np.flatnonzero(is_wanted[plan.rows]):
            yield int(plan.rows[place]), [output[place].copy() for output in outputs]
