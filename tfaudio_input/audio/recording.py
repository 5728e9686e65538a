"""An audio file, from which any number of segments can be read."""

import errno
import math
import stat
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from tfaudio_input.audio.decoded_on_demand import DecodedOnDemand
from tfaudio_input.audio.headers import suits_libsndfile
from tfaudio_input.audio.limits import REPLACE_IT, UnusableAudioError
from tfaudio_input.audio.sndfile import SndfileDecoder
from tfaudio_input.corpus.containers.part_reader import PartReader
from tfaudio_input.corpus.containers.parts import AudioSource, CompressedPart, Part, Track, whole_file
from tfaudio_input.errors import BadInputError
from tfaudio_input.longarray import LongArray, chunks, gather

if TYPE_CHECKING:
    from tfaudio_input.audio.ffmpeg import FFmpegDecoder

MAX_OVERSHOOT_SECONDS = 0.5
_FAULTS_OF_THE_PATH = {errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENAMETOOLONG}


class Recording:
    """Lossless files are read where a segment lies. Others are decoded once and kept, since their seeks aren't exact.

    Several `threads` may share it. Any file is then decoded from its start, but only as far as segments ask. So a fault
    may show late, and only a `Recording` for one thread tells whether it is the file's.

    Attributes:
        rate: Samples per second.
        full_scale: The largest positive sample that the file's encoding holds.
        step: The smallest change of a sample that means anything in that encoding.
    """

    _blocks: Callable[[int, int], Iterator[np.ndarray]]
    _count_up_to: Callable[[float], int]  # The file's samples, or else at least as many as asked for.

    def __init__(self, source: AudioSource, parts: PartReader, threads: int = 1) -> None:
        with ExitStack() as stack:
            file, size = _open(whole_file(source), parts)
            stack.enter_context(file)
            decoder = _decoder(file, size, source.stream if isinstance(source, Track) else 0)
            stack.callback(decoder.close)
            self.rate, self.channels = decoder.rate, decoder.channels
            self.full_scale, self.step = decoder.full_scale, decoder.step
            if threads > 1:
                blocks = _all_blocks(decoder, lambda: _open(whole_file(source), parts)[0], threads)
                decoded = DecodedOnDemand(_not_empty(stack.enter_context(closing(blocks))), self.channels)
                self._blocks, self._count_up_to = decoded.blocks, decoded.decode
                self.close = stack.pop_all().close
            elif isinstance(decoder, SndfileDecoder) and decoder.seeks_exactly:
                self._blocks, self._count_up_to = decoder.blocks, lambda _: decoder.num_samples
                self.close = stack.pop_all().close
            else:
                samples = gather(_not_empty(decoder.blocks()))
                self._blocks, self._count_up_to = partial(_copies, samples), lambda _: len(samples)
                self.close = stack.close

    def seconds(self, up_to: float | None = None) -> float:
        """The file's length. If it is longer than `up_to` seconds, any length beyond that may stand in for it."""
        return self._count_up_to(math.inf if up_to is None else up_to * self.rate + 1) / self.rate

    def segment(self, start: float, end: float | None, channel: int | None) -> Iterator[np.ndarray]:
        """The audio from `start` to `end` seconds, in float32 blocks of [samples, channels]."""
        if channel is not None and not 0 <= channel < self.channels:
            raise UnusableAudioError(
                f"it has no channel {channel}, only {self.channels} counted from 0. Correct the channel."
            )
        for block in self._blocks(*self.bounds(start, end)):
            yield block if channel is None else np.ascontiguousarray(block[:, channel : channel + 1])

    def bounds(self, start: float, end: float | None) -> tuple[int, int]:
        """The first sample of a segment, and the one after its last. An end just past the file's is moved back."""
        seconds = self.seconds(up_to=end)
        end = seconds if end is None else end
        first, stop = (round(min(time, seconds) * self.rate) if 0 <= time < math.inf else -1 for time in (start, end))
        if not 0 <= first < stop or end >= seconds + MAX_OVERSHOOT_SECONDS:
            raise UnusableAudioError(
                f"it lasts {self.seconds():.3f} s, and has no segment from {start:g} s to {end:g} s. "
                "Correct the times, which are in seconds."
            )
        return first, stop


def seconds_if_seekable(source: AudioSource) -> float:
    """The length of a file whose segments can be read where they lie. It is 0 for any other, and for a bad one."""
    if isinstance(source, Track | CompressedPart):
        return 0
    with suppress(BadInputError):
        file, size = _open(source, PartReader())
        with file:
            if suits_libsndfile(file, size) and (decoder := SndfileDecoder.open(file)):
                with closing(decoder):
                    return decoder.num_samples / decoder.rate if decoder.seeks_exactly else 0
    return 0


def _open(file: str | Path | Part, parts: PartReader) -> tuple[BinaryIO, int]:
    """The open file and its size in bytes."""
    if isinstance(file, Part):
        return parts.open(file)
    path = Path(file)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
            raise UnusableAudioError("it is not a file. Correct the path.")
        return path.open("rb", buffering=0), status.st_size
    except ValueError:
        raise UnusableAudioError("it is not a valid file name. Correct the path.") from None
    except OSError as error:
        if error.errno not in _FAULTS_OF_THE_PATH:
            raise
        raise UnusableAudioError(f"it can't be opened ({error.strerror}). Check the path and its rights.") from None


def _decoder(file: BinaryIO, size: int, stream: int) -> "SndfileDecoder | FFmpegDecoder":
    if suits_libsndfile(file, size) and not stream and (decoder := SndfileDecoder.open(file)):
        return decoder
    from tfaudio_input.audio.ffmpeg import FFmpegDecoder  # Slow to import, and most corpora have no use for it.

    return FFmpegDecoder(file, stream)


def _all_blocks(
    decoder: "SndfileDecoder | FFmpegDecoder", open_file: Callable[[], BinaryIO], threads: int
) -> Generator[np.ndarray, None, None]:
    if isinstance(decoder, SndfileDecoder) and decoder.is_opus and decoder.channels <= 2:
        from tfaudio_input.audio import opus  # It imports FFmpeg.

        with open_file() as file:
            converges = opus.converges(file)
        if converges:
            yield from opus.blocks_in_threads(open_file, decoder.num_samples, decoder.rate, threads)
            return
    yield from decoder.blocks()


def _not_empty(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    first = next(blocks, None)
    if first is None:
        raise UnusableAudioError(f"it is empty: a header without samples. {REPLACE_IT}")
    yield first
    yield from blocks


def _copies(samples: LongArray, start: int, stop: int) -> Iterator[np.ndarray]:
    """Segments may overlap, and each belongs to its caller."""
    return (part.copy() for part in chunks(samples, start, stop))
