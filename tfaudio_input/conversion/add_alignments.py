"""Gives finished records the phones and durations of their TextGrids."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from tfaudio_input.conversion.addition import Addition, listed
from tfaudio_input.conversion.alignments import Aligned, put_alignment
from tfaudio_input.conversion.record import Record
from tfaudio_input.conversion.rewrite import Rewrite
from tfaudio_input.corpus import Rejection, Utterance
from tfaudio_input.corpus.textgrids import Alignment
from tfaudio_input.errors import BadInputError, CorpusError, RecordsError
from tfaudio_input.features.framing import frame_counts
from tfaudio_input.records.schema import DURATIONS, INPUTS, PER_FRAME, SPECTROGRAMS, WAVEFORM
from tfaudio_input.records.storage import Location
from tfaudio_input.settings import HParams
from tfaudio_input.settings.manifest_file import fingerprint
from tfaudio_input.text import TextEncoder
from tfaudio_input.text.symbols import LEARNT

_REPLACED = (INPUTS, "input_lengths", DURATIONS)
_ROUNDING_SECONDS = 0.001  # Of a TextGrid's end.


@dataclasses.dataclass(frozen=True)
class _Fit:
    """An alignment that suits its record. If it `precedes_trimming`, its times count from before the cut."""

    alignment: Alignment
    frames: int
    precedes_trimming: bool

    def put(self, record: Record, encoder: TextEncoder) -> None:
        trim_start = record.notes.get("trim_start") if self.precedes_trimming else 0
        if trim_start is None:
            raise BadInputError(
                f"It was trimmed (trim_db={record.hp.trim_db:g}), and doesn't say how much was cut from its start, so "
                "its durations would be shifted. Convert the corpus again with --alignments."
            )
        for name in _REPLACED:
            record.drop(name)
        put_alignment(record, self.alignment, encoder, self.frames, trim_start)


def add_alignments(
    rewrite: Rewrite, folder: Location, *, overwrite: bool, max_rejected: float, workers: int
) -> Addition:
    """Replaces `inputs` by phones. A record without a usable TextGrid keeps the phones it had, or has no `inputs`."""
    store, manifest = rewrite.store, rewrite.manifest
    known = TextEncoder.from_dict(manifest.text_encoder or {}) if manifest.holds_phones else None
    uids = store.uids()
    speakers = np.array([*store.categories["speaker"], None])[store.column("speaker")]
    utterances = [Utterance(uid=uid, speaker=speaker) for uid, speaker in zip(uids, speakers, strict=True)]
    # The records' other text settings were for their text.
    aligned = Aligned(utterances, folder, HParams(symbols=LEARNT) if rewrite.hp.symbols == LEARNT else HParams())
    encoder = aligned.encoder(known=known)
    fits, of_other_length = _fits(rewrite, {u.uid: u.alignment for u in aligned.utterances})
    rejections = aligned.rejections + of_other_length

    left_out = len(uids) - len(fits)
    if known:
        left_out = sum(uid not in fits for uid in store.uids(np.flatnonzero(~store.has(DURATIONS))))
    if not fits or left_out / len(uids) > max_rejected:
        verdict = f"That is over max_rejected={max_rejected:g}: fix them, or raise it. " if fits else ""
        headline = f"{len(rejections):,} of {len(uids):,} records have no usable TextGrid. {verdict}"
        raise CorpusError("\n".join([f"{headline}The records are unchanged.", *listed(rejections)]))

    report = Addition([INPUTS, DURATIONS], len(fits), [], [], rejected=rejections, understood=aligned.understood)
    source = fingerprint([[uid, fit.alignment.fingerprint()] for uid, fit in fits.items()])
    if manifest.additions.get(DURATIONS) == source:
        rewrite.transaction.remove_leftovers()
        return dataclasses.replace(report, unchanged=True)
    if not overwrite and (taken := _would_be_lost(rewrite)):
        raise RecordsError(f"{store.url} has {taken} already. Pass --overwrite (overwrite=True) to replace the values.")

    def edit(record: Record, uid: str) -> None:
        if uid in fits:
            fits[uid].put(record, encoder)

    def edits(rows: np.ndarray) -> Iterator[Callable[[Record], None]]:
        return (partial(edit, uid=uids[row]) for row in rows)

    rewrite.run(
        edits,
        source=source,
        dropped=() if known else _REPLACED,
        workers=workers,
        additions={**manifest.additions, DURATIONS: source},
        extractors={name: code for name, code in manifest.extractors.items() if name != DURATIONS},
        text_encoder=encoder.to_dict(),
        tokenizer_probes={},
        unknown_symbols={},
    )
    return report


def _fits(rewrite: Rewrite, alignments: Mapping[str, Alignment]) -> tuple[dict[str, _Fit], list[Rejection]]:
    """By uid, the alignments that are as long as their records' audio; and the others."""
    store, hp = rewrite.store, rewrite.hp
    frames, samples = _frames(rewrite), store.column("num_samples")
    stored_seconds = np.where(samples > 0, samples, frames * hp.hop_length) / hp.sample_rate
    source_seconds = (store.column("end_ms") - store.column("start_ms")) / 1000
    fits, rejections = {}, []
    for row, uid in enumerate(store.uids()):
        if alignment := alignments.get(uid):
            precedes_trimming = bool(hp.trim_db) and abs(alignment.ends[-1] - stored_seconds[row]) > _ROUNDING_SECONDS
            try:
                if not frames[row]:
                    raise BadInputError("It has no frames to align. Store a spectrogram or a waveform.")
                alignment.check_length((source_seconds if precedes_trimming else stored_seconds)[row])
                fits[uid] = _Fit(alignment, int(frames[row]), precedes_trimming)
            except BadInputError as error:
                rejections.append(Rejection(file=alignment.file, uid=uid, reason=str(error)))
    return fits, rejections


def _frames(rewrite: Rewrite) -> np.ndarray:
    """[records] the frames that each stores, or else those of its waveform."""
    store, hp = rewrite.store, rewrite.hp
    frames = frame_counts(hp, store.lengths(WAVEFORM)) if WAVEFORM in store.schema else np.zeros(len(store), int)
    for name in (*(name for name in PER_FRAME if name in hp.store), *SPECTROGRAMS):
        if name in store.schema:
            frames = np.where(store.has(name), store.lengths(name), frames)
    return frames


def _would_be_lost(rewrite: Rewrite) -> str | None:
    """Ids that were encoded from the text can be made again. The user's own can't."""
    schema = rewrite.store.schema
    if DURATIONS in schema:
        return DURATIONS
    return INPUTS if INPUTS in schema and not (rewrite.manifest.text_encoder and "text" in schema) else None
