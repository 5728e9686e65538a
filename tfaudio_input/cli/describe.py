"""`tfaudio describe`: prints the report, and writes its table, its page and its exclude file."""

import json
import sys
from pathlib import Path

from absl import flags

from tfaudio_input.display import counted
from tfaudio_input.records.storage import naming_storage_errors
from tfaudio_input.records.store import Store
from tfaudio_input.report.description import Report
from tfaudio_input.report.exclude_file import new_file
from tfaudio_input.report.job import own_settings, suggested_dataset
from tfaudio_input.report.record_facts import RecordFacts
from tfaudio_input.report.table import as_table
from tfaudio_input.report.terminal import as_text
from tfaudio_input.settings import HParams
from tfaudio_input.settings.flags import given_flags


def run_describe(values: flags.FlagValues, folder: str) -> None:
    exclude_file = values.write_exclude and new_file(values.write_exclude)  # Refused before any work is done.
    store = Store(folder)
    origin = HParams.load(values.hparams) if values.hparams else own_settings(store)
    hp = origin.replace(**given_flags(None, "", values)[1])
    report = Report(RecordFacts(folder, hp, suggested_dataset(store, hp, origin)))
    description = report.description()
    if values.table:  # Without the byte order mark, Excel takes UTF-8 for the local code page.
        _write(values.table, as_table(report, "\t" if values.table.lower().endswith(".tsv") else ","), "utf-8-sig")
    if values.html:
        from tfaudio_input.report.page import as_page  # Only the page needs the audio and image libraries.

        _write(values.html, as_page(report, description), "utf-8")
    if exclude_file:
        listed = counted(description.write_exclude(exclude_file), "uid")
        print(f"Wrote {listed} to {exclude_file}. Check them, and give it as --exclude.", file=sys.stderr)
    text = json.dumps(description, indent=2, allow_nan=False) if values.json else as_text(description)
    print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))


def _write(name: str, text: str, encoding: str) -> None:
    path = Path(name).expanduser()
    with naming_storage_errors(f"Can't write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
    print(f"Wrote {path}", file=sys.stderr)
