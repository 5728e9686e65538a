"""Checks that a manifest and an index make sense. Checksums catch damage, and these catch another writer's mistakes.

With them no reader runs out of bounds, or allocates more than a shard holds.
"""

import math
import re
from collections.abc import Callable

import numpy as np

from tfaudio_input.records import schema
from tfaudio_input.records.index import column_bytes
from tfaudio_input.records.manifest import Manifest
from tfaudio_input.records.schema import CATEGORIES, LENGTHS, NUMERIC_DTYPES, SHAPE_SUFFIX, STORED_SPLITS, Field
from tfaudio_input.records.shard import PLACE_PREFIX, block_sums_per_record, columns_of_version

_SURROGATE = re.compile("[\ud800-\udfff]")


def manifest_fault(manifest: Manifest) -> str | None:
    """What is wrong with a finished manifest, if anything."""
    records = manifest.records
    if not records or "/" in "".join([shard.name for shard in manifest.shards]):
        return "its list of shards is wrong"
    others = [name for names in manifest.superseded for name in names]
    if "/" in "".join([*others, manifest.former.name if manifest.former else ""]) or not all(manifest.superseded):
        return "it names a file outside its folder"
    if manifest.categories.keys() != set(CATEGORIES) or "uid" not in manifest.schema:
        return "it lacks the uids, speakers or emotions"
    if any(_SURROGATE.search(name) for names in manifest.categories.values() for name in names):
        return "a speaker or emotion is not valid Unicode"
    if manifest.text_encoder and not isinstance(manifest.text_encoder.get("symbols"), list):
        return "its text encoder has no symbols"
    dtypes = columns_of_version(manifest.format_version)
    expected = {name: (np.dtype(dtype).name, [records]) for name, dtype in dtypes.items()}
    for name, dtype in [("uid_bytes", "uint8"), ("block_sums", "uint32")]:  # Vectors with lengths of their own.
        expected[name] = dtype, [math.prod(manifest.columns[name].shape) if name in manifest.columns else 0]
    for name, field in manifest.schema.items():
        if not _is_sound(name, field) or (not field.varying_axes and field.row_bytes > manifest.largest_shard):
            return f"the field {name!r} can't be {field}"
        if name not in ("uid", *CATEGORIES, *LENGTHS):
            expected[PLACE_PREFIX + name] = "uint32", [records, 4]
        if len(field.shape) > 1 and not schema.is_standard_array(name):
            expected[name + SHAPE_SUFFIX] = "uint32", [records, len(field.shape)]
    offset = 0
    for name in sorted(expected.keys() | manifest.columns.keys()):
        column = manifest.columns.get(name)
        if not column or (column.dtype, column.shape) != expected.get(name) or column.offset != offset:
            return f"the column {name!r} doesn't fit the records"
        offset += column_bytes(column)
    return None


def column_fits(manifest: Manifest, name: str, values: np.ndarray, column: Callable[[str], np.ndarray]) -> bool:
    """Whether a column's values are within bounds. `column` gives the others."""
    if name in CATEGORIES:
        return -1 <= values.min() <= values.max() < len(manifest.categories[name])
    if name == "split":
        return values.max() < len(STORED_SPLITS)
    if name == "offset":
        return values.max() < manifest.largest_shard
    if name == "size":
        sums = block_sums_per_record(values).sum()
        return values.max() < manifest.largest_shard and sums == manifest.columns["block_sums"].shape[0]
    if name.startswith(PLACE_PREFIX):
        field = manifest.schema[name.removeprefix(PLACE_PREFIX)]
        starts, sizes, limits = values[:, 0], values[:, 1], column("size")
        present = starts > 0
        if field.is_text or (field.varying_axes and field.row_bytes):
            is_whole = sizes % np.uint32(field.row_bytes) == 0
        else:
            is_whole = sizes == present * np.uint32(field.row_bytes)
        is_inside = (starts <= limits) & (sizes <= limits - starts)
        return bool((is_whole & is_inside & (present | (field.optional & (sizes == 0)))).all())
    if name.endswith(SHAPE_SUFFIX):
        field = manifest.schema[name.removesuffix(SHAPE_SUFFIX)]
        sizes = column(PLACE_PREFIX + name.removesuffix(SHAPE_SUFFIX))[:, 1]
        steps = values[:, list(field.varying_axes)].prod(axis=1, dtype=np.float64)
        return not field.needs_shape or np.array_equal(steps * field.row_bytes, sizes)
    return True


def _is_sound(name: str, field: Field) -> bool:
    if name in LENGTHS:
        return (field.dtype, field.shape, field.stored_as, field.classes) == ("int64", (), "int64_list", ())
    if field.is_text or name in ("uid", "text", *CATEGORIES):
        return field.is_text and not (field.shape or field.stored_as or field.classes or schema.is_standard_array(name))
    return (
        field.dtype in NUMERIC_DTYPES
        and (field.stored_as is None or (field.dtype == "float32" and field.stored_as in ("int16", "float16")))
        and len(field.shape) <= schema.MAX_AXES
        and all(size is None or size >= 0 for size in field.shape)
        and max([field.row_bytes, *filter(None, field.shape)]) < 2**31
        and (not field.classes or field.shape == (len(field.classes),) == (len(set(field.classes)),))
        and (not schema.is_standard_array(name) or (field.varying_axes == (0,) and field.row_bytes > 0))
        and (name not in schema.SPECTROGRAMS or len(field.shape) == 2)
    )
