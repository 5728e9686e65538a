"""Remembers which files gave each record's audio, so that an append need not open those that are as they were.

It is a cache beside the records: without it an append is slower, and no less right.
"""

import contextlib
import os
from collections.abc import Sequence

import numpy as np
import xxhash

from tfaudio_input.conversion.shards import ShardResult
from tfaudio_input.corpus import Utterance
from tfaudio_input.corpus.containers.parts import AudioSource, Part, Track, whole_file
from tfaudio_input.corpus.containers.scratch import SCRATCH_PREFIX
from tfaudio_input.records.ownership import not_ours
from tfaudio_input.records.storage import Storage

STAMPS_NAME = ".stamps"
UNKNOWN, MISSING = 0, 1  # In place of a stamp.
_HEAD = b"tfaudio stamps\n"
_ROW = np.dtype([("uid_hash", "<u8"), ("audio_hash", "<u8"), ("files", "<u8"), ("content", "<u8")])


def files_stamp(utterance: Utterance) -> int:
    """A hash of its files' sizes and times, and of its place in them. Take it before they are read."""
    marks = []
    for source in utterance.audio_files:
        file = whole_file(source)
        path = file.file if isinstance(file, Part) else os.fspath(file)
        if isinstance(file, Part) and SCRATCH_PREFIX in os.path.basename(path):  # noqa: PTH119 (a Path costs more)
            return UNKNOWN
        try:
            status = os.stat(path)  # noqa: PTH116
        except (OSError, ValueError):
            return MISSING
        marks.append((str(source), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return _hash((marks, _place(utterance)))


def content_stamp(utterance: Utterance, recording: int) -> int:
    """The same from the hash of its file's bytes, which a copy shares. That hash doesn't tell stems apart."""
    if len(set(map(whole_file, utterance.audio_files))) > 1:
        return UNKNOWN
    return _hash((recording, _place(utterance)))


class Stamps:
    """For each uid, the stamps that its files had when they gave a certain audio hash."""

    def __init__(self, storage: Storage, *, is_fresh: bool = False) -> None:
        self._storage = storage
        self._rows = np.empty(0, _ROW)
        self._noted: list[tuple[int, int, int, int]] = []
        with contextlib.suppress(FileNotFoundError):
            data = storage.read_all(STAMPS_NAME, len(_HEAD) if is_fresh else 1 << 40)
            if not _HEAD.startswith(data[: len(_HEAD)]):
                raise not_ours(storage, STAMPS_NAME)
            if (len(data) - len(_HEAD)) % _ROW.itemsize == 0:  # Other damage only makes a stamp differ.
                self._rows = np.frombuffer(data, _ROW, offset=len(_HEAD))

    def of(self, uid_hash: np.ndarray, audio_hash: np.ndarray) -> np.ndarray:
        """[records] with the fields "files" and "content", which are `UNKNOWN` where there are none."""
        found = np.zeros(len(uid_hash), _ROW)
        if len(self._rows):
            rows = self._rows[self._rows["uid_hash"].searchsorted(uid_hash).clip(max=len(self._rows) - 1)]
            is_its_own = (rows["uid_hash"] == uid_hash) & (rows["audio_hash"] == audio_hash)
            found[is_its_own] = rows[is_its_own]
        return found

    def note(self, uid_hash: int, audio_hash: int, files: int, content: int) -> None:
        self._noted.append((uid_hash, audio_hash, files, content))

    def note_shard(self, utterances: Sequence[Utterance], files: Sequence[int], result: ShardResult) -> None:
        rejected = {position for position, _ in result.counts.rejections}
        written = [position for position in range(len(utterances)) if position not in rejected]
        columns = (result.index.columns[name].tolist() for name in ("uid_hash", "audio_hash", "recording"))
        for position, uid_hash, audio_hash, recording in zip(written, *columns, strict=True):
            self.note(uid_hash, audio_hash, files[position], content_stamp(utterances[position], recording))

    def copy_to(self, storage: Storage, uid_hash: np.ndarray) -> None:
        """Gives some records' stamps to a copy of them."""
        copy = Stamps(storage, is_fresh=True)
        copy._noted = self._rows[np.isin(self._rows["uid_hash"], uid_hash)].tolist()
        copy.save()

    def discard(self) -> None:
        self._storage.delete([STAMPS_NAME])

    def save(self) -> None:
        if self._noted:
            rows = np.concatenate([np.array(self._noted, _ROW), self._rows])
            latest = rows[np.unique(rows["uid_hash"], return_index=True)[1]]
            if not np.array_equal(latest, self._rows):
                self._storage.write(STAMPS_NAME, _HEAD + latest.tobytes())
            self._rows, self._noted = latest, []


def _place(utterance: Utterance) -> tuple:
    streams = [_stream(source) for source in utterance.audio_files]
    return streams, list(utterance.stems or ()), float(utterance.start), utterance.end, utterance.channel


def _stream(source: AudioSource) -> int | None:
    return source.stream if isinstance(source, Track) else None


def _hash(value: tuple) -> int:
    return xxhash.xxh3_64_intdigest(ascii(value).encode()) | 2  # Neither UNKNOWN nor MISSING.
