"""Tells whether a table only fills in what records lack, as after an append."""

from collections.abc import Collection, Mapping

import numpy as np

from tfaudio_input.conversion.append_fields import FieldsInUse, differences
from tfaudio_input.conversion.labels import Labeller
from tfaudio_input.conversion.record import Record
from tfaudio_input.conversion.rewrite import Rewrite
from tfaudio_input.corpus import Annotation
from tfaudio_input.errors import BadInputError
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.schema import CATEGORIES, has_mask, mask_of
from tfaudio_input.records.store import Store


def only_fills_gaps(
    rewrite: Rewrite, rows: Mapping[str, Annotation], names: Collection[str], taken: Collection[str]
) -> bool:
    """Whether each value that the rows give for the fields in `names` is the stored one, or replaces none.

    Args:
        taken: Those of the names, and of their masks, that the records have.
    """
    store = rewrite.store
    fields = FieldsInUse(store)
    held = fields.schema.keys() & names
    masks = {mask_of(name) for name in held if has_mask(store.schema, name)}
    if not {*taken} <= {*held, *masks, "split"}:  # A column would take the name of a field of another meaning.
        return False
    has_value = {name: _has_value(store, name) for name in (*held, "split")}
    known_classes = {name: field.classes for name, field in fields.schema.items() if field.classes}
    labeller = Labeller(rewrite.hp, rows.values(), derive_soft_labels=False, known_classes=known_classes)
    for row, uid in enumerate(store.uids()):
        if uid in rows:
            record = Record(rewrite.hp)
            labeller.put_given(record, rows[uid])
            try:
                fields.fit(record)
            except BadInputError:
                return False
            if any(has_value[name][row] for name in differences(store, row, record) & has_value.keys()):
                return False
    return True


def _has_value(store: Store, name: str) -> np.ndarray:
    if name == "split":
        return store.column(name) > 0
    if name in CATEGORIES:
        return store.column(name) >= 0
    if store.schema[name].is_text and not has_mask(store.schema, name):
        return store.places(name).sizes > 0
    return Reader(store).has_value(name)
