"""Lists a corpus's files, and tells audio from the rest."""

import os
import re
from collections import Counter, deque
from pathlib import Path

_VIDEO_ENDINGS = ("mp4", "m4v", "mov", "mkv", "avi", "wmv", "flv", "mpg", "mpeg")
# In order of preference, where one name exists with several endings.
AUDIO_ENDINGS = (
    *("wav", "wave", "flac", "aiff", "aif", "aifc", "sph", "w64", "rf64", "caf", "au"),
    *("ogg", "oga", "opus", "mp3", "m4a", "aac", "webm", "wma", "mka", "m4b"),
    *_VIDEO_ENDINGS,
)
AUDIO_FOLDERS = ("wavs", "wav", "audio", "audios", "clips", "flac", "mp3", "recordings")
SPREADSHEET_ENDINGS = ("xlsx", "xls", "ods")
TABLE_ENDINGS = ("csv", "tsv", "psv", "jsonl", "ndjson", *SPREADSHEET_ENDINGS)
_LIST_ENDINGS = (*TABLE_ENDINGS, "txt", "json", "list", "scp")
_NOTICE = re.compile(r"\A(?:readme|licen|copying)|md5|sha\d|checksum|\.(?:m3u8?|log|py|sh|ipynb)\Z", re.IGNORECASE)

_OUR_HEADS = {
    "manifest.json": re.compile(rb'\{\s*"format_version": \d+,\s*"finished"'),
    "rejected.tsv": re.compile(rb"(?:\xef\xbb\xbf)?file\tline\tuid\treason"),
}
_OUR_DATA = re.compile(r"/(?:shard-[^/]*\.tfr|(?:index|former)[^/]*\.bin|[^/]*\.superseded)\Z")


def is_audio_file(name: str) -> bool:
    stem, _, ending = name.rpartition(".")
    return bool(stem) and ending.lower() in AUDIO_ENDINGS


def is_video(name: str) -> bool:
    return name.rpartition(".")[2].lower() in _VIDEO_ENDINGS


def list_ending(name: str) -> str:
    return name.lower().removesuffix(".gz").rpartition(".")[2]


def is_notice(file: str) -> bool:
    """Whether the file is about the corpus as a whole, like a licence or a list of checksums."""
    return _NOTICE.search(file.rpartition("/")[2]) is not None


def may_be_metadata(file: str) -> bool:
    return list_ending(file) in _LIST_ENDINGS and not is_notice(file)


def without_ending(name: str) -> str:
    """Takes off only an audio ending, as ids may hold dots."""
    return name.rpartition(".")[0] if is_audio_file(name) else name


def ending_rank(name: str) -> int:
    return AUDIO_ENDINGS.index(name.rpartition(".")[2].lower())


def folder_of(file: str | Path) -> str:
    return str(file).rpartition("/")[0]


def absolute(path: str | Path) -> Path:
    """Keeps links as they are: a download cache's files point at blobs that have neither name nor neighbours."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def names_in(folder: Path) -> list[str]:
    """The visible names in a folder, sorted. A folder that is missing or unreadable has none."""
    try:
        return sorted(name for name in os.listdir(folder) if _visible(name))  # noqa: PTH208 (names are enough)
    except (OSError, ValueError):
        return []


def list_files(root: Path, skipped: Counter[str]) -> list[str]:
    """Every visible file under `root` but ours, sorted. Links are followed, and each folder is visited once."""
    files = []
    seen = set()
    waiting = deque([str(root)])
    while waiting:
        folder = waiting.popleft()
        try:
            status = Path(folder).stat()
            if (status.st_dev, status.st_ino) in seen:
                skipped["links to a folder that is already read"] += 1
                continue
            seen.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as listing:
                entries = sorted((entry for entry in listing if _visible(entry.name)), key=lambda entry: entry.name)
        except OSError as error:
            skipped[f"folders that can't be listed ({error.strerror})"] += 1
            continue
        for entry in entries:
            if not (is_folder(entry.path) if entry.is_symlink() else entry.is_dir()):
                files.append(entry.path)
            elif entry.is_symlink():
                waiting.append(entry.path)
            else:
                waiting.appendleft(entry.path)  # Real folders go first, so that they keep their own names.
    return without_our_output(sorted(files))


def without_our_output(files: list[str]) -> list[str]:
    """Leaves out what a conversion wrote, finished or not: `--out` may lie inside a corpus."""
    marks = {file for file in files if file.rpartition("/")[2] in _OUR_HEADS and _is_ours(file)}
    folders = {folder_of(file) for file in marks}
    if not folders:
        return files
    ours = marks.union(file for file in files if folder_of(file) in folders and _OUR_DATA.search(file))
    return [file for file in files if file not in ours]


def _is_ours(file: str) -> bool:
    path = Path(file)
    try:
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            return _OUR_HEADS[path.name].match(stream.read(100)) is not None
    except OSError:
        return False


def is_folder(path: str | Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on a name that is too long)


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
