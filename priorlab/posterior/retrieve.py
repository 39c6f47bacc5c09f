"""The first stage: the likelihood's candidates."""

from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import PositiveInt

from priorlab.core.candidates import Candidates
from priorlab.data.collection import LISTED_SCHEMA, Collection
from priorlab.data.corpus import Corpus
from priorlab.data.queries import Queries
from priorlab.data.read.dates import parse_moment
from priorlab.likelihoods.base import Boost, Likelihood
from priorlab.posterior.stage import Request, Stage


class Retrieve(Stage):
    """With `whole_corpus`, the candidates are the posterior's exact top `depth`, not the likelihood's.

    `as_of` fixes the moment at which every prior stands. `exclude_seen` drops the documents that the query's user has
    interacted with. `exclude_self` drops the document whose id is the query's: by default, only if its text shows it
    too. Candidates that are dated after their query are dropped, unless `keep_later` is set.
    """

    _listed = pl.DataFrame(schema=LISTED_SCHEMA)

    def __init__(
        self,
        depth: PositiveInt = 1000,
        whole_corpus: bool = False,
        as_of: str | None = None,
        exclude_self: bool | None = None,
        exclude_seen: bool = False,
        keep_later: bool = False,
    ) -> None:
        self.depth, self.whole_corpus = depth, whole_corpus
        self.as_of = np.inf if as_of is None else parse_moment(as_of)
        self.exclude_self, self.exclude_seen = exclude_self, exclude_seen
        self.keep_later = keep_later

    def bind(self, collection: Collection) -> None:
        self._listed = collection.listed

    def copy_with(self, **changes: Any) -> Self:
        changed = super().copy_with(**changes)
        changed._listed = self._listed
        return changed

    def find(self, likelihood: Likelihood, request: Request, depth: int, boost: Boost | None) -> Candidates:
        if not len(request.queries):
            return Candidates.empty(0, 1)
        excluded = self._excluded(likelihood, request)
        fetch = depth + max(map(len, excluded), default=0)
        if (listed := self._scored_lists(likelihood, request)) is not None:
            found = boost.select(listed, fetch) if boost else listed.top(fetch)
        elif boost is None and request.cached:
            found = likelihood.candidates(request.queries, fetch)
        else:
            found = likelihood.retrieve(request.queries, fetch, boost)
        if self.may_drop_later(likelihood, request.queries):
            is_later = request.priors.evidence.is_later(found.rows, request.queries.asked_until)
            if is_later.any():
                found = found.keep(~is_later)
        if fetch == depth:
            return found
        found = found.keep(np.array([~np.isin(rows, own) for rows, own in zip(found.rows, excluded, strict=True)]))
        return boost.select(found, depth) if boost else found.top(depth)

    def without_priors(self) -> Stage:
        return self.copy_with(whole_corpus=False)

    def may_drop_later(self, likelihood: Likelihood, queries: Queries) -> bool:
        return not self.keep_later and not likelihood.heeds_time and bool(np.isfinite(queries.asked_until).any())

    def own_rows(self, queries: Queries, corpus: Corpus) -> np.ndarray:
        """Each query's own document, if it is to be dropped, and else -1."""
        if self.exclude_self is False:
            return np.full(len(queries), -1)
        rows = corpus.rows_of(queries.ids)
        if self.exclude_self:
            return rows
        shared = np.flatnonzero(rows >= 0)
        for query, text in zip(shared, corpus.texts(rows[shared]), strict=True):
            if not _is_title_or_text(queries.texts[query], text):  # both may be numbered from 1
                rows[query] = -1
        return rows

    def _scored_lists(self, likelihood: Likelihood, request: Request) -> Candidates | None:
        """Where the data set lists these queries' candidates. A run file has its own."""
        if not len(self._listed) or likelihood.only_known_queries:
            return None
        query = request.queries.positions_of(self._listed["query"])
        rows = request.priors.evidence.corpus.rows_of(self._listed["doc"])
        is_asked = (query >= 0) & (rows >= 0)
        if not is_asked.any():
            return None
        pool = Candidates.from_pairs(len(request.queries), query[is_asked], rows[is_asked], np.zeros(is_asked.sum()))
        return pool.rescored(likelihood.score(request.queries, pool.rows), {})

    def _excluded(self, likelihood: Likelihood, request: Request) -> list[np.ndarray]:
        evidence, context = request.priors.evidence, request.queries.context
        own_rows = self.own_rows(request.queries, evidence.corpus)
        if likelihood.heeds_time and len(evidence.corpus):
            own_rows[evidence.corpus.visible_from[own_rows] >= context.times] = -1
        if not self.exclude_seen and (own_rows < 0).all():
            return []
        excluded = []
        for own_row, user, time in zip(own_rows, context.users, context.times, strict=True):
            rows = evidence.history(user, time) if self.exclude_seen else np.zeros(0, int)
            excluded.append(np.append(rows, own_row) if own_row >= 0 else rows)
        return excluded


def _is_title_or_text(query: str, document: str) -> bool:
    """A document is its title, and then its text."""
    asked, words = query.casefold().split(), document.casefold().split()
    return bool(asked) and asked in (words[: len(asked)], words[-len(asked) :])
