"""Opens a dataset as training would, but keeps what it learnt when training couldn't start."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tfaudio_input.datasets.base import DataSet
from tfaudio_input.errors import SettingsError, TFAudioError
from tfaudio_input.plan.selection import Selection, select
from tfaudio_input.records.columns import Where
from tfaudio_input.records.store import Locations, Store
from tfaudio_input.records.subset import subset_of
from tfaudio_input.settings import HParams
from tfaudio_input.transforms.base import Transform

_NO_DATASET = (
    "No dataset class fits these fields. `Records` reads them as they are; "
    "with emotions stored, --features=FIELD names the one to train on."
)


@dataclass(frozen=True)
class Training:
    data: DataSet | None  # None if the settings or fields don't let it open.
    selection: Selection
    problem: str | None  # Why training can't start.


def open_training(
    kind: type[DataSet] | None,
    hp: HParams,
    path: Locations,
    store: Store,
    transforms: Iterable[Transform] | None,
    where: Where | None,
) -> Training:
    subset = subset_of(store, hp, where)
    problems = [] if kind else [_NO_DATASET]
    try:
        selection = select(store, hp, {}, subset=subset)
    except SettingsError as error:
        problems.append(f"{error} Until then, nothing is shown as held out for validation.")
        hp = hp.replace(valid_fraction=0.0, num_folds=None, fold=0)
        selection = select(store, hp, {}, subset=subset)
    data = None
    if kind:
        try:
            with _silenced(logging.getLogger("tfaudio_input")):
                data = _opened(kind, hp, path, transforms, where, problems)
                selection = data.selection
                data.schedule("train")
        except SettingsError as error:
            # The report shows the folder and the counts in its own way.
            problems.append(str(error).removeprefix(f"{store.url}: ").replace(f" {selection}", ""))
    return Training(data, selection, " ".join(problems) or None)


def _opened(
    kind: type[DataSet],
    hp: HParams,
    path: Locations,
    transforms: Iterable[Transform] | None,
    where: Where | None,
    problems: list[str],
) -> DataSet:
    """The dataset. If only its transforms keep it from opening, it comes without them, and `problems` says why."""
    # A user's class may take neither.
    arguments = {name: given for name, given in (("transforms", transforms), ("where", where)) if given is not None}
    try:
        return kind.for_inspection(hp, path, **arguments)
    except TFAudioError as error:
        if not (transforms or hp.transforms):
            raise
        arguments.pop("transforms", None)
        data = kind.for_inspection(hp.replace(transforms=()), path, **arguments)
        problems.append(f"{error} Until then, batches are shown without transforms.")
        return data


@contextlib.contextmanager
def _silenced(logger: logging.Logger) -> Iterator[None]:
    def refuse(_: logging.LogRecord) -> bool:
        return False

    logger.addFilter(refuse)
    try:
        yield
    finally:
        logger.removeFilter(refuse)
