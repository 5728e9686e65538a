"""Extracts the segments of one recording in several threads."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from tfaudio_input.audio.recording import Recording
from tfaudio_input.conversion.audio_extractor import AudioExtractor, AudioFeatures
from tfaudio_input.corpus.containers.part_reader import PartReader
from tfaudio_input.corpus.containers.parts import AudioSource
from tfaudio_input.corpus.utterance import Utterance
from tfaudio_input.settings import HParams

_AHEAD_PER_THREAD = 4


class SegmentExtractor(AudioExtractor):
    """Works ahead on `segments`, which share their files. It computes some while the next are decoded.

    Ask for the segments in their order. Since they are served before all of a file is decoded, damage may show only
    in `check_rest`.
    """

    def __init__(self, hp: HParams, parts: PartReader, segments: Iterable[Utterance], threads: int) -> None:
        super().__init__(hp, parts)
        self._waiting = iter(segments)
        self._started: deque[tuple[Utterance, Future[AudioFeatures]]] = deque()
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads)

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        super().__exit__()

    def extract(self, utterance: Utterance) -> AudioFeatures:
        for source in utterance.audio_files:  # Here, so that no two threads open one.
            self._open(source)
        while True:
            for segment in islice(self._waiting, _AHEAD_PER_THREAD * self._threads - len(self._started)):
                self._started.append((segment, self._pool.submit(super().extract, segment)))
            segment, features = self._started.popleft()
            if segment is utterance:  # Others were rejected for their text or labels.
                return features.result()

    def check_rest(self) -> None:
        """Raises `BadInputError` if a file is damaged anywhere."""
        for recording in self._recordings.values():
            if isinstance(recording, Recording):
                recording.seconds()

    def _new_recording(self, source: AudioSource) -> Recording:
        return Recording(source, self._parts, self._threads)
