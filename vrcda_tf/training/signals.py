"""SIGTERM and Ctrl-C as a request to save and stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, and has saved a checkpoint."""

    def __init__(self, number: int) -> None:
        super().__init__(f"Training was stopped by {signal.Signals(number).name}, and saved a checkpoint.")
        self.exit_status = 128 + number


@contextlib.contextmanager
def exiting() -> Iterator[None]:
    """Turns `Interrupted` into the exit status that a shell expects after its signal."""
    try:
        yield
    except Interrupted as stop:
        raise SystemExit(stop.exit_status) from None


@contextlib.contextmanager
def caught() -> Iterator[list[int]]:
    """Gives the list of the signals that have come. A second Ctrl-C interrupts at once."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    ours = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in ours}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
