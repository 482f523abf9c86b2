"""Time seqco and its peers in turn, on the same inputs and threads, and print the tables of docs/speed.md.

python benchmarks/speed.py DATA [--device cuda] [--only decode start profile nll seqco copynet growth] [--rounds N]

It needs requirements-dev.txt and `pip install ctranslate2`, and a machine that is doing nothing else.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from launch import ROOT, python

Result = dict[str, Any]
TRANSFORMERS_ONE_ARTICLE = """
import sys
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
name, device = sys.argv[1:]
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name).to(device)
inputs = tokenizer(sys.stdin.read(), truncation=True, max_length=1024, return_tensors="pt").to(device)
print(tokenizer.decode(model.generate(**inputs)[0], skip_special_tokens=True).strip())
"""


def workload(flags: argparse.Namespace, name: str, root: Path = ROOT, **options: Any) -> Callable[[], Result]:
    words = ["benchmarks/workloads.py", name, json.dumps({"data": flags.data, "device": flags.device} | options)]
    return lambda: json.loads(python(*words, root=root).splitlines()[-1])


def ours(flags: argparse.Namespace, label: str, name: str, **options: Any) -> dict[str, Callable[[], Result]]:
    return {label + suffix: workload(flags, name, root, **options) for suffix, root in checkouts(flags).items()}


def checkouts(flags: argparse.Namespace) -> dict[str, Path]:
    return {"": ROOT} | ({f" ({flags.beside.name})": flags.beside} if flags.beside else {})


def compare(flags: argparse.Namespace, title: str, contenders: dict[str, Callable[[], Result]]) -> dict[str, Result]:
    """Each round runs every contender once, so that a slow spell of the machine falls on all of them."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(flags.rounds)]
    results = {
        name: result | {"seconds": statistics.median(one[name]["seconds"] for one in rounds)}
        for name, result in rounds[0].items()
    }
    first = next(iter(results.values()))
    print(f"\n| {title} | seconds | over the first row | peak GiB | same output |\n|---|---|---|---|---|")
    for name, result in results.items():
        same = sum(a == b for a, b in zip(first.get("tokens", []), result.get("tokens", [])))
        agreement = f"{same} of {len(first['tokens'])}" if "tokens" in first else ""
        memory = f"{result['gib']:.2f}" if "gib" in result else ""
        ratio = result["seconds"] / first["seconds"]
        print(f"| {name} | {result['seconds']:.3g} | {ratio:.2f} | {memory} | {agreement} |")
    return results


def decode(flags: argparse.Namespace) -> None:
    folder = str(ROOT / "runs/ctranslate2")
    workload(flags, "convert_ctranslate2", folder=folder)()
    contenders = ours(flags, "seqco, batch 8", "decode_ours", count=flags.articles)
    for kind in ("float32", "int8"):
        contenders[f"CTranslate2 {kind}, batch 8"] = workload(
            flags, "decode_ctranslate2", count=flags.articles, folder=folder, kind=kind
        )
    for batch in flags.peer_batches:
        contenders[f"transformers, batch {batch}"] = workload(
            flags, "decode_transformers", count=flags.articles, batch=batch
        )
    compare(flags, f"bart-large-cnn, beam 4, {flags.articles} articles", contenders)


def start(flags: argparse.Namespace) -> None:
    with open(f"{flags.data}/cnndm/test-200.jsonl", encoding="utf-8") as file:
        article, model = json.loads(file.readline())["article"], "facebook/bart-large-cnn"

    def whole_process(*words: str, root: Path = ROOT) -> Result:
        began = time.perf_counter()
        return {"tokens": [python(*words, given=article, root=root)], "seconds": time.perf_counter() - began}

    words = ("-m", "seqco", "generate", model, "--device", flags.device)
    contenders: dict[str, Callable[[], Result]] = {
        f"seqco{suffix}": partial(whole_process, *words, root=root) for suffix, root in checkouts(flags).items()
    }
    contenders["transformers"] = partial(whole_process, "-c", TRANSFORMERS_ONE_ARTICLE, model, flags.device)
    compare(flags, "one article, from process start", contenders)


