"""What every planner gives: a `Plan` for each step."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import NamedTuple

import numpy as np

from tfaudio_input.errors import SettingsError

Axis = tuple[str, int]  # A field and one of its axes.


class TooFewItemsError(SettingsError):
    """The records that are left can't fill a batch."""


class Plan(NamedTuple):
    """Which records form one batch, and which part of each. A job's `assemble` reads what it says.

    Attributes:
        rows: [batch] the records' positions.
        starts: [batch] where each crop begins in its record, in samples or frames. Empty for whole records.
        padded: A dict from `(field, axis)` to the size that the axis is padded to. All ranks share it.
        weights: In a finite pass, float32 [batch]: 1 for a real row and 0 for a filler. Fillers come last.
        speeds: Under `Speed`, [batch] each whole record's position among the factors.
        whole: Whether this is the whole batch, and not one rank's slice.

    Example:
        >>> from tfaudio_input import HParams, TFDataSet
        >>> plan = TFDataSet(HParams.load("records", batch_size=4), "records").schedule("all").plan(0)
        >>> plan.rows.tolist(), plan.padded["mel_targets", 0]
        ([0, 1, 2, 3], 165)
    """

    rows: np.ndarray
    starts: np.ndarray = np.empty(0, np.int64)
    padded: Mapping[Axis, int] = {}
    weights: np.ndarray | None = None
    speeds: np.ndarray | None = None
    whole: bool = True

    def for_rank(self, rank: int, world_size: int) -> "Plan":
        if world_size == 1:
            return self
        size = len(self.rows) // world_size
        return self._part(slice(rank * size, (rank + 1) * size), whole=False)

    def without_fillers(self) -> "Plan":
        if self.weights is None or self.weights[-1]:
            return self
        return self._part(slice(np.count_nonzero(self.weights)), whole=True)

    def _part(self, own: slice, whole: bool) -> "Plan":
        weights, speeds = (None if values is None else values[own] for values in (self.weights, self.speeds))
        return Plan(self.rows[own], self.starts[own], self.padded, weights, speeds, whole)


class CropCover(NamedTuple):
    """How a model that takes crops covers a whole record.

    Attributes:
        size: The steps of a crop, if records are always cut. Otherwise only a model of fixed length has them cut.
        before, after: The steps at its edges that a window has only as context. Their outputs come from its neighbours.
        are_joined: Whether the outputs follow one another in time. If not, they are averaged.
    """

    size: int | None = None
    before: int = 0
    after: int = 0
    are_joined: bool = True


class WholeRecords(NamedTuple):
    """What it takes to plan batches of any whole records, in any order.

    Attributes:
        lengths: Each axis that a plan must pad, with its size in every record.
        sort_by: [records] the lengths that batch mates should share.
        batch_size: The rows that a batch may have, given its records.
        key_lengths: The [records] lengths of padded keys for which the job has no `true_lengths`.
        windows: For a job that trains on crops. It has one axis in `lengths`.
    """

    lengths: Mapping[Axis, np.ndarray]
    sort_by: np.ndarray
    batch_size: Callable[[np.ndarray], int]
    key_lengths: Mapping[str, np.ndarray] = {}
    windows: CropCover | None = None


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The `Plan` of each step of one split. A job's `plan_split` returns it.

    `random_crops` and `centre_crops` make the common ones.

    Attributes:
        plan: A function from step to `Plan`, which must give the same for the same step. A finite pass asks it for
            steps below `steps`, and training for any.
        steps: The batches of an epoch or a pass.
        batch_size: The rows of a batch. None if that varies, in multiples of the setting `batch_multiple`.
        group_size: How many adjacent rows must stay on one rank.
        real_share: The share of a finite pass's rows that are no fillers.
        fixed: A dict from `(field, axis)` to the padded size, where all batches share one.
        whole: For the split "all", what `predict` plans its own batches from.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import Plan, Schedule
        >>> in_order = Schedule(plan=lambda step: Plan(np.arange(4) + 4 * (step % 12)), steps=12, batch_size=4)
        >>> in_order.plan(13).rows.tolist()
        [4, 5, 6, 7]
    """

    plan: Callable[[int], Plan]
    steps: int
    batch_size: int | None
    group_size: int = 1
    real_share: float = 1.0
    fixed: Mapping[Axis, int] = field(default_factory=dict)
    whole: WholeRecords | None = None

    def check_ranks(self, rank: int, world_size: int, batch_multiple: int) -> None:
        """Raises unless every batch can be sliced evenly."""
        if not (isinstance(rank, Integral) and isinstance(world_size, Integral) and 0 <= rank < world_size):
            raise SettingsError(f"rank={rank} and world_size={world_size} must be whole, with 0 ≤ rank < world_size.")
        if self.batch_size is None and batch_multiple % world_size:
            raise SettingsError(
                f"Batch sizes vary, in multiples of batch_multiple={batch_multiple}, which world_size={world_size} "
                f"doesn't divide. Set batch_multiple={math.lcm(world_size, batch_multiple)}."
            )
        if self.batch_size and self.batch_size % (world_size * self.group_size):
            raise SettingsError(
                f"A batch of {self.batch_size} can't be shared evenly by world_size={world_size}. "
                f"Set batch_size to a multiple of {world_size * self.group_size}."
            )


def filled(start: int, size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Items `start` to `start + size` out of `count`, and their weights. Fillers repeat the batch's real items."""
    slots = np.arange(size)
    return start + slots % (count - start), (slots < count - start).astype(np.float32)


def single_pass(count: int, batch_size: int, plan_of: Callable[[np.ndarray], Plan]) -> Schedule:
    """Each of `count` items once and in order. `plan_of` turns item numbers into a plan."""

    def plan(step: int) -> Plan:
        items, weights = filled(step * batch_size, batch_size, count)
        return plan_of(items)._replace(weights=weights)

    steps = -(-count // batch_size)
    return Schedule(plan=plan, steps=steps, batch_size=batch_size, real_share=count / (steps * batch_size or 1))


def full_batches(count: int, batch_size: int, noun: str) -> int:
    if count < batch_size:
        raise TooFewItemsError(
            f"Training has {count:,} {noun}, too few for one batch of {batch_size}. "
            "Relax the filters, hold out less (valid_fraction, valid_batches), or lower batch_size."
        )
    return count // batch_size
