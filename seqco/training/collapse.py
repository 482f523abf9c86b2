"""Does the similarity tell texts apart? Giving every text the same vectors also lowers Eq. 14."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor

from seqco.bart import PAD
from seqco.common.cli.errors import notice
from seqco.common.reading.corpus import Data
from seqco.common.reading.examples import Example
from seqco.common.running.batches import pad
from seqco.common.running.processes import World
from seqco.contrast import PAIRS, SeqCo
from seqco.negatives import retrieval, separation, similarities
from seqco.settings import Settings
from seqco.summaries.summarizer import Summarizer
from seqco.training.updates import sequences

__all__ = ["Probe", "collapse_check", "probed", "retrieval", "similarities", "tell_of_collapse"]

PROBED = 32  # examples in the check
SHUT = 0.02  # a gap under this is none
LOST = 0.25  # and so is one with which fewer texts than this find their own partner


@dataclass
class Probe:
    """The collapse check, on the same examples and the same noise each time, so that it shows the model alone."""

    examples: list[Example]
    summarizer: Summarizer
    settings: Settings
    world: World
    log: Sequence[Mapping[str, Any]]

    def __call__(self, seqco: SeqCo, step: int) -> dict[str, float]:
        if not seqco.pairs:
            return {}
        examples = dict(enumerate(self.examples))
        texts = sequences(examples, 0, seqco.needs_samples, self.summarizer, self.settings, self.world)
        with self.world.autocast():
            found = collapse_check(seqco, *(pad(rows, PAD, self.world.device) for rows in texts if rows))
        if not self.settings.negatives:
            tell_of_collapse([*self.log, {"step": step} | found], self.settings.steps)
        return found


def probed(data: Data) -> list[Example]:
    """The first validation examples. Where those are too few, training examples make up the number."""
    examples = chain(data.valid, (data.train[index] for index in range(len(data.train))))
    return list({one.source: one for one in islice(examples, 2 * PROBED)}.values())[:PROBED]


@torch.no_grad()
def collapse_check(seqco: SeqCo, x: Tensor, y: Tensor, gen: Tensor | None = None) -> dict[str, float]:
    online, target = seqco.eval().views(x, y, gen, {})
    found: dict[str, float] = {}
    for pair, (i, j) in ((pair, PAIRS[pair]) for pair in seqco.pairs):
        figures = separation(seqco.similarity, online[i], online[j], target[i], target[j])
        found |= {f"{pair}/{name}": value for name, value in figures.items()}
    return found


def tell_of_collapse(log: Sequence[Mapping[str, Any]], steps: int) -> None:
    """At the first line, from half-way or update 1,000 on, at which a pair has failed the check for three lines."""

    def shut_pairs(lines: Sequence[Mapping[str, Any]]) -> list[str]:
        pairs = [name.removesuffix("/matched") for name in lines[-1] if name.endswith("/matched")]
        is_late = len(lines) > 1 and lines[-1]["step"] >= min(steps / 2, 1000)
        return [pair for pair in pairs if is_late and all(fails(line, pair) for line in lines[-3:])]

    def fails(line: Mapping[str, Any], pair: str) -> bool:
        gap = (line.get(f"{pair}/matched") or 0) - (line.get(f"{pair}/mismatched") or 0)
        return gap < SHUT or (line.get(f"{pair}/retrieval", 1) or 0) < LOST

    if shut_pairs(log) and not any(shut_pairs(log[max(0, end - 3) : end]) for end in range(1, len(log))):
        notice(
            f"{shut_pairs(log)[0]} seldom finds a text more similar to its own partner than to others', so it is not "
            "telling meanings apart. To repair that, train with --negatives 7"
        )
