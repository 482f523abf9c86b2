"""Count what decoding and training ask of a GPU: kernel launches, and the times that Python waits.

python -m benchmarks.counts

It runs on the tests' pretend GPU, in bf16, with bart-large's 12 layers. A replayed graph is one
launch. The weights are random, so a sample ends at each token with a chance of about 1 in 50, and a
beam never does. What torch.compile fuses in training cannot be counted without a GPU.
"""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import train_seqco
from benchmarks.step import Step, made_up
from seqco.bart import Bart, BartConfig
from seqco.decoding import Decoding
from seqco.search import ranked_hypotheses, sample
from seqco.settings import Settings
from seqco.speed.graph_cache import cache_for
from seqco.training.tensors import Batch

Counts = dict[str, tuple[float, float]]

DOCUMENTS = 128
TOKENS = 64


def each(gpu: Any, work: Callable[[int], object], few: int, many: int) -> tuple[float, float]:
    """The launches and waits of one more piece of work, without those of its start and its end."""
    totals = []
    for count in (few, many):
        gpu.LAUNCHES.clear()
        gpu.WAITS.clear()
        work(count)
        totals.append(torch.tensor([gpu.LAUNCHES.total(), gpu.WAITS.total()]))
    launches, waits = ((totals[1] - totals[0]) / (many - few)).tolist()
    return launches, waits


def decoding(gpu: Any, layers: int) -> Counts:
    torch.manual_seed(0)
    bart = Bart(BartConfig(50, 16, 2, 16, 1, layers)).eval().to(gpu.DEVICE)
    x = torch.randint(4, 50, (DOCUMENTS, 9)).to(gpu.DEVICE)

    def sampling(compile: bool, tokens: int) -> None:
        noise = torch.rand(DOCUMENTS, tokens).to(gpu.DEVICE)
        sample(bart, x, noise, cache_for(bart, compile))

    def beam_search(compile: bool, tokens: int) -> None:
        settings = Decoding(beam=4, min_length=200, max_length=tokens, no_repeat_ngram=3)
        min_lengths = x.new_full((DOCUMENTS,), 200)
        ranked_hypotheses(bart, x, settings, min_lengths, cache_for(bart, compile))

    found = {}
    for name, search in {
        "a sampled token": sampling,
        "a token of beam search": beam_search,
    }.items():
        for label, compile in {name: False, f"{name}, with --compile": True}.items():
            work = torch.autocast("gpu", torch.bfloat16)(partial(search, compile))
            found[label] = each(gpu, work, 8, 8 + TOKENS)
    return found


def training(gpu: Any, layers: int) -> Counts:
    found = {}
    for pair in ("none", "x-y", "y-gen"):
        bart = Bart(BartConfig(300, 16, 2, 16, layers, layers)).to(gpu.DEVICE)
        settings = Settings(contrast=(pair,), micro_batch_size=2, precision="bf16")
        step = Step(bart, settings, made_up([(12, 6), (9, 8)]))
        found[f"a micro-batch, with --contrast {pair}"] = each(gpu, partial(passes, step), 2, 3)
    return found


def passes(step: Step, micro_batches: int) -> None:
    examples = step.batcher.examples(1) * micro_batches
    samples = [step.batcher.target(example) for example in examples if step.model.needs_samples]
    step.optimizer.zero_grad()
    train_seqco.forward_backward(step.model, Batch(examples, samples), step.batcher)


if __name__ == "__main__":
    pretend = importlib.import_module("tests.pretend_gpu")
    print("| work | launches | waits |\n|---|---|---|")
    with pretend.Gpu():
        counts = decoding(pretend, layers=12) | training(pretend, layers=12)
    for name, (launches, waits) in counts.items():
        print(f"| {name} | {launches:,.0f} | {waits:.2g} |")
