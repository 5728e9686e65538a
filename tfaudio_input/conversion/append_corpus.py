"""`convert --append`: adds the utterances of a corpus that finished records lack."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping

from tfaudio_input.conversion.append import Append
from tfaudio_input.conversion.append_fields import FieldsInUse, differences, stored_encoder, with_symbols_of
from tfaudio_input.conversion.known_utterances import compare
from tfaudio_input.conversion.labels import Labelled, Labeller, soft_labels_of
from tfaudio_input.conversion.record import Record
from tfaudio_input.conversion.shard_runs import Workers, convert_shards
from tfaudio_input.conversion.stamps import Stamps
from tfaudio_input.conversion.summary import Summary, dry_run_summary
from tfaudio_input.conversion.survey import Survey
from tfaudio_input.conversion.tasks import Recipe
from tfaudio_input.conversion.transaction import Transaction
from tfaudio_input.corpus import Corpus, Rejection, Utterance
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.display import first_few
from tfaudio_input.errors import BadInputError, SettingsError
from tfaudio_input.records.schema import CATEGORIES
from tfaudio_input.records.storage import Location
from tfaudio_input.records.token_ids import probe_tokenizer
from tfaudio_input.text import TextEncoder, Tokenizer


class AppendSurvey(Survey):
    """Its `utterances` are only those to write: the new ones, and the changed ones with what they inherit."""

    def __init__(
        self, items: Iterable[Utterance | Rejection], append: Append, workers: Workers, alignments: Location | None
    ) -> None:
        self.append, self.workers = append, workers
        self._items = items
        self.stamps = Stamps(append.folder.storage)
        super().__init__(items, append.hp, alignments)
        self._check_speakers()

    def check_changes(self) -> None:
        if self.comparison.changes and not self.append.may_replace:
            raise self.append.refusal(sorted(self.comparison.changes.items()))

    def text_encoder(self, tokenizer: Tokenizer | None) -> TextEncoder | None:
        known = stored_encoder(self.append.store.url, self.append.manifest, tokenizer)
        if self._aligned:
            return self._aligned.encoder(tokenizer, known)
        if known and known.phones and self.utterances:
            raise SettingsError("These records were made with --alignments. Pass them for the new utterances too.")
        if known and known.needs_tokenizer and not tokenizer and self._texts:
            raise SettingsError("These records were made with a tokenizer. Pass the same one again: tokenizer=...")
        return with_symbols_of(self._texts, known, self._hp) if known else super().text_encoder(tokenizer)

    def _chosen(self, listed: list[Utterance]) -> list[Utterance]:
        append = self.append
        if isinstance(self._items, Corpus) and self._items.sentence_language and "text" not in append.manifest.schema:
            listed = [dataclasses.replace(u, text=None) for u in listed]  # Version 1 stored no fixed sentences.
        self.files = {str(u.file) for u in listed} | {rejection.file for rejection in self.rejections}
        self.comparison = comparison = compare(listed, append, self.stamps, self.workers)
        # A row whose file has gone since its record was made is no fault.
        stored = append.find([rejection.uid for rejection in self.rejections]) >= 0
        gone = {r.uid for r, is_stored in zip(self.rejections, stored, strict=True) if is_stored}
        gone -= comparison.rows.keys()
        self.rejections = [rejection for rejection in self.rejections if rejection.uid not in gone]
        append.summary.known = len(comparison.rows) - len(comparison.changes) + len(gone)
        if unread := sorted({*gone, *comparison.without_audio}):
            append.summary.notes.append(
                f"{len(unread):,} known records stay, but can't be compared: {first_few(unread)}."
            )
        chosen: list[Utterance] = []
        same: list[Utterance] = []
        for utterance in listed:
            if utterance.uid in comparison.changes:
                chosen.append(self._as_replacement(utterance))
            elif utterance.uid in comparison.rows:
                same.append(utterance)
            else:
                chosen.append(utterance)
        self._compare_labels(same)
        return chosen

    def _labeller(self, listed: list[Utterance]) -> Labeller:
        soft_labels = self.append.soft_labels
        for utterance in listed:
            for name, label in soft_labels_of(utterance).items():
                soft_labels.add_classes(name, label if isinstance(label, Mapping) else ())
                soft_labels.check(utterance.uid, name, label)
        soft_labels.add_emotions({u.emotion for u in listed if u.emotion and SOFT_EMOTION not in soft_labels_of(u)})
        return _AppendLabeller(self.append, listed)

    def _as_replacement(self, utterance: Utterance) -> Utterance:
        row = self.comparison.rows[utterance.uid]
        given = {**(utterance.soft_labels or {}), **(utterance.fields or {})}
        given |= {name: getattr(utterance, name) or None for name in CATEGORIES}
        kept = self.append.fields.inheritance(row, (name for name, value in given.items() if value is not None))
        attributes = {name: kept.pop(name) for name in ("split", *CATEGORIES) if name in kept}
        return dataclasses.replace(
            utterance,
            text=utterance.text or self.append.text_of(row),
            soft_labels={name: label for name, label in (utterance.soft_labels or {}).items() if name not in kept},
            fields={**(utterance.fields or {}), **kept},
            **attributes,
        )

    def _compare_labels(self, same: list[Utterance]) -> None:
        labelled = [u for u in same if u.speaker or u.emotion or u.split or u.soft_labels or u.fields]
        labeller = _AppendLabeller(self.append, labelled, derives=False)
        self.relabelled: list[str] = []
        names: set[str] = set()
        for utterance in labelled:
            record = Record(self._hp)
            try:
                labeller.put_given(record, utterance)
                different = differences(self.append.store, self.comparison.rows[utterance.uid], record)
                different -= self.append.manifest.additions.keys()  # Those were set on purpose.
            except (BadInputError, KeyError):  # A value of another type, or a class that the records lack.
                different = {"labels"}
            if different:
                self.relabelled.append(utterance.uid)
                names |= different
        self.append.note_other_labels(self.relabelled, names)

    def _check_speakers(self) -> None:
        append = self.append
        if self.corpus_name and append.corpus not in ("", self.corpus_name):
            speakers = {str(utterance.speaker) for utterance in self.utterances}
            if shared := speakers.intersection(append.manifest.categories["speaker"]):
                raise SettingsError(
                    f"{append.store.url} and this corpus both have a speaker {min(shared)!r}, but are different "
                    "corpora. Convert it into a folder of its own, and give a dataset both folders."
                )


class _AppendLabeller(Labeller):
    """Keeps to the fields, types and classes of the records."""

    def __init__(self, append: Append, items: Collection[Labelled], derives: bool = True) -> None:
        super().__init__(append.hp, items, derive_soft_labels=derives)
        self._in_use: FieldsInUse = append.fields
        self.classes |= {name: field.classes for name, field in append.fields.schema.items() if field.classes}
        if SOFT_EMOTION in append.fields.schema:
            self.soft_labels_are_derived = append.soft_labels.are_derived

    def put_given(self, record: Record, item: Labelled) -> None:
        super().put_given(record, item)
        self._in_use.fit(record)

    def put(self, record: Record, item: Labelled | None, keep: Collection[str] = ()) -> None:
        super().put(record, item, keep)
        self._in_use.fit(record)
        self._in_use.complete(record)


def append_corpus(
    transaction: Transaction, survey: AppendSurvey, tokenizer: Tokenizer | None, max_rejected: float
) -> Summary:
    append, labeller = survey.append, survey.labeller
    survey.check_text(tokenizer)
    encoder = survey.text_encoder(tokenizer)
    append.begin(transaction)
    recipe = Recipe(append.hp, labeller, encoder)
    convert_shards(survey, recipe, survey.workers, append.target, append.add, append.summary, survey.stamps)
    survey.stamps.save()
    summary = append.commit(
        survey.rejections,
        max_rejected,
        survey.files,
        tokenizer,
        text_encoder=encoder and encoder.to_dict(),
        tokenizer_probes=append.manifest.tokenizer_probes or probe_tokenizer(encoder),
        soft_labels_are_derived=labeller.soft_labels_are_derived,
    )
    return summary.explain(survey, [utterance for utterance in survey.utterances if utterance.uid in append.written])


def dry_run_of_append(survey: AppendSurvey, tokenizer: Tokenizer | None, max_rejected: float) -> Summary:
    append = survey.append
    survey.check_text(tokenizer)
    survey.text_encoder(tokenizer)
    survey.rejections = append.earlier_rejections.others_among(survey.rejections)
    summary = Summary("", dry_run=True)
    if survey.utterances or survey.rejections:
        summary = dry_run_summary(survey, max_rejected)
    summary.replaced = sum(utterance.uid in survey.comparison.rows for utterance in survey.utterances)
    summary.added = len(survey.utterances) - summary.replaced
    if changed := append.soft_labels.changed:
        append.summary.notes.append(f"All records would be written again, to make room in {first_few(changed)}.")
    return dataclasses.replace(summary, path=append.store.url, known=append.summary.known, notes=append.summary.notes)


def is_converted(survey: AppendSurvey) -> bool:
    """Whether the records hold just this corpus, apart from what they have rejected."""
    append = survey.append
    lacking = append.earlier_rejections.others_among([utterance.rejected("") for utterance in survey.utterances])
    return not (lacking or survey.relabelled) and append.summary.known == len(append.store)
