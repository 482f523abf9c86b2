"""Turn the files in benchmarks/results into the tables and the picture of docs/results.md."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from launch import ROOT
from pictures import draw_similarities

from seqco.common.scoring.scores import p_values, resampled

RESULTS = ROOT / "benchmarks/results"
Result = dict[str, Any]

ROUGES = ("ROUGE-1", "ROUGE-2", "ROUGE-L")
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
    "place-unk_ps": "UNK_PS, with ours",
    "place-word": "words, marginal, with ours",
    "place-span": "spans, marginal, with ours",
}
PLACE = {"word": "NQG+", "marginal-word": "words, marginal", "span": "spans, marginal"}
WIKISPLIT = {
    "source": "the source, unchanged",
    "span": "spans",
    "place-word": "words, with ours",
    "place-span": "spans, with ours",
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
    "x-y-literal": "x–y, λ = 0.5",
    "negatives": "x–y, λ = 0.5, 7 negatives",
}
EPOCH = {"nll": "NLL alone", "x-gen": "x–ŷ"}
RANKING = {
    "start": "no second stage",
    "more-nll": "more NLL",
    "beam": "a beam's four, weight 10",
    "gentle-beam": "a beam's four, weight 2",
    "samples": "four samples, weight 2",
}


def finished(task: str, labels: dict[str, str]) -> Iterator[tuple[str, list[Result]]]:
    """Each system that has a result, with one for each seed."""
    for system, label in labels.items():
        if paths := sorted(RESULTS.glob(f"{task}-{system}-?.json")):
            yield label, [json.loads(path.read_text()) for path in paths]


def each(runs: Sequence[Result], split: str, metric: str) -> str:
    return ", ".join(f"{run[split][metric]:.2f}" for run in runs if split in run)


def actions(run: Result) -> str:
    return f"{run['test']['output_actions']:.1f}" if "output_actions" in run["test"] else ""


def gain(runs: Sequence[Result], metric: str) -> str:
    tests = (run["against"] for run in runs if "against" in run)
    return ", ".join(f"{test['difference'][metric]:+.2f} (p = {test['p'][metric]:.3f})" for test in tests)


def squad() -> Iterator[list[str]]:
    yield ["test BLEU-4, by seed", "greedy", "beam"]
    for label, runs in finished("squad", SQUAD):
        yield [label, each(runs, "test greedy", "bleu"), each(runs, "test", "bleu")]


def with_actions(task: str, labels: dict[str, str], metric: str, title: str, twin: str) -> Iterator[list[str]]:
    yield [title, "greedy", "beam", "actions an output", f"gain over {twin}"]
    for label, runs in finished(task, labels):
        scores = each(runs, "test greedy", metric), each(runs, "test", metric)
        yield [label, *scores, actions(runs[0]), gain(runs, metric)]


def place() -> Iterator[list[str]]:
    return with_actions("place", PLACE, "bleu", "test BLEU-4, by seed", "NQG+")


def compression() -> Iterator[list[str]]:
    return with_actions("compression", COMPRESSION, "rouge2", "test ROUGE-2", "single words")


def wikisplit() -> Iterator[list[str]]:
    return with_actions("wikisplit", WIKISPLIT, "bleu", "test BLEU-4", "single words")


def bootstrap(runs: Sequence[Result], split: str) -> tuple[np.ndarray, np.ndarray]:
    """The (3,) ROUGE averaged over seeds, and its resamples."""
    examples = np.mean([run[split]["examples"] for run in runs], axis=0)
    return examples.mean(0), resampled(examples, lambda rows: rows.mean(0))


def compared(runs: Sequence[Result], baseline: Sequence[Result], split: str, rouge: int) -> list[str]:
    """The three scores, then a paired test of ROUGE-`rouge`."""
    scores, samples = bootstrap(runs, split)
    row = [f"{score:.2f} ± {1.96 * spread:.1f}" for score, spread in zip(scores, samples.std(0))]
    # Against the same seeds, which decide the examples that a run sees.
    base, base_samples = bootstrap(baseline[: len(runs)], split)
    difference, differences = (scores - base)[rouge - 1], (samples - base_samples)[:, rouge - 1]
    paired = [f"{difference:+.2f} ± {1.96 * differences.std():.1f}", f"{p_values(difference, differences):.2f}"]
    return row + (["", ""] if runs is baseline else paired)


def scitldr() -> Iterator[list[str]]:
    yield ["test, mean of the seeds", "seeds", *ROUGES, "ROUGE-2 less NLL's", "p"]
    systems = dict(finished("scitldr", SCITLDR))
    for label, runs in systems.items():
        yield [label, str(len(runs)), *compared(runs, systems[SCITLDR["nll"]], "test", 2)]


def epoch() -> Iterator[list[str]]:
    yield ["", "dev ROUGE-2 after 83, 166 and 249 updates", "test ROUGE-1", *ROUGES[1:], "ROUGE-2 less NLL's", "p"]
    systems = dict(finished("scitldr-epoch", EPOCH))
    for label, runs in systems.items():
        course = ", ".join(f"{line['valid/rouge2']:.2f}" for line in runs[0]["log"] if "valid/rouge2" in line)
        yield [label, course, *compared(runs, systems[EPOCH["nll"]], "test", 2)]


def ranking() -> Iterator[list[str]]:
    yield ["", "words", *ROUGES, "ROUGE-1 less more NLL's", "p"]
    systems = dict(finished("ranking", RANKING))
    for split in ("dev", "test"):
        for label, runs in systems.items():
            if split in runs[0]:
                words = f"{runs[0][split]['output_words']:.1f}"
                yield [f"{split}: {label}", words, *compared(runs, systems[RANKING["more-nll"]], split, 1)]


def similarity_panels() -> Iterator[tuple[str, str, list[Result]]]:
    for label, runs in finished("scitldr", SCITLDR | {"epoch-x-gen": "x–ŷ, a whole epoch"}):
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
    for table in (squad, place, compression, wikisplit, scitldr, epoch, ranking):
        marked = rf"(?<=<!-- {table.__name__} -->\n\n)(\|.*\n)+"
        text = re.sub(marked, markdown(table()), text)
    page.write_text(text, "utf-8")
    if panels := list(similarity_panels()):
        draw_similarities(panels, "scitldr.png")
