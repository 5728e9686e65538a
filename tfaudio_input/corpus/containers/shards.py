"""What the files of every packed corpus have in common: their names, their splits, and what lies beside them."""

import re
from collections import Counter
from itertools import accumulate
from pathlib import Path

from tfaudio_input.corpus.source import Source
from tfaudio_input.corpus.splits import SplitFolders, split_mentioned
from tfaudio_input.corpus.utterance import Split
from tfaudio_input.display import first_few
from tfaudio_input.errors import CorpusError

_MIN_WEIGHT = 4
_ENDINGS = re.compile(r"(?:\.(?:parquet|tar|tgz|tbz2|txz|gz|bz2|xz|jsonl?))+\Z", re.IGNORECASE)
# As in `train-00000-of-00004-1a2b3c4d5e6f7a8b`, `cuts.000000` and `audio_7`.
_SHARD_NUMBER = re.compile(r"(?:\A|[-_.])\d+(?:-of-\d+(?:-[0-9a-f]+)?)?\Z")


def shard_name(source: Source, file: Path) -> str:
    """The file's path in the corpus, without its endings."""
    return _ENDINGS.sub("", source.relative(file))


def is_numbered(file: Path) -> bool:
    return _SHARD_NUMBER.search(_ENDINGS.sub("", file.name)) is not None


def shard_splits(source: Source, files: list[Path]) -> dict[Path, Split | None]:
    """The files to read, each with the split that its name or its folders give it.

    Where some have a split, those that have none are left out, as they are by the loaders that the corpus was made
    for: Common Voice's `invalidated` is no training data.
    """
    series = {file: _series(source, file) for file in files}
    folders = SplitFolders(series.values())
    if folders.doubtful:
        raise CorpusError(
            f"{source.root}: can't tell whether {first_few(folders.doubtful)} is a split. Pass only the folder or file "
            "that you mean, or name it train, valid or test."
        )
    splits = {file: folders.split_of(name) for file, name in series.items()}
    if not any(splits.values()):  # One series alone, such as `test.clean-0000`.
        splits = {file: split_mentioned(Path(name).name) or source.split_of(file) for file, name in series.items()}
    if not any(splits.values()):
        source.explain(f"Files: {first_few(map(source.relative, files), 3)}")
        return splits
    counts = Counter(f"{series[file]} = {split}" for file, split in splits.items() if split)
    source.explain(f"Files: {first_few(counts, 12)}")
    left_out = [source.relative(file) for file, split in splits.items() if not split]
    source.skipped[f"files that belong to no split ({first_few(left_out, 3)}); convert them on their own"] += len(
        left_out
    )
    return {file: split for file, split in splits.items() if split}


def _series(source: Source, file: Path) -> str:
    """What the shards of one split have in common."""
    folder, _, name = shard_name(source, file).rpartition("/")
    return f"{folder}/{_SHARD_NUMBER.sub('', name)}".strip("/")


def outweigh_loose_audio(source: Source, files: list[Path]) -> bool:
    """Whether these files are the corpus, and any audio files beside them only samples. --format settles it."""
    if source.options.format or not source.audio:
        return True
    # Audio that was packed, or unpacked, is as large as its copy.
    room = sum(map(_size, files)) // _MIN_WEIGHT
    return all(total <= room for total in accumulate(_size(Path(audio)) for audio in source.audio))


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
