"""SIGTERM, Ctrl-C and a scheduler's SIGUSR1, turned into a request that the training loop looks at between updates."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from seqco.common.processes import World

SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGUSR1")]


@contextmanager
def stop_requests(world: World) -> Iterator[Callable[[], int]]:
    """Gives a function that all processes call together: the signal that any of them has had, or 0."""
    received: set[int] = set()

    def agreed() -> int:
        return max(set().union(*world.gather(set(received))), default=0)

    with ExitStack() as handlers:
        for number in SIGNALS:  # a handler only takes note, as the update under way has to finish in every process
            handlers.callback(signal.signal, number, signal.signal(number, lambda number, _: received.add(number)))
        yield agreed
