"""Finds the settings that records were made with, and the dataset class that they were made for."""

from tfaudio_input.batch.agreement import settings_from_widths
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.datasets.asr import ASRDataSet
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.datasets.emotion import EmotionDataSet
from tfaudio_input.datasets.separation import SeparationDataSet
from tfaudio_input.datasets.speaker import SpeakerDataSet
from tfaudio_input.datasets.tts import TFDataSet
from tfaudio_input.datasets.vocoder import VocoderDataSet
from tfaudio_input.datasets.wavenet import WaveNetDataSet
from tfaudio_input.features.whisper import END_FRAMES
from tfaudio_input.records.schema import INPUTS, LINEAR, MEL, WAVEFORM, is_audio_field
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams
from tfaudio_input.settings.presets import DEFAULT_PRESET, PRESET_PREFIX

Job = type[DataSet]

# The first that the fields allow is taken.
JOBS_OF_PRESET: dict[str, tuple[Job, ...]] = {
    "emotion_tts": (TFDataSet,),
    "tacotron2": (TFDataSet,),
    "fastspeech": (TFDataSet,),
    "asr": (ASRDataSet,),
    "whisper": (ASRDataSet, TFDataSet),
    "hifigan": (VocoderDataSet,),
    "emotion": (EmotionDataSet, SpeakerDataSet, WaveNetDataSet),
    "ge2e": (EmotionDataSet, SpeakerDataSet),
    "speaker": (SpeakerDataSet, EmotionDataSet, WaveNetDataSet),
    "resemblyzer": (SpeakerDataSet, EmotionDataSet),
    "kaldi": (EmotionDataSet, SpeakerDataSet, TFDataSet),  # Corpora of emotions name their speakers too.
    "wavenet": (WaveNetDataSet,),
    "separation": (SeparationDataSet,),
}
_TAKE_ANY_FEATURES = (EmotionDataSet, SpeakerDataSet, VocoderDataSet)


def own_settings(store: Store, assumed: HParams | None = None) -> HParams:
    """The stored settings. Another program's records get `assumed` or the defaults, at their spectrograms' widths."""
    for folder in store.folders:
        if not folder.is_foreign:
            return folder.manifest.hp
    hp = assumed or HParams()
    known = settings_from_widths(store.schema, hp)
    n_fft = known.get("n_fft", hp.n_fft)
    return hp.replace(
        num_mels=known.get("num_mels", hp.num_mels),
        n_fft=n_fft,
        win_length=min(hp.win_length, n_fft),
        hop_length=hp.hop_length if hp.win_length <= n_fft else min(hp.hop_length, n_fft // 4),
    )


def suggested_dataset(store: Store, hp: HParams, origin: HParams) -> Job | None:
    """Of the classes that the fields allow, the one whose own settings were changed, else that of the preset.

    Args:
        origin: `hp` before the command's flags, which count before the changes that it has itself.
    """
    possible = _possible(store, hp)
    if not possible:
        return None
    preset = _preset(store, origin, possible)
    jobs = [job for job in (*JOBS_OF_PRESET.get(preset.preset, ()), *possible) if job in possible]
    if hp.features != preset.features:
        jobs.sort(key=lambda job: job not in _TAKE_ANY_FEATURES)
    for base in (origin, preset):
        for job in jobs:
            own_group = job.setting_groups[-1]  # No other job reads it, except that some filter by TFDataSet's.
            if _differences(hp, base, own_group) and (job is not TFDataSet or job is jobs[0]):
                return job
    return jobs[0]


def _preset(store: Store, hp: HParams, possible: list[Job]) -> HParams:
    """The preset that the settings name. Format version 1 named none, so its settings get the one most like them."""
    names = [hp.preset]
    if hp.preset == DEFAULT_PRESET and not any(folder.manifest.preset for folder in store.folders):
        # Records of that version can't be Whisper's for ASRDataSet, so its other job counts.
        names += [name for name, jobs in JOBS_OF_PRESET.items() if jobs[-1 if name == "whisper" else 0] in possible]
    return min((HParams.load(PRESET_PREFIX + name) for name in names), key=lambda preset: _differences(hp, preset))


def _possible(store: Store, hp: HParams) -> list[Job]:
    """The classes that the fields allow, in the order in which they stand in for a preset's own."""
    fields = store.schema.keys()
    if any(is_audio_field(name) and name != WAVEFORM for name in fields):
        return [SeparationDataSet]
    has_waveforms = WAVEFORM in fields
    has_features = bool(hp.features or fields & {MEL, LINEAR, WAVEFORM})
    has_labels = store.categories["emotion"] or SOFT_EMOTION in fields or hp.label_pattern or hp.label_chars
    # The default preset may not have been chosen, so waveforms without text are no sign of synthesis.
    suits_synthesis = INPUTS in fields or hp.preset != DEFAULT_PRESET
    # Whisper's padded features can't be made from a spectrogram that was stored without its end.
    can_be_padded = hp.preset != "whisper" or has_waveforms or END_FRAMES in fields
    allowed: dict[Job, object] = {
        TFDataSet: fields & {MEL, LINEAR} or (has_waveforms and suits_synthesis),
        EmotionDataSet: has_features and has_labels,
        SpeakerDataSet: has_features and store.categories["speaker"],
        WaveNetDataSet: has_waveforms,
        VocoderDataSet: has_waveforms,
        ASRDataSet: has_features and "text" in fields and can_be_padded,
    }
    return [job for job, holds in allowed.items() if holds]


def _differences(one: HParams, other: HParams, *groups: str) -> int:
    theirs = other.to_dict(*groups)
    return sum(value != theirs[name] for name, value in one.to_dict(*groups).items())
