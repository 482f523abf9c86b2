"""Scoring a model as it trains, by the papers' protocol, and keeping the best one."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch

from seqco.common.distributed import all_gather, on_rank_zero, rank, shard, world_size
from seqco.common.errors import one_line
from seqco.common.files import write_text
from seqco.common.inference.models import Model, Result, report_on, results_of, write_outputs
from seqco.common.reading.examples import Example
from seqco.common.scoring.metrics import Scorer
from seqco.common.scoring.reports import print_report
from seqco.common.training.runs import Run
from seqco.common.training.splits import Data, as_trained_on

SHOWN_CHARACTERS = 300  # of a source


class Validator(NamedTuple):
    run: Run
    data: Data
    model: Model  # it shares its weights with the one that is trained
    start: Model | None  # the one in --init, with its own settings, before the first step
    scorer_for: Callable[[Sequence[Example]], Scorer]
    summed_nll: Callable[[Sequence[Example]], tuple[float, int]]  # and the count of its tokens
    batch_size: int
    autocast: torch.autocast
    load_best: Callable[[], Model]
    baselines: Mapping[str, Model] = {}  # to show beside a pretrained start

    def decode(self, model: Model, examples: Sequence[Example], is_quiet: bool) -> list[Result]:
        with self.autocast:
            return results_of(model, examples, self.batch_size, is_quiet)

    def score(
        self, model: Model, count: int | None = None, is_quiet: bool = False
    ) -> tuple[dict[str, float], str]:
        """The scores on the first `count` validation examples, or on all; and the first output."""
        examples = self.data.valid[:count]
        results = self.decode(model, examples, is_quiet)
        scores = self.scorer_for(examples).scores([result.scored for result in results])
        return scores, results[0].text

    def nll(self, count: int | None = None) -> float:
        """The training log's NLL, without dropout, of the same examples' first references."""
        drop_marks = self.run.config["settings"]["drop_marks"]
        mine = [as_trained_on(example, drop_marks) for example in shard(self.data.valid[:count])]
        usable = [example for example in mine if example.source.strip() and example.targets]
        with torch.no_grad(), self.autocast:
            totals, tokens = zip(*all_gather(self.summed_nll(usable)))
        return sum(totals) / sum(tokens) if any(tokens) else math.nan

    def try_out(self) -> None:
        """Score one batch. Score a pretrained start too, to see later whether training helped."""
        if self.run.owes_validation:  # it was stopped between a save and its validation
            self.validate(self.run.step)
            return
        one_batch = self.batch_size * world_size()
        self.score(self.model, one_batch, is_quiet=True)  # overlong outputs are no news in a trial
        self.nll(one_batch)
        if self.start:
            scores, _ = self.score(self.start, is_quiet=True)
            self.run.log.record_start(scores)

    def validate(self, step: int) -> None:
        scores, output = self.score(self.model)
        nll = self.nll()
        if self.run.log.is_best(scores):
            self.run.save_best(step)
        self.run.log.record_validation(scores, nll, output)

    def test_best(self) -> None:
        """Print a fine-tuned model's scores before and after, and test the best checkpoint."""
        self.run.log.draw()
        if self.run.config["settings"]["init"]:
            baselines = {name: self.score(model)[0] for name, model in self.baselines.items()}
            self.run.log.print_outcome(baselines)
        if self.data.test:
            self.test(self.load_best())

    def test(self, model: Model) -> None:
        """Print two outputs and the report, and keep in the run's folder what `compare` needs."""
        examples = self.data.test
        results = self.decode(model, examples, is_quiet=False)
        scorer = self.scorer_for(examples)
        report = report_on(results, scorer)
        report["trained_on"] = self.data.test_overlap
        if rank() == 0:
            for example, result in zip(examples[:2], results):
                print_example(example, result)
            print_report(report)
        on_rank_zero(write_outputs, self.run.path / "test-outputs.txt", results)
        report.update(scorer.record([result.scored for result in results]))
        on_rank_zero(write_text, self.run.path / "test.json", json.dumps(report) + "\n")


def print_example(example: Example, result: Result) -> None:
    source = one_line(example.source)
    if len(source) > SHOWN_CHARACTERS:
        source = source[:SHOWN_CHARACTERS] + " ..."
    print(f"source:    {source}")
    print(f"reference: {one_line(example.targets[0])}")
    print(f"output:    {result.text}\n")
