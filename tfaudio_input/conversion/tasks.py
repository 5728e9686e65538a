"""Cuts a corpus into shard tasks. The cut depends on the corpus alone, so the bytes don't depend on the workers."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import xxhash

from tfaudio_input.conversion.alignments import AlignedUtterance, put_alignment
from tfaudio_input.conversion.audio_extractor import AudioExtractor
from tfaudio_input.conversion.labels import Labeller
from tfaudio_input.conversion.record import Record
from tfaudio_input.conversion.segment_extractor import SegmentExtractor
from tfaudio_input.conversion.shards import ShardResult, ShardTarget, ShardWriter, write_shard
from tfaudio_input.corpus import Utterance
from tfaudio_input.corpus.containers.part_reader import PartReader
from tfaudio_input.corpus.containers.parts import CompressedPart, Part, Track, whole_file
from tfaudio_input.errors import BadInputError
from tfaudio_input.features.framing import frame_counts
from tfaudio_input.records.schema import INPUTS
from tfaudio_input.settings import HParams
from tfaudio_input.settings.manifest_file import fingerprint
from tfaudio_input.settings.stored import stored_settings
from tfaudio_input.text import TextEncoder

# Shards are many enough to keep 64 cores busy, and few enough for a reader to keep open. Sizes count source audio.
TARGET_SHARDS = 200
MIN_SHARD_BYTES, MAX_SHARD_BYTES = 1 << 22, 1 << 26
MAX_SHARDS_PER_GROUP = 4

Hashes = Mapping[str | Path | Part, int]  # Of each audio file's bytes.


@dataclass(frozen=True)
class Recipe:
    """All that turns an utterance into a record."""

    hp: HParams
    labeller: Labeller
    encoder: TextEncoder | None

    def convert(self, utterances: Sequence[Utterance], target: ShardTarget, known: Hashes, threads: int) -> ShardResult:
        """Writes one shard, without hashing the `known` files again. `threads` share one recording's segments."""
        with hashed_audio(utterances, known) as (hashes, parts):
            source = self._fingerprint(utterances, hashes)
            if threads > 1:
                # A damaged file loses all its segments, so after a fault in decoding one thread begins again.
                fill = partial(self._fill_in_threads, utterances, hashes, parts, threads)
                with contextlib.suppress(BadInputError):
                    return write_shard(target, source, fill)
            with AudioExtractor(self.hp, parts) as extractor:
                return write_shard(target, source, partial(self._fill, utterances, hashes, extractor))

    def fingerprint(self, utterances: Sequence[Utterance]) -> str:
        """A hash of all that the shard's bytes depend on: contents count, paths and times don't."""
        return self.fingerprint_and_hashes(utterances)[0]

    def fingerprint_and_hashes(self, utterances: Sequence[Utterance]) -> tuple[str, Hashes]:
        with hashed_audio(utterances) as (hashes, _):
            return self._fingerprint(utterances, hashes), hashes

    def _fingerprint(self, utterances: Sequence[Utterance], hashes: Hashes) -> str:
        labeller, symbols = self.labeller, self.encoder and self.encoder.to_dict()
        shared = [stored_settings(self.hp), symbols, repr(labeller.schema), sorted(labeller.masked)]
        digest = xxhash.xxh3_64(fingerprint(shared).encode())
        for u in utterances:
            files = [(hashes[f.file], f.stream) if isinstance(f, Track) else hashes[f] for f in u.audio_files]
            audio = files, list(u.stems or ()), u.start, u.end, u.channel
            labels = Record(self.hp)
            labeller.put_given(labels, u)
            if isinstance(u, AlignedUtterance):
                digest.update(u.alignment.fingerprint().encode())
            digest.update(repr((u.uid, u.text, self._own_tokens(u), audio, labels.fingerprint())).encode())
        return digest.hexdigest()

    def _own_tokens(self, utterance: Utterance) -> list[int] | None:
        """Code can't be hashed, so what a user's tokenizer gives stands in for it."""
        if self.encoder and self.encoder.needs_tokenizer and utterance.text is not None:
            with contextlib.suppress(BadInputError):
                return self.encoder.encode(utterance.text).tolist()
        return None

    def _fill_in_threads(
        self, segments: Sequence[Utterance], hashes: Hashes, parts: PartReader, threads: int, writer: ShardWriter
    ) -> None:
        with SegmentExtractor(self.hp, parts, segments, threads) as extractor:
            self._fill(segments, hashes, extractor, writer)
            extractor.check_rest()

    def _fill(
        self, utterances: Sequence[Utterance], hashes: Hashes, extractor: AudioExtractor, writer: ShardWriter
    ) -> None:
        for position, utterance in enumerate(utterances):
            try:
                self._add(utterance, recording_hash(utterance, hashes), extractor, writer)
            except BadInputError as error:
                writer.counts.reject(position, str(error))

    def _add(self, utterance: Utterance, recording: int, extractor: AudioExtractor, writer: ShardWriter) -> None:
        record = Record(self.hp)
        record.put("uid", utterance.uid)
        self.labeller.put(record, utterance)
        unknown: Mapping[str, int] = {}
        if utterance.text is not None:
            record.put("text", utterance.text)
        if self.encoder and utterance.text is not None and not self.encoder.phones:
            ids, unknown = self.encoder.encode_counting(utterance.text)
            record.put(INPUTS, ids)
        audio = extractor.extract(utterance)
        for name, values in audio.fields.items():
            record.put(name, values)
        if self.encoder and isinstance(utterance, AlignedUtterance):
            seconds = (audio.end_ms - audio.start_ms) / 1000
            utterance.alignment.check_length(seconds, extractor.recording_seconds(utterance))
            frames = frame_counts(self.hp, audio.num_samples)
            put_alignment(record, utterance.alignment, self.encoder, frames, audio.trim_start)
        record.notes |= {
            "audio_hash": audio.audio_hash,
            "recording": recording,
            "start_ms": audio.start_ms,
            "end_ms": audio.end_ms,
            "num_samples": audio.num_samples,
            "peak": round(float(audio.peak), 7),
            "clipped_share": round(float(audio.clipped_share), 7),
        }
        if self.hp.trim_db is not None:  # Alignments that are added later count from before the cut.
            record.notes["trim_start"] = audio.trim_start
        writer.add(record)
        writer.counts.count_unknown(unknown)


