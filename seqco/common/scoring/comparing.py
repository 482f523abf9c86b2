"""`compare`: is one system better than another, when the training seed and the test examples are both chance?

The variance of the difference is that between each side's runs, plus that of a paired bootstrap over examples.
A few seeds give a poor estimate of the first, so the test is Welch's t. Resampling the seeds too would be too sure.
"""

import json
import shlex
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seqco.common.errors import UserError, check, notice, one_line
from seqco.common.flags import flag_name, spelt
from seqco.common.reading.examples import Example
from seqco.common.scoring.pairing import read_outputs
from seqco.common.scoring.scores import METRICS, ONE_RUN, RESAMPLES, Scorer, by_metric, resampled
from seqco.common.settings import read_config, settings_of_run
from seqco.common.training.curves import check_new_picture, draw_sides

Runs = Sequence[np.ndarray]  # each has a row of statistics for every example


def difference_of(ours: Runs, theirs: Runs, totals: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """(4, scores): the difference of the mean scores, the two ends of its 95% interval, and the two-sided p."""
    scores = [np.array([totals(run) for run in side]) for side in (ours, theirs)]
    samples = [np.mean([resampled(run, totals) for run in side], axis=0) for side in (ours, theirs)]
    difference, parts = scores[0].mean(0) - scores[1].mean(0), [((samples[0] - samples[1]).var(0), RESAMPLES)]
    for side, other in (scores, scores[::-1]):
        if len(side) > 1:  # a lone run on the other side is taken to vary as much
            parts.append((side.var(0, ddof=1) * (1 / len(side) + (len(other) == 1)), len(side) - 1))
    parts = [(part + 1e-24, freedom) for part, freedom in parts]  # equal runs have no variance to divide by
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / freedom for part, freedom in parts)
    p, limit = np.vectorize(student)(abs(difference) / variance**0.5, freedom)
    return np.array([difference, difference - limit * variance**0.5, difference + limit * variance**0.5, p])


def student(t: float, freedom: float) -> tuple[float, float]:
    """P(|T| > t), and the t for which that is 0.05. With t = √ν tan θ, the density of θ goes as cos θ ** (ν - 1)."""
    edges = np.linspace(0, np.pi / 2, 20_001)
    within = np.append(0, (np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)).cumsum())
    within, ts = within / within[-1], freedom**0.5 * np.tan(edges)
    return 1 - float(np.interp(t, ts, within)), float(np.interp(0.95, within, ts))


def kept_record(run: Path) -> dict[str, Any]:
    check(config := read_config(run), f"{run} is no run; name a run folder, or a file of outputs with --references")
    try:
        record = json.loads((run / "test.json").read_bytes())
        return {key: record[key] for key in ("test_set", "tokenized", "examples")}
    except (OSError, ValueError, KeyError, TypeError):
        test = " --test FILE" * bool(config["settings"]["train"])  # a toy has its own
        fix = f"python train_{config['kind']}.py --out {shlex.quote(str(run))} --resume{test}"
        raise UserError(f"{run} has no test scores; make them with: {fix}") from None


def compare(arguments: Namespace, scorer: Scorer, references: Sequence[Example]) -> None:
    def record_of(name: str) -> dict[str, Any]:
        if Path(name).is_dir():
            return kept_record(Path(name))
        check(references, f"{name} is no run folder; for a file of outputs, add --references FILE")
        return scorer.record(read_outputs(name, references, arguments))

    sides = arguments.runs, arguments.against
    for side in sides:
        check(len({Path(name).resolve() for name in side}) == len(side), "a side has the same run twice; name it once")
    names = [*sides[0], *sides[1]]
    records = {name: record_of(name) for name in names}
    test_set, other = (scorer.digest(), "--references") if references else (records[names[0]]["test_set"], names[0])
    for name in names:
        differs = f"{name} and {other} have different test sets or ways of scoring; score all runs on one"
        check(records[name]["test_set"] == test_set, differs)
    if arguments.plot:
        check_new_picture(arguments.plot)
        check(all(Path(name, "log.jsonl").is_file() for name in names), "--plot needs run folders; drop it")
    totals = Scorer([], records[names[0]]["tokenized"]).totals
    ours, theirs = ([np.array(records[name]["examples"]) for name in side] for side in sides)
    found = difference_of(ours, theirs, totals)
    report = {
        "runs": {name: by_metric(totals(run)) for name, run in zip(sides[0], ours)},
        "against": {name: by_metric(totals(run)) for name, run in zip(sides[1], theirs)},
        "difference": by_metric(found[0]),
        "intervals": by_metric(found[1:3].T),
        "p": by_metric(found[3]),
        "settings": differing_settings(*sides),
    }
    if len(names) == 2:
        notice(ONE_RUN)
    print(json.dumps(report) if arguments.json else as_text(report))
    if arguments.plot:
        draw_sides(sides, arguments.plot)


def differing_settings(*sides: Sequence[str]) -> dict[str, list[list[Any]]]:
    """For each setting that is not the same in all the run folders, the values that it has on each side."""
    settings = [[settings_of_run(name) for name in side if Path(name).is_dir()] for side in sides]
    every = settings[0] + settings[1] if all(settings) else [{}]
    names = [name for name in every[0] if name not in ("seed", "out", "resume") and all(name in one for one in every)]
    differing = (name for name in names if any(one[name] != every[0][name] for one in every))
    return {name: [list(dict.fromkeys(one[name] for one in side)) for side in settings] for name in differing}


def as_text(report: dict[str, Any]) -> str:
    def row(label: str, cells: Any, style: str) -> str:
        return "".join(f"{format(cell, style):>11}" for cell in cells) + f"  {one_line(label)}"

    lines = [row("", METRICS, "")]
    for side, prefix in (("runs", ""), ("against", "against ")):
        lines += [row(prefix + name, scores.values(), ".2f") for name, scores in report[side].items()]
    lines.append(row("difference of the means", report["difference"].values(), "+.2f"))
    lines += map(row, ("95% interval, from", "to"), zip(*report["intervals"].values()), ["+.2f"] * 2)
    lines.append(row("p", report["p"].values(), ".3f"))
    for name, sides in report["settings"].items():
        lines.append(
            one_line(f"{flag_name(name)} " + ", against ".join(" or ".join(map(spelt, side)) for side in sides))
        )
    return "\n".join(line.rstrip() for line in lines)
