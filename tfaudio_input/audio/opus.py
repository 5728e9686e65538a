"""Decodes Ogg Opus in several threads, since its decoder is much slower than all else in a conversion.

A decoder that starts midway soon has the very state of one that came from the start. So each thread begins a little
before its stretch, and must agree bit for bit with the end of the stretch before. If it doesn't, the decoder of
that stretch goes on.
"""

import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise
from typing import BinaryIO

import numpy as np

from tfaudio_input.audio.ffmpeg import FFmpegDecoder
from tfaudio_input.audio.limits import UnusableAudioError
from tfaudio_input.audio.sndfile import SndfileDecoder

STRETCH_SECONDS, LEAD_SECONDS, COMPARED_SECONDS = 60, 5, 1
_MAX_MISSES = 3  # In a row. Then the file's times are likely off, so that every seek would be in vain.
_FIRST_PACKETS = 100  # Encoders try the modes at first, and only the first thread decodes those packets.


def converges(file: BinaryIO) -> bool:
    """Whether no packet is concealed, for which a decoder draws on a state that its output hasn't shown.

    That happens at frames that an encoder left out as silent, and may at a change between the SILK and CELT modes.
    The first byte of a packet tells its mode and its number of frames (RFC 6716, section 3.1).
    """
    is_celt = set()
    for packet in islice(FFmpegDecoder(file).packets(), _FIRST_PACKETS, None):
        if len(packet) <= 2 or packet[0] & 0b11:
            return False
        is_celt.add(packet[0] >= 0x80)
    return len(is_celt) == 1


def blocks_in_threads(open_file: Callable[[], BinaryIO], length: int, rate: int, threads: int) -> Iterator[np.ndarray]:
    """All `length` samples of a file that `converges`, as float32 [samples, channels]."""
    step, lead, compared = (seconds * rate for seconds in (STRETCH_SECONDS, LEAD_SECONDS, COMPARED_SECONDS))
    bounds = list(pairwise([*range(0, length, step), length]))
    with ThreadPoolExecutor(threads) as pool:
        submitted = (pool.submit(_Decoder, open_file, max(start - lead, 0), stop) for start, stop in bounds)
        started = deque(islice(submitted, threads + 1))
        decoder = started.popleft().result()
        yield decoder.samples
        misses = 0
        for start, stop in bounds[1:]:
            if misses < _MAX_MISSES:
                started.extend(islice(submitted, 1))
                following, end = started.popleft().result(), decoder.samples[-compared:]
                if end.any() and np.array_equal(end, following.samples[lead - compared : lead]):  # Zeros prove nothing.
                    decoder, misses = following, 0
                    yield decoder.samples[lead:]
                    continue
            misses += 1
            decoder.decode(start, stop)
            yield decoder.samples


class _Decoder:
    """Holds the `samples` that it decoded last. It has a file of its own, for as long as it lives."""

    def __init__(self, open_file: Callable[[], BinaryIO], start: int, stop: int) -> None:
        file = open_file()
        weakref.finalize(self, file.close)
        decoder = SndfileDecoder.open(file)
        if decoder is None:
            raise UnusableAudioError("it changed while it was read.")
        weakref.finalize(self, decoder.close)
        self._decoder = decoder
        self.decode(start, stop)

    def decode(self, start: int, stop: int) -> None:
        self.samples = np.concatenate(list(self._decoder.blocks(start, stop)))
