"""Starting a program. Importing torch takes seconds, and Ctrl-C in the middle of it would print a traceback."""

import importlib
import os
import signal
from collections.abc import Callable


def exit_on_ctrl_c() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))


def command(module: str) -> Callable[[], None]:
    def run() -> None:
        exit_on_ctrl_c()
        importlib.import_module(module).main()

    return run


# The installed commands.
seqco, copynet = command("seqco.__main__"), command("copynet.__main__")
train_seqco, train_copynet = command("train_seqco"), command("train_copynet")
