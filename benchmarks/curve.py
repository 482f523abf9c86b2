"""Does contrast pay when pairs are scarce? Test ROUGE-2 against the number of training pairs.

python -m benchmarks.curve DATA [--lanes 2]      (a run that has a line in results/curve.jsonl is not run again)

The plan was fixed before any test score was read.
- Each tuned system tries the same settings, on a seed that is not scored, and keeps the best on validation data.
  A run is scored at its best of five validations, which tunes the length of training further.
- A tuned system may take as long as negatives do, so NLL makes 2.8 times as many updates, and the paper's loss 1.4.
- The comparison that counts is negatives against tuned NLL, by a test over seeds and examples: on the toy with
  40 pairs, where the aim is +8, and on compression, where it is +2, each with p < 0.05. The rest only describes.

"No contrast" is outside that plan: the setting that negatives chose, for as many updates, with NLL alone.
"""

import argparse
import json
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import product, repeat
from pathlib import Path

from benchmarks.experiments import compression_files
from benchmarks.launch import Result, python, record, results
from benchmarks.tables import write_tables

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


def run(job: Result, files: Mapping[str, Path]) -> Result:
    if not any(one.items() >= job.items() for one in results("curve")):
        command = f"train_seqco.py --preset toy {job['flags']} --train-size {job['pairs']} --valid-size 200"
        command += f" --seed {job['seed']}"
        data = ["--train", files["train"], "--valid", files["dev"], "--test", files["test"]] * (job["task"] != "toy")
        with tempfile.TemporaryDirectory() as folder:
            python(*command.split(), *data, "--out", folder, threads=1)
            log = map(json.loads, Path(folder, "log.jsonl").read_text().splitlines())
            found: Result = {"valid": max(line.get("valid/rouge2", 0) for line in log)}
            if job["seed"] != TUNING_SEED:
                examples = json.loads(Path(folder, "test.json").read_text())["examples"]
                found["examples"] = [round(row[1], 1) for row in examples]
        record("curve", command, **job | found)
    return next(one for one in results("curve") if one.items() >= job.items())


def main(data: Path, lanes: int) -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(lanes) as pool:
        files = compression_files(data, Path(folder), most_words=20)  # 3,801 pairs, of which 1,000 are for testing
        for task, updates, tuned_on, tries, sizes, seeds in STAGES:
            chosen = {"NLL": flags_of("NLL", updates, ("--dropout 0", 1.0))}
            for system in SYSTEMS:
                job = dict(task=task, system=system, pairs=tuned_on, seed=TUNING_SEED)
                jobs = [job | {"flags": flags_of(system, updates, setting)} for setting in SETTINGS[:tries]]
                chosen[system] = max(pool.map(run, jobs, repeat(files)), key=lambda one: one["valid"])["flags"]
            chosen["no contrast"] = chosen["negatives"].replace(SYSTEMS["negatives"][0], "--contrast none")
            cells = product(sizes, chosen, range(seeds))
            jobs = [dict(task=task, system=name, pairs=n, seed=seed, flags=chosen[name]) for n, name, seed in cells]
            list(pool.map(run, jobs, repeat(files)))
    write_tables()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="laid out as in docs/data.md")
    parser.add_argument("--lanes", type=int, default=2, help="runs at a time, on one thread each")
    main(**vars(parser.parse_args()))
