"""A checkpoint's probe: a few of the model's outputs for one fixed input.

Loading computes them again, to see whether the code still computes what it was trained with.
Digests of the source could not tell, as a comment or a new release changes those too.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from seqco.common.devices import exact
from seqco.common.errors import UserError
from seqco.common.stored.migration import Stored

Probe = list[Tensor]

ROUNDING = 1e-3  # the most by which a value may differ, as a share of the values' spread
MODEL_FILES = {
    "seqco": "seqco/bart.py",
    "copynet": "copynet/seq2seq.py, copynet/copying.py or copynet/selective.py",
}


@contextmanager
def in_fp32(device: torch.device) -> Iterator[None]:
    """Wrap the computing of a probe, whatever precision the caller has chosen."""
    backends: Any = torch.backends
    products = exact(backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul)
    with torch.no_grad(), torch.autocast(device.type, enabled=False), products:
        yield


def with_probe(packed: Stored, outputs: Probe) -> Stored:
    return packed | {"probe": {"outputs": outputs, "of weights": checksum(packed)}}


def check_probe(packed: Stored, probe: Callable[[], Probe], path: Path, kind: str) -> None:
    """An older checkpoint has nothing to compare. Nor has one whose weights someone averaged."""
    stored = packed.get("probe")
    if not stored or is_same(probe(), stored["outputs"]):
        return
    if checksum(packed) == stored["of weights"]:
        raise edited(path, kind)


def checksum(packed: Stored) -> int:
    """A sum of the weights' bits, which no device rounds."""
    sums = [weight.float().view(torch.int32).sum() for weight in packed["weights"].values()]
    return int(torch.stack(sums).sum())


def is_same(found: Probe, stored: Probe) -> bool:
    for ours, theirs in zip(found, stored):
        if ours.shape != theirs.shape:
            return False
        spread = float(theirs.nan_to_num().std())
        if not torch.allclose(ours, theirs, atol=ROUNDING * spread, equal_nan=True):
            return False
    return len(found) == len(stored)


def edited(place: Path | str, kind: str) -> UserError:
    cause = f"{place} was trained with code that computes something else"
    undo = f"restore {MODEL_FILES[kind]}, or start a new run from it with --init"
    allow = "evaluate and generate take --allow-edits, and load takes allow_edits=True"
    return UserError(f"{cause}; {undo}. If you mean it, {allow}")
