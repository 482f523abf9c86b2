"""Scores and sample outputs, as the commands and the trainers print them."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from seqco.common.cli.errors import notice, one_line
from seqco.common.reading.examples import Example
from seqco.common.running.models import Result
from seqco.common.scoring.comparing import ONE_RUN
from seqco.common.scoring.scores import Scorer


def print_test(examples: Sequence[Example], results: Sequence[Result], report: dict[str, Any]) -> None:
    for example, result in zip(examples[:2], results):
        source = one_line(example.source)
        print(f"source:    {source[:300]}{' ...' * (len(source) > 300)}")
        print(f"reference: {one_line(example.targets[0])}\noutput:    {one_line(result.text)}\n")
    print_report(report)


def report_on(results: Sequence[Result], scorer: Scorer, against: Sequence[str] | None = None) -> dict[str, Any]:
    shares = word_shares(result.word_counts for result in results)
    copying = {"word_shares": shares, "output_actions": sum(result.actions for result in results) / len(results)}
    return scorer.report([result.scored for result in results], against) | (copying if shares else {})


def word_shares(counts: Iterable[Mapping[str, int]]) -> dict[str, float]:
    """The percentage of words generated, copied alone and copied in spans."""
    totals = Counter[str]()
    for count in counts:
        totals.update(count)
    return {name: 100 * count / max(1, totals.total()) for name, count in totals.items()}


def print_report(report: dict[str, Any], as_json: bool = False) -> None:
    if "against" in report:
        notice(f"{ONE_RUN}; `compare` takes several")
    if as_json:
        print(json.dumps(report))
        return
    against = report.get("against")
    print(f"{'':10} score  95% interval" + ("      other  difference  95% interval      p" if against else ""))
    for name, (low, high) in report["intervals"].items():
        line = f"{name:10}{report[name]:6.2f}  {low:5.2f} to {high:5.2f}"
        if against:
            low, high = against["intervals"][name]
            line += f"   {against[name]:6.2f}  {against['difference'][name]:+10.2f}"
            line += f"  {low:+5.2f} to {high:+5.2f}  {against['p'][name]:5.3f}"
        print(line)
    lengths = f"{report['output_words']:.1f} an output, {report['reference_words']:.1f} a reference"
    print(f"words: {lengths}; empty outputs: {report['empty_outputs']}")
    if "output_actions" in report:
        print(f"decoder actions: {report['output_actions']:.1f} an output")
    for key, title in (("novel_ngrams", "novel n-grams, by n"), ("word_shares", "output words")):
        if key in report:
            print(f"{title}: " + ", ".join(f"{name}: {share:.1f}%" for name, share in report[key].items()))
    print(report["signature"])
