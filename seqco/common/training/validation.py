"""Scoring a model as it trains, by the papers' protocol, and keeping the best. The trainer says when."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from seqco.common.distributed import on_rank_zero, rank, world_size
from seqco.common.errors import one_line
from seqco.common.files import write_text
from seqco.common.models import Model, Result, report_on, results_of, write_outputs
from seqco.common.reading.examples import Example
from seqco.common.scoring.scores import Scorer, print_report
from seqco.common.training.runs import Run


class Validator(NamedTuple):
    run: Run
    examples: Sequence[Example]
    scorer_for: Callable[[Sequence[Example]], Scorer]
    batch_size: int
    autocast: torch.autocast

    def decode(self, model: Model, examples: Sequence[Example]) -> list[Result]:
        with self.autocast:
            return results_of(model, examples, self.batch_size)

    def score(self, model: Model, count: int | None = None) -> tuple[dict[str, float], str]:
        """On the first `count` validation examples, or on all. Gives the first output too."""
        results = self.decode(model, examples := self.examples[:count])
        return self.scorer_for(examples).scores([one.scored for one in results]), results[0].text

    def try_out(self, model: Model, is_pretrained: bool) -> None:
        """On one batch; or on all, to see later whether training has helped a pretrained start."""
        if is_pretrained and not self.run.step:
            self.run.log.record_start(self.score(model)[0])
        else:
            self.score(model, self.batch_size * world_size())

    def validate(self, model: Any, step: int) -> None:
        scores, output = self.score(model)
        if self.run.log.is_best(scores):
            self.run.save_best(step, model.pack())
        self.run.log.record_validation(scores, output)

    def test(self, model: Model, examples: Sequence[Example]) -> None:
        """Print two outputs and the report, and keep in the run's folder what `compare` needs."""
        results, scorer = self.decode(model, examples), self.scorer_for(examples)
        report = report_on(results, scorer)
        if rank() == 0:
            for example, result in zip(examples[:2], results):
                print(f"source:    {one_line(example.source):.300}{' ...' * (len(example.source) > 300)}")
                print(f"reference: {one_line(example.targets[0])}\noutput:    {result.text}\n")
            print_report(report)
        on_rank_zero(write_outputs, self.run.path / "test-outputs.txt", results)
        report |= scorer.record([one.scored for one in results])
        on_rank_zero(write_text, self.run.path / "test.json", json.dumps(report) + "\n")
