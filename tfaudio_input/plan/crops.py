"""Planners for fixed-length stretches: WaveNet's fragments, and one crop per record."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from tfaudio_input.errors import SettingsError
from tfaudio_input.plan import randomness
from tfaudio_input.plan.grid import Grid, stretch_counts
from tfaudio_input.plan.mix import Mix, MixedRows
from tfaudio_input.plan.order import MixedOrder, PlainOrder
from tfaudio_input.plan.schedule import Axis, CropCover, Plan, Schedule, WholeRecords, single_pass
from tfaudio_input.settings import HParams


def fragment_training(hp: HParams, rows: np.ndarray, samples: np.ndarray, mix: Mix | None) -> Schedule:
    """The grid's fragments, each once per epoch; or as many at random positions, each as likely as any other."""
    span, size = hp.fragment_length + 1, hp.batch_size
    members = mix.members() if mix else [rows]
    rows = np.concatenate(members)

    def fragments_per_group(stride: int) -> np.ndarray:
        return np.array([stretch_counts(samples[own], span, stride).sum() for own in members])

    seed = hp.seed if hp.shuffle_fragments else None
    sizes = fragments_per_group(hp.fragment_stride)
    order = _order(sizes, mix, size, "fragments", seed)
    if not hp.random_train_batches:
        grid = Grid(rows, samples, span, hp.fragment_stride)
        return Schedule(plan=lambda step: Plan(*grid.locate(order.items(step))), steps=order.steps, batch_size=size)

    grid, positions = Grid(rows, samples, span, 1), fragments_per_group(1)
    group_ends, first_positions = np.cumsum(sizes), np.cumsum(positions) - positions

    def plan(step: int) -> Plan:
        groups = group_ends.searchsorted(order.items(step), "right") if mix else np.zeros(size, np.int64)
        within = randomness.below(randomness.key(hp.seed, "positions", step), positions[groups])
        return Plan(*grid.locate(first_positions[groups] + within))

    return Schedule(plan=plan, steps=order.steps, batch_size=size)


def grid_pass(grid: Grid, batch_size: int) -> Schedule:
    return single_pass(len(grid), batch_size, lambda numbers: Plan(*grid.locate(numbers)))


def random_crops(hp: HParams, rows: np.ndarray, lengths: np.ndarray, span: int) -> Schedule:
    """Plans a new job's training: each record once per epoch, in a new order, cropped at a random position.

    Where folders have weights, a record comes as often as its folder's weight says.

    Args:
        hp: The settings, of which `batch_size` and `seed` count.
        rows: The positions of the records to serve: the job's `self.rows["train"]`.
        lengths: [records] the length of every record, in samples or frames. Those of `rows` must be at least `span`.
        span: The length of a crop, in the same unit.

    Returns:
        A `Schedule`, whose plans have `rows` and `starts`.

    Raises:
        SettingsError: There are too few records for one batch, or one is shorter than `span`.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import HParams, random_crops
        >>> lengths = np.array([100, 200, 300, 400])
        >>> schedule = random_crops(HParams(batch_size=2), np.arange(4), lengths, span=100)
        >>> schedule.steps
        2
        >>> plan = schedule.plan(0)
        >>> plan.rows.tolist(), plan.starts.tolist()
        ([2, 1], [64, 52])
    """
    _check_crops_fit(lengths[rows], span)
    mix = rows.mix if isinstance(rows, MixedRows) else None
    members = mix.members() if mix else [np.asarray(rows)]
    rows = np.concatenate(members)
    order = _order(np.array([len(own) for own in members]), mix, hp.batch_size, "records", hp.seed)

    def plan(step: int) -> Plan:
        chosen = rows[order.items(step)]
        return Plan(chosen, randomness.below(randomness.key(hp.seed, "crops", step), lengths[chosen] - span + 1))

    return Schedule(plan=plan, steps=order.steps, batch_size=hp.batch_size)


def centre_crops(rows: np.ndarray, lengths: np.ndarray, axis: Axis, span: int, batch_size: int) -> Schedule:
    """Plans a new job's validation or test pass: the middle of each record, once and in order.

    Args:
        rows: The positions of the records to serve.
        lengths: [records] the length of every record, in samples or frames. Those of `rows` must be at least `span`.
        axis: The field that is cropped and its time axis, such as `("waveform", 0)`.
        span: The length of a crop, in the unit of `lengths`.
        batch_size: The rows of a batch. The last is filled up with rows whose `weights` is 0.

    Returns:
        A `Schedule`, whose plans have `rows`, `starts` and `weights`.

    Raises:
        SettingsError: A record is shorter than `span`.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import centre_crops
        >>> schedule = centre_crops(np.arange(3), np.array([100, 200, 300]), ("waveform", 0), span=100, batch_size=2)
        >>> schedule.plan(0).starts.tolist(), schedule.plan(1).weights.tolist()
        ([0, 50], [1.0, 0.0])
    """
    _check_crops_fit(lengths[rows], span)

    def plan(numbers: np.ndarray) -> Plan:
        return Plan(rows[numbers], (lengths[rows[numbers]] - span) // 2, {axis: span})

    return single_pass(len(rows), batch_size, plan)


def _check_crops_fit(lengths: np.ndarray, span: int) -> None:
    if count := np.count_nonzero(lengths < span):
        raise SettingsError(
            f"{count:,} records are shorter than a crop of {span:,}. Drop them with a filter in choose_rows, and leave "
            "them out of the split 'all' yourself, since that skips the filters."
        )


def whole_records(
    axis: Axis,
    lengths: np.ndarray,
    crop: int,
    batch_size: int,
    key_lengths: Mapping[str, np.ndarray],
    windows: CropCover,
) -> WholeRecords:
    """For a job that trains on crops of `crop` steps. Whole records get no more steps a batch than crops do."""

    def size_for(rows: np.ndarray) -> int:
        return min(max(batch_size * crop // int(lengths[rows].max(initial=1)), 1), batch_size)

    return WholeRecords({axis: lengths}, lengths, size_for, key_lengths, windows)


def whole_pass(rows: np.ndarray, whole: WholeRecords, batch_size: int) -> Schedule:
    """Each record once, in order and padded."""

    def plan(numbers: np.ndarray) -> Plan:
        padded = {axis: max(int(lengths[rows[numbers]].max()), 1) for axis, lengths in whole.lengths.items()}
        return Plan(rows[numbers], padded=padded)

    return dataclasses.replace(single_pass(len(rows), batch_size, plan), whole=whole)


def _order(sizes: np.ndarray, mix: Mix | None, batch_size: int, noun: str, seed: int | None) -> PlainOrder | MixedOrder:
    if mix:
        return MixedOrder(sizes, mix.shares, batch_size, noun, seed)
    return PlainOrder(int(sizes.sum()), batch_size, noun, seed)
