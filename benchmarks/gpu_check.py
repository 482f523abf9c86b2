"""Check and time a machine with GPUs in ten minutes, and print a report for a bug report.

make test-gpu                                        needs no network
make test-gpu ARGS="--model models/bart-large-cnn"   compares that model with transformers too
make test-gpu ARGS="--micro-batch-size 4"            for a GPU with little memory
make test-gpu ARGS=--cpu                             the same steps on a CPU, at tiny sizes
"""

import argparse
import json
import math
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

import seqco
from benchmarks.gpu_speed import HEADER, ROWS
from benchmarks.launch import ROOT, commit
from seqco.bart import EOS
from seqco.toy import toy_splits
from seqco.weights.export import write_pretrained

Outcome = tuple[bool, str]
Log = list[dict[str, Any]]

SECONDS = 570  # for everything. The timing gets what the checks leave
# Flags, and the least test ROUGE-2. On a CPU the toys score 95 or more, and untrained ones under 2.
TOYS = {"seqco": ("", 90), "copynet": ("", 95)}
TINY_TOYS = {
    "seqco": ("--steps 40 --sample-length 5 --max-length 20", 5),
    "copynet": ("--steps 40", 20),
}
TORCHRUN = "-m torch.distributed.run --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
# A line that starts with our "error:" or an exception's name, perhaps after "[rank1]: ".
ERROR_LINE = re.compile(r"^(?:\[rank\d+\]: )?((?:error|[\w.]+Error|[\w.]+Exception): *\S.*)", re.M)


class Machine:
    def __init__(self, folder: Path, is_tiny: bool, batch_flags: str) -> None:
        self.folder = folder
        self.is_tiny = is_tiny
        self.batch_flags = batch_flags
        self.device = "cpu" if is_tiny else "cuda"
        write_pairs(folder / "pairs.jsonl", toy_splits()["test"])
        self.short = f"--preset toy --train {folder}/pairs.jsonl --valid-size 4 --batch-size 8"
        self.short += " --log-every 1 --max-length 8 --sample-length 8 --precision fp32"

    def train(self, paper: str, name: str, flags: str, processes: int = 1, kill_at: int = 0) -> Log:
        """The run's log. With `kill_at`, the trainer gets SIGKILL once that has so many lines."""
        words = f"train_{paper}.py {flags} --device {self.device} --resume"
        if processes > 1:
            words = f"{TORCHRUN} --local-addr 127.0.0.1 --nproc-per-node {processes} {words}"
        log = self.folder / name / "log.jsonl"
        printed = self.folder / f"{name}.txt"
        command = [sys.executable, *words.split(), "--out", str(log.parent)]
        with (
            open(printed, "w") as file,
            subprocess.Popen(command, cwd=ROOT, stdout=file, stderr=file) as trainer,
        ):
            while trainer.poll() is None:
                if kill_at and log.exists() and log.read_text().count("\n") >= kill_at:
                    trainer.kill()
                time.sleep(0.02)
        if trainer.returncode != (-signal.SIGKILL if kill_at else 0):
            cause = error_lines(printed.read_text(errors="replace"))
            raise RuntimeError(f"train_{paper}.py ended with status {trainer.returncode}: {cause}")
        whole_lines = log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in whole_lines]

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
        # A GPU's sums come in no fixed order, so two runs drift apart. We compare only three steps.
        gap = largest_gap(resumed[step : step + 3], unbroken[step : step + 3])
        is_close = gap <= (0 if self.is_tiny else 0.02)
        detail = f"resumed after step {step}; loss and gradient differ by {gap:.2%}"
        return is_close and len(resumed) == 30, detail

    def tokens(self, model: str | None) -> Outcome:
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        ours = seqco.load(model or self.folder / "seqco", device=self.device)
        replaying = seqco.load(model or self.folder / "seqco", device=self.device, compile=True)
        if model is None:
            model = str(self.folder / "exported")
            write_pretrained(Path(model), ours.bart, ours.tokenizer, ours.decoding)
        stories = [story for story, _ in toy_splits()["test"]]
        texts = [" ".join(stories[n : n + 1 + n % 3]) for n in range(8)]

        theirs = AutoModelForSeq2SeqLM.from_pretrained(model).to(self.device)
        tokenizer = AutoTokenizer.from_pretrained(model)
        inputs = tokenizer(texts, padding=True, return_tensors="pt").to(self.device)
        generated = theirs.generate(**inputs)[:, 1:].tolist()
        expected = [row[: row.index(EOS) + 1] for row in generated]
        counts = []
        for summarizer in (ours, replaying):
            found = summarizer.search(texts, 8)
            counts.append(sum(ranked[0][1] == row for ranked, row in zip(found, expected)))
        same, replayed = counts
        detail = f"{same} of {len(texts)} summaries have the tokens of transformers, in fp32"
        return same == replayed == len(texts), f"{detail}, and {replayed} with --compile"

    def compiling(self, processes: int) -> Outcome:
        flags = f"{self.short} --steps 3 --contrast x-y y-gen --dropout 0.1"
        compiled = self.train("seqco", "compiled", f"{flags} --compile", processes)
        plain = self.train("seqco", "plain", flags, processes)
        gap = largest_gap(compiled, plain)
        return gap < 0.01, f"loss and gradient differ by {gap:.3%}; processes: {processes}"

    def two_processes(self) -> Outcome:
        flags = f"{self.short} --steps 3 --contrast x-y y-gen --negatives 3 --micro-batch-size 3"
        two = self.train("seqco", "two", flags, processes=2)
        one = self.train("seqco", "one", flags)
        gap = largest_gap(two, one)
        return gap < 0.01, f"loss and gradient differ from one process's by {gap:.3%}"

    def speed(self, seconds: float) -> list[str]:
        """A table, and a verdict. It has a process of its own, which is ended if time runs out."""
        words = f"-m benchmarks.gpu_speed --device {'cpu' if self.is_tiny else 'cuda:0'}"
        command = [sys.executable, *words.split(), *self.batch_flags.split()]
        with (
            open(self.folder / "speed.txt", "w") as errors,
            subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=errors) as timer,
        ):
            try:
                printed, _ = timer.communicate(timeout=seconds)
                has_crashed = timer.returncode != 0
            except subprocess.TimeoutExpired:
                timer.kill()
                printed, _ = timer.communicate()
                has_crashed = False
        rows = [line for line in printed.decode().splitlines() if line.startswith("|")]
        rows.sort(key=lambda row: row.split("|")[1:3])  # the contenders side by side
        failed = [row for row in rows if "failed: " in row and "| seqco" in row]
        verdict = "FAILED" if failed or has_crashed else "ok"
        detail = f"{len(rows)} of {ROWS} rows"
        if has_crashed:
            detail += ", and then: " + error_lines((self.folder / "speed.txt").read_text())
        elif len(rows) < ROWS:
            detail += "; time ran out, and `python -m benchmarks.gpu_speed --device cuda:0` has all"
        return [f"{verdict:8}speed: {detail}", "", HEADER, "|---" * 6 + "|", *rows, ""]


