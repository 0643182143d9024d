"""Checks a settings dataclass against its annotations, with pydantic, and names a wrong value by its flag."""

import dataclasses
import difflib
import functools
import os
import re
import reprlib
import typing
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import pydantic

from tfrecords_tools.io.errors import UserError


def between(low: float, high: float) -> pydantic.AfterValidator:
    """A number's range, as in `Annotated[int, between(1, 32), "Help text."]`."""

    def check(value: float | None) -> float | None:
        if value is not None and not low <= value <= high:
            raise ValueError(f"must be from {low} to {high:,}")
        return value

    return pydantic.AfterValidator(check)


_hints, _adapter = functools.cache(typing.get_type_hints), functools.cache(pydantic.TypeAdapter)

Count = Annotated[int, between(0, 10**9)]
Size = Annotated[int, between(1, 100_000)]
Share = Annotated[float, between(0, 1)]
Weight = Annotated[float, between(0, 1000)]


def check_types(settings: Any) -> None:
    """Converts each field of a frozen dataclass to its annotated type. None stands for an empty default."""
    hints = _hints(type(settings), include_extras=True)  # type: ignore[arg-type]
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        value = field.default if value is None and not field.default else value
        object.__setattr__(settings, field.name, converted(field.name, value, hints[field.name]))


def converted(name: str, value: Any, kind: Any) -> Any:
    """One setting's value as the type `kind`. A path is taken for a string, and a lone value for a tuple."""
    bare = typing.get_args(kind)[0] if typing.get_origin(kind) is Annotated else kind
    if typing.get_origin(bare) is tuple:
        is_lone = isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)
        given = [*map(_without_path, [value] if is_lone else value)]
    else:
        given = _without_path(value)
    try:
        return _adapter(kind).validate_python(given)
    except pydantic.ValidationError as error:
        rule = re.sub("^Value error, |, (got|unable) .*", "", error.errors()[0]["msg"])
        raise UserError(
            f"--{name} {rule.replace('Input should', 'must')}, not {reprlib.repr(value)}."
        ) from None


def split_kwargs(values: Mapping[str, Any], *classes: Any) -> list[dict[str, Any]]:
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


def as_flags(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> list[str]:
    """The settings that differ from their defaults, as they are typed on the command line."""
    return [
        f"--{'' if value else 'no'}{name}"
        if isinstance(value, bool)
        else f"--{name}={','.join(value) if isinstance(value, tuple) else value}"
        for name, value in values.items()
        if value != defaults.get(name)
    ]


def _without_path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value
