"""`convert`: a corpus to a records folder."""

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, cast

from tfaudio_input.conversion.append import Append, check_modes
from tfaudio_input.conversion.append_corpus import AppendSurvey, append_corpus, dry_run_of_append, is_converted
from tfaudio_input.conversion.executors import as_executor
from tfaudio_input.conversion.from_records import RecordsCorpus, check_other_folder, is_records
from tfaudio_input.conversion.own_corpus import OwnCorpus
from tfaudio_input.conversion.rejected_list import DEFAULT_MAX_REJECTED, check_max_rejected
from tfaudio_input.conversion.shard_runs import Workers, convert_shards
from tfaudio_input.conversion.stamps import Stamps
from tfaudio_input.conversion.summary import Summary, commit_records, dry_run_summary
from tfaudio_input.conversion.survey import Survey
from tfaudio_input.conversion.tasks import Recipe, cut_into_shards
from tfaudio_input.conversion.transaction import Transaction, existing_manifest, open_transaction
from tfaudio_input.conversion.workers import worker_count
from tfaudio_input.corpus import Corpus, Utterance, read_corpus
from tfaudio_input.corpus.reading import column_names
from tfaudio_input.errors import RecordsError, SettingsError
from tfaudio_input.records.columns import Where
from tfaudio_input.records.manifest import Manifest
from tfaudio_input.records.records import Records
from tfaudio_input.records.storage import LocalStorage, Location, open_storage
from tfaudio_input.records.subset import warn_of_unused_subset
from tfaudio_input.records.token_ids import probe_tokenizer
from tfaudio_input.settings import HParams
from tfaudio_input.settings.manifest_file import fingerprint
from tfaudio_input.settings.stored import STORED_GROUPS
from tfaudio_input.text import Tokenizer

_OVERWRITE = "Pass --overwrite (overwrite=True) to replace them, or choose another folder."


