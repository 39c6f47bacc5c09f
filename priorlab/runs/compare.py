"""Run files and runs in one table, each against the first. Runs that differ only in their seed are one system."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import polars as pl

from priorlab.core.component import suggestion
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.ingest.parts import read_queries
from priorlab.data.keywords import ReadKeywords
from priorlab.data.queries import Queries
from priorlab.data.read.layouts import QUERIES
from priorlab.data.read.tables import reader
from priorlab.data.source import Source
from priorlab.data.trec.files import read_tagged_run_file, scores_rise_with_rank
from priorlab.metrics.comparison import Comparison, fitted_caveat
from priorlab.metrics.measures import Measure, fit_for
from priorlab.metrics.run_files import DEFAULT_METRICS, evaluate_lines, read_judgments
from priorlab.metrics.significance import Correction, Test
from priorlab.runs.systems import LIKELIHOOD, Ranked, has_repeats, is_run, name_rankers, name_systems, queries_of

Values = dict[str, np.ndarray]  # by metric, one value a query


def compare(
    qrels: Any = None,
    runs: Sequence[Any] | Mapping[str, Any] = (),
    metrics: Sequence[str] = DEFAULT_METRICS,
    *,
    test: Test = "t",
    correction: Correction = "holm",
    split: str = "test",
    baseline: str | None = None,
    queries: Any = None,
    **settings: Unpack[ReadKeywords],
) -> Comparison:
    """Evaluate systems on the same queries, and test each against the first.

    Args:
        qrels: A file or a DataFrame; by default, the runs' own judgments.
        runs: Runs, their folders, run files or DataFrames. A mapping names each system, and a list in it holds
            that system's seeds. If the first is a run, its likelihood alone comes before it, and each run is
            tested against its own likelihood.
        metrics: Such as `nDCG@10` and `AP(rel=2)`.
        test: The paired test.
        correction: For the number of systems.
        split: On which runs are evaluated.
        baseline: The system to test against, in place of the first. A run on another likelihood keeps its own.
        queries: A file or a DataFrame of ids and texts, which joins files that name queries by one or the other.
        **settings: `columns` and `reading`, as in a config.
    """
    if not len(runs) and isinstance(qrels, list | tuple | Mapping):
        qrels, runs = None, qrels
    metrics = [metrics] if isinstance(metrics, str) else metrics
    measures = [Measure.parse(name) for name in metrics]
    systems = name_systems(runs)
    if not systems or not measures:
        raise PriorlabError("compare needs at least one run and one metric")
    first = next(iter(systems.values()))[0]
    names = [LIKELIHOOD, *systems] if is_run(first) else list(systems)
    if baseline is not None and baseline not in names:
        raise PriorlabError(f"no system is named '{baseline}'{suggestion(baseline, names)}")
    judge = _Judge.of(qrels, queries, first, measures, split, Source.parse(dict(settings)))

    seeds = {LIKELIHOOD: [judge.of_likelihood(first)]} if is_run(first) else {}
    for name, entries in systems.items():
        if name in seeds:
            raise PriorlabError(f"'{LIKELIHOOD}' is the first run's ranker alone; give that system another name")
        if has_repeats(entries):
            raise PriorlabError(f"one seed of '{name}' is given twice")
        seeds[name] = judge.of_seeds(entries, name)
    seeds, against = _with_baselines(seeds, systems, judge.alone, baseline or names[0])
    return judge.comparison(seeds, against, test, correction)


def _with_baselines(
    seeds: dict[str, list[Values]], systems: Mapping[str, list[Any]], alone: Mapping[str, Values], baseline: str
) -> tuple[dict[str, list[Values]], dict[str, str]]:
    """The systems with the baseline first; and each one's baseline, if they do not all share it.

    A run on another likelihood than the baseline's is tested against its own, or its priors would get that one's gain.
    """
    seeds = {baseline: seeds[baseline]} | seeds
    runs = {name: entries[0] for name, entries in systems.items() if name in alone}
    if LIKELIHOOD in seeds and LIKELIHOOD not in systems:
        first = next(iter(systems))
        alone, runs = {LIKELIHOOD: alone[first], **alone}, {LIKELIHOOD: runs[first], **runs}
    if baseline not in alone:  # a run file, against which every system is wanted
        return seeds, {}

    heads, against = [baseline], {}
    for name in [name for name in alone if name != baseline]:
        head = next((head for head in heads if _are_equal(alone[head], alone[name])), None)
        if head is None and name == LIKELIHOOD:
            heads.append(name)
            continue
        if head is None:
            head = f"{LIKELIHOOD} of {name}"
            seeds[head], alone, runs[head] = [alone[name]], {**alone, head: alone[name]}, runs[name]
            heads.append(head)
        against[name] = head
    if len(heads) == 1:
        return seeds, {}
    renamed = name_rankers({head: runs[head] for head in heads if head not in systems})
    seeds = {renamed.get(name, name): values for name, values in seeds.items()}
    return seeds, {renamed.get(name, name): renamed.get(head, head) for name, head in against.items()}


def _are_equal(one: Values, other: Values) -> bool:
    return all(np.array_equal(values, other[metric]) for metric, values in one.items())


class _Judge:
    """Evaluates each entry on one set of judgments: those given, or else the first run's."""

    def __init__(
        self, judged: pl.DataFrame | None, queries: Queries, measures: list[Measure], split: str, source: Source
    ) -> None:
        self.given, self.measures, self.split, self.source = judged, measures, split, source
        self.queries = queries
        self.first: Ranked | None = None
        self.caveats: list[str] = []
        self.alone: dict[str, Values] = {}  # of each system that is a run: its pipeline without priors

    @classmethod
    def of(cls, qrels: Any, queries: Any, first: Any, measures: list[Measure], split: str, source: Source) -> "_Judge":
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
        return Comparison(self.query_ids, values, test, correction, self.users, by_seed, caveats, against=against)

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
        if self.given is None and self.first.yardstick.qrels is None:
            self.measures, _ = self.first.yardstick.measures([measure.name for measure in self.measures])
        return evaluate_lines(self.first.likelihood, self.judged, self.measures, LIKELIHOOD)

    def of_seeds(self, entries: list[Any], name: str) -> list[Values]:
        """Seeds share their queries, and so their caveats. Those of the seed that has the most are kept."""
        measured = [self._of_run(own, name) if is_run(own) else self._of_run_file(own, name) for own in entries]
        whose = name if len(entries) == 1 else f"{name}, for one seed"
        self.caveats += [f"{whose}: {caveat}" for caveat in max((own for _, own in measured), key=len)]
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
        values, caveats = evaluate_lines(lines, judged, self.measures, name), []
        if scores_rise_with_rank(run_file, self.source):
            caveats.append("its scores rise with its rank column; as in trec_eval, the highest is first.")
        if fitted := tagged.intersection(self.query_ids):
            caveats.append(fitted_caveat(len(fitted), len(self.query_ids)))
        return values, caveats


def _same_queries(ranked: Ranked, judged: pl.DataFrame) -> bool:
    """Judgments must be the same too. Other gains are estimates, and the first run's measure every system."""
    if ranked.yardstick.qrels is None:
        return set(ranked.judged["query"]) == set(judged["query"])
    return ranked.judged.equals(judged)
