"""Finds how a field runs along its record's audio, so that a crop of one is a crop of the other."""

import logging
from typing import NamedTuple

import numpy as np

from tfaudio_input.batch.fields import Fields
from tfaudio_input.errors import SettingsError
from tfaudio_input.features.framing import frame_counts
from tfaudio_input.records.schema import SPECTROGRAMS, WAVEFORM, Field, is_audio_field, time_axis

MIN_RATE = 4  # Frames per second. Any count would fit frames that are longer.
# An encoder loses or adds a few frames at the edges, about equally many in every record.
MAX_EDGE_FRAMES, MAX_SPREAD_FRAMES = 4, 2
_MIN_TELLING_RANGE = 20  # Frames between the shortest record and the longest, for their lengths to tell the rate.
_RECORDS_TO_SEARCH = 1000
_log = logging.getLogger("tfaudio_input")


class Timing(NamedTuple):
    """A field's time axis.

    Attributes:
        hop: The samples per step, which need not be whole.
        lengths: [records] the steps, or 0 where there is no real value.
    """

    axis: int
    hop: float
    lengths: np.ndarray

    def steps(self, samples: np.ndarray | float) -> np.ndarray:
        """The nearest whole number of steps."""
        return np.floor(np.divide(samples, self.hop) + 0.5).astype(np.int64)


def crop_axis(field: Field) -> int:
    """The axis that a crop runs along."""
    return field.varying_axes[0] if field.varying_axes else time_axis(len(field.shape))


def timing_of(fields: Fields, name: str, rate: float | None = None) -> Timing:
    """Raises unless the field has one frame rate in all records.

    Args:
        rate: Its frames per second, if they are known.
    """
    field, axis = fields.spec(name), crop_axis(fields.spec(name))
    if name in SPECTROGRAMS or is_audio_field(name):
        return Timing(0, fields.samples_per_step(name), fields.lengths(name))
    base = fields.time_base(name) if field.varying_axes else None
    if len(field.varying_axes) > 1 or base == "symbols":
        cause = "has one step per symbol" if base else f"is {field}, with several axes that vary"
        raise SettingsError(f"{name} can't follow a crop, since it {cause}. Leave it out.")
    lengths = fields.lengths(name, axis) * fields.has_value(name)
    is_known = (lengths > 0) & (record_samples(fields) > 0)
    rows, samples = np.flatnonzero(is_known), record_samples(fields)
    if rate is None and (base or has_one_step_per_frame_or_sample(fields, name)):
        is_per_sample = base == "samples" or np.array_equal(lengths[rows], samples[rows])
        return Timing(axis, 1 if is_per_sample else _stored_hop(fields, name), lengths)
    if rate is None and not len(rows):
        raise SettingsError(
            f"{name} has no known frame rate to crop by, since no record has both it and audio. "
            "For a speaker's features, set feature_rate."
        )
    hop = fields.hp.sample_rate / rate if rate else _likeliest_hop(fields, samples[rows], lengths[rows])
    _check_fit(fields, name, hop, rows, lengths, is_given=bool(rate))
    if rate is None:
        is_sure = np.ptp(lengths[rows]) >= _MIN_TELLING_RANGE
        _log.log(
            logging.INFO if is_sure else logging.WARNING,
            "%s: by its lengths, %s has %.6g frames per second, one per %.6g samples.%s",
            *(fields.store.url, name, fields.hp.sample_rate / hop, hop),
            "" if is_sure else " The records are about equally long, so that is a guess.",
        )
    return Timing(axis, hop, lengths)


def has_one_step_per_frame_or_sample(fields: Fields, name: str) -> bool:
    """For a field of fixed shape, as all have where the records are equally long."""
    field, store = fields.spec(name), fields.store
    if field.is_text or not field.shape or field.varying_axes or field.classes:
        return False
    samples = record_samples(fields)[store.has(name)]
    counts = [samples, frame_counts(store.folders[0].manifest.hp, samples)]
    counts += [store.lengths(each)[store.has(name)] for each in SPECTROGRAMS if each in store.schema]
    return any(len(each) and (each == field.shape[crop_axis(field)]).all() for each in counts)


