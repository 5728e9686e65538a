"""Decodes WAV, FLAC, MP3, Ogg, AIFF and SPHERE with libsndfile."""

import io
import os
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import soundfile

from tfaudio_input.audio.limits import MIN_AMPLITUDE, REPLACE_IT, UnusableAudioError, check_extent

BLOCK_VALUES = 1 << 19
_UNKNOWN_LENGTH = (1 << 63) - 1
_EXACT_SEEKS = ("PCM_", "FLOAT", "DOUBLE", "ULAW", "ALAW")  # FLAC's subtypes are PCM too.
_FULL_SCALE = {"PCM_U8": 127 / 128, "PCM_S8": 127 / 128, "ULAW": 32124 / 32768, "ALAW": 32256 / 32768}
FULL_SCALE = 32767 / 32768
# The distance between an encoding's samples around zero. Floats have none to speak of.
_STEPS = {"PCM_U8": 2**-7, "PCM_S8": 2**-7, "PCM_16": 2**-15, "PCM_24": 2**-23, "ULAW": 2**-12, "ALAW": 2**-11}
LOSSY_STEP = 2**-13  # A lossy codec smears 16-bit dither over a few steps.


class _SequentialFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Keeps soundfile from seeking after every read, which is slow and makes an MP3 decoder lose its state."""
        return False


class SndfileDecoder:
    """An open file.

    Attributes:
        full_scale: The largest positive sample that the encoding holds.
        step: The smallest change of a sample that means anything in the encoding.
        seeks_exactly: Whether samples read after a seek equal those of a full decode.
    """

    def __init__(self, sound: soundfile.SoundFile) -> None:
        self._sound = sound
        self._position = 0
        subtype = sound.subtype
        self._dtype = np.int16 if subtype == "PCM_16" else np.float32  # NumPy converts faster than libsndfile.
        self.rate: int = sound.samplerate
        self.channels: int = sound.channels
        self.num_samples: int = sound.frames
        self.full_scale = _FULL_SCALE.get(subtype, FULL_SCALE)
        self.is_opus = subtype == "OPUS"
        self.seeks_exactly = subtype.startswith(_EXACT_SEEKS)
        self.step = _STEPS.get(subtype, MIN_AMPLITUDE if self.seeks_exactly else LOSSY_STEP)

    @classmethod
    def open(cls, file: BinaryIO) -> "SndfileDecoder | None":
        """None if libsndfile can't read the file, or doesn't know its length."""
        file.seek(0)
        try:
            # A descriptor is read without Python's help. It is a copy, as libsndfile closes what it fails to open.
            sound = _SequentialFile(os.dup(file.fileno()) if isinstance(file, io.FileIO) else file)
        except soundfile.SoundFileError:
            return None
        if sound.frames in (0, _UNKNOWN_LENGTH):
            sound.close()
            return None
        return cls(sound)

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        """Samples `start` to `stop` as float32 [samples, channels]."""
        check_extent(self.num_samples, self.rate, self.channels)
        stop = self.num_samples if stop is None else stop
        step = BLOCK_VALUES // self.channels
        try:
            if start != self._position:
                self._position = self._sound.seek(start)
            for first in range(start, stop, step):
                block = np.empty((min(step, stop - first), self.channels), self._dtype)
                count = self._sound.buffer_read_into(block, "int16" if self._dtype is np.int16 else "float32")
                self._position += count
                if count < len(block):
                    raise UnusableAudioError(
                        f"it is cut short: it ends after {self._position / self.rate:.2f} s "
                        f"of {self.num_samples / self.rate:.2f} s. {REPLACE_IT}"
                    )
                # Adding zero turns −0.0 into 0.0, so that equal samples hash equal.
                yield block * np.float32(1 / 32768) if self._dtype is np.int16 else np.add(block, 0, out=block)
        except soundfile.LibsndfileError as error:
            self._position = -1
            cause = error.error_string.removeprefix("Error : ").rstrip(".")
            raise UnusableAudioError(f"it is damaged or cut short ({cause}). {REPLACE_IT}") from None

    def close(self) -> None:
        self._sound.close()
