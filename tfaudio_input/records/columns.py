"""The records' small values as columns, for choosing among them."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from tfaudio_input.errors import SettingsError, suggest
from tfaudio_input.records.scalars import numbers_of, texts_of
from tfaudio_input.records.schema import CATEGORIES, LENGTHS, SPECTROGRAMS, has_mask, is_audio_field, mask_of
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams

Where = Callable[["Columns"], Any] | Mapping[str, Any]
_MAX_SUGGESTED_AMONG = 20_000  # Finding the nearest of more names would take seconds.
_EXAMPLE = "`lambda r: (r.seconds > 3) & (r.speaker != 'anna')`"
_log = logging.getLogger("tfaudio_input")


class Columns:
    """`uid`, `speaker`, `emotion`, `seconds`, `folder` and each scalar field, as an array with a value per record.

    Each is an attribute and an item, and is read when it is first asked for. Missing text is "", a missing number is
    NaN, and a missing bool is False.

    Args:
        hp: Gives the durations of another program's records, which have no settings.
    """

    def __init__(self, store: Store, hp: HParams | None = None) -> None:
        self._store, self._hp = store, hp
        self._values: dict[str, np.ndarray] = {}
        scalars = [name for name, field in store.schema.items() if not field.shape and field.dtype != "bytes"]
        self._names = {"uid", "seconds", "folder", *CATEGORIES, *scalars}

    def __getattr__(self, name: str) -> np.ndarray:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise SettingsError(f"{self._store.url} has no column {name!r}. {suggest(str(name), self._names)}")
        if name not in self._values:
            self._values[name] = self._read(name)
        return self._values[name]

    def __len__(self) -> int:
        return len(self._store)

    def __repr__(self) -> str:
        return f"<Columns of {len(self):,} records: {', '.join(sorted(self._names))}>"

    def _read(self, name: str) -> np.ndarray:
        store = self._store
        if name == "uid":
            return _texts(name, store.uids())
        if name in CATEGORIES:
            return _texts(name, [*store.categories[name], ""], store.column(name))
        if name == "folder":
            return _texts(name, [folder.storage.url for folder in store.folders], store.folder_of)
        if name == "seconds":
            return known_seconds(store, self._hp)
        if name in LENGTHS:
            return np.maximum.reduce([store.lengths(each) for each in LENGTHS[name] if each in store.schema])
        if store.schema[name].is_text:
            return _texts(name, *texts_of(store, name))
        values, has_value = numbers_of(store, name), store.has(name)
        if has_mask(store.schema, name):
            has_value &= ~store.has(mask_of(name)) | (numbers_of(store, mask_of(name)) != 0)
        if has_value.all():
            return values
        return values & has_value if values.dtype == bool else np.where(has_value, values, np.nan)


class Texts(np.ndarray):
    """A column of text. It tells of a name that no record has, and has a fast `np.isin`, which NumPy's text lacks."""

    name = ""  # Arrays that are made from a column have none.
    distinct: Collection[str] = ()

    def __eq__(self, other: Any) -> Any:
        if np.isscalar(other):
            self._warn_of_unknown([other])
        return np.asarray(self) == other

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is not np.isin or len(arguments) != 2 or arguments[0] is not self:
            return super().__array_function__(function, types, arguments, options)
        wanted = _listed(arguments[1])
        self._warn_of_unknown(wanted)
        found = np.fromiter(map(set(wanted).__contains__, self.ravel().tolist()), bool, self.size)
        return found.reshape(self.shape) ^ bool(options.get("invert"))

    def unknown(self, values: Iterable[Any]) -> list[Any]:
        """Those that no record has."""
        missing = set(values).difference(self.distinct)
        return [value for value in values if value in missing]

    def _warn_of_unknown(self, values: list[Any]) -> None:
        if self.name and (unknown := self.unknown(values)):
            _log.warning("where: %s", no_record_has(self.name, unknown, self.distinct))


