"""Named sets of settings. Each lists where it differs from the defaults, and matches the features of its origin."""

from typing import Any

DEFAULT_PRESET = "emotion_tts"
PRESET_PREFIX = "preset:"  # Tells a preset from a folder of the same name.

_UNFILTERED: dict[str, Any] = {"min_frames": 0, "max_frames": None, "short_text_symbols": 0, "outputs_per_step": 1}
_UNTOUCHED: dict[str, Any] = {**_UNFILTERED, "peak": None, "preemphasis": 0.0}
_WAVEFORM: dict[str, Any] = {**_UNTOUCHED, "store": ("waveform",)}
_POWER_400: dict[str, Any] = {
    **_UNTOUCHED,
    "store": ("mel",),
    "n_fft": 400,
    "win_length": 400,
    "hop_length": 160,
    "spectrum": "power",
}
_HIFIGAN: dict[str, Any] = {
    **_UNTOUCHED,
    "store": ("mel", "waveform"),
    "sample_rate": 22050,
    "peak": 0.95,
    "n_fft": 1024,
    "win_length": 1024,
    "hop_length": 256,
    "framing": "hifigan",
    "power_epsilon": 1e-9,
    "fmax": 8000.0,
    "compression": "ln",
    "log_floor": 1e-5,
    "batch_size": 16,
}
_KALDI: dict[str, Any] = {
    **_WAVEFORM,
    "features": "mel",
    "waveform_scale": 32768.0,
    "remove_dc": True,
    "preemphasis": 0.97,
    "preemphasis_per_frame": True,
    "n_fft": 512,
    "win_length": 400,
    "window": "povey",
    "hop_length": 160,
    "framing": "kaldi",
    "pad_mode": "symmetric",
    "spectrum": "power",
    "fmin": 20.0,
    "mel_scale": "kaldi",
    "mel_area_norm": False,
    "compression": "ln",
    "log_floor": 2.0**-23,
}

PRESETS: dict[str, dict[str, Any]] = {
    "emotion_tts": {},  # thuhcsi/icassp2021-emotion-tts
    "tacotron2": {  # Rayhane-mamah/Tacotron-2
        **_UNFILTERED,
        "sample_rate": 22050,
        "trim_db": 40.0,
        "peak_after_preemphasis": True,
        "win_length": 1100,
        "hop_length": 275,
        "pad_mode": "constant",
        "spectrum": "power",
        "fmin": 55.0,
        "fmax": 7600.0,
        "log_floor": 1e-5,
        "db_output_range": (-4.0, 4.0),
        "cleaner": "english_cased",
        "symbols": "tacotron2",
        "max_frames": 900,
    },
    "hifigan": _HIFIGAN,  # jik876/hifi-gan
    "fastspeech": {**_HIFIGAN, "store": ("mel", "pitch", "energy")},
    "whisper": {
        **_POWER_400,
        "framing": "centered_drop_last",
        "compression": "whisper",
        "log_floor": 1e-10,
        "pad_to_seconds": 30.0,
        "pad_id": -100,
    },
    "ge2e": {  # torchaudio's MelSpectrogram
        **_POWER_400,
        "num_mels": 40,
        "mel_scale": "htk",
        "mel_area_norm": False,
        "compression": "none",
        "split_by": "speaker",
        "valid_fraction": 0.2,
    },
    "resemblyzer": {  # resemble-ai/Resemblyzer
        **_POWER_400,
        "min_rms_db": -30.0,
        "pad_mode": "constant",
        "num_mels": 40,
        "compression": "none",
        "split_by": "speaker",
        "valid_fraction": 0.2,
    },
    "kaldi": _KALDI,  # compute-fbank-feats, with 80 bins and no dither
    "asr": {**_KALDI, "cleaner": "basic", "symbols": "corpus"},
    "wavenet": {**_WAVEFORM, "batch_size": 16},  # basveeling/wavenet
    "emotion": {**_WAVEFORM, "split_by": "speaker", "valid_fraction": 0.2},
    "speaker": {**_WAVEFORM, "batch_size": 128},  # hyperion
    "separation": {  # bytesep
        **_WAVEFORM,
        "sample_rate": 44100,
        "channels": 2,
        "batch_size": 16,
        "valid_fraction": 0.1,
        "sources": {"vocals": "vocals", "accompaniment": "*"},
        "mix_audio": {"vocals": 2, "accompaniment": 2},
    },
}
