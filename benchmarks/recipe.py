"""One table of a paper: train its rows, choose their decoding, score them, and report."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.published import GOLD, Row, Table
from benchmarks.report import Decoded, as_markdown, unlike_runs
from benchmarks.runner import Runner, check_run
from benchmarks.splits import Splits
from copynet.text.scoring import TokenScorer
from seqco.common.errors import check, one_line
from seqco.common.reading.examples import Example
from seqco.common.reading.reader import read_examples
from seqco.common.scoring.metrics import Scorer, text_scorer
from seqco.common.scoring.reports import caveats
from seqco.common.scoring.texts import scorable
from seqco.common.stored.config import read_config
from seqco.summaries.lead import Lead

PENALTIES = {"cnndm": (1, 2, 3), "nyt": (1, 2, 3), "xsum": (0.5, 1, 2)}
COPYNET_PENALTIES = (0.5, 1, 1.5, 2)
LENGTH_STEP = 10  # tokens either way from the run's own minimum


@dataclass
class Recipe:
    table: Table
    folder: Path
    splits: Splits
    flags: Sequence[str]  # for every run
    typed: Sequence[str]  # those of them that came from the user
    settings: Any  # what they come to
    seeds: int
    is_rehearsal: bool
    runner: Runner

    def run(self) -> str:
        """Returns the report."""
        rows = [row for row in self.table.rows if row.split in self.splits]
        runs = {}
        for row in rows:
            runs.update(self.runs_of(row))
        # A mistake in the flags, the folder or the scored files should show before any training.
        for run, flags in runs.items():
            check_run(self.table.paper, run, flags)
        examples = {name: self.read(name) for name in self.splits if name != "train"}

        found: dict[Row, list[Decoded]] = {row: [] for row in rows}
        for run, flags in runs.items():
            self.runner.train(run, flags)
            check_same_data(run, first=next(iter(runs)))
            chosen = self.choose_decoding(run)
            for row in rows:
                if run in self.runs_of(row):
                    decoding = "--beam 1" if row.greedy else chosen
                    found[row].append(self.decode(run, row.split, decoding))
        for row in rows:
            if not row.flags:
                found[row].append(Decoded(untrained_outputs(row.run, examples[row.split])))

        scorers = {name: self.scorer(split) for name, split in examples.items()}
        notes = [*self.notes(examples), *unlike_runs(list(runs))]
        return as_markdown(self.table, notes, found, scorers)

    def runs_of(self, row: Row) -> dict[Path, list[str]]:
        """The folder and the trainer's flags for each seed. A lead has none."""
        if not row.flags:
            return {}
        runs = {}
        for seed in range(self.seeds):
            name = f"{row.run}-seed{seed}" if seed else row.run
            runs[self.folder / name] = [*row.flags.split(), *self.flags, "--seed", str(seed)]
        return runs

    def read(self, split: str) -> list[Example]:
        [file] = map(str, self.splits[split])
        answers = self.table.preset == "squad"
        return scorable(file, read_examples(file, self.settings, answers=answers))

    def scorer(self, examples: list[Example]) -> Scorer:
        if self.table.paper == "copynet":
            return TokenScorer(examples, bool(self.settings.tokenized))
        return text_scorer(examples, self.settings.limited_recall)

    def choose_decoding(self, run: Path) -> str:
        """On the validation set: first SeqCo's minimum length, and then the length penalty."""
        own = read_config(run)["settings"]
        penalty = 1 if own["length_penalty"] is None else own["length_penalty"]
        penalties = [penalty, *PENALTIES.get(self.table.preset, COPYNET_PENALTIES)]
        if self.table.paper == "copynet":
            return self.best_of(run, [f"--length-penalty {one:g}" for one in penalties])

        length = own["min_length"] or 0
        longer = min(length + LENGTH_STEP, own["max_length"] or length)
        shorter = max(length - LENGTH_STEP, 0)
        choices = {seqco_decoding(one, penalty): one for one in (length, longer, shorter)}
        best = self.best_of(run, list(choices))
        if self.is_rehearsal:
            return best
        return self.best_of(run, [seqco_decoding(choices[best], one) for one in penalties])

    def best_of(self, run: Path, choices: list[str]) -> str:
        choices = list(dict.fromkeys(choices))
        if self.is_rehearsal:  # most of its time goes to starting commands
            choices = choices[:2]
        [file] = self.splits["validation"]
        metric = "bleu" if self.table.preset == "squad" else "rouge2"
        best, _ = self.runner.choose(run, file, choices, metric)
        return best

    def decode(self, run: Path, split: str, decoding: str) -> Decoded:
        [file] = self.splits[split]
        report = self.runner.evaluate(run, file, decoding, run / "scores")
        outputs = report["outputs"].read_text("utf-8").split("\n")[:-1]
        return Decoded(outputs, decoding, caveats("the model", report, report["n"]))

    def notes(self, examples: dict[str, list[Example]]) -> list[str]:
        notes = []
        if self.is_rehearsal:
            notes.append("This is a rehearsal: the data is generated, so our figures mean nothing.")
        sizes = " and ".join(f"{len(split):,} {name}" for name, split in examples.items())
        notes.append(f"There are {sizes} examples. Decoding was chosen on the validation set.")
        if self.typed:
            notes.append(one_line(f"The trainer also got {shlex.join(self.typed)}."))
        chance = f"the examples and in {self.seeds} seeds, whose mean we give"
        if self.seeds == 1:
            chance = "the examples alone, and another seed may differ as much"
        return [*notes, f"The 95% intervals and p count the chance in {chance}."]


def seqco_decoding(min_length: int, penalty: float) -> str:
    return f"--min-length {min_length} --length-penalty {penalty:g}"


def untrained_outputs(name: str, examples: Sequence[Example]) -> list[str]:
    if name == GOLD:
        return [example.targets[0] for example in examples]
    lead = Lead(int(name.removeprefix("lead-")))
    return [result.scored for result in lead.results(examples, batch_size=1)]


def check_same_data(run: Path, first: Path) -> None:
    is_same = read_config(run)["data"] == read_config(first)["data"]
    check(is_same, f"{run} and {first} were trained on different data; move one of them away")
