"""Lets a reader go on after its folder has grown, or has had some shards replaced.

An append deletes the old index, but each column of the new one begins with the old column. A writer that replaces
some shards keeps the old files for a while, under names that no other reader takes for records.
"""

import contextlib
import re
from dataclasses import replace

from tfaudio_input.errors import RecordsError
from tfaudio_input.records.index import IndexFile
from tfaudio_input.records.manifest import Manifest, read_manifest
from tfaudio_input.records.storage import Storage

SUFFIX = ".superseded"
SUPERSEDED_FILE = re.compile(r"(shard-\d{5,}|index|former|manifest)(\.g\d+)?\.(tfr|bin|json)" + re.escape(SUFFIX))
KEPT_CHANGES = 3


def manifest_copy_name(manifest: Manifest) -> str:
    return f"manifest.g{manifest.generation}.json"


def moved_index(storage: Storage, opened: Manifest) -> IndexFile | None:
    """Where the columns of the `opened` records lie now, if anywhere. They keep their own shapes and checksums."""
    with contextlib.suppress(OSError, RecordsError):
        now = read_manifest(storage)
        if _extends(now, opened):
            return _within(now.index_name, now, opened)
        for copy_name, *_ in now.superseded:
            earlier = read_manifest(storage, copy_name + SUFFIX)
            if _extends(earlier, opened):
                return _within(earlier.index_name + SUFFIX, earlier, opened)
    return None


def _extends(later: Manifest, opened: Manifest) -> bool:
    return later.shards[: len(opened.shards)] == opened.shards and later.columns.keys() >= opened.columns.keys()


def _within(name: str, later: Manifest, opened: Manifest) -> IndexFile:
    columns = {key: replace(column, offset=later.columns[key].offset) for key, column in opened.columns.items()}
    return IndexFile(name, columns)
