"""An interval for a gain in clicks that allows for what a log cannot tell of how people browse.

Where a query's order never varies, a rank's examination cannot be told from the relevance of what stood there. Nor do
counts show whether people stop once they are satisfied. So the gain is worked out under each such user, and the
interval spans all of their intervals.
"""

from dataclasses import dataclass, replace

import numpy as np

from priorlab.labels.clicks.examination import Examination
from priorlab.labels.clicks.shown import Shown
from priorlab.metrics.significance import Difference, ratio_difference

UNSURE_OF_SIZE = "The estimate is uncertain: quote the interval, or run a live test."
_FLATTER, _STEEPER = 0.65, 1.35  # powers of the fitted curve, where no result ever moves
_MOVES = 25  # the information from results that move which halves the variance of that power


def rival_curves(fitted: Examination, shown: Shown) -> list[Examination]:
    """A flatter one, a steeper one, and the usual 1/rank; none for a curve that the user gave."""
    if not fitted.covariance.any():
        return []
    # A result that is shown at several ranks measures the slope directly: its clicks times its log rank's variance.
    times, log_ranks = shown.by_result(shown.times), np.log(shown.ranks)
    mean = shown.by_result(shown.times * log_ranks) / times
    variance = shown.by_result(shown.times * log_ranks**2) / times - mean**2
    margin = np.sqrt(_MOVES / (_MOVES + shown.by_result(shown.clicks) @ variance))
    fixed = replace(fitted, covariance=np.zeros_like(fitted.covariance))
    rivals = [fitted.slopes * _FLATTER, fitted.slopes * _STEEPER, np.full(len(fitted.slopes), -1.0)]
    return [replace(fixed, slopes=fitted.slopes + margin * (slopes - fitted.slopes)) for slopes in rivals]


@dataclass(frozen=True)
class Gains:
    """One ranking's clicks less another's, over each query's searches. The last axis is the queries'."""

    fitted: np.ndarray  # under the fitted model
    nearby: np.ndarray  # under models that are one standard error from it, in each direction of its parameters
    rivals: np.ndarray  # under the rival curves
    searches: np.ndarray
    clicks: np.ndarray  # that were logged

    def among(self, is_kept: np.ndarray) -> "Gains":
        return Gains(*(values[..., is_kept] for values in vars(self).values()))

    def difference(self) -> Difference:
        """In clicks a search."""
        searches = self.searches.sum()
        model_variance = (((self.nearby.sum(1) - self.fitted.sum()) / searches) ** 2).sum()
        fitted = ratio_difference(self.fitted, self.searches, model_variance)
        found = [fitted]
        for gains in self.rivals:
            # A steep curve gives a few clicks far down the page great weights. That noise must not count here.
            difference = ratio_difference(gains, self.searches)
            moved = self.fitted + (difference.mean - fitted.mean) * self.searches
            with_fitted_error = ratio_difference(moved, self.searches, model_variance)
            found.append(min(difference, with_fitted_error, key=lambda one: one.high - one.low))
        low, high = np.min([one.low for one in found]), np.max([one.high for one in found])
        # If everyone stops at a click, a further chance of one counts only in a search that would have had none.
        if_stopping = np.exp(-self.clicks.sum() / searches)
        low, high = np.minimum(low, if_stopping * low), np.maximum(high, if_stopping * high)
        agree = len({np.sign(one.mean) for one in found}) == 1
        return replace(fitted, low=float(low), high=float(high), p=max(one.p for one in found) if agree else 1.0)
