"""Running Python in a process of its own, and keeping results: a file for each task, with a line for each run."""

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
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    done = subprocess.run(
        command, input=given, cwd=root, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{' '.join(command)}\n{done.stderr}")
    return done.stdout


def results(task: str) -> list[Result]:
    path = RESULTS / f"{task}.jsonl"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def record(task: str, command: str, /, seed: int | None, **found: Any) -> None:
    import torch

    commit = subprocess.run(
        ["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, capture_output=True, text=True
    ).stdout
    origin = dict(
        commit=commit.strip(),
        command=command,
        seed=seed,
        processor=torch.cpu.get_capabilities()["cpu_name"],
    )
    rounded = json.loads(
        json.dumps(origin | found), parse_float=lambda text: float(f"{float(text):.5g}")
    )
    with open(RESULTS / f"{task}.jsonl", "a") as file:
        file.write(json.dumps(rounded, separators=(",", ":")) + "\n")
