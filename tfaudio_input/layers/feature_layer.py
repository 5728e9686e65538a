"""`FeatureLayer`: waveforms to the mels that a model was trained on, inside the model."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import keras
from keras import ops
from numpy.typing import ArrayLike

from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.features.framing import frame_counts
from tfaudio_input.layers import frames
from tfaudio_input.layers.frames import Tensor
from tfaudio_input.layers.mels import Mels, above_whisper_floor, as_int16, at_unit_scale, zero_padded
from tfaudio_input.layers.normalization import checked_statistics, normalizations_among, normalized
from tfaudio_input.records.schema import MEL, PCM_SCALE, WAVEFORM
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.base import Transform, checked_transforms
from tfaudio_input.transforms.tables import from_tables

if TYPE_CHECKING:
    from tfaudio_input.datasets.base import DataSet


@keras.saving.register_keras_serializable("tfaudio_input")
class FeatureLayer(keras.layers.Layer):
    """A Keras layer that computes mels inside a model, so that an exported model takes waveforms.

    It turns float32 [batch, samples] into the mels of `spectrograms(samples, hp)`, but trims no silence. The result is
    float32 [batch, frames, hp.mel_width] under any dtype policy. `hp.pad_to_seconds` fixes the number of frames, as in
    `ASRDataSet`: 3000 for Whisper, made from audio that is padded with zeros.

    Args:
        hp: The settings of training.
        transforms: Replaces the settings' own, as in a dataset. The layer does what validation batches get: it applies
            `Normalize`, and no augmentation.
        statistics: `data.statistics()`, for `Normalize(over="training")`. They are saved with the layer.
        use_fft: False makes the Fourier transform a matrix product, which is slower. LiteRT needs that where `hp.n_fft`
            is no power of two.
        round_to_int16: Rounds and clips the samples as records store them. Mels that were computed from such waveforms
            have the rounding's noise in their quiet bands, and a model expects it. No gradient passes.
        stored_peak: The `peak` of those records, to which each row is scaled before it is rounded.
        **kwargs: Those of any Keras layer, such as `name`.

    Attributes:
        hp: Those of the settings that decide the features. They are saved with the layer, and suit `load_audio`.

    Raises:
        SettingsError: `hp` asks for `dither` or `loudness_lufs`, which the layer can't apply.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import HParams
        >>> from tfaudio_input.layers import FeatureLayer
        >>> layer = FeatureLayer(HParams.load("kaldi"))
        >>> samples = np.zeros((2, 16000), np.float32)
        >>> tuple(layer(samples).shape)
        (2, 98, 80)
    """

    def __init__(
        self,
        hp: HParams,
        transforms: Iterable[Transform] | None = None,
        *,
        statistics: Iterable[ArrayLike] | None = None,
        use_fft: bool = True,
        round_to_int16: bool = False,
        stored_peak: float | None = None,
        **kwargs: Any,
    ) -> None:
        # Half precision would drown quiet bands in rounding, and overflow on Kaldi's powers.
        super().__init__(**{**kwargs, "dtype": "float32", "autocast": False})
        if kwargs.get("dtype") not in (None, "float32"):
            raise SettingsError(f"FeatureLayer computes in float32, and not in {kwargs['dtype']}. Leave dtype out.")
        _check_settings(hp)
        self.hp = HParams(**_settings_of_features(hp))
        given = from_tables(hp.transforms) if transforms is None else checked_transforms(transforms)
        self._normalizations = normalizations_among(given)
        self._statistics = checked_statistics(statistics, self._normalizations, hp.mel_width)
        if stored_peak is not None and not (round_to_int16 and 0 < stored_peak <= 1):
            raise SettingsError(f"stored_peak={stored_peak} needs round_to_int16=True, and a value up to 1.")
        self._use_fft, self._round_to_int16, self._stored_peak = use_fft, round_to_int16, stored_peak
        self._mels = Mels(hp, use_fft)
        self._fixed_samples = round((hp.pad_to_seconds or 0) * hp.sample_rate)

    @classmethod
    def from_dataset(cls, data: "DataSet", **kwargs: Any) -> Self:
        """The layer that gives what a dataset's validation batches hold. This is the easiest way to make one.

        Args:
            data: The dataset of training. It gives the settings, the transforms, the statistics, and the rounding of
                int16 waveforms if it computes its mels from such.
            **kwargs: Further arguments of the constructor.

        Raises:
            SettingsError: The dataset serves other features than mels.

        Example:
            >>> from tfaudio_input import TFDataSet
            >>> data = TFDataSet(HParams.load("records", batch_size=4), "records")
            >>> tuple(FeatureLayer.from_dataset(data)(samples).shape)
            (2, 81, 80)
        """
        served = list(data.feature_fields())
        if served and MEL not in served:
            raise SettingsError(f"FeatureLayer makes mels, but this dataset serves {', '.join(served)}.")
        hp = data.hp if "pad_to_seconds" in data.used_settings() else data.hp.replace(pad_to_seconds=None)
        normalizations = normalizations_among(data.transforms.transforms)
        statistics = data.statistics(MEL) if any(each.over == "training" for each in normalizations) else None
        if data.fields.is_computed(MEL) and data.store.schema[WAVEFORM].stored_as == "int16":
            kwargs.setdefault("round_to_int16", True)
        if kwargs.get("round_to_int16"):
            kwargs.setdefault("stored_peak", data.store.folders[0].manifest.hp.peak)
        return cls(hp, normalizations, statistics=statistics, **kwargs)

    def call(self, samples: Tensor, lengths: Tensor | None = None) -> Tensor:
        """What calling the layer does. A row gives the frames that it gives alone, followed by `hp.silence`.

        Args:
            samples: float32 [batch, samples] in ±1, or int16, at `hp.sample_rate`. A row of whole numbers that pass ±1
                is taken for integer audio that a model has cast to floats, and is scaled to ±1.
            lengths: Integers [batch], the real samples of each row. What lies beyond has no effect. None takes whole
                rows.

        Raises:
            BadInputError: The dtypes or shapes are others, or the rows are longer than `hp.pad_to_seconds`.

        Example:
            >>> tuple(layer(samples, np.array([16000, 8000])).shape)
            (2, 98, 80)
        """
        self._check_inputs(samples, lengths)
        batch, width = ops.shape(samples)
        if lengths is None:
            lengths = ops.zeros((batch,), "int32") + width
        lengths = ops.maximum(ops.minimum(ops.cast(lengths, "int32"), width), 0)
        if keras.backend.standardize_dtype(samples.dtype) == "int16":
            samples = ops.cast(samples, "float32") / PCM_SCALE
        else:
            samples = at_unit_scale(ops.cast(samples, "float32"), lengths)
        if self._round_to_int16:
            samples = as_int16(samples, lengths, self._stored_peak)
        mels = self._of_fixed_length(samples, lengths) if self._fixed_samples else self._of_own_length(samples, lengths)
        if self._normalizations:
            is_real = self._is_real(ops.arange(ops.shape(mels)[1], dtype="int32"), lengths)
            for how in self._normalizations:
                mels = normalized(mels, is_real, how, self._statistics)
        return mels if self._fixed_samples else mels[:, :-1]

    def frame_counts(self, lengths: Tensor) -> Tensor:
        """int32 [batch], the real frames of rows that have `lengths` samples. A row too short for a frame has 0.

        Example:
            >>> np.array(layer.frame_counts(np.array([16000, 8000, 100]))).tolist()
            [98, 48, 0]
        """
        return frames.frame_counts(self.hp, ops.cast(lengths, "int32"))

    def compute_output_spec(self, samples: keras.KerasTensor, lengths: Tensor | None = None) -> keras.KerasTensor:
        self._check_inputs(samples, lengths)
        return keras.KerasTensor(self.compute_output_shape(samples.shape), "float32")

    def compute_output_shape(self, samples_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        batch, width = samples_shape
        width = self._fixed_samples or width
        return batch, None if width is None else int(frame_counts(self.hp, width)), self.hp.mel_width

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        del config["dtype"]
        return config | {
            "hp": _settings_of_features(self.hp),
            "transforms": [{"type": "Normalize", **dataclasses.asdict(each)} for each in self._normalizations],
            "statistics": self._statistics and [values.tolist() for values in self._statistics],
            "use_fft": self._use_fft,
            "round_to_int16": self._round_to_int16,
            "stored_peak": self._stored_peak,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        others = dict(config)
        return cls(HParams(**others.pop("hp")), from_tables(others.pop("transforms")), **others)

    def _of_own_length(self, samples: Tensor, lengths: Tensor) -> Tensor:
        """The frames of the batch's width, and a spare one."""
        numbers = frames.frame_numbers(self.hp, ops.shape(samples)[1])
        samples = ops.pad(samples, [(0, 0), (0, 1)])  # So that there is a sample to read, even in an empty input.
        mels = self._mels(samples, lengths, self._mels.gains(samples, lengths), numbers)
        is_real = self._is_real(numbers, lengths)
        if self.hp.compression == "whisper":
            mels = above_whisper_floor(mels, is_real)
        return ops.where(is_real, mels, self.hp.silence)

    def _of_fixed_length(self, samples: Tensor, lengths: Tensor) -> Tensor:
        """The frames of `pad_to_seconds`. Those well past the audio are all equal, so one of them is repeated."""
        hp, width = self.hp, ops.shape(samples)[1]
        # Where the width is only known as the graph runs, this is what fails on rows that are too long.
        padded = ops.pad(zero_padded(samples, lengths[:, None]), [(0, 0), (0, self._fixed_samples - width)])
        samples = padded[:, : width + 2 * (hp.win_length + hp.hop_length)]
        of_samples = self._of_zero_padded if hp.compression == "whisper" else self._of_own_length
        mels = of_samples(samples, lengths)
        wanted = ops.arange(int(frame_counts(hp, self._fixed_samples)), dtype="int32")
        return ops.take(mels, ops.minimum(wanted, ops.shape(mels)[1] - 1), axis=1)

    def _of_zero_padded(self, samples: Tensor, lengths: Tensor) -> Tensor:
        """As Whisper does it: the zeros after a row are a part of its audio."""
        width = ops.shape(samples)[1]
        numbers = frames.frame_numbers(self.hp, width)[:-1]
        mels = self._mels(samples, ops.zeros_like(lengths) + width, self._mels.gains(samples, lengths), numbers)
        return above_whisper_floor(mels, ops.ones((1, 1, 1), "bool"))

    def _is_real(self, numbers: Tensor, lengths: Tensor) -> Tensor:
        """[batch, frames, 1]."""
        return numbers[None, :, None] < self.frame_counts(lengths)[:, None, None]

    def _check_inputs(self, samples: Tensor, lengths: Tensor | None) -> None:
        dtype, shape = keras.backend.standardize_dtype(samples.dtype), tuple(samples.shape)
        if dtype in ("float16", "bfloat16"):
            raise BadInputError(
                f"The samples are {dtype}, which is too coarse for audio. Give float32. Under mixed precision, a model "
                "casts its inputs unless it is functional or was made with autocast=False."
            )
        if dtype not in ("float32", "float64", "int16") or len(shape) != 2:
            raise BadInputError(
                f"The samples are {dtype} of shape {shape}. Give floats in ±1 or int16, as [batch, samples]."
            )
        if lengths is not None and not (len(lengths.shape) == 1 and keras.backend.is_int_dtype(lengths.dtype)):
            raise BadInputError("Give lengths as integers of shape [batch], which count samples.")
        if self._fixed_samples and isinstance(shape[1], int) and shape[1] > self._fixed_samples:
            raise BadInputError(
                f"The rows have {shape[1]} samples, and pad_to_seconds={self.hp.pad_to_seconds:g} allows "
                f"{self._fixed_samples}. Cut the audio into pieces, or use hp.replace(pad_to_seconds=None)."
            )


def _settings_of_features(hp: HParams) -> dict[str, Any]:
    """Defaults never change, so a saved layer needs only the others."""
    return hp.non_default("audio", "level", "spectrogram") | {"store": ["mel"], "pad_to_seconds": hp.pad_to_seconds}


def _check_settings(hp: HParams) -> None:
    if not isinstance(hp, HParams):
        raise SettingsError(
            f"FeatureLayer takes an HParams, and not a {type(hp).__name__}. "
            "Make one with HParams.load, or use FeatureLayer.from_dataset(data)."
        )
    if hp.dither:
        raise SettingsError(
            f"FeatureLayer adds no noise, but dither={hp.dither:g}. Give it hp.replace(dither=0), as is usual to serve."
        )
    if hp.loudness_lufs is not None:
        raise SettingsError(
            f"FeatureLayer can't measure loudness, but loudness_lufs={hp.loudness_lufs:g}. Scale the audio with "
            "load_audio(path, hp, as_stored=True), and give the layer hp.replace(loudness_lufs=None, peak=None)."
        )
