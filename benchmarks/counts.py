"""Count what a step of decoding asks of a GPU: kernel launches, and the times that Python waits.

python -m benchmarks.counts

It runs on the tests' pretend GPU, in bf16, with bart-large's 12 decoder layers and 128 documents.
The weights are random, so a sample ends at each token with a chance of about 1 in 50, and a beam
never does.
"""

import importlib
from collections.abc import Callable
from typing import Any

import torch

from seqco.bart import Bart, BartConfig
from seqco.decoding import Decoding
from seqco.search import ranked_hypotheses, sample
from seqco.speed.fast_cache import FastCache

STEPS = 64


def counts(gpu: Any, layers: int) -> dict[str, tuple[float, float]]:
    """The difference between two lengths leaves out the encoder, the start and the end."""
    torch.manual_seed(0)
    bart = Bart(BartConfig(50, 16, 2, 16, 1, layers)).eval()
    x = torch.randint(4, 50, (128, 9)).to(gpu.DEVICE)
    bart.to(gpu.DEVICE)

    def count(search: Callable[[int], Any], steps: int) -> tuple[int, int]:
        before = gpu.LAUNCHES.total(), gpu.WAITS.total()
        with torch.autocast("gpu", torch.bfloat16):
            search(steps)
        return gpu.LAUNCHES.total() - before[0], gpu.WAITS.total() - before[1]

    searches: dict[str, Callable[[int], Any]] = {
        "sampling": lambda steps: sample(bart, x, torch.rand(128, steps).to(gpu.DEVICE), FastCache),
        "beam search": lambda steps: ranked_hypotheses(
            bart, x, Decoding(4, 2.0, 200, steps, 3), x.new_full((128,), 200), FastCache
        ),
    }
    found = {}
    for name, search in searches.items():
        short, long = count(search, 8), count(search, 8 + STEPS)
        found[name] = (long[0] - short[0]) / STEPS, (long[1] - short[1]) / STEPS
    return found


if __name__ == "__main__":
    pretend = importlib.import_module("tests.pretend_gpu")
    print("| one token of | launches | waits |\n|---|---|---|")
    with pretend.Gpu():
        for name, (launches, waits) in counts(pretend, layers=12).items():
            print(f"| {name} | {launches:.0f} | {waits:g} |")
