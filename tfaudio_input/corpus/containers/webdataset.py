"""WebDataset: tar shards in which neighbours of one name, such as `a.flac`, `a.txt` and `a.json`, are one sample."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfaudio_input.corpus.containers.listing import Content, Listing, list_shard, list_shards
from tfaudio_input.corpus.containers.parts import Part
from tfaudio_input.corpus.containers.rows import PackedRow, PackedTable
from tfaudio_input.corpus.containers.shards import is_numbered, outweigh_loose_audio, shard_name, shard_splits
from tfaudio_input.corpus.containers.tars import Member, is_tar
from tfaudio_input.corpus.layout import ContainerLayout, Items
from tfaudio_input.corpus.paths import is_audio_file
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.utterance import Rejection
from tfaudio_input.errors import BadInputError

SAMPLED_SHARDS, SAMPLED_MEMBERS = 3, 24
MAX_TEXT_BYTES = 1 << 24
MAX_LABEL_BYTES = 1 << 12  # For a member of any other ending, such as `.spk`.
_TRANSCRIPT_ENDINGS = (".txt", ".lab")
_TEXT_ENDINGS = (*_TRANSCRIPT_ENDINGS, ".text", ".json")
_LIST_ENDINGS = (*_TEXT_ENDINGS, ".jsonl", ".csv", ".tsv", ".scp")
_BINARY_ENDINGS = (".npy", ".npz", ".pt", ".pth", ".pyd", ".pkl", ".pickle", ".mp", ".msgpack", ".jpg", ".png", ".gz")


@dataclass(slots=True)
class _Sample:
    """`members` are by what follows the key, such as "flac" or "speaker.txt". `damage` lies right beside it."""

    key: str
    members: dict[str, Content] = field(default_factory=dict)
    damage: list[BadInputError] = field(default_factory=list)

    @property
    def has_audio(self) -> bool:
        return any(is_audio_file(f"_.{ending}") for ending in self.members)


def _find(source: Source) -> list[Path]:
    """A tar file may just as well be an archive of some other layout, so its first members must show what it is."""
    files = [Path(file) for file in source.others if is_tar(file)]
    if not files or source.options.format:
        return files
    if not outweigh_loose_audio(source, files):
        return []
    heads = [list_shard(file, lambda member: False, SAMPLED_MEMBERS) for file in files[:SAMPLED_SHARDS]]
    samples = [sample for head in heads for sample in _samples(head) if sample.has_audio]
    endings = {f".{ending}" for sample in samples for ending in sample.members if not is_audio_file(f"_.{ending}")}
    are_numbered = all(map(is_numbered, files))
    if 2 * sum(len(sample.members) > 1 for sample in samples) >= len(samples) and endings:
        is_plain_tree = all(name.endswith(_TRANSCRIPT_ENDINGS) for name in endings) and "/" in samples[0].key
        return [] if is_plain_tree and len(files) == 1 and not are_numbered else files
    # Shards of nothing but audio, unless a list beside them says more about it.
    has_lists = any(file.lower().removesuffix(".gz").endswith(_LIST_ENDINGS) for file in source.others)
    is_bare = bool(samples) and len(files) > 1 and are_numbered and not has_lists
    return files if is_bare and not any("/" in sample.key for sample in samples) else []


def _read(source: Source, files: list[Path]) -> Items:
    splits = shard_splits(source, files)
    found: list[tuple[Path, int, _Sample]] = []
    rejections: list[Rejection] = []
    for listing in list_shards(list(splits), _is_text):
        samples = _samples(listing)
        if not listing.faults and not any(sample.has_audio for sample in samples):
            source.skipped["tar files without audio"] += 1
            continue
        rejections += _settle_damage(listing, samples)
        found += [(listing.path, line, sample) for line, sample in enumerate(samples, start=1)]
    yield from rejections

    cells = [_cells(source, sample) for _, _, sample in found]
    audio_columns = dict.fromkeys(name for row, _ in cells for name, cell in row.items() if isinstance(cell, Part))
    columns = list(dict.fromkeys(name for row, _ in cells for name in row))
    if rejections and not found:
        return
    table = PackedTable(source.chosen or source.root, columns, list(audio_columns), source.options.columns)
    names = {file: shard_name(source, file) for file in splits}
    rows = [
        PackedRow(
            cells=row,
            audio=fault or row.get(table.audio_column) or BadInputError(f"{sample.key} has no audio member"),
            file=str(file),
            line=line,
            name=sample.key,
            place=f"{names[file]}/{sample.key}",
            split=splits[file],
        )
        for (file, line, sample), (row, fault) in zip(found, cells, strict=True)
    ]
    yield from table.utterances(rows, source.explain)


def _is_text(member: Member) -> bool:
    name = member.name.lower()
    if name.endswith(_TEXT_ENDINGS):
        return member.size <= MAX_TEXT_BYTES
    return member.size <= MAX_LABEL_BYTES and not name.endswith(_BINARY_ENDINGS)


def _samples(listing: Listing) -> list[_Sample]:
    """A sample's key is its path up to the first dot of its name."""
    samples: list[_Sample] = []
    damage: list[BadInputError] = []
    for name, content in listing.members:
        if not name and isinstance(content, BadInputError):
            damage.append(content)
            for before in samples[-1:]:
                before.damage.append(content)
        elif (dot := name.find(".", name.rfind("/") + 1)) > 0:
            key, ending = name[:dot], name[dot + 1 :].lower()
            if not samples or samples[-1].key != key or ending in samples[-1].members:
                samples.append(_Sample(key, damage=damage))
            samples[-1].members[ending] = content
            damage = []
    return samples


