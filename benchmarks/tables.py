"""Turn the files in benchmarks/results into the tables and the picture of docs/results.md."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from launch import ROOT
from pictures import draw_similarities

from seqco.common.scores import p_values, resampled

RESULTS = ROOT / "benchmarks/results"
Result = dict[str, Any]

ROUGES = ("rouge1", "rouge2", "rougeL")
SQUAD = {
    "s2s+att": "s2s+att",
    "nqg": "NQG",
    "nqg+": "NQG+",
    "gold": "SeqCopyNet, gold",
    "marginal": "SeqCopyNet, marginal",
}
COMPRESSION = {
    "prefix": "the best prefix",
    "s2s+att": "s2s+att",
    "unk_ps": "UNK_PS",
    "seass": "SEASS",
    "seqcopynet": "SeqCopyNet",
}
SCITLDR = {
    "nll": "NLL alone",
    "y-gen": "y–ŷ",
    "y-gen-literal": "y–ŷ, λ = 0.5",
    "x-y": "x–y",
    "x-gen": "x–ŷ",
    "cls": "y–ŷ, [CLS]",
    "decoder": "y–ŷ, f^D",
    "both": "x–y and y–ŷ",
}


def finished(task: str, labels: dict[str, str]) -> Iterator[tuple[str, list[Result]]]:
    """Each system that has a result, with one for each seed."""
    for system, label in labels.items():
        if paths := sorted(RESULTS.glob(f"{task}-{system}-?.json")):
            yield label, [json.loads(path.read_text()) for path in paths]


def each(runs: Sequence[Result], split: str, metric: str) -> str:
    return ", ".join(f"{run[split][metric]:.2f}" for run in runs if split in run)


def rouges(report: Result | None) -> str:
    return " / ".join(f"{report[name]:.2f}" for name in ROUGES) if report else ""


def squad() -> Iterator[list[str]]:
    yield ["BLEU-4, by seed", "length penalty", "dev, greedy", "dev, beam", "test, greedy", "test, beam"]
    for label, runs in finished("squad", SQUAD):
        penalties = ", ".join(run["decoding"].split()[-1] for run in runs)
        splits = ("dev greedy", "dev", "test greedy", "test")
        yield [label, penalties, *(each(runs, split, "bleu") for split in splits)]


def compression() -> Iterator[list[str]]:
    yield ["ROUGE-1 / 2 / L, test", "chosen on dev", "greedy", "beam", "95% interval of its ROUGE-2"]
    for label, [run] in finished("compression", COMPRESSION):
        interval = "{:.1f} to {:.1f}".format(*run["test"]["intervals"]["rouge2"])
        yield [label, f"`{run['decoding']}`", rouges(run.get("test greedy")), rouges(run["test"]), interval]


def bootstrap(runs: Sequence[Result]) -> tuple[np.ndarray, np.ndarray]:
    """The (3,) test ROUGE averaged over seeds, and its resamples."""
    examples = np.mean([run["test"]["examples"] for run in runs], axis=0)
    return examples.mean(0), resampled(examples, lambda rows: rows.mean(0))


def scitldr() -> Iterator[list[str]]:
    yield ["test, mean of the seeds", "seeds", "ROUGE-1", "ROUGE-2", "ROUGE-L", "ROUGE-2 less NLL's", "p"]
    systems = dict(finished("scitldr", SCITLDR))
    for label, runs in systems.items():
        scores, samples = bootstrap(runs)
        row = [f"{score:.2f} ± {1.96 * spread:.1f}" for score, spread in zip(scores, samples.std(0))]
        # Against the same seeds, which decide the examples that a run sees.
        base, base_samples = bootstrap(systems[SCITLDR["nll"]][: len(runs)])
        difference, differences = (scores - base)[1], (samples - base_samples)[:, 1]
        paired = [f"{difference:+.2f} ± {1.96 * differences.std():.1f}", f"{p_values(difference, differences):.2f}"]
        yield [label, str(len(runs)), *row, *(paired if label != SCITLDR["nll"] else ["", ""])]


def scitldr_details() -> Iterator[list[str]]:
    yield ["", "dev ROUGE-2, by seed", "test ROUGE-2, by seed", "novel 1- / 2- / 3-grams, %", "seconds an update"]
    for label, runs in finished("scitldr", SCITLDR):
        novel = " / ".join(f"{np.mean([run['test']['novel_ngrams'][n] for run in runs]):.1f}" for n in "123")
        seconds = np.median([8 / line["examples_per_second"] for run in runs for line in run["log"][1:]])
        yield [label, each(runs, "dev", "rouge2"), each(runs, "test", "rouge2"), novel, f"{seconds:.1f}"]


def similarity_panels() -> Iterator[tuple[str, str, list[Result]]]:
    for label, runs in finished("scitldr", SCITLDR):
        pairs = [name.removesuffix("/matched") for name in runs[0]["log"][0] if name.endswith("/matched")]
        for pair in pairs:
            yield f"{label}: {pair}" if len(pairs) > 1 else label, pair, runs[0]["log"]


def markdown(rows: Iterable[list[str]]) -> str:
    header, *body = rows
    body = body or [["not run", *[""] * (len(header) - 1)]]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *body))


def write_tables() -> None:
    page = ROOT / "docs/results.md"
    text = page.read_text("utf-8")
    for table in (squad, compression, scitldr, scitldr_details):
        marked = rf"(?<=<!-- {table.__name__} -->\n\n)(\|.*\n)+"
        text = re.sub(marked, markdown(table()), text)
    page.write_text(text, "utf-8")
    if panels := list(similarity_panels()):
        draw_similarities(panels, "scitldr.png")