def write_pairs(path: Path, pairs: Iterable[tuple[str, str]]) -> None:
    lines = [json.dumps({"source": source, "target": target}) + "\n" for source, target in pairs]
    path.write_text("".join(lines))


def error_lines(printed: str) -> str:
    """What a trainer said of its failure. Torchrun ends with a banner that does not give it."""
    errors = list(dict.fromkeys(ERROR_LINE.findall(printed)))
    before_banner, _, _ = printed.partition("Traceback (most recent call last)")
    return " | ".join(errors[:3] or before_banner.splitlines()[-3:])


def largest_gap(log: Log, expected: Log) -> float:
    gaps = []
    for ours, theirs in zip(log, expected, strict=True):
        gaps += [abs(ours[key] / theirs[key] - 1) for key in ("loss", "grad_norm")]
    return max(gaps, default=math.inf)


def run_checks(machine: Machine, gpus: int, model: str | None) -> list[str]:
    """A line for each check, which starts with "ok", "FAILED" or "skipped"."""
    trainings: dict[str, Callable[[], Outcome]] = {
        "SeqCo's toy": partial(machine.toy, "seqco"),
        "SeqCopyNet's toy": partial(machine.toy, "copynet"),
        "kill and resume": machine.resuming,
        "--compile": partial(machine.compiling, 1 if gpus == 1 else 2),
    }
    if gpus != 1:
        trainings["two processes"] = machine.two_processes
    # The toys leave a GPU mostly idle, so they share it.
    with ThreadPoolExecutor(len(trainings) if gpus else 1) as pool:
        lines = list(pool.map(run_check, trainings, trainings.values()))
    if gpus == 1:
        lines.append("skipped two processes: there is only one GPU")
    lines.append(run_check("the toy's tokens", partial(machine.tokens, None)))
    if model:
        lines.append(run_check(f"{model}'s tokens", partial(machine.tokens, model)))
    return lines


def run_check(name: str, check: Callable[[], Outcome]) -> str:
    print(f"checking {name} ...", file=sys.stderr, flush=True)
    try:
        passed, detail = check()
    except Exception as error:  # the other checks can still say something
        passed = False
        detail = f"{type(error).__name__}: {error}"
    verdict = "ok" if passed else "FAILED"
    return f"{verdict:8}{name}: {detail}"


def keep_logs(folder: Path) -> Path:
    """What the trainers printed, without their checkpoints."""
    kept = Path(tempfile.mkdtemp(prefix="seqco-gpu-check-"))
    for printed in folder.glob("*.txt"):
        shutil.copy(printed, kept)
    return kept


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cpu", action="store_true", help="run on the CPU, at tiny sizes")
    parser.add_argument("--model", help="a BART on which to compare tokens with transformers")
    parser.add_argument("--micro-batch-size", type=int, help="for the step of cnndm")
    parser.add_argument("--decode-batch-size", type=int, help="for the step of cnndm")
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    arguments = parse_arguments(argv)
    gpus = 0
    hardware = "NO GPU: a CPU, at tiny sizes"
    if not arguments.cpu:
        if not torch.cuda.is_available():  # `device_count` counts GPUs whose driver is too old
            fix = "install a CUDA build that fits the driver"
            sys.exit(f"error: torch {torch.__version__} sees no GPU; {fix}")
        gpus = torch.cuda.device_count()
        hardware = f"{gpus} x {torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
    batch_flags = ""
    if arguments.micro_batch_size:
        batch_flags += f" --micro-batch-size {arguments.micro_batch_size}"
    if arguments.decode_batch_size:
        batch_flags += f" --decode-batch-size {arguments.decode_batch_size}"

    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder), arguments.cpu, batch_flags)
        lines = run_checks(machine, gpus, arguments.model)
        torch.cuda.empty_cache()
        print("timing ...", file=sys.stderr, flush=True)
        lines += machine.speed(seconds=max(1, began + SECONDS - time.monotonic()))
        failures = sum(line.startswith("FAILED") for line in lines)
        if failures:
            lines.append(f"all that the trainers printed is in {keep_logs(Path(folder))}")

    versions = f"seqco {commit()}, Python {platform.python_version()}, torch {torch.__version__}"
    total = f"{failures} failed, in {time.monotonic() - began:.0f} s"
    print("", versions, hardware, *lines, total, sep="\n")
    sys.exit(min(failures, 1))


if __name__ == "__main__":
    main()
