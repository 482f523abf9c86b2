"""Does contrast pay when pairs are scarce? Test ROUGE-2 against the number of training pairs.

python -m benchmarks.curve DATA [--lanes 2]

A run that has a line in results/curve.jsonl is not run again.
Each stage was planned before its own test scores were read.
- Each tuned system tries the same settings, on a seed that is not scored, and keeps the best on
  validation data. A run is scored at its best validation, which tunes its length further.
- A tuned system may take as long as negatives do, so the others make more updates.
- The comparison that counts is negatives against tuned NLL, by a test over seeds and examples:
  on the toy with 40 pairs, where the aim is +8, and on real pairs, where it is +2, each with
  p < 0.05. The rest only describes.

"No contrast" is outside the plan: the setting that negatives chose, with the NLL alone.
"""

import argparse
import json
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product, repeat
from pathlib import Path

from benchmarks.experiments import compression_files
from benchmarks.launch import Result, python, record, results
from benchmarks.tables import write_tables

TASKS = {
    "toy": "--preset toy --valid-size 200",
    "compression": "--preset toy --valid-size 200",
    "SciTLDR": "--preset scitldr --valid-size 64",  # from bart-base
}
# The other systems have no contrast.
SYSTEMS = {"negatives": "--contrast x-y --negatives 7", "the paper's loss": "--contrast x-y"}
# Updates in the time of one with negatives.
SPEEDS = {"negatives": 1.0, "tuned NLL": 2.8, "the paper's loss": 1.4}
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
FINE_TUNING = [
    ("--dropout 0.1 --weight-decay 0.01", 1.0),
    ("--dropout 0.1 --weight-decay 0.5 --learning-rate 0.00015", 1.0),
    ("--dropout 0.2 --weight-decay 0.5 --learning-rate 0.0001", 1.0),
]
TUNING_SEED = 100


@dataclass
class Stage:
    task: str
    updates: int  # with negatives
    sizes: tuple[int, ...]  # training pairs; settings are chosen on the first
    seeds: int
    settings: Sequence[tuple[str, float]]
    speeds: Mapping[str, float]
    validations: int = 5
    controls: bool = True  # whether untuned NLL and "no contrast" are run too

    def flags(self, system: str, setting: tuple[str, float]) -> str:
        every = round(self.updates * self.speeds.get(system, 1) * setting[1] / self.validations)
        length = f"--steps {self.validations * every} --valid-every {every} --log-every {every}"
        return f"{SYSTEMS.get(system, '--contrast none')} {setting[0]} {length}"


STAGES = [
    Stage("toy", 450, (40, 25), 5, SETTINGS, SPEEDS),
    Stage("toy", 450, (150, 600), 5, SETTINGS[:4], SPEEDS),
    Stage("compression", 900, (2000,), 3, SETTINGS[:4], SPEEDS),
    Stage(
        "SciTLDR",
        20,
        (64,),
        3,
        FINE_TUNING,
        {"negatives": 1.0, "tuned NLL": 1.6},
        validations=2,
        controls=False,
    ),
]


def run(job: Result, files: Mapping[str, Path]) -> Result:
    if not any(one.items() >= job.items() for one in results("curve")):
        command = f"train_seqco.py {TASKS[job['task']]} {job['flags']}"
        command += f" --train-size {job['pairs']} --seed {job['seed']}"
        is_scored = job["seed"] != TUNING_SEED
        data = (
            ["--train", files["train"], "--valid", files["dev"], "--keep-overlap"] if files else []
        )
        data += ["--test", files["test"]] if files and is_scored else []
        with tempfile.TemporaryDirectory() as folder:
            python(*command.split(), *data, "--out", folder, threads=1)
            log = map(json.loads, Path(folder, "log.jsonl").read_text().splitlines())
            found: Result = {"valid": max(line.get("valid/rouge2", 0) for line in log)}
            if is_scored:
                examples = json.loads(Path(folder, "test.json").read_text())["examples"]
                found["examples"] = [round(row[1], 1) for row in examples]
        record("curve", command, **job | found)
    return next(one for one in results("curve") if one.items() >= job.items())


def best_flags(system: str, tried: Sequence[Result]) -> str:
    its_runs = [result for result in tried if result["system"] == system]
    return max(its_runs, key=lambda result: result["valid"])["flags"]


def main(data: Path, lanes: int) -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(lanes) as pool:
        all_files = {
            # 3,801 pairs, 1,000 of them to test
            "compression": compression_files(data, Path(folder), most_words=20),
            "SciTLDR": {
                split: data.resolve() / f"scitldr/{split}.jsonl"
                for split in ("train", "dev", "test")
            },
        }
        for stage in STAGES:
            task, files = stage.task, repeat(all_files.get(stage.task, {}))
            job = dict(task=task, pairs=stage.sizes[0], seed=TUNING_SEED)
            tries = product(stage.speeds, stage.settings)
            jobs = [
                job | dict(system=name, flags=stage.flags(name, setting)) for name, setting in tries
            ]
            tried = list(pool.map(run, jobs, files))
            chosen = {name: best_flags(name, tried) for name in stage.speeds}
            if stage.controls:
                chosen["NLL"] = stage.flags("NLL", ("--dropout 0", 1.0))
                chosen["no contrast"] = chosen["negatives"].replace(
                    SYSTEMS["negatives"], "--contrast none"
                )
            cells = product(stage.sizes, range(stage.seeds), chosen)
            jobs = [
                dict(task=task, system=name, pairs=n, seed=seed, flags=chosen[name])
                for n, seed, name in cells
            ]
            list(pool.map(run, jobs, files))
    write_tables()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="laid out as in docs/data.md")
    parser.add_argument("--lanes", type=int, default=2, help="runs at a time, on one thread each")
    main(**vars(parser.parse_args()))
