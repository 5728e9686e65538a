"""Steps, padding and the largest batch of a split, from its plans alone."""

import math
from collections import Counter
from typing import Any

import numpy as np

from tfaudio_input.datasets.asr import ASRDataSet
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.datasets.emotion import EmotionDataSet
from tfaudio_input.datasets.tts import MEL_INPUTS, TFDataSet
from tfaudio_input.plan.schedule import Axis
from tfaudio_input.records.schema import INPUTS, MEL, time_axis

MAX_STEPS = 1000


def batch_summary(data: DataSet, split: str) -> dict[str, Any]:
    """Of the first epoch, or of `MAX_STEPS` steps spread over it. Padding is the share of each padded axis."""
    schedule, outputs = data.schedule(split), data.outputs(split)
    numeric = {key: output for key, output in outputs.items() if output.dtype != "string"}
    features = ""
    if "features" in outputs:
        features = next(iter(data.fields.transformed)) if isinstance(data, ASRDataSet) else data.fields.features_field()
    axes = _padded_axes(data, features)
    assembler = data.open_assembler()
    steps = np.linspace(0, schedule.steps - 1, min(schedule.steps, MAX_STEPS)).round().astype(int).tolist()
    real: Counter[str] = Counter()
    padded: Counter[str] = Counter()
    largest: dict[str, Any] = {"bytes": -1}
    for plan in map(schedule.plan, steps):
        shapes = {
            key: [len(plan.rows)]
            + [
                int(plan.padded[{"features": features, MEL_INPUTS: MEL}.get(key, key), axis] if size is None else size)
                for axis, size in enumerate(output.shape)
            ]
            for key, output in numeric.items()
        }
        size = sum(math.prod(shape) * np.dtype(numeric[key].dtype).itemsize for key, shape in shapes.items())
        if size > largest["bytes"]:
            largest = {"rows": len(plan.rows), "bytes": size, "shapes": shapes}
        # Asking for no field reads nothing.
        lengths = data.assemble(plan, (), assembler.for_batch(plan)) if axes else {}
        for unit, (key, axis) in axes.items():
            own = lengths[key] if plan.weights is None else lengths[key][plan.weights > 0]
            real[unit] += int(own.sum())
            padded[unit] += len(own) * plan.padded[axis]
    return {
        "steps": schedule.steps,
        "steps_measured": len(steps),
        "padding": {unit: 1 - real[unit] / total for unit, total in padded.items() if total},
        "largest_batch": largest if steps else None,
    }


def _padded_axes(data: DataSet, features: str) -> dict[str, tuple[str, Axis]]:
    """For each thing that is padded: the batch key with the rows' lengths, and the axis that they fill."""
    schema = data.store.schema
    if isinstance(data, TFDataSet):
        text = {"symbols": ("input_lengths", (INPUTS, 0))} if INPUTS in schema else {}
        return {"frames": ("spec_lengths", ("token_targets", 0)), **text}
    tokens = {"tokens": ("token_lengths", ("tokens", 0))} if isinstance(data, ASRDataSet) else {}
    if isinstance(data, EmotionDataSet | ASRDataSet):
        field = data.fields.spec(features)
        if (axis := time_axis(len(field.shape))) in field.varying_axes:
            return {"features": ("lengths", (features, axis)), **tokens}
    return tokens
