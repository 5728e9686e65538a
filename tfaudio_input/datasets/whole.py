"""What the jobs that serve whole, padded records share: the keys that come with a field, and bucketing."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tfaudio_input.batch.assembly import Assembler, Batch, strings
from tfaudio_input.batch.fields import Fields
from tfaudio_input.delivery.graph.nodes import Column, Node, Refused
from tfaudio_input.delivery.stream import Output
from tfaudio_input.plan.schedule import Axis, Plan
from tfaudio_input.records.schema import CATEGORIES, SPECTROGRAMS, has_mask, mask_of
from tfaudio_input.settings import HParams


class WholeFields:
    """Fields under their own names, each with a mask if some records lack it."""

    def __init__(self, fields: Fields, names: Iterable[str]) -> None:
        self._fields = fields
        self._store = store = fields.store
        self.names = list(names)
        self._masked = [name for name in self.names if self._needs_mask(name)]
        self.names += [
            mask_of(name) for name in self._masked if has_mask(store.schema, name) and mask_of(name) not in self.names
        ]
        self._labels = {
            name: strings([*(label.encode() for label in store.categories[name]), b""])
            for name in CATEGORIES
            if name in self.names
        }

    def lengths(self, speed: float = 1) -> dict[Axis, np.ndarray]:
        """Each axis that varies, with its size in every record."""
        axes = [(name, axis) for name in self.names for axis in self._fields.spec(name).varying_axes]
        return {(name, axis): self._fields.lengths(name, axis, speed=speed).astype(np.int32) for name, axis in axes}

    def outputs(self, fixed: Mapping[Axis, int]) -> dict[str, Output]:
        outputs = {}
        for name in self.names:
            field = self._fields.spec(name)
            shape = tuple(fixed.get((name, axis), size) for axis, size in enumerate(field.shape))
            outputs[name] = Output("string" if field.is_text else field.dtype, shape)
        return outputs | {mask_of(name): Output("float32") for name in self._masked}

    def assemble(
        self, plan: Plan, keys: Collection[str], assembler: Assembler, cut_to: Mapping[str, np.ndarray] | None = None
    ) -> Batch:
        store = self._store
        masked = [name for name in self._masked if name in keys or mask_of(name) in keys]
        wanted = {*keys, *map(mask_of, masked)}
        batch = assembler.padded(
            plan, [name for name in self.names if name in wanted and name not in CATEGORIES], cut_to
        )
        for name, labels in self._labels.items():
            batch[name] = labels[store.column(name)[plan.rows]]
        for name in masked:
            mask, present = mask_of(name), self._fields.has(name, plan.rows).astype(np.float32)
            # Where a record has a mask of its own, its value may be a stored filler.
            batch[mask] = np.where(store.has(mask, plan.rows), batch[mask], present) if mask in batch else present
            if name in batch and self._fields.spec(name).classes and len(store.folders) > 1:
                batch[name][batch[mask] == 0] = store.schema[name].filler()  # Uniform over all folders' classes.
        return batch

    def graph_keys(self, cut_to: Mapping[str, np.ndarray] | None = None) -> dict[str, Node]:
        """What `assemble` gives, for streaming. `cut_to` holds [records] lengths."""
        from tfaudio_input.delivery.graph.fields import chosen, stored

        fields, store = self._fields, self._store
        keys: dict[str, Node] = {}
        for name in self.names:
            if fields.is_computed(name):
                remedy = "Store it, or serve the waveform (features=waveform) and follow it with FeatureLayer."
                keys[name] = Refused(f"{name}, which is computed from the waveforms", remedy)
            else:
                padding = fields.hp.silence if name in SPECTROGRAMS else 0
                keys[name] = stored(store, name, padding, (cut_to or {}).get(name))
        for name in self._masked:
            mask, present = mask_of(name), Column(fields.has(name))
            keys[mask] = chosen(Column(store.has(mask)), keys[mask], present) if mask in keys else present
            if fields.spec(name).classes and len(store.folders) > 1:
                keys[name] = chosen(keys[mask], keys[name], store.schema[name].filler())
        return keys

    def _needs_mask(self, name: str) -> bool:
        field = self._fields.spec(name)
        schema = self._store.schema
        if field.is_text or (name.endswith("_mask") and has_mask(schema, name.removesuffix("_mask"))):
            return False
        # An array that is only named like a mask, such as `attention_mask`, keeps its key.
        return has_mask(schema, name) or (field.optional and mask_of(name) not in schema)


def idle_bucket_settings(hp: HParams) -> dict[str, str]:
    if hp.max_batch_frames:
        return {"batch_size": "max_batch_frames replaces it"}
    return {"batch_multiple": "the batch size varies only under max_batch_frames"}


def at_each_speed(by_factor: Sequence[Mapping[Any, np.ndarray]]) -> dict[Any, np.ndarray]:
    """For each key, its [records] lengths at each factor as one [factors, records] array."""
    return {key: np.stack([lengths[key] for lengths in by_factor]) for key in by_factor[0]}
