"""`compare`: several runs of one system against several of another. A trainer keeps what it needs in test.json."""

import hashlib
import json
import shlex
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seqco.common.cli.errors import UserError, check, notice, one_line, optional
from seqco.common.cli.parser import flag_name
from seqco.common.running.curves import check_new_picture, draw_sides
from seqco.common.running.shared_settings import read_config, settings_of_run
from seqco.common.scoring.scores import METRICS, Scorer, by_metric
from seqco.common.scoring.seeds import difference_of

ONE_RUN = "one run a side cannot speak of seeds: p counts the examples alone, and another seed may differ as much"


def references_digest(scorer: Scorer) -> str:
    return hashlib.sha256(json.dumps([scorer.references, scorer.limited_recall]).encode()).hexdigest()


def record_of(scorer: Scorer, outputs: Sequence[str]) -> dict[str, Any]:
    examples = scorer.statistics(scorer.prepared(outputs)).tolist()
    return {"test_set": references_digest(scorer), "tokenized": scorer.tokenized, "examples": examples}


def kept_record(run: Path) -> dict[str, Any]:
    check(config := read_config(run), f"{run} is no run; name a run folder, or a file of outputs with --references")
    try:
        record = json.loads((run / "test.json").read_bytes())
        return {key: record[key] for key in ("test_set", "tokenized", "examples")}
    except (OSError, ValueError, KeyError, TypeError):
        test = " --test FILE" * bool(config["settings"]["train"])  # a toy has its own
        fix = f"python train_{config['kind']}.py --out {shlex.quote(str(run))} --resume{test}"
        raise UserError(f"{run} has no test scores; make them with: {fix}") from None


def compare(arguments: Namespace, record_of_file: Callable[[str], dict[str, Any]], test_set: str | None) -> None:
    sides = arguments.runs, arguments.against
    for side in sides:
        check(len({Path(name).resolve() for name in side}) == len(side), "a side has the same run twice; name it once")
    names = [*sides[0], *sides[1]]
    records = {name: kept_record(Path(name)) if Path(name).is_dir() else record_of_file(name) for name in names}
    for name in names:
        is_same = records[name]["test_set"] == (test_set or records[names[0]]["test_set"])
        other = "--references" if test_set else names[0]
        check(is_same, f"{name} and {other} have different test sets or ways of scoring; score all runs on one")
    if arguments.plot:
        check_new_picture(arguments.plot)
        check(all(Path(name, "log.jsonl").is_file() for name in names), "--plot needs run folders; drop it")
        optional("matplotlib", "--plot")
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
    differing = (name for name in names if len({one[name] for one in every}) > 1)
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
        spelt = (" or ".join(" ".join(one) if isinstance(one, tuple) else str(one) for one in side) for side in sides)
        lines.append(one_line(f"{flag_name(name)} {', against '.join(spelt)}"))
    return "\n".join(line.rstrip() for line in lines)
