"""Imports librosa safely from several processes at once."""

import fcntl
import functools
import importlib
import os
import tempfile
from pathlib import Path
from types import ModuleType


@functools.cache
def load_librosa() -> ModuleType:
    """librosa with its pitch and spectrum functions loaded. It takes seconds, so call it only once they are needed.

    Its first import after installing fills Numba's cache. Two processes that do that together leave a cache that
    crashes every later import's functions. So one process goes first, and those that waited follow together.
    """
    for dependency in ("numba", "scipy.signal"):  # Most of the time goes to these, which need no turn.
        importlib.import_module(dependency)
    with Path(tempfile.gettempdir(), f"tfaudio-librosa-{os.getuid()}.lock").open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fcntl.flock(lock, fcntl.LOCK_SH)
        importlib.import_module("librosa.core.pitch")
    return importlib.import_module("librosa")
