"""Refuses transforms that a job's fields can't take, when the dataset opens."""

from collections.abc import Mapping

from tfaudio_input.batch.fields import Fields
from tfaudio_input.errors import SettingsError
from tfaudio_input.records.schema import WAVEFORM, Field, is_audio_field, time_axis
from tfaudio_input.transforms.chain import Chain
from tfaudio_input.transforms.extractor import EXTRACTED


def has_frames(name: str, field: Field) -> bool:
    """Whether it is float32 audio, [frames, bands] or [layers, frames, bands], of which only the time varies."""
    is_timed = is_audio_field(name) or len(field.shape) in (2, 3)
    time = 0 if is_audio_field(name) else time_axis(len(field.shape))
    return is_timed and field.dtype == "float32" and set(field.varying_axes) <= {time}


def check_transforms_fit(job: str, chain: Chain, fields: Fields, features: Mapping[str, Field]) -> None:
    """`features` are the fields that transforms of features would act on."""
    if of_waveforms := chain.of("waveform"):
        _check_waveforms_reach(type(of_waveforms[0]).__name__, fields, features)
    if of_features := chain.of("features"):
        name = type(of_features[0]).__name__
        if not features:
            raise SettingsError(f"{name} acts on features, and {job} serves none. Leave it out.")
        for key, field in features.items():
            if not has_frames(key, field):
                raise SettingsError(f"{name} acts on float32 frames, and {key} is {field}. Leave it out.")


def _check_waveforms_reach(transform: str, fields: Fields, features: Mapping[str, Field]) -> None:
    if any(is_audio_field(name) and name != WAVEFORM for name in fields.served):
        return
    if not fields.has_waveforms:
        lacking = next(folder for folder in fields.store.folders if WAVEFORM not in folder.manifest.schema)
        raise SettingsError(
            f"{transform} acts on waveforms, and {lacking.storage.url} holds none. Convert with --store=waveform."
        )
    for name in features:
        if name not in (WAVEFORM, EXTRACTED) and not fields.is_computed(name):
            raise SettingsError(
                f"{transform} acts on waveforms, and the stored {name} can't follow it. "
                "Serve features=mel or waveform, with an extractor if need be."
            )
    if fields.served and WAVEFORM not in fields.served and not fields.computes_any():
        raise SettingsError(f"{transform} acts on waveforms, and these batches hold nothing that is made from them.")
