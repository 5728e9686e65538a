"""Checks a setting's value against its declared type, and reads and writes it as flag text."""

import contextlib
import json
import math
import numbers
import os
from collections.abc import Iterator, Mapping
from dataclasses import Field
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from tfaudio_input.errors import SettingsError

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NOUNS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", NoneType: "none"}
_TABLES = "a list of tables (in a flag, JSON; objects go to a dataset's `transforms=`)"


class FrozenMapping(Mapping[str, Any]):
    """A mapping that can be hashed and sent to a worker, which a `MappingProxyType` can't."""

    def __init__(self, items: Mapping[str, Any]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


class TomlTables(tuple[Mapping[str, Any], ...]):
    """A list of TOML tables, frozen all the way down. In a flag it is JSON."""


def plain(value: Any) -> Any:
    """A setting's value as JSON-ready lists and dicts."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value


def _frozen(value: Any) -> Any:
    if isinstance(value, Mapping):
        return FrozenMapping({str(key): _frozen(item) for key, item in value.items()})
    if isinstance(value, tuple | list):
        return tuple(map(_frozen, value))
    if isinstance(value, str | int | float | None):
        return value
    return _convert_scalar(str, value)


def checked(setting: Field, value: Any) -> Any:
    """`value` as the setting's type, immutable and within its limits. Text is read as it would be in a flag."""
    try:
        value = _convert(setting.type, value)
    except (ValueError, KeyError, OverflowError):
        raise SettingsError(f"{setting.name}={value!r} is not valid. Give {describe_type(setting.type)}.") from None
    low, high = setting.metadata["low"], setting.metadata["high"]
    for item in value.values() if isinstance(value, Mapping) else value if isinstance(value, tuple) else [value]:
        if isinstance(item, int | float) and low is not None and item < low:
            raise SettingsError(f"{setting.name}={value!r} is too small. Give at least {low}.")
        if isinstance(item, int | float) and high is not None and item > high:
            raise SettingsError(f"{setting.name}={value!r} is too large. Give at most {high}.")
    return value


def _convert(kind: Any, value: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is TomlTables:
        tables = json.loads(value or "[]") if isinstance(value, str) else value
        if isinstance(tables, tuple | list) and all(isinstance(table, Mapping) for table in tables):
            return TomlTables(_frozen(tables))
    elif origin in (Union, UnionType):
        if NoneType in arguments and (value is None or (isinstance(value, str) and value.lower() == "none")):
            return None
        for option in arguments:
            with contextlib.suppress(ValueError):
                return _convert(option, value)
    elif origin is Literal:
        if isinstance(value, str) and value in arguments:
            return value
    elif origin is tuple:
        items = _split(value) if isinstance(value, str) else value
        if hasattr(items, "__iter__") and not isinstance(items, Mapping):
            if arguments[0] is str:  # Speakers are often numbered.
                items = [str(item) if isinstance(item, numbers.Integral) else item for item in items]
            return tuple(_convert(arguments[0], item) for item in items)
    elif origin is Mapping:
        pairs = dict(map(_split_pair, _split(value))) if isinstance(value, str) else value
        if isinstance(pairs, Mapping):
            return FrozenMapping({str(key): _convert(arguments[1], item) for key, item in pairs.items()})
    else:
        return _convert_scalar(kind, value)
    raise ValueError(value)


def _convert_scalar(kind: type, value: Any) -> Any:
    if kind is str and isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if kind is bool:
        return _TRUTH[str(value).lower()]
    if not isinstance(value, bool):
        if kind is int and isinstance(value, numbers.Integral | str):
            return int(value)
        if kind is float and isinstance(value, numbers.Real | str) and math.isfinite(float(value)):
            return float(value)
    raise ValueError(value)


def _split(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _split_pair(text: str) -> tuple[str, str]:
    key, value = text.split("=" if "=" in text else ":", 1)
    return key.strip(), value.strip()


def describe_type(kind: Any) -> str:
    """A declared type in words, for messages and help."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(map(describe_type, arguments))
    if origin is Literal:
        return " or ".join(arguments)
    if origin is tuple:
        return f"a list, each item {describe_type(arguments[0])}"
    if origin is Mapping:
        return f"name=value pairs, each value {describe_type(arguments[1])}"
    return _TABLES if kind is TomlTables else _NOUNS[kind]


def as_flag_text(value: Any) -> str:
    """The text that `checked` reads back as `value`."""
    if isinstance(value, TomlTables):
        return json.dumps(plain(value)) if value else ""
    if isinstance(value, Mapping):
        return ",".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
