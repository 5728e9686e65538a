"""`Noise`: other recordings, added at a random signal-to-noise ratio."""

import copy
import logging
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfaudio_input.records.columns import Where
from tfaudio_input.records.store import Locations
from tfaudio_input.transforms.base import Context, Transform, plain_value
from tfaudio_input.transforms.compiled import compiled
from tfaudio_input.transforms.power import SILENT, mean_square
from tfaudio_input.transforms.rows import Rows
from tfaudio_input.transforms.sounds import Sounds

MAX_CLIPS = 100


@dataclass
class Noise(Transform):
    """Adds a random stretch of one or more clips to each training waveform. A short clip is repeated.

    It never takes silent clips, those that their own corpus holds out, or audio that the dataset holds out.

    Args:
        records: A records folder of waveforms at the dataset's sample rate, such as MUSAN's, or a list of them.
        snr_db: The range that the signal-to-noise ratio is drawn from, uniformly, in decibels. It is of the row's real
            samples to the clips' sum.
        count: The fewest and the most clips. Several, all equally loud, make babble.
        where: Chooses among the records: `{"kind": "music"}`, or a function such as `lambda r: r.seconds > 2`.
        p: The chance that a row is changed.

    Example:
        >>> import numpy as np
        >>> from tfaudio_input import HParams, SpeakerDataSet, convert
        >>> from tfaudio_input.transforms import Noise
        >>> hp = HParams.load("speaker", batch_size=4, min_chunk_seconds=1, max_chunk_seconds=1)
        >>> _ = convert("EmoDB", "voices", hp)
        >>> _ = convert("LJSpeech-1.1", "others", hp)
        >>> babble = Noise("others", snr_db=20, count=(3, 7))
        >>> plain, _ = next(SpeakerDataSet(hp, "voices").generator("train"))
        >>> noisy, _ = next(SpeakerDataSet(hp, "voices", transforms=[babble]).generator("train"))
        >>> round(20 * np.log10(plain.std() / (noisy - plain).std()))
        20
    """

    records: Locations
    snr_db: tuple[float, float] = (0, 15)
    count: tuple[int, int] = (1, 1)
    where: Where | None = None
    p: float = 1.0
    keeps_finite = True

    def __post_init__(self) -> None:
        self.check_range("snr_db", -60, 120)
        self.check_range("count", 1, MAX_CLIPS, whole=True)
        self.check_number("p", 0, 1)
        self._sounds: Sounds

    def open(self, context: Context) -> Self:
        opened = copy.copy(self)
        opened._sounds = Sounds(self, self.records, self.where, context, wants_responses=False)
        opened.where = None  # It has done its work, and a lambda wouldn't pickle.
        logging.getLogger("tfaudio_input").info("Noise draws from %s.", opened._sounds.summary)
        return opened

    def identity(self) -> Any:
        return ["Noise", self._sounds.identity(), plain_value([self.snr_db, self.count, self.p])]

    def apply(self, rows: Rows) -> None:
        fewest, most = self.count
        counts = rows.uniform("count", fewest, most + 1).astype(np.int64)
        is_used = np.arange(most) < counts[:, None]
        clips, clip_lengths = self._sounds.draw(rows.uniform("clip", count=most)[is_used])
        places = rows.uniform("place", count=most)[is_used]
        # A long clip gives a stretch of the row's length. A short one is read whole, and starts anywhere.
        lengths = np.minimum(rows.lengths[rows.chosen].repeat(counts), clip_lengths)
        starts = (places * (clip_lengths - lengths + 1)).astype(np.int64)
        turns = np.where(lengths < clip_lengths, 0, places * clip_lengths).astype(np.int64).tolist()
        stretches = zip(
            self._sounds.read(rows.assembler.reader_of(self._sounds.store), clips, starts, lengths), turns, strict=True
        )

        waveforms = rows.by_channel
        noise = rows.assembler.buffers.array("noise", (waveforms.shape[1],), "float32")
        ratios = 10 ** (rows.uniform("snr", *self.snr_db) / 10)
        for row, count, ratio in zip(rows.chosen.tolist(), counts.tolist(), ratios.tolist(), strict=True):
            total = noise[: rows.lengths[row]]
            total.fill(0)
            for _ in range(count):
                _add_at_unit_power(*next(stretches), total)
            _add_at_ratio(total, waveforms[row], *rows.served[row], ratio)


@compiled()
def _add_at_unit_power(clip: np.ndarray, turn: int, total: np.ndarray) -> None:
    """Adds the clip from its sample `turn` on, round and round."""
    power = mean_square(clip)
    if power < SILENT:
        return
    gain, done = np.float32(power**-0.5), 0
    while done < len(total):
        source, target = clip[turn:], total[done:]
        count = min(len(source), len(target))
        for index in range(count):
            target[index] += gain * source[index]
        done, turn = done + count, 0


@compiled()
def _add_at_ratio(noise: np.ndarray, waveform: np.ndarray, start: int, end: int, ratio: float) -> None:
    noise_power = mean_square(noise[start:end])
    if noise_power < SILENT:
        return
    gain = np.float32(np.sqrt(mean_square(waveform[start:end]) / (noise_power * ratio)))
    flat, channels = waveform.reshape(-1), waveform.shape[1]
    if channels == 1:  # The compiler vectorises only this loop.
        for index in range(len(noise)):
            flat[index] += gain * noise[index]
    else:
        for index in range(len(noise) * channels):
            flat[index] += gain * noise[index // channels]
