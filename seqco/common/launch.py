"""Starting a program. This file is imported before torch, which takes seconds."""

import importlib
import os
import signal
from collections.abc import Callable

PARENT_AT_START = os.getppid()  # it changes if the launcher dies


def exit_on_ctrl_c() -> None:
    """Ctrl-C in the middle of an import would otherwise print a traceback."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))


def command(module: str) -> Callable[[], None]:
    def run() -> None:
        exit_on_ctrl_c()
        importlib.import_module(module).main()

    return run


# The installed commands.
seqco = command("seqco.__main__")
copynet = command("copynet.__main__")
train_seqco = command("train_seqco")
train_copynet = command("train_copynet")