def convert(
    corpus: Location | Iterable[Utterance | Mapping[str, Any]],
    out: Location | None = None,
    hp: HParams | None = None,
    *,
    format: str | None = None,
    encoding: str | None = None,
    columns: str | Sequence[str] | None = None,
    pattern: str | None = None,
    speaker: str | None = None,
    alignments: Location | None = None,
    where: Where | None = None,
    dry_run: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    max_rejected: float = DEFAULT_MAX_REJECTED,
    overwrite: bool = False,
    append: bool = False,
    replace: bool = False,
    tokenizer: Tokenizer | None = None,
) -> Summary:
    """Converts a corpus into a records folder, which the datasets read.

    It decodes and resamples the audio, computes the features that `hp.store` names, and encodes the text. A bad row or
    file is listed in the folder's rejected.tsv, and the others go on. Run again after a fault, it keeps the shards that
    were finished. Run again on finished records, it only checks that they are of this corpus.

    Args:
        corpus: A corpus's folder, table or archive, a Hugging Face dataset, your own `Utterance`s (or dicts of their
            attributes), or a records folder.
        out: The records folder: a path or an fsspec URL. A dry run needs none.
        hp: The settings. By default, those of the records that are read or added to, or else the `emotion_tts` preset.
        format: The corpus's layout, where it can't be recognised.
        encoding: The encoding of its text files, where it can't be recognised.
        columns: A name for each column of a list or table, as in "audio,speaker,_,text", where `_` leaves one out. Or
            pairs for only some, as in "text=normalized,speaker=reader".
        pattern: Takes labels from the audio's paths, as in `"{split}/*/{speaker}/*.wav"`.
        speaker: The speaker of a corpus that has none.
        alignments: A folder of the Montreal Forced Aligner's TextGrids, named by uid. `inputs` then holds phones, and
            `durations` their frames.
        where: With records as the corpus, chooses those to copy, as for a dataset. So do the subset settings in `hp`.
        dry_run: Only say what was understood. No audio is decoded, and nothing is written.
        workers: How many cores to use. By default, all.
        executor: Runs the shard tasks instead of this machine's cores. Its workers must see `corpus` and `out`.
        max_rejected: The share of bad rows and files above which the conversion fails.
        overwrite: Replace finished records. They stay whole until the new ones are.
        append: Add the utterances that finished records lack. One whose text or audio has changed is refused.
        replace: With `append`, replace those records instead, and let soft labels take new classes.
        tokenizer: Your own function from text to tokens or ids.

    Returns:
        A summary, which `print` shows in a few lines. It has the folder's totals, as `records`, `hours`, `bytes` and
        `shards`; the number of inputs that were `rejected`; and the `format` that was recognised. `splits`, `speakers`
        and `classes` count records by name, `skipped` by reason, and `unknown_symbols` counts the characters that were
        dropped. After an append it has `added` and `replaced`. `unchanged` says that there was nothing to do.

    Raises:
        CorpusError: The corpus can't be read, or more than `max_rejected` of it is bad.
        RecordsError: `out` holds other records, or can't be written.
        SettingsError: The arguments contradict each other.

    Example:
        >>> from tfaudio_input import HParams, convert
        >>> print(convert("EmoDB", dry_run=True))
        Dry run: found 48 utterances. No audio was decoded, and nothing was written.
          Layout: emodb
          ...
        >>> summary = convert("EmoDB", "speech", HParams.load("emotion"))
        >>> summary.records, summary.rejected, summary.classes["angry"]
        (48, 0, 12)
        >>> convert("speech", "angry_speech", where={"emotion": "angry"}).records
        12
    """
    check_max_rejected(max_rejected)
    check_modes(append=append, replace=replace, overwrite=overwrite)
    if isinstance(corpus, Records):
        raise SettingsError("Give the path of the records, and choose among them with where=. Or use write_records.")
    if out is None and (append or not dry_run):
        raise SettingsError("Give `out`, the records folder" + ("." if append else ", or pass dry_run=True."))
    executor = None if executor is None or dry_run else as_executor(executor)
    pool = Workers(worker_count(workers), executor, out is None or open_storage(out).is_shared)
    options: dict[str, Any] = {"encoding": encoding, "columns": columns, "pattern": pattern, "speaker": speaker}
    if is_records(corpus, out, format):
        _check_options_for_records({**options, "alignments": alignments, "append": append or None})
        source = RecordsCorpus(cast(Location, corpus), hp, where, tokenizer)
        return _from_records(source, None if dry_run else out, pool, max_rejected, overwrite)
    if where is not None:
        raise SettingsError("`where` chooses among records. Convert the corpus first, or give it to the dataset.")
    existing = existing_manifest(out) if append and out is not None else None
    hp = hp or (existing.hp if existing else HParams())
    warn_of_unused_subset(hp)
    scratch = _scratch_for_workers(out) if executor and out is not None else None
    with _opened(corpus, scratch, format=format, **options) as items:
        if out is not None and dry_run and existing and existing.finished:
            appended = AppendSurvey(items, Append(out, hp, replace), pool, alignments)
            appended.check_changes()
            return dry_run_of_append(appended, tokenizer, max_rejected)
        if out is None or dry_run:
            survey = Survey(items, hp, alignments)
            survey.check_text(tokenizer)
            survey.text_encoder(tokenizer)
            return dry_run_summary(survey, max_rejected)
        with open_transaction(out) as transaction:
            if not transaction.finished or overwrite:
                return _write(transaction, Survey(items, hp, alignments), hp, tokenizer, pool, max_rejected)
            if append:
                appended = AppendSurvey(items, Append(out, hp, replace), pool, alignments)
                appended.check_changes()
                return append_corpus(transaction, appended, tokenizer, max_rejected)
            _check_same_settings(transaction.storage.url, transaction.finished, hp)
            return _confirm(transaction, transaction.finished, items, hp, alignments, tokenizer, pool)


def _check_options_for_records(options: Mapping[str, Any]) -> None:
    remedies = {
        "alignments": "Add them to the copy with `tfaudio add-fields`.",
        "speaker": "Add it to the copy with `tfaudio add-fields`.",
        "append": "Pass --overwrite to copy them again, or use write_records(Records(corpus), out, append=True).",
    }
    for name, value in options.items():
        if value is not None:
            raise SettingsError(f"--{name} is not for records as the corpus. {remedies.get(name, 'Leave it out.')}")


