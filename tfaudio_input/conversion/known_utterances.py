"""Sorts a corpus's utterances into those that finished records lack, hold as they are, and hold otherwise."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import xxhash

from tfaudio_input.conversion.append import Append
from tfaudio_input.conversion.audio_extractor import AudioExtractor
from tfaudio_input.conversion.changed_alignments import changed_alignments
from tfaudio_input.conversion.shard_runs import Workers
from tfaudio_input.conversion.stamps import MISSING, UNKNOWN, Stamps, content_stamp, files_stamp
from tfaudio_input.conversion.tasks import cut_into_shards, hashed_audio, recording_hash
from tfaudio_input.corpus import Utterance
from tfaudio_input.errors import BadInputError
from tfaudio_input.settings import HParams


@dataclass
class Comparison:
    """By uid."""

    rows: dict[str, int] = field(default_factory=dict)  # Of all that the records hold.
    changes: dict[str, str] = field(default_factory=dict)  # "text", "audio", "text and audio" or "alignment".
    without_audio: list[str] = field(default_factory=list)  # Known, but their files are gone.


def compare(utterances: Sequence[Utterance], append: Append, stamps: Stamps, workers: Workers) -> Comparison:
    """Looks at each known file's size and time; if they differ, at its bytes; and if those do, at its samples."""
    store = append.store
    found = append.find([utterance.uid for utterance in utterances])
    known = [utterance for utterance, row in zip(utterances, found.tolist(), strict=True) if row >= 0]
    rows = found[found >= 0]
    comparison = Comparison({utterance.uid: row for utterance, row in zip(known, rows.tolist(), strict=True)})

    uid_hashes, audio_hashes = store.column("uid_hash")[rows], store.column("audio_hash")[rows]
    earlier = stamps.of(uid_hashes, audio_hashes)
    files = np.array(list(map(files_stamp, known)), np.uint64)
    comparison.without_audio = [known[position].uid for position in np.flatnonzero(files == MISSING)]
    is_doubtful = (files != MISSING) & ((files != earlier["files"]) | (files == UNKNOWN))
    doubtful = {known[position].uid: position for position in np.flatnonzero(is_doubtful).tolist()}

    groups, audio_bytes = cut_into_shards([known[position] for position in doubtful.values()], None)
    positions = [[doubtful[utterance.uid] for utterance in group] for group in groups]
    tasks = [
        partial(_content_stamps, append.hp, group, audio_hashes[own].tolist(), earlier["content"][own].tolist())
        for group, own in zip(groups, positions, strict=True)
    ]
    with workers.run(tasks, len(doubtful), audio_bytes) as done:
        for own, contents in zip(positions, done, strict=True):
            for position, content in zip(own, contents, strict=True):
                if content is None:
                    comparison.changes[known[position].uid] = "audio"
                else:
                    stamps.note(uid_hashes.item(position), audio_hashes.item(position), files.item(position), content)

    texts = store.places("text").hashes[rows].tolist() if "text" in store.schema else [0] * len(rows)
    for utterance, stored in zip(known, texts, strict=True):
        if utterance.text and xxhash.xxh3_64_intdigest(str(utterance.text).encode(errors="replace")) != stored:
            comparison.changes[utterance.uid] = "text and audio" if utterance.uid in comparison.changes else "text"
    for uid in changed_alignments(store, known, comparison.rows):
        comparison.changes.setdefault(uid, "alignment")
    return comparison


def _content_stamps(
    hp: HParams, utterances: Sequence[Utterance], audio_hashes: Sequence[int], earlier: Sequence[int]
) -> list[int | None]:
    """The stamp of each utterance's bytes, or None where they no longer give its audio hash."""
    plain = hp.replace(store=["waveform"], trim_db=None, loudness_lufs=None, peak=1.0)  # The hash is of the source.
    stamps: list[int | None] = []
    with hashed_audio(utterances) as (hashes, parts), AudioExtractor(plain, parts) as extractor:
        for utterance, audio_hash, before in zip(utterances, audio_hashes, earlier, strict=True):
            stamp = content_stamp(utterance, recording_hash(utterance, hashes))
            is_same = stamp == before != UNKNOWN
            if not is_same:
                with contextlib.suppress(BadInputError):
                    is_same = extractor.extract(utterance).audio_hash == audio_hash
            stamps.append(stamp if is_same else None)
    return stamps
