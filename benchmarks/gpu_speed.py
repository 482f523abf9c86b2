"""Time the `cnndm` preset's step and beam search beside transformers. gpu_check.py runs this.

The models have bart-large's size and random weights, so no summary ends early. Each contender gets
the same made-up examples, in bf16. It prints a row of a table as soon as it has one.
"""

import argparse
import copy
import dataclasses
import gc
import math
import random
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.step import Lengths, Step, made_up
from benchmarks.workloads import timed, train_transformers
from seqco.bart import PAD, Bart, BartConfig
from seqco.common.batching import chunks, pad
from seqco.common.devices import mixed_precision, peak_memory, precision_on, prepare_gpu
from seqco.common.errors import muted, one_line
from seqco.common.flags import Values, given
from seqco.contrast import PAIRS
from seqco.decoding import Decoding
from seqco.search import ranked_hypotheses
from seqco.settings import CNNDM, Settings
from seqco.speed.graph_cache import cache_for
from seqco.weights.beam_settings import generation_config
from seqco.weights.export import model_config
from seqco.weights.tokenizer import learn_tokenizer

Work = Callable[[], object]
Contender = Callable[[Lengths], Work]

BART_LARGE = BartConfig(50265, 1024, 16, 4096, 12, 12)
TINY_BART = BartConfig(300, 16, 2, 16, 1, 1, positions=32)
TINY_CNNDM = dict(
    batch_size=4, micro_batch_size=2, decode_batch_size=4, sample_length=8, max_length=8
)
SEARCHED = 32  # documents at once
ROUNDS = 2  # that are timed, after one that is not
# TFLOP/s in bf16 without sparsity, by NVIDIA's data sheets. The first name that fits counts.
PEAKS = {"H100 PCIe": 756, "H100 NVL": 835, "H200 NVL": 835, "H100": 989, "H200": 989, "A100": 312}
HEADER = "| work | sources | contender | examples a second | share of the peak | peak memory |"
ROWS = 2 * (2 * (len(PAIRS) + 2) + 4)  # two kinds of sources, ours in two ways, and transformers