def _from_records(
    corpus: RecordsCorpus, out: Location | None, workers: Workers, max_rejected: float, overwrite: bool
) -> Summary:
    if out is None:
        return corpus.dry_run()
    check_other_folder(corpus.store.url, out)
    with open_transaction(out) as transaction:
        return corpus.write(transaction, workers, max_rejected, overwrite)


def _write(
    transaction: Transaction, survey: Survey, hp: HParams, tokenizer: Tokenizer | None, workers: Workers, limit: float
) -> Summary:
    survey.check_text(tokenizer)
    recipe = Recipe(hp, survey.labeller, survey.text_encoder(tokenizer))
    summary, stamps = Summary(transaction.storage.url), Stamps(transaction.storage, is_fresh=True)
    transaction.begin(
        **hp.for_manifest(),
        corpus=survey.corpus_name,
        text_encoder=recipe.encoder and recipe.encoder.to_dict(),
        soft_labels_are_derived=recipe.labeller.soft_labels_are_derived,
    )
    sources = convert_shards(survey, recipe, workers, transaction.target, transaction.add, summary, stamps)
    transaction.begin(tokenizer_probes=probe_tokenizer(recipe.encoder))
    stamps.save()
    return commit_records(transaction, summary, survey.rejections, limit, source=fingerprint(sources)).explain(survey)


def _confirm(
    transaction: Transaction,
    finished: Manifest,
    items: Corpus | OwnCorpus,
    hp: HParams,
    alignments: Location | None,
    tokenizer: Tokenizer | None,
    workers: Workers,
) -> Summary:
    """Only checks that the finished records were made from this corpus."""
    url = transaction.storage.url
    summary = Summary(url, unchanged=True)
    survey = None
    if alignments is not None and not finished.holds_phones:
        remedy = "Add them with `tfaudio add-fields --alignments`."
        raise RecordsError(f"{url} was converted without alignments. {remedy} {_OVERWRITE}")
    if any(shard.append for shard in finished.shards):
        is_same = is_converted(AppendSurvey(items, Append(url, hp), workers, alignments))
    else:
        survey = Survey(items, hp, alignments)
        recipe = Recipe(hp, survey.labeller, survey.text_encoder(tokenizer))
        shards, audio_bytes = cut_into_shards(survey.utterances, hp.records_per_shard)
        tasks = [partial(recipe.fingerprint, shard) for shard in shards]
        with workers.run(tasks, len(survey.utterances), audio_bytes) as sources:
            is_same = finished.source == fingerprint(list(sources))
    if not is_same and alignments is None and finished.holds_phones:
        raise RecordsError(f"{url} holds alignments. Give the same --alignments. {_OVERWRITE}")
    if not is_same:
        raise RecordsError(
            f"{url} holds records of another corpus, or its audio, text or labels changed. "
            f"Pass --append (append=True) to add what they lack. {_OVERWRITE}"
        )
    transaction.remove_leftovers()
    return summary.measure().explain(survey) if survey else summary.measure()


def _opened(
    corpus: Any, scratch: str | None, *, columns: Any, speaker: str | None, **options: Any
) -> Corpus | OwnCorpus:
    if isinstance(corpus, str | os.PathLike):
        return read_corpus(corpus, columns=columns, speaker=speaker, scratch=scratch, **options)
    for name, value in options.items():
        if value is not None:
            raise SettingsError(f"{name}={value!r} is for a corpus on disk. Leave it out for your own utterances.")
    return OwnCorpus(corpus, column_names(columns), speaker, scratch)


def _scratch_for_workers(out: Location) -> str | None:
    """Other machines can't see this one's temporary folder, but they must see `out`."""
    storage = open_storage(out)
    return storage.url if isinstance(storage, LocalStorage) else None


def _check_same_settings(url: str, finished: Manifest, hp: HParams) -> None:
    theirs = finished.hp.to_dict()
    remedies = f"Pass --append (append=True) and no settings to add to them. {_OVERWRITE}"
    for name, value in hp.to_dict(*STORED_GROUPS).items():
        if theirs[name] != value:
            raise RecordsError(f"{url} holds records made with {name}={theirs[name]}, not {value}. {remedies}")
