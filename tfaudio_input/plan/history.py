"""A store as its splits see it: with the records that its folders held once, in their first versions."""

from functools import cached_property

import numpy as np

from tfaudio_input.plan.shared_audio import Links
from tfaudio_input.plan.split_table import SPLIT_IDS, SplitTable
from tfaudio_input.records.copies import Copies
from tfaudio_input.records.former import SPLIT_COLUMNS, read_former
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams

_AUDIO_COLUMNS = ("audio_hash", "recording", "start_ms", "end_ms")


class History(Store):
    """The store's rows, and then the records that are gone. It has only the columns that decide splits."""

    def __init__(self, store: Store) -> None:
        self._store, self.folders = store, store.folders
        self._columns = {name: store.column(name).copy() for name in SPLIT_COLUMNS}
        self._columns |= {"append": store.append_of.copy(), "folder": store.folder_of}
        self._speaker_ids = {name: number for number, name in enumerate(store.categories["speaker"])}
        for number, folder in enumerate(store.folders):
            if folder.manifest.former:
                self._add_former(number)
        self.categories = {"speaker": list(self._speaker_ids)}
        self.folder_of, self.append_of = self._columns["folder"], self._columns["append"]
        self._records = len(self.folder_of)

    @cached_property
    def stored_copies(self) -> Copies:
        return self._store.stored_copies

    def leaks(
        self, hp: HParams, split_ids: np.ndarray, shares_audio: np.ndarray, shares_speaker: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The two masks over the store's rows, with those that were replaced judged by what they hold now."""
        store = self._store
        has_new_audio = np.logical_or.reduce([self._differs(name) for name in _AUDIO_COLUMNS])
        has_new_speaker = self._differs("speaker")
        if not (has_new_audio | has_new_speaker).any():
            return shares_audio, shares_speaker
        table = SplitTable.of(store, hp, has_new_audio)
        may_stray = has_new_speaker | (has_new_audio & shares_audio & (table.official == 0))
        table.split_ids, table.shares_speaker = split_ids, shares_speaker.copy()
        table.shares_audio = shares_audio & ~has_new_audio
        shared = Links.of(store).across_folders
        for split_id in SPLIT_IDS.values():
            elsewhere = ~table.dropped() & (split_ids != split_id)
            table.shares_speaker |= elsewhere & may_stray & table.with_speaker_of(table.served(split_id))
            table.shares_audio |= elsewhere & has_new_audio & shared.touching(table.served(split_id))
        return table.shares_audio & ~table.shares_speaker, table.shares_speaker

    def _differs(self, name: str) -> np.ndarray:
        return self._columns[name][: len(self._store)] != self._store.column(name)

    def _add_former(self, number: int) -> None:
        store, manifest = self._store, self.folders[number].manifest
        rows, speakers = read_former(self.folders[number])
        own = set(manifest.categories["speaker"])  # Joining may have put the corpus's name before them.
        names = [joined if (joined := f"{manifest.corpus}/{name}") in own else name for name in speakers]
        ids = np.array([*(self._speaker_ids.setdefault(name, len(self._speaker_ids)) for name in names), -1], np.int32)
        former = {name: rows[name] for name in (*SPLIT_COLUMNS, "append")}
        former |= {"speaker": ids[rows["speaker"]], "folder": np.full(len(rows), number, store.folder_of.dtype)}

        held = np.flatnonzero(store.folder_of == number)
        _, now, then = np.intersect1d(store.column("uid_hash")[held], former["uid_hash"], return_indices=True)
        for name, values in former.items():
            if name in (*_AUDIO_COLUMNS, "speaker", "append"):
                self._columns[name][held[now]] = values[then]
            self._columns[name] = np.concatenate([self._columns[name], np.delete(values, then)])
