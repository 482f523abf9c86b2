"""Train the SeqCo toy with one change at a time, and print the table of exercises in docs/seqco.md.

python benchmarks/collapse.py FOLDER      (a run that FOLDER holds already is not trained again)
"""

import contextlib
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor

sys.path.insert(0, str(Path(__file__).parent.parent))

import train_seqco
from seqco.contrast import AlignedCosine, SeqCo, View, represent


class Watched(SeqCo):
    """Adds two measurements to the log: whether all vectors point one way, and whether the attention chooses."""

    @torch.no_grad()
    def collapse_check(self, x: Tensor, y: Tensor, gen: Tensor | None = None) -> dict[str, float]:
        online, target = self.views(x, y, gen, {})
        offered, asking = online["gen"], target["y"]
        found = {"mean vector": offered.vectors[offered.mask].mean(0).norm().item()}
        if isinstance(self.similarity, AlignedCosine):
            align = self.similarity.align
            queries, keys = align.split(align.query(asking.vectors)), align.split(align.key(offered.vectors))
            scores = (queries @ keys.mT / keys.size(-1) ** 0.5).masked_fill(~offered.mask[:, None, None], -torch.inf)
            over_uniform = scores.softmax(-1).amax(-1).mean(1) * offered.mask.sum(1, keepdim=True)
            found["attention peak"] = over_uniform[asking.mask].mean().item()
        return super().collapse_check(x, y, gen) | found


class NoStopGradient(Watched):
    def views(
        self, x: Tensor, y: Tensor, gen: Tensor | None, states: Mapping[str, Tensor]
    ) -> tuple[dict[str, View], dict[str, View]]:
        tokens = {"x": x, "y": y} | ({} if gen is None else {"gen": gen})
        online = represent(self.bart, self.projection, self.view_names, tokens, states)
        return online, online


class SharpCosine(AlignedCosine):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        for linear in (self.align.query, self.align.key, self.align.value):
            linear.weight.data *= (3 * width) ** 0.5  # so that vectors of length 1 give entries of about 1


VARIANTS: dict[str, tuple[list[str], type[SeqCo], type[AlignedCosine]]] = {
    "toy": ([], Watched, AlignedCosine),
    "nll-only": (["--contrast", "none"], SeqCo, AlignedCosine),
    "no-momentum": (["--momentum", "0"], Watched, AlignedCosine),
    "no-stop-gradient": ([], NoStopGradient, AlignedCosine),
    "cls": (["--similarity", "cls"], Watched, AlignedCosine),
    "sharp-attention": ([], Watched, SharpCosine),
}
COLUMNS = {"y-gen/matched": 3, "y-gen/mismatched": 3, "mean vector": 2, "attention peak": 1, "valid/rouge2": 1}

if __name__ == "__main__":
    print(f"| run | {' | '.join(COLUMNS)} |\n|---|{'---|' * len(COLUMNS)}")
    for name, (flags, loss, cosine) in VARIANTS.items():
        run = Path(sys.argv[1], name)
        with patch("train_seqco.SeqCo", loss), patch("seqco.contrast.AlignedCosine", cosine):  # noqa: SIM117
            with contextlib.redirect_stdout(sys.stderr):
                train_seqco.main(["--out", str(run), "--resume", *flags])
        last = json.loads((run / "log.jsonl").read_text().splitlines()[-1])
        cells = (f"{last[key]:.{digits}f}" if key in last else "" for key, digits in COLUMNS.items())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
