"""Is one system better than another, when both the training seed and the test examples are matters of chance?

The variance of the difference is that between each side's runs, plus that of a paired bootstrap over examples.
A few seeds give a poor estimate of the first, so the test is Welch's t. Resampling the seeds too would be too sure.
"""

from collections.abc import Callable, Sequence

import numpy as np

from seqco.common.scoring.scores import RESAMPLES, resampled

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
