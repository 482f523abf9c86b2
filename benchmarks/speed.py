"""Time seqco and its peers in turn, on the same inputs and threads, and print the tables of docs/speed.md.

python -m benchmarks.speed DATA [--device cuda] [--only decode start nll seqco copynet] [--rounds N]

It needs requirements-dev.txt and `pip install ctranslate2`, and a machine that is doing nothing else.
"""

import argparse
import json
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.launch import ROOT, Result, python, record

TRANSFORMERS_ONE_ARTICLE = """
import sys
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
name, device = sys.argv[1:]
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name).to(device)
inputs = tokenizer(sys.stdin.read(), truncation=True, max_length=1024, return_tensors="pt").to(device)
print(tokenizer.decode(model.generate(**inputs)[0], skip_special_tokens=True).strip())
"""


def workload(flags: argparse.Namespace, name: str, **options: Any) -> Callable[[], Result]:
    words = [
        "-m",
        "benchmarks.workloads",
        name,
        json.dumps({"data": flags.data, "device": flags.device} | options),
    ]
    return lambda: json.loads(python(*words).splitlines()[-1])


def compare(
    flags: argparse.Namespace, part: str, contenders: dict[str, Callable[[], Result]]
) -> None:
    """Each round runs every contender once, so that a slow spell of the machine falls on all of them."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(flags.rounds)]
    first, rows = next(iter(rounds[0].values())), {}
    print(f"\n| {part} | seconds | peak GiB | outputs as in the first row |\n|---|---|---|---|")
    for name, result in rounds[0].items():
        seconds = statistics.median(one[name]["seconds"] for one in rounds)
        same = sum(a == b for a, b in zip(first.get("tokens", []), result.get("tokens", [])))
        rows[name] = {"seconds": seconds, "gib": result["gib"], "same": same}
        print(
            f"| {name} | {seconds:.3g} | {result['gib']:.1f} | {same if 'tokens' in first else ''} |",
            flush=True,
        )
    record(
        "speed",
        f"-m benchmarks.speed DATA --only {part} --rounds {flags.rounds} --device {flags.device}",
        0,
        **rows,
    )


def precisions(flags: argparse.Namespace) -> list[str]:
    return ["fp32", "int8"] if flags.device == "cpu" else ["fp32"]


def decode(flags: argparse.Namespace) -> dict[str, Callable[[], Result]]:
    folder = str(ROOT / "runs/ctranslate2")
    workload(flags, "convert_ctranslate2", folder=folder)()
    contenders = {
        f"seqco {kind}": workload(flags, "decode_ours", count=16, precision=kind)
        for kind in precisions(flags)
    }
    contenders["CTranslate2 int8"] = workload(
        flags, "decode_ctranslate2", count=16, folder=folder, kind="int8"
    )
    return contenders | {"transformers": workload(flags, "decode_transformers", count=16, batch=4)}


def start(flags: argparse.Namespace) -> dict[str, Callable[[], Result]]:
    model = "facebook/bart-large-cnn"
    words = ["-m", "seqco", "generate", model, "--device", flags.device, "--precision"]
    commands = {f"seqco {kind}": [*words, kind] for kind in precisions(flags)}
    commands["transformers"] = ["-c", TRANSFORMERS_ONE_ARTICLE, model, flags.device]
    return {name: workload(flags, "whole_command", words=words) for name, words in commands.items()}


def nll(flags: argparse.Namespace) -> dict[str, Callable[[], Result]]:
    work: dict[str, Any] = {"file": "scitldr/train.jsonl", "updates": 3}
    return {
        "seqco": workload(flags, "update_ours", micro=8, **work),
        "transformers, padded": workload(flags, "update_transformers", micro=8, **work),
        "transformers, sorted into micro-batches of 4": workload(
            flags, "update_transformers", micro=4, **work
        ),
    }


def seqco(flags: argparse.Namespace) -> dict[str, Callable[[], Result]]:
    work: dict[str, Any] = {"file": "cnndm/test-200.jsonl", "updates": 1, "micro": 2}
    return {
        pair: workload(flags, "update_ours", pair=pair, **work) for pair in ("none", "y-gen", "x-y")
    }


def copynet(flags: argparse.Namespace) -> dict[str, Callable[[], Result]]:
    return {copy: workload(flags, "update_copynet", copy=copy) for copy in ("span", "none")}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (decode, start, nll, seqco, copynet)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "data", type=lambda name: str(Path(name).resolve()), help="laid out as in docs/data.md"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=1, help="the median is reported")
    arguments = parser.parse_args()
    for part in arguments.only:
        compare(arguments, part, parts[part](arguments))
