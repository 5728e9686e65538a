"""What the caller gets of a batch: all of it as a dict, or numeric tuples for `model.fit`."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError, suggest
from tfaudio_input.plan.schedule import Plan
from tfaudio_input.records.schema import time_axis

# One key gives an array. Several give a dict by key, and a mapping from your names to keys gives one by your names.
# A mapping from the positions 0, 1, ... gives a tuple, for a model whose inputs or outputs are a list.
Keys = str | Sequence[str] | Mapping[Any, str]
WEIGHTS = "weights"
_COLUMN = "/column"  # Marks a target that is served with a last axis of 1. No field has a slash in its name.


class DictView:
    """Every key that the job has, and `weights` in a finite pass."""

    def __init__(self, outputs: Mapping[str, Output], is_finite: bool) -> None:
        self.outputs = {**outputs, **({WEIGHTS: Output("float32")} if is_finite else {})}
        self.keys = frozenset(outputs)  # What the job must assemble.

    def values(self, batch: Batch, plan: Plan) -> list[np.ndarray]:
        """One array per entry of `outputs`."""
        if plan.weights is not None:
            batch[WEIGHTS] = plan.weights
        return [batch[key] for key in self.outputs]

    def arrange(self, values: dict[str, Any]) -> Any:
        return values

    def rough_row_bytes(self, plan: Plan) -> dict[str, int]:
        """The size of a row of each key, if each value took four bytes and each axis that varies were the longest."""
        longest = max(plan.padded.values(), default=1)
        return {key: 4 * math.prod(size or longest for size in shape) for key, (_, shape) in self.outputs.items()}


@dataclass(frozen=True)
class FinitePass:
    """What the sample weights of a finite pass depend on.

    Attributes:
        rows: Its records.
        real_share: The share of the rows that it serves that are no fillers.
        true_lengths: For a key that is padded in time, the [records] lengths. None for others.
    """

    rows: np.ndarray
    real_share: float
    true_lengths: Callable[[str], np.ndarray | None]


@dataclass(frozen=True)
class StepTargets:
    """Targets with one number per frame or symbol. A loss averages over the last axis, so they get one of size 1.

    Attributes:
        keys: Those that always do. Where `y` has one of them, padding gets no weight in training either.
        masks: The weights per step with which any other float target does.
        true_lengths: As in `FinitePass`.
    """

    keys: Collection[str] = ()
    masks: Collection[str] = ()
    true_lengths: Callable[[str], np.ndarray | None] = lambda key: None

    def needs_axis(self, key: str, weight: str | None, output: Output) -> bool:
        is_float_steps = len(output.shape) == 1 and np.dtype(output.dtype).kind == "f"
        return key in self.keys or (weight in self.masks and is_float_steps)


@dataclass(frozen=True)
class SampleWeights:
    """One array of sample weights.

    Keras averages a loss over each batch's rows and frames, and then over the batches by their rows. So a real
    frame gets the weight padded length / mean length, and the result is the mean over all real frames of the pass.

    Attributes:
        shape: Of one row.
        named: The key whose values they include.
        scale: Makes up for the fillers, and for a padded target divides by the mean length.
        padded: The target whose padding gets no weight, and its [records] true lengths.
        by_batch: Divide by each batch's own mean length, since training has no pass to average over.
    """

    shape: tuple[int | None, ...]
    named: str | None
    scale: float
    padded: tuple[str, np.ndarray] | None = None
    by_batch: bool = False

    def of(self, batch: Batch, plan: Plan) -> np.ndarray:
        rows = np.ones(len(plan.rows), np.float32) if plan.weights is None else plan.weights
        weights = self._aligned(rows * np.float32(self.scale))
        if self.padded:
            target, lengths = self.padded
            frames = batch[target].shape[1 + time_axis(batch[target].ndim - 1)]
            is_real = np.arange(frames) < self._aligned(lengths[plan.rows])
            mean_length = max(int(lengths[plan.rows].sum()), 1) / len(rows) if self.by_batch else 1
            weights = weights * np.float32(frames / mean_length) * is_real
        if self.named:
            weights = weights * self._aligned(batch[self.named].astype(np.float32, copy=False))
        return weights

    def _aligned(self, values: np.ndarray) -> np.ndarray:
        """Gives a value per row the axes that let it spread over the row."""
        return values.reshape(-1, *[1] * len(self.shape)) if values.ndim == 1 else values


class TupleView(DictView):
    """(x, y), and sample weights if they are named or the pass is finite.

    The weights are one array where that serves all targets, and otherwise arranged like `y`.

    Attributes:
        columns: For each target that is served with a last axis of 1, the key that it comes from.
        weights: The arrays of sample weights, by their names in `outputs`.
    """

    def __init__(
        self,
        outputs: Mapping[str, Output],
        x: Keys,
        y: Keys,
        sample_weight: Keys | None,
        finite: FinitePass | None,
        steps: StepTargets = StepTargets(),
    ) -> None:
        targets = _named(y)
        named_weights = _weight_keys(targets, sample_weight)
        keys = [*_named(x).values(), *targets.values()]
        self.keys = frozenset(
            _numeric(key, outputs)
            for key in [*keys, *(key for key in named_weights.values() if key and key != WEIGHTS)]
        )
        served = {
            name: key + _COLUMN if steps.needs_axis(key, named_weights[name], outputs[key]) else key
            for name, key in targets.items()
        }
        self.columns = {served[name]: key for name, key in targets.items() if served[name] != key}
        outputs = dict(outputs)
        for column, key in self.columns.items():
            outputs[column] = Output(outputs[key].dtype, (*outputs[key].shape, 1))
        self.outputs = {key: outputs[key] for key in (*_named(x).values(), *served.values())}
        self._choices = [x, served[y] if isinstance(y, str) else served]
        self.weights: dict[str, SampleWeights] = {}
        masked = steps if any(key in steps.keys for key in targets.values()) else None
        if not (sample_weight or finite or masked):
            return
        by_target = {
            name: _weights_for(key, named_weights[name], outputs, finite, masked) for name, key in served.items()
        }
        is_named_by_target = bool(sample_weight) and not isinstance(sample_weight, str) and not isinstance(y, str)
        shared = None if is_named_by_target else _shared(list(by_target.values()))
        # No field has a slash in its name.
        self.weights = {"/weights": shared} if shared else {f"/{name}": each for name, each in by_target.items()}
        self.outputs |= {key: Output("float32", weights.shape) for key, weights in self.weights.items()}
        self._choices.append("/weights" if shared else dict(zip(by_target, self.weights, strict=True)))

    def values(self, batch: Batch, plan: Plan) -> list[np.ndarray]:
        for column, key in self.columns.items():
            batch[column] = batch[key][..., None]
        for key, weights in self.weights.items():
            batch[key] = weights.of(batch, plan)
        return [batch[key] for key in self.outputs]

    def arrange(self, values: dict[str, Any]) -> Any:
        return tuple(_arranged(choice, values) for choice in self._choices)


def _arranged(choice: Keys, values: Mapping[str, Any]) -> Any:
    if isinstance(choice, str):
        return values[choice]
    by_name = {name: values[key] for name, key in _named(choice).items()}
    positions = range(len(by_name))
    return tuple(by_name[position] for position in positions) if by_name.keys() == set(positions) else by_name


def _weight_keys(targets: Mapping[str, str], sample_weight: Keys | None) -> dict[str, str | None]:
    """For each target's name, the key that weighs it, if any."""
    given: Mapping[str, str | None]
    if not sample_weight:
        given = {}
    elif isinstance(sample_weight, str):
        given = dict.fromkeys(targets, sample_weight)
    elif isinstance(sample_weight, Mapping) and (len(targets) > 1 or len(sample_weight) > 1):
        given = sample_weight
        for name in sample_weight.keys() - targets.keys():
            raise SettingsError(
                f"sample_weight names {name!r}, which y doesn't. {suggest(str(name), map(str, targets))}"
            )
    else:
        keys = list(_named(sample_weight).values()) if isinstance(sample_weight, Mapping) else list(sample_weight)
        if len(keys) != len(targets):
            raise SettingsError(
                f"sample_weight lists {len(keys)} keys for the {len(targets)} of y. "
                "Give one for each, or a mapping from y's names to keys."
            )
        given = dict(zip(targets, keys, strict=True))
    return {name: given.get(name) for name in targets}


