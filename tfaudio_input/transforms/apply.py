"""`Apply`: a function of the user's as a transform."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfaudio_input.conversion.same_extractor import code_fingerprint
from tfaudio_input.transforms.base import Target, Transform, plain_value, public_values
from tfaudio_input.transforms.rows import Rows


@dataclass
class Apply(Transform):
    """Makes a transform of your function, which gets each row without its padding. Several threads may call it at once.

    Args:
        function: Takes a float32 array and a NumPy generator, and returns an array of the same shape. Draw from that
            generator alone, and the step stays the same on any rank and after any resume.
        to: "waveform" gives it [samples] or [samples, channels], and "features" [frames, bands].
        training_only: False applies it to every split, with draws that are the same on every pass.

    Raises:
        SettingsError: As a batch is read, the function returns another shape, or values that are not finite.

    Example:
        >>> from tfaudio_input import HParams, TFDataSet
        >>> from tfaudio_input.transforms import Apply
        >>> jitter = Apply(lambda mel, rng: mel + rng.normal(0, 0.01, mel.shape), to="features")
        >>> data = TFDataSet(HParams.load("records", batch_size=4), "records", transforms=[jitter])
        >>> batch = next(data.batches("train"))
        >>> round(float((batch["mel_inputs"] - batch["mel_targets"]).std()), 2)
        0.01
    """

    function: Callable[[np.ndarray, np.random.Generator], Any]
    to: Target = "waveform"
    training_only: bool = True

    def __post_init__(self) -> None:
        if not callable(self.function) or self.to not in ("waveform", "features"):
            raise self.refuse(f"give a function and to='waveform' or 'features', not {self.function!r}, {self.to!r}.")
        self.check_flag("training_only")

    def identity(self) -> Any:
        function = self.function
        attributes = public_values(getattr(function, "__self__", function))
        named = inspect.getclosurevars(function) if inspect.isfunction(function) else None
        values = [*named.nonlocals.values(), *named.globals.values()] if named else []
        arrays = [plain_value(value) for value in values if isinstance(value, np.ndarray)]
        return ["Apply", code_fingerprint(function), attributes, arrays, self.to, self.training_only]

    def apply(self, rows: Rows) -> None:
        for values, key in zip(rows, rows.draw_keys("generator").tolist(), strict=True):
            result = self.function(values, np.random.default_rng(key)) if values.size else values
            if result is None or np.shape(result) != values.shape:
                given = "nothing" if result is None else f"the shape {list(np.shape(result))}"
                raise self.refuse(f"the function returned {given} for {list(values.shape)}. Return the same shape.")
            with np.errstate(over="ignore"):
                values[...] = result
