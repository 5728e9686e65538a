"""The rules that hold between settings. Those of a single value are in its declaration."""

import math
import re

from tfaudio_input.errors import SettingsError
from tfaudio_input.settings.declarations import Settings


def check_together(hp: Settings) -> None:
    nyquist = hp.sample_rate / 2
    no_mels = "mel" not in hp.store and hp.features not in ("mel", "mel_targets")
    is_ln = hp.compression == "ln"
    ends, bounds = hp.db_output_range, list(hp.bucket_boundaries)
    rules = [
        ("store", bool(hp.store), "must name at least one of mel, linear, waveform, pitch and energy"),
        ("win_length", hp.win_length <= hp.n_fft, f"must not exceed n_fft={hp.n_fft}"),
        ("hop_length", hp.hop_length <= hp.n_fft, f"must not exceed n_fft={hp.n_fft}"),
        ("fmax", no_mels or (hp.fmax or 0) <= nyquist, f"must not exceed half of sample_rate={hp.sample_rate}"),
        ("fmin", no_mels or hp.fmin < (hp.fmax or nyquist), f"must be below fmax={hp.fmax or nyquist}"),
        ("num_cepstra", (hp.num_cepstra or 0) <= hp.num_mels, f"must not exceed num_mels={hp.num_mels}"),
        ("num_cepstra", is_ln or not hp.num_cepstra, "needs compression=ln, as in the kaldi preset"),
        ("num_cepstra", "linear" not in hp.store or not hp.num_cepstra, "can't go with linear spectrograms"),
        ("log_energy", is_ln or not hp.log_energy, "needs compression=ln, as in the kaldi preset"),
        ("energy_floor", hp.log_energy or not hp.energy_floor, "needs log_energy=True"),
        (
            "min_pitch",
            1.5 * hp.min_pitch <= hp.max_pitch,
            f"must not exceed two thirds of max_pitch={hp.max_pitch}",
        ),
        (
            "max_pitch",
            "pitch" not in hp.store or hp.max_pitch <= nyquist / 2,
            f"must not exceed a quarter of sample_rate={hp.sample_rate}",
        ),
        ("db_output_range", len(ends) == 2 and ends[0] < ends[1], "must be two rising numbers"),
        ("min_frames", hp.min_frames <= (hp.max_frames or math.inf), f"exceeds max_frames={hp.max_frames}"),
        (
            "min_seconds",
            hp.min_seconds <= (hp.max_seconds or math.inf),
            f"exceeds max_seconds={hp.max_seconds}",
        ),
        ("bucket_boundaries", bounds == sorted(set(bounds)), "must rise"),
        (
            "max_shapes",
            len(bounds) < (hp.max_shapes or math.inf),
            f"must be at least {len(bounds) + 1}, the number of buckets that bucket_boundaries makes",
        ),
        ("fold", hp.fold < (hp.num_folds or 1), f"must be below num_folds={hp.num_folds}"),
        (
            "min_chunk_seconds",
            hp.min_chunk_seconds <= hp.max_chunk_seconds,
            f"exceeds max_chunk_seconds={hp.max_chunk_seconds}",
        ),
        ("soft_target_stdev", hp.one_hot or not hp.soft_target_stdev, "needs one_hot=True"),
        ("label_chars", len(hp.label_chars) in (0, 2), "must be a start and a stop, such as 5,6"),
        ("label_chars", not (hp.label_chars and hp.label_pattern), "can't be given with label_pattern"),
    ]
    for name, holds, requirement in rules:
        if not holds:
            raise SettingsError(f"{name}={getattr(hp, name)!r} {requirement}.")
    try:
        re.compile(hp.label_pattern or "")
    except re.error as error:
        raise SettingsError(f"label_pattern={hp.label_pattern!r} is no regular expression: {error}.") from None
