"""Confidence sequences: intervals that hold the truth at every look at once, so a test may stop when it likes."""

import math
from collections.abc import Callable

import numpy as np

ALPHA = 0.05
# These say where a sequence is tightest. It is valid with any values that are fixed before the test.
_PRIOR_VOTES = 20  # for each side: the mixture expects shares of about 0.35 to 0.65
_PRIOR_UNITS = 500  # tightest at about 4,000 units a side
_LONGEST = 1e9  # times the test so far


def log_evidence(wins: float, losses: float, share: float) -> float:
    """Against the claim that a vote is won with the chance `share`: Robbins's beta-binomial mixture.

    M(p) = B(a + wins, a + losses) / (B(a, a) p^wins (1 - p)^losses)

    At the true p this is a martingale, so by Ville's inequality it ever reaches 1 / α with a chance of at most α.
    """
    mixture = _log_beta(_PRIOR_VOTES + wins, _PRIOR_VOTES + losses) - _log_beta(_PRIOR_VOTES, _PRIOR_VOTES)
    return mixture - wins * math.log(share) - losses * math.log1p(-share)


def rejects(wins: float, losses: float, share: float) -> bool:
    return log_evidence(wins, losses, share) >= -math.log(ALPHA)


def share_interval(wins: int, losses: int) -> tuple[float, float]:
    """Every p with M(p) < 1 / α."""
    if not wins + losses:
        return 0.0, 1.0
    seen = wins / (wins + losses)
    low = _edge(lambda share: rejects(wins, losses, share), seen, 0.0) if wins else 0.0
    high = _edge(lambda share: rejects(wins, losses, share), seen, 1.0) if losses else 1.0
    return low, high


def radius(error: float, units: float) -> float:
    """Half the width for an estimate with this standard error: the normal mixture, which is valid asymptotically.

    radius = error sqrt((n + m) / n log((n + m) / (m α²)))
    """
    total = units + _PRIOR_UNITS
    return error * math.sqrt(total / units * math.log(total / (_PRIOR_UNITS * ALPHA**2)))


def rate_difference(clicks: np.ndarray, searches: np.ndarray) -> tuple[float, float]:
    """The first side's clicks a search less the second's, and its standard error. Both arrays are [units, 2].

    By the delta method, var = Σ_units (e_first - e_second)², where e = (clicks - rate searches) / all searches.
    """
    totals = searches.sum(0)
    rates = clicks.sum(0) / totals
    residuals = (clicks - rates * searches) / totals
    variance = np.square(residuals[:, 0] - residuals[:, 1]).sum()
    # A small side that has had no click yet seems to have no variance, so the pooled one is a floor.
    pooled_residuals = clicks - clicks.sum() / totals.sum() * searches
    pooled = np.square(pooled_residuals).sum() / totals.prod()
    return float(rates[0] - rates[1]), math.sqrt(max(variance, pooled))


def growth_needed(is_decided: Callable[[float], bool]) -> float:
    """The least factor on a test's size at which it is decided."""
    return math.exp(_edge(lambda power: is_decided(math.exp(power)), 0.0, math.log(_LONGEST)))


def _edge(is_beyond: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(45):
        middle = (inside + outside) / 2
        inside, outside = (inside, middle) if is_beyond(middle) else (middle, outside)
    return outside


def _log_beta(first: float, second: float) -> float:
    return math.lgamma(first) + math.lgamma(second) - math.lgamma(first + second)
