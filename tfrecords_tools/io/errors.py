"""The error that a user can fix, and the check that raises it."""


class UserError(ValueError):
    """A mistake in a user's files or settings. The message gives the cause and the remedy."""


def require(condition: object, message: str) -> None:
    """Raises `UserError(message)` unless the condition holds."""
    if not condition:
        raise UserError(message)
