"""Priors that score each query with a version of themselves that was not trained on it."""

from dataclasses import replace

import numpy as np
import polars as pl

from priorlab.core.context import Context
from priorlab.data.queries import Queries
from priorlab.priors.base import Prior
from priorlab.priors.prior_set import PriorSet

_SERVED = -1


class OutOfFold(PriorSet):
    """For some queries. The served priors score any other request, and a query that trained every version."""

    def __init__(self, served: PriorSet, queries: Queries, labels: pl.DataFrame) -> None:
        """`labels` has columns query and doc, which tell queries apart where they have no text."""
        super().__init__(served.priors, served.evidence)
        self.served, self._queries = served, queries
        held_out = {name: prior for name, prior in self.priors.items() if prior.held_out}
        self._choices = {name: _choices(prior, queries, labels) for name, prior in held_out.items()}
        self._versions = {
            name: [PriorSet.bound({name: version}, self.evidence) for version in prior.held_out]
            for name, prior in held_out.items()
            if (self._choices[name] != _SERVED).any()
        }

    def places_of(self, queries: Queries) -> np.ndarray:
        return self._queries.positions_of(queries.ids)

    def scores(self, name: str, rows: np.ndarray, context: Context) -> np.ndarray:
        plain = replace(context, places=None)
        if name not in self._versions or context.places is None:
            return self.served.scores(name, rows, plain)
        choices, scores = np.append(self._choices[name], _SERVED)[context.places], np.zeros(rows.shape)
        for choice in np.unique(choices):
            version, chosen = [*self._versions[name], self.served][choice], np.flatnonzero(choices == choice)
            scores[chosen] = version.scores(name, rows[chosen], plain[chosen])
        return scores

    def in_sample(self, name: str, rows: np.ndarray, context: Context) -> np.ndarray | None:
        if name not in self._versions:
            return None
        return self.served.scores(name, rows, replace(context, places=None, is_training=True))


def trained_throughout(prior: Prior, queries: Queries, labels: pl.DataFrame) -> np.ndarray:
    """Which queries trained the prior, and every version of it that was held out."""
    return np.all([version.trained_on.holds(queries, labels) for version in (prior, *prior.held_out)], 0)


def _choices(prior: Prior, queries: Queries, labels: pl.DataFrame) -> np.ndarray:
    """For each query, the version that is to score it."""

    def may_hold(version: Prior) -> np.ndarray:
        return version.trained_on.holds(queries, labels) | version.trained_on.holds_id(queries)

    choices, is_waiting = np.full(len(queries), _SERVED), may_hold(prior)
    for number, version in enumerate(prior.held_out):
        is_free = is_waiting & ~may_hold(version)
        choices[is_free] = number
        is_waiting &= ~is_free
    return choices
