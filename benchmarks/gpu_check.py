"""Check a machine with GPUs before a long run, and print a report that can be pasted into a bug report.

make test-gpu                                          needs no network
make test-gpu ARGS="--model models/bart-large-cnn"     compares tokens with transformers on that model too
make test-gpu ARGS=--cpu                               the same steps on a CPU, at tiny sizes, to test the check itself
"""

import argparse
import json
import math
import platform
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

import seqco
from benchmarks.launch import ROOT
from seqco.bart import EOS, Bart, BartConfig
from seqco.decoding import Decoding
from seqco.toy import toy_splits
from seqco.weights.export import write_pretrained
from seqco.weights.tokenizer import learn_tokenizer

Outcome = tuple[bool, str]

BART_LARGE, TINY_BART = BartConfig(50265, 1024, 16, 4096, 12, 12), BartConfig(300, 16, 2, 16, 1, 1)
# Flags, and the least test ROUGE-2. On a CPU the whole toys score 95 to 99, and 100. An untrained one scores under 2.
TOYS = {"seqco": ("", 90), "copynet": ("", 95)}
TINY_TOYS = {
    "seqco": ("--steps 40 --sample-length 5 --max-length 20", 5),
    "copynet": ("--steps 40", 20),
}
TINY_CNNDM = "--batch-size 4 --decode-batch-size 4 --sample-length 8 --min-length 0 --max-length 8"


class Machine:
    def __init__(self, folder: Path, is_tiny: bool) -> None:
        self.folder, self.is_tiny, self.device = folder, is_tiny, "cpu" if is_tiny else "cuda"
        pairs = (json.dumps({"source": x, "target": y}) + "\n" for x, y in toy_splits()["test"])
        (folder / "pairs.jsonl").write_text("".join(pairs))
        self.short = (
            f"--preset toy --train {folder}/pairs.jsonl --valid-size 4 --batch-size 8 --log-every 1"
        )
        self.short += " --max-length 8 --sample-length 8 --precision fp32"

    def train(
        self, paper: str, name: str, flags: str, processes: int = 1, kill_at: int | None = None
    ) -> list[Any]:
        """The run's log. With `kill_at`, the trainer gets SIGKILL once its log has so many lines."""
        launcher = f"-m torch.distributed.run --nproc-per-node {processes} --rdzv-backend c10d"
        launcher += " --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
        words = f"{launcher * (processes > 1)} train_{paper}.py {flags} --device {self.device} --resume".split()
        log, printed = self.folder / name / "log.jsonl", self.folder / f"{name}.txt"
        with open(printed, "w") as file:
            command = [sys.executable, *words, "--out", str(log.parent)]
            with subprocess.Popen(command, cwd=ROOT, stdout=file, stderr=file) as trainer:
                while trainer.poll() is None:
                    if kill_at and log.exists() and log.read_text().count("\n") >= kill_at:
                        trainer.kill()
                    time.sleep(0.02)
        if trainer.returncode != (-signal.SIGKILL if kill_at else 0):
            ending = " | ".join(printed.read_text().splitlines()[-3:])
            raise RuntimeError(f"train_{paper}.py ended with status {trainer.returncode}: {ending}")
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]]

    def toy(self, paper: str) -> Outcome:
        flags, least = (TINY_TOYS if self.is_tiny else TOYS)[paper]
        self.train(paper, paper, flags)
        score = json.loads((self.folder / paper / "test.json").read_text())["rouge2"]
        return score >= least, f"test ROUGE-2 {score:.1f}; it should be {least} or more"

    def resuming(self) -> Outcome:
        flags = f"{self.short} --steps 30 --save-every 4 --dropout 0.1"
        unbroken = self.train("seqco", "unbroken", flags)
        self.train("seqco", "killed", flags, kill_at=6)
        step = torch.load(self.folder / "killed/last.pt", "cpu", weights_only=True)["step"]
        resumed = self.train("seqco", "killed", flags)
        # A GPU's sums come in no fixed order, so two runs drift apart. Only the steps after the save are compared.
        gap = largest_gap(resumed[step : step + 3], unbroken[step : step + 3])
        is_close = gap <= (0 if self.is_tiny else 0.02)
        return is_close and len(
            resumed
        ) == 30, f"resumed after step {step}; loss and gradient differ by {gap:.2%}"

    def tokens(self, model: str | None) -> Outcome:
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        ours = seqco.load(model or self.folder / "seqco", device=self.device)
        if model is None:
            write_pretrained(
                Path(model := str(self.folder / "exported")),
                ours.bart,
                ours.tokenizer,
                ours.decoding,
            )
        stories = [story for story, _ in toy_splits()["test"]]
        texts = [" ".join(stories[n : n + 1 + n % 3]) for n in range(8)]
        theirs, tokenizer = (
            AutoModelForSeq2SeqLM.from_pretrained(model),
            AutoTokenizer.from_pretrained(model),
        )
        inputs = tokenizer(texts, padding=True, return_tensors="pt").to(self.device)
        expected = [
            row[: row.index(EOS) + 1]
            for row in theirs.to(self.device).generate(**inputs)[:, 1:].tolist()
        ]
        same = sum(ranked[0][1] == row for ranked, row in zip(ours.search(texts, 8), expected))
        return same == len(
            texts
        ), f"{same} of {len(texts)} summaries have the tokens of transformers, in fp32"

    def two_processes(self) -> Outcome:
        flags = f"{self.short} --steps 3 --contrast x-y y-gen --negatives 3 --micro-batch-size 3"
        gap = largest_gap(
            self.train("seqco", "two", flags, processes=2), self.train("seqco", "one", flags)
        )
        return gap < 0.01, f"loss and gradient differ from one process's by {gap:.3%}"

    def speed(self) -> Outcome:
        """With random weights no sample ends early, so this is the worst case: 1,024 tokens in, and 140 sampled."""
        bart = Bart(TINY_BART if self.is_tiny else BART_LARGE)
        write_pretrained(
            self.folder / "bart", bart, learn_tokenizer([], 0), Decoding()
        )  # a token is a byte
        choose = random.Random(0)
        texts = ("".join(choose.choices("abcdefg", k=1022)) for _ in range(1000))
        pairs = (json.dumps({"source": text, "target": text[:65]}) + "\n" for text in texts)
        (self.folder / "long.jsonl").write_text("".join(pairs))
        flags = f"--preset cnndm --init {self.folder}/bart --train {self.folder}/long.jsonl --valid-size 1"
        flags += f" --log-every 1 {TINY_CNNDM * self.is_tiny} --contrast"
        rates, peaks = {}, {}
        for pair in ("none", "y-gen"):
            log = self.train("seqco", pair, f"{flags} {pair}", kill_at=4)[
                1:
            ]  # before it would write 6 GB
            rates[pair] = statistics.median(line["examples_per_second"] for line in log)
            peaks[pair] = re.findall("peak memory (.*)", (self.folder / f"{pair}.txt").read_text())[
                0
            ]
            if not all(line["loss"] and line["grad_norm"] for line in log):
                return False, f"--contrast {pair} gave a loss or a gradient that is not finite"
        nll, paper = (f"{rates[pair]:.1f} examples a second in {peaks[pair]}" for pair in rates)
        return (
            True,
            f"NLL {nll}; y-gen {paper}, which takes {rates['none'] / rates['y-gen']:.2f} times as long",
        )


