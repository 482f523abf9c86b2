"""A scorer's report, as a person reads it."""

import json

from seqco.common.errors import notice
from seqco.common.scoring.metrics import METRICS, Report

ONE_RUN = (
    "one run a side cannot speak of seeds: "
    "p counts the examples alone, and another seed may differ as much"
)


def print_report(report: Report, as_json: bool = False) -> None:
    if "against" in report:
        notice(f"{ONE_RUN}; `compare` takes several")
    if as_json:
        print(json.dumps(report))
    else:
        print("\n".join(score_lines(report) + other_lines(report)))


def score_lines(report: Report) -> list[str]:
    against = report.get("against")
    heading = f"{'':10} score  95% interval"
    if against:
        heading += "      other  difference  95% interval      p"
    lines = [heading]
    for name in METRICS:
        low, high = report["intervals"][name]
        line = f"{name:10}{report[name]:6.2f}  {low:5.2f} to {high:5.2f}"
        if against:
            low, high = against["intervals"][name]
            line += f"   {against[name]:6.2f}  {against['difference'][name]:+10.2f}"
            line += f"  {low:+5.2f} to {high:+5.2f}  {against['p'][name]:5.3f}"
        lines.append(line)
    return lines


def other_lines(report: Report) -> list[str]:
    total = report["n"]
    words = f"{report['output_words']:.1f} an output, {report['reference_words']:.1f} a reference"
    lines = [f"words: {words}; empty outputs: {report['empty_outputs']}"]
    if "cut_sources" in report:
        lines.append(f"sources cut at the model's limit: {report['cut_sources']:,} of {total:,}")
    for name, scores in (("the model", report), ("the other model", report.get("against", {}))):
        lines += caveats(name, scores, total)
    if "output_actions" in report:
        lines.append(f"decoder actions: {report['output_actions']:.1f} an output")
    if "novel_ngrams" in report:
        lines.append(f"novel n-grams, by n: {percentages(report['novel_ngrams'])}")
    if "word_shares" in report:
        lines.append(f"output words: {percentages(report['word_shares'])}")
    return [*lines, report["signature"]]


def caveats(name: str, scores: Report, total: int) -> list[str]:
    """What a reader of one model's scores must know of how they were made."""
    lines = []
    if scores.get("trained_on"):
        lines.append(f"sources that {name} was trained on: {scores['trained_on']:,} of {total:,}")
    if "unfinished" in scores:
        lines.append(f"{name} has not finished training: it is at {scores['unfinished']}")
    if "allow_edits" in scores:
        lines.append(f"--allow-edits: {name} may have been trained with other code than scored it")
    if "missing_tags" in scores:
        tags = ", ".join(scores["missing_tags"])
        lines.append(f"tags that {name} was trained with, and the sources lack: {tags}")
    return lines


def percentages(shares: dict[str, float]) -> str:
    return ", ".join(f"{name}: {share:.1f}%" for name, share in shares.items())
