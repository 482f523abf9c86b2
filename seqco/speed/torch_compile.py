"""`--compile` in training: torch.compile fuses the small operations within each of BART's layers.

All the layers of one kind share their compiled code, whatever the lengths of a batch. A batch of
one example gets a second version. Passes without gradients are left as they are.
"""

from functools import partial
from typing import Any

import torch

from seqco.bart import Bart
from seqco.common.errors import notice
from seqco.speed.wrapping import wrap_layers


def compile_layers(bart: Bart) -> None:
    from torch._dynamo import config as tracing  # these take seconds to import
    from torch.fx.experimental import _config as shapes

    tracing.recompile_limit = 32  # on a GPU, lengths that are multiples of 8 may get versions too
    tracing.optimize_ddp = False  # gradients already travel between one layer and the next
    shapes.use_duck_shape = False  # or two lengths that happen to be equal would have to stay so
    # Under a CPU's `faster_kernels`, the tracer would give up on this method if it read its Python.
    torch.compiler.allow_in_graph(torch.Tensor.unflatten)
    compiler = compiler_for(bart.embedding.device)
    wrap_layers(bart, partial(torch.compile, dynamic=True, **compiler))


def compiler_for(device: torch.device) -> dict[str, Any]:
    if device.type == "cuda":
        return {"options": {"fallback_random": True}}  # so that dropout draws what it always does
    notice("--compile gains nothing without a CUDA GPU")
    return {"backend": "aot_eager"}  # it traces the layers, and then runs torch's usual kernels