def profile(flags: argparse.Namespace) -> None:
    for count in (flags.articles, 1):
        found = workload(flags, "profile_decoding", count=count)()
        print(f"\n| {count} articles | seconds | GFLOP/s | GB/s of weights or keys |\n|---|---|---|---|")
        for name, (seconds, flops, read) in found["parts"].items():
            print(f"| {name} | {seconds:.1f} | {flops / seconds / 1e9:.0f} | {read / seconds / 1e9:.0f} |")
        print(f"| all else | {found['seconds'] - sum(part[0] for part in found['parts'].values()):.1f} | | |")
    peaks = workload(flags, "peaks")()
    print(f"| a large product; a plain sum | | {peaks['flops'] / 1e9:.0f} | {peaks['bytes'] / 1e9:.0f} |")


def nll(flags: argparse.Namespace) -> None:
    work: dict[str, Any] = {"file": "scitldr/train.jsonl", "size": 8, "updates": 3}
    contenders = ours(flags, "seqco", "update_ours", micro=8, **work)
    for micro in (8, 4):
        name = "transformers, padded" if micro == 8 else f"transformers, sorted, passes of {micro}"
        contenders[name] = workload(flags, "update_transformers", micro=micro, **work)
    found = compare(flags, "bart-base, an NLL update, 8 SciTLDR examples", contenders)["seqco"]
    peak = workload(flags, "peaks")()["flops"]
    print(f"\nUseful work: {found['flops'] / found['seconds'] / 1e9:.0f} GFLOP/s, of a peak of {peak / 1e9:.0f}.")


def seqco(flags: argparse.Namespace) -> None:
    work: dict[str, Any] = {"file": "cnndm/test-200.jsonl", "size": 8, "updates": 1, "micro": 2}
    contenders = {"NLL": workload(flags, "update_ours", **work)} | ours(
        flags, "y-gen", "update_ours", pair="y-gen", **work
    )
    contenders["x-y"] = workload(flags, "update_ours", pair="x-y", **work)
    results = compare(flags, "bart-base, an update, 8 CNN/DailyMail examples", contenders)
    bpe_share = results["NLL"]["bpe_seconds"] / results["NLL"]["seconds"]
    print(f"\nSampling is {results['y-gen']['sampling']:.3g} s of y-gen. The BPE is {bpe_share:.2%} of an NLL update.")


def copynet(flags: argparse.Namespace) -> None:
    def train(copy: str, root: Path = ROOT) -> Result:
        with tempfile.TemporaryDirectory() as folder:
            return workload(flags, "update_copynet", root, copy=copy, folder=folder)()

    contenders: dict[str, Callable[[], Result]] = {"no copying": partial(train, "none")}
    contenders |= {f"spans{suffix}": partial(train, "span", root) for suffix, root in checkouts(flags).items()}
    results = compare(flags, "squad-cpu, an update", contenders)
    print(f"\nWith spans: {64 / results['spans']['seconds']:.0f} examples a second.")


def growth(flags: argparse.Namespace) -> None:
    def run(**changes: Any) -> Result:
        base: dict[str, Any] = {"count": 8, "beam": 2, "max_source_length": 128, "min_length": 30, "max_length": 30}
        result = workload(flags, "decode_ours", model="facebook/bart-base", **base | changes)()
        return {"seconds": result["seconds"], "gib": result["gib"]}

    contenders = {
        "8 articles, 128 source tokens, beam 2": run,
        "80 articles": lambda: run(count=80),
        "up to 1,024 source tokens": lambda: run(max_source_length=1024),
        "beam 20": lambda: run(beam=20),
    }
    compare(flags, "bart-base, 30 tokens out", contenders)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (decode, start, profile, nll, seqco, copynet, growth)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=lambda name: str(Path(name).resolve()), help="laid out as in docs/data.md")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=1, help="the median is reported")
    parser.add_argument("--articles", type=int, default=16, help="that are decoded")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="time another version of this project too")
    parser.add_argument("--peer-batches", type=int, nargs="+", default=[1, 4], help="for transformers' decoding")
    arguments = parser.parse_args()
    for part in arguments.only:
        parts[part](arguments)
        sys.stdout.flush()
