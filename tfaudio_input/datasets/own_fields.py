"""`fields=`: the stored fields that a job serves beside its own keys."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from tfaudio_input.batch.assembly import Assembler, Batch
from tfaudio_input.batch.fields import Fields
from tfaudio_input.datasets.views import Keys, keys_in
from tfaudio_input.datasets.whole import WholeFields
from tfaudio_input.delivery.graph.nodes import Column, Node
from tfaudio_input.delivery.stream import Output
from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.schedule import Axis, Plan
from tfaudio_input.records.schema import has_mask, mask_of
from tfaudio_input.transforms.chain import Chain


class OwnFields:
    """Fields under their own names. One whose length varies is padded, and comes with `<name>_lengths`.

    A record that lacks one is dropped and counted. If `<name>_mask` is named too it is kept, with 0 in that key.

    Args:
        asked: What the user gave as `fields=`.
        keys: The job's own keys, which no field may replace.
        gaps: For a key of the job's own whose mask may be named, the [records] mask of those without a value.

    Attributes:
        names: The stored fields.
        masked: The keys whose mask is named.
    """

    def __init__(
        self,
        fields: Fields,
        asked: Iterable[str] | None,
        keys: Collection[str],
        transforms: Chain,
        gaps: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self._fields = fields
        listed = _listed(asked)
        self._adds_uid = "uid" in listed and "uid" not in keys
        listed = [name for name in listed if name != "uid"]
        self._gaps = {key: lacks for key, lacks in (gaps or {}).items() if mask_of(key) in listed}
        self.masked = [*self._gaps, *(name for name in listed if self._has_its_mask_in(listed, name))]
        self.names = [name for name in listed if name not in map(mask_of, self.masked)]
        fields.require(self.names)
        self._has_value = {name: self._find_values(name) for name in self.names if not fields.spec(name).is_text}
        self._with_mask = [name for name in self._has_value if name in self.masked or not self._has_value[name].all()]
        self._gaps |= {name: ~self._has_value[name] for name in self._with_mask}
        self._whole = WholeFields(fields, self._whole_names())
        self._lengths = {name: self._time_lengths(name) for name in self._whole_names() if self._varies(name)}
        self._check_keys_are_free({*keys, "weights"})
        if transforms.speed:
            self.refuse(filter(self.is_in_time, self.names), "Speed")

    @property
    def arguments(self) -> dict[str, Any]:
        """What a state covers."""
        return {"fields": sorted([*self.names, *map(mask_of, self.masked)])} if self.names or self.masked else {}

    def filters(self) -> dict[str, np.ndarray]:
        return {f"without {name}": ~self._has_value[name] for name in self._has_value if name not in self.masked}

    def lengths(self) -> dict[Axis, np.ndarray]:
        """Each axis that is padded, with its size in every record."""
        return self._whole.lengths()

    def true_lengths(self, key: str) -> np.ndarray | None:
        return self._lengths.get(key)

    def outputs(self, fixed: Mapping[Axis, int]) -> dict[str, Output]:
        stored = self._whole.outputs(fixed)
        return (
            ({"uid": Output("string")} if self._adds_uid else {})
            | {name: stored[name] for name in self._whole_names()}
            | {f"{name}_lengths": Output("int32") for name in self._lengths}
            | {mask_of(name): Output("float32") for name in self._with_mask}
        )

    def assemble(self, plan: Plan, keys: Collection[str], assembler: Assembler) -> Batch:
        uids = {"uid": assembler.uids(plan.rows)} if self._adds_uid and "uid" in keys else {}
        names = [name for name in self._whole_names() if name in keys]
        stored = self._whole.assemble(plan, names, assembler) if names else {}
        return (
            uids
            | {name: stored[name] for name in names}
            | {f"{name}_lengths": lengths[plan.rows] for name, lengths in self._lengths.items()}
            | {mask_of(name): self._has_value[name][plan.rows].astype(np.float32) for name in self._with_mask}
        )

    def graph_keys(self) -> dict[str, Node]:
        """What `assemble` gives, for streaming."""
        stored = self._whole.graph_keys()
        keys = {name: stored[name] for name in self._whole_names()}
        keys |= {f"{name}_lengths": Column(lengths) for name, lengths in self._lengths.items()}
        return keys | {mask_of(name): Column(self._has_value[name]) for name in self._with_mask}

    def lacking(self, keys: Collection[str]) -> dict[str, np.ndarray]:
        """For each of `keys` whose mask is not among them, the [records] mask of those without a value."""
        return {name: lacks for name, lacks in self._gaps.items() if name in keys and mask_of(name) not in keys}

    def check_targets(self, x: Keys, y: Keys, sample_weight: Keys | None, rows: np.ndarray) -> None:
        """Refuses a target whose fillers a loss would take for values. It takes the arguments of `keras`."""
        targets = keys_in(y)
        keys = [*keys_in(x), *targets, *keys_in(sample_weight or ())]
        for name, lacks in self.lacking(keys).items():
            is_weighted = name == "labels" and "class_weights" in keys  # They are 0 for no class.
            if name in targets and not is_weighted and (count := np.count_nonzero(lacks[rows])):
                raise SettingsError(
                    f"{count:,} of these records lack {name}, and the loss would take their zeros for values. "
                    f"Give sample_weight={mask_of(name)!r}, or for several targets {{{name!r}: {mask_of(name)!r}}}."
                )

    def is_in_time(self, name: str) -> bool:
        """Whether a field's length or values count time. One that varies in no known way may."""
        if not self._varies(name):
            return False
        return self._fields.time_base(name) != "symbols" or "duration" in name

    @staticmethod
    def refuse(names: Iterable[str], cause: str) -> None:
        if listed := ", ".join(names):
            raise SettingsError(f"{listed} can't follow {cause}. Leave out one or the other.")

    def _whole_names(self) -> list[str]:
        return self.names

    def _has_its_mask_in(self, listed: list[str], name: str) -> bool:
        """An array that is only named like a mask, such as `attention_mask`, is a field like any other."""
        schema = self._fields.store.schema
        return mask_of(name) in listed and (mask_of(name) not in schema or has_mask(schema, name))

    def _varies(self, name: str) -> bool:
        return bool(self._fields.spec(name).varying_axes)

    def _find_values(self, name: str) -> np.ndarray:
        fields = self._fields
        return fields.has_value(name) if has_mask(fields.store.schema, name) else fields.has(name)

    def _time_lengths(self, name: str) -> np.ndarray:
        return self._fields.lengths(name, self._fields.spec(name).length_axis).astype(np.int32)

    def _check_keys_are_free(self, keys: Collection[str]) -> None:
        beside = [*map(mask_of, self._with_mask), *(f"{name}_lengths" for name in self.names if self._varies(name))]
        for key in [*self.names, *beside]:
            if key in keys or (key in beside and key in self.names):
                raise SettingsError(
                    f"fields= would serve {key!r}, which is a key of these batches already. "
                    "Leave it out, or store the field under another name."
                )


def _listed(asked: Iterable[str] | None) -> list[str]:
    if asked is None:
        return []
    names = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else [asked]
    if not all(isinstance(name, str) for name in names):
        raise SettingsError(f"fields={asked!r} must be names of stored fields, as in fields=['arousal'].")
    return list(dict.fromkeys(names))
