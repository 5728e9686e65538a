"""The list of settings that `help(HParams)` shows."""

import dataclasses

from tfaudio_input.settings.declarations import Settings
from tfaudio_input.settings.presets import PRESETS
from tfaudio_input.settings.values import describe_type


def settings_help() -> str:
    defaults, group = Settings(), None
    lines = [f"Settings, by group. The presets are {', '.join(PRESETS)}."]
    for setting in dataclasses.fields(Settings):
        if group != (group := setting.metadata["group"]):
            lines.append(f"\n{group}:")
        lines.append(f"    {setting.name}={getattr(defaults, setting.name)!r}: {describe_type(setting.type)}")
        lines.append(f"        {setting.metadata['help']}")
    return "\n".join(lines)
