"""The grades of a set of queries, by row number."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from priorlab.core.arrays import by_chunks, find
from priorlab.core.candidates import Candidates
from priorlab.data.corpus import Corpus
from priorlab.data.passages import Passages
from priorlab.data.queries import Queries
from priorlab.metrics.measures import ABSENT, UNJUDGED, Measure


@dataclass(frozen=True)
class Judgments:
    """Flat triples. A judged document outside the corpus has row -1, and counts only in the ideal ranking."""

    count: int  # of queries
    query: np.ndarray
    rows: np.ndarray
    grades: np.ndarray
    passages: Passages | None = None  # if the grades are of documents, each under the row that stands for it

    @classmethod
    def of(cls, qrels: pl.DataFrame, queries: Queries, corpus: Corpus) -> "Judgments":
        query = queries.positions_of(qrels["query"])
        asked = query >= 0
        rows, grades = corpus.labelled_rows_of(qrels["doc"]), qrels["grade"].to_numpy()
        return cls(len(queries), query[asked], rows[asked], grades[asked], corpus.by_document)

    def counted(self, ranking: Candidates) -> Candidates:
        """What a metric or a loss counts of a ranking: where the grades are of documents, each one's best passage."""
        return self.passages.best(ranking) if self.passages else ranking

    def grades_of(self, rows: np.ndarray) -> np.ndarray:
        """The grade of each candidate in [queries, depth], in `measures`' coding. A passage has its document's."""
        known = self.rows >= 0
        keys = self.query[known].astype(np.int64) << 32 | self.rows[known]
        order = np.argsort(keys)
        keys, grades = keys[order], np.append(self.grades[known][order], UNJUDGED).astype(np.float32)

        is_judged = np.zeros(self.rows.max(initial=0) + 2, bool)  # for any query; its last entry is for all past it
        is_judged[self.rows[known]] = True

        def look_up(chunk: slice) -> np.ndarray:
            labelled = self.passages.lead(rows[chunk]) if self.passages else rows[chunk]
            found = np.where(labelled >= 0, np.float32(UNJUDGED), np.float32(ABSENT))
            query, column = np.nonzero(is_judged[np.minimum(labelled, len(is_judged) - 1)])
            found[query, column] = grades[find(keys, (query + chunk.start) << 32 | labelled[query, column])]
            return found

        return by_chunks(rows.shape, look_up)

    def by_query(self) -> np.ndarray:
        """[queries, any]: all of each query's grades, padded with NaN."""
        packed = Candidates.from_pairs(self.count, self.query, np.zeros(len(self.query), np.int32), self.grades)
        return np.where(packed.valid, packed.scores, np.nan)

    def best(self, measure: Measure) -> np.ndarray:
        return measure.best(self.query, self.grades, self.count)

    def evaluate(self, ranking: Candidates, measure: Measure) -> np.ndarray:
        """Each query's value."""
        grades, best = self.grades_of(self.counted(ranking).rows[:, : measure.cutoff]), self.best(measure)
        return by_chunks(grades.shape, lambda chunk: measure.values(grades[chunk], best[chunk]))
