"""Finds the settings that contradict those with which a stored field was made."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tfaudio_input.errors import SettingsError
from tfaudio_input.records.folder import Folder
from tfaudio_input.records.schema import LINEAR, MEL, WAVEFORM, Schema
from tfaudio_input.records.store import Store
from tfaudio_input.settings import HParams
from tfaudio_input.settings.stored import same_meaning


class Contradiction(NamedTuple):
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


def contradiction(folders: Iterable[Folder], hp: HParams, names: Iterable[str]) -> Contradiction | None:
    """The first of the named settings that a folder was not written with."""
    names, values = list(names), hp.to_dict()
    for folder in folders:
        theirs = _settings_of(folder, hp)
        for name in names:
            if name in theirs and not same_meaning(name, theirs[name], values[name], hp):
                remedy = "" if folder.is_foreign else f" HParams.load({folder.storage.url!r}) gives their settings."
                return Contradiction(
                    f"{name} is {values[name]} in the settings, but {theirs[name]} in the records at "
                    f"{folder.storage.url}.",
                    f"Change the setting, or convert again.{remedy}",
                )
    return None


def check_same_levels(store: Store) -> None:
    """A model would learn to tell the folders apart by their loudness, or by the silence at their ends."""
    first, *later = [folder for folder in store.folders if WAVEFORM in folder.manifest.schema]
    for folder in later:
        ours, theirs = (each.manifest.hp.to_dict("level") for each in (first, folder))
        for name in ours:
            if ours[name] != theirs[name] and (ours["trim_db"] or not name.endswith("_length")):
                raise SettingsError(
                    f"The waveforms in {first.storage.url} were made with {name}={ours[name]}, and those in "
                    f"{folder.storage.url} with {theirs[name]}. Convert both with the same --{name}."
                )


def _settings_of(folder: Folder, hp: HParams) -> dict[str, Any]:
    """Those that are known."""
    manifest = folder.manifest
    if not folder.is_foreign:
        unused = {} if manifest.text_encoder else hp.to_dict("text")
        return {name: value for name, value in manifest.hp.to_dict().items() if name not in unused}
    return settings_from_widths(manifest.schema, hp)


def settings_from_widths(schema: Schema, hp: HParams) -> dict[str, int]:
    """Those that the widths of the stored spectrograms show to be other than in `hp`."""
    widths = {name: schema[name].shape[1] or 0 for name in (MEL, LINEAR) if name in schema}
    known = {"num_mels": widths[MEL]} if widths.get(MEL, hp.mel_width) != hp.mel_width else {}
    if widths.get(LINEAR, hp.num_spec) != hp.num_spec:
        known["n_fft"] = 2 * (widths[LINEAR] - 1)
    return known
