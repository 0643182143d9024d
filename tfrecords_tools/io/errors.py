"""The error that a user can fix, and the checks that raise it."""

from typing import Any


class UserError(ValueError):
    """A mistake in a user's files or settings. The message gives the cause and the remedy."""


def require(condition: object, message: str) -> None:
    """Raises `UserError(message)` unless the condition holds."""
    if not condition:
        raise UserError(message)


def check_range(settings: Any, names: str, low: float, high: float = 10**9) -> None:
    """Refuses a setting that lies outside a range. One that is None passes."""
    for name in names.split():
        value = getattr(settings, name)
        require(
            value is None or low <= value <= high, f"--{name} must be from {low} to {high:,}, not {value}."
        )
