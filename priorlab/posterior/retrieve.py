"""The first stage: the likelihood's candidates."""

import unicodedata
from typing import Any, Self

import numpy as np
import polars as pl
import regex
from pydantic import PositiveInt

from priorlab.core.candidates import Candidates
from priorlab.data.collection import LISTED_SCHEMA, Collection
from priorlab.data.corpus import Corpus
from priorlab.data.queries import Queries
from priorlab.data.read.dates import parse_moment
from priorlab.likelihoods.base import Boost, Likelihood
from priorlab.posterior.stage import Request, Stage

_COPY_RANKS = 5
_LONG_TITLE = 5  # words. A shorter one may equal a query by chance.


class Retrieve(Stage):
    """With `whole_corpus`, the candidates are the posterior's exact top `depth`, not the likelihood's.

    That search is slower with a prior that reads the user or the query, a pruning by time, or a timed prior without
    `extremes_between`: these are computed over the whole corpus for each distinct request.

    `as_of` fixes the time at which priors are computed; an earlier query keeps its time. `exclude_seen` drops the
    documents that the query's user has interacted with. `exclude_self` drops the document with the query's id: by
    default, only if their texts match too. `exclude_copies` drops a top candidate that is the query under another id:
    by default, if the training labels show that such copies are not answers. `keep_later` keeps candidates that are
    dated after their query.
    """

    _listed = pl.DataFrame(schema=LISTED_SCHEMA)
    _known = Queries.typed([])  # the collection's. Whoever types a document's words wants that document.

    def __init__(
        self,
        depth: PositiveInt = 1000,
        whole_corpus: bool = False,
        as_of: str | None = None,
        exclude_self: bool | None = None,
        exclude_seen: bool = False,
        keep_later: bool = False,
        exclude_copies: bool | None = None,
    ) -> None:
        self.depth, self.whole_corpus = depth, whole_corpus
        self.as_of = np.inf if as_of is None else parse_moment(as_of)
        self.exclude_self, self.exclude_seen = exclude_self, exclude_seen
        self.keep_later, self.exclude_copies = keep_later, exclude_copies

    def bind(self, collection: Collection) -> None:
        self._listed, self._known = collection.listed, collection.queries

    def copy_with(self, **changes: Any) -> Self:
        changed = super().copy_with(**changes)
        changed._listed, changed._known = self._listed, self._known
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
        if self.exclude_copies:
            found = found.keep(~self.copies_among(found, request.queries, request.priors.evidence.corpus))
        if fetch == depth:
            return found
        found = found.keep(
            np.array([~np.isin(rows, dropped) for rows, dropped in zip(found.rows, excluded, strict=True)])
        )
        return boost.select(found, depth) if boost else found.top(depth)

    def without_priors(self) -> Stage:
        return self.copy_with(whole_corpus=False)

    def may_drop_later(self, likelihood: Likelihood, queries: Queries) -> bool:
        return not self.keep_later and not likelihood.heeds_time and bool(np.isfinite(queries.asked_until).any())

    def own_rows(self, queries: Queries, corpus: Corpus) -> np.ndarray:
        """Each query's own document, if it is to be dropped, and else -1."""
        if self.exclude_self is False:
            return np.full(len(queries), -1)
        rows = corpus.labelled_rows_of(queries.ids)
        if self.exclude_self:
            return rows
        shared = np.flatnonzero(rows >= 0)
        for query, text in zip(shared, corpus.texts(rows[shared]), strict=True):
            if not _is_title_or_text(queries.texts[query], text):  # both may be numbered from 1
                rows[query] = -1
        return rows

    def copies_among(self, found: Candidates, queries: Queries, corpus: Corpus) -> np.ndarray:
        """Which candidates have their query's words for their text, or a long title. Only the top can."""
        is_copy = np.zeros(found.rows.shape, bool)
        is_asked = (self._known.positions_of(queries.ids) >= 0) & (queries.text_keys != 0)
        query, column = np.nonzero(found.valid[:, :_COPY_RANKS] & is_asked[:, None])
        rows = found.rows[query, column]
        for place, rank, title, text in zip(query, column, corpus.titles(rows), corpus.texts(rows), strict=True):
            wanted, body = _spelling(queries.texts[place]), text[len(title) :]
            sides = [body, text, title] if len(title.split()) >= _LONG_TITLE else [body, text]
            sides = [side for side in sides if len(side) < 2 * len(queries.texts[place])]
            is_copy[place, rank] = bool(wanted) and wanted in map(_spelling, sides)
        return is_copy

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
            rows = np.append(rows, own_row) if own_row >= 0 else rows
            excluded.append(evidence.corpus.by_document.siblings(rows) if evidence.corpus.by_document else rows)
        return excluded


def _is_title_or_text(query: str, document: str) -> bool:
    """A document is its title, and then its text."""
    asked, whole = _spelling(query), _spelling(document)
    return bool(asked) and (whole.startswith(asked) or whole.endswith(asked))


def _spelling(text: str) -> str:
    """Without case, spaces or punctuation, which tools strip from queries in different ways. Marks stay."""
    return regex.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())
