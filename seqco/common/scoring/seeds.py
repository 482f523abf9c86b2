"""Is one system better than another, when the training seed and the test examples are both chance?

The variance of the difference is that between each side's runs, plus that of a paired bootstrap
over the examples. A few seeds give a poor estimate of the first, so the test is Welch's t.
Resampling the seeds too would be too sure.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqco.common.scoring.metrics import RESAMPLES, Totals, resampled

Runs = Sequence[np.ndarray]  # the statistics of each run, with a row for every example

TINY = 1e-24  # equal runs have no variance to divide by


class Difference(NamedTuple):
    """Each field has a value for every score."""

    mean: np.ndarray
    low: np.ndarray  # the ends of the 95% interval
    high: np.ndarray
    p: np.ndarray  # two-sided


class Variance(NamedTuple):
    value: np.ndarray
    freedom: int  # the degrees of freedom of its estimate


def difference_of(ours: Runs, theirs: Runs, totals: Totals) -> Difference:
    our_scores = np.array([totals(run) for run in ours])  # (runs, scores)
    their_scores = np.array([totals(run) for run in theirs])
    mean = our_scores.mean(axis=0) - their_scores.mean(axis=0)

    resamples = mean_resamples(ours, totals) - mean_resamples(theirs, totals)
    parts = [Variance(resamples.var(axis=0) + TINY, RESAMPLES)]
    for side, other in ((our_scores, their_scores), (their_scores, our_scores)):
        if len(side) > 1:
            share = 1 / len(side)
            if len(other) == 1:  # a lone run is taken to vary as much as this side's do
                share += 1
            parts.append(Variance(share * side.var(axis=0, ddof=1) + TINY, len(side) - 1))

    variance = np.sum([part.value for part in parts], axis=0)
    freedom = variance**2 / sum(part.value**2 / part.freedom for part in parts)  # Welch's formula
    error = variance**0.5
    p, critical_t = np.vectorize(student)(abs(mean) / error, freedom)
    return Difference(mean, mean - critical_t * error, mean + critical_t * error, p)


def mean_resamples(runs: Runs, totals: Totals) -> np.ndarray:
    return np.mean([resampled(run, totals) for run in runs], axis=0)


def student(t: float, freedom: float) -> tuple[float, float]:
    """P(|T| > t) in Student's distribution, and the t for which that is 0.05.

    With t = √ν tan θ, the density of θ goes as cos θ to the power ν - 1. We sum it over a grid.
    """
    angles = np.linspace(0, np.pi / 2, 20_001)
    middles = (angles[1:] + angles[:-1]) / 2
    density = np.cos(middles) ** (freedom - 1)
    within = np.append(0, density.cumsum())
    within /= within[-1]  # P(|T| < t) for each t of the grid
    ts = freedom**0.5 * np.tan(angles)
    return 1 - float(np.interp(t, ts, within)), float(np.interp(0.95, within, ts))
