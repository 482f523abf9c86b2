"""Time BART with each trick of thrift.py switched off in turn, and print the table of docs/speed.md.

python -m benchmarks.tricks DATA [ROUNDS]
"""

import statistics
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F

from benchmarks.workloads import BASE, articles, sampled, timed
from seqco import load
from seqco.bart import PAD
from seqco.common.running.batches import pad
from seqco.contrast import SeqCo
from seqco.speed.thrift import NO_PADDING, prefers_onednn


def torchs_attention(queries: Any, keys: Any, values: Any, bias: Any, dropout: Any) -> torch.Tensor:
    return F.scaled_dot_product_attention(queries, keys, values, bias, dropout.p * dropout.training)


WITHOUT: dict[str, tuple[str, dict[str, Any]]] = {  # the work that a trick is for, and what switches it off
    "nothing": ("train decode", {}),
    "packing": ("train", {"packing_of": lambda mask: NO_PADDING}),
    "pieces": ("decode", {"pieces": lambda tokens, mask, width: [tokens]}),
    "cheap dropout": ("train", {"Dropout.forward": torch.nn.Dropout.forward, "attend": torchs_attention}),
    "oneDNN" if prefers_onednn() else "blocks": ("decode", {"linear": F.linear}),
}


def works(data: str) -> dict[str, Callable[[], Any]]:
    summarizer, texts = load(BASE, device="cpu"), articles(data, 8)
    summarizer.bart.set_dropout(0.1)
    encode = summarizer.tokenizer.encode
    batch = [(encode(one.source, 1024), encode(one.targets[0])) for one in sampled(data, "scitldr/train.jsonl", 8)]
    x, y = (pad(rows, PAD) for rows in zip(*sorted(batch, key=lambda pair: len(pair[0]))))
    return {
        "train": lambda: SeqCo(summarizer.bart, {})(x, y)["nll"].backward(),
        "decode": lambda: summarizer.summarize(texts, beam=4, min_length=30, max_length=30),
    }


def seconds(work: Callable[[], Any], changes: dict[str, Any]) -> float:
    with ExitStack() as patches:
        for name, replacement in changes.items():
            patches.enter_context(patch(f"seqco.speed.thrift.{name}", replacement))
        return timed(work)[1]


if __name__ == "__main__":
    work = works(sys.argv[1])
    for warm_up in work.values():
        warm_up()
    rounds = [
        {
            (name, kind): seconds(work[kind], changes)
            for name, (kinds, changes) in WITHOUT.items()
            for kind in kinds.split()
        }
        for _ in range(int(sys.argv[2]) if sys.argv[2:] else 3)
    ]
    medians = {key: f"{statistics.median(one[key] for one in rounds):.1f}" for key in rounds[0]}
    print("| seconds without | a training pass | decoding |\n|---|---|---|")
    for name in WITHOUT:
        print(f"| {name} | {' | '.join(medians.get((name, kind), '') for kind in work)} |")
