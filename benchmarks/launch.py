"""Running Python in a process of its own, and keeping results: a line a run, in a file a task."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks/results"
Result = dict[str, Any]


def python(*words: Any, given: str = "", threads: int | None = None, root: Path = ROOT) -> str:
    """Its standard output. A failure ends this process too."""
    command = [sys.executable, *map(str, words)]
    environment = dict(os.environ)
    if threads:
        environment["OMP_NUM_THREADS"] = str(threads)
    done = subprocess.run(
        command, input=given, cwd=root, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{' '.join(command)}\n{done.stderr}")
    return done.stdout


def commit() -> str:
    command = "git rev-parse --short HEAD"  # through a shell, as git may not be installed
    done = subprocess.run(command, shell=True, cwd=ROOT, capture_output=True, text=True)
    return done.stdout.strip()


def results(task: str) -> list[Result]:
    path = RESULTS / f"{task}.jsonl"
    if not path.exists():
        return []
    return [json.loads(line) for line in path.read_text().splitlines()]


def record(task: str, command: str, /, seed: int | None, **found: Any) -> None:
    import torch

    processor = torch.cpu.get_capabilities()["cpu_name"]
    origin = dict(commit=commit(), command=command, seed=seed, processor=processor)
    rounded = json.loads(json.dumps(origin | found), parse_float=five_digits)
    with open(RESULTS / f"{task}.jsonl", "a") as file:
        file.write(json.dumps(rounded, separators=(",", ":")) + "\n")


def five_digits(number: str) -> float:
    return float(f"{float(number):.5g}")
