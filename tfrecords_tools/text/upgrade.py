"""Brings a vocabulary that an earlier release stored to today's form, as it is read."""

from typing import Any


def vocabulary(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 0.1 had no rules for Hebrew and Turkish. Versions 0.2 and 0.3 called them revision 2."""
    return {"script_rules": stored.get("revision") == 2, "sentences": False} | stored
