"""Every setting as an absl flag."""

import dataclasses
import os
from typing import Any

from absl import flags

from tfaudio_input.errors import SettingsError
from tfaudio_input.settings.declarations import Settings
from tfaudio_input.settings.presets import DEFAULT_PRESET, PRESET_PREFIX, PRESETS
from tfaudio_input.settings.values import as_flag_text, checked, describe_type


class _SettingParser(flags.ArgumentParser):
    def __init__(self, setting: dataclasses.Field) -> None:
        self._setting = setting

    def parse(self, argument: Any) -> Any:
        return checked(self._setting, argument)


class _SettingSerializer(flags.ArgumentSerializer):
    def serialize(self, value: Any) -> str:
        return as_flag_text(value)


def define_flags(prefix: str = "", flag_values: flags.FlagValues = flags.FLAGS) -> None:
    """Defines `--hparams` and one flag per setting, each named `prefix` + its name, for `HParams.from_flags`.

    Args:
        prefix: Avoids a clash with flags of your own, such as `--batch_size`.
        flag_values: Where to define them. By default, among absl's global flags.

    Raises:
        SettingsError: One of these flags exists already.

    Example:
        >>> from absl import flags
        >>> from tfaudio_input import HParams, define_flags
        >>> values = flags.FlagValues()
        >>> define_flags("data_", values)
        >>> _ = values(["train.py", "--data_hparams=hifigan", "--data_batch_size=8"])
        >>> HParams.from_flags(prefix="data_", flag_values=values).batch_size
        8
    """
    settings = dataclasses.fields(Settings)
    for name in ["hparams", *(setting.name for setting in settings)]:
        if prefix + name in flag_values:
            raise SettingsError(
                f"The flag --{prefix}{name} exists already. Give define_flags and from_flags a prefix, such as 'data_'."
            )
    source_help = f"A preset ({', '.join(PRESETS)}), a TOML file or a records folder. Other flags override it."
    flags.DEFINE_string(prefix + "hparams", None, source_help, flag_values)
    for setting in settings:
        # Flags have no default of their own: what isn't given comes from the preset.
        flag = flags.Flag(
            _SettingParser(setting),
            _SettingSerializer(),
            prefix + setting.name,
            None,
            f"{setting.metadata['help']} Takes {describe_type(setting.type)}.",
            boolean=setting.type is bool,
        )
        flags.DEFINE_flag(flag, flag_values)


def given_flags(
    default: str | os.PathLike[str] | None, prefix: str, flag_values: flags.FlagValues
) -> tuple[str | os.PathLike[str], dict[str, Any]]:
    """Where the settings come from, and the values of the setting flags that were given."""
    if prefix + "hparams" not in flag_values:
        raise SettingsError(f"There is no flag --{prefix}hparams. Call define_flags with the same prefix first.")
    if not flag_values.is_parsed():
        raise SettingsError("The flags aren't parsed yet. Call from_flags inside the function given to absl.app.run.")
    defined = {setting.name: flag_values[prefix + setting.name] for setting in dataclasses.fields(Settings)}
    given = {name: flag.value for name, flag in defined.items() if flag.present or flag.value is not None}
    return flag_values[prefix + "hparams"].value or default or PRESET_PREFIX + DEFAULT_PRESET, given
