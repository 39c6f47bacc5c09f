"""Evaluate run files against judgments, as `trec_eval -c` does."""

from typing import Any

import numpy as np
import polars as pl

from priorlab.core.arrays import in_threads
from priorlab.core.candidates import Candidates
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.corpus import Corpus
from priorlab.data.ids import BREAKS_A_LINE, positions_in, respelled_as, trec_spelling
from priorlab.data.ingest.qrels import read_qrels
from priorlab.data.passages import find_pattern, names_documents, parents_of
from priorlab.data.read.layouts import QRELS
from priorlab.data.read.tables import reader
from priorlab.data.source import Source
from priorlab.data.trec.files import require_overlap
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure

DEFAULT_METRICS = ("nDCG@10", "AP", "RR", "R@100")
_LINES_PER_CHUNK = 250_000


def read_judgments(qrels: Any, source: Source) -> pl.DataFrame:
    """Columns query, doc and grade, of a file or DataFrame that holds one split."""
    judged = read_qrels(reader(qrels, QRELS, source), "test")
    if judged["split"].n_unique() > 1:
        raise PriorlabError("the judgments hold several splits; compare takes one")
    return judged.select("query", "doc", "grade")


def evaluate_lines(
    lines: pl.DataFrame, judged: pl.DataFrame, measures: list[Measure], name: str
) -> dict[str, np.ndarray]:
    """By metric, a value for each judged query, in the order of their ids."""
    if judged["doc"].str.contains(BREAKS_A_LINE).any():
        judged, lines = (frame.with_columns(trec_spelling(frame["doc"])) for frame in (judged, lines))
    query_ids = judged["query"].unique().sort()
    judged = judged.with_columns(
        respelled_as(judged["doc"], lines["doc"], "the judged documents' ids"),
        query=positions_in(query_ids, judged["query"]),
    )
    values = _evaluate(_numbered(lines, query_ids, name), judged, len(query_ids), measures)
    if not any(scores.any() for scores in values.values()):
        notice(f"{name} scores 0 throughout; check that it and the judgments use the same document ids")
    return values


def by_document(lines: pl.DataFrame, judged: pl.Series, name: str, corpus: Corpus | None = None) -> pl.DataFrame:
    """Where the lines are of passages and the judgments of their documents: each document at its best score.

    A passage's document is in its id, or else in a column of the `corpus`.
    """
    ids = lines["doc"]
    if corpus and corpus.passages:
        rows = pl.Series(corpus.rows_of(ids)).replace(-1, None)
        parents = corpus.passages.ids.gather(corpus.passages.numbers).gather(rows)
    else:
        ids, judged = trec_spelling(ids), trec_spelling(judged)
        pattern = find_pattern(ids, [judged])
        if pattern is None:
            return lines
        parents = parents_of(ids, pattern)
    if not names_documents(judged, ids, parents):
        return lines
    notice(f"{name}: the judgments name documents, so each takes the place of its best passage (MaxP)")
    return lines.with_columns(doc=parents.fill_null(ids)).group_by("query", "doc").agg(pl.col("score").max())


def _numbered(lines: pl.DataFrame, query_ids: pl.Series, name: str) -> pl.DataFrame:
    """With each query as its position among the judged ones, or -1."""
    present = lines["query"].unique()
    advice = "If one file names them by their text, give --queries FILE"
    require_overlap(query_ids, present, "the judged queries", f"the queries of {name}", advice)
    positions = positions_in(query_ids, respelled_as(present.cast(pl.String), query_ids, f"the queries of {name}"))
    if unjudged := int((positions < 0).sum()):
        notice(f"{name}: {unjudged:,} queries have no judgments and are ignored")
    if missing := len(query_ids) - int((positions >= 0).sum()):
        notice(f"{name}: {missing:,} judged queries are missing, and score 0")
    codes = present.to_physical().to_numpy()
    by_code = np.zeros(codes.max() + 1, np.int32)
    by_code[codes] = positions
    return lines.with_columns(query=by_code[lines["query"].to_physical().to_numpy()])


def _evaluate(lines: pl.DataFrame, judged: pl.DataFrame, count: int, measures: list[Measure]) -> dict[str, np.ndarray]:
    """A few queries at a time, so that memory holds little beside the lines."""
    values = {measure.name: np.zeros(count) for measure in measures}
    query = lines["query"].to_numpy()
    by_query = np.argsort(query, kind="stable")
    starts = np.searchsorted(query, np.arange(count + 1), sorter=by_query)

    def evaluate_some(part: slice) -> None:
        first, last = part.start, part.stop
        ranked = lines[by_query[starts[first] : starts[last]]]
        known = judged.filter(pl.col("query").is_between(first, last, "left"))
        ranked, known = _with_rows(ranked, known)
        ranking = Candidates.from_pairs(last - first, *_arrays(ranked, first, "score"))
        judgments = Judgments(last - first, *_arrays(known, first, "grade"))
        grades = judgments.grades_of(ranking.rows)
        for measure in measures:
            values[measure.name][first:last] = measure.values(grades, judgments.best(measure))

    in_threads(count, evaluate_some, max(1, _LINES_PER_CHUNK // int(np.diff(starts).max())))
    return values


def _with_rows(lines: pl.DataFrame, judged: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Rows that compare as the ids do, where it matters. Unjudged documents that tie with no judged one share row 0."""
    judged_scores = lines["score"].filter(lines["doc"].is_in(judged["doc"].implode()))
    rivals = lines.with_row_index("line").filter(lines["score"].is_in(judged_scores.implode()))
    rivals = rivals.with_columns(row=pl.col("doc").rank("ordinal").cast(pl.Int32))
    rows = np.zeros(len(lines), np.int32)
    rows[rivals["line"].to_numpy()] = rivals["row"].to_numpy()
    judged = judged.join(rivals, ["query", "doc"], how="left").with_columns(pl.col("row").fill_null(-1))
    return lines.with_columns(row=rows), judged


def _arrays(frame: pl.DataFrame, first: int, column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return frame["query"].to_numpy() - first, frame["row"].to_numpy(), frame[column].to_numpy()
