"""Finds each record's emotion class: in the corpus's labels, or in its file name."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tfaudio_input.corpus import canonical_emotion, ordered_classes
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.errors import SettingsError, suggest
from tfaudio_input.records.joining import merged_names
from tfaudio_input.records.manifest import Manifest
from tfaudio_input.records.reader import Reader
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams

_log = logging.getLogger("tfaudio_input")


@dataclass(frozen=True)
class EmotionLabels:
    classes: list[str]
    ids: np.ndarray  # [records] int32 positions in `classes`, or -1.
    unlabelled: np.ndarray  # [records] whether a record had no label even before `label_map`.
    soft_to_classes: np.ndarray  # [stored soft classes, classes] 1 where the one becomes the other.


def emotion_labels(store: Store, hp: HParams) -> EmotionLabels:
    names, codes, groups = _given_labels(store, hp)
    mapped = {name: _mapped(name, hp) for name in names}
    if hp.label_map and names and not any(mapped.values()):
        raise SettingsError(f"label_map names none of the labels, which are {', '.join(names[:20])}. Map those.")
    for label in hp.label_map:
        if names and canonical_emotion(label) not in map(canonical_emotion, names):
            _log.warning("label_map names %r, which no record has. %s", label, suggest(label, names))
    classes = merged_names(ordered_classes(SOFT_EMOTION, filter(None, map(mapped.get, own))) for own in groups)
    ids = np.array([*(classes.index(name) if name else -1 for name in mapped.values()), -1], np.int32)[codes]
    soft = store.schema[SOFT_EMOTION].classes if SOFT_EMOTION in store.schema else ()
    targets = [canonical_emotion(_mapped(name, hp) or name) for name in soft]
    projection = [[target == canonical_emotion(name) for name in classes] for target in targets]
    return EmotionLabels(classes, ids, codes < 0, np.array(projection, np.float32).reshape(len(soft), len(classes)))


def emotion_ids(store: Store) -> tuple[list[str], np.ndarray]:
    """The classes in the order of the soft emotion label, and each record's int32 position among them, or -1."""
    if not store.categories["emotion"] and SOFT_EMOTION not in store.schema:
        return [], np.full(len(store), -1, np.int32)
    classes: list[str] = []
    for manifest in (folder.manifest for folder in store.folders):
        soft = manifest.schema[SOFT_EMOTION].classes if SOFT_EMOTION in manifest.schema else ()
        hard = (ordered_classes(SOFT_EMOTION, group) for group in _emotions_by_write(manifest))
        classes = merged_names([classes, soft, *hard])
    soft = store.schema[SOFT_EMOTION].classes if SOFT_EMOTION in store.schema else ()
    if tuple(classes[: len(soft)]) != soft:
        _log.warning(
            "%s: emotion_ids count %s, but %s has the order %s, since an earlier folder has no soft labels. "
            "List the folders that have soft labels first.",
            *(store.url, classes, SOFT_EMOTION, list(soft)),
        )
    names, codes, _ = _stored_labels(store)
    return classes, np.array([*map(classes.index, names), -1], np.int32)[codes]


def _mapped(label: str, hp: HParams) -> str | None:
    if not hp.label_map:
        return label
    if label in hp.label_map:
        return hp.label_map[label] or None
    if len(label) == 1 and (hp.label_pattern or hp.label_chars):  # In a file name, "a" and "A" may differ.
        return None
    # Emotions are stored under canonical names, so "anger" in the map must find "angry".
    matches = (new for old, new in hp.label_map.items() if canonical_emotion(old) == canonical_emotion(label))
    return next(matches, None) or None


def _given_labels(store: Store, hp: HParams) -> tuple[Sequence[str], np.ndarray, list[Sequence[str]]]:
    """The distinct labels, each record's position among them or -1, and the groups that were written together."""
    return _labels_in_file_names(store, hp) if hp.label_pattern or hp.label_chars else _stored_labels(store)


def _stored_labels(store: Store) -> tuple[Sequence[str], np.ndarray, list[Sequence[str]]]:
    groups: list[Sequence[str]] = []
    soft_only = []
    for number, manifest in enumerate(folder.manifest for folder in store.folders):
        if not manifest.categories["emotion"] and SOFT_EMOTION in manifest.schema:
            groups.append(manifest.schema[SOFT_EMOTION].classes)
            soft_only.append(number)
        else:
            groups += _emotions_by_write(manifest)
    names = merged_names([store.categories["emotion"], *groups])
    codes = store.column("emotion")
    if soft_only:
        soft_codes = np.array([*map(_position_in(names), store.schema[SOFT_EMOTION].classes), -1])
        codes = np.where(np.isin(store.folder_of, soft_only), soft_codes[_likeliest_classes(store)], codes)
    return names, codes, groups


def _emotions_by_write(manifest: Manifest) -> list[list[str]]:
    """Those of the first conversion together, and then each that an append brought."""
    names = manifest.names("emotion")
    first = manifest.sorted_names.get("emotion", len(names))
    return [names[:first], *([name] for name in names[first:])]


def _labels_in_file_names(store: Store, hp: HParams) -> tuple[Sequence[str], np.ndarray, list[Sequence[str]]]:
    found = [_label_in(uid, hp) for uid in store.uids()]
    names = sorted(set(filter(None, found)))
    if not names:
        raise SettingsError(
            f"label_pattern or label_chars finds no label in any file name, such as {store.uids()[0]!r}. Change it."
        )
    codes = np.array(list(map(_position_in(names), found)))
    held = [np.unique(codes[store.folder_of == number]) for number in range(len(store.folders))]
    return names, codes, [[names[code] for code in own if code >= 0] for own in held]


def _position_in(names: Sequence[str]) -> Callable[[str], int]:
    positions = {name: position for position, name in enumerate(names)}
    return lambda name: positions.get(name, -1)


def _label_in(uid: str, hp: HParams) -> str:
    file_name = uid.rsplit("/", 1)[-1]
    if not hp.label_pattern:
        return file_name[slice(*hp.label_chars)]
    match = re.search(hp.label_pattern, file_name) or re.search(hp.label_pattern, uid)
    return (match[min(match.re.groups, 1)] or "") if match else ""


def _likeliest_classes(store: Store) -> np.ndarray:
    reader = Reader(store)
    codes = np.array([-1 if label is None else label.argmax() for label in reader.every(SOFT_EMOTION)])
    return np.where(reader.has_value(SOFT_EMOTION), codes, -1)
