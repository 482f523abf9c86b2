"""The table with which `benchmarks.reproduce` ends: the paper's figures, ours, and their test."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.published import NOVEL, Row, Table
from benchmarks.tables import as_p_value, markdown
from seqco.app.commands.compare import settings_as_run
from seqco.common.errors import one_line
from seqco.common.scoring.metrics import METRICS, Scorer, Totals, mean_shares
from seqco.common.scoring.seeds import difference_of
from seqco.common.stored.code import differing_code


class Decoded(NamedTuple):
    """What one seed of a row wrote."""

    outputs: list[str]
    decoding: str = ""  # the flags that were chosen for it
    caveats: Sequence[str] = ()


Found = Mapping[Row, list[Decoded]]
Scorers = Mapping[str, Scorer]  # by split


def as_markdown(table: Table, notes: Sequence[str], found: Found, scorers: Scorers) -> str:
    notes = [*notes, table.remark]
    for row, seeds in found.items():
        for decoded in seeds:
            notes += [f"{row.label}, {row.split}: {caveat}." for caveat in decoded.caveats]
    listed = "".join(f"- {note}\n" for note in dict.fromkeys(notes) if note)
    return f"{table.title}\n\n{listed}\n{markdown(lines_of(table, found, scorers))}"


def lines_of(table: Table, found: Found, scorers: Scorers) -> list[list[str]]:
    statistics = {}
    for row, seeds in found.items():
        scorer = scorers[row.split]
        measure = scorer.novel_shares if table.metrics == NOVEL else scorer.statistics
        statistics[row] = [measure(decoded.outputs) for decoded in seeds]

    names = list(NOVEL) if table.metrics == NOVEL else list(METRICS)
    columns = [names.index(name) for name in table.metrics]
    headings = " / ".join(table.metrics.values())
    differences = [f"{heading} less the baseline's" for heading in table.metrics.values()]
    lines = [["system", "set", f"the paper's {headings}", "ours", *differences, "decoding"]]
    for row, seeds in found.items():
        totals: Totals = mean_shares if table.metrics == NOVEL else scorers[row.split].totals
        ours = np.mean([totals(run) for run in statistics[row]], axis=0)
        baseline = baseline_of(row, table)
        cells = ["the baseline" if row == baseline else ""] + [""] * (len(columns) - 1)
        if row.flags and row != baseline:
            difference = difference_of(statistics[row], statistics[baseline], totals)
            cells = [as_text(*np.array(difference)[:, column]) for column in columns]
        scores = " / ".join(f"{score:.2f}" for score in ours[columns])
        decodings = "; ".join(dict.fromkeys(decoded.decoding for decoded in seeds))
        lines.append(
            [row.label, row.split, row.figures.replace(" ", " / "), scores, *cells, decodings]
        )
    return lines


def baseline_of(row: Row, table: Table) -> Row:
    """On the same set, and decoded in the same way."""
    wanted = (table.baseline, row.split, row.greedy)
    return next(other for other in table.rows if (other.run, other.split, other.greedy) == wanted)


def as_text(mean: float, low: float, high: float, p: float) -> str:
    return f"{mean:+z.2f} ({low:+z.2f} to {high:+z.2f}), {as_p_value(p)}"


def unlike_runs(runs: Sequence[Path]) -> list[str]:
    """A sentence for each way in which the runs differ, though the table means them to be alike."""
    names = [str(run) for run in runs]
    sentences = []
    files = differing_code(names, [])["within"]
    if files:
        sentences.append(one_line(f"The runs were made by different code: {', '.join(files)}."))
    settings = settings_as_run(names)
    sampling = [run for run in settings if "gen" in str(run.get("contrast"))]
    for flag, values in (
        ("--precision", {str(run["precision"]) for run in settings}),
        ("--sample-every", {str(run["sample_every"]) for run in sampling}),
    ):
        if values:
            warning = ", so they are not alike" if len(values) > 1 else ""
            sentences.append(f"The runs had {flag} {' or '.join(sorted(values))}{warning}.")
    return sentences
