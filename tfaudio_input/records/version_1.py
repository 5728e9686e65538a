"""What format version 1 didn't note, as far as the uids that `convert` made give it away."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import xxhash

from tfaudio_input.corpus.layout import NameLayout
from tfaudio_input.corpus.layouts import LAYOUTS
from tfaudio_input.records.folder import Folder
from tfaudio_input.records.shard import COLUMN_DTYPES

STRETCH_COLUMNS = ("recording", "start_ms", "end_ms")

# The end of the uid that a table's row got if it had times and no id.
_TIMES = re.compile(rb"_(?P<start>\d{1,9})-(?P<end>\d{1,9}|end)")
_SEGMENT = re.compile(rb"(?P<file>.+)" + _TIMES.pattern, re.DOTALL)
_ROUNDING_MS = 2


def began_as_version_1(folder: Folder, recordings: np.ndarray | None = None) -> bool:
    """Appends and soft labels raise a folder's version, but can't add the recordings that `convert` has noted since.

    Args:
        recordings: The folder's column of that name, if it is at hand.
    """
    manifest = folder.manifest
    if manifest.format_version == 1 or not manifest.source:
        return manifest.format_version == 1
    recordings = folder.column("recording") if recordings is None else recordings
    return not recordings[: _first_records(folder)].any()


def with_corpus(folder: Folder) -> Folder:
    """A version 1 folder with the `corpus` whose file names its uids are, if they agree with its speakers."""
    manifest = folder.manifest
    if manifest.corpus or not manifest.categories["speaker"] or not began_as_version_1(folder):
        return folder
    clips = _clips_of_each_speaker(folder)
    for layout in LAYOUTS.values():
        if isinstance(layout, NameLayout) and clips and all(_fits(layout, uid, speaker) for uid, speaker in clips):
            return replace(folder, manifest=replace(manifest, corpus=layout.shares_speakers_with or layout.name))
    return folder


def stretch_columns(folder: Folder) -> dict[str, np.ndarray]:
    """`STRETCH_COLUMNS` for a folder that began as version 1. They stay 0 where a uid doesn't give the times."""
    manifest = folder.manifest
    columns = {name: np.zeros(manifest.records, COLUMN_DTYPES[name]) for name in STRETCH_COLUMNS}
    for name in columns.keys() & manifest.columns.keys():
        columns[name][:] = folder.column(name)
    text, bounds = _uids(folder)
    bounds = bounds[: _first_records(folder) + 1]
    if not manifest.source or not _TIMES.search(text):
        return columns
    uids = [text[start:end] for start, end in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)]
    durations = (folder.column("num_samples") * 1000 / manifest.hp.sample_rate).tolist()
    matches = {row: match for row, uid in enumerate(uids) if (match := _SEGMENT.fullmatch(uid))}
    if not _are_times(matches, durations, is_trimmed=bool(manifest.hp.trim_db)):
        return columns

    segments: dict[bytes, list[tuple[int, int, int | None]]] = defaultdict(list)  # By file: row, start and end.
    for row, match in matches.items():
        end = None if match["end"] == b"end" else int(match["end"])
        segments[match["file"]].append((row, int(match["start"]), end))
    for row, uid in enumerate(uids):
        if uid in segments:  # The whole file.
            segments[uid].append((row, 0, None))
    for file, own in segments.items():
        # Another corpus may have a file of the same name.
        recording = xxhash.xxh3_64_intdigest(manifest.source.encode() + file)
        last_end = max(end or start + round(durations[row]) for row, start, end in own)
        for row, start, end in own:
            columns["recording"][row] = recording
            columns["start_ms"][row], columns["end_ms"][row] = start, end or last_end
    return columns


def _first_records(folder: Folder) -> int:
    """How many records came before any append."""
    return sum(shard.records for shard in folder.manifest.shards if not shard.append)


def _are_times(matches: dict[int, re.Match[bytes]], durations: list[float], is_trimmed: bool) -> bool:
    """Whether the numbers in the uids fit the records' durations, as ids of the user's own wouldn't."""
    closed = {row: match for row, match in matches.items() if match["end"] != b"end"}
    missing = np.array([int(match["end"]) - int(match["start"]) - durations[row] for row, match in closed.items()])
    if not len(missing):
        return bool(matches)
    # A segment may be shorter than its times say, since the file ends there.
    return missing.min() >= -_ROUNDING_MS and (is_trimmed or np.median(missing) <= _ROUNDING_MS)


def _uids(folder: Folder) -> tuple[bytes, np.ndarray]:
    """All uids in one string, and the [records + 1] bounds between them."""
    bounds = np.concatenate([[0], np.cumsum(folder.column("uid_size"), dtype=np.int64)])
    return folder.column("uid_bytes").tobytes(), bounds


def _clips_of_each_speaker(folder: Folder) -> list[tuple[str, str]]:
    """The uid and the speaker of each speaker's first and last record."""
    text, bounds = _uids(folder)
    ids, names = folder.column("speaker"), folder.manifest.categories["speaker"]
    firsts = np.unique(ids, return_index=True)[1]
    lasts = len(ids) - 1 - np.unique(ids[::-1], return_index=True)[1]
    rows = [row for row in (*firsts, *lasts) if ids[row] >= 0]
    return [(text[bounds[row] : bounds[row + 1]].decode(errors="replace"), names[ids[row]]) for row in rows]


def _fits(layout: NameLayout, uid: str, speaker: str) -> bool:
    # Some patterns span folders that the uid leaves out: the speaker's, a chapter's, an emotion's or a region's.
    chapter = re.split("[-_]", uid.removeprefix(speaker)[1:])[0]
    for folders in ("", f"/{speaker}", f"/{speaker}/{chapter}", f"/{speaker}/Neutral", "/DR1"):
        if match := layout.match(f"{folders}/{uid}.wav"):
            parts = {name: (value or "").lower() for name, value in match.groupdict().items()}
            named = parts.get("speaker") or parts.get("pair", "") + parts.get("actor", "")
            return speaker.lower() in (named, f"{named}f")  # TESS's pattern leaves that letter out.
    return False
