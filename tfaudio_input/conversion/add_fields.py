"""`add_fields`: joins labels, embeddings or alignments to finished records by uid."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import xxhash

from tfaudio_input.conversion.add_alignments import add_alignments
from tfaudio_input.conversion.addition import Addition
from tfaudio_input.conversion.gaps import only_fills_gaps
from tfaudio_input.conversion.kept_labels import with_kept_soft_labels
from tfaudio_input.conversion.labels import Labeller
from tfaudio_input.conversion.record import Record
from tfaudio_input.conversion.rejected_list import DEFAULT_MAX_REJECTED, check_max_rejected
from tfaudio_input.conversion.rewrite import Rewrite, rewriting
from tfaudio_input.conversion.soft_labels import with_class_names
from tfaudio_input.conversion.workers import worker_count
from tfaudio_input.corpus import Annotation, fields_table, read_fields_table
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.errors import BadInputError, CorpusError, RecordsError, SettingsError
from tfaudio_input.records.manifest import FORMAT_VERSION
from tfaudio_input.records.schema import DURATIONS, mask_of
from tfaudio_input.records.storage import Location

MAX_THREADS = 4  # Copying is bound by the disk.


def add_fields(
    path: Location,
    table: Location | Mapping[str, Mapping[str, Any]] | None = None,
    *,
    alignments: Location | None = None,
    max_rejected: float = DEFAULT_MAX_REJECTED,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Addition:
    """Adds labels, embeddings or alignments to finished records by uid, without recomputing any feature.

    Each column of the table becomes a field. All are added at once or not at all. A record without a row gets a filler
    (zeros, or the uniform distribution) and a 0 in the field's mask, `<name>_mask`. Soft labels are merged by class
    name, and a record that has only a hard emotion gets one made from that.

    Args:
        path: The records folder. Whatever has it open must open it again afterwards.
        table: A CSV, TSV, JSON lines or .npz file with a uid column, or `{uid: {field: value}}`.
        alignments: In place of a table, a folder of TextGrids named by uid. Their phones replace `inputs`, and
            `durations` gives the frames of each.
        max_rejected: The share of records left without an alignment above which the call fails.
        encoding: The table's encoding, where it can't be recognised.
        overwrite: Replace values that the records have. Those without a row keep theirs, and fillers are replaced
            without it.

    Returns:
        A summary, which `print` shows in a few lines. It has the names of the `fields`, the number of records that were
        `matched`, and the uids that are `not_in_table` and `not_in_records`. `rejected` lists the records without a
        usable TextGrid, each with its `uid` and `reason`. `unchanged` says that the same values were there already.

    Raises:
        CorpusError: The table can't be read, has a bad value, or has none of the records' uids.
        RecordsError: The records have one of the fields already, and `overwrite` is not set.
        SettingsError: Both a table and alignments are given, or neither.

    Example:
        >>> from tfaudio_input import Records, add_fields
        >>> added = add_fields("records", {"demo-001": {"snr": 20.0}, "demo-002": {"snr": 12.5}})
        >>> added.fields, added.matched, len(added.not_in_table)
        (['snr'], 2, 46)
        >>> [(float(record["snr"]), float(record["snr_mask"])) for record in Records("records")[:3]]
        [(20.0, 1.0), (12.5, 1.0), (0.0, 0.0)]
        >>> add_fields("records", alignments="TextGrids").matched
        48
    """
    workers = min(worker_count(None), MAX_THREADS)
    if alignments is not None:
        if table is not None or encoding is not None:
            raise SettingsError("Add the alignments and the table one after the other. `encoding` is for the table.")
        check_max_rejected(max_rejected)
        with rewriting(path) as rewrite:
            return add_alignments(rewrite, alignments, overwrite=overwrite, max_rejected=max_rejected, workers=workers)
    if table is None:
        raise SettingsError("Give what to add: --table=FILE (table=), or --alignments=DIR (alignments=).")
    if max_rejected != DEFAULT_MAX_REJECTED:
        raise SettingsError("max_rejected is for alignments. A table is added whole or not at all, so leave it out.")
    if isinstance(table, str | os.PathLike):
        origin, listed = os.fspath(table), read_fields_table(table, encoding).rows
    else:
        origin, listed = "The table", fields_table(_named(table)).rows
    with rewriting(path) as rewrite:
        uids = rewrite.store.uids()
        rows = {uid: listed[uid] for uid in uids if uid in listed}
        if not rows:
            example = f"Its first is {next(iter(listed))!r}" if listed else "It has no rows"
            raise CorpusError(f"{origin} has none of the records' uids. {example}; theirs look like {uids[0]!r}.")
        if any(row.text is not None for row in rows.values()):
            raise CorpusError(
                f"{origin} has a text column. Text is encoded at conversion: remove it, or convert again."
            )
        report = partial(
            Addition,
            matched=len(rows),
            not_in_table=[uid for uid in uids if uid not in rows],
            not_in_records=[uid for uid in listed if uid not in rows],
        )
        names, source = _survey(origin, rows, Labeller(rewrite.hp, rows.values(), derive_soft_labels=False))
        if DURATIONS in names and rewrite.manifest.holds_phones:
            raise CorpusError(f"{origin} has {DURATIONS}, which these records take from alignments. Rename the column.")
        if all(rewrite.manifest.additions.get(name) == source for name in names):
            rewrite.transaction.remove_leftovers()
            return report(names, unchanged=True)
        taken = sorted(_held(rewrite) & {*names, *map(mask_of, names)})
        if taken and not overwrite and not only_fills_gaps(rewrite, rows, names, taken):
            raise RecordsError(
                f"{rewrite.store.url} has {', '.join(taken)} already. "
                "Pass --overwrite (overwrite=True) to replace the values, or rename the column."
            )
        _join(rewrite, origin, uids, rows, names, source, workers)
        return report(names)


def _named(table: Mapping[str, Any]) -> dict[str, Any]:
    return {uid: with_class_names(cells) if isinstance(cells, Mapping) else cells for uid, cells in table.items()}


def _survey(origin: str, rows: Mapping[str, Annotation], labeller: Labeller) -> tuple[list[str], str]:
    """The fields that the rows give, and a fingerprint of their values."""
    digest = xxhash.xxh3_64()
    for uid, row in rows.items():
        try:
            digest.update(f"{uid} {labeller.survey(row).fingerprint()}".encode())
        except BadInputError as error:
            raise CorpusError(f"{origin}, uid {uid!r}: {error}") from None
    names = [name for name in labeller.schema if "/" not in name]
    if any(row.split for row in rows.values()):
        names.append("split")
    if not names:
        raise CorpusError(f"{origin} has no values beside the uids. Add a column per field.")
    return names, digest.hexdigest()


def _held(rewrite: Rewrite) -> set[str]:
    """What the records hold that would be lost. Soft labels that were derived from hard ones would not."""
    names = set(rewrite.store.schema) | ({"split"} if rewrite.store.column("split").any() else set())
    return names - {SOFT_EMOTION, mask_of(SOFT_EMOTION)} if rewrite.manifest.soft_labels_are_derived else names


def _join(
    rewrite: Rewrite,
    origin: str,
    uids: list[str],
    rows: Mapping[str, Annotation],
    names: list[str],
    source: str,
    workers: int,
) -> None:
    store, held = rewrite.store, _held(rewrite)
    rows, known_classes = with_kept_soft_labels(rewrite, origin, uids, rows, names)
    derives = SOFT_EMOTION in names or "emotion" in names
    hp = rewrite.hp
    if rewrite.manifest.soft_labels_are_derived:  # They must not vanish, whatever settings a copy was given.
        hp = hp.replace(soft_labels_from_emotion=True)
    labeller = Labeller(hp, rows.values(), derive_soft_labels=derives, known_classes=known_classes)
    _survey(origin, rows, labeller)
    kept = {name for name in labeller.schema if name in held and labeller.holders[name] < len(uids)}
    kept -= {name for name in kept if labeller.schema[name].classes}  # The rows hold all of these by now.
    for name in kept:
        try:
            store.schema[name].merged(labeller.schema[name], name)
        except BadInputError as error:
            raise CorpusError(f"{origin}: {error} Or give a row for every record.") from None
    labeller.mask_gaps(len(uids))
    labeller.masked -= {name for name in kept if mask_of(name) not in store.schema}
    labeller.masked |= {name for name in kept if mask_of(name) in store.schema}
    replaced = labeller.schema.keys() - kept

    def edits(shard_rows: np.ndarray) -> Iterator[Callable[[Record], None]]:
        return (partial(labeller.put, item=rows.get(uids[row]), keep=kept) for row in shard_rows)

    is_derived = rewrite.manifest.soft_labels_are_derived and SOFT_EMOTION not in names
    old_speakers = set(rewrite.manifest.categories["speaker"])
    all_are_renamed = "speaker" in replaced and old_speakers.isdisjoint(row.speaker for row in rows.values())
    # Version 1 can't say which soft labels were made from hard ones.
    may_mix_soft_labels = SOFT_EMOTION in labeller.schema and not labeller.soft_labels_are_derived
    rewrite.run(
        edits,
        source=source,
        dropped=replaced,
        workers=workers,
        additions={**rewrite.manifest.additions, **dict.fromkeys(names, source)},
        soft_labels_are_derived=is_derived or labeller.soft_labels_are_derived,
        format_version=FORMAT_VERSION if may_mix_soft_labels else rewrite.manifest.format_version,
        extractors={name: code for name, code in rewrite.manifest.extractors.items() if name not in names},
        corpus="" if all_are_renamed else rewrite.manifest.corpus,
    )
