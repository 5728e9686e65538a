"""The subsets of benchmarks/subsets.py with Lhotse's lazy `filter`. It only counts them, and makes no batch."""

import time
from pathlib import Path

import lhotse

from benchmarks import measuring

RUNS = 2


def _manifest(folder: Path) -> Path:
    """Supervisions alone and uncompressed, which is the least that Lhotse can parse to know these facts."""
    path, draft = folder / "supervisions.jsonl", folder / "draft.jsonl"
    if not path.exists():
        rows = (line.split("\t") for line in (folder / "facts.tsv").read_text().splitlines())
        lhotse.SupervisionSet.from_segments(
            lhotse.SupervisionSegment(
                uid, uid, 0, float(seconds), speaker=speaker, custom={"snr": float(snr), "room": room}
            )
            for uid, speaker, seconds, snr, room in rows
        ).to_file(draft)
        draft.rename(path)
    return path


def _predicate(folder: Path, case: str, speakers: int):
    if case == "where, speaker":
        names = {f"id{number:05d}" for number in range(speakers)}
        return lambda each: each.speaker in names
    if case == "where, stored number":
        return lambda each: each.custom["snr"] > 10
    excluded = set((folder / "exclude.txt").read_text().splitlines())
    return lambda each: each.id not in excluded


def chosen(folder, case, speakers):
    path, seconds = _manifest(Path(folder)), []
    for _ in range(RUNS):
        began = time.perf_counter()
        supervisions = lhotse.SupervisionSet.from_jsonl_lazy(path).filter(_predicate(Path(folder), case, speakers))
        kept = sum(1 for _ in supervisions)
        seconds.append(time.perf_counter() - began)
    return {"seconds": measuring.spread(seconds), "kept": kept}


if __name__ == "__main__":
    measuring.serve(globals())
