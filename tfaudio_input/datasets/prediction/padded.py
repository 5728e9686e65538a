"""Runs a model on whole records, padded only if a trial shows that padding doesn't change its outputs."""

import functools
import itertools
import logging
import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.datasets.prediction.inputs import Inputs
from tfaudio_input.datasets.prediction.model import Model
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.schedule import Plan

Lengths = Callable[[np.integer], int]
Results = Iterator[tuple[int, list[np.ndarray]]]  # Each record, with the model's outputs.

TRIAL_ROWS = 3
TOLERANCE = 1e-4  # Of an output's largest value. Another batch shape alone changes float32 sums by less.
MAX_COMPILED_LENGTHS = 500
_REMEDY = "Give the model the lengths (as in x=['features', 'lengths']) and mask by them"
_UNKNOWN_LENGTH = "An output's length is not that of an input. Pass lengths=, a function from the one to the other"
_log = logging.getLogger("tfaudio_input")


class _Run(NamedTuple):
    """One batch through the model. For each input in time, it has the padded size and the [batch] real lengths."""

    outputs: list[np.ndarray]
    sizes: dict[str, int]
    lengths: dict[str, np.ndarray]


class _Cut(NamedTuple):
    """An output's axis that ends with the input `key`, or at `mapped` of its length."""

    output: int
    axis: int
    key: str
    mapped: Lengths | None = None


def whole_results(model: Model, inputs: Inputs, rows: np.ndarray, lengths: Lengths | None, pad: bool | None) -> Results:
    inputs.pad_as_declared(rows)
    groups = inputs.groups_of_one_length(rows)
    cuts: list[_Cut] = []
    objection = None
    if inputs.timed:
        cuts, objection = _trial(model, inputs, groups, lengths and functools.cache(lengths))
    if pad and objection == _UNKNOWN_LENGTH:
        raise SettingsError(f"pad=True can't tell where the padding begins. {objection}.")
    threads = 1
    if len(groups) == 1 or pad or (pad is None and not objection):
        one_shape = model.compiles or bool(inputs.data.hp.max_shapes)
        buckets = inputs.buckets(groups, model.compiles) if len(groups) > 1 else groups
        plans = [plan for bucket in buckets for plan in inputs.plans(bucket, one_shape)]
    else:
        _go_without_padding(model, len(groups), objection if pad is None else None)
        if objection == _UNKNOWN_LENGTH:  # It may depend on the values, and the model would pad rows to each other.
            groups = list(np.concatenate(groups)[:, None])
        plans = [plan._replace(whole=True) for group in groups for plan in inputs.plans(group, model.compiles)]
        threads = model.threads  # Batches this small leave cores idle.
    for plan, run in zip(plans, _runs(model, inputs, plans, threads), strict=True):
        for place, row in enumerate(plan.without_fillers().rows.tolist()):
            yield row, _row_of(run, place, cuts)


def _go_without_padding(model: Model, distinct_lengths: int, objection: str | None) -> None:
    model.stop_compiling()
    if objection is None:
        return
    if model.compiles and distinct_lengths > MAX_COMPILED_LENGTHS:
        raise SettingsError(
            f"{objection}. Without padding, {model.backend} would compile the model for each of {distinct_lengths:,} "
            "lengths. Pass pad=False to wait for that, or pad=True to accept the change."
        )
    cost = f"compiles the model {distinct_lengths} times" if model.compiles else "is slower"
    _log.warning("%s. So that results are exact, predict pads nothing, which %s.", objection, cost)


def _runs(model: Model, inputs: Inputs, plans: Sequence[Plan], threads: int = 1) -> Iterator[_Run]:
    def run(plan: Plan, batch: Batch) -> _Run:
        sizes = {key: batch[key].shape[timed.axis] for key, timed in inputs.timed.items()}
        try:
            outputs = model.run(inputs.arranged(batch), len(plan.rows))
        except Exception as error:
            shapes = ", ".join(f"{key} {list(batch[key].shape)}" for key in inputs.keys)
            error.add_note(f"The model was given {shapes}, from {inputs.data.store.uid(plan.rows[0])!r} on.")
            raise
        return _Run(outputs, sizes, {key: inputs.batch_lengths(key, plan, batch) for key in sizes})

    pairs = zip(plans, inputs.batches(plans), strict=True)
    if threads == 1:
        yield from itertools.starmap(run, pairs)
        return
    with ThreadPoolExecutor(threads, "tfaudio") as pool:
        running: deque[Future[_Run]] = deque()
        for pair in pairs:
            running.append(pool.submit(run, *pair))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _row_of(run: _Run, place: int, cuts: Sequence[_Cut]) -> list[np.ndarray]:
    """Copies, so that no result keeps its batch alive."""
    outputs = [output[place, ...] for output in run.outputs]
    for number, axis, key, mapped in cuts:
        length, size = run.lengths[key][place], outputs[number].shape[axis - 1]
        end = int(mapped(length) if mapped else length)
        if not 0 <= end <= size:
            raise SettingsError(f"lengths gives {end:,} for {length:,} steps of {key}, but the model gives {size:,}.")
        outputs[number] = outputs[number][(slice(None),) * (axis - 1) + (slice(end),)]
    return [output.copy() for output in outputs]


