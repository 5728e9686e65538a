"""Runs a model that takes crops of one length over whole records, window by window."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.datasets.prediction.inputs import Inputs
from tfaudio_input.datasets.prediction.model import Model
from tfaudio_input.datasets.prediction.padded import Lengths, Results
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.schedule import CropCover, Plan


def windows_for(inputs: Inputs, rows: np.ndarray) -> CropCover | None:
    """Those of the job, at the model's size if it declares one. None if the model is to get whole records."""
    windows, steps = inputs.whole.windows, inputs.whole.sort_by[rows]
    if windows is None or not inputs.timed:
        return None
    for key, timed in inputs.timed.items():
        if timed.declared:
            return windows._replace(size=round(timed.declared * steps.sum() / inputs.record_lengths(key)[rows].sum()))
    return windows if windows.size else None


def window_results(
    model: Model, inputs: Inputs, rows: np.ndarray, windows: CropCover, lengths: Lengths | None
) -> Results:
    size, steps = windows.size or 0, inputs.whole.sort_by[rows].tolist()
    if size <= windows.before + windows.after:
        raise SettingsError(
            f"The model takes {size:,} steps, and the settings give a window {windows.before + windows.after:,} "
            "of context. Open the dataset with the settings that the model was trained with."
        )
    if lengths and not windows.are_joined:
        raise SettingsError("lengths has nothing to cut: the outputs of a model of fixed length are averaged.")
    starts = [_starts(count, windows) for count in steps]
    (axis,) = inputs.whole.lengths
    plans = [
        Plan(row, padded={axis: max(own[-1] + size, count)})
        for row, own, count in zip(rows[:, None], starts, steps, strict=True)
    ]
    crops = (
        _crop(inputs, batch, start, size, plan.padded[axis])
        for plan, own, batch in zip(plans, starts, inputs.batches(plans), strict=True)
        for start in own
    )
    outputs = _outputs(model, inputs, crops, min(inputs.data.hp.batch_size, sum(map(len, starts))))
    for row, own, count in zip(rows.tolist(), starts, steps, strict=True):
        by_output = zip(*itertools.islice(outputs, len(own)), strict=True)
        if windows.are_joined:
            yield row, [_joined(parts, windows, count, lengths) for parts in by_output]
        else:
            yield row, [np.mean(parts, axis=0) for parts in by_output]


def _starts(count: int, windows: CropCover) -> list[int]:
    """A last window that is joined runs on into padding. One that is averaged starts earlier instead."""
    size = windows.size or 0
    stride, last = size - windows.before - windows.after, max(count - size, 0)
    return [start if windows.are_joined else min(start, last) for start in range(0, last + stride, stride)]


def _crop(inputs: Inputs, record: Batch, start: int, size: int, padded: int) -> Batch:
    """One window of a batch of one record, which has `padded` steps."""
    crop = dict(record)
    for key, (axis, _, declared) in inputs.timed.items():
        total = record[key].shape[axis]
        count = declared or round(size * total / padded)
        first = min(round(start * total / padded), total - count)
        crop[key] = record[key][(slice(None),) * axis + (slice(first, first + count),)]
    if "lengths" in crop:
        crop["lengths"] = np.minimum(record["lengths"] - start, size)
    return crop


def _outputs(model: Model, inputs: Inputs, crops: Iterator[Batch], batch_size: int) -> Iterator[Sequence[np.ndarray]]:
    """Each window's. The batches run on from record to record, so that all have one shape."""
    while group := list(itertools.islice(crops, batch_size)):
        fillers = batch_size - len(group) if model.compiles else 0
        filled = group + group[-1:] * fillers
        batch = {key: np.concatenate([crop[key] for crop in filled]) for key in inputs.keys}
        outputs = model.run(inputs.arranged(batch), len(filled))
        yield from ([output[place] for output in outputs] for place in range(len(group)))


def _joined(parts: Sequence[np.ndarray], windows: CropCover, count: int, lengths: Lengths | None) -> np.ndarray:
    """One output of all windows of a record of `count` steps. One without a time axis is stacked."""
    size, shape = windows.size or 1, parts[0].shape
    wanted = int(lengths(np.int64(size))) if lengths else size
    axes = [axis for axis, own in enumerate(shape) if own == wanted]
    axes += [axis for axis, own in enumerate(shape) if own % size == 0 and not lengths]
    if not axes:
        return np.stack(parts)
    axis, steps = axes[0], shape[axes[0]]
    before, after = windows.before * steps // size, windows.after * steps // size
    kept = []
    for number, part in enumerate(parts):  # Only the first window keeps the context before it, and the last that after.
        start = before if number else 0
        stop = steps - after if number < len(parts) - 1 else steps
        kept.append(part.swapaxes(0, axis)[start:stop])
    end = int(lengths(np.int64(count))) if lengths else count * steps // size
    return np.concatenate(kept)[:end].swapaxes(0, axis)
