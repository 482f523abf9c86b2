"""Rerun both papers' comparisons through the real trainers, and rebuild the tables of docs/results.md.

python benchmarks/experiments.py DATA [--only 'squad-*' ...] [--lanes 2] [--folder runs/experiments]

Each finished run leaves a small file in benchmarks/results and is not run again. An unfinished one is resumed.
"""

import argparse
import csv
import gzip
import json
import platform
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

from launch import ROOT, python
from tables import RESULTS, Result, write_tables

from seqco.common.reading.examples import read_examples
from seqco.common.running.shared_settings import Reading
from seqco.common.scoring.scores import Scorer

# ---- The plan. A run is named TASK-SYSTEM-SEED, and its last checkpoint is the one that is scored.

# For SeqCo's training and decoding. On a processor without bf16 instructions, fp32 is much the faster.
PRECISION = "--precision bf16"
TASKS = {
    "squad": "train_copynet.py --preset squad-cpu --steps 4100 --valid-every 4100",
    "compression": "train_copynet.py --preset squad-cpu --steps 560 --valid-every 560 --vocab-size 50000",
    "place": "train_copynet.py --preset squad-hour --steps 1400 --valid-every 1400 --beam 6",
    "wikisplit": "train_copynet.py --preset squad-cpu --steps 420 --valid-every 420 --tokenized "
    "--beam 4 --no-repeat-ngram 0 --max-length 100",
    "scitldr": "train_seqco.py --preset scitldr --steps 80 --valid-every 80 --save-every 80 --micro-batch-size 8 "
    + PRECISION,
}
ONE_EPOCH = "--steps 249 --valid-every 83 --valid-size 200 --log-every 25"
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
    "scitldr-x-y": (1, "--contrast x-y=0.008"),
    "scitldr-x-y-literal": (1, "--contrast x-y=0.5"),
    "scitldr-negatives": (1, "--contrast x-y=0.5 --negatives 7"),
    "scitldr-x-gen": (1, "--contrast x-gen=0.008"),
    "scitldr-cls": (1, "--contrast y-gen=0.008 --similarity cls"),
    "scitldr-decoder": (1, "--contrast y-gen-decoder=0.008"),
    "scitldr-both": (1, "--contrast x-y=0.008 y-gen=0.008"),
    "scitldr-epoch-nll": (1, f"--contrast none {ONE_EPOCH}"),
    "scitldr-epoch-x-gen": (1, f"--contrast x-gen=0.008 {ONE_EPOCH}"),
}
# Second stages of RANKING_START, by ranking.py. All but the first take about the same time.
RANKING_START = "scitldr-epoch-nll-0"
RANKING = {
    "ranking-start-0": "--steps 0",
    "ranking-beam-0": "--steps 60 --weight 10 --beam",
    "ranking-gentle-beam-0": "--steps 60 --weight 2 --beam",
    "ranking-more-nll-0": "--steps 200 --weight 0 --dropout 0.1",
    "ranking-samples-0": "--steps 48 --weight 2",
}
TESTED = ("ranking-more-nll-0", "ranking-beam-0")  # the control, and the best dev ROUGE-1
# Decoding is chosen on `tuning`, the start of the dev set: by each SeqCopyNet run, and once for all SeqCo runs.
PENALTIES = {
    "squad": (0.5, 1, 1.5, 2, 2.5),
    "compression": (0.5, 1, 1.5, 2, 2.5),
    "place": (1.3, 1.6),
    "wikisplit": (0.5, 1, 1.5),
}
LENGTHS = [f"--min-length {length} --length-penalty {penalty}" for length in (12, 20, 28) for penalty in (1, 2)]
CHOOSES_FOR_ALL = "scitldr-nll-0"
# The `scitldr` preset takes the λ of the one with the higher mean ROUGE-2 on the whole dev set.
CANDIDATES = ("scitldr-y-gen", "scitldr-y-gen-literal")


