"""Numbers the voices of the records, for models that are conditioned on one."""

import numpy as np

from tfaudio_input.records.joining import merged_names
from tfaudio_input.records.store import Store


def speaker_ids(store: Store) -> tuple[list[str], np.ndarray]:
    """The names, and each record's int32 position among them. There are no names if no record has a speaker.

    A folder's records without a speaker share an id of their own, since an Embedding would take -1 for its last row.
    """
    names, ids = store.categories["speaker"], store.column("speaker")
    if not names or ids.min() >= 0:
        return names, ids
    unnamed = {number: f"(unnamed in folder {number + 1})" for number in np.unique(store.folder_of[ids < 0]).tolist()}
    with_unnamed = merged_names(
        _names_in_folder(store, number, unnamed.get(number)) for number in range(len(store.folders))
    )
    positions = {name: position for position, name in enumerate(with_unnamed)}
    of_named = np.array([positions[name] for name in names], np.int32)
    of_unnamed = np.array([positions.get(unnamed.get(number, ""), 0) for number in range(len(store.folders))], np.int32)
    return with_unnamed, np.where(ids >= 0, of_named[ids], of_unnamed[store.folder_of])


def _names_in_folder(store: Store, number: int, unnamed: str | None) -> list[str]:
    """`unnamed` comes before the speakers whom later appends brought, so that an append moves no id."""
    names = store.folders[number].manifest.names("speaker")
    if unnamed is None:
        return names
    in_folder = store.folder_of == number
    ids, appends = store.column("speaker")[in_folder], store.append_of[in_folder]
    so_far = np.unique(ids[(ids >= 0) & (appends <= appends[ids < 0].min())])
    earlier = {store.categories["speaker"][each] for each in so_far.tolist()}
    position = max((i + 1 for i, name in enumerate(names) if name in earlier), default=0)
    return [*names[:position], unnamed, *names[position:]]
