"""Why matched and mismatched pairs look alike on the toy: print the table of docs/seqco.md.

python benchmarks/collapse.py

It trains the toy as it is, and again with one change: the cross attention starts out sharp.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

sys.path.insert(0, str(Path(__file__).parent.parent))

import train_seqco
from seqco.contrast import AlignedCosine, View


class Watched(AlignedCosine):
    sharp = False
    seen: tuple[float, float]

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        if self.sharp:  # undo the scaling to length 1, which leaves each entry near 1 / sqrt(width)
            for linear in (self.align.query, self.align.key, self.align.value):
                linear.weight.data *= (3 * width) ** 0.5

    def forward(self, online: View, target: View) -> torch.Tensor:
        if not self.training:
            queries, keys = (
                self.align.split(self.align.query(target.vectors)),
                self.align.split(self.align.key(online.vectors)),
            )
            scores = (queries @ keys.mT / keys.size(-1) ** 0.5).masked_fill(~online.mask[:, None, None], -torch.inf)
            peak = scores.softmax(-1).amax(-1).mean(1) * online.mask.sum(1, keepdim=True)
            Watched.seen = online.vectors[online.mask].mean(0).norm().item(), peak[target.mask].mean().item()
        return super().forward(online, target)


def row(name: str, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as run, patch("seqco.contrast.AlignedCosine", Watched):
        with contextlib.redirect_stdout(sys.stderr):
            train_seqco.main(["--out", run, *flags])
        last: dict[str, Any] = json.loads(Path(run, "log.jsonl").read_text().splitlines()[-1])
    similarities = f"{last['y-gen/matched']:.3f} | {last['y-gen/mismatched']:.3f}"
    print(
        f"| {name} | {similarities} | {Watched.seen[0]:.2f} | {Watched.seen[1]:.1f} | {last['valid/rouge2']:.1f} |",
        flush=True,
    )


if __name__ == "__main__":
    print(
        "| | matched | mismatched | length of the mean vector | attention peak | validation ROUGE-2 |\n"
        + "|---" * 6
        + "|"
    )
    row("the toy, stopped early", "--steps", "100")
    row("the toy")
    Watched.sharp = True
    row("the toy, with sharp attention from the start")