def matching(columns: Columns, where: Where) -> np.ndarray:
    """[records] the mask that a function gives, or of the records with one of the given values in each named column."""
    if isinstance(where, Mapping):
        mask = np.ones(len(columns), bool)
        for name, wanted in where.items():
            mask &= _among(columns[name], name, _listed(wanted))
        return mask
    if not callable(where):
        raise SettingsError(f"where={where!r} is not valid. Give a function of the columns, or a dict of their values.")
    try:
        result = where(columns)
    except SettingsError:
        raise
    except (ValueError, TypeError, AttributeError) as error:
        raise SettingsError(
            f"`where` failed: {error}\nIt gets whole columns as NumPy arrays. Use &, | and ~ for and, or and not, "
            f"np.isin for in, and np.strings for methods of text, as in {_EXAMPLE}."
        ) from error
    mask = np.asarray(result)
    if (mask.dtype, mask.shape) != (np.dtype(bool), (len(columns),)):
        gave = f"{mask.dtype}{list(mask.shape)}" if mask.ndim else f"one {type(result).__name__}"
        raise SettingsError(
            f"`where` gave {gave}. Return a bool for each of the {len(columns):,} records, as in {_EXAMPLE}."
        )
    return mask


def seconds_of(store: Store, hp: HParams | None = None) -> np.ndarray:
    """[records] the duration of the audio, or else of the frames. NaN where a record has neither.

    Args:
        hp: Stands in for the settings that another program's records lack.
    """
    made_with = [hp if hp and folder.is_foreign else folder.manifest.hp for folder in store.folders]
    rates, hops = np.array([(each.sample_rate, each.hop_length) for each in made_with]).T
    samples = store.column("num_samples").astype(np.float64)
    samples[samples == 0] = np.nan
    for name in (*filter(is_audio_field, store.schema), *SPECTROGRAMS):
        if name in store.schema and len(rows := np.flatnonzero(np.isnan(samples) & store.has(name))):
            samples[rows] = store.lengths(name, rows) * (hops[store.folder_of[rows]] if name in SPECTROGRAMS else 1)
    return samples / rates[store.folder_of]


def known_seconds(store: Store, hp: HParams | None) -> np.ndarray:
    """`seconds_of`, for choosing by. It is an error if no record has a duration."""
    seconds = seconds_of(store, hp)
    if np.isnan(seconds).all():
        raise SettingsError(
            f"{store.url} holds no audio and no spectrogram, so its records have no seconds to choose by. "
            "Use `where` on a field of your own."
        )
    return seconds


def no_record_has(name: str, values: list[Any], known: Collection[str]) -> str:
    """The sentences for values of a column that match nothing."""
    more = f", nor {len(values) - 1:,} more of those given" if len(values) > 1 else ""
    if not any(known):
        hint = f"The records name no {name}."
    elif name == "uid" or len(known) > _MAX_SUGGESTED_AMONG:
        hint = f"Theirs look like {next(filter(None, known))!r}."
    else:
        hint = suggest(str(values[0]), filter(None, known))
    return f"No record has {name}={values[0]!r}{more}. {hint}"


def _among(column: np.ndarray, name: str, wanted: list[Any]) -> np.ndarray:
    if isinstance(column, Texts):
        wanted = list(map(str, wanted))  # Many corpora number their speakers.
        unknown = column.unknown(wanted)
        # A list of uids may be of the corpus, and name some that conversion rejected. `np.isin` tells of those.
        if unknown and (name != "uid" or len(unknown) == len(wanted)):
            raise SettingsError(no_record_has(name, unknown, column.distinct))
        return np.isin(column, wanted)
    mask = np.zeros(len(column), bool)
    for value in wanted:
        if not (has_value := column == value).any():
            raise SettingsError(no_record_has(name, [value], list(map(str, np.unique(column)[:_MAX_SUGGESTED_AMONG]))))
        mask |= has_value
    return mask


def _listed(values: Any) -> list[Any]:
    """One value or many, as a list. Bytes are decoded, since that is how batches hold uids."""
    if isinstance(values, np.ndarray):
        values = values.ravel().tolist()
    elif isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    return [value.decode(errors="replace") if isinstance(value, bytes) else value for value in values]


def _texts(name: str, distinct: list[str], positions: np.ndarray | slice = slice(None)) -> Texts:
    column = np.array(distinct, np.dtypes.StringDType())[positions].view(Texts)
    column.name, column.distinct = name, distinct
    return column
