"""The share of a file's first 100 documents that are nearer to their own summary than to others.

python -m benchmarks.retrieval FILE RUN...

The runs must have the pair x-y. The baseline is the model that they started from, mean-pooled.
"""

import sys
from itertools import islice
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

import seqco
from seqco.bart import PAD, Bart
from seqco.common.batching import pad
from seqco.common.reading.reader import read_examples
from seqco.common.stored.checkpoints import load_checkpoint
from seqco.contrast import SeqCo
from seqco.negatives import retrieval, similarities


def pooled(bart: Bart, tokens: Tensor) -> Tensor:
    return F.normalize((bart.encode(tokens) * (tokens != PAD)[..., None]).sum(1), dim=-1)


@torch.no_grad()
def main(file: str, *runs: str) -> None:
    examples = list(islice(read_examples(file), 100))
    for run in runs:
        path = Path(run, "last.pt")
        summarizer, saved = seqco.load(path, device="cpu"), load_checkpoint(path, "seqco")
        x = pad(
            [
                summarizer.tokenizer.encode(one.source, summarizer.decoding.max_source_length)
                for one in examples
            ],
            PAD,
        )
        y = pad([summarizer.tokenizer.encode(one.targets[0]) for one in examples], PAD)
        model = SeqCo(summarizer.bart, {"x-y": 1.0}).eval()
        model.load_state_dict(saved["state"])
        online, target = model.views(x, y, None)
        matrix = similarities(model.similarity, online["x"], target["y"])
        matched, mismatched = (
            matrix.diag().mean(),
            matrix[~torch.eye(len(matrix), dtype=torch.bool)].mean(),
        )
        print(
            f"{run}: {retrieval(matrix):.0%}, matched {matched:.3f}, mismatched {mismatched:.3f}",
            flush=True,
        )
    start = seqco.load(name := saved["config"]["settings"]["init"], device="cpu").bart
    print(f"{name}, mean-pooled: {retrieval(pooled(start, x) @ pooled(start, y).T):.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
