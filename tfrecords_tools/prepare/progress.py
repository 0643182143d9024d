"""What `prepare` tells on standard error while it works."""

import sys

import tqdm


def bar(total: int, done: int = 0) -> tqdm.tqdm:
    """A bar with the rate and the time left. A log file gets an update twice a minute."""
    seconds = 0.2 if sys.stderr.isatty() else 30
    return tqdm.tqdm(
        total=total, initial=done, unit=" images", mininterval=seconds, miniters=1, smoothing=0.05
    )


def say(message: str) -> None:
    tqdm.tqdm.write(message, sys.stderr)
