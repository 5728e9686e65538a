"""Gives the records that must stay together one key. The lowest keys are held out."""

from typing import NamedTuple

import numpy as np

from tfaudio_input.plan import randomness
from tfaudio_input.plan.shared_audio import Links, SharedAudio
from tfaudio_input.plan.split_table import SplitTable

_HIGHEST_KEY = np.iinfo(np.uint64).max


class Groups(NamedTuple):
    """Arrays have one entry per record of the table.

    Attributes:
        keys: A uint64 that is equal within a group, and uniform over the groups.
        in_stretch: Whether the key is a place in a chain of overlapping segments, from 0 at its end, and no hash.
    """

    keys: np.ndarray
    in_stretch: np.ndarray


def group_records(
    table: SplitTable, members: np.ndarray, shared: Links, *, by_speaker: bool, held_out_share: float, total: int
) -> Groups:
    """Groups the records of a [records] mask: copies, chains of overlapping segments, and speakers if asked.

    A chain that is too long to place whole forms no group. Its keys run along it, so that a stretch is held out.

    Args:
        held_out_share: The share of the records that validation is to get.
        total: The number of records that this is a share of.
    """
    # A speaker's segments form no chains, or people who talk over each other would all form one group.
    segments = shared.overlaps.only(members & (table.speakers < 0))
    chains = segments.chains()
    is_long = _is_too_long(segments, chains, held_out_share, total)[chains]
    copy_rows, copy_groups, _ = shared.copies.only(members)
    rows = np.concatenate([segments.rows[~is_long], copy_rows])
    links = np.concatenate([chains[~is_long], len(chains) + copy_groups])
    has_company = np.bincount(links)[links] > 1
    rows, links = rows[has_company], links[has_company]
    keys = _merged(table.keys.copy(), rows, links)
    if not by_speaker:  # The lowest of several hashes would validate too often.
        keys[rows] = randomness.hashed(keys[rows])
    return _with_stretches(keys, segments.rows[is_long], chains[is_long])


def _is_too_long(segments: SharedAudio, chains: np.ndarray, share: float, total: int) -> np.ndarray:
    """[chains] whether holding one out whole would miss the share widely."""
    if not len(chains):
        return np.zeros(0, bool)
    sizes = np.bincount(chains)
    firsts = np.cumsum(sizes) - sizes
    can_be_cut = np.maximum.reduceat(segments.starts, firsts) >= np.minimum.reduceat(segments.ends, firsts)
    fills_validation = (sizes * share >= 1) & (2 * sizes > share * total)
    return can_be_cut & (fills_validation | (2 * sizes > total))


def _merged(keys: np.ndarray, rows: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Merges the groups of the `rows` that have the same link, under the lowest of their keys."""
    while len(rows):
        lowest = np.full(links.max() + 1, _HIGHEST_KEY, np.uint64)
        np.minimum.at(lowest, links, keys[rows])
        moves = keys[rows] != lowest[links]
        if not moves.any():
            break
        keys = _replaced(keys, keys[rows[moves]], lowest[links[moves]])[0]
    return keys


def _with_stretches(keys: np.ndarray, rows: np.ndarray, chains: np.ndarray) -> Groups:
    """Keys the `rows` of long chains, and their copies, by their distance from the end, which has only one edge."""
    if not len(rows):
        return Groups(keys, np.zeros(len(keys), bool))
    sizes = np.bincount(chains)
    from_end = np.cumsum(sizes)[chains] - 1 - np.arange(len(rows))
    places = ((from_end + 0.5) / sizes[chains] * 2**32).astype(np.uint64)
    return Groups(*_replaced(keys, keys[rows], places << 32 | keys[rows] >> 32))


def _replaced(keys: np.ndarray, old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`keys` with each of `old` replaced by its first `new`, and where that happened."""
    distinct, first = np.unique(old, return_index=True)
    found = distinct.searchsorted(keys).clip(max=len(distinct) - 1)
    is_old = distinct[found] == keys
    return np.where(is_old, new[first][found], keys), is_old
