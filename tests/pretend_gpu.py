"""A pretend GPU, on which a tensor that was left on the CPU fails as it would with CUDA.

Importing this changes torch for good, so it needs a process of its own. It rests on torch's
experimental Python backend, and its values live on the CPU. It refuses mixed devices and
`.numpy()`, autocasts as CUDA does, and counts kernel launches and the times that Python would wait
for the device. It records and replays CUDA graphs. It knows nothing of real kernels, memory, speed
or NCCL.
"""

import contextlib
import functools
import re
from collections import Counter
from pathlib import Path

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves

from seqco.common import devices


class Backend(backend_registration._DummyBackendModule):
    """What `torch.cuda` is to CUDA, as far as autocast and activation checkpointing ask."""

    _initialized, device = True, torch.device

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)


backend_registration._setup_privateuseone_for_python_backend("gpu", Backend())
torch.__future__.set_overwrite_module_params_on_conversion(
    True
)  # `.to` cannot swap a tensor's class in place
torch.autograd.set_multithreading_enabled(False)
torch._C._set_only_lift_cpu_tensors(True)  # or torch.tensor(..., device=) would pass `Gpu` by
DEVICE, aten = torch.device("gpu", 0), torch.ops.aten
LAUNCHES, WAITS = Counter(), Counter()
devices.choose_device = lambda name: torch.device("cpu") if name == "cpu" else DEVICE


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        shape = dict(strides=held.stride(), storage_offset=held.storage_offset(), dtype=held.dtype)
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **shape)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return launch(op, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __reduce_ex__(self, protocol):  # for torch.save
        return self.held.__reduce_ex__(protocol)


class Gpu(TorchDispatchMode):
    """Inside this context, tensors can be made on the device and moved to it."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return launch(op, args, kwargs or {})


def mapped(change, value):
    """With `change` applied to each tensor in nested lists, tuples and dicts."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, dict):
        return {key: mapped(change, item) for key, item in value.items()}
    return (
        type(value)([mapped(change, item) for item in value])
        if isinstance(value, list | tuple)
        else value
    )


def launch(op, args, kwargs):
    name, device = op.overloadpacket.__name__, kwargs.get("device")
    mapped((tensors := []).append, (args, kwargs))
    here = {id(one.held): one for one in tensors if isinstance(one, GpuTensor)}
    if not here and device != DEVICE:
        return op(*args, **kwargs)
    waits = WAITS.total()
    strays = [
        one for one in tensors if not isinstance(one, GpuTensor) and one.dim()
    ]  # a scalar may stay behind
    is_result_here = isinstance(args[0], GpuTensor) if name == "copy_" else device in (None, DEVICE)
    if name in ("copy_", "_to_copy"):
        WAITS["a copy between devices"] += bool(strays or not is_result_here) and not kwargs.get(
            "non_blocking"
        )
    elif (
        name.startswith(("index_put", "_index_put")) or name == "index"
    ):  # indices too may stay behind, at a price
        indices = [one for one in args[1] if one is not None]
        WAITS[name] += any(
            one.dtype == torch.bool or not isinstance(one, GpuTensor) for one in indices
        )
        check_one_device(op, [one for one in strays if not any(one is index for index in indices)])
    elif here:
        check_one_device(op, strays)
    WAITS[name] += name in ("_local_scalar_dense", "nonzero", "equal")
    LAUNCHES[name] += not (
        op.is_view or "empty" in name or name in ("_unsafe_view", "_local_scalar_dense")
    )

    held, options = mapped(lambda one: getattr(one, "held", one), (args, kwargs))
    kernel = functools.partial(
        CUDA_ONLY.get(name, op), *held, **options | ({"device": "cpu"} if device else {})
    )
    if Graph.recording:
        if WAITS.total() > waits or strays:  # a replay would not see the CPU's tensors change
            raise RuntimeError(f"{op}: operation not permitted when stream is capturing")
        result = Graph.recording.add(op, kernel)
    else:
        result = kernel()
    if "empty" in name and result.is_floating_point():
        result.fill_(torch.nan)  # a GPU's memory is reused, and seldom zero
    if is_result_here:
        result = mapped(lambda one: here[id(one)] if id(one) in here else GpuTensor(one), result)
    return (
        return_and_correct_aliasing(op, args, kwargs, result)
        if torch.Tag.inplace_view in op.tags
        else result
    )


class Graph:
    """As `torch.cuda.CUDAGraph`. A replay runs the recorded kernels on the recorded tensors, and
    none of the model's Python. So it shows a tensor that was replaced, or a number that was frozen.
    """

    recording = None

    def __init__(self):
        self.kernels, self.changed = [], []

    def add(self, op, kernel):
        if op._schema.is_mutable:
            self.changed.append((kernel.args[0], kernel.args[0].clone()))
        result = kernel()
        if not op.is_view:
            self.kernels.append((kernel, result))
        return result

    def replay(self):
        LAUNCHES["replay"] += 1
        for kernel, result in self.kernels:
            for old, new in zip(tree_leaves(result), tree_leaves(kernel())):
                if old is not new:
                    old.copy_(new)


@contextlib.contextmanager
def capture(graph, stream, capture_error_mode):
    """As `torch.cuda.graph`, which waits for the device, and leaves every tensor as it was."""
    WAITS["a capture"] += 1
    Graph.recording = graph
    try:
        yield
    finally:
        Graph.recording = None
    for tensor, before in reversed(graph.changed):
        tensor.copy_(before)


torch.cuda.CUDAGraph, torch.cuda.graph = Graph, capture
torch.cuda.device = torch.cuda.Stream = contextlib.nullcontext


def check_one_device(op, strays):
    if strays:
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but {op} got one on the CPU"
        )


