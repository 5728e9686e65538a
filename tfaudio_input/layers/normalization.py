"""`transforms.Normalize` in `keras.ops`, and which of a recipe's transforms a layer takes."""

from collections.abc import Iterable

import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from tfaudio_input.errors import SettingsError
from tfaudio_input.layers.frames import Tensor
from tfaudio_input.transforms.base import Statistics, Transform
from tfaudio_input.transforms.normalize import MIN_DEVIATION, Normalize


def normalizations_among(transforms: Iterable[Transform]) -> list[Normalize]:
    """The transforms that validation batches get. Refuses any that is no `Normalize`."""
    kept = []
    for transform in transforms:
        if transform.training_only:
            continue
        if type(transform) is not Normalize:
            raise SettingsError(
                f"FeatureLayer can't run {type(transform).__name__}, which every split gets. "
                "Give it transforms= without that one, and make that step a layer of your model."
            )
        kept.append(transform)
    return kept


def checked_statistics(
    statistics: Iterable[ArrayLike] | None, normalizations: list[Normalize], width: int
) -> Statistics | None:
    """A mean and a deviation as float32 [width], given exactly if one of `normalizations` needs them."""
    is_needed = any(each.over == "training" for each in normalizations)
    if statistics is None:
        if is_needed:
            raise SettingsError(
                "Normalize(over='training') needs the training split's statistics. "
                "Give statistics=data.statistics(), or use FeatureLayer.from_dataset(data)."
            )
        return None
    if not is_needed:
        raise SettingsError("Nothing uses statistics=. Add transforms=[Normalize(over='training')], or leave them out.")
    arrays = [np.array(values, np.float32) for values in statistics]
    if [values.shape for values in arrays] != [(width,)] * 2 or not np.isfinite(arrays).all():
        raise SettingsError(
            f"statistics has shapes {[values.shape for values in arrays]}. "
            f"Give a finite mean and deviation of shape ({width},), as data.statistics('mel') does."
        )
    return Statistics(*arrays)


def normalized(mels: Tensor, is_real: Tensor, how: Normalize, statistics: Statistics | None) -> Tensor:
    """[batch, frames, bins], of which only the frames that `is_real` [batch, frames, 1] marks count and change."""
    if statistics and how.over == "training":
        centred, deviation = ops.subtract(mels, statistics.mean), ops.convert_to_tensor(statistics.std)
    else:
        count = ops.maximum(ops.sum(ops.cast(is_real, "float32"), axis=1, keepdims=True), 1.0)

        def mean(values: Tensor) -> Tensor:
            return ops.sum(ops.where(is_real, values, 0.0), axis=1, keepdims=True) / count

        shifted = mels - mels[:, :1]  # A bin that never changes becomes exactly 0, with no rounding to blow up.
        centred = shifted - mean(shifted)
        deviation = ops.sqrt(mean(ops.square(centred))) if how.variance else None
    return ops.where(is_real, centred / ops.maximum(deviation, MIN_DEVIATION) if how.variance else centred, mels)
