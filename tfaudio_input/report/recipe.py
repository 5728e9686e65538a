"""A few training rows before and after the transforms, assembled by the dataset itself."""

from typing import NamedTuple

import numpy as np

from tfaudio_input.batch.assembly import Batch
from tfaudio_input.batch.quantization import dequantize
from tfaudio_input.datasets.base import DataSet
from tfaudio_input.datasets.separation import SeparationDataSet
from tfaudio_input.datasets.tts import MEL_INPUTS
from tfaudio_input.datasets.wavenet import WaveNetDataSet
from tfaudio_input.plan.schedule import Plan
from tfaudio_input.records.schema import WAVEFORM, time_axis
from tfaudio_input.transforms.assembler import Place, TransformingAssembler
from tfaudio_input.transforms.chain import Chain


class Served(NamedTuple):
    """One row of a batch, without its padding."""

    features: np.ndarray | None  # [frames, bands], of the last layer. None if the job serves audio alone.
    waveform: np.ndarray | None  # [samples] or [samples, channels], also where only its features are served.


class BeforeAndAfter(NamedTuple):
    rows: list[int]  # One record, or all that a remix draws from.
    field: str  # The one that the features are.
    speed: float
    before: Served
    after: Served


def first_row_of_step(data: DataSet, step: int) -> BeforeAndAfter:
    """The first row of a training batch. Its `after` has the very values that training gets."""
    schedule = data.schedule("train")
    plan = schedule.plan(step)
    plan = plan.for_rank(0, len(plan.rows) // schedule.group_size)  # A row is the same on any number of ranks.
    place = Place(data.hp.seed, step, 0, schedule.group_size)
    field = next(iter(data.feature_fields()), WAVEFORM)

    assembler = data.open_assembler().for_batch(plan, place)
    after = _served(data, field, plan, assembler)
    speed = data.transforms.speed
    factor = speed.factors[assembler.speeds[0]] if speed and assembler.speeds is not None else 1

    if plan.speeds is not None:
        lengths = data.fields.lengths(field, rows=plan.rows)
        plan = plan._replace(speeds=None, padded={**plan.padded, (field, 0): int(lengths.max())})
    before = _served(data, field, plan, TransformingAssembler(data.fields, Chain([])).for_batch(plan))
    return BeforeAndAfter(list(dict.fromkeys(np.ravel(plan.rows[0]).tolist())), field, factor, before, after)


def _served(data: DataSet, field: str, plan: Plan, assembler: TransformingAssembler) -> Served:
    if isinstance(data, SeparationDataSet):
        return Served(None, data.assemble(plan, ["mixture"], assembler)["mixture"][0])
    if isinstance(data, WaveNetDataSet):
        codes = data.assemble(plan, (), assembler)["inputs"][0]  # Only the keys that are asked for become one-hot.
        return Served(None, dequantize(codes, data.hp.output_bins, data.hp.quantization))

    key = next(key for key in (MEL_INPUTS, "features", "mel", field) if key in data.outputs("train"))
    values = _first_row(data.assemble(plan, [key], assembler), key, field)
    if field == WAVEFORM:
        return Served(None, values)
    frames = values[-1] if values.ndim == 3 else values.reshape(len(values), -1)
    return Served(frames, _waveform_behind(data, field, plan, len(frames), assembler))


def _first_row(batch: Batch, key: str, field: str) -> np.ndarray:
    values = batch[key][0]
    lengths = batch.get("spec_lengths", batch.get("lengths"))
    if lengths is None:  # A crop has no padding.
        return values
    has_layers = field != WAVEFORM and time_axis(values.ndim) == 1
    return values[:, : lengths[0]] if has_layers else values[: lengths[0]]


def _waveform_behind(
    data: DataSet, field: str, plan: Plan, frames: int, assembler: TransformingAssembler
) -> np.ndarray | None:
    """The samples that the first row's frames stand for, with the same random draws."""
    if WAVEFORM not in data.store.schema or not data.store.has(WAVEFORM, plan.rows[:1])[0]:
        return None
    if not len(plan.starts):
        lengths = assembler.real_lengths(WAVEFORM, plan, None)
        whole = plan._replace(padded={(WAVEFORM, 0): int(lengths.max())})
        return assembler.padded(whole, [WAVEFORM])[WAVEFORM][0, : lengths[0]]
    if assembler.changes_waveforms:
        return assembler.cropped_together([field, WAVEFORM], plan.rows, plan.starts, frames)[WAVEFORM][0]
    rows, hop = plan.rows[:1], data.hp.hop_length
    starts = plan.starts[:1] * hop
    samples = min(frames * hop, int((data.store.lengths(WAVEFORM, rows) - starts)[0]))  # The last frame may overhang.
    return assembler.cropped(WAVEFORM, rows, starts, samples)[0] if samples > 0 else None