def gru_gates(from_input, from_state, state):
    (input_r, input_z, input_n), (state_r, state_z, state_n) = (
        from_input.chunk(3, 1),
        from_state.chunk(3, 1),
    )
    reset, update = (input_r + state_r).sigmoid(), (input_z + state_z).sigmoid()
    return reset, update, (input_n + reset * state_n).tanh(), state_n


def gru_cell(from_input, from_state, state, input_bias, state_bias):
    assert from_input.dtype == state.dtype == input_bias.dtype, "CUDA's GRU cell takes one dtype"
    saved = from_input + input_bias, from_state + state_bias, state
    _, update, new, _ = gru_gates(*saved)
    return new.lerp(state, update), torch.cat(saved, 1)


def gru_cell_backward(grad, saved, has_bias):
    from_input, from_state, state = saved.split(
        [3 * grad.size(1), 3 * grad.size(1), grad.size(1)], 1
    )
    reset, update, new, state_n = gru_gates(from_input, from_state, state)
    to_new = grad * (1 - update) * (1 - new.square())
    to_gates = [
        to_new * state_n * reset * (1 - reset),
        grad * (state - new) * update * (1 - update),
    ]
    to_input, to_state = (
        torch.cat([*to_gates, to_new], 1),
        torch.cat([*to_gates, to_new * reset], 1),
    )
    return to_input, to_state, grad * update, to_input.sum(0), to_state.sum(0)


def attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **_):
    """One kernel, as with CUDA, after one that makes a mask a bias. This one has no dropout."""
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, 0.0, query.new_full((), -torch.inf))
    return aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, attn_mask=attn_mask)[
        0
    ]


def autocast(op, policy, *args, **kwargs):
    floats = set()
    mapped(lambda one: floats.add(one.dtype), args)
    is_low = policy == "LOWER_PRECISION_FP" or (policy == "PROMOTE" and torch.float32 not in floats)

    def cast(tensor):
        is_weight = isinstance(tensor, torch.nn.Parameter) and tensor.requires_grad
        if is_low and is_weight and torch.is_autocast_cache_enabled():
            return cast_weight(tensor)
        return (
            tensor.to(torch.bfloat16 if is_low else torch.float32)
            if tensor.is_floating_point()
            else tensor
        )

    with torch._C._ExcludeDispatchKeyGuard(
        torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)
    ):
        return op(*mapped(cast, args), **kwargs)


@functools.cache  # autocast casts a weight once, until its context ends
def cast_weight(weight):
    return weight.bfloat16()


torch.clear_autocast_cache = cast_weight.cache_clear
CUDA_ONLY = {"_thnn_fused_gru_cell": gru_cell, "_thnn_fused_gru_cell_backward": gru_cell_backward}
KERNELS, FALLBACK = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
FALLBACK.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
KERNELS.impl("scaled_dot_product_attention", attention, "AutogradPrivateUse1")
HEADER = (
    (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text().replace("\\\n", "")
)
for policy, listed in re.findall(
    r"#define AT_FORALL_(LOWER_PRECISION_FP|FP32|FP32_SET_OPT_DTYPE|PROMOTE)\(_\)(.*)", HEADER
):
    for packet, overload in re.findall(r"_\((\w+),? ?(\w*)\)", listed):
        op = getattr(getattr(aten, packet), overload or "default")
        KERNELS.impl(op, functools.partial(autocast, op, policy), "AutocastPrivateUse1")

# Code that turns CUDA's autocast off means this device's.
make_autocast = torch.autocast.__init__
torch.autocast.__init__ = lambda self, device_type, *args, **kwargs: make_autocast(
    self, "gpu" if device_type == "cuda" else device_type, *args, **kwargs
)
