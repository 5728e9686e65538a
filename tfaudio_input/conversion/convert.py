"""`convert`: a corpus to a records folder."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

from tqdm import tqdm

from tfaudio_input.conversion.executors import as_executor
from tfaudio_input.conversion.own_corpus import OwnCorpus
from tfaudio_input.conversion.summary import (
    DEFAULT_MAX_REJECTED,
    Summary,
    check_max_rejected,
    conclude,
    dry_run_summary,
)
from tfaudio_input.conversion.survey import Survey
from tfaudio_input.conversion.tasks import Recipe, cut_into_shards
from tfaudio_input.conversion.transaction import Transaction, transaction
from tfaudio_input.conversion.workers import local_executor, results, worker_count
from tfaudio_input.corpus import Corpus, Utterance, read_corpus
from tfaudio_input.corpus.reading import column_names
from tfaudio_input.errors import RecordsError, SettingsError
from tfaudio_input.records.manifest import Manifest
from tfaudio_input.records.storage import LocalStorage, Location, open_storage
from tfaudio_input.records.token_ids import probe_tokenizer
from tfaudio_input.settings import HParams
from tfaudio_input.settings.manifest_file import fingerprint
from tfaudio_input.settings.stored import STORED_GROUPS
from tfaudio_input.text import Tokenizer

# A smaller corpus is done before worker processes would have started.
MIN_BYTES_FOR_PROCESSES, MIN_UTTERANCES_FOR_PROCESSES = 1 << 25, 1000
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
    dry_run: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    max_rejected: float = DEFAULT_MAX_REJECTED,
    overwrite: bool = False,
    tokenizer: Tokenizer | None = None,
) -> Summary:
    """Converts a corpus into a records folder. Run again after a fault, it keeps the shards that were finished.

    Args:
        corpus: A corpus's folder, table or archive, a Hugging Face dataset, or your own `Utterance`s (or dicts of
            their attributes).
        out: The records folder: a path or an fsspec URL. A dry run needs none.
        hp: The settings. By default, the `emotion_tts` preset.
        format: The corpus's layout, where it can't be recognised.
        encoding: The encoding of its text files, where it can't be recognised.
        columns: A name for each column of a list or table, as in "audio,speaker,_,text", where `_` leaves one out.
            Or pairs for only some, as in "text=normalized,speaker=reader".
        pattern: Takes labels from the audio's paths, as in "{split}/*/{speaker}/*.wav".
        speaker: The speaker of a corpus that has none.
        dry_run: Only say what was understood. No audio is decoded, and nothing is written.
        workers: How many cores to use. By default, all.
        executor: Runs the shard tasks instead of this machine's cores. Its workers must see `corpus` and `out`.
        max_rejected: The share of bad rows and files above which the conversion fails.
        overwrite: Replace finished records. They stay whole until the new ones are.
        tokenizer: Your own function from text to tokens or ids.

    Returns:
        What was understood and written. Print it.

    Example:
        print(convert("recordings", pattern="{speaker}/*.wav", dry_run=True))
        convert("recordings", "records", HParams.load("ge2e"), pattern="{speaker}/*.wav")
    """
    hp = hp or HParams()
    check_max_rejected(max_rejected)
    cores = worker_count(workers)
    executor = None if executor is None else as_executor(executor)
    if out is None and not dry_run:
        raise SettingsError("Give `out`, the records folder, or pass dry_run=True.")
    scratch = _scratch_for_workers(out) if executor and out is not None and not dry_run else None
    with _opened(
        corpus, scratch, format=format, encoding=encoding, columns=columns, pattern=pattern, speaker=speaker
    ) as items:
        if out is None or dry_run:
            survey = Survey(items, hp)
            survey.check_text(tokenizer)
            survey.text_encoder(tokenizer)
            return dry_run_summary(survey, max_rejected)
        with transaction(out) as change:
            kept = None if overwrite else change.finished
            if kept:
                _check_same_settings(change.storage.url, kept, hp)
            survey = Survey(items, hp)
            if not kept:
                survey.check_text(tokenizer)
            recipe = Recipe(hp, survey.labeller, survey.text_encoder(tokenizer))
            return _write(change, kept, survey, recipe, cores, executor, max_rejected).explain(survey)


def _write(
    change: Transaction,
    kept: Manifest | None,
    survey: Survey,
    recipe: Recipe,
    cores: int,
    executor: Executor | None,
    max_rejected: float,
) -> Summary:
    """Writes the records, or only checks that the `kept` ones were made from this corpus."""
    shards, audio_bytes = cut_into_shards(survey.utterances, recipe.hp.records_per_shard)
    summary = Summary(change.storage.url)
    cores = max(min(cores, len(shards)), 1)
    is_large = audio_bytes >= MIN_BYTES_FOR_PROCESSES or len(survey.utterances) >= MIN_UTTERANCES_FOR_PROCESSES
    local = local_executor(cores, processes=cores > 1 and is_large and change.storage.is_shared)
    with contextlib.nullcontext(executor) if executor else local as pool:
        if kept:
            with results(pool, (partial(recipe.fingerprint, shard) for shard in shards)) as sources:
                _check_same_corpus(change.storage.url, kept, fingerprint(list(sources)))
            change.sweep()
            return dataclasses.replace(summary, unchanged=True).measure()
        source = _convert_shards(change, recipe, shards, pool, summary, survey)
    return conclude(change, summary, survey.rejections, max_rejected, source)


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


def _convert_shards(
    change: Transaction,
    recipe: Recipe,
    shards: list[list[Utterance]],
    pool: Executor,
    summary: Summary,
    survey: Survey,
) -> str:
    """Adds each shard to `change`, `summary` and the survey's rejections, and returns the corpus's fingerprint."""
    change.begin(
        **recipe.hp.for_manifest(),
        corpus=survey.corpus_name,
        text_encoder=recipe.encoder and recipe.encoder.to_dict(),
        soft_labels_are_derived=recipe.labeller.soft_labels_are_derived,
    )
    tasks = (partial(recipe.convert, shard, change.target(number)) for number, shard in enumerate(shards))
    sources = []
    progress = tqdm(desc="Converting", total=sum(map(len, shards)), unit=" utterances", disable=None, leave=False)
    with progress, results(pool, tasks) as done:
        for shard, result in zip(shards, done, strict=True):
            change.add(result)
            summary.count(result)
            survey.rejections += (shard[position].rejected(reason) for position, reason in result.tally.rejections)
            sources.append(result.source)
            progress.update(len(shard))
    change.begin(tokenizer_probes=probe_tokenizer(recipe.encoder))
    return fingerprint(sources)


def _check_same_settings(url: str, finished: Manifest, hp: HParams) -> None:
    theirs = finished.hp.to_dict()
    for name, value in hp.to_dict(*STORED_GROUPS).items():
        if theirs[name] != value:
            raise RecordsError(f"{url} holds records made with {name}={theirs[name]}, not {value}. {_OVERWRITE}")


def _check_same_corpus(url: str, finished: Manifest, source: str) -> None:
    if finished.source != source:
        raise RecordsError(f"{url} holds records of another corpus, or its audio, text or labels changed. {_OVERWRITE}")
