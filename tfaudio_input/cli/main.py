"""Parses the command line, runs a command, and turns a user's mistake into one message."""

import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from absl import flags

from tfaudio_input.cli.commands import COMMANDS, Command
from tfaudio_input.display import escaped
from tfaudio_input.errors import SettingsError, TFAudioError, suggest
from tfaudio_input.settings import define_flags

_HELP = ("-h", "--help", "-help", "--helpfull", "--helpshort")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    logging.basicConfig(format="%(message)s")
    try:
        status = _run(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except TFAudioError as error:
        print(escaped(f"tfaudio: {error}", kept="\n\t"), file=sys.stderr)
        status = 1
    except KeyboardInterrupt:
        print("tfaudio: interrupted. Finished work is kept: run the same command again.", file=sys.stderr)
        status = 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    sys.exit(status)


def _run(arguments: list[str]) -> int:
    if not arguments or arguments[0] in (*_HELP, "help"):
        lines = (f"  {name:<12}{command.summary}" for name, command in COMMANDS.items())
        print("Usage: tfaudio COMMAND [FLAGS]\n", *lines, "\n`tfaudio COMMAND --help` lists its flags.", sep="\n")
        return 0
    name, *rest = arguments
    if name not in COMMANDS:
        raise SettingsError(f"There is no command {name!r}. {suggest(name, COMMANDS)}")
    command = COMMANDS[name]
    values = flags.FlagValues()
    command.define(values)
    if command.takes_settings:
        define_flags(flag_values=values)
    if set(rest) & set(_HELP):
        print(_help(name, command, values))
        return 0
    try:
        _, *folders = values([name, *rest])
    except flags.UnrecognizedFlagError as error:
        nearest = suggest(error.flagname, values) if len(values) else "It takes none."
        raise SettingsError(f"{name} has no flag --{error.flagname}. {nearest}") from None
    except flags.Error as error:
        raise SettingsError(f"{error.__cause__ or error}") from None
    missing = [flag for flag in command.required if not values[flag].value]
    if missing or bool(folders) != command.takes_folder or len(folders) > 1:
        problem = f"--{missing[0]} is missing" if missing else f"The arguments {folders} don't fit"
        raise SettingsError(f"{problem}. Usage: tfaudio {name} {command.usage}")
    return command.run(values, *folders) or 0


def _help(name: str, command: Command, values: flags.FlagValues) -> str:
    entries = (f"  --{flag}\n{flags.text_wrap(values[flag].help, 100, ' ' * 6)}" for flag in values)
    return "\n".join([f"Usage: tfaudio {name} {command.usage}", "", command.summary, "", *entries])
