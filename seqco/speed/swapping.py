"""Sending the calls of some of torch's functions to stand-ins, for the length of a `with`."""

from collections.abc import Callable, Mapping
from typing import Any

from torch.overrides import TorchFunctionMode

StandIns = Mapping[Callable, Callable]


class Swapped(TorchFunctionMode):
    def __init__(self, stand_ins: StandIns) -> None:
        self.stand_ins = stand_ins

    def __torch_function__(
        self, function: Callable, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        function = self.stand_ins.get(function, function)
        return function(*args, **(kwargs or {}))
