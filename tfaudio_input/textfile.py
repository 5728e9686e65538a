"""Turns the bytes of a text file into text, whatever encoding it was saved in."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from tfaudio_input.errors import CorpusError

# Low, since ids and paths dilute the score of a right guess.
MIN_CONFIDENCE = 0.04
MAX_TEXT_BYTES = 1 << 30
HEAD_BYTES = 1 << 16

# Hardly any file is in these, and Windows' curly quotes pass for their letters.
_OBSOLETE = ("mac-latin2", "mac-iceland", "mac-turkish")
_SAVE_AGAIN = "Save it as UTF-8."
_SAVE_OR_NAME = "Save it as UTF-8, or pass the right --encoding=NAME."
_LINE = re.compile(r"([^\r\n]*)(?:\r{0,2}\n|\r|\Z)")


def read_text(path: str | Path) -> str:
    """The file's text without a byte order mark, its line endings untouched. A `.gz` file is unpacked.

    The encoding is detected. It is for files to which `--encoding` doesn't apply, so no error names that flag.
    """
    return _read(path, None, _SAVE_AGAIN)[0]


def read_with_encoding(path: str | Path, encoding: str | None = None) -> tuple[str, str]:
    """The same text, and the encoding that it was in. `encoding` is the user's `--encoding`, if any."""
    return _read(path, encoding, _SAVE_OR_NAME)


def read_head(path: str | Path, encoding: str | None = None) -> str:
    """The start of a file, good enough to tell what kind of file it is. Some characters may be wrong."""
    with _opened(path, _SAVE_OR_NAME) as file:
        return _decode(file.read(HEAD_BYTES), encoding, "replace")[0]


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Every line with its number. Unlike `str.splitlines`, this breaks only where an editor does."""
    return enumerate((match[1] for match in _LINE.finditer(text) if match[0]), start=1)


def filled_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that aren't blank, with their numbers, stripped of spaces and of the marks that joined files leave."""
    for number, line in numbered_lines(text):
        if line := line.strip("\ufeff\x1a").strip():
            yield number, line


def _read(path: str | Path, encoding: str | None, remedy: str) -> tuple[str, str]:
    with _opened(path, remedy) as file:
        # Seeking measures a gzipped file without holding it in memory.
        file.seek(MAX_TEXT_BYTES)
        if file.read(1):
            raise CorpusError(f"{path}: holds over {MAX_TEXT_BYTES >> 20} MiB of text. Split it into smaller files.")
        file.seek(0)
        text, encoding, confidence = _decode(file.read(), encoding, "strict")
    if confidence < MIN_CONFIDENCE:
        raise CorpusError(f"{path}: can't tell its encoding. {remedy}")
    return text, encoding


def _decode(data: bytes, encoding: str | None, errors: str) -> tuple[str, str, float]:
    """The text, its encoding, and how sure that is."""
    import chardet  # Slow to import, and `tfaudio --help` has no use for it.

    confidence = 1.0
    if encoding is None:
        guess = chardet.detect(data, max_bytes=max(len(data), 1), prefer_superset=True, exclude_encodings=_OBSOLETE)
        encoding, confidence = guess["encoding"] or "utf-8", guess["confidence"]
    return data.decode(encoding, errors).removeprefix("\ufeff"), encoding, confidence


@contextmanager
def _opened(path: str | Path, remedy: str) -> Iterator[BufferedIOBase]:
    """`remedy` is for a wrong encoding."""
    path = Path(path)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CorpusError(f"{path}: is not a whole gzip file ({error}). Fetch or pack it again.") from None
    except OSError as error:
        raise CorpusError(f"{path}: {error.strerror or error}. Check the path.") from None
    except (UnicodeError, LookupError) as error:
        raise CorpusError(f"{path}: {error}. {remedy}") from None