def _settle_damage(listing: Listing, samples: list[_Sample]) -> Iterator[Rejection]:
    """Blames damage on the samples beside it that may have lost a member. Damage without one is a rejection."""
    if not (unclaimed := listing.faults):
        return
    usual = Counter(len(sample.members) for sample in samples if not sample.damage).most_common(1)
    for sample in samples:
        if usual and len(sample.members) >= usual[0][0]:
            sample.damage = []
        unclaimed = [fault for fault in unclaimed if fault not in sample.damage[:1]]
    yield from (Rejection(file=str(listing.path), reason=str(fault)) for fault in unclaimed)


def _cells(source: Source, sample: _Sample) -> tuple[dict[str, Any], BadInputError | None]:
    """A sample's columns, and its fault if it has one."""
    cells: dict[str, Any] = {}
    described: dict[str, Any] = {}
    fault = sample.damage[0] if sample.damage else None
    for ending, content in sample.members.items():
        stem, _, kind = ending.rpartition(".")
        try:
            if isinstance(content, BadInputError):
                fault = content
            elif isinstance(content, Part):
                cells[ending if (stem or "audio") in cells else stem or "audio"] = content
            elif content is None or (b"\0" in content and f".{kind}" not in _TEXT_ENDINGS):
                source.skipped[f"members that are binary or too large (.{ending})"] += 1
            elif kind == "json":
                value = json.loads(content)
                described |= value if isinstance(value, dict) else {stem or kind: value}
            else:
                cells[_column_name(stem, kind)] = content.decode(source.options.encoding or "utf-8-sig").strip()
        except UnicodeError:
            fault = BadInputError(f"{sample.key}.{ending} is not UTF-8. Pass the right --encoding=NAME")
        except (ValueError, RecursionError) as error:
            fault = BadInputError(f"{sample.key}.{ending} is not valid JSON ({getattr(error, 'msg', error)})")
    for name, value in described.items():
        cells[f"json_{name}" if name in cells else name] = value
    return cells, fault


def _column_name(stem: str, kind: str) -> str:
    """`a.txt` gives the column txt, `a.speaker.txt` speaker, and LibriTTS's `a.normalized.txt` normalized_text."""
    if f".{kind}" not in _TRANSCRIPT_ENDINGS:
        return f"{stem}_{kind}" if stem else kind
    return f"{stem}_text" if stem in ("normalized", "original") else stem or "txt"


LAYOUT = ContainerLayout("webdataset", "tar shards of <key>.flac, <key>.txt, <key>.json and the like", _find, _read)
