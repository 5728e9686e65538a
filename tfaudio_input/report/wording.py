"""The description in words and tables of plain text, which the terminal and the page both show."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tfaudio_input.display import Overview, counted, duration, first_names

Facts = Mapping[str, Any]  # A description.

FINDING_TITLES = {
    "duplicates_across_splits": "Duplicates across splits",
    "duplicates": "Duplicates",
    "text_mismatch": "Text that doesn't fit its audio",
    "silent": "Silent or nearly silent audio",
    "clipped": "Clipped audio",
}
FINDING_ADVICE = {
    "duplicates_across_splits": "The same audio is in two of the corpus's own splits. A training copy is dropped.",
    "duplicates": "The same audio under several uids. Copies stay in one split.",
    "text_mismatch": "Listen for a swapped or cut transcript, or a long pause.",
    "silent": "Listen for a dead microphone or a wrong channel.",
    "clipped": "The source audio stays at full scale, which distorts it.",
}
_STATISTICS = ("min", "p5", "median", "mean", "p95", "max")
_MAX_COPIES = 4


class ReportTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    numbers: range = range(0)  # The columns that align right.
    more: int = 0  # Rows that were left out.


def size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**power:.{min(power, 1)}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def amount(totals: Facts) -> str:
    """Of anything that has `records` and `hours`."""
    return counted(totals["records"], "record") + (f", {duration(totals['hours'])}" if totals["hours"] else "")


def summary(description: Facts) -> Overview:
    found = {FINDING_TITLES[kind].lower(): len(each) for kind, each in description["findings"].items()}
    lines = {
        "subset": amount(description["subset"]) if description["subset"] else "",
        **{name: amount(split) for name, split in description["splits"].items() if split["records"]},
        "dropped": "; ".join(f"{count:,} {reason}" for reason, count in description["dropped"].items() if count),
        "unknown uids": first_names(description["unmatched"]),
        "findings": "; ".join(f"{title}: {count:,}" for title, count in found.items() if count) or "none",
        "speakers": first_names(list(description["speakers"])),
        "classes": first_names(list(description["classes"])),
        "problem": description["problem"] or "",
        "keys": ", ".join(description),
    }
    return Overview(f"Description of {description['path']}: {amount(description)}", lines)


def notes(description: Facts) -> list[str]:
    """What qualifies the findings and the figures."""
    settings, checked, records = description["settings"], description["levels_checked"], description["records"]
    subset, unmatched = description["subset"], description["unmatched"]
    said = [
        (subset, subset and f"Findings, lengths and labels are those of the subset: {amount(subset)}."),
        (unmatched, f"No record has {len(unmatched):,} of the uids in exclude: {first_names(unmatched)}."),
        (description["rejected"], f"Rejected at conversion: {description['rejected']:,}. rejected.tsv says why."),
        (0 < checked < records, f"Levels were checked in {checked:,} of {records:,} records."),
        (
            description["settings_are_assumed"],
            f"Another program wrote these records. Durations assume sample_rate={settings['sample_rate']} "
            f"and hop_length={settings['hop_length']}; flags change that.",
        ),
    ]
    return [note for holds, note in said if holds]


def training_notes(description: Facts) -> list[str]:
    """What happens to the records on their way into a batch."""
    said = {"Computed from the waveforms": description["computed"], "Transforms": description["transforms"]}
    return [f"{title}: {', '.join(names)}" for title, names in said.items() if names]


def finding_detail(kind: str, facts: Mapping[str, Any]) -> str:
    if kind == "clipped":
        return f"{facts['clipped_share']:.2%} of samples at full scale"
    if kind == "silent":
        return "no sound at all" if facts["peak_db"] is None else f"peaks at {facts['peak_db']:.0f} dB"
    if kind == "text_mismatch":
        return f"{facts['seconds']:.1f} s for a text of about {facts['expected_seconds']:.1f} s"
    # One copy from each other split comes first, so that a leak shows however many copies there are.
    copies = list(zip(facts["uids"], facts["splits"], strict=True))[1:]
    copies.sort(key=lambda copy: copy[1] == facts["splits"][0])
    rest = f" and {len(copies) - _MAX_COPIES:,} more" if len(copies) > _MAX_COPIES else ""
    return "same as " + ", ".join(f"{uid} ({split})" for uid, split in copies[:_MAX_COPIES]) + rest


def findings_table(kind: str, found: list[dict[str, Any]], most: int) -> ReportTable:
    rows = (
        [facts["uids"][0], facts["splits"][0], finding_detail(kind, facts)]
        if "uids" in facts
        else [facts["uid"], facts["split"], finding_detail(kind, facts), *([facts["text"]] if "text" in facts else [])]
        for facts in found
    )
    return _first(["uid", "split", "finding", *(["text"] if kind == "text_mismatch" else [])], rows, len(found), most)


def lengths_table(description: Facts) -> ReportTable:
    rows = [[name, *(number(spread[key]) for key in _STATISTICS)] for name, spread in description["lengths"].items()]
    return ReportTable(["", "min", "5%", "median", "mean", "95%", "max"], rows, range(1, 7))


def shares_table(shares: Mapping[str, Any], most: int) -> ReportTable:
    splits = [split for split in ("train", "valid", "test") if any(share[split] for share in shares.values())]
    rows = (
        [name, f"{share['records']:,}", duration(share["hours"]), *(f"{share[split]:,}" for split in splits)]
        for name, share in shares.items()
    )
    return _first(["", "records", "audio", *splits], rows, len(shares), most)._replace(numbers=range(1, 6))


def symbols_table(description: Facts, most: int) -> ReportTable:
    unknown = description["unknown_symbols"]
    rows = ([key, " ".join(f"U+{ord(char):04X}" for char in key), f"{count:,}"] for key, count in unknown.items())
    return _first(["symbol", "code", "dropped"], rows, len(unknown), most)._replace(numbers=range(2, 3))


def filters_table(description: Facts) -> ReportTable:
    total = description["records"]
    rows = [[reason, f"{count:,}", f"{count / total:.1%}"] for reason, count in description["dropped"].items()]
    return ReportTable(["filter", "drops", "share"], rows, range(1, 3))


def splits_table(description: Facts) -> ReportTable:
    rows = []
    for name, split in description["splits"].items():
        if split["records"] or name == "train":
            row = [name, f"{split['records']:,}", duration(split["hours"]) if description["hours"] else "-"]
            rows.append([*row, f"{split['steps']:,}", *_batches(split)] if split["steps"] else [*row, "-", "-", "-"])
    return ReportTable(["split", "records", "audio", "steps per epoch", "padding", "largest batch"], rows, range(1, 4))


def bins_basis(statistics: Mapping[str, Any]) -> str:
    if statistics["exact"]:
        return f"all {statistics['frames']:,} frames"
    return (
        f"a sample of {statistics['frames']:,} of {statistics['total_frames']:,} frames, "
        f"from {counted(statistics['records'], 'record')}"
    )


def bins_table(description: Facts) -> ReportTable:
    def span(values: list[Any]) -> str:
        return "NaN or infinite" if None in values else f"{number(min(values))} to {number(max(values))}"

    rows = [
        [name, f"{len(bins['mean']):,}", span(bins["mean"]), span(bins["std"]), bins_basis(bins)]
        for name, bins in description["bins"].items()
    ]
    return ReportTable(["", "bins", "mean", "deviation", "over"], rows, range(1, 2))


def _batches(split: Mapping[str, Any]) -> list[str]:
    padding = ", ".join(f"{share:.1%} of {unit}" for unit, share in split["padding"].items()) or "none"
    batch = split["largest_batch"]
    key, shape = max(batch["shapes"].items(), key=lambda item: (len(item[1]), item[1]))
    sampled = f", in {split['steps_measured']:,} sampled steps" if split["steps_measured"] < split["steps"] else ""
    return [padding, f"{size(batch['bytes'])}, {key} {shape}{sampled}"]


def _first(header: list[str], rows: Iterable[list[str]], count: int, most: int) -> ReportTable:
    return ReportTable(header, list(itertools.islice(rows, most)), more=max(count - most, 0))
