"""Does the similarity tell texts apart? Giving every text the same vectors also lowers Eq. 14."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor, nn

from seqco.common.cli.errors import notice
from seqco.common.reading.corpus import Data
from seqco.common.reading.examples import Example
from seqco.contrast import PAIRS, SeqCo, View

PROBED = 32  # examples in the check
SHUT = 0.02  # a gap under this is none


def probed(data: Data) -> list[Example]:
    """The first validation examples. Where those are too few, training examples make up the number."""
    examples = chain(data.valid, (data.train[index] for index in range(len(data.train))))
    return list({one.source: one for one in islice(examples, 2 * PROBED)}.values())[:PROBED]


@torch.no_grad()
def collapse_check(seqco: SeqCo, x: Tensor, y: Tensor, gen: Tensor | None = None) -> dict[str, float]:
    """After a collapse, a text is as similar to the next example's partner (mismatched) as to its own (matched).

    Retrieval is the share of the pair's first texts that are nearer to their own partner than to any other.
    """
    online, target = seqco.eval().views(x, y, gen, {})
    shifted = {name: View(view.vectors.roll(1, 0), view.mask.roll(1, 0)) for name, view in target.items()}
    found = {}
    for pair in seqco.weights:
        i, j = PAIRS[pair]
        for kind, partners in (("matched", target), ("mismatched", shifted)):
            both = seqco.similarity(online[i], partners[j]) + seqco.similarity(online[j], partners[i])
            found[f"{pair}/{kind}"] = both.mean().item() / 2
        found[f"{pair}/retrieval"] = retrieval(similarities(seqco.similarity, online[i], target[j]))
    return found


@torch.no_grad()
def similarities(similarity: nn.Module, online: View, target: View) -> Tensor:
    """(B, B): of each online text, in the rows, to each target text."""
    rows = (View(vectors[mask], mask[mask]) for vectors, mask in zip(*online))
    return torch.stack(
        [similarity(View(*(part.expand(len(target.mask), *part.shape) for part in row)), target) for row in rows]
    )


def retrieval(matrix: Tensor) -> float:
    """A tie is a miss, or a total collapse would score 100%."""
    return ((matrix >= matrix.diag()[:, None]).sum(1) == 1).float().mean().item()


def tell_of_collapse(log: Sequence[Mapping[str, Any]], steps: int) -> None:
    """At the first line, from half-way or update 1,000 on, at which a pair's curves have not parted for three lines."""

    def shut_pairs(lines: Sequence[Mapping[str, Any]]) -> list[str]:
        pairs = [name.removesuffix("/matched") for name in lines[-1] if name.endswith("/matched")]
        is_late = len(lines) > 1 and lines[-1]["step"] >= min(steps / 2, 1000)
        return [pair for pair in pairs if is_late and all(gap(line, pair) < SHUT for line in lines[-3:])]

    def gap(line: Mapping[str, Any], pair: str) -> float:
        return (line.get(f"{pair}/matched") or 0) - (line.get(f"{pair}/mismatched") or 0)

    if shut_pairs(log) and not any(shut_pairs(log[max(0, end - 3) : end]) for end in range(1, len(log))):
        notice(
            f"{shut_pairs(log)[0]} finds a text as similar to another's partner as to its own, so it is not telling "
            "meanings apart. To open the gap, train with --negatives 7"
        )
