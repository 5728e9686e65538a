"""Reads and writes the values of a settings file."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from tfaudio_input.errors import SettingsError
from tfaudio_input.textfile import read_text


def read_toml(path: Path) -> dict[str, Any]:
    """Its values, unchecked. Files and folders that it names are looked for beside it first."""
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(str(error)) from None
    for name in ("symbols", "exclude"):
        if isinstance(file := values.get(name), str) and (path.parent / file).is_file():
            values[name] = str(path.parent / file)
    if "transforms" in values:
        values["transforms"] = _with_records_beside(path.parent, values["transforms"])
    return values


def write_toml(path: str | os.PathLike[str], values: Mapping[str, Any]) -> None:
    file = Path(path).expanduser()
    if "://" in os.fspath(path) or file.is_dir():
        raise SettingsError(f"Can't save settings as {path}. Name a file on a disk, such as settings.toml.")
    table = {name: "none" if value is None else _without_none(value) for name, value in values.items()}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(tomli_w.dumps(table), encoding="utf-8")


def _with_records_beside(folder: Path, value: Any) -> Any:
    """Finds the `records` of transforms, nested ones too, beside their settings file."""
    if isinstance(value, list):
        return [_with_records_beside(folder, item) for item in value]
    if not isinstance(value, dict):
        return value
    table = {key: _with_records_beside(folder, item) for key, item in value.items()}
    if isinstance(records := table.get("records"), str) and (folder / records).is_dir():
        table["records"] = str((folder / records).absolute())
    return table


def _without_none(value: Any) -> Any:
    """TOML has no null. In a transform's table, leaving the key out means the same."""
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list) else value