def _trial(
    model: Model, inputs: Inputs, groups: Sequence[np.ndarray], lengths: Lengths | None
) -> tuple[list[_Cut], str | None]:
    """Runs a few short records alone, and padded to the longest. Gives the cuts, and what speaks against padding."""
    places = np.unique(np.linspace(len(groups) // 2, len(groups) - 1, TRIAL_ROWS).astype(int))
    rows, longest = np.array([groups[place][0] for place in places])[:, None], groups[0][:1]
    plans = [Plan(row, padded=inputs.longest(row)) for row in rows]
    size, padded = inputs.whole.batch_size(np.append(rows, longest)), inputs.longest(np.append(rows, longest))
    plans += [Plan(rows[start : start + size, 0], padded=padded, whole=False) for start in range(0, len(rows), size)]
    trials = list(_runs(model, inputs, plans))
    cuts, is_complete = _find_cuts(model, trials, lengths)
    if not is_complete:
        return cuts, _UNKNOWN_LENGTH
    if lengths:
        _warn_of_lost_steps(trials[: len(rows)], cuts)
    for number, row in enumerate(rows[:, 0]):
        alone, together = _row_of(trials[number], 0, cuts), trials[len(rows) + number // size]
        for exact, changed in zip(alone, _row_of(together, number % size, cuts), strict=True):
            if (difference := _difference(exact, changed)) > TOLERANCE:
                uid = inputs.data.store.uid(row)
                return cuts, f"Padding changes the model's output for {uid!r} by {difference:.2%}. {_REMEDY}"
    return cuts, None


def _warn_of_lost_steps(alone: Sequence[_Run], cuts: Sequence[_Cut]) -> None:
    """All of an unpadded record's output is its own, so a `lengths` that cuts it probably rounds the wrong way."""
    for run, (number, axis, key, mapped) in itertools.product(alone, cuts):
        length, size = run.lengths[key][0], run.outputs[number].shape[axis]
        if mapped and length == run.sizes[key] and mapped(length) < size:
            _log.warning(
                "lengths gives %d for %d steps of %s, but without padding the model gives %d. The rest is cut off.",
                *(mapped(length), length, key, size),
            )
            return


def _find_cuts(model: Model, trials: Sequence[_Run], lengths: Lengths | None) -> tuple[list[_Cut], bool]:
    """The cuts, and whether they cover every axis that varies."""
    sizes = {key: [run.sizes[key] for run in trials] for key in trials[0].sizes}
    inputs_vary = any(len(set(each)) > 1 for each in sizes.values())
    declared, first = model.declared_outputs(), next(iter(sizes))
    cuts, others = [], []
    for number, output in enumerate(trials[0].outputs):
        for axis in range(1, output.ndim):
            own = [run.outputs[number].shape[axis] for run in trials]
            if len(set(own)) > 1 or (declared and not inputs_vary and declared[number][axis] is None):
                if key := next((key for key in sizes if sizes[key] == own), None):
                    cuts.append(_Cut(number, axis, key))
                elif not lengths and (factor := _whole_factor(sizes[first], own)):
                    cuts.append(_Cut(number, axis, first, functools.partial(operator.mul, factor)))
                else:
                    others.append(_Cut(number, axis, first, lengths))
    if not lengths:
        return cuts, not (others and inputs_vary)
    if not others:
        cuts, others = [cut for cut in cuts if cut.key != first], [cut for cut in cuts if cut.key == first]
    if not others and (declared or inputs_vary):
        raise SettingsError("lengths has nothing to cut: no output of the model has a time axis that varies.")
    if not others:  # Nothing is declared, and every input is padded to one size.
        size = lengths(np.int64(sizes[first][0]))
        shapes = enumerate(output.shape[1:] for output in trials[0].outputs)
        others = [_Cut(number, 1 + shape.index(size), first) for number, shape in shapes if size in shape]
    return cuts + [cut._replace(mapped=lengths) for cut in others], True


def _whole_factor(inputs: list[int], outputs: list[int]) -> int | None:
    """The output steps per input step of a model that upsamples. Lower rates may round either way."""
    factor = outputs[0] // inputs[0]
    return factor if len(set(inputs)) > 1 and [factor * size for size in inputs] == outputs else None


def _difference(exact: np.ndarray, padded: np.ndarray) -> float:
    """The largest difference, as a share of the largest value. Of probabilities, the small ones count alike."""
    if exact.dtype.kind in "OSU" or not exact.size:
        return float(not np.array_equal(exact, padded))
    exact, padded = (np.nan_to_num(each.astype(np.result_type(each.dtype, np.float32))) for each in (exact, padded))
    if exact.ndim and exact.dtype.kind == "f" and min(exact.min(), padded.min()) > 0 and np.allclose(exact.sum(-1), 1):
        exact, padded = np.log(exact), np.log(padded)
    return float(np.abs(exact - padded).max() / max(np.abs(exact).max(), np.abs(padded).max(), 1e-30))
