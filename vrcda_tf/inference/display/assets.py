"""The scripts, styles and templates that lie in a package."""

import importlib.resources
from typing import Any

import jinja2


def read(name: str, package: str = __package__ or "") -> str:
    """A file's text, such as that of `components.js` or `components.css`."""
    return (importlib.resources.files(package) / name).read_text("utf-8")


def render(template: str, package: str = __package__ or "", **values: Any) -> str:
    """A filled template. Every value is escaped, so that it stays text."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(read(template, package)).render(asset=read, **values)
