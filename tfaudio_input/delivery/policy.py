"""How many threads make batches, and how many batches TensorFlow takes per call into Python."""

from collections.abc import Mapping
from typing import NamedTuple

import loky

MAX_COPYING_THREADS = 4  # Four copy as fast as memory allows on most machines.
MAX_COMPUTING_THREADS = 8  # With more, the share of the work that holds the GIL sets the pace.
REMOTE_THREADS = 4
# Small rows that are only copied are mostly Python's work, and threads would only fight over the GIL.
MIN_ROW_BYTES_FOR_THREADS = 1 << 16
MIN_ROW_SECONDS_FOR_THREADS = 1e-4
BYTES_PER_CALL, MAX_BATCHES_PER_CALL = 1 << 23, 8  # More bytes gain a little speed, and take much more memory.
MIN_BATCHES_TO_SHARE_CALLS = 200  # That takes a larger graph, which each pass must first set up.
MAX_SMALL_KEY_BYTES = 1 << 17  # In one batch. Up to this, one more copy costs less than handing the array over alone.
MAX_BATCHES_AHEAD = 16  # With those being handed out, they must fit into a stream's pool of buffers.


class Load(NamedTuple):
    """What making a large batch takes.

    Attributes:
        computes: Whether features are computed or transformed, and not just copied.
        key_bytes: What each key adds to `batch_bytes`.
    """

    row_bytes: int
    batch_bytes: int
    is_remote: bool
    computes: bool
    key_bytes: Mapping[str, int] = {}


class Policy(NamedTuple):
    threads: int
    batches_per_call: int
    reads_ahead: bool = False  # Whether fetching a batch has the next ones made, as with an executor.
    small_keys: frozenset[str] = frozenset()  # They reach TensorFlow in bundles.


def policy_for(load: Load, read_threads: int | None, count: int | None = None) -> Policy:
    """`count` is the number of batches in a pass, or None if it is endless."""
    threads = 1
    if load.computes:
        threads = computing_threads()
    elif load.row_bytes > MIN_ROW_BYTES_FOR_THREADS:
        threads = min(loky.cpu_count(), MAX_COPYING_THREADS)
    if load.is_remote:
        threads = max(threads, REMOTE_THREADS)
    threads = read_threads or threads
    small_keys = frozenset(key for key, size in load.key_bytes.items() if size <= MAX_SMALL_KEY_BYTES)
    if load.is_remote or load.computes or (count is not None and count < MIN_BATCHES_TO_SHARE_CALLS):
        return Policy(threads, batches_per_call=1, small_keys=small_keys)
    # A call into Python costs TensorFlow more than copying a small batch costs us, so one call fetches several.
    per_call = min(BYTES_PER_CALL // max(load.batch_bytes, 1), MAX_BATCHES_PER_CALL, MAX_BATCHES_AHEAD // threads)
    return Policy(threads, max(per_call, 1), small_keys=small_keys)


def computing_threads() -> int:
    return min(loky.cpu_count(), MAX_COMPUTING_THREADS)


def is_worth_reading_ahead(rows: int, batch_bytes: int, seconds: float) -> bool:
    """Whether a generator gains by making batches like this one in threads, and not when they are asked for."""
    return batch_bytes > rows * MIN_ROW_BYTES_FOR_THREADS or seconds > rows * MIN_ROW_SECONDS_FOR_THREADS
