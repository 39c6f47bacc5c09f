"""Target leakage: whether a field predicts the labels so well that it was probably made from them."""

from collections.abc import Callable

import numpy as np

_MOST_PAIRS_WON = 0.9  # of a relevant candidate against another, by the field alone
_FEWEST_QUERIES, _MOST_QUERIES = 10, 300


def leaks_labels(values_of: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, gains: np.ndarray) -> bool:
    """For [queries, depth] candidates and their gains. A row's value is a float, or a category's number."""
    is_relevant, is_other = (rows >= 0) & (gains > 0), (rows >= 0) & ~(gains > 0)
    mixed = np.flatnonzero(is_relevant.any(1) & is_other.any(1))
    if len(mixed) < _FEWEST_QUERIES:
        return False
    mixed = mixed[:: max(1, len(mixed) // _MOST_QUERIES)]
    rows, is_relevant, is_other = rows[mixed], is_relevant[mixed], is_other[mixed]
    values = values_of(rows.ravel()).reshape(rows.shape)
    if values.dtype.kind == "i":
        orders = [_rates_in_other_queries(values, is_relevant)]
    else:
        orders = [np.nan_to_num(sign * values, nan=end) for sign in (1, -1) for end in (np.inf, -np.inf)]
    return any(_pairs_won(order, is_relevant, is_other) > _MOST_PAIRS_WON for order in orders)


def _rates_in_other_queries(slots: np.ndarray, is_relevant: np.ndarray) -> np.ndarray:
    """How often each candidate's category is relevant, in the half of the queries that its own is not in."""
    slots, rates = slots.astype(int) + 1, np.zeros(slots.shape)
    for half, other in ((slice(0, None, 2), slice(1, None, 2)), (slice(1, None, 2), slice(0, None, 2))):
        seen = np.bincount(slots[other].ravel(), minlength=slots.max() + 1)
        found = np.bincount(slots[other].ravel(), is_relevant[other].ravel(), len(seen))
        rates[half] = ((found + is_relevant.mean()) / (seen + 1))[slots[half]]
    return rates


def _pairs_won(values: np.ndarray, is_relevant: np.ndarray, is_other: np.ndarray) -> float:
    """The mean of each query's area under the ROC curve."""
    from scipy.stats import rankdata  # which is slow to import

    ranks = rankdata(np.where(is_relevant | is_other, values, np.nan), axis=1, nan_policy="omit")
    relevant, others = is_relevant.sum(1), is_other.sum(1)
    won = np.where(is_relevant, ranks, 0).sum(1) - relevant * (relevant + 1) / 2
    return float((won / (relevant * others)).mean())
