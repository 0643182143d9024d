"""Caption files in every common format, recognised by their content. docs/formats.md lists them."""

from tfrecords_tools.annotations.listing import CaptionedImage
from tfrecords_tools.annotations.reading import Annotations, list_images, listing_of, read
from tfrecords_tools.annotations.source import Source

__all__ = ["Annotations", "CaptionedImage", "Source", "list_images", "listing_of", "read"]
