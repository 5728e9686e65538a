"""Makes the names in joined folders mean one thing each. Earlier folders keep theirs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tfaudio_input.corpus import canonical_emotion
from tfaudio_input.corpus.labels import SOFT_EMOTION
from tfaudio_input.records.folder import Folder
from tfaudio_input.records.version_1 import with_corpus


def with_joined_names(folders: Sequence[Folder]) -> list[Folder]:
    """The folders, with speakers and emotions renamed so that equal names, and no others, mean the same.

    A speaker whose name another public corpus has used becomes "corpus/name". An emotion takes its first spelling.
    """
    corpus_of_speaker: dict[str, str] = {}
    spellings: dict[str, str] = {}
    known: set[str] = set()

    def respelt(name: str) -> str:
        return name if name in known else spellings.get(canonical_emotion(name), name)

    if len(folders) > 1:
        folders = [with_corpus(folder) for folder in folders]
    joined = []
    for folder in folders:
        manifest, corpus = folder.manifest, folder.manifest.corpus
        speakers = manifest.categories["speaker"]
        if corpus:
            speakers = [
                name if corpus_of_speaker.setdefault(name, corpus) == corpus else f"{corpus}/{name}"
                for name in speakers
            ]
        emotions = [respelt(name) for name in manifest.categories["emotion"]]
        schema = dict(manifest.schema)
        classes: tuple[str, ...] = ()
        if soft := schema.get(SOFT_EMOTION):
            classes = _distinctly(respelt, soft.classes)
            schema[SOFT_EMOTION] = replace(soft, classes=classes)
        for name in (*emotions, *classes):
            known.add(name)
            spellings.setdefault(canonical_emotion(name), name)
        categories = {"speaker": speakers, "emotion": emotions}
        joined.append(replace(folder, manifest=replace(manifest, categories=categories, schema=schema)))
    return joined


def merged_names(names_by_folder: Iterable[Iterable[str]]) -> list[str]:
    """Each name once, at its first place, so that a later folder changes no position."""
    return list(dict.fromkeys(name for names in names_by_folder for name in names))


def _distinctly(rename: Callable[[str], str], names: Sequence[str]) -> tuple[str, ...]:
    """The new names, unless two entries of one soft label would get the same."""
    renamed = tuple(map(rename, names))
    return renamed if len(set(renamed)) == len(names) else tuple(names)
