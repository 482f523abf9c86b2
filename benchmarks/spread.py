"""Measure how far the vectors that a trained SeqCo compares have collapsed, on a file's first 200 gold summaries.

python benchmarks/spread.py FILE RUN...      runs whose pairs use f^E alone
"""

import sys
from itertools import islice
from pathlib import Path

import torch
import torch.nn.functional as F

sys.path.insert(0, str(Path(__file__).parent.parent))

import seqco
from seqco.bart import PAD
from seqco.common.reading.examples import read_examples
from seqco.common.running.batches import pad
from seqco.common.running.checkpoints import load_checkpoint
from seqco.common.running.shared_settings import Reading
from seqco.contrast import AlignedCosine, SeqCo, View


@torch.no_grad()
def spread(run: Path, file: Path) -> dict[str, float]:
    """The length of the vectors' mean, which is 1 if they are all the same; how many principal directions hold 90% of
    their variance; and how sharp the cross attention is."""
    summarizer, saved = seqco.load(run / "last.pt", device="cpu"), load_checkpoint(run / "last.pt", "seqco")
    similarity = saved["config"]["settings"]["similarity"]
    model = SeqCo(summarizer.bart, {"y-gen": 1.0}, similarity).eval()
    model.load_state_dict(saved["state"])
    examples = islice(read_examples(str(file), Reading()), 200)
    y = pad([summarizer.tokenizer.encode(example.targets[0]) for example in examples], PAD)
    online, target = (views["y"] for views in model.views(y, y, y, {}))
    vectors = online.vectors[:, 0] if similarity == "cls" else online.vectors[online.mask]
    variances = torch.linalg.svdvals(vectors - vectors.mean(0)) ** 2
    directions = 1 + (variances.cumsum(0) < 0.9 * variances.sum()).sum().item()
    found = {"mean vector": vectors.mean(0).norm().item(), "directions": directions}
    if isinstance(model.similarity, AlignedCosine):
        found["sharpness"] = sharpness(model.similarity, online, target)
    return found


def sharpness(similarity: AlignedCosine, online: View, target: View) -> float:
    """Eq. 9's largest attention weight, over an even share, averaged over queries: 1 if it attends to all alike."""
    align = similarity.align
    queries, keys = align.split(align.query(target.vectors)), align.keys_values(online.vectors)[0]
    identity = torch.eye(keys.size(2)).expand(*keys.shape[:2], -1, -1)  # as values, it gives back the weights
    largest = (
        F.scaled_dot_product_attention(queries, keys, identity, online.mask[:, None, None]).amax(-1).mean(1)
    )  # (B, J)
    return (largest * online.mask.sum(1, keepdim=True))[target.mask].mean().item()


if __name__ == "__main__":
    for name in sys.argv[2:]:
        found = spread(Path(name), Path(sys.argv[1]))
        print(f"{name}: {', '.join(f'{key} {value:.4g}' for key, value in found.items())}", flush=True)
