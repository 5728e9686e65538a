"""Lists tar shards, and reads the small members that hold their metadata."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tfaudio_input.corpus.containers.parts import Part
from tfaudio_input.corpus.containers.tars import FETCH_IT, DamagedTarError, Gap, Member, TarFile
from tfaudio_input.corpus.paths import is_audio_file
from tfaudio_input.errors import BadInputError

# An audio member's address, another member's bytes or None if they were not wanted, or the fault of either.
Content = Part | bytes | BadInputError | None


@dataclass
class Listing:
    """A shard's members in order. Where some are lost there is a fault without a name."""

    path: Path
    members: list[tuple[str, Content]] = field(default_factory=list)

    @property
    def faults(self) -> list[BadInputError]:
        return [content for name, content in self.members if not name and isinstance(content, BadInputError)]


def list_shards(paths: Sequence[Path], is_wanted: Callable[[Member], bool] = lambda member: False) -> Iterator[Listing]:
    """Of a plain shard only the headers are read. Compressed ones must be read whole, so they are read side by side."""
    if all(path.suffix.lower() == ".tar" for path in paths):
        yield from (list_shard(path, is_wanted) for path in paths)
        return
    threads = ThreadPoolExecutor()
    try:
        yield from threads.map(lambda path: list_shard(path, is_wanted), paths)
    finally:
        threads.shutdown(cancel_futures=True)


def list_shard(path: Path, is_wanted: Callable[[Member], bool], limit: int | None = None) -> Listing:
    """Stops after `limit` members."""
    listing = Listing(path)
    try:
        with TarFile(str(path)) as tar:
            for member in tar.members():
                if isinstance(member, Gap):
                    listing.members.append(
                        ("", BadInputError(f"{path} is damaged at byte {member.offset:,}. {FETCH_IT}"))
                    )
                elif member.kind != "folder" and not _is_hidden(member.name):
                    listing.members.append((member.name, _content(tar, member, is_wanted)))
                if len(listing.members) == limit:
                    break
    except DamagedTarError as error:
        fault = BadInputError(f"{path} {error}")
        if error.spoils_all:
            listing.members = [(name, fault) for name, _ in listing.members]
        listing.members.append(("", fault))
    return listing


def _content(tar: TarFile, member: Member, is_wanted: Callable[[Member], bool]) -> Content:
    if member.kind != "file":
        return BadInputError(f"{member.name} is a {member.kind}. Pack the file itself")
    if is_audio_file(member.name):
        return tar.part(member)
    return b"".join(tar.pieces(member.offset, member.size)) if is_wanted(member) else None


def _is_hidden(name: str) -> bool:
    """macOS packs a `._` file beside each."""
    return name.rpartition("/")[2].startswith(".")
