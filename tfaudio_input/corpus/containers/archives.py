"""A corpus in one zip or tar file, laid out in a temporary folder so that any layout's reader can read it.

Audio that can be read where it lies stays in the archive. The folder then holds only the start of it, under its name.
"""

import contextlib
import dataclasses
import os
import posixpath
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tfaudio_input.corpus.containers.part_reader import open_container
from tfaudio_input.corpus.containers.parts import ByteRange, Part, Track
from tfaudio_input.corpus.containers.scratch import SCRATCH_PREFIX, using_scratch
from tfaudio_input.corpus.containers.tars import FETCH_IT, TAR_ENDINGS, DamagedTarError, Gap, Member, TarFile
from tfaudio_input.corpus.containers.zips import zip_members
from tfaudio_input.corpus.paths import is_audio_file, names_in
from tfaudio_input.corpus.utterance import Rejection, Utterance
from tfaudio_input.errors import BadInputError, CorpusError

ARCHIVE_ENDINGS = (".zip", *TAR_ENDINGS)
MAX_MEMBERS = 20_000_000
# Audio shrinks to a third at best, and text to a tenth. Far more means a file that was made to fill a disk.
MAX_GROWTH, ALLOWED_BYTES = 100, 1 << 30
_HEAD_BYTES = 4096  # Enough to tell a sample rate.
_UNPACK_IT = "Unpack it yourself, and pass the folder."


