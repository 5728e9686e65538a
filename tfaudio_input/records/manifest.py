"""manifest.json: what a records folder holds, and whether it is finished."""

from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Annotated, Any

import msgspec

from tfaudio_input.errors import DamagedRecordsError, RecordsError
from tfaudio_input.records.schema import Field
from tfaudio_input.records.storage import Storage
from tfaudio_input.settings import HParams
from tfaudio_input.settings.manifest_file import MANIFEST_NAME, decode_manifest, encode_manifest
from tfaudio_input.text.probes import Probes

FORMAT_VERSION = 2
MAX_MANIFEST_BYTES = 1 << 28

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


@dataclass(frozen=True)
class Shard:
    name: str
    records: Count
    bytes: Count
    digest: str  # Of its records' checksums.
    append: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0  # Which append brought its records. 0 is the conversion.

    @property
    def number(self) -> int:
        """That in the name of one of our shards."""
        return int(self.name.removeprefix("shard-").partition(".")[0])


@dataclass(frozen=True)
class IndexColumn:
    """Where one array lies in the index file."""

    dtype: str
    shape: list[Count]
    offset: Count
    crc: int


@dataclass(frozen=True)
class FormerFile:
    """The file that describes the records that the folder no longer holds."""

    name: str
    bytes: Count
    digest: str


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    finished: bool = False
    generation: Count = 0  # Counts rewrites. It is part of each file's name, so that old and new can coexist.
    settings: dict[str, Any] = field(default_factory=dict)
    preset: str | None = None
    given_settings: list[str] = field(default_factory=list)  # Those that the user set on top of the preset.
    corpus: str = ""  # The public corpus whose own numbering the speakers have, if any.
    schema: dict[str, Field] = field(default_factory=dict)
    text_encoder: dict[str, Any] | None = None
    tokenizer_probes: Probes = field(default_factory=dict)  # Where a tokenizer gave ids of its own.
    unknown_symbols: dict[str, int] = field(default_factory=dict)
    rejected: int = 0
    soft_labels_are_derived: bool = False  # All of soft_emo_labels was made from the hard emotions.
    made_from_int16: list[str] = field(default_factory=list)  # Float fields that came from stored int16 waveforms.
    source: str = ""  # Fingerprint of the corpus that was converted.
    additions: dict[str, str] = field(default_factory=dict)  # Added field to the fingerprint of its source.
    extractors: dict[str, str] = field(default_factory=dict)  # Extracted field to the fingerprint of the code.
    categories: dict[str, list[str]] = field(default_factory=dict)  # The names behind the index's ids.
    sorted_names: dict[str, Count] = field(default_factory=dict)  # How many of those came before any append.
    shards: list[Shard] = field(default_factory=list)
    columns: dict[str, IndexColumn] = field(default_factory=dict)
    former: FormerFile | None = None
    superseded: list[list[str]] = field(default_factory=list)  # Per change, the old manifest and the files it replaced.

    @property
    def hp(self) -> HParams:
        return HParams.restore(self.settings, self.preset, self.given_settings)

    @cached_property
    def records(self) -> int:
        return sum(shard.records for shard in self.shards)

    @cached_property
    def largest_shard(self) -> int:
        """In bytes."""
        return max(shard.bytes for shard in self.shards)

    @property
    def holds_phones(self) -> bool:
        """Whether the records' `inputs` and `durations` come from alignments."""
        return bool(self.text_encoder and self.text_encoder.get("phones"))

    def has_int16_rounding(self, name: str) -> bool:
        """Whether a field is stored as int16, or was made from waveforms that were."""
        return name in self.made_from_int16 or (name in self.schema and self.schema[name].stored_as == "int16")

    def facts(self) -> dict[str, Any]:
        """Its keys, for the manifest that follows it."""
        return {key.name: getattr(self, key.name) for key in fields(self)}

    def names(self, category: str) -> list[str]:
        """The speakers or emotions in the order of their ids: sorted, and then those that appends brought."""
        names = self.categories[category]
        count = self.sorted_names.get(category, len(names))
        return sorted(names[:count]) + names[count:]

    @property
    def index_name(self) -> str:
        return f"index{self._generation_tag}.bin"

    @property
    def former_name(self) -> str:
        return f"former{self._generation_tag}.bin"

    @property
    def file_names(self) -> set[str]:
        """The files of these records, beside the manifest."""
        return {self.index_name, *(shard.name for shard in self.shards), *([self.former.name] if self.former else [])}

    def shard_name(self, number: int) -> str:
        return f"shard-{number:05d}{self.shard_ending}"

    @property
    def shard_ending(self) -> str:
        return f"{self._generation_tag}.tfr"

    @property
    def _generation_tag(self) -> str:
        return f".g{self.generation}" if self.generation else ""


def write_manifest(storage: Storage, manifest: Manifest, name: str = MANIFEST_NAME) -> None:
    """Replaces the manifest in one step that survives a power cut."""
    storage.write(name, encode_manifest(asdict(manifest)))


def read_manifest(storage: Storage, name: str = MANIFEST_NAME) -> Manifest:
    try:
        content = decode_manifest(storage.read_all(name, MAX_MANIFEST_BYTES))
        if (version := content["format_version"]) not in range(1, FORMAT_VERSION + 1):
            raise RecordsError(f"{storage.url} has format version {version}. Upgrade tfaudio_input to read it.")
        return msgspec.convert(content, Manifest)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise damaged_manifest(storage, str(error)) from None


def damaged_manifest(storage: Storage, problem: str) -> DamagedRecordsError:
    return DamagedRecordsError(
        f"{storage.path(MANIFEST_NAME)} is damaged or is not ours ({problem}). "
        "Restore it from a copy, or convert into a new folder."
    )
