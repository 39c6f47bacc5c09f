"""The top k of `base + weight·term` at many weights, without sorting a whole list even once.

Each candidate is a line in the weight. Over an interval, the k-th best score stays above the chord of the
lowest of any k lines, so what lies under that chord at both ends is never looked at again.
"""

import numba
import numpy as np

from priorlab.core.arrays import in_threads
from priorlab.core.candidates import order

_DEEPEST = 128  # past this, insertion is slower than sorting


def top_columns(base: np.ndarray, term: np.ndarray, rows: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """[weights, queries, k] columns in the one ordering; -1 past the end of a short list. `weights` rise."""
    if k > _DEEPEST:
        ranked = np.stack([order(np.where(rows >= 0, base + weight * term, -np.inf), rows, k) for weight in weights])
        return np.where(np.take_along_axis(rows[None], ranked, 2) >= 0, ranked, -1)
    top = np.full((len(rows), len(weights), k), -1, np.int32)
    arrays = (
        np.ascontiguousarray(base, float),
        np.ascontiguousarray(term, float),
        np.ascontiguousarray(rows, np.int32),
    )
    in_threads(len(rows), lambda part: _sweep(*(a[part] for a in arrays), np.array(weights, float), top[part]), 128)
    return top.swapaxes(0, 1)


@numba.njit(cache=True, nogil=True)
def _sweep(base: np.ndarray, term: np.ndarray, rows: np.ndarray, weights: np.ndarray, top: np.ndarray) -> None:
    levels = int(np.log2(len(weights))) + 3
    alive, counts = np.empty((levels, rows.shape[1] + 1), np.uint32), np.zeros(levels, np.int64)
    scores = np.empty(top.shape[2])
    for query in range(len(rows)):
        s, u, ids, found = base[query], term[query], rows[query], top[query]
        counts[0] = 0
        for column in range(len(ids)):
            alive[0, counts[0]] = column
            counts[0] += ids[column] >= 0
        # An entry: the first and last weights to solve, the level whose survivors it filters, and a solved weight.
        waiting = [(0, len(weights) - 1, 0, -1)]
        while waiting:
            first, last, level, solved = waiting.pop()
            if solved >= 0:
                counts[level + 1] = _filter(
                    s, u, alive[level, : counts[level]], found[solved], weights[first], weights[last], alive[level + 1]
                )
                level += 1
            middle = (first + last) // 2
            _select(s, u, ids, alive[level, : counts[level]], weights[middle], found[middle], scores)
            if first < middle:
                waiting.append((first, middle - 1, level, middle))
            if middle < last:
                waiting.append((middle + 1, last, level, middle))


@numba.njit(cache=True, nogil=True, inline="always")
def _filter(
    s: np.ndarray, u: np.ndarray, alive: np.ndarray, leaders: np.ndarray, low: float, high: float, kept: np.ndarray
) -> int:
    """The leaders go first, in their order, which leaves little for the next insertion sort to do."""
    if leaders[-1] < 0:
        kept[: len(alive)] = alive
        return len(alive)
    at_low = at_high = np.inf
    for place, column in enumerate(leaders):
        kept[place] = column
        at_low, at_high = min(at_low, s[column] + low * u[column]), min(at_high, s[column] + high * u[column])
    at_low, at_high = (at_low - 1e-12 * (abs(at_low) + abs(at_high)), at_high - 1e-12 * (abs(at_low) + abs(at_high)))
    count = len(leaders)
    for place in range(len(leaders), len(alive)):  # `_select` moved the leaders to the front
        column = alive[place]
        kept[np.uint32(count)] = column
        count += (s[column] + low * u[column] >= at_low) | (s[column] + high * u[column] >= at_high)
    return count


@numba.njit(cache=True, nogil=True, inline="always")
def _select(
    s: np.ndarray, u: np.ndarray, ids: np.ndarray, alive: np.ndarray, weight: float, top: np.ndarray, scores: np.ndarray
) -> None:
    """Sort the best k to the front of `alive`, and copy them to `top`."""
    k = min(len(top), len(alive))
    for entry in range(len(alive)):
        column = alive[entry]
        score, place = s[column] + weight * u[column], min(entry, k - 1)
        if entry >= k:
            if score < scores[place] or (score == scores[place] and ids[column] < ids[alive[place]]):
                continue
            alive[entry] = alive[place]
        while place and (
            score > scores[place - 1] or (score == scores[place - 1] and ids[column] > ids[alive[place - 1]])
        ):
            scores[place], alive[place] = scores[place - 1], alive[place - 1]
            place -= 1
        scores[place], alive[place] = score, column
    for place in range(k):
        top[place] = alive[place]


@numba.njit(cache=True)
def contenders(at_low: np.ndarray, at_high: np.ndarray, k: int) -> np.ndarray:
    """One query's candidates that fewer than k others beat at both ends of an interval."""
    is_contender, best, waiting = np.zeros(len(at_low), np.bool_), np.full(k, -np.inf), 0
    falling = np.argsort(-at_low)
    for column in falling:
        while at_low[falling[waiting]] > at_low[column]:
            if at_high[falling[waiting]] > best.min():
                best[best.argmin()] = at_high[falling[waiting]]
            waiting += 1
        is_contender[column] = at_high[column] >= best.min()
    return np.flatnonzero(is_contender)
