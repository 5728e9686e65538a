"""The variants of tuned tf.data, of which the fastest counts, and records with every label to read."""

import shutil
from pathlib import Path

import numpy as np

from benchmarks.running import contender
from tfaudio_input import Records, add_fields

# By default glibc maps each large batch afresh, and faulting its pages in costs as much as filling them.
# These settings keep all freed memory in one heap, on huge pages. tcmalloc is no faster.
_MALLOC = {"mmap_max": 0, "trim_threshold": 1 << 40, "arena_max": 1, "hugetlb": 1}
KEEPING_MEMORY = "GLIBC_TUNABLES=" + ":".join(f"glibc.malloc.{name}={value}" for name, value in _MALLOC.items())


def tuned_tf_data(records, **arguments):
    """The commands for `contend`. The arguments are those of `tensorflow_peers.streaming`."""
    return [
        ["env", KEEPING_MEMORY, *contender("tensorflow_peers.streaming", records=records, parses=parses, **arguments)]
        for parses in ("rows", "batches")
    ]


def add_labels(records: str, folder: Path) -> None:
    """Copies the records into `folder`, with three soft labels and two embeddings, all random."""
    rng = np.random.default_rng(0)
    classes = {"soft_emo_labels": 4, "soft_arousal_labels": 3, "soft_valance_labels": 3}

    def labels():
        soft = {name: rng.dirichlet(np.ones(count)).astype(np.float32) for name, count in classes.items()}
        return soft | {name: rng.random(256, np.float32) for name in ("arousal_embedding", "valance_embedding")}

    shutil.copytree(records, folder, dirs_exist_ok=True)
    add_fields(folder, {uid: labels() for uid in Records(records).uids})
