"""The checksummed JSON of a records folder's manifest, which both the settings and the records are read from."""

import json
from collections.abc import Mapping
from typing import Any

import xxhash

MANIFEST_NAME = "manifest.json"


def fingerprint(value: Any) -> str:
    """A short hash of anything JSON-ready."""
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())


def encode_manifest(content: Mapping[str, Any]) -> bytes:
    return json.dumps({**content, "checksum": fingerprint(content)}, indent=1).encode()


def decode_manifest(data: bytes) -> dict[str, Any]:
    """The content without its checksum. Raises `ValueError` if it is not what was written."""
    try:
        content = json.loads(data)
    except RecursionError as error:
        raise ValueError(error) from None
    if not isinstance(content, dict) or content.pop("checksum", None) != fingerprint(content):
        raise ValueError("it fails its checksum")
    return content


def manifest_at(url: str) -> dict[str, Any]:
    """The content of a folder's manifest, for those who need nothing else of the folder."""
    import fsspec  # Slow to import, and `tfaudio --help` has no use for it.

    filesystem, key = fsspec.url_to_fs(f"{url.rstrip('/')}/{MANIFEST_NAME}")
    return decode_manifest(filesystem.cat_file(key))