def largest_gap(log: list[Any], expected: list[Any]) -> float:
    pairs = [
        (ours[key], theirs[key])
        for ours, theirs in zip(log, expected, strict=True)
        for key in ("loss", "grad_norm")
    ]
    return max((abs(ours / theirs - 1) for ours, theirs in pairs), default=math.inf)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cpu", action="store_true", help="run on the CPU, at tiny sizes")
    parser.add_argument(
        "--model", help="a BART folder or hub name on which to compare tokens with transformers"
    )
    arguments = parser.parse_args()
    gpus = (
        []
        if arguments.cpu
        else [torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())]
    )
    if not (gpus or arguments.cpu):
        sys.exit(
            f"error: torch {torch.__version__} sees no GPU; install a CUDA build that fits the driver"
        )

    commit = subprocess.run(
        "git rev-parse --short HEAD", shell=True, cwd=ROOT, capture_output=True, text=True
    ).stdout
    report = [
        f"seqco {commit.strip()}, Python {platform.python_version()}, torch {torch.__version__}"
    ]
    report.append(
        f"{len(gpus)} x {gpus[0]}, CUDA {torch.version.cuda}"
        if gpus
        else "NO GPU: a CPU, at tiny sizes"
    )
    began, failures = time.monotonic(), 0
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder), arguments.cpu)
        checks: dict[str, Callable[[], Outcome] | None] = {
            "SeqCo's toy": partial(machine.toy, "seqco"),
            "SeqCopyNet's toy": partial(machine.toy, "copynet"),
            "kill and resume": machine.resuming,
            "two processes": machine.two_processes if len(gpus) != 1 else None,
            "a step of cnndm": machine.speed,  # before this process takes any of the GPU's memory
            "the toy's tokens": partial(machine.tokens, None),
        }
        if arguments.model:
            checks[f"{arguments.model}'s tokens"] = partial(machine.tokens, arguments.model)
        for name, check in checks.items():
            print(f"checking {name} ...", file=sys.stderr, flush=True)
            try:
                passed, detail = check() if check else (True, "there is only one GPU")
            except Exception as error:  # the other checks can still say something
                passed, detail = False, f"{type(error).__name__}: {error}"
            failures += not passed
            report.append(
                f"{'skipped' if not check else 'ok' if passed else 'FAILED':8}{name}: {detail}"
            )
    print("", *report, f"{failures} failed, in {time.monotonic() - began:.0f} s", sep="\n")
    sys.exit(min(failures, 1))


if __name__ == "__main__":
    main()
