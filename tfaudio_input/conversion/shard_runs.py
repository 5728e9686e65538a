"""Converts utterances into shards, on the workers that suit their size."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from tqdm import tqdm

from tfaudio_input.conversion.long_recordings import ShardPlan, divide
from tfaudio_input.conversion.shards import ShardResult, ShardTarget
from tfaudio_input.conversion.stamps import Stamps, files_stamp
from tfaudio_input.conversion.summary import Summary
from tfaudio_input.conversion.survey import Survey
from tfaudio_input.conversion.tasks import Hashes, Recipe, cut_into_shards
from tfaudio_input.conversion.workers import local_executor, results

# A smaller corpus is done before worker processes would have started.
MIN_BYTES_FOR_PROCESSES, MIN_UTTERANCES_FOR_PROCESSES = 1 << 25, 1000

T = TypeVar("T")


@dataclass(frozen=True)
class Workers:
    """The caller's executor, or else this machine's cores."""

    cores: int
    executor: Executor | None
    may_use_processes: bool = True

    @contextlib.contextmanager
    def run(self, tasks: Sequence[Callable[[], T]], utterances: int, audio_bytes: int) -> Iterator[Iterator[T]]:
        """The results of tasks that have so much to do among them, in order."""
        cores = max(min(self.cores, len(tasks)), 1)
        is_large = audio_bytes >= MIN_BYTES_FOR_PROCESSES or utterances >= MIN_UTTERANCES_FOR_PROCESSES
        local = local_executor(cores, processes=cores > 1 and is_large and self.may_use_processes)
        with contextlib.nullcontext(self.executor) if self.executor else local as pool, results(pool, tasks) as done:
            yield done


def progress_bar(total: int) -> tqdm:
    return tqdm(desc="Converting", total=total, unit=" utterances", disable=None, leave=False)


def convert_shards(
    survey: Survey,
    recipe: Recipe,
    workers: Workers,
    target: Callable[[int], ShardTarget],
    add: Callable[[ShardResult], None],
    summary: Summary,
    stamps: Stamps,
) -> list[str]:
    """Gives each shard to `add` and `summary`, and its rejections to `survey`.

    Returns the fingerprint of each shard of `cut_into_shards`, whether or not it was divided further.
    """
    cuts, audio_bytes = cut_into_shards(survey.utterances, recipe.hp.records_per_shard)
    if recipe.hp.records_per_shard:
        plans = [[ShardPlan(cut)] for cut in cuts]
    else:
        plans = [divide(cut, audio_bytes, workers.cores) for cut in cuts]

    # Shards that share a file are told its hash, so that they needn't each read all of it.
    divided = [number for number, own in enumerate(plans) if len(own) > 1]
    sources: dict[int, str] = {}
    hashes: dict[int, Hashes] = {}
    with workers.run([partial(recipe.fingerprint_and_hashes, cuts[number]) for number in divided], 0, 0) as found:
        for number, pair in zip(divided, found, strict=True):
            sources[number], hashes[number] = pair

    shards = [(number, plan) for number, own in enumerate(plans) for plan in own]
    tasks = [
        partial(_convert, plan, target(i), recipe, hashes.get(number, {})) for i, (number, plan) in enumerate(shards)
    ]
    total = len(survey.utterances)
    with progress_bar(total) as progress, workers.run(tasks, total, audio_bytes) as done:
        for (number, plan), (files, result) in zip(shards, done, strict=True):
            shard = plan.utterances
            add(result)
            summary.count(result)
            stamps.note_shard(shard, files, result)
            survey.rejections += (shard[position].rejected(reason) for position, reason in result.counts.rejections)
            sources.setdefault(number, result.source)
            progress.update(len(shard))
    return [sources[number] for number in range(len(cuts))]


def _convert(plan: ShardPlan, target: ShardTarget, recipe: Recipe, known: Hashes) -> tuple[list[int], ShardResult]:
    files = list(map(files_stamp, plan.utterances))
    return files, recipe.convert(plan.utterances, target, known, plan.threads)
