"""`Transform`: what every transform is, and the checks that their arguments share."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from inspect import ismodule
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import xxhash

from tfaudio_input.errors import SettingsError
from tfaudio_input.records.schema import Field
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.rows import Rows

_MAX_LISTED_VALUES = 1000

Target = Literal["waveform", "features"]


class Statistics(NamedTuple):
    """The mean and the standard deviation of each bin, as float32 [bins]."""

    mean: np.ndarray
    std: np.ndarray


@dataclass(frozen=True)
class Context:
    """The dataset that a transform is opened for.

    Attributes:
        held_out: The positions in `store` of the records that never train.
        features: The fields that transforms of features will get.
        statistics: A field's name to its statistics over the training split.
        left_out: The positions of those that are outside the dataset's subset.
    """

    hp: HParams
    store: Store
    held_out: np.ndarray
    features: dict[str, Field]
    statistics: Callable[[str], Statistics]
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))


class Transform(ABC):
    """The base class of all transforms. Subclass it and write `apply`; for a plain function, `Apply` is shorter.

    One instance may serve several datasets and threads, so `apply` must keep no state. A dataset's `state` covers the
    transform's public attributes, so a resumed run notices if they have changed.

    Attributes:
        to: "waveform" to run before the features are computed, which is the default, or "features" to run after.
        training_only: False applies it to every split.
        p: The chance that a row is changed. By default, 1.

    Example:
        >>> from dataclasses import dataclass
        >>> from tfaudio_input import HParams, SpeakerDataSet, convert
        >>> from tfaudio_input.transforms import Transform
        >>> @dataclass
        ... class Clip(Transform):
        ...     limit: float = 0.125
        ...
        ...     def apply(self, rows):
        ...         for samples in rows:
        ...             samples.clip(-self.limit, self.limit, out=samples)
        >>> hp = HParams.load("speaker", batch_size=4, min_chunk_seconds=1, max_chunk_seconds=1)
        >>> _ = convert("EmoDB", "voices", hp)
        >>> chunks, _ = next(SpeakerDataSet(hp, "voices", transforms=[Clip()]).generator("train"))
        >>> float(chunks.max())
        0.125
    """

    to: Target = "waveform"
    training_only: bool = True
    changes_length = False  # Only `Speed` does, since the planner must know beforehand.
    keeps_finite = False  # Whether it is known to give no NaN, so that nothing need be checked.
    p: float = 1.0

    @abstractmethod
    def apply(self, rows: Rows) -> Rows | None:
        """A new transform supplies this: it changes the rows in place, keeps their lengths, and returns nothing.

        NaN or infinite values in the result raise `SettingsError`.

        Args:
            rows: The `Rows` that the chance `p` has chosen. Take random numbers from `rows.uniform`.
        """

    def open(self, context: Context) -> Self:
        """Checks that it suits a dataset, and gives the transform to run there: itself, or a copy that holds more."""
        return self

    def identity(self) -> Any:
        """All that its results depend on, JSON-ready."""
        return [type(self).__name__, public_values(self)]

    def run(self, rows: Rows) -> Rows:
        """Applies it to each row with the chance `p`."""
        picked = rows if self.p >= 1 else rows.only(rows.uniform("p") < self.p)
        result = self.apply(picked) if len(picked) else None
        if result is not None and not isinstance(result, Rows):
            raise self.refuse("apply returned a value. Change the rows in place, as in samples[:] = ..., or use Apply.")
        if not self.keeps_finite and not all(np.isfinite(values).all() for values in picked):
            raise self.refuse("it gave NaN or infinite values. Make it handle silence, and keep within float32.")
        return rows if result is None else result

    def refuse(self, problem: str) -> SettingsError:
        return SettingsError(f"{type(self).__name__}: {problem}")

    def check_number(self, name: str, low: float, high: float = math.inf, *, whole: bool = False) -> None:
        self._check_value(name, getattr(self, name), low, high, whole)

    def check_flag(self, name: str) -> None:
        if not isinstance(value := getattr(self, name), bool | np.bool_):
            raise self.refuse(f"{name}={value!r} is not valid. Give true or false, without quotes.")

    def check_range(self, name: str, low: float, high: float, *, whole: bool = False) -> None:
        """Makes the argument a pair. One number stands for a range of that alone."""
        value = getattr(self, name)
        pair = tuple(value) if isinstance(value, tuple | list | np.ndarray) else (value, value)
        for each in pair:
            self._check_value(name, each, low, high, whole)
        if len(pair) != 2 or pair[0] > pair[1]:
            raise self.refuse(f"{name}={value!r} is no range. Give the lowest and the highest value, or one number.")
        setattr(self, name, pair)

    def _check_value(self, name: str, value: Any, low: float, high: float, whole: bool) -> None:
        is_number = isinstance(value, numbers.Integral if whole else numbers.Real) and not isinstance(value, bool)
        if not (is_number and low <= value <= high):
            limits = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise self.refuse(f"{name}={value!r} is not valid. Give a {'whole ' * whole}number {limits}.")


def public_values(holder: Any, depth: int = 2) -> dict[str, Any]:
    """`plain_value` of each public attribute. `depth` bounds how far it looks into the objects among them."""
    attributes = getattr(holder, "__dict__", {})
    return {name: plain_value(value, depth) for name, value in attributes.items() if not name.startswith("_")}


def plain_value(value: Any, depth: int = 2) -> Any:
    """A JSON-ready stand-in that is equal for equal arguments, such as 1 and 1.0."""
    if isinstance(value, Transform):
        return value.identity()
    if isinstance(value, np.ndarray):
        is_large = value.size > _MAX_LISTED_VALUES and not value.dtype.hasobject
        return xxhash.xxh3_64_hexdigest(value.tobytes()) if is_large else plain_value(value.tolist(), depth)
    if isinstance(value, tuple | list):
        return [plain_value(item, depth) for item in value]
    if isinstance(value, dict):
        return {str(key): plain_value(item, depth) for key, item in value.items()}
    if isinstance(value, numbers.Real):
        return float(value)
    if value is None or isinstance(value, str):
        return value
    return [type(value).__name__, public_values(value, depth - 1) if depth and not ismodule(value) else None]


def checked_transforms(transforms: Any) -> tuple[Transform, ...]:
    """One transform or several, as a tuple."""
    listed = (
        tuple(transforms) if isinstance(transforms, Iterable) and not isinstance(transforms, str) else (transforms,)
    )
    for transform in listed:
        if not isinstance(transform, Transform):
            is_class = isinstance(transform, type) and issubclass(transform, Transform)
            remedy = f"Call it: {transform.__name__}()." if is_class else "Wrap a function of yours in Apply."
            raise SettingsError(f"{transform!r} is no transform. {remedy}")
    return listed
