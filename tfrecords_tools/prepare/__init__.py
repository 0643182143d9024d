"""From captions with photos or features to a data folder. docs/prepare.md is the manual."""

from tfrecords_tools.prepare.job import prepare
from tfrecords_tools.prepare.settings import Preparation

__all__ = ["Preparation", "prepare"]
