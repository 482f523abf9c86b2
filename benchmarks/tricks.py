"""Time BART with each trick of thrift.py switched off in turn, and print the table of docs/speed.md.

python benchmarks/tricks.py DATA [ROUNDS]
"""

import statistics
import sys
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from workloads import decode_ours, update_ours

from seqco.thrift import NO_PADDING


def torchs_attention(queries: Any, keys: Any, values: Any, bias: Any, dropout: Any) -> torch.Tensor:
    return F.scaled_dot_product_attention(queries, keys, values, bias, dropout.p * dropout.training)


MKL: dict[str, Any] = {"prefers_onednn": lambda: False}
WITHOUT: dict[str, tuple[str, dict[str, Any]]] = {  # the work that a trick is for, and what switches it off
    "nothing": ("update decode", {}),
    "packing": ("update", {"packing_of": lambda mask: NO_PADDING}),
    "pieces": ("update decode", {"pieces": lambda tokens, mask, width: [tokens]}),
    "cheap dropout": ("update", {"Dropout.forward": torch.nn.Dropout.forward, "attend": torchs_attention}),
    "oneDNN": ("update decode", MKL),
    "oneDNN and blocks": ("decode", MKL | {"in_blocks": F.linear}),
}
WORK = {
    "update": lambda data: update_ours(data, "cpu", "scitldr/train.jsonl", size=8, updates=2, micro=8),
    "decode": lambda data: decode_ours(data, "cpu", count=8),
}


def seconds(work: str, changes: dict[str, Any]) -> float:
    with ExitStack() as patches:
        for name, replacement in changes.items():
            patches.enter_context(patch(f"seqco.thrift.{name}", replacement))
        return WORK[work](sys.argv[1])["seconds"]


if __name__ == "__main__":
    rounds = [
        {(name, work): seconds(work, changes) for name, (works, changes) in WITHOUT.items() for work in works.split()}
        for _ in range(int(sys.argv[2]) if sys.argv[2:] else 1)
    ]
    medians = {key: f"{statistics.median(one[key] for one in rounds):.1f}" for key in rounds[0]}
    print("| seconds without | an NLL update | decoding 8 articles |\n|---|---|---|")
    for name in WITHOUT:
        print(f"| {name} | {' | '.join(medians.get((name, work), '') for work in WORK)} |")
