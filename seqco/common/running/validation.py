"""Scoring a model as it trains, and keeping the best. The loop says when."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqco.common.cli.errors import one_line
from seqco.common.reading.corpus import Data
from seqco.common.reading.examples import Example
from seqco.common.running.folders import RunFolder
from seqco.common.running.models import Model, results_of
from seqco.common.scoring.comparing import record_of
from seqco.common.scoring.printing import print_test, report_on
from seqco.common.scoring.scores import Scorer


@dataclass
class Validator:
    run: RunFolder
    data: Data
    model: Any  # a `Model` that can `pack` itself
    scorer: Callable[[Sequence[Example]], Scorer]
    metric: str
    load_best: Callable[[], Model]
    baselines: Mapping[str, Model] = field(default_factory=dict)

    def __post_init__(self) -> None:
        settings = self.run.config["settings"]
        self.batch_size, self.is_pretrained = settings["decode_batch_size"], bool(settings["init"])

    def score(self, model: Model, examples: Sequence[Example]) -> tuple[dict[str, float], str]:
        results = results_of(model, examples, self.batch_size, self.run.world)
        return self.scorer(examples).scores([one.scored for one in results]), results[0].text

    def try_out(self) -> None:
        """On one batch; or on all, to see later whether training has helped a pretrained start."""
        if self.is_pretrained and not self.run.resumed:
            self.run.log.record_start(self.score(self.model, self.data.valid)[0])
        else:
            self.score(self.model, self.data.valid[: self.batch_size * self.run.world.size])

    def validate(self, step: int) -> None:
        scores, first_output = self.score(self.model, self.data.valid)
        if self.run.log.is_best(scores, self.metric):
            self.run.save_best(step, self.model.pack())
        self.run.log.record_validation(scores, self.metric, first_output)

    def conclude(self) -> None:
        """Set the result beside the start and the best baseline, and score best.pt on the test examples."""
        if self.is_pretrained:
            rows = [(name, self.score(model, self.data.valid)[0]) for name, model in self.baselines.items()]
            self.run.log.print_outcome(self.metric, dict(sorted(rows, key=lambda row: -row[1]["rouge1"])[:1]))
        if test := self.data.test:
            results, scorer = results_of(self.load_best(), test, self.batch_size, self.run.world), self.scorer(test)
            report, outputs = report_on(results, scorer), [one.scored for one in results]
            if self.run.world.rank == 0:
                print_test(test, results, report)
            self.run.write("test-outputs.txt", "".join(one_line(output) + "\n" for output in outputs))
            self.run.write("test.json", json.dumps(report | record_of(scorer, outputs)) + "\n")
