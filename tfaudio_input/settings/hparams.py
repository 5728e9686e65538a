"""`HParams`: validated, immutable settings, and the ways to load them."""

import dataclasses
import inspect
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from absl import flags

from tfaudio_input.errors import SettingsError, suggest
from tfaudio_input.settings.declarations import Settings
from tfaudio_input.settings.flags import given_flags
from tfaudio_input.settings.help import settings_help
from tfaudio_input.settings.manifest_file import MANIFEST_NAME, manifest_at
from tfaudio_input.settings.presets import DEFAULT_PRESET, PRESET_PREFIX, PRESETS
from tfaudio_input.settings.rules import check_together
from tfaudio_input.settings.toml_file import read_toml, write_toml
from tfaudio_input.settings.values import checked, plain

_DECLARED = {setting.name: setting for setting in dataclasses.fields(Settings)}
_DEFAULTS = Settings()


class HParams(Settings):
    """All settings of conversion and batching, typed, checked and immutable.

    Start from a preset, a TOML file or a records folder with `load`, and change settings with `replace`.

    Args:
        **values: Settings by name. The others take their defaults, which are the preset `emotion_tts`.

    Attributes:
        preset: The name of the preset that the settings start from.
        given: The names of the settings that you set on top of it. A dataset honours each, or says that it can't.

    Raises:
        SettingsError: A name is unknown, a value is of the wrong type or out of range, or two values contradict.

    Example:
        >>> from tfaudio_input import HParams
        >>> hp = HParams.load("tacotron2", batch_size=16)
        >>> hp.sample_rate, hp.hop_length
        (22050, 275)
    """

    preset: str
    given: frozenset[str]

    def __init__(self, **values: Any) -> None:
        for name in values.keys() - _DECLARED.keys():
            raise SettingsError(f"There is no setting {name!r}. {suggest(name, _DECLARED)}")
        super().__init__(**values)
        for name, setting in _DECLARED.items():
            object.__setattr__(self, name, checked(setting, getattr(self, name)))
        check_together(self)
        vars(self).update(preset=DEFAULT_PRESET, given=_given({name: getattr(self, name) for name in values}))

    @classmethod
    def restore(cls, values: Mapping[str, Any], preset: str | None = None, given: Iterable[str] = ()) -> Self:
        """Settings as a manifest keeps them. Those that `values` lacks take their defaults.

        Args:
            preset, given: The attributes of these names.
        """
        hp = cls(**values)
        vars(hp).update(preset=preset if preset in PRESETS else DEFAULT_PRESET, given=frozenset(given))
        return hp

    @classmethod
    def load(cls, source: str | os.PathLike[str] = PRESET_PREFIX + DEFAULT_PRESET, /, **overrides: Any) -> Self:
        """The settings of a preset, a TOML file or a records folder, with `overrides` on top.

        Args:
            source: Where a records folder is named like a preset, write "./speaker" or "preset:speaker".
            **overrides: Settings by name.

        Raises:
            SettingsError: The source can't be found or read, or a setting is not valid.

        Example:
            >>> HParams.load("hifigan", batch_size=8).hop_length
            256
        """
        hp = _read(source)
        return cls.restore(_layered(hp.to_dict(), overrides), hp.preset, hp.given | _given(overrides))

    @classmethod
    def from_flags(
        cls,
        default: str | os.PathLike[str] | None = None,
        *,
        prefix: str = "",
        flag_values: flags.FlagValues = flags.FLAGS,
    ) -> Self:
        """The settings that `--hparams` names (else `default`), with the flags from `define_flags` on top.

        Args:
            default: A preset, a TOML file or a records folder.
            prefix, flag_values: As given to `define_flags`.

        Example:
            >>> from absl import flags
            >>> from tfaudio_input import define_flags
            >>> define_flags(flag_values=(values := flags.FlagValues()))
            >>> _ = values(["train.py", "--batch_size=8"])
            >>> HParams.from_flags("hifigan", flag_values=values).batch_size
            8
        """
        source, overrides = given_flags(default, prefix, flag_values)
        return cls.load(source, **overrides)

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed, each of the `changes` by name.

        Example:
            >>> hp.replace(max_frames=None).batch_size
            16
        """
        return self.restore(_layered(self.to_dict(), changes), self.preset, self.given | _given(changes))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a TOML file from which `HParams.load` gives these settings back, to keep beside a model.

        The file at `path` names the preset, and lists the settings that you gave or that differ from it.

        Example:
            >>> HParams.load("hifigan", num_mels=100).save("model/settings.toml")
            >>> HParams.load("model/settings.toml").num_mels
            100
        """
        of_preset = _read_preset(self.preset).to_dict()
        values = {
            name: value for name, value in self.to_dict().items() if name in self.given or value != of_preset[name]
        }
        write_toml(path, {"preset": self.preset, **values})

    def to_dict(self, *groups: str) -> dict[str, Any]:
        """JSON-ready values of all settings, or of those in the given `groups`, such as "spectrogram".

        Example:
            >>> hp.to_dict("audio")
            {'sample_rate': 22050, 'channels': 1}
        """
        names = [name for name, setting in _DECLARED.items() if not groups or setting.metadata["group"] in groups]
        return {name: plain(getattr(self, name)) for name in names}

    def non_default(self, *groups: str) -> dict[str, Any]:
        """The part of `to_dict(*groups)` that differs from the defaults.

        Fingerprints hash this, so a new setting changes none of them. In return, a default never changes.
        """
        values = self.to_dict(*groups)
        return {name: value for name, value in values.items() if value != plain(getattr(_DEFAULTS, name))}

    def for_manifest(self) -> dict[str, Any]:
        """The manifest's keys that `restore` takes back. A subset is one run's choice, so records don't keep it."""
        hp = self.without_subset()
        return {"settings": hp.to_dict(), "preset": hp.preset, "given_settings": sorted(hp.given)}

    def without_subset(self) -> Self:
        """A copy that selects every record: `exclude`, `speakers` and the like are at their defaults."""
        subset = self.to_dict("subset").keys()
        values = {name: value for name, value in self.to_dict().items() if name not in subset}
        return self.restore(values, self.preset, self.given - subset)

    @property
    def num_spec(self) -> int:
        """Bins of a linear spectrogram."""
        return self.n_fft // 2 + 1

    @property
    def mel_width(self) -> int:
        """Values in a frame of "mel_targets": the cepstra, or else the mel bands and perhaps the energy."""
        return self.num_cepstra or self.num_mels + self.log_energy

    @property
    def silence(self) -> float:
        """The spectrogram value that stands for silence, and so pads batches. All its cepstra but the first are 0."""
        if self.num_cepstra:
            return 0.0
        return {
            "db": self.db_output_range[0],
            "ln": math.log(self.log_floor),
            "whisper": (math.log10(self.log_floor) + 4) / 4,
            "none": 0.0,
        }[self.compression]

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _DECLARED or name in vars(self):
            raise dataclasses.FrozenInstanceError(f"HParams can't be changed. Use hp.replace({name}=...).")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in self.non_default().items())
        return f"HParams({values})"


