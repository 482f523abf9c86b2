"""Time seqco and its peers in turn, on the same inputs and threads, for docs/speed.md.

python -m benchmarks.speed DATA [--only decode start nll seqco copynet search] [--before CHECKOUT]

It needs requirements-dev.txt, `pip install ctranslate2`, and a machine that is doing nothing else.
"""

import argparse
import json
import statistics
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks.launch import ROOT, Result, python, record
from seqco.common.devices import has_native_bf16

Contenders = dict[str, Callable[[], Result]]

TRANSFORMERS_ONE_ARTICLE = """
import sys
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
name, device = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(name)
model = AutoModelForSeq2SeqLM.from_pretrained(name).to(device)
inputs = tokenizer(sys.stdin.read(), truncation=True, max_length=1024, return_tensors="pt")
print(tokenizer.decode(model.generate(**inputs.to(device))[0], skip_special_tokens=True).strip())
"""


def workload(flags: Namespace, name: str, **options: Any) -> Callable[[], Result]:
    arguments = json.dumps({"data": flags.data, "device": flags.device} | options)
    words = ["-m", "benchmarks.workloads", name, arguments]
    return lambda: json.loads(python(*words).splitlines()[-1])


def ours(flags: Namespace, label: str, name: str, **options: Any) -> Contenders:
    """A workload on this code, and on the code of --before."""
    contenders = {label: workload(flags, name, code=str(ROOT), **options)}
    if flags.before:
        contenders[f"{label}, before"] = workload(flags, name, code=flags.before, **options)
    return contenders


def compare(flags: Namespace, part: str, contenders: Contenders) -> None:
    """Each round runs every contender once, so that a slow spell of the machine falls on all."""
    runs: dict[str, list[Result]] = {name: [] for name in contenders}
    for _ in range(flags.rounds):
        for name, run in contenders.items():
            runs[name].append(run())

    print(f"\n| {part} | seconds | peak GiB | outputs as in the first row |\n|---|---|---|---|")
    first_outputs = next(iter(runs.values()))[0].get("outputs", [])
    rows = {}
    for name, results in runs.items():
        seconds = statistics.median(result["seconds"] for result in results)
        gib = max(result["gib"] for result in results)
        same = sum(a == b for a, b in zip(first_outputs, results[0].get("outputs", [])))
        rows[name] = {"seconds": seconds, "gib": gib, "same": same}
        print(f"| {name} | {seconds:.3g} | {gib:.1f} | {same if first_outputs else ''} |")
    command = f"-m benchmarks.speed DATA --only {part} --rounds {flags.rounds}"
    record("speed", f"{command} --device {flags.device}", 0, **rows)


def precisions(flags: Namespace) -> list[str]:
    """For decoding."""
    return ["fp32", "int8"] if flags.device == "cpu" else ["fp32"]


def decode(flags: Namespace) -> Contenders:
    folder = str(ROOT / "runs/ctranslate2")
    workload(flags, "convert_ctranslate2", folder=folder)()
    contenders: Contenders = {}
    for precision in precisions(flags):
        contenders |= ours(flags, f"seqco {precision}", "decode_ours", precision=precision)
    contenders["CTranslate2 int8"] = workload(flags, "decode_ctranslate2", folder=folder)
    contenders["transformers"] = workload(flags, "decode_transformers", batch=4)
    return contenders


def start(flags: Namespace) -> Contenders:
    model = "facebook/bart-large-cnn"
    words = ["-m", "seqco", "generate", model, "--device", flags.device, "--precision"]
    commands = {f"seqco {precision}": [*words, precision] for precision in precisions(flags)}
    commands["transformers"] = ["-c", TRANSFORMERS_ONE_ARTICLE, model, flags.device]
    return {name: workload(flags, "whole_command", words=words) for name, words in commands.items()}


def nll(flags: Namespace) -> Contenders:
    """Without instructions for it, bf16 is many times slower than fp32, and is left out."""
    has_bf16 = has_native_bf16(torch.device(flags.device))
    contenders: Contenders = {}
    for precision in ["fp32", "bf16"] if has_bf16 else ["fp32"]:
        work: dict[str, Any] = {"file": "scitldr/train.jsonl", "steps": 5, "precision": precision}
        contenders |= ours(flags, f"seqco {precision}", "step_ours", micro=8, **work)
        for how, micro in (("padded", 8), ("sorted into micro-batches of 4", 4)):
            name = f"transformers {precision}, {how}"
            contenders[name] = workload(flags, "step_transformers", micro=micro, **work)
    return contenders


def seqco(flags: Namespace) -> Contenders:
    work: dict[str, Any] = {"file": "cnndm/test-200.jsonl", "steps": 1, "precision": "fp32"}
    contenders: Contenders = {}
    for pair in ("none", "y-gen", "x-y"):
        contenders |= ours(flags, pair, "step_ours", micro=2, pair=pair, **work)
    return contenders


def copynet(flags: Namespace) -> Contenders:
    spans = ours(flags, "span", "step_copynet", copy="span")
    return spans | ours(flags, "none", "step_copynet", copy="none")


def search(flags: Namespace) -> Contenders:
    return ours(flags, "seqco", "search_copynet", run=flags.squad_hour)


def resolved(name: str) -> str:
    return str(Path(name).resolve())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (decode, start, nll, seqco, copynet, search)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=resolved, help="laid out as in docs/data.md")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=1, help="the median is reported")
    parser.add_argument("--before", type=resolved, help="a checkout of other code, to time too")
    parser.add_argument("--squad-hour", type=resolved, help="a run of that preset, for `search`")
    arguments = parser.parse_args()
    for part in arguments.only:
        if part == "search" and not arguments.squad_hour:
            print("\nsearch is left out, as it needs --squad-hour RUN")
        else:
            compare(arguments, part, parts[part](arguments))
