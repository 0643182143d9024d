"""One caption with its attention, as a notebook shows it."""

import html as markup
from collections.abc import Mapping
from typing import Any

from vrcda_tf.inference.display import assets, thumbnails
from vrcda_tf.inference.display.explanation import explain


def html(photo_bytes: bytes | None, details: Mapping[str, Any]) -> str:
    """HTML that needs nothing else, for `details` as `explain` takes them.

    It is drawn in a frame of its own, so that its styles and scripts never meet those of other cells.
    """
    explanation = explain(details)
    photo = thumbnails.data_url(photo_bytes, 2 * thumbnails.MAX_LENGTH) if photo_bytes else None
    page = assets.render("notebook.html", explanation=explanation, photo=photo)
    return (
        f'<div><iframe title="{markup.escape(explanation["caption"])}" srcdoc="{markup.escape(page)}" '
        'style="width: 100%; max-width: 1000px; height: 640px; border: 0"></iframe></div>'
    )