HParams.__doc__ = f"{inspect.cleandoc(HParams.__doc__ or '')}\n\n{settings_help()}"


def _given(values: Mapping[str, Any]) -> frozenset[str]:
    """The names that the user chose. In a saved `to_dict`, those are the ones with a value that no preset has."""
    if values.keys() < _DECLARED.keys() or values.keys() - _DECLARED.keys():
        return frozenset(values)
    presets = [{**vars(_DEFAULTS), **preset} for preset in PRESETS.values()]
    return frozenset(name for name, value in values.items() if all(plain(p[name]) != plain(value) for p in presets))


def _layered(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    values = {**base, **changes}
    if "sources" in changes and "mix_audio" not in changes:  # Counts for sources that are gone go with them.
        sources = checked(_DECLARED["sources"], changes["sources"])
        counts = checked(_DECLARED["mix_audio"], base.get("mix_audio", {}))
        values["mix_audio"] = {name: count for name, count in counts.items() if name in sources}
    return values


def _read(source: str | os.PathLike[str]) -> HParams:
    if not isinstance(source, str | os.PathLike):
        raise SettingsError(f"Give the name of a preset, a TOML file or a records folder, and not {source!r}.")
    if isinstance(source, str) and source.startswith(PRESET_PREFIX):
        return _read_preset(source.removeprefix(PRESET_PREFIX))
    if isinstance(source, str) and source in PRESETS:  # A Path is never a preset.
        return _read_preset_or_ask(source)
    if "://" in os.fspath(source):
        return _read_records_folder(os.fspath(source))
    path = Path(source).expanduser()
    if path.is_dir():
        return _read_records_folder(str(path))
    if path.is_file():
        return _read_file(path)
    name = os.fspath(source)
    raise SettingsError(f"{name!r} is not a preset, a TOML file or a records folder. {suggest(name, PRESETS)}")


def _read_preset(name: Any) -> HParams:
    if not isinstance(name, str) or name not in PRESETS:
        raise SettingsError(f"There is no preset {name!r}. {suggest(str(name), PRESETS)}")
    return HParams.restore(PRESETS[name], preset=name)


def _read_preset_or_ask(name: str) -> HParams:
    preset = _read_preset(name)
    if Path(name, MANIFEST_NAME).is_file():
        try:
            is_ambiguous = _read_records_folder(name) != preset
        except SettingsError:  # Another program's manifest.
            is_ambiguous = False
        if is_ambiguous:
            raise SettingsError(
                f"{name!r} is a preset, and also a records folder here that has other settings. "
                f"Write './{name}' for the folder, or '{PRESET_PREFIX}{name}' for the preset."
            )
    return preset


def _read_file(path: Path) -> HParams:
    try:
        values = read_toml(path)
        preset = _read_preset(values.pop("preset", DEFAULT_PRESET))
        return preset.replace(**values)
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from None


def _read_records_folder(url: str) -> HParams:
    try:
        content = manifest_at(url)
        return HParams.restore(content["settings"], content.get("preset"), content.get("given_settings", ()))
    except (OSError, ValueError, KeyError, TypeError, ImportError) as error:
        raise SettingsError(
            f"Can't read settings from the {MANIFEST_NAME} in {url} ({error}). Name a preset or a TOML file."
        ) from None