def prepare(data: Path, folder: Path) -> dict[str, dict[str, Path]]:
    """Each task's files, some of which are cut from the public ones."""
    folder.mkdir(parents=True, exist_ok=True)
    nqg, scitldr = data / "squad/nqg", data / "scitldr"
    parts = ("source.txt", "target.txt", "bio", "case")
    heads = {f"squad.{part}": (nqg / f"dev.txt.shuffle.dev.{part}", 2000) for part in parts}
    for name, (path, count) in (heads | {"scitldr.jsonl": (scitldr / "dev.jsonl", 200)}).items():
        (folder / name).write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:count]))
    with open(data / "compression/pairs.csv", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    for split, part in (("test", rows[:1000]), ("train", rows[1000:-500]), ("dev", rows[-500:])):
        with open(folder / f"compression-{split}.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *part])
    tune, valid, test = (wikisplit_pairs(data, name) for name in ("tune", "validation", "test"))
    for split, pairs in (("train", tune + valid[:4000]), ("tuning", valid[4000::2]), ("test", test[::5])):
        (folder / f"wikisplit-{split}.jsonl").write_text("".join(pairs))
    squad = {split: nqg / f"dev.txt.shuffle.{split}.source.txt" for split in ("dev", "test")}
    squad |= {"train": data / "squad/train-v1.1.json.gz", "tuning": folder / "squad.source.txt"}
    return {
        "squad": squad,
        "place": squad,
        "wikisplit": {split: folder / f"wikisplit-{split}.jsonl" for split in ("train", "tuning", "test")},
        "compression": {split: folder / f"compression-{split}.csv" for split in ("train", "dev", "test")}
        | {"tuning": folder / "compression-dev.csv"},
        "scitldr": {split: scitldr / f"{split}.jsonl" for split in ("train", "dev", "test")}
        | {"tuning": folder / "scitldr.jsonl"},
    }


def wikisplit_pairs(data: Path, name: str) -> list[str]:
    with gzip.open(data / f"wikisplit/{name}.tsv.gz", "rt", encoding="utf-8") as file:
        rows = [line.rstrip("\n").replace(" <::::> ", " ").split("\t") for line in file]
    return [json.dumps({"source": source, "target": target}) + "\n" for source, target in rows]


def evaluate(paper: str, model: Path | str, file: Path, flags: str = "", *more: Any) -> Result:
    flags += f" {PRECISION} --batch-size 32" if paper == "seqco" else ""
    return json.loads(python("-m", paper, "evaluate", model, file, "--json", *flags.split(), *more, threads=1))


def tune(paper: str, run: Path, file: Path, choices: Sequence[str], metric: str) -> Result:
    tried = {flags: evaluate(paper, run, file, flags)[metric] for flags in choices}
    return {"decoding": max(tried, key=tried.__getitem__), "tried": tried}


def score_copynet(task: str, run: Path, files: Mapping[str, Path]) -> Result:
    choices = [f"--length-penalty {penalty}" for penalty in PENALTIES[task]]
    result = tune("copynet", run, files["tuning"], choices, "rouge2" if task == "compression" else "bleu")
    (outputs := run / "test.txt").unlink(missing_ok=True)
    result["test"] = evaluate("copynet", run, files["test"], result["decoding"], "--outputs", outputs)
    result["test greedy"] = evaluate("copynet", run, files["test"], "--beam 1")
    return result


def compare_with_words(all_files: Mapping[str, Mapping[str, Path]], folder: Path) -> None:
    """Add to the result of each run with spans a paired test against its twin that copies single words."""
    for path in RESULTS.glob("*place-span-?.json"):
        result, task = json.loads(path.read_text()), path.stem.partition("-")[0]
        ours, other = (folder / path.stem.replace("span", kind) / "test.txt" for kind in ("span", "word"))
        if ours.exists() and other.exists() and "against" not in result:
            flags = ["--json", "--against", other, *["--tokenized"] * (task == "wikisplit")]
            report = json.loads(python("-m", "copynet", "score", ours, all_files[task]["test"], *flags))
            save(path, result | {"against": report["against"]})


def score_seqco(run: Path, files: Mapping[str, Path], decoding: str, splits: Sequence[str]) -> Result:
    result: Result = {"decoding": decoding}
    for split in splits:
        (outputs := run / f"{split}.txt").unlink(missing_ok=True)
        result[split] = evaluate("seqco", run, files[split], decoding, "--outputs", outputs)
        scorer = Scorer([example.targets for example in read_examples(str(files[split]), Reading())])
        rouges = scorer.statistics(scorer.prepared(outputs.read_text("utf-8").splitlines()))[:, :3]
        result[split]["examples"] = rouges.round(1).tolist()  # for the paired tests
    return result


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    return next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.processor())


def experiment(name: str, all_files: Mapping[str, Mapping[str, Path]], folder: Path, choosing: Lock) -> None:
    task, (system, _, seed) = name.partition("-")[0], name.rpartition("-")
    flags, files, run = SYSTEMS[system][1], all_files[task], folder / name
    command = f"{TASKS[task]} --valid-size 16 {flags} --seed {seed}"
    python(*command.split(), "--train", files["train"], "--valid", files["tuning"], "--out", run, "--resume", threads=1)
    if task == "scitldr":
        with choosing:
            if not (chosen := RESULTS / "scitldr-decoding.json").exists():
                if name != CHOOSES_FOR_ALL:
                    print(f"{name} is trained, and waits for {CHOOSES_FOR_ALL}: run this again", flush=True)
                    return
                save(chosen, tune("seqco", run, files["tuning"], LENGTHS, "rouge2"))
        splits = ("dev", "test") if system in CANDIDATES or name == CHOOSES_FOR_ALL else ("test",)
        result = score_seqco(run, files, json.loads(chosen.read_text())["decoding"], splits)
    else:
        result = score_copynet(task, run, files)
    log = [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]
    save(RESULTS / f"{name}.json", {"command": command, "processor": processor(), **result, "log": log})
    print(f"{name} is done", flush=True)


def second_stage(name: str, files: Mapping[str, Path], folder: Path) -> None:
    (run := folder / name).mkdir(exist_ok=True)
    flags = f"--bf16 --batch-size 8 --length 50 --learning-rate 2e-5 {RANKING[name]}"
    if not (seconds := run / "seconds").exists():
        places = folder / RANKING_START, files["train"], run / "last.pt"
        seconds.write_text(python("benchmarks/ranking.py", *places, *flags.split(), threads=1))
    decoding = json.loads((RESULTS / "scitldr-decoding.json").read_text())["decoding"]
    result = score_seqco(run, files, decoding, ("dev", "test") if name in TESTED else ("dev",))
    save(RESULTS / f"{name}.json", {"flags": flags, "seconds": float(seconds.read_text()), **result})


def best_prefix(files: Mapping[str, Path]) -> None:
    tried = {f"prefix-{n}": evaluate("copynet", f"prefix-{n}", files["dev"])["rouge2"] for n in range(8, 21, 2)}
    best = max(tried, key=tried.__getitem__)
    result = {"decoding": best, "tried": tried, "test": evaluate("copynet", best, files["test"])}
    save(RESULTS / "compression-prefix-0.json", result)


def unchanged_source(files: Mapping[str, Path]) -> None:
    result = {"decoding": "", "test": evaluate("copynet", "prefix-1000", files["test"], "--tokenized")}
    save(RESULTS / "wikisplit-source-0.json", result)


def save(path: Path, result: Result) -> None:
    rounded = json.loads(json.dumps(result), parse_float=lambda text: float(f"{float(text):.5g}"))
    lines = (f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}" for key, value in rounded.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="laid out as in docs/data.md")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="names of runs")
    parser.add_argument("--lanes", type=int, default=2, help="runs at a time, on one thread each")
    parser.add_argument("--folder", type=Path, default=ROOT / "runs/experiments")
    arguments = parser.parse_args()
    folder, lock = arguments.folder.resolve(), Lock()
    files = prepare(arguments.data.resolve(), folder / "data")
    RESULTS.mkdir(exist_ok=True)
    names = [f"{system}-{seed}" for seed in range(3) for system, (seeds, _) in SYSTEMS.items() if seed < seeds]
    work = {name: partial(experiment, name, files, folder, lock) for name in names} | {
        "compression-prefix-0": partial(best_prefix, files["compression"]),
        "wikisplit-source-0": partial(unchanged_source, files["wikisplit"]),
    }
    work |= {name: partial(second_stage, name, files["scitldr"], folder) for name in RANKING}
    wanted = [name for name in work if any(fnmatch(name, pattern) for pattern in arguments.only)]
    with ThreadPoolExecutor(arguments.lanes) as lanes:
        jobs = [lanes.submit(work[name]) for name in wanted if not (RESULTS / f"{name}.json").exists()]
    for job in jobs:
        job.result()
    compare_with_words(files, folder)
    write_tables()