def record_samples(fields: Fields) -> np.ndarray:
    """[records] how long the audio is, or 0 where nothing tells."""
    store = fields.store
    samples = store.lengths(WAVEFORM) if fields.has_waveforms else store.column("num_samples")
    for name in (name for name in SPECTROGRAMS if name in store.schema and not samples.all()):
        samples = np.where(samples > 0, samples, store.lengths(name) * fields.hp.hop_length)
    return samples


def _stored_hop(fields: Fields, name: str) -> int:
    holders = [folder for folder in fields.store.folders if name in folder.manifest.schema]
    hops = {(fields.hp if folder.is_foreign else folder.manifest.hp).hop_length for folder in holders}
    if len(hops) > 1:
        raise SettingsError(f"{name} has frames of hop_length {sorted(hops)} in {fields.store.url}. Store it with one.")
    return hops.pop()


def _likeliest_hop(fields: Fields, samples: np.ndarray, lengths: np.ndarray) -> float:
    """Of the hops that fit, the records' own; else the roundest, as 320 samples are at 16 kHz."""
    some = np.argsort(lengths)[np.linspace(0, len(lengths) - 1, _RECORDS_TO_SEARCH).astype(int)]
    samples, lengths, sample_rate = samples[some], lengths[some], fields.hp.sample_rate
    ratio = samples.sum() / lengths.sum()
    slope = np.polyfit(lengths, samples, 1)[0] if np.ptp(lengths) >= _MIN_TELLING_RANGE else ratio
    near = ratio * np.linspace(0.8, 1.2, 401)
    rounded = [np.rint(near), sample_rate / np.maximum(np.rint(sample_rate / near), 1), [round(slope), slope]]
    hops = np.unique(np.concatenate(rounded).clip(min=1))
    surplus = samples / hops[:, None] - lengths  # [hops, records], in frames.
    spread, edge = np.ptp(surplus, axis=1), np.abs(surplus).max(axis=1)
    is_own = (hops == fields.store.folders[0].manifest.hp.hop_length) & (edge <= 1)
    roundness = 4 * is_own + 2 * (hops % 1 == 0) + (np.round(sample_rate / hops, 6) % 1 == 0)
    # The last of these counts first. Rounding a count alone spreads the surplus over one frame.
    faults = (edge, -roundness, np.maximum(spread, 1), edge > MAX_EDGE_FRAMES)
    best = hops[np.lexsort(faults)[0]]
    return float(best if edge.min() <= MAX_EDGE_FRAMES else ratio)


def _check_fit(fields: Fields, name: str, hop: float, rows: np.ndarray, lengths: np.ndarray, *, is_given: bool) -> None:
    if not len(rows):
        return
    samples, rate = record_samples(fields), fields.hp.sample_rate / hop
    surplus = samples[rows] / hop - lengths[rows]
    fits = np.abs(surplus).max() <= MAX_EDGE_FRAMES
    if fits and (is_given or (np.ptp(surplus) <= MAX_SPREAD_FRAMES and rate >= MIN_RATE)):
        return
    examples = " and ".join(
        f"{fields.store.uid(row)!r} has {lengths[row]:,} for {samples[row] / fields.hp.sample_rate:.2f} s"
        for row in dict.fromkeys(rows[[surplus.argmin(), surplus.argmax()]].tolist())
    )
    if is_given:
        raise SettingsError(f"{name} doesn't have feature_rate={rate:g} frames per second: {examples}. Unset it.")
    raise SettingsError(
        f"{name} can't follow a crop, since its steps come at no steady frame rate: {examples}. "
        "Leave it out, or store it without padding, from the waveform as stored."
    )
