"""What the records' stems are: which make up each source, how long they are, and where they sound."""

import numpy as np

from tfaudio_input.errors import SettingsError, suggest
from tfaudio_input.plan.grid import Grid
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import PEAKS_SUFFIX, PEAKS_WINDOW, STEM_PREFIX, is_audio_field
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams

THE_REST = "*"
KEYS = ("mixture", "weights", "uid", "offsets", "lengths")  # Of a batch, beside the sources.
_SUM_OF_THE_REST = STEM_PREFIX + "accompaniment"


def stems_of_sources(store: Store, hp: HParams) -> dict[str, list[str]]:
    """Each source's fields."""
    stems = sorted(n.removeprefix(STEM_PREFIX) for n in store.schema if n.startswith(STEM_PREFIX) and is_audio_field(n))
    if not stems:
        raise SettingsError(
            f"{store.url} holds no stems. Convert songs with --hparams=separation, or name arrays stem_<name>."
        )
    sources = {source: [part.strip() for part in parts.split("+")] for source, parts in hp.sources.items()}
    sources = sources or {stem: [stem] for stem in stems}
    named = {part for parts in sources.values() for part in parts}
    rest = [stem for stem in stems if stem not in named and stem != "mixture"]
    for source, parts in sources.items():
        for part in (part for part in parts if part not in (*stems, THE_REST)):
            raise SettingsError(
                f"The source {source!r} needs the stem {part!r}, and the records have {', '.join(stems)}. "
                "Set sources, as in --sources=lead=guitar,rest=*, or leave it empty for a source per stem."
            )
        if THE_REST in parts:
            parts[:] = [part for part in parts if part != THE_REST] + rest
        if not parts or source in KEYS:
            raise SettingsError(f"The source {source!r} has no stems left, or a batch key's name. Change sources.")
    for source in hp.mix_audio.keys() - sources.keys():
        raise SettingsError(f"mix_audio names {source!r}, which is no source. {suggest(source, sources)}")
    fields = {source: [STEM_PREFIX + part for part in parts] for source, parts in sources.items()}
    if len({store.schema[field].shape for parts in fields.values() for field in parts}) > 1:
        raise SettingsError(f"The stems in {store.url} differ in their channels. Write them all mono or all stereo.")
    return fields


def stems_held(store: Store, fields: list[str], rows: np.ndarray) -> dict[str, np.ndarray]:
    """For each field of a source, the rows that take it. "accompaniment" sums others, and only stands in for them."""
    held = {field: store.has(field, rows) for field in fields}
    if _SUM_OF_THE_REST in held and len(held) > 1:
        held[_SUM_OF_THE_REST] &= ~np.any([has for field, has in held.items() if field != _SUM_OF_THE_REST], axis=0)
    return held


def song_lengths(store: Store, fields: list[str]) -> np.ndarray:
    """[records] the samples that all of a song's stems have."""
    lengths = np.array([store.lengths(field) for field in fields])
    return np.where(lengths > 0, lengths, lengths.max(axis=0)).min(axis=0)


def audible_segments(store: Store, grid: Grid, fields: list[str], length: int, level_db: float) -> np.ndarray:
    """The numbers of the grid's segments in which some stem reaches `level_db`."""
    reader = Reader(store)
    audible = [np.empty(0, bool)]
    for row, count in zip(grid.rows, grid.counts, strict=True):
        starts = np.arange(count) * grid.stride
        # Only windows that lie wholly inside count, so that a silent segment never borrows its neighbour's sound.
        firsts = -(-starts // PEAKS_WINDOW) if length >= 2 * PEAKS_WINDOW else starts // PEAKS_WINDOW
        ends = np.maximum((starts + length) // PEAKS_WINDOW, firsts + 1)
        sounds = np.zeros(count, bool)
        for (peaks,) in reader.values(np.array([row]), [field + PEAKS_SUFFIX for field in fields]).values():
            if peaks is not None:
                loud_so_far = np.concatenate([[0], np.cumsum(peaks >= 10 ** (level_db / 20))])
                sounds |= loud_so_far[ends] > loud_so_far[firsts]
        audible.append(sounds)
    return np.flatnonzero(np.concatenate(audible))
