"""Each record's peak and clipped share: from the index, or measured where the records came as arrays."""

from typing import NamedTuple

import numpy as np

from tfaudio_input.plan import randomness
from tfaudio_input.records.schema import PCM_SCALE
from tfaudio_input.report import bins
from tfaudio_input.report.record_facts import RecordFacts

SAMPLE_BYTES = 64_000_000


class Levels(NamedTuple):
    peak: np.ndarray  # [records] full scale is 1, and NaN is unknown.
    clipped_share: np.ndarray
    checked: int  # Records that were looked at for silence.


def levels_of(records: RecordFacts) -> Levels:
    """A spectrogram doesn't tell a peak, but one that never changes is silence."""
    store = records.store
    peak, clipped_share = store.column("peak").copy(), store.column("clipped_share").copy()
    checked = ~np.isnan(peak)
    names = records.audio or records.spectrograms[:1]
    for row in _sampled_rows(records, names, ~checked).tolist():
        arrays = [value for (value,) in records.reader.values(np.array([row]), names).values() if value is not None]
        if records.audio:
            peak[row], clipped_share[row] = _measured(arrays)
        elif arrays[0].min() == arrays[0].max():
            peak[row] = 0
        checked[row] = True
    return Levels(peak, clipped_share, int(checked.sum()))


def _sampled_rows(records: RecordFacts, names: list[str], wanted: np.ndarray) -> np.ndarray:
    """The wanted rows that hold any of the fields, or a fixed sample of them if they are large."""
    sizes = sum((records.store.places(name).sizes for name in names), np.zeros(len(wanted), np.int64))
    rows = np.flatnonzero(wanted & (sizes > 0))
    if sizes[rows].sum() <= bins.EXACT_BYTES:
        return rows
    rows = rows[randomness.permutation(len(rows), randomness.key("levels"))]
    rows = rows[sizes[rows] <= SAMPLE_BYTES]
    return np.sort(rows[np.cumsum(sizes[rows]) <= SAMPLE_BYTES])


def _measured(waveforms: list[np.ndarray]) -> tuple[float, float]:
    from tfaudio_input.audio.meter import SourceMeter  # Brings the audio decoders, which most reports don't need.

    meter = SourceMeter()
    for waveform in waveforms:
        list(meter.measured([waveform.reshape(len(waveform), -1)], 1 - 1 / PCM_SCALE))
    return meter.peak, meter.clipped_share
