"""`score`: outputs that exist already, against their references and perhaps another system."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from seqco.app.commands.pairing import read_outputs, read_references
from seqco.app.commands.paper import Paper
from seqco.common.errors import check
from seqco.common.reading.examples import Example, file_of
from seqco.common.reading.kinds import kind_of
from seqco.common.scoring.metrics import Report
from seqco.common.scoring.reports import print_report
from seqco.common.scoring.texts import check_length
from seqco.common.stored.sources import count_trained_on, fingerprints
from seqco.common.training.history import sources_of_model

if TYPE_CHECKING:
    from seqco.common.inference.models import Model, Result


class Other(NamedTuple):
    """The system in --against."""

    outputs: list[str] | None
    caveats: Report = {}


def score(paper: Paper, arguments: Namespace) -> None:
    check_one_pipe(arguments.outputs, *arguments.references, arguments.against)
    examples = read_references(arguments.references, arguments, paper.reads_answers)
    scorer = paper.scorer(arguments, examples)
    outputs = read_outputs(arguments.outputs, examples, arguments)
    other = other_system(paper, examples, arguments)
    report = scorer.report(outputs, other.outputs)
    if other.caveats:
        report["against"].update(other.caveats)
    print_report(report, arguments.json)


def other_system(paper: Paper, examples: Sequence[Example], arguments: Namespace) -> Other:
    name = arguments.against
    if not name:
        return Other(None)
    if names_outputs(name):
        return Other(read_outputs(name, examples, arguments))
    has_sources = any(example.source for example in examples)
    check(has_sources, f"--against {name} is no file; and a model would need the sources")
    from seqco.common.inference.models import missing_tags

    caveats = caveats_of(paper, name, examples, arguments)
    results = decode(paper.load(name, arguments), examples, arguments.batch_size)
    return Other([result.scored for result in results], caveats | missing_tags(results))


def names_outputs(name: str) -> bool:
    """Whether --against means a file of outputs, and not a model."""
    path = Path(name)
    if path.is_dir() or path.suffix == ".pt":
        return False
    looks_like_file = name == "-" or path.suffix in (".txt", ".out") or kind_of(path) != "unknown"
    return path.exists() or looks_like_file


def caveats_of(
    paper: Paper, model: str, examples: Sequence[Example], arguments: Namespace
) -> Report:
    """What a report must say of a model. Many examples that it was trained on are an error."""
    from seqco.common.stored.checkpoints import how_far

    trained = sources_of_model(model, paper.as_trained)
    file = file_of(examples[0])
    seen = count_trained_on(trained, fingerprints(examples), model, file, arguments.keep_overlap)
    found = {"trained_on": seen, "unfinished": how_far(model), "allow_edits": arguments.allow_edits}
    return {name: value for name, value in found.items() if value}


def decode(model: "Model", examples: Sequence[Example], batch_size: int) -> "list[Result]":
    """The model's results, which must be short enough to score."""
    from seqco.common.inference.models import results_of

    results = results_of(model, examples, batch_size)
    for example, result in zip(examples, results):
        check_length(result.scored, f"the output for {example.place}")
    return results


def check_one_pipe(*names: str | None) -> None:
    files = ",".join(name for name in names if name).split(",")
    check(files.count("-") < 2, "only one file can be -, standard input; name the others")
