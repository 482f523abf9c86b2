"""Does contrast pay when pairs are scarce? Test ROUGE-2 against the number of training pairs.

python -m benchmarks.curve DATA [--lanes 2]      (a run that has a line in results/curve.jsonl is not run again)

The plan was fixed before any test score was read.
- Each tuned system tries the same settings, on a seed that is not scored, and keeps the best on validation data.
  A run is scored at its best of five validations, which tunes the length of training further.
- A tuned system may take as long as negatives do, so NLL makes 2.8 times as many updates, and the paper's loss 1.4.
- The comparison that counts is negatives against tuned NLL, by a test over seeds and examples: on the toy with
  40 pairs, where the aim is +8, and on compression, where it is +2, each with p < 0.05. The rest only describes.
"""

import argparse
import contextlib
import csv
import io
import json
import platform
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

import seqco
import train_seqco
from seqco.common.reading.examples import read_examples
from seqco.common.running.shared_settings import Reading
from seqco.common.scoring.scores import text_scorer

RESULTS = Path(__file__).parent / "results/curve.jsonl"
SYSTEMS = {  # flags, and updates in the time of one with negatives
    "negatives": ("--contrast x-y --negatives 7", 1.0),
    "tuned NLL": ("--contrast none", 2.8),
    "the paper's loss": ("--contrast x-y", 1.4),
}
SETTINGS = [  # flags, and the share of the time that is used
    ("--dropout 0.2 --weight-decay 0.5", 1.0),
    ("--dropout 0.1 --weight-decay 0.5", 1.0),
    ("--dropout 0.1 --weight-decay 0.1", 1.0),
    ("--dropout 0.3 --weight-decay 0.1", 1.0),
    ("--dropout 0.2 --weight-decay 0.5", 0.5),
    ("--dropout 0.3 --weight-decay 0.5", 1.0),
    ("--dropout 0.2 --weight-decay 1", 1.0),
    ("--dropout 0.2 --weight-decay 0.5 --learning-rate 0.012", 1.0),
]
TUNING_SEED = 100
STAGES = [  # task, updates with negatives, pairs that it is tuned on, settings tried, pairs that it is scored on, seeds
    ("toy", 450, 40, 8, (40, 25), 5),
    ("toy", 450, 150, 4, (150, 600), 5),
    ("compression", 900, 2000, 4, (2000,), 3),
]


def flags_of(system: str, updates: int, setting: tuple[str, float]) -> str:
    flags, speed = SYSTEMS.get(system, ("--contrast none", 1.0))
    steps = 5 * round(updates * speed * setting[1] / 5)
    return f"{flags} {setting[0]} --steps {steps} --valid-every {steps // 5} --log-every {steps // 5}"


def run(job: dict[str, Any], files: dict[str, str]) -> None:
    torch.set_num_threads(1)
    command = f"--preset toy {job['flags']} --train-size {job['pairs']} --valid-size 200 --seed {job['seed']}"
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        data = ["--train", files["train"], "--valid", files["valid"]] if job["task"] != "toy" else []
        began = time.process_time()
        train_seqco.main([*command.split(), *data, "--out", folder])
        found: dict[str, Any] = {"seconds": round(time.process_time() - began, 1)}
        log = [json.loads(line) for line in Path(folder, "log.jsonl").read_text().splitlines()]
        found["valid"] = round(max(line.get("valid/rouge2", 0) for line in log), 2)
        if job["seed"] != TUNING_SEED:
            test = list(read_examples(files["test"] if data else f"{folder}/toy-test.jsonl", Reading()))
            outputs = seqco.load(folder).summarize([one.source for one in test], batch_size=100)
            scorer = text_scorer(test)
            found["examples"] = scorer.statistics(scorer.prepared(outputs))[:, 1].round(1).tolist()
    commit = subprocess.run(["git", "rev-parse", "--short", "HEAD"], capture_output=True, text=True).stdout.strip()
    processor = torch.cpu.get_capabilities().get("cpu_name", platform.processor())
    origin = {"command": f"train_seqco.py {command}", "commit": commit, "processor": processor}
    with open(RESULTS, "a") as file:
        file.write(json.dumps(job | origin | found, separators=(",", ":")) + "\n")


def results_of(jobs: list[dict[str, Any]]) -> list[dict[str, Any] | None]:
    done = [json.loads(line) for line in RESULTS.read_text().splitlines()] if RESULTS.exists() else []
    return [next((one for one in done if one.items() >= job.items()), None) for job in jobs]


def main(data: Path, lanes: int) -> None:
    with open(data / "compression/pairs.csv", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(lanes) as pool:
        files = {split: f"{folder}/{split}.csv" for split in ("test", "train", "valid")}
        for name, part in zip(files.values(), (rows[:1000], rows[1000:-500], rows[-500:])):
            with open(name, "w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([header, *part])

        def finish(jobs: list[dict[str, Any]]) -> list[Any]:
            for started in [pool.submit(run, job, files) for job, done in zip(jobs, results_of(jobs)) if not done]:
                started.result()
            return results_of(jobs)

        for task, updates, tuned_on, tries, sizes, seeds in STAGES:
            chosen = {"NLL": flags_of("NLL", updates, ("--dropout 0", 1.0))}
            for system in SYSTEMS:
                job = dict(task=task, system=system, pairs=tuned_on, seed=TUNING_SEED)
                tried = finish([job | {"flags": flags_of(system, updates, one)} for one in SETTINGS[:tries]])
                chosen[system] = max(tried, key=lambda one: one["valid"])["flags"]
            finish(
                [
                    dict(task=task, system=system, pairs=size, seed=seed, flags=flags)
                    for size in sizes
                    for system, flags in chosen.items()
                    for seed in range(seeds)
                ]
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="laid out as in docs/data.md")
    parser.add_argument("--lanes", type=int, default=2, help="runs at a time, on one thread each")
    main(**vars(parser.parse_args()))
