"""The exact top of the whole corpus for queries of many times, without every prior over the corpus at each one.

Queries that are close in time are searched together, under a ceiling on each document's boost in that window. Only
what is fetched gets its true boost. A query is settled once its last result beats the ceiling of all that was left.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from priorlab.core.candidates import Candidates, order
from priorlab.likelihoods.base import Boost, Likelihood
from priorlab.posterior.retrieve import Retrieve
from priorlab.posterior.stage import Additive, Request

_FEWEST_TIMES = 4  # of a window; a ceiling costs as much as a few true boosts
_CELLS_A_DOCUMENT = 2  # a window that would fetch more is halved, since its ceiling is then the cheaper part


@dataclass(frozen=True)
class TimedSearch:
    likelihood: Likelihood
    retrieve: Retrieve
    additive: Sequence[Additive]
    pruned: np.ndarray  # [documents]: 0, or -inf for one that is pruned at every time
    depth: int

    def settled(self, request: Request) -> Iterator[tuple[np.ndarray, Candidates]]:
        """The positions of some queries, and their candidates. Those that never come need a boost of their own."""
        times = request.context.times
        windows = [(np.flatnonzero(np.isfinite(times)), self.depth * 5 // 4 + 50)]
        while windows:
            positions, fetch = windows.pop()
            if len(np.unique(times[positions])) < _FEWEST_TIMES:
                continue
            if len(positions) * fetch > _CELLS_A_DOCUMENT * len(self.pruned):
                by_time = positions[np.argsort(times[positions])]
                windows += [(np.sort(half), fetch) for half in np.array_split(by_time, 2)]
                continue
            ceiling = self._ceiling(request, times[positions].min(), times[positions].max())
            if ceiling is None:
                return
            found, is_settled = self._attempt(request[positions], ceiling, fetch)
            yield positions[is_settled], Candidates(found.rows[is_settled], found.scores[is_settled])
            windows.append((positions[~is_settled], 2 * fetch))

    def _ceiling(self, request: Request, start: float, end: float) -> Boost | None:
        values = self.pruned
        for stage in self.additive:
            term = stage.ceiling(start, end, request.priors)
            if term is None:
                return None
            values = values + term
        return Boost(values)

    def _attempt(self, request: Request, ceiling: Boost, fetch: int) -> tuple[Candidates, np.ndarray]:
        fetched = self.retrieve.find(self.likelihood, request, fetch, ceiling)
        boosts = np.zeros(fetched.rows.shape)
        for stage in self.additive:
            boosts += sum(stage.terms(fetched.rows, request.context, request.priors).values())
        totals = fetched.scores + boosts
        best = order(totals, fetched.rows, self.depth)
        last_kept = np.take_along_axis(totals, best[:, -1:], 1)[:, 0]
        best_left_out = (fetched.scores + ceiling.values[fetched.rows]).min(1)
        is_exhausted = fetched.valid.sum(1) < fetch
        return fetched.take(best).ranked(), is_exhausted | (last_kept > best_left_out)
