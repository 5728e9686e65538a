"""The features that recognition serves: their lengths at any speed, and padding to a fixed length or Whisper's."""

import numpy as np

from tfaudio_input.batch.fields import Fields
from tfaudio_input.datasets.whole import WholeFields
from tfaudio_input.delivery.graph.nodes import Node
from tfaudio_input.errors import SettingsError
from tfaudio_input.features.framing import frame_counts
from tfaudio_input.features.whisper import END_FRAMES, WHISPER_SECONDS
from tfaudio_input.plan.schedule import Plan
from tfaudio_input.records.schema import MEL, SPECTROGRAMS, WAVEFORM, time_axis
from tfaudio_input.transforms.assembler import TransformingAssembler
from tfaudio_input.transforms.chain import Chain

_FLOAT_WAVEFORMS = "--store=mel,waveform --waveform_dtype=float32"


class ASRFeatures:
    """One field that has a time axis.

    Attributes:
        fields: The job's, or others that compute the mel where the stored one won't do.
        seconds, size: What every row is padded to, if anything; `size` in steps of the time axis.
        is_whisper: Whether the padding is Whisper's, which is made from zeros in the audio.
    """

    def __init__(self, fields: Fields, transforms: Chain) -> None:
        hp, self.fields = fields.hp, fields
        self.seconds = hp.pad_to_seconds
        if hp.compression == "whisper" and "pad_to_seconds" not in hp.given:  # Older manifests lack the setting.
            self.seconds = self.seconds or float(WHISPER_SECONDS)
        for_whisper = hp.compression == "whisper" and self.seconds is not None
        self.name = MEL if for_whisper and not hp.features and MEL in fields else fields.features_field()
        self.is_whisper = for_whisper and self.name == MEL
        field = fields.spec(self.name)
        self.axis = (self.name, 0 if self.name == WAVEFORM else time_axis(len(field.shape)))
        if len(field.shape) < 2 and not field.varying_axes:
            raise SettingsError(f"{self.name} is {field}, which has no time axis. Set features to mel or waveform.")
        self.size = self._size()
        if self.is_whisper:
            self._choose_whisper_source(transforms)
        self.fields.require([self.name])

    def lengths(self, speed: float = 1) -> np.ndarray:
        """int32 [records], without the padding."""
        return self.fields.lengths(*self.axis, speed=speed).astype(np.int32)

    def too_long(self, speed: float = 1) -> np.ndarray:
        """[records] those that the fixed length would cut, if only by a sample."""
        fields = self.fields
        if self.seconds is None:
            return np.zeros(len(fields.store), bool)
        if self.name == WAVEFORM or fields.is_computed(self.name):
            samples = fields.lengths(WAVEFORM, speed=speed)
        else:
            samples = fields.store.column("num_samples")  # 0 where only a spectrogram was written.
        limit = self._samples()
        return (samples > limit) | (self.lengths(speed) > self._steps(limit))

    def servable(self, rows: np.ndarray) -> np.ndarray:
        """Those that even the unfiltered split can hold: none is cut, and Whisper's padding needs a clip."""
        unfit = self.too_long() | ((self.lengths() == 0) & self.is_whisper)
        return rows[~unfit[rows]]

    def batch(self, plan: Plan, assembler: TransformingAssembler) -> np.ndarray:
        return assembler.whisper_mel(plan) if self.is_whisper else assembler.padded(plan, [self.name])[self.name]

    def graph_key(self) -> Node:
        """What `batch` gives, for streaming."""
        from tfaudio_input.delivery.graph.keys import whisper_mel

        if self.is_whisper and not self.fields.is_computed(MEL):
            return whisper_mel(self.fields.store, self.fields.hp)
        return WholeFields(self.fields, [self.name]).graph_keys()[self.name]

    def _samples(self) -> int:
        return round((self.seconds or 0) * self.fields.hp.sample_rate)

    def _steps(self, samples: int) -> int:
        return samples if self.name == WAVEFORM else int(frame_counts(self.fields.hp, samples))

    def _size(self) -> int | None:
        if self.seconds is None:
            return None
        if self.name not in (WAVEFORM, *SPECTROGRAMS):
            raise SettingsError(
                f"pad_to_seconds={self.seconds:g} can't be turned into frames of {self.name}, whose rate is not known. "
                "Set pad_to_seconds=none. max_shapes=1 gives every batch one shape."
            )
        return self._steps(self._samples())

    def _choose_whisper_source(self, transforms: Chain) -> None:
        """Whisper's mel takes the stored end frames, or else waveforms that lost nothing when they were stored."""
        fields, store, hp = self.fields, self.fields.store, self.fields.hp
        if (self.seconds or 0) > WHISPER_SECONDS:
            raise SettingsError(
                f"pad_to_seconds={self.seconds:g} is more than Whisper's {WHISPER_SECONDS}. Lower it, or give none."
            )
        if transforms.of("waveform"):
            problem, remedy = f"{type(transforms.of('waveform')[0]).__name__} acts on waveforms", _FLOAT_WAVEFORMS
        elif fields.is_computed(MEL):
            problem, remedy = "The records hold no mel with these settings", f"--store=mel --num_mels={hp.num_mels}"
        elif count := np.count_nonzero(self._lack_end_frames()):
            problem = f"{count:,} records lack the end frames that Whisper makes from zero-padded audio"
            remedy = f"--num_mels={hp.num_mels}, or set pad_to_seconds=none for a model that is not Whisper"
        elif self._has_int16_rounding(MEL):
            problem = "The stored mels were made from int16 waveforms"
            remedy = f"--num_mels={hp.num_mels}, or set pad_to_seconds=none for a model that is not Whisper"
        else:
            return
        if not fields.has_waveforms:
            obstacle = "there are no waveforms"
        elif self._has_int16_rounding(WAVEFORM):
            copies = "" if store.schema[WAVEFORM].stored_as else "these copies of "
            obstacle = f"{copies}int16 waveforms would miss Whisper's mel in quiet bands"
        else:
            self.fields = Fields(store, hp, from_waveforms=True)
            return
        raise SettingsError(
            f"{store.url}: {problem}, and {obstacle}. "
            f"Convert the corpus into a new folder with --hparams=whisper {remedy}."
        )

    def _has_int16_rounding(self, name: str) -> bool:
        return any(folder.manifest.has_int16_rounding(name) for folder in self.fields.store.folders)

    def _lack_end_frames(self) -> np.ndarray:
        store = self.fields.store
        needs = store.has(MEL) & ~self.too_long()
        return needs & ~store.has(END_FRAMES) if END_FRAMES in store.schema else needs
