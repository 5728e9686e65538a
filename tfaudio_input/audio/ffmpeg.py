"""Decodes M4A, the sound of videos and what else libsndfile can't, with PyAV. Imported only when needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import av
import numpy as np

from tfaudio_input.audio.limits import MIN_AMPLITUDE, REPLACE_IT, UnusableAudioError, check_extent
from tfaudio_input.audio.sndfile import BLOCK_VALUES, FULL_SCALE, LOSSY_STEP

_OPTIONS = {
    # Playlists and the like make FFmpeg open other files and URLs. These containers don't, and no protocol is allowed.
    "format_whitelist": "mov,matroska,aac,mp3,ogg,flac,wav,aiff,caf,avi,asf,flv,mpeg,mpegts",
    "protocol_whitelist": "none",
}
_WAV_OPTIONS = {**_OPTIONS, "ignore_length": "1"}  # A WAV file comes here when its header understates the length.
# Before version 19, PyAV fails on tags that aren't UTF-8 unless told otherwise.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


class FFmpegDecoder:
    """One audio stream of an open file, counted from 0."""

    full_scale = FULL_SCALE
    seeks_exactly = False

    def __init__(self, file: BinaryIO, stream_number: int = 0) -> None:
        self._file = file
        self._stream_number = stream_number
        file.seek(0)
        self._options = _WAV_OPTIONS if file.read(12).endswith(b"WAVE") else _OPTIONS
        with self._stream() as (stream, packets):
            self.rate: int = stream.codec_context.sample_rate
            self.channels: int = stream.codec_context.layout.nb_channels
            self.step = MIN_AMPLITUDE if stream.codec_context.codec.lossless else LOSSY_STEP
            # Packets tell the length far sooner than decoding would, whatever the header says.
            samples_per_tick = float((stream.time_base or 0) * self.rate)
            ticks = 0
            for packet in packets:
                ticks += packet.duration or 0
                check_extent(ticks * samples_per_tick, self.rate, self.channels)

    def blocks(self) -> Iterator[np.ndarray]:
        """All samples as float32 [samples, channels]."""
        count = 0
        with self._stream() as (stream, packets):
            to_float = av.AudioResampler("flt", frame_size=BLOCK_VALUES // max(self.channels, 8))
            for frame in self._frames(stream, packets):
                for block in to_float.resample(frame):
                    count += block.samples
                    check_extent(count, self.rate, self.channels)
                    yield block.to_ndarray().reshape(-1, self.channels)

    def packets(self) -> Iterator[bytes]:
        """The stream as it is encoded."""
        with self._stream() as (_, packets):
            yield from (bytes(packet) for packet in packets if packet.size)

    def _frames(self, stream: av.AudioStream, packets: Iterator[av.Packet]) -> Iterator[av.AudioFrame | None]:
        """Decoded frames, then the None that flushes a converter."""
        started, failure = False, None
        for packet in packets:
            try:
                frames = packet.decode()
            except av.InvalidDataError as error:
                # Tags and part-samples at either end reach the decoder as packets. Between frames it is damage.
                if stream.container.format.name not in ("mp3", "wav", "avi"):
                    raise
                failure = error if started and b"ID3" not in bytes(packet) else failure
                continue
            for frame in frames:
                if failure:
                    raise failure
                if (frame.sample_rate, frame.layout.nb_channels) != (self.rate, self.channels):
                    raise UnusableAudioError(f"its sample rate or channels change midway. {REPLACE_IT}")
                started, frame.pts = True, None
                yield frame
        yield None

    @contextmanager
    def _stream(self) -> Iterator[tuple[av.AudioStream, Iterator[av.Packet]]]:
        self._file.seek(0)
        try:
            container = av.open(self._file, "r", container_options=self._options, **_LENIENT_TAGS)
        except (av.FFmpegError, OSError):  # A damaged header can ask for a seek that the system refuses.
            raise UnusableAudioError(
                "it is damaged, or not audio in a known format. Export it as WAV or FLAC, or leave it out."
            ) from None
        with container:
            streams = container.streams.audio
            if 0 < len(streams) <= self._stream_number:
                raise UnusableAudioError(f"there is no such stream: the file has {len(streams)}. {REPLACE_IT}")
            stream = streams[self._stream_number] if streams else None
            if stream is None or stream.codec_context is None or not stream.codec_context.layout.nb_channels:
                raise UnusableAudioError("it holds no audio in a known encoding. Export it as WAV or FLAC.")
            try:
                yield stream, container.demux(stream)
            except av.FFmpegError as error:
                raise UnusableAudioError(f"it is damaged or cut short ({error.strerror}). {REPLACE_IT}") from None

    def close(self) -> None:
        """Nothing stays open between reads."""
