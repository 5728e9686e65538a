"""Plain folders of audio, whose subfolders may name splits, speakers or emotions."""

import re
from collections import Counter
from functools import partial
from itertools import takewhile
from pathlib import Path

from tfaudio_input.corpus.labels import canonical_emotion, is_emotion, is_gender, is_language
from tfaudio_input.corpus.layout import FolderLayout, Items
from tfaudio_input.corpus.paths import AUDIO_FOLDERS, folder_of
from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.splits import SplitFolders, split_mentioned, words
from tfaudio_input.corpus.utterance import Rejection, Utterance
from tfaudio_input.display import first_few
from tfaudio_input.errors import CorpusError

_NOT_NAMES = {
    "classes": "zero one two three four five six seven eight nine yes no up down left right on off go stop unknown "
    "silence class positive negative real fake bonafide spoof normal abnormal healthy blues classical country disco "
    "hiphop jazz metal pop reggae rock dog cat bird car siren rain wind engine cough laugh bed house tree wow"
    " background other",
    "sources": "clean noisy noise speech music mix mixture vocals drums bass guitar piano source target reference "
    "enhanced reverb mic channel ch raw original processed augmented",
    "parts of the corpus": "part fold batch chunk shard disc cd chapter book session day set dr dialect region "
    + " ".join(AUDIO_FOLDERS),
}
_SPEAKER_ID = re.compile(r"(?:speaker|spk|spkr|actor|talker)[-_ ]?\w*", re.IGNORECASE)
_CLASS_PARENTS = ("classes", "labels", "genres", "categories", "words", "commands", "keywords")

# For each folder with audio, the folders on the way to it that may be labels, each as its depth and name.
_Levels = dict[str, list[tuple[int, str]]]


def recognise(source: Source, audio: list[str], splits: SplitFolders) -> FolderLayout:
    """Folder names are speakers only where nothing suggests that they are something else."""
    if not splits.splits:
        _refuse_splits_in_names(source, audio)
    levels = _label_folders(source, audio, splits)
    firsts = {folder: labels[0] for folder, labels in levels.items() if labels}
    names = sorted({name for _, name in firsts.values()})
    if len(names) < 2 or 2 * sum(source.relative_folder(file) in firsts for file in audio) <= len(audio):
        return AUDIO
    others = [name for name in names if not is_emotion(name)]
    if not others:
        return EMOTIONS
    if source.options.speaker:
        return AUDIO
    if len(names) - len(others) >= max(len(others), 2):
        raise CorpusError(
            f"{source.root}: its folders are named after emotions, except for {first_few(others)}. "
            "Pass --format=emotions, --format=speakers, or --format=audio for no labels."
        )
    folder, (depth, _) = min(firsts.items())
    if meaning := _other_meaning(names, [source.root.name, *folder.split("/")][depth]):
        raise CorpusError(
            f"{source.root}: the folders {first_few(names)} look like {meaning}, not speakers. Say what each level is, "
            f"as in --pattern='{'*/' * depth}{{emotion}}/**' for classes, with {{stem}} for sources, {{speaker}} or "
            "`*`. Or pass --format=speakers, or --format=audio for no labels."
        )
    parents = set(map(folder_of, splits.splits))
    for folder, (depth, name) in sorted(firsts.items()):
        if "/".join(folder.split("/")[:depth]) in parents:
            raise CorpusError(
                f"{source.root}: the folder {name} lies beside {first_few(splits.splits)}, and is no known split. "
                "Name it train, valid or test, or move it out. If all are speakers, pass "
                f"--pattern='{'*/' * depth}{{speaker}}/**'."
            )
    return SPEAKERS


def _refuse_splits_in_names(source: Source, audio: list[str]) -> None:
    examples = {}
    for file in audio:
        if not (split := split_mentioned(file.rpartition("/")[2])):
            return
        examples[split] = source.relative(file)
    if len(examples) > 1:
        raise CorpusError(
            f"{source.root}: the names of the files hold splits ({first_few(examples.values())}). Pass "
            "--pattern='**/{split}_*' or the like to use them, or --format=audio to do without."
        )


def _other_meaning(names: list[str], parent: str) -> str | None:
    """What the names suggest, if not speakers."""
    if parent.lower() in _CLASS_PARENTS:
        return "classes"
    if all(map(is_language, names)) or all(map(is_gender, names)):
        return "groups of speakers"
    for meaning, known in _NOT_NAMES.items():
        if 3 * sum(word in known.split() for name in names for word in words(name)[:1]) >= len(names):
            return meaning
    return None


def _read(label: str | None, source: Source, audio: list[str], splits: SplitFolders) -> Items:
    levels = _label_folders(source, audio, splits)
    uids = Counter(map(source.uid, audio))
    roles = [label] if label else []
    if label == "speaker" and all(len(labels) > 1 and is_emotion(labels[1][1]) for labels in levels.values()):
        roles.append("emotion")
    for folder, labels in [item for item in sorted(levels.items()) if roles and item[1]][:1]:
        meanings = (f"{name} = {role}" for (_, name), role in zip(labels, roles, strict=False))
        source.explain(f"Folder levels: in {folder}/, {', '.join(meanings)}")
    for file in audio:
        uid = source.uid(file)
        if uids[uid] > 1:  # a.wav beside a.flac
            uid = source.relative(file)
        said = dict(zip(roles, (name for _, name in levels[source.relative_folder(file)]), strict=False))
        if label and not said:
            yield Rejection(file=file, uid=uid, reason=f"lies in no {label}'s folder. Move it into one")
        else:
            emotion = canonical_emotion(said.get("emotion", "")) or None
            yield Utterance(uid=uid, audio=Path(file), speaker=said.get("speaker"), emotion=emotion)


def _label_folders(source: Source, audio: list[str], splits: SplitFolders) -> _Levels:
    """Leaves out the splits, the wrappers that all share, and what lies above names such as `speaker_01`."""
    levels = {}
    for folder in set(map(source.relative_folder, audio)):
        parts = folder.split("/") if folder else []
        levels[folder] = [
            (depth, name) for depth, name in enumerate(parts) if "/".join(parts[: depth + 1]) not in splits.splits
        ]
    names = [{name for _, name in level} for level in zip(*levels.values(), strict=False)]
    shared = len(list(takewhile(lambda level: len(level) == 1, names)))
    if all(len(labels) == shared for labels in levels.values()):  # One speaker's folder is no wrapper.
        shared = max(shared - 1, 0)
    if shared < len(names) and not all(map(is_emotion, names[shared])):
        ids = (at for at in range(shared, len(names)) if all(map(_SPEAKER_ID.fullmatch, names[at])))
        shared = next(ids, shared)
    return {folder: labels[shared:] for folder, labels in levels.items()}


AUDIO = FolderLayout("audio", "audio files", partial(_read, None))
SPEAKERS = FolderLayout("speakers", "<speaker>/**.wav", partial(_read, "speaker"))
EMOTIONS = FolderLayout("emotions", "<emotion>/**.wav", partial(_read, "emotion"))
LAYOUTS = (AUDIO, SPEAKERS, EMOTIONS)
