"""Intervals and paired tests that treat the dialogue, not the question, as the independent unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05
POWER = 0.8
MIN_DIALOGUES = 10
TOO_FEW = f"fewer than {MIN_DIALOGUES} dialogues"
PERMUTATIONS = 9_999

Floats = NDArray[np.float64]
Clusters = NDArray[np.intp]


@dataclass(frozen=True)
class Estimate:
    """A mean, with its squared standard error and degrees of freedom."""

    mean: float
    variance: float
    freedom: float

    @property
    def t(self) -> float | None:
        """None where every question differs by the same amount, so that t is infinite."""
        if self.variance == 0:
            return None if self.mean else 0.0
        return self.mean / math.sqrt(self.variance)

    @property
    def p(self) -> float:
        t = self.t
        return 0.0 if t is None else float(2 * _special().stdtr(self.freedom, -abs(t)))

    @property
    def interval(self) -> list[float]:
        half = self._errors(1 - ALPHA / 2)
        return [self.mean - half, self.mean + half]

    @property
    def detectable(self) -> float:
        """The smallest true difference that the test finds with probability `POWER`."""
        return self._errors(1 - ALPHA / 2) + self._errors(POWER)

    def _errors(self, quantile: float) -> float:
        return float(_special().stdtrit(self.freedom, quantile)) * math.sqrt(self.variance)


def _special() -> Any:
    """SciPy takes longer to import than most commands take to run."""
    from scipy import special

    return special


def cluster_indexes(dialogues: Sequence[str]) -> Clusters:
    """Number the dialogues from 0, in an order that does not depend on the questions' order."""
    numbers = {dialogue: number for number, dialogue in enumerate(sorted(set(dialogues)))}
    return np.array([numbers[dialogue] for dialogue in dialogues], dtype=np.intp)


def plain(values: Floats) -> Estimate | None:
    """Questions taken as independent. On differences, this is the papers' paired t-test."""
    n = len(values)
    return Estimate(float(values.mean()), float(values.var(ddof=1)) / n, n - 1) if n > 1 else None


def clustered(values: Floats, clusters: Clusters) -> Estimate | None:
    """The cluster-robust estimate, or None below `MIN_DIALOGUES`."""
    mean = float(values.mean())
    residuals = np.bincount(clusters, values - mean)
    count = len(residuals)
    if count < MIN_DIALOGUES:
        return None
    return Estimate(mean, count / (count - 1) * float(residuals @ residuals) / len(values) ** 2, count - 1)


def difference(a: Floats, b: Floats, clusters: Clusters) -> Estimate | None:
    """`b` minus `a`, each [seeds, questions]. Seed variance is added, with Satterthwaite's freedom."""
    estimate = clustered(b.mean(0) - a.mean(0), clusters)
    if estimate is None:
        return None
    parts = [(estimate.variance, estimate.freedom)]
    parts += [(float(s.mean(1).var(ddof=1)) / len(s), len(s) - 1) for s in (a, b) if len(s) > 1]
    variance = sum(part for part, _ in parts)
    if variance == 0:
        return estimate
    return Estimate(estimate.mean, variance, 1 / sum((part / variance) ** 2 / df for part, df in parts))


def permutation_p(differences: Floats, clusters: Clusters, seed: int) -> float:
    """Flip the sign of each dialogue's differences at random: how often is the total as far from zero?"""
    totals = np.bincount(clusters, differences)
    observed = abs(totals.sum()) - 1e-9
    rng = np.random.default_rng(seed)
    extreme = 0
    for block in np.array_split(np.arange(PERMUTATIONS), 20):
        signs = 2.0 * rng.integers(0, 2, (len(block), len(totals))) - 1
        extreme += int((np.abs(signs @ totals) >= observed).sum())
    return (extreme + 1) / (PERMUTATIONS + 1)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down correction. A None is no test, and does not count."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = highest = max(highest, min(1.0, (len(ranked) - rank) * p))
    return adjusted
