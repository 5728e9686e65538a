"""How long a subset takes to choose: to the first batch of a million records, and beside Lhotse's `filter`."""

import logging
import time
from pathlib import Path

import numpy as np

from benchmarks import measuring
from benchmarks.inputs import SHARD_RECORDS, SPEAKERS, _repeated_shard
from benchmarks.running import contend, contender
from tfaudio_input import HParams, Records, TFDataSet
from tfaudio_input.records.columns import Columns
from tfaudio_input.records.store import Store

MANY, FOR_THE_PEER, RUNS = 10**6, 10**5, 3
HALF_OF_THE_SPEAKERS = [f"id{number:05d}" for number in range(SPEAKERS // 2)]
WHERE = {
    "no subset": None,
    "where, uid": lambda r: ~np.strings.endswith(r.uid, "7"),
    "where, speaker": lambda r: np.isin(r.speaker, HALF_OF_THE_SPEAKERS),
    "where, seconds": lambda r: r.seconds > 3,
    "where, stored number": lambda r: r.snr > 10,
    "where, stored text": lambda r: r.room != "room 1",
}
EXCLUDE, HOURS = "exclude, a tenth of the uids", "max_hours=100"


def _labelled(inputs, count: int) -> Path:
    """Like `Inputs.many`, with two scalar fields. Beside the records are an exclude file and the peer's table."""
    hp = HParams(num_mels=1, store=["mel"], records_per_shard=SHARD_RECORDS)

    def make(folder: Path) -> None:
        rng, records = np.random.default_rng(0), folder / "records"
        examples = (
            {
                "mel_targets": rng.random((frames, 1)),
                "speaker": "s",
                "snr": np.float32(rng.uniform(0, 40)),
                "room": f"room {rng.integers(20)}",
            }
            for frames in (inputs._seconds(rng, SHARD_RECORDS) * 80).astype(int)
        )
        _repeated_shard(examples, hp, records, count // SHARD_RECORDS)
        (folder / "exclude.txt").write_text("\n".join(Records(records)[::10].uids))
        if count == FOR_THE_PEER:
            columns = Columns(Store(records))
            rows = zip(*(columns[name].tolist() for name in ("uid", "speaker", "seconds", "snr", "room")), strict=True)
            (folder / "facts.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))

    return inputs._once(f"subsets-{count}", make)


def first_batch(folder, case):
    """From opening the records to the first NumPy batch. Each run opens them anew."""
    logging.disable(logging.WARNING)
    settings = {EXCLUDE: {"exclude": f"{folder}/exclude.txt"}, HOURS: {"max_hours": 100}}.get(case, {})
    hp, seconds = HParams.load(f"{folder}/records", **settings), []
    for _ in range(RUNS):
        began = time.perf_counter()
        data = TFDataSet(hp, f"{folder}/records", where=WHERE.get(case))
        next(data.batches())
        seconds.append(time.perf_counter() - began)
    return {"seconds": measuring.spread(seconds), "kept": int(data.selection.in_subset.sum())}


def subsets(inputs, peers):
    many, fewer = _labelled(inputs, MANY), _labelled(inputs, FOR_THE_PEER)
    for case in (*WHERE, EXCLUDE, HOURS):
        yield (
            f"{case}, {MANY:,} records",
            contend({"tfaudio": contender("subsets.first_batch", folder=many, case=case)}),
        )
    for case in ("where, speaker", "where, stored number", EXCLUDE):
        ours = contender("subsets.first_batch", folder=fewer, case=case)
        lhotse = contender("lhotse_subsets.chosen", peers, folder=fewer, case=case, speakers=SPEAKERS // 2)
        results = contend({"tfaudio": ours, "Lhotse": lhotse})
        if results["tfaudio"]["kept"] != results["Lhotse"]["kept"]:
            raise SystemExit(f"The contenders chose different subsets for {case!r}: {results}")
        yield f"{case}, {FOR_THE_PEER:,} records", results


if __name__ == "__main__":
    measuring.serve(globals())
