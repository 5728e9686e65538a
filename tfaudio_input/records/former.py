"""What decides the splits, of the records that a folder no longer holds: those replaced, or left out of a copy.

Our splits depend on all records together. With these, the records that remain stay where they were.
"""

from typing import NamedTuple

import msgspec
import numpy as np
import xxhash

from tfaudio_input.errors import DamagedRecordsError
from tfaudio_input.records.folder import Folder, noticing_changes
from tfaudio_input.records.manifest import FormerFile
from tfaudio_input.records.schema import STORED_SPLITS
from tfaudio_input.records.shard import COLUMN_DTYPES
from tfaudio_input.records.storage import Storage, naming_storage_errors
from tfaudio_input.records.store import Store
from tfaudio_input.records.superseded import SUFFIX

SPLIT_COLUMNS = ("uid_hash", "audio_hash", "recording", "start_ms", "end_ms", "split", "speaker")
_ROW = np.dtype([*((name, COLUMN_DTYPES[name]) for name in SPLIT_COLUMNS), ("append", "<i4")])


class Former(NamedTuple):
    rows: np.ndarray  # With the fields `SPLIT_COLUMNS` and "append". No two have the same uid.
    speakers: list[str]  # The names behind the rows' ids.


def read_former(folder: Folder) -> Former:
    storage, entry = folder.storage, folder.manifest.former
    if entry is None:
        return Former(np.empty(0, _ROW), [])
    with (
        noticing_changes([folder]),
        naming_storage_errors(f"Can't read {storage.path(entry.name)}", "Restore it from a copy."),
    ):
        try:
            data = storage.read_all(entry.name, entry.bytes + 1)
        except FileNotFoundError:
            if entry.name + SUFFIX not in storage.sizes():
                raise
            data = storage.read_all(entry.name + SUFFIX, entry.bytes + 1)
    former = _decoded(data) if xxhash.xxh3_64_hexdigest(data) == entry.digest else None
    if former is None:
        raise DamagedRecordsError(f"{storage.path(entry.name)} is damaged. Restore it from a copy.")
    return former


def former_with(store: Store, rows: np.ndarray) -> Former:
    """The former records of a store of one folder, with its `rows` added. Of one uid, only the first version counts."""
    known = read_former(store.folders[0])
    rows = rows[~np.isin(store.column("uid_hash")[rows], known.rows["uid_hash"])]
    added = np.empty(len(rows), _ROW)
    for name in SPLIT_COLUMNS:
        added[name] = store.column(name)[rows]
    added["append"] = store.append_of[rows]
    ids = {name: number for number, name in enumerate(known.speakers)}
    renumbered = np.full(len(store.categories["speaker"]) + 1, -1)
    for number in np.unique(added["speaker"][added["speaker"] >= 0]):
        renumbered[number] = ids.setdefault(store.categories["speaker"][number], len(ids))
    added["speaker"] = renumbered[added["speaker"]]
    return Former(np.concatenate([known.rows, added]), list(ids))


def write_former(storage: Storage, name: str, former: Former) -> FormerFile | None:
    if not len(former.rows):
        return None
    data = msgspec.msgpack.encode((former.rows.tobytes(), former.speakers))
    storage.write(name, data)
    return FormerFile(name, len(data), xxhash.xxh3_64_hexdigest(data))


def _decoded(data: bytes) -> Former | None:
    try:
        table, speakers = msgspec.msgpack.decode(data, type=tuple[bytes, list[str]])
        rows = np.frombuffer(table, _ROW)
    except ValueError:
        return None
    has_speaker = (rows["speaker"] >= -1) & (rows["speaker"] < len(speakers))
    is_sound = has_speaker & (rows["split"] < len(STORED_SPLITS)) & (rows["append"] >= 0)
    return Former(rows, speakers) if is_sound.all() else None
