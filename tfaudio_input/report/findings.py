"""The records that deserve a look: duplicates, clipped and silent audio, and text that doesn't fit its audio."""

import math
from typing import Any, NamedTuple

import numpy as np

from tfaudio_input.plan.splits import SPLIT_IDS
from tfaudio_input.report.levels import Levels
from tfaudio_input.report.record_facts import RecordFacts

CLIPPED_SHARE = 0.001
SILENT_DB = -50.0
MISFIT_DEVIATIONS = 4.0
MIN_TEXTS = 8  # Fewer don't show what is usual.
_MIN_TEXTS_FOR_A_FIT = 20  # Of a slope, or of one speaker's own pace.
_MIN_DEVIATION = 0.06  # That of one practised reader. Synthetic speech has none, and isn't wrong for a small one.
_STEADY_SYMBOLS = 100  # Pace varies more in shorter texts: its variance goes with 1 + this / symbols.
_MAD_TO_DEVIATION = 1.4826
_SPLIT_NAMES = {split_id: name for name, split_id in SPLIT_IDS.items()}


class Finding(NamedTuple):
    rows: list[int]  # One record, or all copies of one recording.
    facts: dict[str, Any]  # JSON-ready.


Findings = dict[str, list[Finding]]


def findings_of(records: RecordFacts, levels: Levels) -> Findings:
    """By kind, the gravest kind first, and the worst case first within each."""
    copies, chosen = _copies(records), records.in_subset
    clipped = _worst_first(chosen & (levels.clipped_share >= CLIPPED_SHARE), levels.clipped_share)
    silent = _worst_first(chosen & (levels.peak < 10 ** (SILENT_DB / 20)), -levels.peak)
    # Fitted to all records, or each round of excluding would flag others.
    expected, deviations = expected_seconds(records.seconds, records.symbols, records.speakers[1])
    mismatched = _worst_first(chosen & (deviations > MISFIT_DEVIATIONS), deviations)
    return {
        "duplicates_across_splits": [group for group in copies if len(set(group.facts["splits"])) > 1],
        "duplicates": [group for group in copies if len(set(group.facts["splits"])) == 1],
        "text_mismatch": _each(
            records,
            mismatched,
            text=records.texts(mismatched),
            seconds=records.seconds[mismatched].tolist(),
            expected_seconds=expected[mismatched].round(3).tolist(),
        ),
        "silent": _each(
            records, silent, peak_db=[round(20 * math.log10(p), 1) if p else None for p in levels.peak[silent].tolist()]
        ),
        "clipped": _each(records, clipped, clipped_share=levels.clipped_share[clipped].astype(float).round(6).tolist()),
    }


def expected_seconds(seconds: np.ndarray, symbols: np.ndarray, speakers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How long each text usually takes its speaker, and by how many robust deviations the audio misses that.

    The fit is a line through log seconds over log symbols. All of it rests on medians, so misfits don't bend it.
    Both results are 0 for records that lack text or audio.
    """
    expected, deviations = np.zeros((2, len(seconds)))
    rows = np.flatnonzero((seconds > 0) & (symbols > 0))
    if len(rows) < MIN_TEXTS:
        return expected, deviations
    x, y = np.log(symbols[rows]), np.log(seconds[rows])
    slowness = y - _slope(x, y) * x
    misses = slowness - np.median(slowness)
    for members in _groups(speakers[rows]):
        if len(members) >= _MIN_TEXTS_FOR_A_FIT:
            misses[members] -= np.median(misses[members])
    scaled = np.abs(misses) / np.sqrt(1 + _STEADY_SYMBOLS / symbols[rows])
    expected[rows] = np.exp(y - misses)
    deviations[rows] = scaled / max(_MAD_TO_DEVIATION * float(np.median(scaled)), _MIN_DEVIATION)
    return expected, deviations


def _slope(x: np.ndarray, y: np.ndarray) -> float:
    """Through the medians of the outer thirds. It is below 1 where silence at the ends weighs on short clips."""
    low, high = x <= np.quantile(x, 1 / 3), x >= np.quantile(x, 2 / 3)
    run = np.median(x[high]) - np.median(x[low])
    if len(x) < _MIN_TEXTS_FOR_A_FIT or not run:
        return 1.0
    return float(np.clip((np.median(y[high]) - np.median(y[low])) / run, 0.5, 1))


def _copies(records: RecordFacts) -> list[Finding]:
    rows, groups = (values[records.in_subset[records.store.copies.rows]] for values in records.store.copies)
    uids, split_ids = records.store.uids(rows), records.training.selection.split_ids[rows].tolist()
    return [
        Finding(
            rows[own].tolist(), {"uids": [uids[i] for i in own], "splits": [_SPLIT_NAMES[split_ids[i]] for i in own]}
        )
        for own in sorted((members.tolist() for members in _groups(groups)), key=lambda own: (-len(own), own[0]))
        if len(own) > 1
    ]


def _groups(keys: np.ndarray) -> list[np.ndarray]:
    """The positions of each distinct key."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _worst_first(flagged: np.ndarray, badness: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(flagged)
    return rows[np.argsort(-badness[rows], kind="stable")]


def _each(records: RecordFacts, rows: np.ndarray, **columns: list[Any]) -> list[Finding]:
    columns = {"uid": records.store.uids(rows), "split": records.splits[rows].tolist(), **columns}
    return [Finding([row], {key: values[i] for key, values in columns.items()}) for i, row in enumerate(rows.tolist())]
