"""A dataset as bytes for other processes, which open its records again and check that they are the same."""

import dataclasses
import functools
import hashlib
import io
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from tfaudio_input.batch.kept_values import KeptValues
from tfaudio_input.errors import ChangedRecordsError, RecordsError, SettingsError
from tfaudio_input.records.folder import Folder
from tfaudio_input.records.manifest import Manifest
from tfaudio_input.records.superseded import moved_index


def pack(dataset: Any) -> bytes:
    """For `pickle.loads`. Lambdas, and classes of the main program, go by value."""
    return _pickled(dataset, _Pickler)


def key_of(dataset: Any) -> str:
    """What workers know a dataset by. It stays the same as views are used."""
    return digest(_pickled(dataset, functools.partial(_PicklerWithoutCaches, dataset=dataset)))


def _pickled(dataset: Any, pickler: Callable[[io.BytesIO], pickle.Pickler]) -> bytes:
    file = io.BytesIO()
    try:
        pickler(file).dump(dataset)
    except (pickle.PicklingError, TypeError, ValueError, AttributeError) as error:
        raise SettingsError(
            f"This {type(dataset).__name__} can't be sent to other processes: {error}. "
            "Let its transforms and its extractor hold only what can be pickled, or leave out executor=."
        ) from error
    return file.getvalue()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@functools.cache
def code_digest() -> str:
    """Of this package's source. Two installations with one version number may still give other batches."""
    package = Path(__file__).parent.parent
    return digest(b"".join(file.read_bytes() for file in sorted(package.rglob("*.py"))))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Folder):
            return _same_folder, (value.storage.url, value.manifest)
        if isinstance(value, functools.cached_property):  # Of a class in the main program. In 3.11 it holds a lock.
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


class _PicklerWithoutCaches(_Pickler):
    """Not for sending: a job may have changed a cached property's value, which a worker would then compute anew."""

    def __init__(self, file: io.BytesIO, dataset: Any) -> None:
        super().__init__(file)
        self._dataset = dataset

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, KeptValues):  # It admits fields as they are first read.
            return KeptValues, ()
        return _without_cached_properties(value) if value is self._dataset else super().reducer_override(value)


def _without_cached_properties(dataset: Any) -> Any:
    make, arguments, state, *rest = dataset.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    if isinstance(state, dict):
        cached = {name for name in state if isinstance(getattr(type(dataset), name, None), functools.cached_property)}
        state = {name: value for name, value in state.items() if name not in cached}
    return make, arguments, state, *rest


def _same_folder(url: str, manifest: Manifest) -> Folder:
    try:
        found = Folder.open(url)
    except RecordsError as error:
        raise RecordsError(
            f"A worker can't open {url}. All workers must see the records at that path or URL. It was told: {error}"
        ) from None
    is_unchanged = (found.manifest.shards, found.manifest.columns) == (manifest.shards, manifest.columns)
    if not is_unchanged and not moved_index(found.storage, manifest):  # An append leaves the opened records readable.
        raise ChangedRecordsError(
            f"A worker finds other records in {url} than those that the dataset opened. "
            "Give all workers the same folder, or open the records again if they were rewritten."
        )
    return dataclasses.replace(found, manifest=manifest)  # Joining folders may have renamed its speakers.
