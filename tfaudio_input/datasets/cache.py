"""Arrays that take a pass over the records to compute, kept in the user's cache folder."""

import contextlib
import io
import logging
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import platformdirs

from tfaudio_input.records.storage import LocalStorage
from tfaudio_input.settings.manifest_file import fingerprint

_MAX_BYTES = 1 << 34


def cached_arrays(kind: str, key: Any, compute: Callable[[], Mapping[str, Any]]) -> Mapping[str, np.ndarray]:
    """What `compute` gives. `key` is JSON-ready, and holds all that this depends on. A damaged file is made anew."""
    cache, name = LocalStorage(platformdirs.user_cache_path("tfaudio_input") / kind), f"{fingerprint(key)}.npz"
    with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return dict(np.load(io.BytesIO(cache.read_all(name, _MAX_BYTES))))
    arrays = compute()
    try:
        with cache.create(name) as file:
            np.savez(file, **arrays)
    except OSError as error:
        logging.getLogger("tfaudio_input").warning("Can't keep the %s for the next run: %s.", kind, error)
    return arrays