class Archive:
    """Lays the archive out at once. `close` removes the temporary folder.

    Args:
        path: The archive.
        scratch: Where the temporary folder goes. By default, in TMPDIR.

    Attributes:
        root: The folder to read: the archive's top, or the one folder there.
    """

    def __init__(self, path: Path, scratch: str | Path | None = None) -> None:
        self._path = str(path)
        self._parts: dict[str, Part] = {}  # Where each file of the folder really lies.
        self._rejections: list[Rejection] = []
        self._max_bytes = ALLOWED_BYTES + MAX_GROWTH * path.stat().st_size
        self._num_bytes = self._num_members = 0
        ending = next(ending for ending in ARCHIVE_ENDINGS if path.name.lower().endswith(ending))
        with using_scratch(scratch, f"unpack {path}"):
            self._temporary = tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=scratch)
            # Readers take hints from the name of a corpus's folder, so it is the archive's.
            self._top = Path(self._temporary.name).resolve() / (path.name[: -len(ending)].strip(".") or "_")
            with self.closing_on_error(), tqdm(desc="Unpacking", unit=" files", disable=None, leave=False) as progress:
                self._progress = progress
                self._top.mkdir()
                if ending == ".zip":
                    self._lay_out_zip()
                else:
                    self._lay_out_tar()
        names = names_in(self._top)
        self.root = self._top / names[0] if len(names) == 1 and (self._top / names[0]).is_dir() else self._top

    def close(self) -> None:
        self._temporary.cleanup()

    @contextlib.contextmanager
    def closing_on_error(self) -> Iterator[None]:
        """An error that leaves the block names the archive, rather than the folder that is then gone."""
        try:
            yield
        except BaseException as error:
            if not isinstance(error, GeneratorExit):
                self.close()
            if isinstance(error, CorpusError):
                raise CorpusError(self._renamed(str(error))) from None
            raise

    def relocated(self, items: Iterable[Utterance | Rejection]) -> Iterator[Utterance | Rejection]:
        """What a reader found in `root`, with the audio where it really lies, and no trace of the temporary folder."""
        yield from self._rejections
        with self.closing_on_error():
            for item in items:
                if isinstance(item, Rejection):
                    yield dataclasses.replace(item, file=self._renamed(item.file), reason=self._renamed(item.reason))
                    continue
                yield dataclasses.replace(
                    item,
                    audio=item.audio and self._address(item.audio),
                    stems=item.stems and {name: self._address(stem) for name, stem in item.stems.items()},
                    file=item.file and self._renamed(str(item.file)),
                )

    def _renamed(self, text: str) -> str:
        return text.replace(str(self._top), self._path).replace(str(self._top.parent), str(Path(self._path).parent))

    def _address(self, audio: Any) -> Any:
        if isinstance(audio, Track):
            return Track(self._address(audio.file), audio.stream)
        if isinstance(audio, Part):  # The archive holds Parquet files or tar shards.
            return dataclasses.replace(audio, name=self._renamed(audio.name))
        return self._parts.get(str(audio), audio)

    def _lay_out_zip(self) -> None:
        members = zip_members(self._path)
        for _, member in members:
            self._count(member.size)
        with open_container(self._path) as file:
            for name, member in members:
                if is_audio_file(name):
                    head = []
                    with contextlib.suppress(BadInputError):  # Converting it will reject it, with the reason.
                        head = list(islice(member.pieces(file, _HEAD_BYTES), 1))
                    self._write(name, member.size, head, member)
                    continue
                try:
                    self._write(name, member.size, member.pieces(file))
                except BadInputError as error:  # It may be the metadata, without which all would be misread.
                    raise CorpusError(str(error)) from None

    def _lay_out_tar(self) -> None:
        links = []
        try:
            with TarFile(self._path) as tar:
                for member in tar.members():
                    if isinstance(member, Gap):  # The lost member may be the metadata.
                        raise DamagedTarError(f"is damaged at byte {member.offset:,}, or is no tar file. {FETCH_IT}")
                    self._count(member.size)
                    if member.kind == "file":
                        self._add_file(tar, member)
                    elif member.kind.endswith("link"):
                        links.append(member)
                    elif member.kind != "folder":
                        self._reject(member.name, "is a special or sparse file. Pack it as an ordinary one")
        except DamagedTarError as error:
            raise CorpusError(f"{self._path}: {error}") from None
        for link in links:
            self._add_link(link)

    def _add_file(self, tar: TarFile, member: Member) -> None:
        if is_audio_file(member.name) and not tar.is_compressed:
            head = tar.pieces(member.offset, min(member.size, _HEAD_BYTES))
            self._write(member.name, member.size, head, tar.part(member))
        else:
            self._write(member.name, member.size, tar.pieces(member.offset, member.size))

    def _add_link(self, link: Member) -> None:
        """No symbolic link is ever made, so none can lead a later member, or a reader, out of the folder."""
        start = posixpath.dirname(link.name) if link.kind == "symbolic link" else ""
        target = os.path.normpath(self._top / start / link.target)
        if target not in self._parts:
            self._reject(
                link.name, f"is a link to {link.target}, which is no file in the archive. Pack the file itself"
            )
        elif (path := self._place(link.name)) and not path.exists():
            path.hardlink_to(target)
            self._parts[str(path)] = dataclasses.replace(self._parts[target], name=f"{self._path}/{link.name}")

    def _write(self, name: str, size: int, content: Iterable[bytes], in_place: Part | None = None) -> None:
        """Of a member that is read `in_place`, `content` is only the start. The rest takes no room."""
        self._progress.update()
        if not (path := self._place(name)):
            return
        with path.open("wb") as file:
            file.writelines(content)
            file.truncate(size)
        self._parts[str(path)] = in_place or ByteRange(file=str(path), name=f"{self._path}/{name}", size=size, offset=0)

    def _place(self, name: str) -> Path | None:
        """Where a member goes. None, with a rejection, if it has no place inside the folder."""
        try:
            safe = tarfile.data_filter(tarfile.TarInfo(name), str(self._top))
            path = Path(os.path.normpath(self._top / safe.name))
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.is_dir():
                return path
        except (tarfile.FilterError, ValueError):
            self._reject(name, "would lie outside the archive's folder. Pack it under a path without `..`")
            return None
        except (FileExistsError, NotADirectoryError):
            pass
        self._reject(name, "has a name that is both a file and a folder in the archive. Rename one")
        return None

    def _reject(self, name: str, reason: str) -> None:
        self._rejections.append(Rejection(file=f"{self._path}/{name}", reason=reason))

    def _count(self, size: int) -> None:
        self._num_bytes += size
        self._num_members += 1
        if self._num_members > MAX_MEMBERS:
            raise CorpusError(f"{self._path}: has over {MAX_MEMBERS:,} members, which is the limit. {_UNPACK_IT}")
        if self._num_bytes > self._max_bytes:
            raise CorpusError(
                f"{self._path}: unpacks to over {self._max_bytes / 2**30:.1f} GiB, which is the limit for an archive "
                f"of its size. {_UNPACK_IT}"
            )
