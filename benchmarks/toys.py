"""Compare SeqCo's losses on the toys over several seeds, and print the tables of docs/results.md.

python benchmarks/toys.py [PATTERN...]      (each finished run is kept in benchmarks/results, and is not run again)
"""

import json
import statistics
import sys
from fnmatch import fnmatch
from typing import Any

from launch import ROOT, python

RESULTS, RUNS = ROOT / "benchmarks/results/toys", ROOT / "runs/toys"
TRAINED = {  # seeds, flags
    "toy-paper": (3, "--preset toy"),
    "toy-stale": (3, "--preset toy --sample-every 16"),
    "toy-nll": (3, "--preset toy --contrast none"),
    "toy-negatives": (3, "--preset toy --contrast x-y --negatives 7"),
    "hard-nll": (5, "--preset toy-hard --contrast none"),
    "hard-paper": (5, "--preset toy-hard"),
    "hard-negatives": (5, "--preset toy-hard --contrast x-y --negatives 7"),
}
SECOND_STAGE = {  # of hard-nll, by ranking.py. The two take about the same time, and were chosen on validation data
    "hard-more-nll": (5, "--weight 0 --steps 550 --dropout 0.1"),
    "hard-ranking": (5, "--weight 1 --steps 100 --dropout 0.1 --learning-rate 0.001"),
}


def experiment(name: str, seed: int) -> dict[str, Any]:
    run = RUNS / f"{name if name in TRAINED else 'hard-nll'}-{seed}"
    flags = TRAINED.get(name, TRAINED["hard-nll"])[1]
    python("train_seqco.py", *flags.split(), "--seed", seed, "--log-every", 150, "--out", run, "--resume", threads=1)
    last = json.loads((run / "log.jsonl").read_text().splitlines()[-1])
    model, found = run, {key.rpartition("/")[2]: last[key] for key in last if key.endswith(("matched", "retrieval"))}
    if name in SECOND_STAGE:
        model, flags = RUNS / f"{name}-{seed}.pt", SECOND_STAGE[name][1]
        seconds = python(
            "benchmarks/ranking.py", run, run / "toy-train.jsonl", model, *flags.split(), "--seed", seed, threads=1
        )
        found["seconds"] = float(seconds)
    report = json.loads(
        python("-m", "seqco", "evaluate", model, run / "toy-test.jsonl", "--json", "--batch-size", 100, threads=1)
    )
    return {"flags": flags, "rouge2": report["rouge2"], **found}


if __name__ == "__main__":
    RESULTS.mkdir(parents=True, exist_ok=True)
    print("| | seeds | test ROUGE-2 | lowest to highest | matched | mismatched | retrieval |\n" + "|---" * 7 + "|")
    for name, (seeds, _) in (TRAINED | SECOND_STAGE).items():
        for seed in range(seeds):
            path = RESULTS / f"{name}-{seed}.json"
            if not path.exists() and any(fnmatch(path.stem, pattern) for pattern in sys.argv[1:] or ["*"]):
                path.write_text(json.dumps(experiment(name, seed)) + "\n")
        if runs := [json.loads(path.read_text()) for path in RESULTS.glob(f"{name}-?.json")]:
            scores = sorted(run["rouge2"] for run in runs)
            means = [
                f"{statistics.mean(run[key] for run in runs):.3f}" if key in runs[0] else ""
                for key in ("matched", "mismatched", "retrieval")
            ]
            cells = (
                name,
                str(len(runs)),
                f"{statistics.mean(scores):.1f}",
                f"{scores[0]:.1f} to {scores[-1]:.1f}",
                *means,
            )
            print(f"| {' | '.join(cells)} |", flush=True)
