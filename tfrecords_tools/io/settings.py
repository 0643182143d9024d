"""Checks the values of a settings dataclass against its annotations.

A command line parses each flag into the right type. A Python program can pass anything, so each settings
class calls `check_types(self)` first in its `__post_init__`.
"""

import dataclasses
import difflib
import functools
import os
import reprlib
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from tfrecords_tools.io.errors import UserError

_DESCRIPTIONS = {bool: "True or False", int: "a whole number", float: "a number", str: "a string or a path"}


def check_types(settings: Any) -> None:
    """Converts each field of a dataclass to its annotated type, in place, even if the class is frozen.

    A path is taken for a string, any sequence or a lone value for a tuple, a NumPy number for a number, 0
    and 1 for booleans, and None for a boolean or for an empty default. Other types are not checked.

    Args:
        settings: A dataclass instance.

    Raises:
        UserError: A value has the wrong type, or is not among the choices of a `Literal`.
    """
    hints = _hints(type(settings))  # type: ignore[arg-type]
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if value is None and not field.default:
            value = field.default
        object.__setattr__(settings, field.name, converted(field.name, value, hints[field.name]))


def converted(name: str, value: Any, kind: Any) -> Any:
    """One setting's value as the type `kind`, by the rules of `check_types`."""
    try:
        return _convert(value, kind)
    except (TypeError, ValueError, OverflowError):
        raise UserError(f"--{name} must be {_describe(kind)}, not {reprlib.repr(value)}.") from None


def distribute(values: Mapping[str, Any], *classes: Any) -> list[dict[str, Any]]:
    """Sorts keyword arguments by the settings class that each belongs to.

    Args:
        values: Settings by name.
        *classes: Dataclasses.

    Returns:
        For each class, the values that are its fields.

    Raises:
        UserError: A name is a field of none of the classes.
    """
    names = [[field.name for field in dataclasses.fields(settings)] for settings in classes]
    known = [name for fields in names for name in fields]
    for name in values:
        if name not in known:
            likeliest = difflib.get_close_matches(name, known, n=1) or known
            raise UserError(f"No setting is named {name!r}. Try {', '.join(likeliest)}.")
    return [{name: value for name, value in values.items() if name in fields} for fields in names]


_hints = functools.cache(typing.get_type_hints)


def _convert(value: Any, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        if value is None and types.NoneType in arguments:
            return None
        kinds = [one for one in arguments if one is not types.NoneType]
        return _convert(value, kinds[0]) if len(kinds) == 1 else value
    if origin is Literal:
        return arguments[arguments.index(value)]
    if origin is tuple and arguments[1:] == (...,):
        is_lone = isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)
        return tuple(_convert(item, arguments[0]) for item in ([value] if is_lone else value))
    if kind is str:
        text = os.fspath(value)
        if not isinstance(text, str):
            raise TypeError
        return str(text)
    if kind is bool:
        return (False, True, False)[(0, 1, None).index(value)]
    if kind in (int, float):
        if isinstance(value, str | bytes):
            raise TypeError
        number = value if type(value) is int else kind(value)
        if kind is int and number != value:
            raise ValueError
        return number
    return value


def _describe(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return f"one of {', '.join(map(str, arguments))}"
    if origin is tuple:
        return f"{_describe(arguments[0])}, or a list of them"
    return _describe(arguments[0]) if arguments else _DESCRIPTIONS[kind]
