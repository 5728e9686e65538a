"""Writes what a report flags as a file for the setting `exclude`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tfaudio_input.errors import SettingsError, suggest
from tfaudio_input.plan.splits import SPLIT_IDS
from tfaudio_input.records.storage import naming_storage_errors
from tfaudio_input.spreadsheet import table_text


def flagged_uids(findings: Mapping[str, list[dict[str, Any]]], kinds: Iterable[str] | None) -> dict[str, str]:
    """Uid to reason. Of each group of duplicates one is spared: the first in its most held-out split."""
    chosen = list(findings if kinds is None else [kinds] if isinstance(kinds, str) else kinds)
    reasons: dict[str, str] = {}
    for kind in chosen:
        if kind not in findings:
            raise SettingsError(f"There is no kind of finding {kind!r}. {suggest(kind, findings)}")
        for facts in findings[kind]:
            if "uids" in facts:
                spared = facts["uids"][facts["splits"].index(max(facts["splits"], key=SPLIT_IDS.__getitem__))]
                for uid in facts["uids"]:
                    if uid != spared:
                        reasons.setdefault(uid, f"duplicate of {spared}")
            else:
                reasons.setdefault(facts["uid"], kind)
    return reasons


def new_file(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if path.exists():
        raise SettingsError(
            f"{path} exists, and may be a list of your own. Delete it, or name a new file: "
            f"with --exclude={path}, that gets its uids too."
        )
    return path


def write_uids(name: str | os.PathLike[str], reasons: Mapping[str, str]) -> None:
    path = new_file(name)
    text = table_text(["uid", "reason"], reasons.items(), "," if path.suffix.lower() == ".csv" else "\t")
    with naming_storage_errors(f"Can't write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:  # Without the byte order mark, Excel takes UTF-8 for the local code page.
            file.write(text.encode("utf-8-sig"))
