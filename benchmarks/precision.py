"""Does training in bf16 cost any quality? Fine-tune bart-base on SciTLDR with three seeds each way.

python -m benchmarks.precision DATA [--folder runs/precision]

Every run is scored in fp32. A processor without bf16 instructions imitates them.
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import train_seqco
from benchmarks.launch import python, record
from seqco.common.devices import has_native_bf16

FLAGS = "--train-size 500 --epochs 1 --valid-size 8 --valid-every 1000 --resume"
SEEDS = (1, 2, 3)
PRODUCTS = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default)
TRAIN = "import benchmarks.precision as precision; precision.train()"


class ImitatedProducts(TorchDispatchMode):
    """A product of bf16 matrices as the instructions compute it: summed in fp32, then rounded."""

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in PRODUCTS and args[0].dtype == torch.bfloat16:
            widened = [matrix.float() for matrix in args]
            return function(*widened, **(kwargs or {})).bfloat16()
        return function(*args, **(kwargs or {}))


def is_imitated() -> bool:
    return not has_native_bf16(torch.device("cpu"))


def train() -> None:
    """train_seqco.py, with the flags that this process was given."""
    if "bf16" in sys.argv and is_imitated():
        with ImitatedProducts():
            train_seqco.main()
    else:
        train_seqco.main()


def outputs_of(data: Path, folder: Path, seed: int, precision: str) -> Path:
    run = folder / f"{precision}-{seed}"
    outputs = run.with_suffix(".txt")
    if not outputs.exists():
        files = ["--train", data / "train.jsonl", "--valid", data / "dev.jsonl", "--out", run]
        choices = ["--seed", seed, "--precision", precision, "--device", "cpu"]
        python("-c", TRAIN, *FLAGS.split(), *files, *choices, threads=1)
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
