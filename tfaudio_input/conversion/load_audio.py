"""`load_audio`: one recording, decoded as conversion decodes it."""

import os
from contextlib import closing

import numpy as np

from tfaudio_input.audio.limits import naming_audio_errors
from tfaudio_input.audio.meter import SourceMeter
from tfaudio_input.audio.recording import Recording
from tfaudio_input.audio.resampling import mixed_and_resampled
from tfaudio_input.corpus.containers.in_memory import Spool
from tfaudio_input.corpus.containers.part_reader import PartReader
from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.features.fields import scaled_fields
from tfaudio_input.features.level import peak_of, trimmed
from tfaudio_input.longarray import gather
from tfaudio_input.settings import HParams


def load_audio(
    path: str | os.PathLike[str] | bytes | tuple[np.ndarray, int],
    hp: HParams,
    *,
    start: float = 0.0,
    end: float | None = None,
    channel: int | None = None,
    as_stored: bool = False,
) -> np.ndarray:
    """Reads one recording as conversion does: decoded, mixed down and resampled. It is for inference on new audio.

    Args:
        path: A file in any format that conversion reads, such a file's bytes, or `(samples, rate)`.
        hp: The settings that the model was trained with.
        start: Where to begin, in seconds.
        end: Where to stop, in seconds. None is the file's end.
        channel: The one channel to take, counted from 0. None takes all.
        as_stored: Also trim and scale, like a record's "waveform" before it is rounded to int16. Give that to a model
            that was trained on waveforms. `spectrograms` trims and scales by itself.

    Returns:
        float32 [samples] at `hp.sample_rate`, or [samples, 2] if `hp.channels` is 2.

    Raises:
        BadInputError: The audio is missing or damaged, so that conversion would reject it. Silence is no error here.

    Example:
        >>> from tfaudio_input import HParams, load_audio, spectrograms
        >>> hp = HParams.load("hifigan")
        >>> samples = load_audio("LJSpeech-1.1/wavs/demo-001.flac", hp, end=1.0)
        >>> samples.shape, spectrograms(samples, hp)["mel_targets"].shape
        ((22050,), (86, 80))
    """
    if not isinstance(hp, HParams):
        raise SettingsError(f"load_audio takes an HParams, and not {hp!r:.80}. Make one with HParams.load.")
    with closing(Spool()) as spool:
        try:
            source = spool.address(path, "The audio")
        except TypeError:
            raise BadInputError(
                f"The audio is a {type(path).__name__}. Give a path, a file's bytes, or (samples, rate)."
            ) from None
        with naming_audio_errors(source), closing(Recording(source, PartReader())) as recording:
            segment = recording.segment(start, end, channel)
            checked = SourceMeter().measured(segment, recording.full_scale, recording.step)
            waveform = gather(mixed_and_resampled(checked, recording.rate, hp.sample_rate, hp.channels))
            if as_stored:
                waveform = trimmed(waveform, hp)
                waveform = scaled_fields(waveform, peak_of(waveform), hp.replace(store=["waveform"]), None)["waveform"]
    return waveform[:]