class Bench:
    def __init__(self, device: torch.device, sizes: Values) -> None:
        self.device = device
        is_tiny = device.type == "cpu"
        values: Values = CNNDM | (TINY_CNNDM if is_tiny else {}) | sizes
        precision = "bf16" if is_tiny else precision_on(device, "auto")
        values.update(precision=precision, sample_every=1)
        self.settings = Settings(**values)
        with device:
            self.bart = Bart(TINY_BART if is_tiny else BART_LARGE)
        longest = self.settings.max_length or 0
        self.decoding = Decoding(4, 2.0, longest, longest, no_repeat_ngram=3, force_eos=True)
        self.flops: dict[tuple[str, str], float] = {}

    def lengths(self, count: int) -> dict[str, Lengths]:
        """The varied ones have about as much padding as CNN/DailyMail has."""
        most = self.bart.config.positions
        summary = max(6, most // 16)
        choose = random.Random(0).randint
        varied = []
        for _ in range(count):
            varied.append((choose(most // 4, most), choose(2 + summary // 2, 3 * summary // 2)))
        return {"longest": [(most, summary)] * count, "varied": varied}

    def plan(self) -> Iterator[tuple[str, str, Contender]]:
        """The most wanted rows come first, as time may run out."""
        for pair in ("none", "y-gen"):
            yield from self.both_ways(f"a step, {pair}", partial(self.our_step, pair))
        yield "a step, none", "transformers", partial(self.their_step, False)
        yield from self.both_ways("beam search", self.our_search)
        yield "beam search", "transformers", partial(self.their_search, False)
        yield "a step, none", "transformers, tuned", partial(self.their_step, True)
        for pair in ("x-y", "x-gen", "y-gen-decoder"):
            yield from self.both_ways(f"a step, {pair}", partial(self.our_step, pair))
        yield "beam search", "transformers, tuned", partial(self.their_search, True)

    def both_ways(self, work: str, ours: Callable) -> Iterator[tuple[str, str, Contender]]:
        yield work, "seqco", partial(ours, False)
        yield work, "seqco --compile", partial(ours, True)

    def our_step(self, pair: str, compile: bool, lengths: Lengths) -> Work:
        settings = dataclasses.replace(self.settings, contrast=(pair,), compile=compile)
        return Step(copy.deepcopy(self.bart), settings, made_up(lengths))

    def our_search(self, compile: bool, lengths: Lengths) -> Work:
        x = pad([x for x, _ in tokens_of(lengths)], PAD, self.device)
        min_lengths = x.new_full((len(x),), self.decoding.min_length)
        cache_type = cache_for(self.bart, compile)
        search = partial(ranked_hypotheses, self.bart, x, self.decoding, min_lengths, cache_type)
        return mixed_precision(self.device, self.settings.precision)(search)

    def their_model(self) -> Any:
        import transformers

        dropouts = {"dropout": 0.1, "attention_dropout": 0.1, "activation_dropout": 0.0}
        config = transformers.BartConfig.from_dict(model_config(self.bart.config) | dropouts)
        with self.device:
            return transformers.BartForConditionalGeneration(config)

    def their_step(self, is_tuned: bool, lengths: Lengths) -> Work:
        """Tuned, it sorts the batch by length, and compiles its layers."""
        model = self.their_model().train()
        pairs = tokens_of(lengths)
        if is_tuned:
            pairs.sort(key=lambda pair: len(pair[0]))
            backend = "inductor" if self.device.type == "cuda" else "eager"
            for layer in [*model.get_encoder().layers, *model.get_decoder().layers]:
                layer.compile(dynamic=True, backend=backend)
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
        parts = chunks(pairs, self.settings.micro_batch_size)
        return partial(train_transformers, model, optimizer, parts, self.settings.precision)

    def their_search(self, is_tuned: bool, lengths: Lengths) -> Work:
        """Its weights are in bf16. Tuned, it has a static cache, and compiles its decoder."""
        model = self.their_model().eval()
        if self.settings.precision == "bf16":
            model.bfloat16()
        options = generation_config(self.decoding)
        if is_tuned:
            options["cache_implementation"] = "static"
            if self.device.type == "cuda":
                model.get_decoder().compile(mode="reduce-overhead")
        x = pad([x for x, _ in tokens_of(lengths)], PAD, self.device)
        return partial(model.generate, x, attention_mask=x != PAD, **options)

    def cells(self, key: tuple[str, str], work: Work, examples: int) -> list[str]:
        """The first contender's arithmetic, with its padding, counts for the others too."""
        if key in self.flops:
            work()  # this compiles, and makes the optimiser's state
        else:
            with FlopCounterMode(display=False) as counter:
                work()
            self.flops[key] = counter.get_total_flops()
        results, times = zip(*[timed(work) for _ in range(ROUNDS)])
        if any(isinstance(norm, float) and not math.isfinite(norm) for norm in results):
            raise ArithmeticError("a gradient is not finite")
        seconds = statistics.fmean(times)
        share = f"{self.flops[key] / seconds / 1e12:.3g} TFLOP/s"
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else ""
        peak = next((peak for model, peak in PEAKS.items() if model in name), None)
        if peak:
            share = f"{self.flops[key] / seconds / 1e12 / peak:.1%}"
        return [f"{examples / seconds:.1f}", share, peak_memory(self.device)]

    def rows(self) -> Iterator[list[str]]:
        for work, name, contender in self.plan():
            count = self.settings.batch_size
            if work == "beam search":
                count = min(SEARCHED, self.settings.decode_batch_size)
            for sources, lengths in self.lengths(count).items():
                gc.collect()
                if self.device.type == "cuda":
                    torch.cuda.reset_peak_memory_stats()
                    torch.backends.cuda.enable_cudnn_sdp(name == "transformers")  # its default
                try:
                    with muted():
                        cells = self.cells((work, sources), contender(lengths), count)
                except Exception as error:  # the other rows can still say something
                    cause = one_line(f"{type(error).__name__}: {error}")[:200].replace("|", " ")
                    cells = [f"failed: {cause}", "", ""]
                yield [work, sources, name, *cells]


def tokens_of(lengths: Lengths) -> list[tuple[list[int], list[int]]]:
    encode = learn_tokenizer([], 0).encode
    examples = made_up(lengths)
    pairs = []
    for row in range(len(examples)):
        pairs.append((encode(examples[row].source), encode(examples[row].targets[0])))
    return pairs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, required=True)
    parser.add_argument("--micro-batch-size", type=int)
    parser.add_argument("--decode-batch-size", type=int)
    arguments = parser.parse_args()
    if arguments.device.type == "cuda":
        prepare_gpu(arguments.device, "auto")
    sizes = {name: size for name, size in given(Settings, arguments).items() if name != "device"}
    for row in Bench(arguments.device, sizes).rows():
        print(f"| {' | '.join(row)} |", flush=True)
