"""Rerun both papers' comparisons with the real trainers, and rebuild docs/results.md's tables.

python -m benchmarks.experiments DATA [--only 'squad-*' ...] [--lanes 2] [--folder runs/experiments]

A run that has a line in benchmarks/results is not run again. An unfinished one is resumed.
"""

import argparse
import csv
import gzip
import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.imitation import imitation
from benchmarks.launch import ROOT, Result, record, results
from benchmarks.runner import Runner
from benchmarks.tables import write_tables
from seqco.common.errors import one_line_errors
from seqco.common.reading.reader import read_examples
from seqco.common.scoring.metrics import text_scorer
from seqco.common.stored.progress import read_log

# ---- The plan. A run is named TASK-SYSTEM-SEED.

# For SeqCo's training and decoding. A processor without bf16 instructions imitates them.
PRECISION = "--precision bf16"
TASKS = {
    "squad": "train_copynet.py --preset squad-cpu --steps 4100 --valid-every 4100",
    "compression": "train_copynet.py --preset squad-cpu --steps 560 --valid-every 560 "
    "--vocab-size 50000",
    "place": "train_copynet.py --preset squad-hour --steps 1400 --valid-every 1400 --beam 6",
    "wikisplit": "train_copynet.py --preset squad-cpu --steps 420 --valid-every 420 --tokenized "
    "--beam 4 --no-repeat-ngram 0 --max-length 100",
    "scitldr": "train_seqco.py --preset scitldr --steps 80 --valid-every 80 --save-every 80 "
    f"--micro-batch-size 8 {PRECISION}",
    "toy": "train_seqco.py --preset toy --log-every 150",
    "hard": "train_seqco.py --preset toy-hard --log-every 150",
}
SYSTEMS = {  # seeds, flags
    "squad-marginal": (2, "--copy span --objective marginal"),
    "squad-gold": (2, "--copy span --objective gold"),
    "squad-nqg+": (2, "--copy word --objective gold"),
    "squad-nqg": (1, "--copy none --objective gold"),
    "squad-s2s+att": (1, "--copy none --objective gold --features none"),
    "compression-seqcopynet": (1, "--copy span --objective gold"),
    "compression-unk_ps": (1, "--copy word --objective gold"),
    "compression-s2s+att": (1, "--copy none --objective gold"),
    "compression-seass": (1, "--copy none --objective gold --selective-gate"),
    "compression-place-span": (1, "--selective-read --tidy"),
    "compression-place-word": (1, "--selective-read --tidy --copy word"),
    "compression-place-unk_ps": (1, "--selective-read --tidy --copy word --objective gold"),
    "wikisplit-span": (1, ""),
    "wikisplit-place-span": (1, "--selective-read --tidy"),
    "wikisplit-place-word": (1, "--selective-read --tidy --copy word"),
    "place-span": (3, ""),
    "place-word": (3, "--copy word --objective gold"),
    "place-marginal-word": (1, "--copy word"),
    "scitldr-nll": (3, "--contrast none"),
    "scitldr-y-gen": (3, "--contrast y-gen=0.008"),
    "scitldr-y-gen-literal": (3, "--contrast y-gen=0.5"),
    "scitldr-x-y-literal": (1, "--contrast x-y=0.5"),
    "scitldr-negatives": (1, "--contrast x-y=0.5 --negatives 7"),
    "toy-nll": (3, "--contrast none"),
    "toy-paper": (3, ""),
    "toy-negatives": (3, "--contrast x-y --negatives 7"),
    "hard-nll": (5, "--contrast none"),
    "hard-paper": (5, ""),
    "hard-negatives": (5, "--contrast x-y --negatives 7"),
}
# Decoding is chosen on `tuning`, the start of the dev set: by each SeqCopyNet run, and once for all
# SeqCo runs.
PENALTIES = {
    "squad": (0.5, 1, 1.5, 2, 2.5),
    "compression": (0.5, 1, 1.5, 2, 2.5),
    "place": (1.3, 1.6),
    "wikisplit": (0.5, 1, 1.5),
}
LENGTHS = [
    f"--min-length {length} --length-penalty {penalty}"
    for length in (12, 20, 28)
    for penalty in (1, 2)
]
CHOOSES_FOR_ALL = "scitldr-nll-0"


