"""Tells whether a TextGrid still says what its record holds."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tfaudio_input.conversion.alignments import AlignedUtterance, durations
from tfaudio_input.corpus import Utterance
from tfaudio_input.corpus.textgrids import MAX_LENGTH_ERROR_SECONDS, Alignment
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import DURATIONS, INPUTS
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams
from tfaudio_input.text import TextEncoder

_ROWS_PER_READ = 1024


def changed_alignments(store: Store, utterances: Sequence[Utterance], rows: Mapping[str, int]) -> Iterator[str]:
    """The uids whose records, at `rows` of one folder's store, hold other phones or durations, or none."""
    manifest = store.folders[0].manifest
    aligned = [utterance for utterance in utterances if isinstance(utterance, AlignedUtterance)]
    if not aligned or not manifest.holds_phones:
        return
    hp, symbols = manifest.hp, np.array(TextEncoder.from_dict(manifest.text_encoder or {}).symbols)
    reader, samples = Reader(store), store.column("num_samples")
    for first in range(0, len(aligned), _ROWS_PER_READ):
        some = aligned[first : first + _ROWS_PER_READ]
        stored = reader.values(np.array([rows[utterance.uid] for utterance in some]), [INPUTS, DURATIONS])
        for utterance, ids, frames in zip(some, stored[INPUTS], stored[DURATIONS], strict=True):
            alignment = utterance.alignment
            has_its_phones = ids is not None and frames is not None and tuple(symbols[ids]) == alignment.phones
            if not (has_its_phones and _gives(alignment, frames, int(samples[rows[utterance.uid]]), hp)):
                yield utterance.uid


def _gives(alignment: Alignment, stored: np.ndarray, samples: int, hp: HParams) -> bool:
    """The index doesn't say where trimming began, so each place is tried where it can have."""
    most_cut = round((alignment.ends[-1] + MAX_LENGTH_ERROR_SECONDS) * hp.sample_rate) - samples
    starts = range(0, most_cut + 1, hp.trim_hop_length) if hp.trim_db else [0]
    return any(np.array_equal(durations(alignment, hp, int(stored.sum()), start), stored) for start in starts)
