"""Why the paper's loss teaches so little: seqco/measurements.py, from step 0 on, with controls.

python -m benchmarks.vectors            the toy, with three seeds
python -m benchmarks.vectors DATA       bart-base on 640 examples of SciTLDR, with one

Each run is the real trainer's. One that has a line in benchmarks/results is not run again.
"""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import train_seqco
from benchmarks.launch import record, results
from benchmarks.tables import write_tables
from seqco.common.stored.progress import read_log
from seqco.contrast import PAIRS, SeqCo, View
from seqco.measurements import pull, separation, spread
from seqco.negatives import start_aligned
from seqco.speed.kernels import faster_kernels
from seqco.training.monitor import EXAMPLES, Monitor

TOY = "--preset toy --log-every 50 --valid-every 450"
SCITLDR = "--preset scitldr --log-every 20 --valid-every 80 --save-every 80 --valid-size 32"
SCITLDR += " --checkpoint-activations"  # `pull` takes all 32 examples at once
SCITLDR_RUNS = [("y-gen", "the paper's loss"), ("x-y", "the paper's loss"), ("x-y", "negatives")]


def batch_normalised(g: nn.Module, states: Tensor, mask: Tensor) -> View:
    """In place of `project`: each dimension has mean 0 and variance 1 over the real tokens."""
    vectors = g(states).float()
    variance, mean = torch.var_mean(vectors[mask], dim=0)
    standard = (vectors - mean) / (variance + 1e-5).sqrt()
    return View(F.normalize(standard, dim=-1), mask)


def of_any_length(g: nn.Module, states: Tensor, mask: Tensor) -> View:
    return View(g(states).float(), mask)


def start_xavier(similarity: nn.Module) -> None:
    for module in similarity.modules():
        if isinstance(module, nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            nn.init.zeros_(module.bias)


def start_as_usual(similarity: nn.Module) -> None:
    pass


# Each has its flags, its first weights for Eq. 9, and any functions that it replaces.
CONTROLS: dict[str, tuple[str, Callable[[nn.Module], None], dict[str, Callable]]] = {
    "the paper's loss": ("", start_as_usual, {}),
    "frozen target": ("--momentum 1", start_as_usual, {}),
    "batch norm, aligned start": ("", start_aligned, {"contrast.project": batch_normalised}),
    "vectors of any length": ("", start_as_usual, {"contrast.project": of_any_length}),
    "Xavier's weights": ("", start_xavier, {}),
    "[CLS]": ("--similarity cls", start_as_usual, {}),
    "λ = 0.004": ("--contrast-weight 0.004", start_as_usual, {}),
    "aligned start alone": ("", start_aligned, {}),
    "InfoNCE alone": ("--negatives 7", start_as_usual, {"negatives.start_aligned": start_as_usual}),
    "negatives": ("--negatives 7", start_as_usual, {}),
}


def measure(monitor: Monitor) -> dict[str, float]:
    """On the trainer's own 32 validation examples, in fp32 and without dropout."""
    batcher = monitor.sampler.batcher
    seqco = monitor.seqco
    examples, samples = monitor.sampler.batch_of(batcher.data.distinct(EXAMPLES))
    x = batcher.pad([batcher.source(example) for example in examples])
    y = batcher.pad([batcher.target(example) for example in examples])
    gen = batcher.pad(samples) if samples else None
    [pair] = seqco.pairs
    i, j = PAIRS[pair]
    seqco.eval()
    with torch.no_grad(), faster_kernels(seqco.bart):
        online, target = seqco.views(x, y, gen)
        figures = spread(target["y"])
        figures |= separation(seqco.similarity, online[i], online[j], target[i], target[j])
    with faster_kernels(seqco.bart):
        return figures | pull(seqco, pair, x, y, gen)


def follow(flags: str, pair: str, control: str) -> dict[int, dict[str, float]]:
    """The measurements of one run, at step 0 and at each step that it logs."""
    its_flags, start, replaced = CONTROLS[control]
    build_seqco = train_seqco.build_seqco
    history = []

    def build(*arguments: Any) -> SeqCo:
        seqco = build_seqco(*arguments)
        start(seqco.similarity)
        return seqco

    def measure_and_keep(monitor: Monitor) -> dict[str, float]:
        history.append(measure(monitor))  # the first call is the dry run's
        return {f"{pair}/{name}": value for name, value in history[-1].items()}

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(mock.patch.object(train_seqco, "build_seqco", build))
        stack.enter_context(mock.patch.object(Monitor, "measure", measure_and_keep))
        for name, function in replaced.items():
            stack.enter_context(mock.patch(f"seqco.{name}", function))
        train_seqco.main(f"{flags} {its_flags} --contrast {pair} --out {folder}".split())
        steps = [0] + [int(line["step"]) for line in read_log(folder)]
    return dict(zip(steps, history, strict=True))


def run_once(task: str, flags: str, pair: str, control: str, seed: int) -> None:
    run = {"task": task, "pair": pair, "control": control, "seed": seed}
    if any(run.items() <= line.items() for line in results("vectors")):
        return
    measured = follow(f"{flags} --seed {seed}", pair, control)
    command = "-m benchmarks.vectors" + (" DATA" if task == "scitldr" else "")
    names = list(measured[0])
    columns = {name: [figures[name] for figures in measured.values()] for name in names}
    record("vectors", command, **run, steps=list(measured), **columns)  # type: ignore[arg-type]


def main(data: str | None = None) -> None:
    if data:
        files = f"--train {data}/scitldr/train.jsonl --valid {data}/scitldr/dev.jsonl"
        for pair, control in SCITLDR_RUNS:
            run_once("scitldr", f"{SCITLDR} {files}", pair, control, seed=0)
    else:
        for seed in range(3):
            for pair in ("x-y", "y-gen"):
                for control in CONTROLS:
                    run_once("toy", TOY, pair, control, seed)
    write_tables()


if __name__ == "__main__":
    main(*sys.argv[1:])
