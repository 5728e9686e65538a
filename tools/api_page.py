"""Prints docs/api.md, from the docstrings of the public names."""

import functools
import importlib
import inspect
import re
import textwrap

PACKAGES = ("tfaudio_input", "tfaudio_input.transforms", "tfaudio_input.layers")
INTRODUCTION = """\
# API

<!-- Made by `make docs` from the docstrings. -->

`help(name)` shows the same. The examples run in a folder that holds a small corpus `LJSpeech-1.1`, its `records` and
its `TextGrids`, and a small corpus `EmoDB`. Those of a method go on from the example of its class.
[Settings](settings.md) lists all settings.
"""
FOR_NEW_JOBS = ("choose_rows", "plan_split", "outputs", "assemble")  # They come after what every user calls.
_SECTION = re.compile(
    r"^(Args|Attributes|Keys|Settings|Returns|Yields|Raises|Example):\n((?:    .*\n|\n)*)", re.MULTILINE
)


def public_names():
    """Each as (package, name, value), the datasets first."""
    for package in PACKAGES:
        module = importlib.import_module(package)
        values = {name: getattr(module, name) for name in module.__all__}
        for name in sorted(values, key=lambda name: (_kind(name, values[name]), name.lower())):
            yield package, name, values[name]


def _kind(name, value):
    if not inspect.isclass(value):
        return 3
    return 0 if name == "DataSet" else 1 if name.endswith("DataSet") else 4 if issubclass(value, Exception) else 2


def public_members(kind):
    """A class's properties, abstract methods and methods with an example. A public base class shows its own."""
    if not inspect.isclass(kind):
        return {}
    inherited = {base for _, _, value in public_names() if value in kind.__mro__[1:] for base in value.__mro__}
    members = {}
    for base in (
        base for base in kind.__mro__ if base.__module__.startswith("tfaudio_input") and base not in inherited
    ):
        for name, member in vars(base).items():
            if not name.startswith("_") and _is_for_users(member):
                members.setdefault(name, member)
    last = {name: members.pop(name) for name in FOR_NEW_JOBS if name in members}
    return members | last


def _is_for_users(member):
    function = _function_of(member)
    if not (inspect.isfunction(function) and function.__doc__):
        return False
    return "Example:" in function.__doc__ or isinstance(member, property) or hasattr(function, "__isabstractmethod__")


def _function_of(member):
    if isinstance(member, property):
        return member.fget
    return member.func if isinstance(member, functools.cached_property) else getattr(member, "__func__", member)


def docstring(value):
    value = _function_of(value)
    # That of HParams goes on with every setting.
    return inspect.cleandoc(value.__doc__ or "").partition("\n\nSettings, by group")[0]


def signature(value):
    """Without the types, which the docstring explains. None for an error or a property."""
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    if is_error or isinstance(value, property | functools.cached_property):
        return None
    parameters = inspect.signature(_function_of(value)).parameters.values()
    untyped = [each.replace(annotation=each.empty) for each in parameters if each.name not in ("self", "cls")]
    return inspect.Signature(untyped)


def call(name, value):
    return name + re.sub(r"<[^>]*>", "...", str(signature(value) or ""))  # An object's repr holds its address.


def markdown(text):
    def section(match):
        title, body = match[1], textwrap.dedent(match[2]).strip()
        if title == "Example":
            return f"```pycon\n{body}\n```\n\n"
        if title in ("Returns", "Yields"):
            return f"**{title}** {body}\n\n"
        items = re.sub(r"^([\w*][\w, *]*): ", r"- `\1`: ", body, flags=re.MULTILINE)
        return f"**{title}**\n\n{items}\n\n"

    return _SECTION.sub(section, text + "\n").strip()


def page():
    parts, last = [INTRODUCTION.strip()], None
    for package, name, value in public_names():
        if last != (last := package):
            links = ", ".join(f"[{each}](#{each.lower()})" for own, each, _ in public_names() if own == package)
            parts += [f"## `{package}`", links]
        parts += [f"### {name}", f"`{call(name, value)}`", markdown(docstring(value))]
        for member_name, member in public_members(value).items():
            parts += [f"#### `{name}.{call(member_name, member)}`", markdown(docstring(member))]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
