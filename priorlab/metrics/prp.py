"""What follows from probabilities of relevance under the Probability Ranking Principle.

Each function takes [..., depth] probabilities in ranked order. Entry k of a result is for the top k + 1.
"""

import numba
import numpy as np
from numpy.typing import ArrayLike


def expected_relevant(probabilities: ArrayLike) -> np.ndarray:
    """The expected number of relevant documents at each cutoff."""
    return np.cumsum(np.asarray(probabilities, float), -1)


def expected_precision(probabilities: ArrayLike) -> np.ndarray:
    """The expected precision at each cutoff."""
    counts = expected_relevant(probabilities)
    return counts / np.arange(1, counts.shape[-1] + 1)


def expected_recall(probabilities: ArrayLike) -> np.ndarray:
    """`expected_relevant` at each cutoff, divided by its value for the whole list."""
    counts = expected_relevant(probabilities)
    return np.divide(counts, counts[..., -1:], out=np.zeros(counts.shape), where=counts[..., -1:] > 0)


def expected_cost(probabilities: ArrayLike, c_fp: float, c_fn: float) -> np.ndarray:
    """`c_fp · E[false positives] + c_fn · E[false negatives]` at each cutoff."""
    counts = expected_relevant(probabilities)
    return c_fp * (np.arange(1, counts.shape[-1] + 1) - counts) + c_fn * (counts[..., -1:] - counts)


def envelope_gap(probabilities: ArrayLike) -> np.ndarray:
    """`expected_relevant` of the best order minus that of this order, at each cutoff."""
    return expected_relevant(-np.sort(-np.asarray(probabilities, float), -1)) - expected_relevant(probabilities)


def best_cutoff(probabilities: ArrayLike, c_fp: float, c_fn: float) -> np.ndarray:
    """The number of documents to return, from 0 up, that minimises `expected_cost`. Ties go to the smaller."""
    probabilities = np.asarray(probabilities, float)
    of_none = c_fn * probabilities.sum(-1, keepdims=True)
    costs = np.concatenate([of_none, expected_cost(probabilities, c_fp, c_fn)], -1)
    return (costs <= costs.min(-1, keepdims=True) + 1e-12 * (c_fp + c_fn)).argmax(-1)


def best_subset(values: ArrayLike, sizes: ArrayLike, budget: int) -> np.ndarray:
    """The exact 0/1 knapsack: a mask of the items of most total value whose sizes fit the budget."""
    sizes = np.array(sizes, np.int64)
    return _knapsack(np.array(values, float), sizes, min(budget, int(sizes.sum())))


@numba.njit(cache=True)
def _knapsack(values: np.ndarray, sizes: np.ndarray, budget: int) -> np.ndarray:
    best, is_taken = np.zeros(budget + 1), np.zeros((len(values), budget + 1), np.bool_)
    for item in range(len(values)):
        for room in range(budget, sizes[item] - 1, -1):
            if best[room - sizes[item]] + values[item] > best[room]:
                best[room], is_taken[item, room] = best[room - sizes[item]] + values[item], True
    chosen, room = np.zeros(len(values), np.bool_), budget
    for item in range(len(values) - 1, -1, -1):
        chosen[item] = is_taken[item, room]
        if chosen[item]:
            room -= sizes[item]
    return chosen
