"""Where a report's photos come from, and what to say of those that are missing."""

from collections.abc import Sequence

from tfrecords_tools.annotations.photo_folder import PhotoFolder
from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import some
from vrcda_tf.inference.display import thumbnails

_REMEDY = "To show them, give --images the folder of the photos."


class PhotoSource:
    """A folder that the user names must hold some of the photos. Without one, a report does without them."""

    def __init__(self, names: Sequence[str], given: str | None, recorded: str | None) -> None:
        """`recorded` is where `prepare` found the photos, or None if it imported features."""
        path = paths.expand(given) if given else recorded
        self._folder = PhotoFolder(path) if path and (given or files.is_folder(path)) else None
        self._problems: dict[str, str] = {}
        self._why_none = ""
        if any(map(self._holds, names)):
            return
        require(
            not given, f"{path} holds none of the photos, such as {names[0]}. Give --images their folder."
        )
        self._folder = None
        self._why_none = (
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
    def has_photos(self) -> bool:
        return self._folder is not None

    @property
    def warning(self) -> str:
        """Why there are no photos, or which thumbnails could not be made so far. Empty if all is well."""
        if not self._problems:
            return self._why_none
        return (
            f"Photos that cannot be shown: {some([*self._problems])}. {next(iter(self._problems.values()))}"
        )

    def _holds(self, name: str) -> bool:
        try:
            return bool(self._folder and self._folder.locate(name))
        except UserError:
            return False
