"""Signals: taken as Ctrl-C, so that a command cleans up before it ends, or kept from code that would lose them."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# Those whose handlers raise, to end a program or a wait. Looking at every signal would slow each epoch's start.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGBREAK")
_ENDING = [number for number in signal.Signals if number.name in _NAMES]


@contextmanager
def interruptible() -> Iterator[None]:
    """In the block, SIGTERM and SIGHUP raise KeyboardInterrupt. One that is ignored, as under nohup, stays so."""
    wanted = [number for number in _ENDING if number.name in ("SIGTERM", "SIGHUP")]
    on_main_thread = threading.current_thread() is threading.main_thread()
    taken = [number for number in wanted if on_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def held_back(deliver: Callable[[int], None] = signal.raise_signal) -> Iterator[None]:
    """Signals that may end a program, if they have a Python handler, are noted in the block, and delivered after it."""
    arrived: set[int] = set()

    def deliver_all() -> None:
        for number in arrived:
            deliver(number)

    with ExitStack() as stack:
        stack.callback(deliver_all)
        for number in _ENDING if threading.current_thread() is threading.main_thread() else ():
            if callable(handler := signal.getsignal(number)):
                stack.callback(signal.signal, number, handler)
                signal.signal(number, lambda number, _: arrived.add(number))
        yield
