"""An utterance's audio to the arrays that its record stores."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from tfaudio_input.audio.limits import (
    MIN_AMPLITUDE,
    UnusableAudioError,
    check_full_scale,
    naming_audio_errors,
)
from tfaudio_input.audio.meter import SourceMeter
from tfaudio_input.audio.recording import Recording
from tfaudio_input.audio.resampling import mixed_and_resampled
from tfaudio_input.corpus.containers.part_reader import PartReader
from tfaudio_input.corpus.containers.parts import AudioSource
from tfaudio_input.corpus.utterance import Utterance
from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.features import level
from tfaudio_input.features.fields import scaled_fields, stored_spectrograms
from tfaudio_input.longarray import LongArray, chunks, gather
from tfaudio_input.settings import HParams

MAX_STEM_GAP_SECONDS = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class AudioFeatures:
    """What one utterance's audio yields.

    Attributes:
        fields: float32 arrays that the caller owns. As `hp.store` asks: "mel_targets" [frames, mel_width],
            "linear_targets" [frames, num_spec], "pitch" and "energy" [frames], and "waveform" [samples] or
            [samples, 2]. A song has only a "stem_<name>" [samples, channels] for each stem.
        num_samples: The length at `hp.sample_rate`, after trimming.
        trim_start: The samples that trimming cut from the start.
        audio_hash: A non-zero 64-bit hash of the source samples, whatever their file format and the settings.
        start_ms: Where the stretch that was read begins in its file, before trimming.
        end_ms: Where it ends. For a song, in its longest stem.
        peak: The largest magnitude among the source samples. Full scale is 1.
        clipped_share: The share of source samples that lie in runs at full scale.
    """

    fields: dict[str, LongArray]
    num_samples: int
    trim_start: int
    audio_hash: int
    start_ms: int
    end_ms: int
    peak: float
    clipped_share: float


class AudioExtractor:
    """Extracts utterances one after another, in one thread. Use it in a `with` block.

    The last utterance's files stay open, so give it the segments of one recording consecutively. Audio that lies
    inside other files is opened by `parts`.
    """

    def __init__(self, hp: HParams, parts: PartReader | None = None) -> None:
        self._hp = hp
        self._parts = parts or PartReader()
        self._maker = stored_spectrograms(hp)
        self._recordings: dict[AudioSource, Recording | str] = {}  # For a file that can't be decoded, the reason.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_all_but([])

    def extract(self, utterance: Utterance) -> AudioFeatures:
        """Raises `BadInputError` if the audio is unusable. An `OSError` is the machine's fault, not the input's."""
        self._close_all_but(utterance.audio_files)
        meter = SourceMeter()
        if utterance.audio:
            with naming_audio_errors(utterance.audio):
                fields, num_samples, trim_start = self._speech(utterance.audio, utterance, meter)
        elif utterance.stems:
            fields, num_samples = self._song(utterance.stems, utterance, meter)
            trim_start = 0
        else:
            raise BadInputError(f"The utterance {utterance.uid!r} has no audio. Give it an audio file or stems.")
        start_ms, end_ms = self._stretch_ms(utterance)
        return AudioFeatures(
            fields=fields,
            num_samples=num_samples,
            trim_start=trim_start,
            audio_hash=meter.audio_hash,
            start_ms=start_ms,
            end_ms=end_ms,
            peak=meter.peak,
            clipped_share=meter.clipped_share,
        )

    def recording_seconds(self, utterance: Utterance) -> float:
        """The length of the whole file that the last utterance came from. For a song, of its longest stem."""
        return max(self._recording(path).seconds() for path in utterance.audio_files)

    def _speech(
        self, path: AudioSource, utterance: Utterance, meter: SourceMeter
    ) -> tuple[dict[str, LongArray], int, int]:
        waveform = self._read(path, utterance, meter)
        if meter.is_silent:
            content = "it holds nothing but dither" if meter.peak else "every sample is zero"
            raise UnusableAudioError(f"it is silent: {content}. Leave it out.")
        waveform, trim_start = level.trim(waveform, self._hp)
        peak = level.peak_of(waveform)
        if peak <= max(self._recording(path).step / 2, MIN_AMPLITUDE):
            raise UnusableAudioError(
                "it is silent once mixed down, resampled and trimmed. If its channels cancel, choose one of them."
            )
        return scaled_fields(waveform, peak, self._hp, self._maker), len(waveform), trim_start

    def _song(
        self, paths: Mapping[str, AudioSource], utterance: Utterance, meter: SourceMeter
    ) -> tuple[dict[str, LongArray], int]:
        hp = self._hp
        if "waveform" not in hp.store:
            raise SettingsError(
                f"{utterance.uid!r} is a song in stems, which are stored as waveforms, but store={','.join(hp.store)}. "
                "Use the separation preset (--hparams=separation)."
            )
        stems = {}
        for name in sorted(paths):
            with naming_audio_errors(paths[name]):
                stems[name] = self._read(paths[name], utterance, meter)
                check_full_scale(meter.peak)
        shortest, longest = (pick(stems, key=lambda name: len(stems[name])) for pick in (min, max))
        length = len(stems[longest])
        if (gap := (length - len(stems[shortest])) / hp.sample_rate) >= MAX_STEM_GAP_SECONDS:
            raise BadInputError(
                f"{paths[shortest]}: it is {gap:.2f} s shorter than {paths[longest]}. "
                "Export all stems of a song over the same stretch."
            )
        if meter.is_silent:
            raise BadInputError(f"{paths[longest]}: it is silent, and so is every other stem. Leave the song out.")
        return {f"stem_{name}": _as_stem(stems.pop(name), length, hp.channels) for name in sorted(paths)}, length

    def _read(self, path: AudioSource, utterance: Utterance, meter: SourceMeter) -> LongArray:
        """The utterance's stretch of one file, at the rate and channels of the settings."""
        recording = self._recording(path)
        segment = recording.segment(utterance.start, utterance.end, utterance.channel)
        source = meter.measured(segment, recording.full_scale, recording.step)
        return gather(mixed_and_resampled(source, recording.rate, self._hp.sample_rate, self._hp.channels))

    def _stretch_ms(self, utterance: Utterance) -> tuple[int, int]:
        times = []
        for recording in map(self._recording, utterance.audio_files):
            times += [sample / recording.rate for sample in recording.bounds(utterance.start, utterance.end)]
        return round(1000 * min(times)), round(1000 * max(times))

    def _recording(self, path: AudioSource) -> Recording:
        recording = self._open(path)
        if isinstance(recording, str):
            raise UnusableAudioError(recording)
        return recording

    def _open(self, path: AudioSource) -> Recording | str:
        if path not in self._recordings:
            try:
                self._recordings[path] = self._new_recording(path)
            except UnusableAudioError as error:
                self._recordings[path] = str(error)
        return self._recordings[path]

    def _new_recording(self, source: AudioSource) -> Recording:
        return Recording(source, self._parts)

    def _close_all_but(self, paths: list[AudioSource]) -> None:
        for path in self._recordings.keys() - set(paths):
            if isinstance(recording := self._recordings.pop(path), Recording):
                recording.close()


def _as_stem(waveform: LongArray, length: int, channels: int) -> LongArray:
    """The waveform as [length, channels], with zeros at the end."""
    if waveform.shape == (length, channels):
        return waveform
    zeros = np.zeros((length - len(waveform), channels), np.float32)
    return gather(chain((part.reshape(-1, channels) for part in chunks(waveform)), [zeros]))
