"""Flags made from settings dataclasses, so that each setting is declared once.

A field `width: Annotated[int, "Help text."] = 512` becomes `--width`. A `Literal` becomes a choice,
a `tuple[str, ...]` a comma-separated list, and a field with no default a required flag.
"""

import dataclasses
import types
import typing
from collections.abc import Collection
from typing import Any, Literal, TypeVar

from absl import flags as absl_flags

from tfrecords_tools.io import paths

Settings = TypeVar("Settings")


class _ListParser(absl_flags.ListParser):
    """Splits at commas, except inside a path that exists or an item in double quotes."""

    def parse(self, argument: Any) -> list[str]:
        if not isinstance(argument, str) or argument.startswith('"') or ',"' in argument:
            return super().parse(argument)
        return [item.strip() for item in paths.split(argument)]


def _define_list(**flag: Any) -> None:
    absl_flags.DEFINE(_ListParser(), serializer=absl_flags.CsvListSerializer(","), **flag)


_DEFINERS: dict[Any, Any] = {
    bool: absl_flags.DEFINE_bool,
    int: absl_flags.DEFINE_integer,
    float: absl_flags.DEFINE_float,
    str: absl_flags.DEFINE_string,
    tuple[str, ...]: _define_list,
}


def define(flags: absl_flags.FlagValues, *classes: Any, without: Collection[str] = ()) -> None:
    """Adds a flag for each field of each dataclass, except the fields named in `without`."""
    for settings in classes:
        kinds, annotated = (
            typing.get_type_hints(settings),
            typing.get_type_hints(settings, include_extras=True),
        )
        for field in dataclasses.fields(settings):
            if field.name in without:
                continue
            kind, text = kinds[field.name], typing.get_args(annotated[field.name])[-1]
            if typing.get_origin(kind) in (types.UnionType, typing.Union):  # `kind | None`
                kind = typing.get_args(kind)[0]
            required = field.default is dataclasses.MISSING
            common = {"name": field.name, "default": None if required else field.default, "help": text}
            if typing.get_origin(kind) is Literal:
                definer: Any = absl_flags.DEFINE_enum
                common["enum_values"] = typing.get_args(kind)
            else:
                definer = _DEFINERS[kind]
            definer(**common, flag_values=flags, required=required)


def given(flags: absl_flags.FlagValues, *classes: Any) -> dict[str, Any]:
    """The dataclasses' fields that were set on the command line or in a flagfile."""
    names = [field.name for settings in classes for field in dataclasses.fields(settings)]
    values = {name: flags[name].value for name in names if name in flags and flags[name].present}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def read(flags: absl_flags.FlagValues, settings: type[Settings]) -> Settings:
    """The dataclass that the parsed flags describe."""
    return settings(**given(flags, settings))
