"""How the rankings of some queries are measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from priorlab.core.candidates import Candidates
from priorlab.core.errors import PriorlabError
from priorlab.core.table import Table
from priorlab.data.corpus import Corpus
from priorlab.data.queries import Queries
from priorlab.metrics.comparison import Comparison
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure, fit_for
from priorlab.metrics.significance import Correction, Test


@dataclass(frozen=True)
class Evaluator:
    """A gain for each labelled document, and the measures that add gains up."""

    queries: Queries
    judgments: Judgments  # the gains
    qrels: pl.DataFrame | None = None  # columns query, doc and grade, if the gains are judgments
    unit: str = "grade"  # what a gain is called
    prefix: str = ""  # of each metric's name
    caveats: list[str] = field(default_factory=list)

    def measures(self, metrics: Sequence[str]) -> tuple[list[Measure], list[str]]:
        """Those by which it answers a request for these metrics, and a sentence on any that it withholds."""
        measures, withheld = fit_for([Measure.parse(name) for name in metrics], self.judgments.grades)
        return [replace(measure, name=self.prefix + measure.name) for measure in measures], withheld

    def compare(
        self,
        rankings: Mapping[str, Candidates],
        metrics: Sequence[str],
        test: Test = "t",
        correction: Correction = "holm",
        users: np.ndarray | None = None,
    ) -> Comparison:
        """Each system against the first."""
        measures, withheld = self.measures(metrics)
        values = {
            system: {measure.name: self.judgments.evaluate(ranking, measure) for measure in measures}
            for system, ranking in rankings.items()
        }
        ids = self.queries.ids.to_list()
        return Comparison(ids, values, test, correction, users, caveats=list(self.caveats), notes=withheld)

    def tables(self, title: str, comparison: Comparison, rankings: Mapping[str, Candidates]) -> list[Table]:
        """What `evaluate` shows first."""
        return [comparison.table(title)]

    def as_listed(self, ranking: Candidates, corpus: Corpus) -> tuple[pl.Series, Candidates]:
        """The ids and the ranking for a run file that any other tool measures as this does."""
        passages = self.judgments.passages
        return (passages.ids, passages.as_documents(ranking)) if passages else (corpus.ids, ranking)

    def as_qrels(self, corpus: Corpus) -> pl.DataFrame:
        """Columns query, doc and grade."""
        if self.qrels is not None:
            return self.qrels
        gains, known = self.judgments, self.judgments.rows >= 0
        query, doc = self.queries.ids.gather(gains.query[known]), corpus.ids.gather(gains.rows[known])
        if gains.passages:
            doc = gains.passages.ids.gather(gains.passages.numbers[gains.rows[known]])
        return pl.DataFrame({"query": query, "doc": doc, "grade": gains.grades[known]})

    def relevant(self, corpus: Corpus) -> pl.DataFrame:
        """The same columns, for the documents that are known to be good."""
        return self.as_qrels(corpus).filter(pl.col("grade") > 0)


class WithheldError(PriorlabError):
    """The labels cannot say how good a ranking is."""
