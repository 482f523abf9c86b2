"""Turn benchmarks/results into the tables of docs/results.md: python -m benchmarks.tables"""

import re
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import numpy as np

from benchmarks.launch import ROOT, Result, results
from seqco.common.scoring.seeds import difference_of

CURVE = ("NLL", "tuned NLL", "the paper's loss", "negatives")
TOY_SYSTEMS = {"nll": "NLL", "paper": "y–ŷ", "negatives": "x–y, negatives"}
MEASUREMENTS = dict(alike=".2f", flat=".2f", gap="z.3f", retrieval=".2f", size=".3f", blind="z.2f")
CONTROL_ORDER = [
    "the paper's loss", "frozen target", "queries by position", "both of those", "InfoNCE alone",
    "negatives",
]  # fmt: skip
PAIR_NAMES = {"x-y": "x–y", "y-gen": "y–ŷ"}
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
    "place-unk_ps": "UNK_PS, with remedies",
    "place-word": "words, marginal, with remedies",
    "place-span": "spans, marginal, with remedies",
}
PLACE = {"word": "NQG+", "marginal-word": "words, marginal", "span": "spans, marginal"}
WIKISPLIT = {
    "source": "the source, unchanged",
    "span": "spans",
    "place-word": "words, with remedies",
    "place-span": "spans, with remedies",
}
SCITLDR = {
    "nll": "NLL alone",
    "y-gen": "y–ŷ",
    "y-gen-literal": "y–ŷ, λ = 0.5",
    "x-y-literal": "x–y, λ = 0.5",
    "negatives": "x–y, λ = 0.5, negatives",
}


def finished(task: str, labels: dict[str, str]) -> dict[str, list[Result]]:
    """Each system that has a result, with one for each seed."""
    runs = sorted(results(task), key=lambda run: run["name"])
    found = {
        label: [run for run in runs if run["name"][:-2].removeprefix(f"{task}-") == name]
        for name, label in labels.items()
    }
    return {label: runs for label, runs in found.items() if runs}


def gain(ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]]) -> str:
    """Each run is its examples' scores."""
    if not (ours and theirs) or ours == theirs:
        return ""
    first, second = (list(np.array(side)[..., None]) for side in (ours, theirs))
    difference, low, high, p = (column[0] for column in difference_of(first, second, mean))
    return f"{difference:+.1f} ({low:+.1f} to {high:+.1f}), {as_p_value(p)}"


def as_p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def mean(rows: np.ndarray) -> np.ndarray:
    return rows.mean(0)


def curve_cells() -> dict[tuple[str, int], dict[str, list[list[float]]]]:
    cells: dict = {}
    all_runs = results("curve")
    tasks = [run["task"] for run in all_runs]  # in the order that they were run
    for run in sorted(all_runs, key=lambda run: (tasks.index(run["task"]), run["pairs"])):
        if "examples" in run:
            cells.setdefault((run["task"], run["pairs"]), {}).setdefault(run["system"], []).append(
                run["examples"]
            )
    return {cell: runs for cell, runs in cells.items() if runs.keys() >= {"negatives", "tuned NLL"}}


def curve() -> Iterator[list[str]]:
    systems = (*CURVE, "no contrast")
    yield ["test ROUGE-2", "seeds", *systems, "gain of negatives over tuned NLL"]
    for (task, pairs), runs in curve_cells().items():
        means = (f"{np.mean(runs[system]):.1f}" if system in runs else "" for system in systems)
        ours, theirs = runs["negatives"], runs["tuned NLL"]
        yield [f"{task}, {pairs:,} pairs", str(len(ours)), *means, gain(ours, theirs)]


def toys() -> Iterator[list[str]]:
    yield ["test ROUGE-2, over seeds", *TOY_SYSTEMS.values()]
    for toy, preset in (("toy", "toy"), ("hard", "toy-hard")):
        labels = {f"{toy}-{system}": label for system, label in TOY_SYSTEMS.items()}
        cells = []
        for runs in finished("toys", labels).values():
            scores = [run["test"]["rouge2"] for run in runs]
            cells.append(f"{min(scores):.1f} to {max(scores):.1f}")
        yield [f"`{preset}`", *cells]


def measured(task: str) -> dict[str, dict[str, list[Result]]]:
    """The runs of vectors.py, by control and then by pair, with one for each seed."""
    found: dict[str, dict[str, list[Result]]] = {}
    for run in results("vectors"):
        if run.get("task") == task:
            run["gap"] = np.subtract(run["matched"], run["mismatched"])
            found.setdefault(run["control"], {}).setdefault(run["pair"], []).append(run)
    return found


def vectors(task: str) -> Iterator[list[str]]:
    """The last step's means over the seeds."""
    yield ["run", *MEASUREMENTS]
    controls = measured(task)
    for control in sorted(controls, key=CONTROL_ORDER.index):
        for pair, runs in sorted(controls[control].items(), reverse=True):
            cells = []
            for name, style in MEASUREMENTS.items():
                cells.append(format(fmean(run[name][-1] for run in runs), style))
            yield [f"{PAIR_NAMES[pair]}, {control}", *cells]


def scitldr() -> Iterator[list[str]]:
    yield ["test", "seeds", "ROUGE-1 / 2 / L", "gain in ROUGE-2 over NLL"]
    systems = finished("scitldr", SCITLDR)
    for label, runs in systems.items():
        scores = " / ".join(
            f"{fmean(run['test'][name] for run in runs):.2f}"
            for name in ("rouge1", "rouge2", "rougeL")
        )
        ours, theirs = (
            [[row[1] for row in run["test"]["examples"]] for run in side]
            for side in (runs, systems.get(SCITLDR["nll"], []))
        )
        yield [label, str(len(runs)), scores, gain(ours, theirs)]


def copying(task: str, labels: dict[str, str], metric: str) -> Iterator[list[str]]:
    yield [
        f"test {'BLEU-4' if metric == 'bleu' else 'ROUGE-2'}, by seed",
        "greedy",
        "beam",
        "actions",
    ]
    for label, runs in finished(task, labels).items():
        scores = (
            ", ".join(f"{run[split][metric]:.2f}" for run in runs if split in run)
            for split in ("test greedy", "test")
        )
        actions = runs[0]["test"].get("output_actions")
        yield [label, *scores, f"{actions:.1f}" if actions else ""]


def markdown(rows: Iterable[list[str]]) -> str:
    header, *body = rows
    body = body or [["not run", *[""] * (len(header) - 1)]]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *body))


def tables() -> dict[str, str]:
    found = dict(
        curve=curve(),
        toys=toys(),
        vectors=vectors("toy"),
        pretrained=vectors("scitldr"),
        scitldr=scitldr(),
        compression=copying("compression", COMPRESSION, "rouge2"),
    )
    found |= {
        task: copying(task, rows, "bleu")
        for task, rows in dict(squad=SQUAD, place=PLACE, wikisplit=WIKISPLIT).items()
    }
    return {name: markdown(rows) for name, rows in found.items()}


def write_tables() -> None:
    page = ROOT / "docs/results.md"
    text = page.read_text("utf-8")
    for name, table in tables().items():
        text = re.sub(rf"(?<=<!-- {name} -->\n\n)(\|.*\n)+", table, text)
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    write_tables()
