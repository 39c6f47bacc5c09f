"""Measuring runs and run files on one set of judgments, for `compare`."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.corpus import Corpus
from priorlab.data.ingest.parts import read_queries
from priorlab.data.passages import parents_asked
from priorlab.data.queries import Queries
from priorlab.data.read.layouts import QUERIES
from priorlab.data.read.tables import reader
from priorlab.data.source import Source
from priorlab.data.trec.files import read_tagged_run_file, scores_rise_with_rank
from priorlab.metrics.comparison import Comparison, fitted_caveat
from priorlab.metrics.measures import Measure, fit_for
from priorlab.metrics.run_files import by_document, evaluate_lines, read_judgments
from priorlab.metrics.significance import Correction, Test
from priorlab.runs.systems import LIKELIHOOD, Ranked, is_run, queries_of

Values = dict[str, np.ndarray]  # by metric, one value a query


class Judge:
    """Evaluates each entry on one set of judgments: those given, or else the first run's."""

    def __init__(
        self, judged: pl.DataFrame | None, queries: Queries, measures: list[Measure], split: str, source: Source
    ) -> None:
        self.given, self.measures, self.split, self.source = judged, measures, split, source
        self.queries = queries
        self.first: Ranked | None = None
        self.corpus: Corpus | None = None  # of a run among the systems, if a column of it names passages' documents
        self.caveats: list[str] = []
        self.alone: dict[str, Values] = {}  # of each system that is a run: its pipeline without priors

    @classmethod
    def of(cls, qrels: Any, queries: Any, first: Any, measures: list[Measure], split: str, source: Source) -> "Judge":
        asked = Queries.typed([]) if queries is None else Queries(read_queries(reader(queries, QUERIES, source)))
        judged = None if qrels is None else read_judgments(qrels, source)
        if judged is not None:
            judged = judged.with_columns(asked.ids_for(judged["query"]))
            if is_run(first):
                judged = judged.with_columns(queries_of(first).ids_for(judged["query"]))
        return cls(judged, asked, measures, split, source)

    def comparison(
        self, seeds: dict[str, list[Values]], against: dict[str, str], test: Test, correction: Correction
    ) -> Comparison:
        measures, withheld = fit_for(self.measures, self.judged["grade"].to_numpy())
        for sentence in withheld:
            notice(sentence)
        values, by_seed = {}, {}
        for name, runs in seeds.items():
            values[name] = {m.name: np.mean([run[m.name] for run in runs], 0) for m in measures}
            if len(runs) > 1:
                by_seed[name] = {m.name: [float(run[m.name].mean()) for run in runs] for m in measures}
        caveats = list(dict.fromkeys(self.caveats))
        comparison = Comparison(self.query_ids, values, test, correction, self.users, by_seed, caveats, against=against)
        return replace(comparison, shown_as={LIKELIHOOD: self.first.ranker} if self.first else {})

    @property
    def judged(self) -> pl.DataFrame:
        if self.given is not None:
            return self.given
        if self.first is None:
            raise PriorlabError("a run file needs judgments: give --qrels FILE, or put a run's folder first")
        return self.first.judged

    @property
    def query_ids(self) -> list[str]:
        return self.judged["query"].unique().sort().to_list()

    @property
    def users(self) -> np.ndarray | None:
        return self.first.users if self.first and self.given is None else None

    def of_likelihood(self, run: Any) -> Values:
        self.first = Ranked.of(run, self.split, self.given)
        if self.given is None and self.first.evaluator.qrels is None:
            self.measures, _ = self.first.evaluator.measures([measure.name for measure in self.measures])
        return evaluate_lines(self.first.likelihood, self.judged, self.measures, LIKELIHOOD)

    def of_seeds(self, entries: list[Any], name: str) -> list[Values]:
        """Seeds share their queries, and so their caveats. Those of the seed that has the most are kept."""
        measured = [self._of_run(entry, name) if is_run(entry) else self._of_run_file(entry, name) for entry in entries]
        whose = name if len(entries) == 1 else f"{name}, for one seed"
        self.caveats += [f"{whose}: {caveat}" for caveat in max((caveats for _, caveats in measured), key=len)]
        return [values for values, _ in measured]

    def _of_run(self, entry: Any, name: str) -> tuple[Values, list[str]]:
        judged = self.judged
        ranked = self.first if self.first and self.first.entry is entry else Ranked.of(entry, self.split, self.given)
        if self.given is None and not _same_queries(ranked, judged):
            raise PriorlabError(f"{ranked.folder} has other {self.split} queries or judgments than the first run")
        if name not in self.alone:
            self.alone[name] = evaluate_lines(ranked.likelihood, judged, self.measures, name)
        return evaluate_lines(ranked.posterior, judged, self.measures, name), ranked.caveats

    def _of_run_file(self, run_file: Any, name: str) -> tuple[Values, list[str]]:
        judged = self.judged
        lines, tagged = read_tagged_run_file(run_file, self.source)
        if len(self.queries):
            lines = lines.with_columns(self.queries.ids_for(lines["query"]))
        if parents_asked(self.source) != "none":
            lines = by_document(lines, judged["doc"], name, self.corpus)
        values, caveats = evaluate_lines(lines, judged, self.measures, name), []
        if scores_rise_with_rank(run_file, self.source):
            caveats.append("its scores rise with its rank column; as in trec_eval, the highest is first.")
        if fitted := tagged.intersection(self.query_ids):
            caveats.append(fitted_caveat(len(fitted), len(self.query_ids)))
        return values, caveats


def _same_queries(ranked: Ranked, judged: pl.DataFrame) -> bool:
    """Judgments must be the same too. Other gains are estimates, and the first run's measure every system."""
    if ranked.evaluator.qrels is None:
        return set(ranked.judged["query"]) == set(judged["query"])
    return ranked.judged.equals(judged)
