"""Where a report's photos come from, and what to tell of those that are missing."""

import os
from collections.abc import Sequence

from tfrecords_tools.annotations.listing import some
from tfrecords_tools.annotations.photo_folder import PhotoFolder
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.inference.display import thumbnails

_REMEDY = "To show them, give --images the folder of the photos."


class Album:
    """A folder that the user names must hold some of the photos. Without one, a report does without them."""

    def __init__(self, names: Sequence[str], given: str | None, recorded: str | None) -> None:
        """`recorded` is where `prepare` found the photos, or None if it imported features."""
        path = os.path.expanduser(given) if given else recorded
        self._folder = PhotoFolder(path) if path and (given or files.is_folder(path)) else None
        self._problems: dict[str, str] = {}
        self.absence = ""  # Why there are no photos at all.
        if any(map(self._holds, names)):
            return
        require(
            not given, f"{path} holds none of the photos, such as {names[0]}. Give --images their folder."
        )
        self._folder = None
        self.absence = (
            f"The photos are not in {path}, the folder that the data was prepared from. {_REMEDY}"
            if path
            else f"The data was prepared from imported features, so its photos are unknown. {_REMEDY}"
        )

    def thumbnail(self, name: str, max_length: int) -> str | None:
        if not self._folder:
            return None
        try:
            return thumbnails.data_url(files.read_bytes(self._folder.locate(name)), max_length)
        except (UserError, OSError) as error:
            self._problems[name] = str(error)
            return None

    @property
    def gaps(self) -> str:
        """Which of the thumbnails asked for could not be made, and why the first could not."""
        reasons = [*self._problems.values()]
        return f"Photos that cannot be shown: {some([*self._problems])}. {reasons[0]}" if reasons else ""

    def _holds(self, name: str) -> bool:
        try:
            return bool(self._folder and self._folder.locate(name))
        except UserError:
            return False
