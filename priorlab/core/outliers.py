"""One wild value, or one placeholder however often it is repeated, must not decide anything."""

import numpy as np

_FEWEST = 8  # distinct values, before any can be called wild


def inlier_range(values: np.ndarray, widths: float) -> tuple[float, float]:
    """The least and greatest value within `widths` interquartile ranges of the quartiles of the distinct values."""
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) < _FEWEST:
        return -np.inf, np.inf
    first, third = np.quantile(distinct, (0.25, 0.75))
    with np.errstate(over="ignore"):
        reach = widths * (third - first)
        inliers = distinct[(distinct >= first - reach) & (distinct <= third + reach)]
    return float(inliers[0]), float(inliers[-1])


def clip_outliers(values: np.ndarray) -> tuple[np.ndarray, int]:
    """With each value that lies far beyond all the others brought in to the nearest of them; and how many did.

    A heavy tail, such as that of view counts, is no gap, and stays.
    """
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) < _FEWEST:
        return values, 0
    low, high = distinct[1], distinct[-2]
    width = high - low
    low = distinct[0] if low - distinct[0] < 100 * width else low
    high = distinct[-1] if distinct[-1] - high < 100 * width else high
    return values.clip(low, high), int(np.count_nonzero((values < low) | (values > high)))


def latest_date(dates: np.ndarray) -> float:
    """But for a few that stand apart from all the others, such as a placeholder in 2099; -inf without any."""
    distinct = np.unique(dates)
    few, before = max(3, len(distinct) // 200), max(20, len(distinct) // 100)
    for last in range(max(2, len(distinct) - 1 - few), len(distinct) - 1):
        gap = distinct[last + 1] - distinct[last]
        is_apart = gap > max(distinct[last] - distinct[max(0, last - before)], 86_400)
        if is_apart and np.count_nonzero(dates > distinct[last]) <= max(1, len(dates) // 20):
            return float(distinct[last])
    return float(distinct.max(initial=-np.inf))
