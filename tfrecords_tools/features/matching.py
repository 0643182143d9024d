"""Which image each entry of the feature files belongs to."""

import collections
import posixpath
from collections.abc import Callable, Sequence

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io.matching import Matcher
from tfrecords_tools.io.names import NameIndex, normalized, some


def assign(
    matcher: Matcher[CaptionedImage], keys: Sequence[str], root: str, report: Callable[[str], None]
) -> dict[str, CaptionedImage]:
    """Finds the images of all the keys at once.

    Args:
        matcher: Over the captioned images.
        keys: Ids, names, or the paths of one file an image without their extension.
        root: The folder that the user gave, whose own name only tells namesakes apart.
        report: Is told about keys with two meanings, and images with two keys.

    Returns:
        The image of each key that is to be used.
    """
    keys = list(dict.fromkeys(keys))
    short = {key: key.removeprefix(f"{root.rstrip('/')}/") for key in keys}
    match = matcher.match(list(short.values()))
    for note in match.notes:
        report(f"Features: {note}")
    candidates, ambiguous = collections.defaultdict(list), []
    for key, image in zip(keys, match.images, strict=True):
        if rivals := match.ambiguous.get(short[key]):
            image = matcher.match([key]).images[0]
            ambiguous += [] if image else [f"{short[key]} may be {rivals[0].name} or {rivals[1].name}"]
        if image:
            candidates[image].append(key)
    assigned: dict[str, CaptionedImage] = {}
    for image, own in candidates.items():
        if len(own) > 1:
            own = [own[position] for position in NameIndex(short[key] for key in own).find(image.name)] or own
        if len({posixpath.dirname(normalized(key)) for key in own}) > 1:
            ambiguous.append(f"{image.name} may be {short[own[0]]} or {short[own[1]]}")
        else:
            assigned |= dict.fromkeys(own, image)
    if ambiguous:
        report(f"Features that are not used, since their names are ambiguous: {some(ambiguous)}.")
    return assigned
