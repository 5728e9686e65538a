"""The records that `Noise` and `Reverb` draw their clips from."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xxhash

from tfaudio_input.errors import SettingsError, TFAudioError
from tfaudio_input.plan.splits import TRAIN
from tfaudio_input.records.columns import Columns, Where, matching
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import WAVEFORM
from tfaudio_input.records.store import Locations, Store
from tfaudio_input.transforms.base import Context, Transform

KIND, RESPONSE = "kind", "rir"  # The field, and the value of it, that tell RIRS_NOISES' responses from its noises.
_ROWS_PER_READ = 256


class Sounds:
    """The clips of a records folder that may be used. Only their positions are held, and none of their audio.

    Left out are silent clips, the folder's own held-out splits, and any audio that the dataset holds or leaves out.

    Args:
        wants_responses: What to take where the records hold both responses and noises, and `where` doesn't say.
    """

    def __init__(
        self, owner: Transform, records: Locations, where: Where | None, context: Context, *, wants_responses: bool
    ) -> None:
        if isinstance(records, Mapping):
            raise owner.refuse("its folders take no weights. Give a list, or weigh several transforms with OneOf.")
        try:
            self.store = store = Store(records)
            _check_waveforms(store, context)
            self._lengths = store.lengths(WAVEFORM)
            wanted = _wanted(store, where, wants_responses)
        except TFAudioError as error:
            raise type(error)(f"{type(owner).__name__}: {error} To do without, pass transforms=[].") from None
        left_out = {
            "left out by `where` or by their kind": ~wanted,
            "held out": _held_out(store, context),
            # With a `where` of its own, one folder may hold both the speech and the noise.
            "outside the dataset's subset": _outside_subset(store, context) & (where is None),
            "silent": self._silent(wanted),
        }
        usable, counts = np.ones(len(store), bool), []
        for reason, mask in left_out.items():
            counts += [f"{count:,} {reason}"] if (count := np.count_nonzero(usable & mask)) else []
            usable &= ~mask
        self.rows = np.flatnonzero(usable)
        if not len(self.rows):
            raise owner.refuse(f"{store.url} has no clip to use: {', '.join(counts)}. Give other records, or `where`.")
        self.summary = f"{len(self.rows):,} clips of {store.url}" + (f" ({', '.join(counts)})" if counts else "")

    def identity(self) -> Any:
        return [self.store.fingerprint, xxhash.xxh3_64_hexdigest(self.rows.astype("<i8").data)]

    def draw(self, uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that numbers in [0, 1) stand for, and their lengths in samples."""
        rows = self.rows[(uniform * len(self.rows)).astype(np.int64)]
        return rows, self._lengths[rows]

    def longest(self) -> int:
        return int(self._lengths[self.rows].max())

    def read(self, reader: Reader, rows: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Iterator[np.ndarray]:
        """Each stretch as mono float32, which the caller owns."""
        field = self.store.schema[WAVEFORM]
        for stretch in reader.stretches(WAVEFORM, rows, starts, lengths):
            samples = field.decode(stretch, np.empty(stretch.shape, np.float32))
            yield samples if samples.ndim == 1 else samples.mean(axis=1)

    def _silent(self, among: np.ndarray) -> np.ndarray:
        """Conversion rejects silence, and written audio that is constant has no hash. So few need reading."""
        silent = self._lengths == 0
        unsure = np.flatnonzero(among & ~silent & (self.store.column("audio_hash") == 0))
        reader = Reader(self.store)
        for first in range(0, len(unsure), _ROWS_PER_READ):
            rows = unsure[first : first + _ROWS_PER_READ]
            clips = self.read(reader, rows, np.zeros_like(rows), self._lengths[rows])
            silent[rows] = [not clip.any() for clip in clips]
        return silent


def _check_waveforms(store: Store, context: Context) -> None:
    rate = context.hp.sample_rate
    if WAVEFORM not in store.schema:
        raise SettingsError(f"{store.url} holds no waveforms. Convert it with --store=waveform --sample_rate={rate}.")
    for folder in store.folders:
        if (theirs := folder.manifest.hp.sample_rate) != rate:
            raise SettingsError(
                f"{folder.storage.url} has sample_rate={theirs}, and the dataset {rate}. "
                f"Convert it with --sample_rate={rate}."
            )


def _wanted(store: Store, where: Where | None, wants_responses: bool) -> np.ndarray:
    columns = Columns(store)
    if where is not None:
        return matching(columns, where)
    if KIND in store.schema and store.schema[KIND].dtype == "string":
        is_response = columns[KIND] == RESPONSE
        if is_response.any():
            return is_response == wants_responses
    return np.ones(len(store), bool)


def _held_out(store: Store, context: Context) -> np.ndarray:
    """Babble from the dataset's own corpus would otherwise play its validation speech in training."""
    held_out = (store.column("split") > TRAIN) & context.hp.official_splits
    for name in ("audio_hash", "recording"):
        theirs = context.store.column(name)[context.held_out]
        held_out |= np.isin(store.column(name), theirs[theirs != 0])
    return held_out


def _outside_subset(store: Store, context: Context) -> np.ndarray:
    hashes = context.store.column("audio_hash")[context.left_out]
    return np.isin(store.column("audio_hash"), hashes[hashes != 0])
