"""A metric as a function of one weight: at given points, or exactly."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from priorlab.analysis.top_k import contenders, top_columns
from priorlab.core.arrays import is_first_of_its_kind, slices
from priorlab.metrics.measures import ABSENT, Measure

_CELLS = 4_000_000
_SAME_POINT = 1e-9  # of the interval's width


@dataclass(frozen=True)
class Steps:
    """`values[i]` holds strictly between `edges[i]` and `edges[i + 1]`."""

    edges: np.ndarray
    values: np.ndarray

    @property
    def optimum(self) -> tuple[float, float]:
        """The middle of the widest best step, and its value."""
        is_best = self.values >= self.values.max() - 1e-12
        step = int(np.where(is_best, np.diff(self.edges), -1).argmax())
        return float(self.edges[step : step + 2].mean()), float(self.values[step])


@dataclass(frozen=True)
class Sweep:
    """Ranks by `base + weight·term`. The first four are [queries, depth]; `best` is the measure's divisor."""

    base: np.ndarray
    term: np.ndarray
    rows: np.ndarray
    grades: np.ndarray
    best: np.ndarray
    measure: Measure
    has_repeats: bool = False  # whether `rows` are documents, of which each has a column for every passage

    @cached_property
    def cutoff(self) -> int:
        """How many columns are sure to hold the documents that the measure counts."""
        wanted = self.measure.cutoff or self.rows.shape[1]
        if self.has_repeats:
            sizes = (np.unique(rows[rows >= 0], return_counts=True)[1] for rows in self.rows)
            wanted = max((int(np.sort(of_query)[-wanted:].sum()) for of_query in sizes), default=1) or 1
        return min(wanted, self.rows.shape[1])

    def at(self, weights: np.ndarray) -> np.ndarray:
        """[weights, queries], for rising weights."""
        values = np.empty((len(weights), len(self.rows)))
        for part in slices(len(weights), max(1, _CELLS // (self.cutoff * len(self.rows)))):
            columns = top_columns(self.base, self.term, self.rows, weights[part], self.cutoff).swapaxes(0, 1)
            cells = columns + (np.arange(len(columns)) * self.rows.shape[1])[:, None, None]
            grades = self.grades.ravel().take(cells)
            grades[columns < 0] = ABSENT
            if self.has_repeats:
                is_best = is_first_of_its_kind(self.rows.ravel().take(cells))
                grades[~is_best] = ABSENT
                grades = np.take_along_axis(grades, np.argsort(~is_best, kind="stable"), -1)
            values[part] = self.measure.values(grades.swapaxes(0, 1), self.best)
        return values

    def exact(self, low: float, high: float) -> Steps:
        """The mean over queries. It changes only where two contenders of different reward cross."""
        start = 0.0
        places, changes = [np.zeros(0)], [np.zeros(0)]
        for query in range(len(self.rows)):
            edges, values = self._steps_of(query, low, high)
            moved = np.diff(values) != 0
            start += values[0]
            places.append(edges[1:-1][moved])
            changes.append(np.diff(values)[moved])
        points = np.concatenate(places)
        rising = np.argsort(points)
        totals = start + np.cumsum(np.append(0, np.concatenate(changes)[rising]))
        edges = np.concatenate([[low], points[rising], [high]])
        is_wide = np.diff(edges) > _SAME_POINT * (high - low)
        return Steps(np.append(edges[:-1][is_wide], high), totals[is_wide] / len(self.rows))

    def _steps_of(self, query: int, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
        columns = np.flatnonzero(self.rows[query] >= 0)
        if not len(columns):
            return np.array([low, high]), np.zeros(1)
        base, term = self.base[query, columns], self.term[query, columns]
        at_low, at_high = base + low * term, base + high * term
        is_kept = np.zeros(len(columns), bool)
        is_kept[contenders(at_low, at_high, self.cutoff)] = True
        if self.has_repeats:
            is_kept &= ~_are_outdone(self.rows[query, columns], at_low, at_high)
        columns = columns[is_kept]
        base, term, grades = self.base[query, columns], self.term[query, columns], self.grades[query, columns]
        reward = self.measure.reward(grades)
        counted = np.flatnonzero(reward)
        first, second = np.nonzero(reward[counted, None] != reward)
        first = counted[first]
        with np.errstate(divide="ignore", invalid="ignore"):
            crossings = (base[first] - base[second]) / (term[second] - term[first])
        edges = np.unique([low, *crossings[(crossings > low) & (crossings < high)], high])
        rows = self.rows[query, columns]
        few = replace(
            self, base=base[None], term=term[None], rows=rows[None], grades=grades[None], best=self.best[[query]]
        )
        return edges, few.at((edges[:-1] + edges[1:]) / 2)[:, 0]


def _are_outdone(documents: np.ndarray, at_low: np.ndarray, at_high: np.ndarray) -> np.ndarray:
    """The passages that their document's best at the low end is above at both ends, and so everywhere between."""
    falling = np.lexsort((-at_high, -at_low))
    _, firsts, places = np.unique(documents[falling], return_index=True, return_inverse=True)
    best = np.empty(len(documents), int)
    best[falling] = falling[firsts][places]
    return (best != np.arange(len(documents))) & (at_high[best] >= at_high)
