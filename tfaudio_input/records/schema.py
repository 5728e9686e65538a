"""What the fields of a record are, and how their stored values become arrays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from tfaudio_input.errors import BadInputError

MEL, LINEAR, WAVEFORM, INPUTS = "mel_targets", "linear_targets", "waveform", "inputs"
PITCH, ENERGY, DURATIONS = "pitch", "energy", "durations"
EMBEDDINGS = ("arousal_embedding", "valance_embedding")
SPECTROGRAMS = (MEL, LINEAR)
PER_FRAME = (PITCH, ENERGY)  # Standard fields only where the setting `store` names them.
STORE_FIELDS = {"mel": MEL, "linear": LINEAR, "waveform": WAVEFORM, "pitch": PITCH, "energy": ENERGY}
# Each length counts the rows of the first of these fields that a record has.
LENGTHS = {"input_lengths": (INPUTS,), "spec_lengths": SPECTROGRAMS}
CATEGORIES = ("speaker", "emotion")
STEM_PREFIX = "stem_"
STORED_SPLITS = (None, "train", "valid", "test")  # The index holds positions in this.

# Keys with a slash are the format's own, and no fields.
NOTES_KEY = "tfaudio/notes"
SHAPE_SUFFIX = "/shape"
PEAKS_SUFFIX = "/peaks"
PEAKS_WINDOW = 1024

MAX_AXES = 32
PCM_SCALE = 32768
_PCM_STEP = np.array(1 / PCM_SCALE, np.float32)
NUMERIC_DTYPES = frozenset(
    ["bool", "float16", "float32", "float64", "complex64", "complex128"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
)


@dataclass(frozen=True)
class Field:
    """One field of the records.

    Attributes:
        dtype: What readers get: a NumPy dtype's name, "string" (UTF-8) or "bytes".
        shape: None marks an axis whose size differs between records.
        stored_as: How it is stored, if not as raw `dtype`: "int16" (PCM), "float16" or "int64_list".
        classes: The name of each entry of a soft label.
        optional: Whether some records lack it.
    """

    dtype: str
    shape: tuple[int | None, ...] = ()
    stored_as: str | None = None
    classes: tuple[str, ...] = ()
    optional: bool = False

    @cached_property
    def is_text(self) -> bool:
        return self.dtype in ("string", "bytes")

    @cached_property
    def stored_dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.is_text else (self.stored_as or self.dtype).removesuffix("_list"))

    @cached_property
    def varying_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis, size in enumerate(self.shape) if size is None)

    @property
    def length_axis(self) -> int:
        """The axis that `<name>_lengths` counts: time if that varies, else the first that does."""
        time = time_axis(len(self.shape))
        return time if time in self.varying_axes else self.varying_axes[0]

    @cached_property
    def flexible_shape(self) -> tuple[int, ...]:
        """The shape as `reshape` takes it, with -1 for an axis that varies."""
        return tuple(size or -1 for size in self.shape)

    @cached_property
    def row_bytes(self) -> int:
        """Stored bytes per step along the varying axes."""
        return self.stored_dtype.itemsize * math.prod(size for size in self.shape if size is not None)

    @cached_property
    def needs_shape(self) -> bool:
        """Whether a value's shape can't be told from its size in bytes."""
        return len(self.varying_axes) > 1 or bool(self.varying_axes and not self.row_bytes)

    def filler(self) -> np.ndarray:
        """What stands in for a missing value: the uniform distribution for a soft label, else zeros."""
        value = 1 / len(self.classes) if self.classes else 0
        return np.full([size or 0 for size in self.shape], value, self.dtype)

    def decode(self, stored: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Stored values as `dtype`. Without `out`, values that need no decoding are not copied."""
        if self.stored_as == "int16":
            return np.multiply(stored, _PCM_STEP, out)
        if self.stored_as == "float16":
            return _every_half().take(stored.view(np.uint16), out=out, mode="wrap")
        if out is None:
            return stored
        out[...] = stored
        return out

    def merged(self, other: "Field", name: str) -> "Field":
        """The field that covers the values of both."""
        if self == other:
            return self
        kinds = [(field.dtype, field.stored_as, len(field.shape), field.classes) for field in (self, other)]
        # A standard field has no stored shape, so its width must not vary.
        if kinds[0] != kinds[1] or (is_standard_array(name) and self.shape[1:] != other.shape[1:]):
            raise BadInputError(f"{name} is {other} here but {self} in other records. Give it one type throughout.")
        shape = tuple(size if size == theirs else None for size, theirs in zip(self.shape, other.shape, strict=True))
        return replace(self, shape=shape, optional=self.optional or other.optional)

    def __str__(self) -> str:
        shape = f"[{', '.join('?' if size is None else str(size) for size in self.shape)}]" if self.shape else ""
        stored = f" stored as {self.stored_as}" if self.stored_as else ""
        return f"{self.dtype}{shape}{stored}{f' over {self.classes}' if self.classes else ''}"


Schema = Mapping[str, Field]
TEXT = Field("string")
LENGTH = Field("int64", stored_as="int64_list")


@cache
def _every_half() -> np.ndarray:
    """Each float16 as float32. A look-up is twice as fast as NumPy's cast, and as exact.

    Float arithmetic would not be: TensorFlow's threads flush subnormal numbers to zero.
    """
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def time_axis(axes: int) -> int:
    """The time axis of features with this many axes: [time, dim] or [layers, time, dim]."""
    return max(axes - 2, 0)


def is_audio_field(name: str) -> bool:
    return name == WAVEFORM or (name.startswith(STEM_PREFIX) and "/" not in name)


def is_standard_array(name: str) -> bool:
    """Whether the format fixes the field's layout: a time axis that varies, and then fixed ones."""
    return name in (INPUTS, *SPECTROGRAMS) or is_audio_field(name)


def is_soft_label(name: str) -> bool:
    return name.startswith("soft_") and name.endswith("_labels")


def mask_of(name: str) -> str:
    """The key that is 1 where a record has a real value of the field, and 0 where it has the filler."""
    return f"{name}_mask"


def has_mask(schema: Schema, name: str) -> bool:
    """Whether a field has a mask. An array that is only named like one, such as `attention_mask`, is none."""
    mask = schema.get(mask_of(name))
    return name in schema and mask is not None and not mask.shape and not mask.is_text


def merge_into(schema: dict[str, Field], fields: Schema) -> None:
    """Widens `schema` to cover `fields`, or leaves it as it is and raises."""
    schema.update({name: schema.get(name, field).merged(field, name) for name, field in fields.items()})
