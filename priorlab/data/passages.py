"""Passages and their documents: how to tell one from the other, and MaxP.

Under MaxP a document takes the place of its best passage. Training, `evaluate` and `compare` all take that from here.
Priors are fitted on the ranker's best passage of each document, and evaluated on the best passage once they are added.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from priorlab.core.arrays import by_chunks, evenly_spaced, is_first_of_its_kind
from priorlab.core.candidates import PADDING, Candidates, order
from priorlab.core.errors import PriorlabError, some
from priorlab.data.ids import positions_in, trec_spelling
from priorlab.data.source import Source

PARENT = "parent"  # the field that names a passage's document
Parents = Literal["ids", "column", "none"]  # where to look for a passage's document
# A pattern's group is the document's id. A bundle holds it too, so Python's `re` must read it as Polars does.
_MARKED = r"^(.+?)(?:#[^#]+|%p[0-9]+|[-_.:/]+(?:chunk|passage|segment)[-_.:=]?[0-9]+)$"
_SEPARATOR = r"[-_.:/]+p?"
_NUMBER = f"{_SEPARATOR}[0-9]+"
_SAMPLE = 20_000
_FEW = 0.05  # of the ids that a file names


def parents_asked(source: Source) -> Parents:
    """The user names the column, or says with null that no row is a passage."""
    named = source.columns.get("corpus", {}).get(PARENT)
    if named is None:
        return "ids"
    return "column" if named else "none"


def find_pattern(ranked: pl.Series, tables: Sequence[pl.Series]) -> str | None:
    """That by which some of the `ranked` ids are passages of documents that one of the `tables` names."""
    tables = [named.gather(evenly_spaced(len(named), _SAMPLE)).unique() for named in tables if len(named)]
    sample = ranked.gather(evenly_spaced(len(ranked), _SAMPLE))
    if sample.str.contains(_MARKED).any():
        parents = parents_of(ranked.unique(), _MARKED).drop_nulls()
        # One id with a # in it, beside the same without, may be another document: F#_minor, and F.
        parents = parents.filter(parents.is_duplicated() | ~parents.is_in(ranked.implode())).implode()
        if any(named.is_in(parents).any() for named in tables):
            return _MARKED
    endings = sample.str.extract(f"{_SEPARATOR}([0-9]+)$").drop_nulls().cast(pl.Float64)
    if endings.n_unique() < 2 or not (endings <= 1).any():  # passages are numbered from 0 or 1
        return None
    return next(filter(None, (_numbered_pattern(ranked, sample, named) for named in tables)), None)


def _numbered_pattern(ranked: pl.Series, sample: pl.Series, named: pl.Series) -> str | None:
    """A number at the end, as in report_3, may be a part of any id, as in Apollo_11.

    So most of the named ids must have such passages, or many must be found in no other way.
    """
    whole = ranked.filter(ranked.is_in(named.implode())).unique()
    # Where documents are ranked too, a passage's id has one number more than any of theirs.
    numbers = named.str.extract(f"((?:{_NUMBER})*)$").str.count_matches(_NUMBER).max() if len(whole) else 0
    pattern = f"^(.+?(?:{_NUMBER}){{{numbers!s}}}){_NUMBER}$"
    if not sample.str.contains(pattern).any():
        return None
    is_cut = named.is_in(parents_of(ranked, pattern).drop_nulls().implode())
    only_cut = is_cut & ~named.is_in(whole.implode())
    return pattern if is_cut.sum() > len(named) / 2 or only_cut.sum() > _FEW * len(whole) else None


def parents_of(ids: pl.Series, pattern: str) -> pl.Series:
    """Each id's document; null for one that is no passage."""
    return ids.str.extract(pattern)


def names_documents(labelled: pl.Series, ids: pl.Series, parents: pl.Series) -> bool:
    """Whether these labels are of the `parents`, and not of the passages themselves."""
    labelled = labelled.unique(maintain_order=True)
    documents = labelled.filter(labelled.is_in(parents.drop_nulls().implode()))
    others = labelled.filter(~labelled.is_in(documents.implode()))  # chunks and pages may both be numbered from 1
    passages = others.filter(others.is_in(ids.filter(parents.is_not_null()).implode()))
    unranked = documents.filter(~documents.is_in(ids.implode()))
    if len(passages) and len(unranked) > _FEW * len(passages):
        raise PriorlabError(
            f"the labels name both whole documents ({some(unranked)}) and passages ({some(passages)}); "
            "give them all for one or the other"
        )
    return len(documents) > 0 and not len(passages)


