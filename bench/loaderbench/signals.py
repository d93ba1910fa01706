"""A scheduler's or a closing terminal's signal, taken as Ctrl-C, so that a command cleans up before it ends."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """In the block, SIGTERM and SIGHUP raise KeyboardInterrupt. One that is ignored, as under nohup, stays so."""
    wanted = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    on_main_thread = threading.current_thread() is threading.main_thread()
    taken = [number for number in wanted if on_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
