"""Small datasets of every class, which the tests and their worker processes open alike."""

import numpy as np

import tfaudio_input as api
from tests.helpers import EMOTIONS, TINY, noise, tts_hp, write_tts

TRAIN_STEPS = 12  # Past the end of an epoch, for most jobs.
START_STEP = 5

# A linear model is trained on these jobs.
TRAINED = ["tts", "tts_budget"]
KEYS = {"x": "mel_targets", "y": "linear_targets"}
LEARNING_RATE, EPOCHS = 0.1, 2

_SHARED = {"batch_size": 4, "valid_fraction": 0.3, "sample_rate": 1000, "split_by": "uid"}
_AUDIO = api.HParams.load("hifigan", **TINY, **_SHARED, fmax=None, peak=None)
_CHUNKS = {"features": "waveform", "min_chunk_seconds": 0.03, "max_chunk_seconds": 0.09}
_SONGS = api.HParams.load("separation", **_SHARED, segment_seconds=0.05, segment_hop_seconds=0.01, steps_per_epoch=5)
_TTS = tts_hp(valid_fraction=0.3, records_per_shard=12)

# Name to class, folder and settings.
JOBS = {
    "tts": (api.TFDataSet, "tts", _TTS),
    "tts_budget": (api.TFDataSet, "tts", _TTS.replace(max_batch_frames=300, batch_multiple=2)),
    "wavenet": (api.WaveNetDataSet, "audio", _AUDIO.replace(fragment_length=40, fragment_stride=70, output_bins=64)),
    "emotion": (api.EmotionDataSet, "audio", _AUDIO.replace(features="mel")),
    "emotion_budget": (
        api.EmotionDataSet,
        "audio",
        _AUDIO.replace(features="mel", max_batch_frames=120, batch_multiple=2),
    ),
    "speaker": (api.SpeakerDataSet, "audio", _AUDIO.replace(**_CHUNKS)),
    "speaker_varying": (api.SpeakerDataSet, "audio", _AUDIO.replace(**_CHUNKS, var_batch_size=True, batch_multiple=2)),
    "separation": (api.SeparationDataSet, "songs", _SONGS),
    "vocoder": (api.VocoderDataSet, "audio", _AUDIO.replace(segment_samples=32)),
}
VARYING = ["tts_budget", "emotion_budget", "speaker_varying"]


def open_job(name, folder):
    kind, records, hp = JOBS[name]
    return kind(hp, folder / records)


def write_all(folder):
    rng = np.random.default_rng(0)
    write_tts(folder / "tts", rng.integers(12, 70, 47), _TTS)
    utterances = (
        {
            "waveform": noise(rng, frames * _AUDIO.hop_length),
            "mel_targets": noise(rng, frames, _AUDIO.num_mels),
            "speaker": f"s{number % 5}",
            "emotion": EMOTIONS[number % 4],
        }
        for number, frames in enumerate(rng.integers(12, 30, 43))
    )
    api.write_records(utterances, folder / "audio", _AUDIO)
    songs = ({f"stem_{stem}": noise(rng, 350, 2) for stem in ("vocals", "drums")} for _ in range(9))
    api.write_records(songs, folder / "songs", _SONGS)