def are_related(ours: pl.Series, theirs: pl.Series) -> bool:
    """Whether some ids of one side are passages of the other's."""
    return bool(find_pattern(ours, [theirs]) or find_pattern(theirs, [ours]))


@dataclass(frozen=True, eq=False)
class Passages:
    """The document of each row of a corpus. A row that is no passage is its own."""

    pattern: str | None  # None if a field names the documents
    ids: pl.Series  # of the documents, in order
    numbers: np.ndarray  # for each row, the place of its document among those
    leaders: np.ndarray  # for each document, the row that stands for it: its own, or else its first passage's
    own_rows: np.ndarray  # for each document; -1 if it has only passages

    @classmethod
    def of(cls, ids: pl.Series, parents: pl.Series, pattern: str | None) -> "Passages":
        of_rows = parents.fill_null(ids)
        documents = of_rows.unique().sort()
        numbers, own_rows = positions_in(documents, of_rows), positions_in(ids, documents)
        first_rows = np.unique(numbers, return_index=True)[1].astype(np.int32)
        is_own = (own_rows >= 0) & (numbers[own_rows] == np.arange(len(documents)))
        return cls(pattern, documents, numbers, np.where(is_own, own_rows, first_rows), np.where(is_own, own_rows, -1))

    def numbers_of(self, rows: np.ndarray) -> np.ndarray:
        """Padding stays so, and a row past the corpus's end is a document past the last."""
        inside = np.where(rows >= 0, self.numbers[rows.clip(0, len(self.numbers) - 1)], PADDING)
        return np.where(rows < len(self.numbers), inside, rows)

    def lead(self, rows: np.ndarray) -> np.ndarray:
        """The row that stands for each one's document."""
        is_inside = (rows >= 0) & (rows < len(self.numbers))
        return np.where(is_inside, self.leaders[self.numbers[rows.clip(0, len(self.numbers) - 1)]], rows)

    def leaders_of(self, ids: pl.Series) -> np.ndarray:
        """By the documents' ids; -1 for an unknown one."""
        places = positions_in(self.ids, ids)
        if ids.str.contains("%", literal=True).any():  # as a TREC file spells white space
            places = positions_in(self.ids, ids.replace(trec_spelling(self.ids), self.ids))
        return np.append(self.leaders, -1)[places].astype(np.int32)

    def siblings(self, rows: np.ndarray) -> np.ndarray:
        """Every row of these rows' documents."""
        by_document, starts = self._by_document
        numbers = np.unique(self.numbers[rows])
        return np.concatenate([rows[:0], *(by_document[starts[number] : starts[number + 1]] for number in numbers)])

    def best(self, ranking: Candidates) -> Candidates:
        """MaxP: each document's best passage, with ties in the order of the documents' ids."""

        def columns(chunk: slice) -> np.ndarray:
            numbers = self.numbers_of(ranking.rows[chunk])
            is_best = is_first_of_its_kind(numbers) & (numbers >= 0)
            best_first = order(np.where(is_best, ranking.scores[chunk], -np.inf), np.where(is_best, numbers, PADDING))
            return np.where(np.take_along_axis(is_best, best_first, 1), best_first, PADDING)

        chosen = by_chunks(ranking.rows.shape, columns)
        chosen = chosen[:, : max(1, int((chosen >= 0).sum(1).max(initial=0)))]
        best = ranking.take(chosen)
        best.rows[chosen < 0], best.scores[chosen < 0] = PADDING, -np.inf
        return best

    def as_documents(self, ranking: Candidates) -> Candidates:
        """MaxP, with places among `ids` for rows."""
        best = self.best(ranking)
        return replace(best, rows=self.numbers_of(best.rows))

    def as_leaders(self, ranking: Candidates) -> Candidates:
        best = self.best(ranking)
        return replace(best, rows=self.lead(best.rows))

    @cached_property
    def _by_document(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.argsort(self.numbers, kind="stable")
        return rows, np.searchsorted(self.numbers[rows], np.arange(len(self.ids) + 1))
