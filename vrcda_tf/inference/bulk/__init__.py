"""Captioning many images: where they come from, the files that captions go to, and resuming."""
