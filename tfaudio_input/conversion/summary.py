"""Ends a conversion: lists what was rejected, commits the rest, and says what was done."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfaudio_input.conversion.rejected_list import check_rejections, list_and_check, with_place
from tfaudio_input.conversion.shards import ShardResult
from tfaudio_input.conversion.survey import Survey
from tfaudio_input.conversion.transaction import Transaction
from tfaudio_input.corpus import Rejection, Utterance
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.display import counted, escaped, first_few, first_names
from tfaudio_input.records.ownership import REJECTED_NAME
from tfaudio_input.records.records import Records
from tfaudio_input.records.store import Store


@dataclass
class Summary:
    """What a conversion did. `print` it for a few lines of text."""

    path: str
    records: int = 0
    shards: int = 0
    bytes: int = 0
    hours: float = 0.0
    rejected: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # Left out on purpose, by reason.
    unknown_symbols: Counter[str] = field(default_factory=Counter)
    clipped: int = 0  # Records whose audio passed ±1 and was cut off there.
    duplicates: int = 0  # Records whose audio another record has too.
    kept_shards: int = 0  # Finished by an earlier run.
    unchanged: bool = False
    dry_run: bool = False  # Then `records` and `rejected` count only what shows without decoding audio.
    format: str = ""  # The corpus's layout.
    understood: list[str] = field(default_factory=list)  # What its lists, columns and folders were taken for.
    splits: Counter[str] = field(default_factory=Counter)  # Records by official split.
    speakers: Counter[str] = field(default_factory=Counter)
    classes: Counter[str] = field(default_factory=Counter)
    example: str = ""  # One record.
    first_rejections: list[Rejection] = field(default_factory=list)  # Of a dry run, which writes no list.
    added: int | None = None  # Of an append. `records` then counts the old ones too.
    replaced: int = 0
    known: int = 0  # Inputs that the records held already.
    notes: list[str] = field(default_factory=list)

    def count(self, result: ShardResult) -> None:
        self.unknown_symbols.update(result.counts.unknown_symbols)
        self.clipped += result.counts.clipped
        self.kept_shards += result.kept

    def measure(self) -> "Summary":
        """Fills in what the finished records say of themselves."""
        store = Store(self.path)
        manifest = store.folders[0].manifest
        self.records, self.shards, self.rejected = len(store), len(store.shards), manifest.rejected
        self.bytes = sum(shard.bytes for shard in manifest.shards)
        self.hours = float(np.sum(store.column("num_samples"))) / manifest.hp.sample_rate / 3600
        self.unknown_symbols = Counter(manifest.unknown_symbols)
        self.duplicates = len(store.copies[0])
        return self

    def explain(self, survey: Survey, written: list[Utterance] | None = None) -> "Summary":
        """Fills in what was understood of the corpus."""
        utterances = survey.utterances if written is None else written
        if self.records < len(utterances):  # The others' audio was rejected.
            stored = set(Records(self.path).uids)
            utterances = [utterance for utterance in utterances if utterance.uid in stored]
        self.format, self.understood, self.skipped = survey.format, survey.understood, survey.skipped
        self.splits = Counter(utterance.split for utterance in utterances if utterance.split)
        self.speakers = Counter(str(u.speaker) for u in utterances if u.speaker not in (None, ""))
        self.classes = Counter(name for name in map(_class_of, utterances) if name)
        self.example = _shown(utterances[0]) if utterances else ""
        return self

    def __str__(self) -> str:
        lines = [*self._notes(), *(self._understanding() if self.format and self._written else ())]
        return "\n".join([self._headline(), *(f"  {escaped(line)}" for line in lines)])

    @property
    def _written(self) -> int:
        return self.records if self.added is None else self.added + self.replaced

    def _headline(self) -> str:
        if self.dry_run and self.added is not None:
            counts = f"add {self.added:,} records to {self.path}, and replace {self.replaced:,}"
            return f"Dry run: would {counts}. Nothing was written."
        if self.dry_run:
            return f"Dry run: found {self.records:,} utterances. No audio was decoded, and nothing was written."
        if self.unchanged:
            opening = "Nothing to do: there are already"
        elif self.added is None:
            opening = "Wrote"
        elif self.replaced:
            opening = f"Added {self.added:,} and replaced {self.replaced:,}: there are now"
        else:
            opening = f"Added {self.added:,}: there are now"
        length = f"{self.hours:.2f} hours" if self.hours >= 1 else f"{self.hours * 60:.1f} minutes"
        shards = counted(self.shards, "shard")
        return f"{opening} {self.records:,} records ({length}, {self.bytes / 1e6:,.1f} MB, {shards}) in {self.path}"

    def _understanding(self) -> list[str]:
        return [
            f"Layout: {self.format}",
            *self.understood,
            f"Splits: {self._counts(self.splits, 'none of its own', ' ')}",
            f"Speakers ({len(self.speakers):,}): {self._counts(self.speakers, 'none')}",
            f"Classes ({len(self.classes):,}): {self._counts(self.classes, 'none')}",
            f"Example: {self.example}",
        ]

    def _counts(self, counts: Counter[str], empty: str, times: str = " × ") -> str:
        listed = first_names(f"{name[:40]}{times}{count:,}" for name, count in sorted(counts.items()))
        without = self._written - counts.total()
        return empty if not counts else f"{listed}; {without:,} without" if without else listed

    def _notes(self) -> list[str]:
        examples = "; ".join(map(with_place, self.first_rejections))
        unknown = ", ".join(f"{symbol!r} × {count}" for symbol, count in self.unknown_symbols.most_common(10))
        notes = [
            (self.known, "of the inputs were there already."),
            (self.kept_shards, "shards were kept from an earlier run."),
            (
                self.rejected,
                f"rejected, such as {examples}" if self.dry_run else f"rejected: see {self.path}/{REJECTED_NAME}",
            ),
            *((count, f"skipped: {reason}") for reason, count in self.skipped.items()),
            (self.unknown_symbols.total(), f"unknown characters were dropped: {unknown}"),
            (self.clipped, "records passed ±1 and were clipped. --waveform_dtype=float32 avoids that."),
            (self.duplicates, "records are duplicates of each other's audio. `tfaudio describe` names them."),
        ]
        return [f"{count:,} {text}" for count, text in notes if count] + self.notes


def dry_run_summary(survey: Survey, max_rejected: float) -> Summary:
    """What a conversion would find before it opens any audio. It fails where that alone would fail the conversion."""
    records, rejections = len(survey.utterances), survey.rejections
    summary = Summary("", records, rejected=len(rejections), dry_run=True, first_rejections=rejections[:3])
    understood = "".join(f"\n  {line}" for line in (f"Layout: {survey.format}", *survey.understood))
    check_rejections(records, rejections, max_rejected, "The first are:", understood)
    return summary.explain(survey)


def commit_records(
    transaction: Transaction, summary: Summary, rejections: list[Rejection], max_rejected: float, **facts: Any
) -> Summary:
    """Commits the records, unless too many inputs were rejected."""
    list_and_check(transaction.storage, transaction.index.records, rejections, max_rejected)
    unknown = dict(sorted(summary.unknown_symbols.items()))
    transaction.commit(unknown_symbols=unknown, rejected=len(rejections), **facts)
    return summary.measure()


def _class_of(utterance: Utterance) -> str | None:
    """The hard label, else the likeliest class of the soft one."""
    shares = (utterance.soft_labels or {}).get(SOFT_EMOTION, {})
    return utterance.emotion or max(shares, key=shares.__getitem__, default=None)


def _shown(utterance: Utterance) -> str:
    values: dict[str, object] = {
        "uid": utterance.uid,
        "audio": utterance.audio,
        "stems": first_few(utterance.stems or ()),
    }
    if utterance.start or utterance.end:
        values |= {"start": utterance.start, "end": utterance.end}
    values |= {name: getattr(utterance, name) for name in ("channel", "text", "speaker", "emotion", "split")}
    values |= {**(utterance.soft_labels or {}), **(utterance.fields or {})}
    texts = {name: _value(name, value) for name, value in values.items() if value is not None}
    return first_few((f"{name}={text}" for name, text in texts.items() if text != "''"), 20)


def _value(name: str, value: object) -> str:
    if isinstance(value, np.ndarray) and value.ndim:
        return f"{value.dtype}{list(value.shape)}"
    if name == "audio":
        return str(value)
    if isinstance(value, dict):
        return "{" + first_few(f"{key}: {share:.2g}" for key, share in value.items() if share) + "}"
    text = repr(value) if isinstance(value, str | bytes) else str(value)
    return text if len(text) <= 100 else f"{text[:97]}..."
