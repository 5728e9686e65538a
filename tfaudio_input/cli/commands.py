"""Each command's flags, and the call that it makes. What a command needs is imported when it runs."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass

from absl import flags

import tfaudio_input as api
from tfaudio_input.errors import SettingsError
from tfaudio_input.settings import HParams

SCHEDULER_TIMEOUT_SECONDS = 10
_CONVERT_OPTIONS = (
    *("format", "encoding", "columns", "pattern", "speaker", "alignments"),
    *("dry_run", "workers", "max_rejected", "overwrite", "append", "replace"),
)
_COLUMNS_HELP = (
    "Name each column of a list or table, as in audio,speaker,_,text, where _ leaves one out. "
    "Or name only some, as in text=COLUMN,speaker=COLUMN."
)


@dataclass(frozen=True)
class Command:
    summary: str
    usage: str
    run: Callable[..., int | None]
    define: Callable[[flags.FlagValues], None] = lambda _: None
    required: tuple[str, ...] = ()
    takes_folder: bool = True
    takes_settings: bool = False


def _convert_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("corpus", None, "The corpus: a folder, a table or list of audio files, or records.", values)
    flags.DEFINE_string("out", None, "The records folder: a path or an fsspec URL.", values)
    flags.DEFINE_string("format", None, "The corpus's layout, where it can't be recognised.", values)
    flags.DEFINE_string("columns", None, _COLUMNS_HELP, values)
    flags.DEFINE_string("pattern", None, "Take labels from paths, as in '{split}/*/{speaker}/*.wav'.", values)
    flags.DEFINE_string("speaker", None, "The speaker of a corpus that has none.", values)
    flags.DEFINE_bool("dry_run", False, "Only say what was understood: decode no audio, and write nothing.", values)
    flags.DEFINE_integer("workers", None, "How many cores to use. By default, all.", flag_values=values)
    flags.DEFINE_string("scheduler", None, "Convert on the Dask cluster at this address.", values)
    flags.DEFINE_bool("append", False, "Add the utterances that the records in --out lack.", values)
    flags.DEFINE_bool("replace", False, "With --append, replace the records whose text or audio has changed.", values)
    _writing_flags(values, "Replace finished records. They stay whole until the new ones are.")


def _writing_flags(values: flags.FlagValues, overwrite_help: str) -> None:
    flags.DEFINE_string("alignments", None, "A folder of TextGrids: store their phones and durations.", values)
    flags.DEFINE_float("max_rejected", 0.05, "Fail if a greater share of inputs is bad (0.05).", flag_values=values)
    flags.DEFINE_string("encoding", None, "The encoding of text files, where it can't be recognised.", values)
    flags.DEFINE_bool("overwrite", False, overwrite_help, values)


def _convert(values: flags.FlagValues) -> None:
    hp = HParams.from_flags(_records_with_settings(values), flag_values=values)
    if not (values.out or values.dry_run):
        raise SettingsError("--out is missing. Name the records folder, or pass --dry_run.")
    if hp.transforms:  # The records keep them, so a mistake would show only in training.
        from tfaudio_input.transforms.tables import from_tables

        from_tables(hp.transforms)
    options = {name: getattr(values, name) for name in _CONVERT_OPTIONS}
    began = time.monotonic()
    with (
        _cluster(values.scheduler) if values.scheduler and not values.dry_run else contextlib.nullcontext() as executor
    ):
        summary = api.convert(values.corpus, values.out, hp, executor=executor, **options)
    print(f"{summary}\nTook {time.monotonic() - began:.1f} s.")


def _records_with_settings(values: flags.FlagValues) -> str | None:
    """The records whose settings hold where none are given: those that are read, or those that are added to."""
    from tfaudio_input.conversion.from_records import is_records
    from tfaudio_input.conversion.transaction import existing_manifest
    from tfaudio_input.records.storage import open_storage

    if is_records(values.corpus, values.out, values.format):
        return open_storage(values.corpus).url
    return open_storage(values.out).url if values.append and values.out and existing_manifest(values.out) else None


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client

        client = Client(address, timeout=SCHEDULER_TIMEOUT_SECONDS, set_as_default=False)
    except ImportError:
        raise SettingsError("--scheduler needs Dask. Install this package with its extra [dask].") from None
    except (OSError, ValueError) as error:
        raise SettingsError(f"Can't reach the Dask scheduler {address}: {error}. Check --scheduler.") from None
    with client:
        if not client.nthreads():
            print(f"{address} has no workers yet. Waiting for them.", file=sys.stderr)
        yield client.get_executor(pure=False)


def _add_fields_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("table", None, "A CSV, TSV, JSON lines or .npz file with a uid column.", values)
    _writing_flags(values, "Replace values that the records have.")


def _add_fields(values: flags.FlagValues, folder: str) -> None:
    options = {name: getattr(values, name) for name in ("alignments", "max_rejected", "encoding", "overwrite")}
    print(api.add_fields(folder, values.table, **options))


def _describe_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_bool("json", False, "Print JSON rather than text.", values)
    flags.DEFINE_string("html", None, "Write one self-contained page with plots and playable samples.", values)
    flags.DEFINE_string("table", None, "Write one row per utterance, as CSV or (for .tsv) TSV.", values)
    flags.DEFINE_string("write_exclude", None, "Write the flagged uids to a new file, for --exclude.", values)


def _describe(values: flags.FlagValues, folder: str) -> None:
    from tfaudio_input.cli.describe import run_describe

    run_describe(values, folder)


def _verify(_: flags.FlagValues, folder: str) -> int:
    problems = api.verify(folder)
    print("\n".join(problems) or f"{folder} is whole.", file=sys.stderr if problems else sys.stdout)
    return 1 if problems else 0


def _reindex(_: flags.FlagValues, folder: str) -> None:
    api.reindex(folder)
    print(f"Rebuilt the index of {folder}.")


def _demo(_: flags.FlagValues) -> None:
    from tfaudio_input.cli.demo import run_demo

    run_demo()


COMMANDS = {
    "convert": Command(
        "Turn a corpus into TFRecords.",
        "--corpus=PATH --out=DIR [--dry_run] [--append [--replace]] [--hparams=NAME|FILE] [--<setting>=VALUE ...]",
        _convert,
        _convert_flags,
        required=("corpus",),
        takes_folder=False,
        takes_settings=True,
    ),
    "add-fields": Command(
        "Join labels, embeddings or alignments to records by uid.",
        "DIR --table=FILE | --alignments=DIR",
        _add_fields,
        _add_fields_flags,
    ),
    "describe": Command(
        "Show what is in the records, and what is wrong with them.",
        "DIR [--json] [--html=FILE] [--table=FILE] [--write_exclude=FILE] [--<setting>=VALUE ...]",
        _describe,
        _describe_flags,
        takes_settings=True,
    ),
    "verify": Command("Check every byte of the records.", "DIR", _verify),
    "reindex": Command("Rebuild a lost or damaged index from the shards.", "DIR", _reindex),
    "demo": Command("Convert a small synthetic corpus and train a tiny model on it.", "", _demo, takes_folder=False),
}
