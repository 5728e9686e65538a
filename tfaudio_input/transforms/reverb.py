"""`Reverb`: convolution with a room's impulse response."""

import copy
import logging
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfaudio_input.records.columns import Where
from tfaudio_input.records.store import Locations
from tfaudio_input.transforms.base import Context, Transform
from tfaudio_input.transforms.compiled import compiled
from tfaudio_input.transforms.convolution import blocks_for, convolve
from tfaudio_input.transforms.power import SILENT, mean_square
from tfaudio_input.transforms.rows import Rows
from tfaudio_input.transforms.sounds import Sounds
from tfaudio_input.transforms.strided import copy_strided

MAX_RESPONSE_SECONDS = 30


@dataclass
class Reverb(Transform):
    """Convolves each training waveform with a random room impulse response, keeping its length and its power.

    The response's peak lies at time 0, so the speech is not delayed.

    Args:
        records: A records folder of impulse responses, as waveforms at the dataset's sample rate, or a list of them.
        where: Chooses among the records: `{"room": "small"}`, or a function such as `lambda r: r.seconds < 1`.
        p: The chance that a row is changed.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import HParams, SpeakerDataSet, convert, write_records
        >>> from tfaudio_input.transforms import Reverb
        >>> hp = HParams.load("speaker", batch_size=4, min_chunk_seconds=1, max_chunk_seconds=1)
        >>> _ = convert("EmoDB", "voices", hp)
        >>> response = np.random.default_rng(0).normal(0, 0.1, 4000) * np.geomspace(1, 0.001, 4000)
        >>> _ = write_records([{"waveform": response}], "rooms", hp)
        >>> plain, _ = next(SpeakerDataSet(hp, "voices").generator("train"))
        >>> reverberant, _ = next(SpeakerDataSet(hp, "voices", transforms=[Reverb("rooms")]).generator("train"))
        >>> np.allclose(reverberant, plain), np.allclose(np.sum(reverberant**2), np.sum(plain**2), rtol=0.001)
        (False, True)
    """

    records: Locations
    where: Where | None = None
    p: float = 1.0
    keeps_finite = True

    def __post_init__(self) -> None:
        self.check_number("p", 0, 1)
        self._sounds: Sounds

    def open(self, context: Context) -> Self:
        opened = copy.copy(self)
        opened._sounds = sounds = Sounds(self, self.records, self.where, context, wants_responses=True)
        opened.where = None  # It has done its work, and a lambda wouldn't pickle.
        if (seconds := sounds.longest() / context.hp.sample_rate) > MAX_RESPONSE_SECONDS:
            raise self.refuse(
                f"{sounds.store.url} has a clip of {seconds:.0f} s, and no response is over {MAX_RESPONSE_SECONDS} s. "
                "Choose the responses with `where`."
            )
        logging.getLogger("tfaudio_input").info("Reverb draws from %s.", sounds.summary)
        return opened

    def identity(self) -> Any:
        return ["Reverb", self._sounds.identity(), float(self.p)]

    def apply(self, rows: Rows) -> None:
        clips, response_lengths = self._sounds.draw(rows.uniform("response"))
        reader = rows.assembler.reader_of(self._sounds.store)
        responses = self._sounds.read(reader, clips, np.zeros_like(clips), response_lengths)
        waveforms, buffers = rows.by_channel, rows.assembler.buffers
        lengths = rows.lengths[rows.chosen].tolist()
        plans = list(map(blocks_for, lengths, response_lengths.tolist()))
        scratch = buffers.array("convolution", (max(blocks.scratch_size for blocks in plans),), "float32")
        result = buffers.array("reverberant", waveforms.shape[1:], "float32")
        each_row = zip(rows.chosen.tolist(), lengths, rows.served[rows.chosen].tolist(), responses, plans, strict=True)
        for row, length, (start, end), response, blocks in each_row:
            waveform = waveforms[row, :length]
            for channel in range(waveform.shape[1]):
                _lay_out(response, waveform, channel, blocks.size, blocks.lead, scratch[: blocks.scratch_size])
                convolve(scratch, blocks)
                _copy_result(scratch[2 * blocks.size :], result, channel, length)
            _replace_at_same_power(waveform, result, start, end)


@compiled()
def _copy_result(signal: np.ndarray, result: np.ndarray, channel: int, length: int) -> None:
    copy_strided(signal, 1, result.reshape(-1)[channel:], result.shape[1], length)


@compiled()
def _lay_out(
    response: np.ndarray, waveform: np.ndarray, channel: int, size: int, lead: int, scratch: np.ndarray
) -> None:
    """Pads both with zeros for `convolve`. The signal starts early by the time of the response's peak."""
    padded, signal = scratch[:size], scratch[2 * size :]
    copy_strided(response, 1, padded, 1, len(response))
    padded[len(response) :] = 0
    first = lead - _peak_of(response)
    signal[:first] = 0
    copy_strided(waveform.reshape(-1)[channel:], waveform.shape[1], signal[first:], 1, len(waveform))
    signal[first + len(waveform) :] = 0


@compiled()
def _peak_of(response: np.ndarray) -> int:
    peak, highest = 0, np.float32(0)
    for index in range(len(response)):
        if abs(response[index]) > highest:
            peak, highest = index, abs(response[index])
    return peak


@compiled()
def _replace_at_same_power(waveform: np.ndarray, result: np.ndarray, start: int, end: int) -> None:
    power = mean_square(result[start:end])
    if power < SILENT:
        return
    gain = np.float32(np.sqrt(mean_square(waveform[start:end]) / power))
    target, source = waveform.reshape(-1), result.reshape(-1)
    for index in range(len(target)):
        target[index] = gain * source[index]
