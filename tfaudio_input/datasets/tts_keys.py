"""The keys of `TFDataSet` that follow from the index alone: masks, emotion ids and guides for attention."""

from collections.abc import Collection, Mapping

import numpy as np

from tfaudio_input.batch.assembly import Assembler, Batch
from tfaudio_input.datasets.emotion_labels import emotion_ids
from tfaudio_input.datasets.tts_fields import (
    ATTENTION_PRIOR,
    EMOTION_IDS,
    EMOTION_MASK,
    FRAMES,
    GUIDED_ATTENTION,
    INPUT_MASK,
    SPEC_MASK,
    SYMBOLS,
    Lengths,
    TTSFields,
)
from tfaudio_input.delivery.graph.nodes import Column, Node, Refused
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError
from tfaudio_input.padding import length_mask
from tfaudio_input.plan.schedule import Axis, Plan
from tfaudio_input.records.schema import INPUTS
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams

_LENGTHS_OF_MASK = {SPEC_MASK: "spec_lengths", INPUT_MASK: "input_lengths"}
_AXES = {EMOTION_IDS: 0, EMOTION_MASK: 0, SPEC_MASK: 1, INPUT_MASK: 1, ATTENTION_PRIOR: 2, GUIDED_ATTENTION: 2}


class MadeKeys:
    """A stored field, or the mask of one, keeps its name: the key of that name is then not made.

    Attributes:
        columns: The keys that hold one value per record, each with its [records] values.
    """

    def __init__(self, store: Store, hp: HParams, served: TTSFields) -> None:
        self._hp = hp
        self.classes, ids = emotion_ids(store)
        if not self.classes and {EMOTION_IDS, EMOTION_MASK}.intersection(served.requested):
            raise SettingsError(f"No record in {store.url} has an emotion. Leave {EMOTION_IDS} out of fields=.")
        keys = [SPEC_MASK, *served.requested]
        if hp.intersperse_blanks and INPUTS in served.names:  # Id 0 no longer tells the padding.
            keys.append(INPUT_MASK)
        if self.classes and EMOTION_IDS not in store.schema:
            keys += [EMOTION_IDS, EMOTION_MASK] if ids.min() < 0 else [EMOTION_IDS]
        taken = {*store.schema, *served.outputs({})}
        self.keys = [key for key in dict.fromkeys(keys) if key not in taken]
        # An Embedding takes -1 for its last row, and the first id past the classes moves when a folder adds one.
        columns = {EMOTION_IDS: ids.clip(0), EMOTION_MASK: (ids >= 0).astype(np.float32)}
        self.columns = {key: values for key, values in columns.items() if key in self.keys}

    def with_own_axes(self, lengths: Lengths) -> Lengths:
        """The lengths of the fields, and those of each axis of these keys."""
        frames, symbols = lengths.axes[FRAMES], lengths.axes.get(SYMBOLS, np.empty(0))
        by_key = {
            SPEC_MASK: [frames],
            INPUT_MASK: [symbols],
            ATTENTION_PRIOR: [frames, symbols],
            GUIDED_ATTENTION: [frames // self._hp.outputs_per_step, symbols],
        }
        own = {(key, axis): sizes for key in self.keys for axis, sizes in enumerate(by_key.get(key, ()))}
        return Lengths(lengths.axes | own, lengths.keys)

    def outputs(self, fixed: Mapping[Axis, int]) -> dict[str, Output]:
        return {
            key: Output(
                "int32" if key == EMOTION_IDS else "float32", tuple(fixed.get((key, n)) for n in range(_AXES[key]))
            )
            for key in self.keys
        }

    def assemble(self, plan: Plan, keys: Collection[str], lengths: Batch, assembler: Assembler) -> Batch:
        """`lengths` holds the batch's `spec_lengths` and `input_lengths`."""
        batch = {}
        for key in (key for key in self.keys if key in keys):
            if key in self.columns:
                batch[key] = self.columns[key][plan.rows]
            elif key in _LENGTHS_OF_MASK:
                batch[key] = length_mask(lengths[_LENGTHS_OF_MASK[key]], plan.padded[key, 0])
            else:
                batch[key] = self._attention_guide(key, plan, lengths, assembler)
        return batch

    def graph_keys(self, lengths: Mapping[str, np.ndarray]) -> dict[str, Node]:
        """What `assemble` gives, for streaming. `lengths` holds those of all records."""
        from tfaudio_input.delivery.graph.keys import length_mask as mask_node

        nodes: dict[str, Node] = {}
        for key in self.keys:
            if key in self.columns:
                nodes[key] = Column(self.columns[key].astype(np.int32))
            elif key in _LENGTHS_OF_MASK:
                nodes[key] = mask_node(lengths[_LENGTHS_OF_MASK[key]], (key, 0))
            else:
                nodes[key] = Refused(key, "Leave it out of fields=, and make it from the lengths in your model.")
        return nodes

    def _attention_guide(self, key: str, plan: Plan, lengths: Batch, assembler: Assembler) -> np.ndarray:
        from tfaudio_input.datasets import attention  # Only these keys wait for Numba.

        guide = assembler.buffers.array(key, (len(plan.rows), plan.padded[key, 0], plan.padded[key, 1]), "float32")
        hp, frames, symbols = self._hp, lengths["spec_lengths"], lengths["input_lengths"]
        if key == GUIDED_ATTENTION:
            attention.fill_guided_attention(guide, frames // hp.outputs_per_step, symbols, hp.guided_attention_sigma)
        else:
            attention.fill_attention_prior(guide, frames, symbols)
        return guide
