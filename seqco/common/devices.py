"""The device that a process computes on, and its precision."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from seqco.common.errors import check


def choose_device(name: str) -> torch.device:
    is_known = re.fullmatch(r"auto|cpu|mps(:0)?|cuda(:[0-9]+)?", name)
    check(is_known, f"--device must be auto, cpu, cuda, cuda:N or mps, not {name}")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    if name.startswith("mps"):
        message = "--device mps needs a Mac whose GPU torch can use; use --device cpu"
        check(torch.backends.mps.is_available(), message)
        return torch.device("mps")

    # With a driver that is too old, `device_count` still counts the GPUs.
    fix = "install a CUDA build that fits the driver, or use --device cpu"
    check(torch.cuda.is_available(), f"torch {torch.__version__} sees no GPU; {fix}")
    _, _, typed_index = name.partition(":")
    index = int(typed_index or os.getenv("LOCAL_RANK", "0"))
    count = torch.cuda.device_count()
    check(index < count, f"GPU {index} is needed, and torch sees {count}; use fewer processes")
    return torch.device("cuda", index)


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        instructions = torch.cpu.get_capabilities()
        return bool(instructions.get("avx512_bf16") or instructions.get("amx_bf16"))
    return False


def precision_on(device: torch.device, precision: str) -> str:
    """What "auto" comes to. Here it is bf16 only on a GPU: on a CPU, that depends on the model."""
    if precision != "auto":
        return precision
    return "bf16" if device.type == "cuda" and has_native_bf16(device) else "fp32"


def mixed_precision(device: torch.device, precision: str, training: bool = False) -> torch.autocast:
    """Autocast can keep each weight's bf16 copy, which spares decoding a cast at every token.

    Training must not. The gradients of a weight's uses would then be added in bf16, and a small
    one, such as that of SeqCo's similarity, would vanish beside the NLL's.
    """
    is_bf16 = precision_on(device, precision) == "bf16"
    return torch.autocast(device.type, torch.bfloat16, enabled=is_bf16, cache_enabled=not training)


def prepare_gpu(device: torch.device, precision: str) -> None:
    """Set torch's global choices, for a program that has its process to itself."""
    torch.cuda.set_device(device)
    # cuDNN's attention plans anew for every shape, and our shapes keep changing.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Left alone, cuDNN rounds a GRU's inputs to the 19 bits of TF32.
    torch.backends.cudnn.allow_tf32 = precision != "fp32"
    torch.backends.cuda.matmul.allow_tf32 = False  # which some containers turn on


@contextmanager
def exact(*operations: Any) -> Iterator[None]:
    """No TF32 in these, inside a `with`. A library leaves the global choice as it was."""
    before = [operation.fp32_precision for operation in operations]
    for operation in operations:
        operation.fp32_precision = "ieee"
    try:
        yield
    finally:
        for operation, precision in zip(operations, before):
            operation.fp32_precision = precision


def peak_memory(device: torch.device) -> str:
    if device.type == "cuda":
        peak = torch.cuda.max_memory_allocated(device)
    elif sys.platform == "win32":
        return "unknown"
    else:
        import resource

        unit = 1 if sys.platform == "darwin" else 1024  # bytes
        peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{peak / 2**30:.1f} GiB"
