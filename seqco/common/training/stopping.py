"""Stopping a run between two steps, so that it can be saved first."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch

from seqco.common.distributed import all_max
from seqco.common.launch import PARENT_AT_START

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP")  # by name, as Windows lacks two
HANGUP = 1  # the number of SIGHUP


@contextmanager
def stop_signals(device: torch.device) -> Iterator[Callable[[], int]]:
    """Gives a function to call between steps, which returns any process's signal, or 0."""
    received: list[int] = []
    with ExitStack() as handlers:
        for number in signal.Signals:
            is_under_nohup = number == HANGUP and signal.getsignal(number) == signal.SIG_IGN
            if number.name in STOP_SIGNALS and not is_under_nohup:
                # The handler only takes note, as the step must finish in every process.
                before = signal.signal(number, lambda number, _: received.append(number))
                handlers.callback(signal.signal, number, before)
        yield partial(signal_to_stop, received, device)


def signal_to_stop(received: list[int], device: torch.device) -> int:
    mine = 0
    if received:
        mine = received[-1]
    elif has_lost_launcher():
        mine = HANGUP
    return all_max([mine], device)[0]


def has_lost_launcher() -> bool:
    """If torchrun dies, its workers would otherwise train on, where nobody can stop them."""
    return "TORCHELASTIC_RUN_ID" in os.environ and os.getppid() != PARENT_AT_START
