"""Both papers' statistics. Imports no torch, and SciPy only when called."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

CONFIDENCE = 0.95
BOOTSTRAP_DRAWS = 1000


def clopper_pearson(k: int, n: int) -> tuple[float, float]:
    """The exact two-sided 95% interval for k successes in n trials. With no trial, 0 to 1."""
    from scipy.special import betaincinv

    if not 0 <= k <= n:
        raise ValueError(f"{k} successes in {n} trials is impossible")
    tail = (1 - CONFIDENCE) / 2
    low = float(betaincinv(k, n - k + 1, tail)) if k else 0.0
    high = float(betaincinv(k + 1, n - k, 1 - tail)) if k < n else 1.0
    return low, high


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value, from the two counts of discordant pairs."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(only_first, only_second), only_first + only_second, 0.5)))


def roc_auc(labels: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a positive outscores a negative. NaN unless there are both."""
    truth, values = np.asarray(labels, bool), np.asarray(scores, float)
    positives, negatives = values[truth], np.sort(values[~truth])
    if not (positives.size and negatives.size):
        return float("nan")
    beaten = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(beaten.mean() / 2 / negatives.size)


def average_precision(labels: ArrayLike, scores: ArrayLike) -> float:
    """The area under the precision-recall curve. NaN with no positive."""
    truth, values = np.asarray(labels, bool), np.asarray(scores, float)
    positives, everything = np.sort(values[truth]), np.sort(values)
    if not positives.size:
        return float("nan")
    # The precision of calling all that score at least as high as each positive.
    right = positives.size - positives.searchsorted(positives)
    return float((right / (everything.size - everything.searchsorted(positives))).mean())


def bootstrap(
    statistic: Callable[[NDArray[np.intp]], float], groups: Sequence[Hashable]
) -> tuple[float, float] | None:
    """A 95% interval for a statistic of row indices, or None if there is only one group.

    Whole groups are drawn, with a fixed seed.
    """
    rows: dict[Hashable, list[int]] = {}
    for row, group in enumerate(groups):
        rows.setdefault(group, []).append(row)
    if len(rows) < 2:
        return None
    members = [np.array(indices) for indices in rows.values()]
    draws = np.random.default_rng(0).integers(len(members), size=(BOOTSTRAP_DRAWS, len(members)))
    values = [statistic(np.concatenate([members[group] for group in draw])) for draw in draws]
    tail = (1 - CONFIDENCE) / 2
    low, high = np.nanquantile(values, [tail, 1 - tail])
    return float(low), float(high)


@dataclass(frozen=True)
class Confusion:
    """A two-by-two table. A measure whose denominator is 0 is NaN."""

    tp: int
    fn: int
    fp: int
    tn: int

    @classmethod
    def of(cls, labels: ArrayLike, calls: ArrayLike) -> "Confusion":
        truth, called = np.asarray(labels, bool), np.asarray(calls, bool)
        cells = (truth & called, truth & ~called, ~truth & called, ~truth & ~called)
        return cls(*(int(cell.sum()) for cell in cells))

    @property
    def total(self) -> int:
        return self.tp + self.fn + self.fp + self.tn

    def proportions(self) -> dict[str, tuple[int, int]]:
        """Each measure that is a plain proportion, as successes and trials."""
        return {
            "accuracy": (self.tp + self.tn, self.total),
            "sensitivity": (self.tp, self.tp + self.fn),
            "specificity": (self.tn, self.tn + self.fp),
            "precision": (self.tp, self.tp + self.fp),
            "NPV": (self.tn, self.tn + self.fn),
        }

    def f_score(self, beta: float = 1) -> float:
        weighted = (1 + beta**2) * self.tp
        return _ratio(weighted, weighted + beta**2 * self.fn + self.fp)

    def kappa(self) -> float:
        """Cohen's agreement beyond chance."""
        called, uncalled = self.tp + self.fp, self.tn + self.fn
        chance = called * (self.tp + self.fn) + uncalled * (self.tn + self.fp)
        return _ratio(self.total * (self.tp + self.tn) - chance, self.total**2 - chance)


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else float("nan")
