"""Mutates a records folder and uses it. Anything but success or a TFAudioError ends this script with a traceback.

Usage: python -m tests.records.fuzz FOLDER SEED ROUNDS
"""

import collections
import contextlib
import json
import logging
import os
import random
import resource
import shutil
import sys
from pathlib import Path

import numpy as np
import xxhash

from tests.helpers import tts_examples, tts_hp
from tfaudio_input import Records, TFAudioError, TFDataSet, add_fields, reindex, verify, write_records
from tfaudio_input.records import example, tfrecord
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.store import Store
from tfaudio_input.settings.manifest_file import fingerprint

HP = tts_hp(records_per_shard=2, valid_fraction=0, batch_size=2)
SPARE_BYTES = 1 << 30
NUMBERS = [0, 1, -1, 2, 3, 4, 255, 2**16, 2**31 - 1, 2**32 - 1, 2**40, 2**64]
VALUES = [*NUMBERS, None, True, 0.5, "", "a/b", "\0", "\ud800", "object", "string", "int16", "float16", "int64_list"]
VALUES += [[], [None], [None, None], [2**30], [None, 2**28], [-1], ["a", "a"], {}, {"a": 1}, [[]]]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 3])):
        at = rng.randrange(min(len(data), rng.choice([200, 10**6])) + 1)
        data[at : at + rng.choice([0, 1, 1, 1, 8, 10**6])] = rng.choice([b"", rng.randbytes(1), b"\xff" * 8, b"\0"])
    return bytes(data)


def framed(payloads):
    return b"".join(tfrecord.header(len(one)) + one + tfrecord.footer(tfrecord.crc32c(one)) for one in payloads)


def payloads_of(path):
    with path.open("rb") as file:
        return [bytes(payload) for payload, _ in tfrecord.payloads(file, path.stat().st_size)]


@contextlib.contextmanager
def resealed(folder):
    """The manifest, to change. Its checksum is made right again."""
    content = json.loads((folder / "manifest.json").read_text())
    del content["checksum"]
    yield content
    (folder / "manifest.json").write_text(json.dumps({**content, "checksum": fingerprint(content)}))


def any_bytes(folder, rng):
    path = rng.choice(sorted(folder.iterdir()))
    path.write_bytes(mutated(path.read_bytes(), rng))


def manifest_values(folder, rng):
    with resealed(folder) as node:
        key = rng.choice([*node, *["schema"] * 8, *["columns", "shards"] * 3])
        while isinstance(node[key], dict | list) and node[key] and rng.random() < 0.9:
            node = node[key]
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if rng.random() < 0.15:
            del node[key]
        else:
            node[key] = rng.choice(VALUES)


def index_values(folder, rng):
    data = bytearray((folder / "index.bin").read_bytes())
    with resealed(folder) as manifest:
        column = rng.choice(list(manifest["columns"].values()))
        values = np.frombuffer(data, column["dtype"], np.prod(column["shape"]), column["offset"])
        values[rng.randrange(len(values))] = np.array(rng.choice(NUMBERS[:-1])).astype(values.dtype)
        column["crc"] = tfrecord.crc32c(values.tobytes())
    (folder / "index.bin").write_bytes(data)


def our_examples(folder, rng):
    first, second = payloads_of(folder / "shard-00000.tfr")
    payloads = [mutated(first, rng), second]
    (folder / "shard-00000.tfr").write_bytes(framed(payloads))
    with resealed(folder) as manifest:
        digest = xxhash.xxh3_64_hexdigest(b"".join(tfrecord.footer(tfrecord.crc32c(one)) for one in payloads))
        manifest["shards"][0] |= {"bytes": len(framed(payloads)), "digest": digest}


def their_examples(folder, rng):
    shutil.rmtree(folder)
    folder.mkdir()
    features = {"uid": b"a", "inputs": bytes(8), "input_lengths": (2,), "spec_lengths": (3,), "mel_targets": bytes(48)}
    payload = b"".join(piece.tobytes() for piece in example.encode(features | {"soft_emo_labels": bytes(16)}))
    data = framed([payload, mutated(payload, rng)])
    (folder / "a.tfr").write_bytes(mutated(data, rng) if rng.random() < 0.2 else data)


def crop(folder):
    store = Store(folder)
    rows = np.flatnonzero(store.lengths("mel_targets") > 1) if "mel_targets" in store.schema else []
    if len(rows):
        list(Reader(store).stretches("mel_targets", rows, store.lengths("mel_targets", rows) - 1, 1))


def read(folder):
    records = Records(folder)
    return list(records), records.uids[0] in records


def batches(folder):
    next(TFDataSet(HP, folder).generator("train"))


MUTATIONS = [any_bytes, manifest_values, manifest_values, index_values, our_examples, their_examples]
USES = [read, crop, batches, verify, lambda folder: add_fields(folder, {"u00000": {"new": 1}}), reindex, read]


def main(root, seed, rounds):
    os.environ["XDG_CACHE_HOME"] = str(root / "cache")
    os.fsync = lambda _: None
    logging.disable()
    more = {
        "speaker": lambda n: f"s{n}",
        "text": lambda _: "Hello.",
        "split": lambda _: "train",
        "grid": lambda n: np.ones((n + 1, 4 - n)),
        "soft_emo_labels": lambda n: [0.5, 0.5] if n else None,
    }
    write_records(tts_examples([3, 4, 5, 300], HP, **more), root / "whole", HP)
    for use in USES:
        use(shutil.copytree(root / "whole", root / f"warm{USES.index(use)}", dirs_exist_ok=True))
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_BYTES,) * 2)
    outcomes = collections.Counter()
    for number in range(seed, seed + rounds):
        folder = shutil.copytree(root / "whole", root / f"round{number}")
        MUTATIONS[number % len(MUTATIONS)](folder, random.Random(number))
        for use in USES:
            try:
                use(folder)
                outcomes["passed"] += 1
            except TFAudioError:
                outcomes["refused"] += 1
            except BaseException as error:
                error.add_note(f"in {folder}")
                raise
        shutil.rmtree(folder)
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