def prepare(data: Path, folder: Path) -> dict[str, dict[str, Path]]:
    """Each task's files, some of which are cut from the public ones."""
    folder.mkdir(parents=True, exist_ok=True)
    nqg, scitldr = data / "squad/nqg", data / "scitldr"
    parts = ("source.txt", "target.txt", "bio", "case")
    heads = {f"squad.{part}": (nqg / f"dev.txt.shuffle.dev.{part}", 2000) for part in parts}
    for name, (path, count) in (heads | {"scitldr.jsonl": (scitldr / "dev.jsonl", 200)}).items():
        (folder / name).write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:count]))
    compression = compression_files(data, folder)
    tune, valid, test = (wikisplit_pairs(data, name) for name in ("tune", "validation", "test"))
    for split, pairs in (
        ("train", tune + valid[:4000]),
        ("tuning", valid[4000::2]),
        ("test", test[::5]),
    ):
        (folder / f"wikisplit-{split}.jsonl").write_text("".join(pairs))
    squad = {split: nqg / f"dev.txt.shuffle.{split}.source.txt" for split in ("dev", "test")}
    squad |= {"train": data / "squad/train-v1.1.json.gz", "tuning": folder / "squad.source.txt"}
    return {
        "squad": squad,
        "place": squad,
        "wikisplit": {
            split: folder / f"wikisplit-{split}.jsonl" for split in ("train", "tuning", "test")
        },
        "compression": compression | {"tuning": compression["dev"]},
        "scitldr": {split: scitldr / f"{split}.jsonl" for split in ("train", "dev", "test")}
        | {"tuning": folder / "scitldr.jsonl"},
    }


