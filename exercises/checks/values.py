"""Comparing and showing what a function returns: a tensor, or a dict, list or pair of values."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

FLOOR = -50.0  # any log-probability under this stands for 0, be it -1e4, -1e9 or -inf


def same(found: Any, expected: Any) -> bool:
    """Equal but for rounding. Where `expected` is NaN or +inf, it says nothing, and all is equal.

    No right answer has those values. A mistake's result does, where it depends on how it is typed.
    """
    if isinstance(expected, Tensor):
        if not isinstance(found, Tensor) or found.shape != expected.shape:
            return False
        found = found.double().clamp(min=FLOOR)
        expected = expected.double().clamp(min=FLOOR)
        is_close = torch.isclose(found, expected, rtol=1e-3, atol=1e-4)
        return bool(is_close[expected.isfinite()].all())
    if isinstance(expected, Mapping):
        if not isinstance(found, Mapping) or found.keys() != expected.keys():
            return False
        return all(same(found[name], expected[name]) for name in expected)
    if isinstance(expected, list | tuple):
        if not isinstance(found, list | tuple) or len(found) != len(expected):
            return False
        return all(map(same, found, expected))
    return not isinstance(found, Tensor) and found == expected


def flaw(found: Any, expected: Any) -> str:
    """What is plainly wrong with a result, such as its type. It is "" if only its numbers are."""
    if found is None:
        return "The result is None. Is a `return` missing?"
    if isinstance(expected, Tensor):
        return tensor_flaw(found, expected)
    if isinstance(expected, Mapping):
        if not isinstance(found, Mapping):
            return f"The result should be a dict, and its type is {type(found).__name__}."
        if found.keys() != expected.keys():
            return f"The result should have the names {list(expected)}, and has {list(found)}."
        return flaw(tuple(found[name] for name in expected), tuple(expected.values()))
    if isinstance(expected, tuple):
        if not isinstance(found, list | tuple) or len(found) != len(expected):
            return f"The result should be a tuple of {len(expected)} tensors."
        return next(filter(None, map(flaw, found, expected)), "")
    is_list = isinstance(found, list)
    if not is_list or not all(isinstance(row, tuple) and len(row) == 3 for row in found):
        return "The result should be a list of (step, start, size)."
    return ""


def tensor_flaw(found: Any, expected: Tensor) -> str:
    if not isinstance(found, Tensor):
        return f"The result should be a tensor, and its type is {type(found).__name__}."
    if found.shape != expected.shape:
        return f"The shape should be {tuple(expected.shape)}, and it is {tuple(found.shape)}."
    if found.isnan().any():
        return (
            "The result has NaN. That comes from 0 / 0, from 0 times -inf, from the log of a "
            "negative number, or from a softmax whose scores are all -inf."
        )
    return ""


def hint(found: Any, expected: Any) -> str:
    """Where to look, in a result of the right form whose mistake is not a usual one."""
    if isinstance(expected, tuple):
        return next(filter(None, map(hint, found, expected)), "")
    if not isinstance(expected, Tensor) or same(found, expected):
        return ""
    is_impossible = expected < FLOOR
    if same(found.double().masked_fill(is_impossible, FLOOR), expected):
        return (
            "Only the impossible entries are wrong. They need -inf or IMPOSSIBLE, and the log of a "
            "small number is not low enough."
        )
    if found.dim() == 0 and found == math.inf:
        return (
            "The result is infinite. If it is -log 0, did a product of small probabilities round "
            "to 0? Add their logarithms instead, and take sums with `logsumexp`."
        )
    lost = (found < FLOOR) & ~is_impossible
    if is_impossible.any() and lost.any():
        entry = lost.nonzero()[0].tolist()
        return f"Entry {entry} is impossible, and should not be. Is a range or an index off by one?"
    return ""


def unnormalised(log_probs: Any) -> str:
    """For (T, ...) log-probabilities, or several such, which should sum to 1 at each step."""
    parts = [log_probs] if isinstance(log_probs, Tensor) else log_probs
    flat = torch.cat([part.double().flatten(start_dim=1) for part in parts], dim=1)
    for step, total in enumerate(flat.exp().sum(dim=1).tolist()):
        if abs(total - 1) > 0.01:
            return f"Your step {step} sums to {total:.3g}, and not 1. What did you normalise over?"
    return ""


def show(label: str, value: Any) -> str:
    """Indented lines that give a value under its label."""
    if isinstance(value, Tensor):
        numbers = textwrap.indent(show_numbers(value), "    ")
        return f"  {label}, of shape {tuple(value.shape)}:\n{numbers}"
    if isinstance(value, Mapping) and value:
        return "\n".join(show(f"{label}[{name!r}]", part) for name, part in value.items())
    if isinstance(value, list | tuple) and any(isinstance(part, Tensor) for part in value):
        return "\n".join(show(f"{label}[{index}]", part) for index, part in enumerate(value))
    if isinstance(value, set):
        return f"  {label}: {{{', '.join(map(repr, sorted(value)))}}}"
    return f"  {label}: {value!r}"


def show_numbers(tensor: Tensor) -> str:
    if tensor.is_floating_point():
        tensor = tensor.double()  # numpy has no bf16
    text = np.array2string(
        tensor.detach().numpy(),
        max_line_width=96,
        separator=", ",
        formatter={"float_kind": lambda number: f"{number:7.4g}"},
    )
    return text.replace("\n\n", "\n")
