"""What a page that loads nothing else is made of: templates, thumbnails, and a notebook's view."""

import base64
import html as markup
import importlib.resources
import io
from collections.abc import Mapping
from typing import Any

import jinja2
from PIL import Image

from tfrecords_tools.io import photos
from vrcda_tf.inference.display.explanation import explain

MAX_LENGTH = 40_000  # Characters.
# The long side, and the quality.
_TRIES = ((512, 92), (512, 75), (448, 62), (384, 50), (288, 45), (192, 40), (128, 30))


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


def data_url(photo: bytes, max_length: int = MAX_LENGTH) -> str:
    """The photo, upright as the encoder saw it, in the best of a few sizes that fits, or the smallest."""
    with Image.open(io.BytesIO(photos.validate_and_convert(photo))) as image:
        for side, quality in _TRIES:
            image.thumbnail((side, side))
            image.save(small := io.BytesIO(), "WEBP", quality=quality, method=3)
            url = f"data:image/webp;base64,{base64.b64encode(small.getvalue()).decode()}"
            if len(url) <= max_length:
                break
    return url


def notebook_html(photo_bytes: bytes | None, details: Mapping[str, Any]) -> str:
    """HTML that needs nothing else, for `details` as `explain` takes them.

    It is drawn in a frame of its own, so that its styles and scripts never meet those of other cells.
    """
    explanation = explain(details)
    photo = data_url(photo_bytes, 2 * MAX_LENGTH) if photo_bytes else None
    page = render("notebook.html", explanation=explanation, photo=photo)
    return (
        f'<div><iframe title="{markup.escape(explanation["caption"])}" srcdoc="{markup.escape(page)}" '
        'style="width: 100%; max-width: 1000px; height: 640px; border: 0"></iframe></div>'
    )