def _weights_for(
    target: str,
    named: str | None,
    outputs: Mapping[str, Output],
    finite: FinitePass | None,
    masked: StepTargets | None,
) -> SampleWeights:
    shape = outputs[target].shape
    scale = 1 / finite.real_share if finite else 1.0
    # A loss averages over a target's last axis, so padding can be told apart only on another, or in class ids.
    has_steps = len(shape) > 1 or (len(shape) == 1 and np.dtype(outputs[target].dtype).kind in "iu")
    source = (finite or masked) if has_steps and named != WEIGHTS else None
    lengths = source.true_lengths(target.removesuffix(_COLUMN)) if source else None
    named = None if named == WEIGHTS else named
    named_shape = outputs[named].shape if named else ()
    if lengths is not None:
        mean_length = max(int(lengths[finite.rows].sum(dtype=np.int64)), 1) / len(finite.rows) if finite else 1
        per_frame = (*[1] * (len(shape) - 2), shape[time_axis(len(shape))])
        return SampleWeights(
            named_shape or per_frame, named, scale / mean_length, (target, lengths), by_batch=not finite
        )
    # Keras broadcasts a weight per row over a loss per step only from the shape [batch, 1].
    return SampleWeights(named_shape or (1,) * max(len(shape) - 1, min(len(shape), 1)), named, scale)


def _shared(by_target: list[SampleWeights]) -> SampleWeights | None:
    """The weights that serve all these targets, if any do."""
    widest = max(by_target, key=lambda weights: len(weights.shape))
    for weights in by_target:
        if weights.padded and widest.padded:
            if weights.padded[1] is not widest.padded[1] or weights.shape != widest.shape:
                return None
        elif weights.padded or widest.padded:
            return None
    return widest


def _numeric(key: str, outputs: Mapping[str, Output]) -> str:
    numeric = [name for name, output in outputs.items() if output.dtype != "string"]
    if key not in numeric:
        problem = "is text, which a model can't take" if key in outputs else "is no key of these batches"
        raise SettingsError(f"{key!r} {problem}. {suggest(str(key), numeric)}")
    return key


def _named(choice: Keys) -> Mapping[Any, str]:
    if isinstance(choice, Mapping):
        return choice
    return {key: key for key in ([choice] if isinstance(choice, str) else choice)}


def keys_in(choice: Keys) -> list[str]:
    return list(_named(choice).values())
