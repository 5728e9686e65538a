"""Decodes a file from its start as far as it is needed, so that threads can use its first samples meanwhile."""

import math
import threading
from collections.abc import Iterator

import numpy as np

from tfaudio_input.longarray import DiskArray, chunks


class DecodedOnDemand:
    """Keeps a decoder's float32 [samples, channels] blocks in a temporary file. Threads may share it."""

    def __init__(self, blocks: Iterator[np.ndarray], channels: int) -> None:
        self._blocks = blocks
        self._samples = DiskArray(np.dtype(np.float32), (channels,))
        self._decoding = threading.Lock()
        self._error: Exception | None = None

    def decode(self, wanted: float = math.inf) -> int:
        """How many samples there are so far: at least `wanted`, unless the file ends before."""
        while len(self._samples) < wanted:
            with self._decoding:
                if len(self._samples) < wanted and not self._decode_block():
                    break
        return len(self._samples)

    def blocks(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """Samples that `decode` has reached."""
        return chunks(self._samples, start, stop)

    def _decode_block(self) -> bool:
        if self._error:  # A generator that has failed would seem to have ended.
            raise self._error
        try:
            block = next(self._blocks, None)
            if block is not None:
                self._samples.append(block)
        except Exception as error:
            self._error = error
            raise
        return block is not None
