"""Run files, read and written, and judgments in TREC's form."""

import gzip
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.arrays import one_ahead, query_chunks
from priorlab.core.candidates import Candidates
from priorlab.core.errors import PriorlabError, some
from priorlab.data.ids import BREAKS_A_LINE, respelled_as, trec_spelling
from priorlab.data.passages import are_related
from priorlab.data.read import tables
from priorlab.data.read.checks import numbers, require_cells, require_unique
from priorlab.data.read.formats import TREC_RUN
from priorlab.data.read.layouts import DISTANCES, RUN, plain_name
from priorlab.data.read.tables import TableReader
from priorlab.data.read.text_files import LINE
from priorlab.data.source import Source
from priorlab.storage.atomic import atomic_file

RESULT_COLUMNS = ["qid", "docno", "score"]  # of a run as a PyTerrier frame
FITTED_TAG = "posterior-fitted"  # of the lines of a query that fitted the model


def read_run_file(run: Any, source: Source | None = None, with_ranks: bool = False) -> pl.DataFrame:
    """Columns query, doc and score, in which higher is better: ranks and distances are negated.

    `with_ranks` adds the column rank, which is null where the file has none.
    """
    return read_tagged_run_file(run, source or Source(), with_ranks)[0]


def read_tagged_run_file(run: Any, source: Source, with_ranks: bool = False) -> tuple[pl.DataFrame, set[str]]:
    """Also the queries whose lines priorlab has tagged, since they fitted the model that ranked them."""
    reader = tables.reader(run, RUN, source)
    batches = []
    fitted: set[str] = set()
    ordering = None
    for batch in one_ahead(_batches(reader)):
        ordering = ordering or _ordering(reader, batch)
        role, is_negated = ordering
        require_cells(batch, reader.origin, "query", "doc", role)
        score = numbers(batch, role, reader.origin).alias("score")
        if is_negated:
            score = -score
        if reader.format is TREC_RUN and (batch["tag"].str.len_bytes() == len(FITTED_TAG)).any():
            fitted.update(batch["query"].filter(batch["tag"] == FITTED_TAG).unique())
        columns = [batch[LINE].cast(pl.UInt32), batch["query"].cast(pl.Categorical), batch["doc"], score]
        if with_ranks:
            columns.append(batch["rank"].cast(pl.Float32, strict=False))
        batches.append(pl.DataFrame(columns))
    frame = reader.join([batch for batch in batches if len(batch)])
    complaint = "document '{doc}' is already listed for query '{query}' on line {first}"
    require_unique(frame, reader.origin, ["query", "doc"], complaint)
    return frame.drop(LINE), fitted


def is_negated(run: Any, source: Source) -> bool:
    """Whether its columns say that lower is better, so that `read_run_file` negates them."""
    reader = tables.reader(run, RUN, source)
    first = next(_batches(reader), None)
    return first is not None and _ordering(reader, first)[1]


def is_keyed_by_text(run: Any, source: Source) -> bool:
    """Whether its queries' column is named as one of texts is, and holds more than numbered ids."""
    reader = tables.reader(run, RUN, source)
    first = next(_batches(reader), None)
    is_named_so = reader.roles_found.get("query") in (["query"], ["query_text"])
    return first is not None and is_named_so and not first["query"].str.contains(r"^\p{L}?[-_]?\d+$").all()


def scores_rise_with_rank(run: Any, source: Source) -> bool:
    """Whether its first lines say so: what it calls a score is then a rank or a distance."""
    reader = tables.reader(run, RUN, source)
    first = next(_batches(reader), None)
    if first is None or _ordering(reader, first)[1]:
        return False
    lines = first.select("query", pl.col("rank", "score").cast(pl.Float64, strict=False)).drop_nulls()
    steps = lines.sort("query", "rank").select(pl.col("rank", "score").diff().over("query")).filter(pl.col("rank") > 0)
    return int((steps["score"] > 0).sum()) > 9 * int((steps["score"] < 0).sum())


def _batches(reader: TableReader) -> Iterator[pl.DataFrame]:
    if reader.file and reader.format is TREC_RUN:  # its cells need no tidying
        return (batch for batch in TREC_RUN.read(reader.file) if len(batch))
    return reader.batches()


