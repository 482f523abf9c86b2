"""`compare`: the difference between two systems that each have a run for several seeds."""

import json
import shlex
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from seqco.app.commands.pairing import read_outputs, read_references
from seqco.app.commands.paper import Paper
from seqco.common.errors import UserError, check, notice, one_line
from seqco.common.flags import Values, as_typed, flag_name
from seqco.common.scoring.metrics import METRICS, Report, ScoredRun, Scorer, by_metric
from seqco.common.scoring.reports import ONE_RUN
from seqco.common.scoring.seeds import difference_of
from seqco.common.stored.code import differing_code
from seqco.common.stored.config import read_config, settings_of_run
from seqco.common.stored.progress import is_unfinished
from seqco.common.training.curves import check_new_picture, draw_sides, last_retrievals, listing

ALWAYS_DIFFER = ("seed", "out", "resume")


def compare(paper: Paper, arguments: Namespace) -> None:
    sides = arguments.runs, arguments.against
    names = [*arguments.runs, *arguments.against]
    for side in sides:
        places = {Path(name).resolve() for name in side}
        check(len(places) == len(side), "a side has the same run twice; name it once")
    records = records_of(names, paper, arguments)
    if arguments.plot:
        check_new_picture(arguments.plot)
        have_logs = all(Path(name, "log.jsonl").is_file() for name in names)
        check(have_logs, "--plot needs run folders; drop it")

    totals = Scorer([], records[names[0]]["tokenized"]).totals
    statistics = {name: np.array(record["examples"]) for name, record in records.items()}
    ours = [statistics[name] for name in arguments.runs]
    theirs = [statistics[name] for name in arguments.against]
    difference = difference_of(ours, theirs, totals)
    report = {
        "runs": {name: by_metric(totals(statistics[name])) for name in arguments.runs},
        "against": {name: by_metric(totals(statistics[name])) for name in arguments.against},
        "difference": by_metric(difference.mean),
        "intervals": by_metric(np.stack([difference.low, difference.high], axis=1)),
        "p": by_metric(difference.p),
        "settings": differing_settings(*sides),
        "code": differing_code(*sides),
        "retrieval": last_retrievals(names),
    }
    if len(names) == 2:
        notice(ONE_RUN)
    print(json.dumps(report) if arguments.json else as_text(report))
    if arguments.plot:
        draw_sides(sides, arguments.plot)


def records_of(names: Sequence[str], paper: Paper, arguments: Namespace) -> dict[str, ScoredRun]:
    """The scores of each run folder or file of outputs. All must be on one test set."""
    references = []
    if arguments.references:
        references = read_references(arguments.references, arguments, paper.reads_answers)
    scorer = paper.scorer(arguments, references)
    records = {}
    for name in names:
        if Path(name).is_dir():
            records[name] = stored_record(Path(name))
        else:
            fix = "for a file of outputs, add --references FILE"
            check(references, f"{name} is no run folder; {fix}")
            records[name] = scorer.record(read_outputs(name, references, arguments))

    standard = "--references" if references else names[0]
    test_set = scorer.digest() if references else records[names[0]]["test_set"]
    for name in names:
        cause = f"{name} and {standard} have different test sets or ways of scoring"
        check(records[name]["test_set"] == test_set, f"{cause}; score all runs on one")
    return records


def stored_record(run: Path) -> ScoredRun:
    config = read_config(run)
    check(config, f"{run} is no run; name a run folder, or a file of outputs with --references")
    fix = f"python train_{config['kind']}.py --out {shlex.quote(str(run))} --resume"
    steps = f"{config['settings']['steps']:,} steps"
    check(not is_unfinished(run), f"{run} has not finished its {steps}; finish it with: {fix}")
    try:
        stored = json.loads((run / "test.json").read_bytes())
        return ScoredRun(
            test_set=stored["test_set"], tokenized=stored["tokenized"], examples=stored["examples"]
        )
    except (OSError, ValueError, KeyError, TypeError):
        if config["settings"]["train"]:  # a toy has a test set of its own
            fix += " --test FILE"
        raise UserError(f"{run} has no test scores; make them with: {fix}") from None


def differing_settings(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, list[list]]:
    """For each setting that is not the same in all the run folders, its values on each side."""
    our_folders = [name for name in ours if Path(name).is_dir()]
    their_folders = [name for name in theirs if Path(name).is_dir()]
    if not our_folders or not their_folders:
        return {}
    runs = settings_as_run([*our_folders, *their_folders])
    our_runs = runs[: len(our_folders)]
    their_runs = runs[len(our_folders) :]
    differing = {}
    for name in runs[0]:
        is_in_all = all(name in run for run in runs)
        if is_in_all and name not in ALWAYS_DIFFER and len(values_of(name, runs)) > 1:
            differing[name] = [values_of(name, our_runs), values_of(name, their_runs)]
    return differing


def settings_as_run(folders: Sequence[str]) -> list[Values]:
    """With what a setting such as `--precision auto` came to, if every run has recorded that."""
    runs = [settings_of_run(folder) for folder in folders]
    records = [read_config(Path(folder))["came_to"] for folder in folders]
    if all(records):
        for settings, came_to in zip(runs, records):
            for name, values in came_to.items():  # several, if it went on on another machine
                settings[name] = values[0] if len(values) == 1 else " then ".join(map(str, values))
    return runs


def values_of(name: str, runs: Sequence[Values]) -> list:
    return list(dict.fromkeys(run[name] for run in runs))


def as_text(report: Report) -> str:
    lines = [table_row("", METRICS, "")]
    for name, scores in report["runs"].items():
        lines.append(table_row(name, scores.values(), ".2f"))
    for name, scores in report["against"].items():
        lines.append(table_row(f"against {name}", scores.values(), ".2f"))
    lows, highs = zip(*report["intervals"].values())
    lines.append(table_row("difference of the means", report["difference"].values(), "+.2f"))
    lines.append(table_row("95% interval, from", lows, "+.2f"))
    lines.append(table_row("to", highs, "+.2f"))
    lines.append(table_row("p", report["p"].values(), ".3f"))
    for name, (ours, theirs) in report["settings"].items():
        our_values = " or ".join(map(as_typed, ours))
        their_values = " or ".join(map(as_typed, theirs))
        lines.append(one_line(f"{flag_name(name)} {our_values}, against {their_values}"))
    for where, files in report["code"].items():
        if files:
            lines.append(one_line(f"code that differs {where} sides: {', '.join(files)}"))
    for name, retrievals in report["retrieval"].items():
        lines.append(one_line(f"{name} ended with {listing(retrievals)}"))
    return "\n".join(lines)


def table_row(label: str, cells: Iterable[object], style: str) -> str:
    line = "".join(format(cell, style).rjust(11) for cell in cells)
    return f"{line}  {one_line(label)}".rstrip()
