"""Where inference finds a text encoder: in a records folder's manifest, or in a small file of its own."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tfaudio_input.errors import RecordsError, SettingsError
from tfaudio_input.settings.manifest_file import MANIFEST_NAME, decode_manifest, manifest_at
from tfaudio_input.text.probes import check_probes

_KEY = "text_encoder"  # In a manifest and in an encoder's own file alike.


def read_encoder(path: str | os.PathLike[str], tokenizer: Callable[[str], Any] | None) -> Mapping[str, Any]:
    """What `TextEncoder.to_dict` gave. Refuses a tokenizer other than the one whose ids the records hold."""
    import fsspec  # Slow to import, and conversion's workers have no use for it.

    if not isinstance(path, str | os.PathLike):
        raise SettingsError(
            f"Give one records folder or a saved encoder's file, and not {path!r:.80}. "
            "For joined folders, save the dataset's: data.text_encoder().save(file)."
        )
    url = os.fspath(path)
    try:
        filesystem, key = fsspec.url_to_fs(url)
        if not filesystem.isfile(key):
            content = manifest_at(url)
        else:
            data = filesystem.cat_file(key)
            content = json.loads(data)
            if "checksum" in content:  # The manifest itself was named.
                content = decode_manifest(data)
        encoder = content[_KEY]
        if encoder and content.get("settings", {}).get("intersperse_blanks"):
            encoder = {**encoder, "intersperse_blanks": True}  # As in the batches under the folder's own settings.
    except (OSError, ValueError, KeyError, TypeError, ImportError, RecursionError) as error:
        raise RecordsError(
            f"Can't read a text encoder from {url} ({error!r}). "
            f"Name a folder that holds the records' {MANIFEST_NAME}, or a file that TextEncoder.save wrote."
        ) from None
    if not encoder:
        raise RecordsError(
            f"{url} doesn't say how text was encoded: the records are unfinished, or hold no text that was."
        )
    if tokenizer is not None:
        check_probes(url, content.get("tokenizer_probes", {}), tokenizer)
    return encoder


def write_encoder(path: str | os.PathLike[str], encoder: Mapping[str, Any]) -> None:
    file = Path(path).expanduser()
    if "://" in os.fspath(path) or file.is_dir() or file.name == MANIFEST_NAME:
        raise SettingsError(f"Can't save a text encoder as {path}. Name a file on a disk, such as text.json.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({_KEY: encoder}, ensure_ascii=False, indent=1), encoding="utf-8")
