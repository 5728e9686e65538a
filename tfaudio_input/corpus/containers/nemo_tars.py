"""NeMo's tarred datasets: `audio_<n>.tar`, and a manifest whose rows name their members."""

import re
from dataclasses import replace
from pathlib import Path

from tfaudio_input.corpus.containers.listing import Content, list_shards
from tfaudio_input.corpus.containers.parts import Part
from tfaudio_input.corpus.containers.shards import shard_splits
from tfaudio_input.corpus.containers.tars import is_tar
from tfaudio_input.corpus.layout import ContainerLayout, Items, utterance_or_rejection
from tfaudio_input.corpus.layouts.nemo import manifest_table
from tfaudio_input.corpus.layouts.table import row_name
from tfaudio_input.corpus.paths import names_in, without_ending
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.tables.columns import Table
from tfaudio_input.corpus.tables.rows import Row, json_rows
from tfaudio_input.corpus.utterance import Split, Utterance
from tfaudio_input.errors import BadInputError, CorpusError

_MANIFEST = "tarred_audio_manifest.json"
_SHARD_MANIFESTS = "sharded_manifests"
_SHARD_ID = re.compile(r"(\d+)\.t[a-z.2]+\Z")
# A file's second segment is listed as `<name>-sub1.wav`, and has no member of its own.
_LATER_SEGMENT = re.compile(r"-sub\d+(?=\.\w+\Z)")
_BOOKKEEPING = ("shard_id", "_skipme", "abs_audio_filepath")


def _find(source: Source) -> list[Path]:
    """The manifests: in each folder of shards the whole one, else those of the single shards."""
    if source.chosen and is_tar(source.chosen.name) and source.chosen.with_name(_MANIFEST).is_file():
        raise CorpusError(f"{source.chosen} is one shard of a NeMo dataset. Pass its folder, which has the manifest.")
    if not source.chosen and not any(map(is_tar, source.others)):
        return []
    lists = [Path(file) for file in source.others if re.search(r"\.jsonl?(\.gz)?\Z", file)]
    manifests = [path for path in lists if _shards(path) and _is_manifest(source, path)]
    whole = {path.parent for path in manifests if path.name == _MANIFEST}
    return [path for path in manifests if path.name == _MANIFEST or _folder(path) not in whole]


def _is_manifest(source: Source, path: Path) -> bool:
    head = source.head(path)
    return '"audio_filepath"' in head and ('"shard_id"' in head or path.name == _MANIFEST)


def _folder(manifest: Path) -> Path:
    return manifest.parent.parent if manifest.parent.name == _SHARD_MANIFESTS else manifest.parent


def _shards(manifest: Path) -> list[Path]:
    return [_folder(manifest) / name for name in names_in(_folder(manifest)) if is_tar(name)]


def _read(source: Source, manifests: list[Path]) -> Items:
    members: dict[Path, _Members] = {}
    for path, split in shard_splits(source, manifests).items():
        if _folder(path) not in members:
            members[_folder(path)] = _Members(source, _shards(path))
        yield from _read_manifest(source, path, members[_folder(path)], split)
    source.skipped["members that no manifest lists"] += sum(len(held.unlisted) for held in members.values())
    copies = (file for file in source.others if _folder(Path(file)) in members)
    source.used.update(file for file in copies if _SHARD_MANIFESTS in file or file.endswith("metadata.yaml"))


class _Members:
    """The audio in one folder's shards."""

    def __init__(self, source: Source, shards: list[Path]) -> None:
        self._by_shard: dict[tuple[str, str], Content] = {}
        self._by_name: dict[str, Content] = {}
        self._faults: dict[str, BadInputError] = {}
        for listing in list_shards(shards):
            source.used.add(str(listing.path))
            shard = str(int(number[1])) if (number := _SHARD_ID.search(listing.path.name)) else ""
            if faults := listing.faults:
                self._faults[shard] = faults[0]
            self._by_shard |= {(shard, name): content for name, content in listing.members if name}
            self._by_name |= {name: content for name, content in listing.members if name}
        self.unlisted = set(self._by_name)

    def find(self, written: str, shard: str) -> tuple[str, Part]:
        """The member's name and address. Older manifests keep the path that the file had."""
        stem, dot, ending = written.rpartition(".")
        for name in (written, _LATER_SEGMENT.sub("", written), re.sub(r"[/.]", "_", stem) + dot + ending):
            content = self._by_shard.get((shard, name)) or self._by_name.get(name)
            self.unlisted.discard(name)
            if isinstance(content, BadInputError):
                raise BadInputError(str(content))
            if isinstance(content, Part):
                return name, content
        cause = self._faults.get(shard, "Check that every shard was fetched.")
        raise BadInputError(f"no tar file beside the manifest holds {written}. {cause}")


def _read_manifest(source: Source, path: Path, members: _Members, split: Split | None) -> Items:
    listed = list(json_rows(path, source.text(path)))
    kept = [row for row in listed if not row.cells.get("_skipme")]
    source.skipped["rows that the manifest marks with _skipme"] += len(listed) - len(kept)
    table = manifest_table(source, path, [_as_read(row) for row in kept])
    source.explain(table.meaning)
    for row, original in zip(table.rows, kept, strict=True):
        shard = str(original.cells.get("shard_id"))
        yield utterance_or_rejection(
            path, row.line, row_name(table, row), _utterance, table, row, members, shard, split
        )


def _as_read(row: Row) -> Row:
    cells = {name: cell for name, cell in row.cells.items() if name not in _BOOKKEEPING}
    if "source_audio_offset" in cells:  # The member is already cut to this stretch.
        cells["source_audio_seconds"] = cells.pop("source_audio_offset")
    return replace(row, cells=cells)


def _utterance(table: Table, row: Row, members: _Members, shard: str, split: Split | None) -> Utterance:
    name, audio = members.find(table.text(row, "audio") or "", shard)
    return table.utterance(row, audio, without_ending(name), split)


LAYOUT = ContainerLayout("nemo_tar", f"audio_<n>.tar beside {_MANIFEST}", _find, _read)
