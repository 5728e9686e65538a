"""A whole waveform to the fields that a record stores of it."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from tfaudio_input.audio.channels import mixed_down
from tfaudio_input.audio.limits import MAX_AMPLITUDE, UnusableAudioError, check_full_scale, naming_audio_errors
from tfaudio_input.errors import BadInputError
from tfaudio_input.features import level
from tfaudio_input.features.energy import energy_of
from tfaudio_input.features.framing import frame_counts, samples_for
from tfaudio_input.features.pitch import pitch_of
from tfaudio_input.features.spectrogram import MEL, Spectrograms
from tfaudio_input.features.whisper import END_FRAMES, end_frames
from tfaudio_input.longarray import LongArray, chunks, gather
from tfaudio_input.settings import HParams


def spectrograms(samples: ArrayLike, hp: HParams) -> dict[str, np.ndarray]:
    """The features that a conversion would store for a waveform: trimmed, scaled and pre-emphasised alike.

    Use it at inference, so that a model gets from new audio what it was trained on.

    Args:
        samples: Floats in ±1 at `hp.sample_rate`, of shape [samples] or [samples, channels], as `load_audio` gives.
        hp: The settings of training.

    Returns:
        A dict of float32 "mel_targets" [frames, hp.mel_width], "linear_targets" [frames, hp.num_spec], "pitch" [frames]
        in Hz and "energy" [frames], as far as `hp.store` names them. If it names none of them, the mels.

    Raises:
        BadInputError: The samples are no floats of such a shape, hold NaN, or are too few for a frame.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import HParams, spectrograms
        >>> tone = np.sin(2 * np.pi * 440 * np.arange(16000) / 16000)
        >>> {name: values.shape for name, values in spectrograms(tone, HParams()).items()}
        {'mel_targets': (81, 80), 'linear_targets': (81, 1025)}
    """
    samples = np.asarray(samples)
    if samples.dtype.kind != "f" or samples.ndim not in (1, 2) or not samples.size or samples[0].size > len(samples):
        raise BadInputError(
            f"The waveform is {samples.dtype} of shape {samples.shape}. "
            "Give floats in ±1, of shape [samples] or [samples, channels]."
        )
    if not np.abs(samples).max() <= np.float32(MAX_AMPLITUDE):
        raise BadInputError("The waveform holds NaN, infinite or huge samples. Give floats in ±1.")
    hp, maker = _without_waveform(hp)
    with naming_audio_errors("The waveform"):
        source = samples.astype(np.float32, copy=False).reshape(len(samples), -1)
        waveform = level.trimmed(mixed_down(source, hp.channels), hp)
        fields = scaled_fields(waveform, level.peak_of(waveform), hp, maker, with_end_frames=False)
    return {name: values[:] for name, values in fields.items()}


@functools.lru_cache(maxsize=16)
def _without_waveform(hp: HParams) -> tuple[HParams, Spectrograms | None]:
    """Kept, since checking settings takes longer than a clip's spectrogram."""
    hp = hp.replace(store=[kind for kind in hp.store if kind != "waveform"] or ["mel"])
    return hp, stored_spectrograms(hp)


def stored_spectrograms(hp: HParams) -> Spectrograms | None:
    """What computes the spectrograms in `hp.store`, if it names any."""
    names = [f"{kind}_targets" for kind in ("mel", "linear") if kind in hp.store]
    return Spectrograms(hp, names) if names else None


def scaled_fields(
    waveform: LongArray, peak: float, hp: HParams, maker: Spectrograms | None, *, with_end_frames: bool = True
) -> dict[str, LongArray]:
    """The fields in `hp.store` of a trimmed waveform with this peak, at the level that the settings ask for."""
    if hp.peak is None and hp.loudness_lufs is None:  # Either would bring any scale to the right one.
        check_full_scale(peak)
    for_loudness = level.loudness_gain(waveform, hp)
    gain = level.gain(peak, for_loudness, hp)
    fields: dict[str, LongArray] = {}
    if hp.store != ("waveform",) and not frame_counts(hp, len(waveform)):
        raise UnusableAudioError(
            f"it is too short for one frame: {len(waveform)} samples at {hp.sample_rate} Hz, "
            f"where a frame needs {samples_for(hp, 1)}. Leave it out."
        )
    if maker:
        input_gain = maker.input_gain(waveform, gain)
        fields = maker.of_whole(waveform, input_gain)
        wants_end = with_end_frames and MEL in fields
        if wants_end and (end := end_frames(hp, maker, waveform, input_gain, fields[MEL])) is not None:
            fields[END_FRAMES] = end
    if "pitch" in hp.store:
        fields["pitch"] = pitch_of(waveform, peak, hp)
    if "energy" in hp.store:
        fields["energy"] = energy_of(waveform, gain, hp)
    if "waveform" in hp.store:
        fields["waveform"] = waveform if gain == 1 else gather(part * np.float32(gain) for part in chunks(waveform))
    return fields
