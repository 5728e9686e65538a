"""The settings that shape stored records, and which of them lie behind each field."""

from pathlib import PurePath
from typing import Any

from tfaudio_input.settings.hparams import HParams

STORED_GROUPS = ("storage", "audio", "level", "spectrogram", "pitch", "text")
# The spectrogram settings that leave linear spectrograms as they are.
MEL_ONLY = (
    *("num_mels", "fmin", "fmax", "mel_scale", "mel_area_norm"),
    *("num_cepstra", "cepstral_lifter", "log_energy", "energy_floor"),
)
# Manifests hold fingerprints that cover these even at their defaults. Never add a name.
_ALWAYS_COVERED = """
    store spectrogram_dtype waveform_dtype records_per_shard soft_labels_from_emotion label_smoothing sample_rate
    channels trim_db trim_frame_length trim_hop_length peak loudness_lufs preemphasis peak_after_preemphasis n_fft
    win_length hop_length framing pad_mode spectrum power_epsilon num_mels fmin fmax mel_scale mel_area_norm
    compression log_floor db_output_range cleaner unicode_form symbols phoneme_language
"""


def stored_settings(hp: HParams) -> dict[str, Any]:
    """What to hash of the settings. A setting that is added later counts only where it isn't at its default."""
    values = hp.to_dict(*STORED_GROUPS)
    return {name: values[name] for name in _ALWAYS_COVERED.split()} | hp.non_default(*STORED_GROUPS)


def settings_behind(field: str, hp: HParams) -> list[str]:
    """The settings that shape a standard field: "inputs", a spectrogram, "pitch", "energy", or audio."""
    if field == "inputs":
        return list(hp.to_dict("text"))
    level = [name for name in hp.to_dict("level") if hp.trim_db or not name.endswith("_length")]
    if field == "pitch":
        trimming = [name for name in level if name.startswith("trim_")]
        return ["sample_rate", "n_fft", "win_length", "hop_length", "framing", *hp.to_dict("pitch"), *trimming]
    if field != "energy" and not field.endswith("_targets"):
        return [*hp.to_dict("audio"), *level]
    spectrogram = [name for name in hp.to_dict("spectrogram") if field == "mel_targets" or name not in MEL_ONLY]
    return ["sample_rate", *spectrogram, *level]


def same_meaning(name: str, one: Any, other: Any, hp: HParams) -> bool:
    """Whether two values of a setting are equal, or two spellings of one."""
    if name == "fmax":
        return (one or hp.sample_rate / 2) == (other or hp.sample_rate / 2)
    return PurePath(one).name == PurePath(other).name if name == "symbols" else one == other
