"""Paired tests on per-query values."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from priorlab.core.arrays import query_chunks

Test = Literal["t", "randomisation"]
Correction = Literal["holm", "bonferroni", "none"]
TIE = 1e-12
RESAMPLES = 10_000


@dataclass(frozen=True)
class Difference:
    """A system less its baseline. `low` and `high` bound a 95% t interval; `p` is two-sided."""

    mean: float
    low: float
    high: float
    p: float
    wins: int
    ties: int
    losses: int


def paired(system: np.ndarray, baseline: np.ndarray, test: Test = "t", groups: np.ndarray | None = None) -> Difference:
    """With `groups`, such as users, the unit of every figure is a group's mean difference."""
    differences = system - baseline
    if groups is not None:
        group = np.unique(groups, return_inverse=True)[1]
        differences = np.bincount(group, differences) / np.bincount(group)
    differences = np.where(np.abs(differences) < TIE, 0.0, differences)
    mean = float(differences.mean())
    margin = float(half_width(differences))
    p = _t_test(differences) if test == "t" else _randomisation_test(differences)
    wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
    return Difference(mean, mean - margin, mean + margin, p, wins, len(differences) - wins - losses, losses)


def ratio_difference(gains: np.ndarray, sizes: np.ndarray, other_variance: float = 0.0) -> Difference:
    """Σ gains / Σ sizes, where each query has a gain over some searches and is the unit of the test."""
    gains = np.where(np.abs(gains) < TIE, 0.0, gains)
    count, mean = len(gains), float(gains.sum() / sizes.sum())
    wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
    if count < 2:
        return Difference(mean, np.nan, np.nan, 1.0, wins, count - wins - losses, losses)
    error = float(np.sqrt(_standard_error((gains - mean * sizes) / sizes.mean()) ** 2 + other_variance))
    margin = _t_for_95(count - 1) * error
    p = 2 * _t_below(count - 1, -abs(mean) / error) if error else float(mean == 0)
    return Difference(mean, mean - margin, mean + margin, p, wins, count - wins - losses, losses)


def half_width(values: np.ndarray) -> np.ndarray:
    """Of the 95% t interval of the mean along the last axis. One value gives no interval: NaN."""
    count = values.shape[-1]
    if count < 2:
        return np.full(values.shape[:-1], np.nan)
    return _t_for_95(count - 1) * values.std(-1, ddof=1) / np.sqrt(count)


def equivalence(system: np.ndarray, baseline: np.ndarray, margin: float) -> float:
    """Two one-sided t-tests: a small p says that the means lie within `margin` of each other."""
    differences = system - baseline
    if len(differences) < 2:
        return 1.0
    slack = margin - abs(differences.mean())
    error = _standard_error(differences)
    if not error:
        return 1.0 if slack <= 0 else 0.0
    return _t_below(len(differences) - 1, -slack / error)


def adjust(p_values: list[float], correction: Correction) -> list[float]:
    p = np.array(p_values)
    if correction == "bonferroni":
        p = p * len(p)
    elif correction == "holm":
        rising = np.argsort(p, kind="stable")
        p[rising] = np.maximum.accumulate(p[rising] * np.arange(len(p), 0, -1))
    return p.clip(max=1).tolist()


def _t_below(degrees: int, t: float) -> float:
    from scipy.special import stdtr  # on use, and not scipy.stats, which takes a second to import

    return float(stdtr(degrees, t))


def _t_for_95(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def _t_test(differences: np.ndarray) -> float:
    if len(differences) < 2 or not differences.any():
        return 1.0
    error = _standard_error(differences)
    return 2 * _t_below(len(differences) - 1, -abs(differences.mean()) / error) if error else 0.0


def _randomisation_test(differences: np.ndarray) -> float:
    """Sign flips: all of them where they are few, else a seeded sample."""
    moved = np.sort(differences[differences != 0])
    observed = abs(moved.sum()) - 1e-9
    if 2 ** min(len(moved), 64) <= RESAMPLES:
        patterns = np.arange(2 ** len(moved))[:, None]  # each one's bits say which signs are positive
        signs = ((patterns >> np.arange(len(moved))) & 1) * 2 - 1
        return float((np.abs(signs @ moved) >= observed).mean())
    random = np.random.default_rng(0)
    extreme = 0
    for chunk in query_chunks((RESAMPLES, len(moved))):
        signs = random.integers(2, size=(chunk.stop - chunk.start, len(moved)), dtype=np.int8) * 2 - 1
        extreme += int((np.abs(signs @ moved) >= observed).sum())
    return (extreme + 1) / (RESAMPLES + 1)
