"""Run a command in bf16 on a processor that lacks the instructions, where torch's own way is slow.

python -m benchmarks.imitation train_seqco.py --precision bf16 ...
python -m benchmarks.imitation -m seqco evaluate --precision bf16 ...
"""

import runpy
import sys
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from seqco.common.devices import has_native_bf16

PRODUCTS = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default)


class ImitatedProducts(TorchDispatchMode):
    """A product of bf16 matrices as the instructions compute it: summed in fp32, then rounded."""

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in PRODUCTS and args[0].dtype == torch.bfloat16:
            widened = [matrix.float() for matrix in args]
            return function(*widened, **(kwargs or {})).bfloat16()
        return function(*args, **(kwargs or {}))


def is_imitated() -> bool:
    return not torch.cuda.is_available() and not has_native_bf16(torch.device("cpu"))


def imitation() -> list[str]:
    """What to put between `python` and a command in bf16, if this machine needs anything."""
    return ["-m", "benchmarks.imitation"] if is_imitated() else []


if __name__ == "__main__":
    sys.argv = [word for word in sys.argv[1:] if word != "-m"]
    with ImitatedProducts():
        runpy.run_module(Path(sys.argv[0]).stem, run_name="__main__")
