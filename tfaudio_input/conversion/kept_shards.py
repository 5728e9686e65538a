"""The share that each finished shard has of the index, so that it can stay without being read."""

from collections.abc import Iterator

import numpy as np

from tfaudio_input.records.folder import Folder
from tfaudio_input.records.shard import ShardIndex, block_sums_per_record


def shard_indexes(folder: Folder) -> Iterator[ShardIndex]:
    manifest = folder.manifest
    columns = {name: folder.column(name) for name in manifest.columns}
    rows = np.cumsum([0, *(shard.records for shard in manifest.shards)])
    bounds = dict.fromkeys(columns, rows)
    for name, counts in [("uid_bytes", columns["uid_size"]), ("block_sums", block_sums_per_record(columns["size"]))]:
        bounds[name] = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])[rows]
    for number, shard in enumerate(manifest.shards):
        parts = {name: values[bounds[name][number] : bounds[name][number + 1]] for name, values in columns.items()}
        yield ShardIndex(shard, parts, manifest.categories)
