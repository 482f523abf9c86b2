"""Why the paper's loss teaches so little: seqco/measurements.py, from step 0 on, with controls.

python -m benchmarks.vectors            the toy, with three seeds
python -m benchmarks.vectors DATA       bart-base on 640 examples of SciTLDR, with one

Each run is the real trainer's. One that has a line in benchmarks/results is not run again.
"""

import sys
import tempfile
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
from seqco.contrast import PAIRS, AlignedCosine, View
from seqco.measurements import pull, separation, spread
from seqco.speed.kernels import faster_kernels
from seqco.training.monitor import EXAMPLES, Monitor

TOY = "--preset toy --log-every 50 --valid-every 450"
SCITLDR = "--preset scitldr --log-every 20 --valid-every 80 --save-every 80 --valid-size 32"
SCITLDR += " --checkpoint-activations"  # `pull` takes all 32 examples at once
POSITIONS = 128  # more than any of the toy's texts has
SCITLDR_RUNS = [("y-gen", "the paper's loss"), ("x-y", "the paper's loss"), ("x-y", "negatives")]


class AskedByPosition(AlignedCosine):
    """Eq. 9 with a learnt query for each position, which knows nothing of the text to rebuild."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.queries = nn.Parameter(F.normalize(torch.randn(POSITIONS, width), dim=-1))

    def forward(self, online: View, target: View) -> Tensor:
        queries = self.queries[: target.mask.size(1)].expand_as(target.vectors)
        rebuilt = self.align(queries, online.vectors, online.mask[:, None])
        cosines = F.cosine_similarity(rebuilt, target.vectors, dim=-1)
        return (cosines * target.mask).sum(dim=1) / target.mask.sum(dim=1)


def start_as_usual(similarity: nn.Module) -> None:
    pass


# Each has its flags, and any parts of the package that it replaces.
CONTROLS: dict[str, tuple[str, dict[str, Any]]] = {
    "the paper's loss": ("", {}),
    "frozen target": ("--momentum 1", {}),
    "queries by position": ("", {"contrast.AlignedCosine": AskedByPosition}),
    "both of those": ("--momentum 1", {"contrast.AlignedCosine": AskedByPosition}),
    "InfoNCE alone": ("--negatives 7", {"negatives.start_aligned": start_as_usual}),
    "negatives": ("--negatives 7", {}),
}
TOY_RUNS = [("y-gen", "the paper's loss"), *(("x-y", control) for control in CONTROLS)]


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
    its_flags, replaced = CONTROLS[control]
    history = []

    def measure_and_keep(monitor: Monitor) -> dict[str, float]:
        history.append(measure(monitor))  # the first call is the dry run's
        return {f"{pair}/{name}": value for name, value in history[-1].items()}

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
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
            for pair, control in TOY_RUNS:
                run_once("toy", TOY, pair, control, seed)
    write_tables()


if __name__ == "__main__":
    main(*sys.argv[1:])
