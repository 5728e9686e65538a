"""What counts as usable audio, and the error for what doesn't."""

from collections.abc import Iterator
from contextlib import contextmanager

from tfaudio_input.errors import BadInputError

MAX_HOURS = 24
MAX_VALUES = 1 << 33  # Samples times channels: a little over 24 hours of 48 kHz stereo.
MIN_RATE, MAX_RATE = 1000, 768_000
MAX_AMPLITUDE = 2.0**32  # Float files sometimes hold unscaled integers. Far beyond that, power overflows float32.
MAX_UNSCALED_PEAK = 4.0  # Lossy codecs and mixes overshoot 1 a little. Far more means integers that were never scaled.
MIN_AMPLITUDE = 2.0**-32  # Less than one step of 32-bit audio.

REPLACE_IT = "Fetch or export it again, or leave it out."


class UnusableAudioError(BadInputError):
    """A cause and a remedy, raised where the file's name isn't known. `blaming` adds the name."""


@contextmanager
def naming_audio_errors(name: object) -> Iterator[None]:
    try:
        yield
    except UnusableAudioError as error:
        raise BadInputError(f"{name}: {error}") from None


def check_extent(num_samples: float, rate: int, channels: int) -> None:
    """Refuses a recording whose rate or length, stated or counted so far, is past the limits."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise UnusableAudioError(f"its sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz. {REPLACE_IT}")
    max_samples = min(MAX_HOURS * 3600 * rate, MAX_VALUES // max(channels, 1))
    if num_samples > max_samples:
        raise UnusableAudioError(
            f"it is longer than the limit of {max_samples / rate / 3600:.3g} hours, or its header says so. "
            "Split it into shorter files."
        )


def check_full_scale(peak: float) -> None:
    """Refuses samples that are far past ±1."""
    if peak > MAX_UNSCALED_PEAK:
        raise UnusableAudioError(
            f"it peaks at {peak:.5g}, but full scale is 1: its floats look like integers that were never scaled. "
            "Divide 16-bit values by 32768, or save them as integers."
        )