def _ordering(reader: TableReader, batch: pl.DataFrame) -> tuple[str, bool]:
    """The role that orders the lines, and whether lower is better in it."""
    named = reader.layout.named
    if reader.format is TREC_RUN:
        return "score", False
    if "score" in named:
        name = plain_name(named["score"][0])
        return "score", name in (*DISTANCES, "rank", "position") or name.endswith("distance")
    if "distance" in named:
        return "distance", True
    role = next((role for role in ("score", "distance", "rank") if batch[role].count()), "score")
    return role, role != "score"


def ranking_frame(
    query_ids: pl.Series, doc_ids: pl.Series, ranking: Candidates, chunk: slice = slice(None)
) -> pl.DataFrame:
    """Columns query, doc, rank and score."""
    rows = ranking.rows[chunk]
    query, column = np.nonzero(rows >= 0)
    return pl.DataFrame(
        {
            "query": query_ids[chunk].gather(query),
            "doc": doc_ids.gather(rows[query, column]),
            "rank": column + 1,
            "score": ranking.scores[chunk][query, column],
        }
    )


def write_run_file(
    path: Path, query_ids: pl.Series, doc_ids: pl.Series, ranking: Candidates, tag: str, fitted: Collection[str] = ()
) -> None:
    query_ids, doc_ids = (trec_spelling(ids.cast(pl.String)) for ids in (query_ids, doc_ids))
    frames = (ranking_frame(query_ids, doc_ids, ranking, chunk) for chunk in query_chunks(ranking.rows.shape))
    _write_lines(path, frames, tag, fitted)


def write_frames(path: Path, frames: Iterable[pl.DataFrame], tag: str, fitted: Collection[str] = ()) -> None:
    spelled = (f.with_columns(trec_spelling(f[name].cast(pl.String)) for name in ("query", "doc")) for f in frames)
    _write_lines(path, spelled, tag, fitted)


def _write_lines(path: Path, frames: Iterator[pl.DataFrame], tag: str, fitted: Collection[str]) -> None:
    """Scores are written with every digit, so that reading them back gives the same order.

    The `fitted` queries get `FITTED_TAG`, by which `compare` knows them.
    """
    is_fitted = pl.col("query").is_in(trec_spelling(pl.Series(list(fitted), dtype=pl.String)).implode())
    tags = pl.when(is_fitted).then(pl.lit(FITTED_TAG)).otherwise(pl.lit(tag)).alias("tag")
    opener = gzip.open if path.suffix == ".gz" else open
    with atomic_file(path) as draft, opener(draft, "wb") as file:
        for frame in one_ahead(frames):
            lines = frame.select("query", pl.lit("Q0").alias("Q0"), "doc", "rank", "score", tags)
            written = io.BytesIO()
            lines.write_csv(written, separator=" ", include_header=False, quote_style="never")
            file.write(written.getbuffer())


def write_qrels(path: Path, qrels: pl.DataFrame) -> None:
    grades = qrels["grade"]
    if (grades == grades.round()).all():  # as trec_eval needs them
        grades = grades.cast(pl.Int64)
    lines = qrels.select("query", pl.lit(0), trec_spelling(qrels["doc"]), grades)
    path.write_text(lines.write_csv(separator=" ", include_header=False, quote_style="never"), encoding="utf-8")


def require_trec_ids(ids: pl.Series, kind: str) -> None:
    if len(spaced := ids.filter(ids.str.contains(BREAKS_A_LINE))):
        raise PriorlabError(
            f"a TREC run file cannot hold {kind} ids with white space, such as {some(spaced)}; "
            "replace it in every file, with _ for example"
        )


def require_shared_documents(ours: pl.Series, theirs: pl.Series, our_name: str, their_name: str) -> None:
    """The ids of one side may be those of passages, and the other's those of their documents."""
    if not theirs.is_in(ours.implode()).any() and not are_related(ours, theirs):
        require_overlap(ours, theirs, our_name, their_name)


def require_overlap(
    ours: Sequence[str] | pl.Series, theirs: pl.Series, our_name: str, their_name: str, advice: str = ""
) -> None:
    ours, theirs = pl.Series(ours, dtype=pl.String), theirs.cast(pl.String)
    if theirs.is_in(ours.implode()).any() or theirs.is_in(trec_spelling(ours).implode()).any():
        return
    if respelled_as(theirs.unique(), ours, their_name).is_in(ours.implode()).any():
        return
    examples = " against ".join(some(ids.unique(maintain_order=True)) for ids in (ours, theirs))
    message = f"{our_name} and {their_name} have no id in common: {examples}"
    raise PriorlabError(f"{message}. {advice}" if advice else message)
