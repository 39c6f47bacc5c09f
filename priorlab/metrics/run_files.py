"""Evaluate run files against judgments, as `trec_eval -c` does."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.candidates import Candidates
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.corpus import positions_in
from priorlab.data.layouts import QRELS
from priorlab.data.source import Source
from priorlab.data.tables import reader
from priorlab.data.trec import read_qrels, read_run_file, require_overlap
from priorlab.metrics.comparison import Comparison
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import Correction, Test

DEFAULT_METRICS = ("nDCG@10", "AP", "RR", "R@100")
_LINES_PER_CHUNK = 250_000


def compare(
    qrels: Any,
    runs: Sequence[str | Path] | Mapping[str, Any],
    metrics: Sequence[str] = DEFAULT_METRICS,
    *,
    test: Test = "t",
    correction: Correction = "holm",
    **settings: Any,
) -> Comparison:
    """Each run against the first. Judgments and runs are files or DataFrames.

    `settings` may be `columns` and `reading`, as in a config.
    """
    measures = [Measure.parse(name) for name in metrics]
    named = runs if isinstance(runs, Mapping) else {str(run): run for run in runs}
    if not named or not measures:
        raise PriorlabError("compare needs at least one run and one metric")
    source = Source.parse(settings)
    judged = read_qrels(reader(qrels, QRELS, source), "test")
    if judged["split"].n_unique() > 1:
        raise PriorlabError("the judgments hold several splits; compare takes one")
    query_ids = judged["query"].unique().sort()
    judged = judged.with_columns(query=positions_in(query_ids, judged["query"]))
    values = {
        name: _evaluate(_numbered(read_run_file(run, source), query_ids, name), judged, len(query_ids), measures)
        for name, run in named.items()
    }
    for name, own in values.items():
        if not any(scores.any() for scores in own.values()):
            notice(f"{name} scores 0 throughout; check that it and the judgments use the same document ids")
    return Comparison(query_ids.to_list(), values, test, correction)


def _numbered(run: pl.DataFrame, query_ids: pl.Series, name: str) -> pl.DataFrame:
    """The run with each query as its position among the judged ones, or -1."""
    present = run["query"].unique()
    require_overlap(query_ids, present, "the judged queries", f"the queries of {name}")
    positions = positions_in(query_ids, present)
    if unjudged := int((positions < 0).sum()):
        notice(f"{name}: {unjudged:,} queries have no judgments and are ignored")
    if missing := len(query_ids) - int((positions >= 0).sum()):
        notice(f"{name}: {missing:,} judged queries are missing, and score 0")
    codes = present.to_physical().to_numpy()
    by_code = np.zeros(codes.max() + 1, np.int32)
    by_code[codes] = positions
    return run.with_columns(query=by_code[run["query"].to_physical().to_numpy()])


def _evaluate(run: pl.DataFrame, judged: pl.DataFrame, count: int, measures: list[Measure]) -> dict[str, np.ndarray]:
    """A few queries at a time, so that memory holds little beside the run."""
    values = {measure.name: np.zeros(count) for measure in measures}
    query = run["query"].to_numpy()
    by_query = np.argsort(query, kind="stable")
    starts = np.searchsorted(query, np.arange(count + 1), sorter=by_query)
    step = max(1, _LINES_PER_CHUNK // int(np.diff(starts).max()))
    for first in range(0, count, step):
        last = min(first + step, count)
        lines = run[by_query[starts[first] : starts[last]]]
        # Ties are broken within a query, so a document's place among that query's ids serves as its row.
        lines = lines.with_columns(row=pl.col("doc").rank("ordinal").over("query").cast(pl.Int32))
        known = judged.filter(pl.col("query").is_between(first, last, "left"))
        met = lines.filter(pl.col("doc").is_in(known["doc"].implode()))  # far cheaper than joining them all
        known = known.join(met, ["query", "doc"], how="left").with_columns(pl.col("row").fill_null(-1))
        ranking = Candidates.from_pairs(last - first, *_arrays(lines, first, "score"))
        judgments = Judgments(last - first, *_arrays(known, first, "grade"))
        for measure in measures:
            values[measure.name][first:last] = judgments.evaluate(ranking, measure)
    return values


def _arrays(frame: pl.DataFrame, first: int, column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return frame["query"].to_numpy() - first, frame["row"].to_numpy(), frame[column].to_numpy()
