"""Spreads the segments of a long recording over many cores."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from tfaudio_input.audio.recording import seconds_if_seekable
from tfaudio_input.conversion.tasks import bytes_per_shard, filled_shards, source_bytes
from tfaudio_input.corpus import Utterance

# Recordings with a smaller share of the corpus are many enough to keep 64 cores busy, and are best read only once.
MIN_SHARE = 1 / 64
MAX_THREADS = 16  # More would only hold memory while they wait for the decoder or for the GIL.


@dataclass(frozen=True)
class ShardPlan:
    """A shard's utterances. With more threads than one, they are the segments of one recording."""

    utterances: list[Utterance]
    threads: int = 1


def divide(utterances: Sequence[Utterance], corpus_bytes: int, cores: int) -> list[ShardPlan]:
    """One shard of `cut_into_shards` as several, if it holds a long recording. `cores` decides only the threads.

    A file with exact seeks is cut into shards of the usual size. Any other must be decoded from its start, so it gets
    one shard, and its share of the cores as threads.
    """
    limit = bytes_per_shard(corpus_bytes)
    plans: list[ShardPlan] = []
    others: list[Utterance] = []
    for _, run in groupby(utterances, attrgetter("audio_files")):
        segments = list(run)
        if len(segments) == 1 or (size := source_bytes(segments[0])) <= max(limit, MIN_SHARE * corpus_bytes):
            others += segments
            continue
        plans.append(ShardPlan(others))
        others = []
        if seconds := min(map(seconds_if_seekable, segments[0].audio_files)):
            plans += map(ShardPlan, filled_shards(_with_sizes(segments, size, seconds), limit))
        else:
            plans.append(ShardPlan(segments, threads=min(math.ceil(cores * size / corpus_bytes), MAX_THREADS)))
    return [plan for plan in [*plans, ShardPlan(others)] if plan.utterances]


def _with_sizes(segments: list[Utterance], size: int, seconds: float) -> Iterator[tuple[list[Utterance], int]]:
    """Each segment with its share of the recording's bytes. One that will be rejected for its times has none."""
    for segment in segments:
        end = seconds if segment.end is None else min(segment.end, seconds)
        yield [segment], round(size * (end - segment.start) / seconds) if 0 <= segment.start < end else 0