def cut_into_shards(
    utterances: Sequence[Utterance], records_per_shard: int | None
) -> tuple[list[list[Utterance]], int]:
    """The utterances of each shard, and the bytes of all their audio files.

    The segments of one recording stay together, so that it is read once. `long_recordings.divide` may part them.
    """
    recordings: dict[tuple, list[Utterance]] = {}
    for utterance in utterances:
        files = (file if isinstance(file, Part) else os.fspath(file) for file in _files_of(utterance))
        recordings.setdefault(tuple(files), []).append(utterance)
    sizes = [sum(map(_size, files)) for files in recordings]
    total = sum(sizes)
    if records_per_shard:
        ordered = [utterance for segments in recordings.values() for utterance in segments]
        return [ordered[i : i + records_per_shard] for i in range(0, len(ordered), records_per_shard)], total
    return list(filled_shards(zip(recordings.values(), sizes, strict=True), bytes_per_shard(total))), total


def bytes_per_shard(corpus_bytes: int) -> int:
    """Of source audio. It is a power of two, so that a small change to the corpus doesn't move every cut."""
    return min(max(1 << (corpus_bytes // TARGET_SHARDS).bit_length(), MIN_SHARD_BYTES), MAX_SHARD_BYTES)


def filled_shards(recordings: Iterator[tuple[list[Utterance], int]], limit: int) -> Iterator[list[Utterance]]:
    """Joins groups of utterances, each given with its bytes, until they hold `limit`."""
    shard: list[Utterance] = []
    held = 0
    for segments, size in recordings:
        if shard and held >= max(limit, _bytes_before_a_cut(shard[-1], segments[0])):
            yield shard
            shard, held = [], 0
        shard += segments
        held += size
    if shard:
        yield shard


def _bytes_before_a_cut(last: Utterance, following: Utterance) -> int:
    """Each task unpacks a compressed group from its start, so a group is cut only if it is large, and seldom."""
    before, after = last.audio_files[0], following.audio_files[0]
    if not (isinstance(before, CompressedPart) and isinstance(after, CompressedPart)):
        return 0
    if (before.file, before.group) != (after.file, after.group):
        return 0
    return max(before.group_size // MAX_SHARDS_PER_GROUP, MAX_SHARD_BYTES // 2)


def _files_of(utterance: Utterance) -> list[str | Path | Part]:
    return list(dict.fromkeys(map(whole_file, utterance.audio_files)))


def source_bytes(utterance: Utterance) -> int:
    """Of the whole files that it lies in."""
    return sum(map(_size, _files_of(utterance)))


def _size(file: str | Path | Part) -> int:
    if isinstance(file, Part):
        return file.size
    try:
        return os.stat(file).st_size  # noqa: PTH116 (a Path per file costs more than the call)
    except (OSError, ValueError):  # Reading it will name the cause.
        return 0


def recording_hash(utterance: Utterance, hashes: Hashes) -> int:
    """The same for every segment and channel of one file, or of one set of stems. Zero stands for unknown."""
    files = sorted(hashes[file] for file in _files_of(utterance))
    return (files[0] if len(files) == 1 else xxhash.xxh3_64_intdigest(repr(files).encode())) or 1


@contextlib.contextmanager
def hashed_audio(utterances: Sequence[Utterance], known: Hashes | None = None) -> Iterator[tuple[Hashes, PartReader]]:
    known = known or {}
    files = dict.fromkeys(file for utterance in utterances for file in _files_of(utterance))
    with PartReader(file for file in files if isinstance(file, Part)) as parts:
        yield {file: known[file] if file in known else _content_hash(file, parts) for file in files}, parts


def _content_hash(file: str | Path | Part, parts: PartReader) -> int:
    """Of no bytes at all, for audio that can't be opened. Decoding it will name the cause."""
    digest = xxhash.xxh3_64()
    if isinstance(file, Part):  # A failing disk must show here: to libsndfile it would look like a short file.
        with contextlib.suppress(BadInputError):
            _add_bytes(digest, parts.open(file)[0])
    else:
        with contextlib.suppress(OSError, ValueError):
            if (path := Path(file)).is_file():
                _add_bytes(digest, path.open("rb", buffering=0))
    return digest.intdigest()


def _add_bytes(digest: xxhash.xxh3_64, stream: BinaryIO) -> None:
    with stream:
        while data := stream.read(1 << 16):
            digest.update(data)