def compression_files(data: Path, folder: Path, most_words: int = 10**9) -> dict[str, Path]:
    with open(data / "compression/pairs.csv", encoding="utf-8", newline="") as file:
        header, *rows = (row for row in csv.reader(file) if len(row[0].split()) <= most_words)
    for split, part in (("test", rows[:1000]), ("train", rows[1000:-500]), ("dev", rows[-500:])):
        with open(folder / f"compression-{split}.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *part])
    return {split: folder / f"compression-{split}.csv" for split in ("train", "dev", "test")}


def wikisplit_pairs(data: Path, name: str) -> list[str]:
    with gzip.open(data / f"wikisplit/{name}.tsv.gz", "rt", encoding="utf-8") as file:
        rows = [line.rstrip("\n").replace(" <::::> ", " ").split("\t") for line in file]
    return [json.dumps({"source": source, "target": target}) + "\n" for source, target in rows]


def runner_for(task: str) -> Runner:
    paper = "seqco" if TASKS[task].startswith("train_seqco") else "copynet"
    if task != "scitldr":
        return Runner(paper, threads=1)
    launcher = ["python", *imitation()]
    return Runner(paper, launcher, speed_flags=f"{PRECISION} --batch-size 32".split(), threads=1)


def scored(task: str, model: Path | str, file: Path, flags: str, scores: Path) -> Result:
    """With each example's three ROUGE scores, if the task compares over seeds."""
    report = runner_for(task).evaluate(model, file, flags, scores)
    outputs = report.pop("outputs").read_text("utf-8").split("\n")[:-1]
    if task == "scitldr":
        scorer = text_scorer(list(read_examples(str(file))))
        report["examples"] = scorer.statistics(outputs)[:, :3].round(1).tolist()
    return report


def tuned_and_scored(name: str, run: Path, files: Mapping[str, Path]) -> Result:
    task, _, _ = name.partition("-")
    if task == "scitldr":
        found: Result = {"decoding": decoding_for_all(name, run, files["tuning"])}
    else:
        choices = [f"--length-penalty {penalty}" for penalty in PENALTIES[task]]
        metric = "rouge2" if task == "compression" else "bleu"
        best, tried = runner_for(task).choose(run, files["tuning"], choices, metric)
        found = {"decoding": best, "tried": tried}
        found["test greedy"] = scored(task, run, files["test"], "--beam 1", run / "scores")
    found["test"] = scored(task, run, files["test"], found["decoding"], run / "scores")
    return found


def decoding_for_all(name: str, run: Path, file: Path) -> str:
    chosen = "scitldr-decoding-0"
    if not is_done(chosen):
        best, tried = runner_for("scitldr").choose(run, file, LENGTHS, "rouge2")
        command = f"-m seqco evaluate {name}"
        record("scitldr", command, None, name=chosen, decoding=best, tried=tried)
    return next(line["decoding"] for line in results("scitldr") if line["name"] == chosen)


def experiment(name: str, all_files: Mapping[str, Mapping[str, Path]], folder: Path) -> None:
    task, _, _ = name.partition("-")
    system, _, seed = name.rpartition("-")
    run = folder / name
    command = f"{TASKS[task]} {SYSTEMS[system][1]} --seed {seed}"
    _script, *flags = command.split()
    files = all_files.get(task)
    if files:
        flags += ["--train", str(files["train"]), "--valid", str(files["tuning"])]
        flags += ["--valid-size", "16", "--keep-overlap"]
    runner_for(task).train(run, flags)
    if files:
        record(task, command, int(seed), name=name, **tuned_and_scored(name, run, files))
        return
    found = {}
    for key, value in read_log(run)[-1].items():
        if key.endswith(("matched", "retrieval")):
            found[key.rpartition("/")[2]] = value
    test = {"rouge2": json.loads((run / "test.json").read_text())["rouge2"]}
    record("toys", command, int(seed), name=name, test=test, **found)


def prefix(name: str, files: Mapping[str, Path], folder: Path) -> None:
    """The best one for compression; for WikiSplit, the whole source."""
    task, _, _ = name.partition("-")
    model = "prefix-1000"
    flags = "--tokenized"
    if task == "compression":
        tried = {}
        for choice in (f"prefix-{words}" for words in range(8, 21, 2)):
            tried[choice] = scored(task, choice, files["dev"], "", folder / choice)["rouge2"]
        model = max(tried, key=tried.__getitem__)
        flags = ""
    test = scored(task, model, files["test"], flags, folder / model)
    record(task, f"-m copynet evaluate {model} {flags}".strip(), None, name=name, test=test)


def is_done(name: str) -> bool:
    return any(
        one["name"] == name for task in (name.partition("-")[0], "toys") for one in results(task)
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="laid out as in docs/data.md")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="names of runs")
    parser.add_argument("--lanes", type=int, default=2, help="runs at a time, on one thread each")
    parser.add_argument("--folder", type=Path, default=ROOT / "runs/experiments")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    files = prepare(arguments.data.resolve(), folder / "data")

    def wanted(names: Sequence[str]) -> list[str]:
        return [
            name
            for name in names
            if any(fnmatch(name, one) for one in arguments.only) and not is_done(name)
        ]

    names = [
        f"{system}-{seed}"
        for seed in range(5)
        for system, (seeds, _) in SYSTEMS.items()
        if seed < seeds
    ]
    for name in wanted(["compression-prefix-0", "wikisplit-source-0"]):
        prefix(name, files[name.partition("-")[0]], folder)
    if any(name.startswith("scitldr") for name in wanted(names)) and not is_done(
        "scitldr-decoding-0"
    ):
        experiment(CHOOSES_FOR_ALL, files, folder)
    with ThreadPoolExecutor(arguments.lanes) as lanes:
        list(lanes.map(lambda name: experiment(name, files, folder), wanted(names)))
    write_tables()


if __name__ == "__main__":
    with one_line_errors("lower --lanes"):
        main()
