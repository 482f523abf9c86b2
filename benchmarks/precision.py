"""Does training in bf16 cost any quality? Fine-tune bart-base on SciTLDR with three seeds each way.

python -m benchmarks.precision DATA [--folder runs/precision]

Every run is scored in fp32. A processor without bf16 instructions imitates them.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from benchmarks.imitation import imitation, is_imitated
from benchmarks.launch import python, record

FLAGS = "--train-size 500 --epochs 1 --valid-size 8 --valid-every 1000 --resume"
SEEDS = (1, 2, 3)


def outputs_of(data: Path, folder: Path, seed: int, precision: str) -> Path:
    run = folder / f"{precision}-{seed}"
    outputs = run.with_suffix(".txt")
    if not outputs.exists():
        files = ["--train", data / "train.jsonl", "--valid", data / "dev.jsonl", "--out", run]
        choices = ["--seed", seed, "--precision", precision, "--device", "cpu"]
        before = imitation() if precision == "bf16" else []
        python(*before, "train_seqco.py", *FLAGS.split(), *files, *choices, threads=1)
        python("-m", "seqco", "evaluate", run, data / "test.jsonl", "--outputs", outputs, threads=1)
    return outputs


def main(data: Path, folder: Path) -> None:
    data = data.resolve() / "scitldr"
    folder = folder.resolve()
    runs = {}
    with ThreadPoolExecutor(2) as pool:
        for seed, precision in product(SEEDS, ("bf16", "fp32")):
            runs[seed, precision] = pool.submit(outputs_of, data, folder, seed, precision)
    bf16 = [runs[seed, "bf16"].result() for seed in SEEDS]
    fp32 = [runs[seed, "fp32"].result() for seed in SEEDS]
    compare = ["-m", "seqco", "compare", *bf16, "--against", *fp32]
    compare += ["--references", data / "test.jsonl"]
    print(python(*compare))
    report = json.loads(python(*compare, "--json"))
    figures = {key: report[key] for key in ("difference", "intervals", "p")}
    record("precision", "-m benchmarks.precision DATA", None, imitated=is_imitated(), **figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="laid out as in docs/data.md")
    parser.add_argument("--folder", type=Path, default=Path("runs/precision"))
    main(**vars(parser.parse_args()))
