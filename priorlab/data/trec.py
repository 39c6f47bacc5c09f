"""Judgments and run files."""

import gzip
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.arrays import query_chunks
from priorlab.core.candidates import Candidates
from priorlab.core.errors import PriorlabError, some
from priorlab.data import tables
from priorlab.data.checks import numbers, refuse, require_cells, require_unique
from priorlab.data.layouts import RUN
from priorlab.data.lines import LINE, MAX_LINE, open_text, suffix, too_long
from priorlab.data.source import Source
from priorlab.data.tables import TableReader
from priorlab.storage.atomic import atomic_file

_TABLE_SUFFIXES = (".csv", ".parquet", ".jsonl")
FITTED_TAG = "posterior-fitted"  # of the lines of a query that fitted the model
_BLOCK = 2**22  # characters
_SPLIT_NAME = r"^\w[\w.\- ]{0,80}$"  # it names a folder


def read_qrels(reader: TableReader, split: str) -> pl.DataFrame:
    """Columns split, query, query_text, doc and grade. A `split` column in the table wins over `split`."""
    frame, origin = reader.read(), reader.origin
    if frame["query"].null_count() == len(frame):
        frame = frame.with_columns(query="query_text")
    else:
        frame = frame.with_columns(query_text=pl.col("query_text").fill_null(""))
    if frame["split"].null_count() == len(frame):
        frame = frame.with_columns(split=pl.lit(split))
    require_cells(frame, origin, "query", "doc", "grade", "split")
    refuse(frame, ~pl.col("split").str.contains(_SPLIT_NAME), origin, "'{split}' cannot name a split")
    grades = numbers(frame, "grade", origin)
    refuse(frame, grades != grades.round(), origin, "the grade '{grade}' is not a whole number")
    refuse(frame, grades.abs() > 1e6, origin, "the grade '{grade}' is past the limit of a million")
    frame = frame.with_columns(grade=grades, split=pl.col("split").str.to_lowercase())
    frame = frame.unique(["split", "query", "doc", "grade"], keep="first", maintain_order=True)
    complaint = "query '{query}' and document '{doc}' have another grade on line {first}"
    require_unique(frame, origin, ["split", "query", "doc"], complaint)
    return frame.drop(LINE)


def read_run_file(run: Any, source: Source | None = None) -> pl.DataFrame:
    """Columns query, doc and score, from a TREC run file or from a table with such columns."""
    reader = tables.reader(run, RUN, source or Source())
    batches = []
    for batch in _batches(reader):
        require_cells(batch, reader.origin, "query", "doc", "score")
        score = numbers(batch, "score", reader.origin)
        batches.append(batch.select(pl.col(LINE).cast(pl.UInt32), pl.col("query").cast(pl.Categorical), "doc", score))
    frame = reader.join([batch for batch in batches if len(batch)])
    complaint = "document '{doc}' is already listed for query '{query}' on line {first}"
    require_unique(frame, reader.origin, ["query", "doc"], complaint)
    return frame.drop(LINE)


def scores_rise_with_rank(run: Any, source: Source) -> bool:
    """Whether its first lines say so: the file is then of ranks or distances, and lower is better."""
    first = next(_batches(tables.reader(run, RUN, source), with_ranks=True), None)
    if first is None:
        return False
    lines = first.select("query", pl.col("rank", "score").cast(pl.Float64, strict=False)).drop_nulls()
    steps = lines.sort("query", "rank").select(pl.col("rank", "score").diff().over("query")).filter(pl.col("rank") > 0)
    return int((steps["score"] > 0).sum()) > 9 * int((steps["score"] < 0).sum())


def fitted_queries_in(run: Any, source: Source) -> set[str]:
    """Those whose lines priorlab has tagged, since they fitted the model that ranked them."""
    reader = tables.reader(run, RUN, source)
    encoding = reader.reading.encoding_of("run")
    if not _is_trec_file(reader, encoding):
        return set()
    found = set()
    with open_text(Path(run), encoding) as file:
        while block := file.read(_BLOCK) + file.readline(MAX_LINE):
            if FITTED_TAG in block:
                found |= {line.split()[0] for line in block.splitlines() if line.rstrip().endswith(FITTED_TAG)}
    return found


def _batches(reader: TableReader, with_ranks: bool = False) -> Iterator[pl.DataFrame]:
    encoding = reader.reading.encoding_of("run")
    if not _is_trec_file(reader, encoding):
        return reader.batches()
    return _trec_batches(Path(reader.table), encoding, with_ranks)


def _is_trec_file(reader: TableReader, encoding: str) -> bool:
    """Any file is, unless its suffix or a tab-separated header says that it is a table."""
    if not isinstance(reader.table, str | Path) or suffix(Path(reader.table)) in _TABLE_SUFFIXES:
        return False
    with open_text(Path(reader.table), encoding) as file:
        return not reader.layout.is_header(file.readline(MAX_LINE).split("\t"))


def _trec_batches(path: Path, encoding: str, with_ranks: bool) -> Iterator[pl.DataFrame]:
    start = 1
    with open_text(path, encoding, newline=None) as file:
        while block := file.read(_BLOCK):
            ending = file.readline(MAX_LINE)
            if len(ending) == MAX_LINE:
                raise too_long(path, start + block.count("\n"))
            text = (block + ending).replace("\t", " ").removesuffix("\n")
            lines = pl.Series("cells", [text]).str.split("\n").explode().to_frame().with_row_index(LINE, start)
            start += len(lines)
            cells = pl.col("cells")
            split = lines.with_columns(cells.str.split(" "))
            if (split["cells"].list.len() != 6).any() or split["cells"].list.contains("").any():
                split = split.with_columns(cells.list.filter(pl.element() != "")).filter(cells.list.len() > 0)
                complaint = "expected 6 columns (query Q0 document rank score tag), found {found}"
                refuse(split.with_columns(found=cells.list.len()), pl.col("found") != 6, str(path), complaint)
            places = {"query": 0, "doc": 2, "score": 4, "rank": 3} if with_ranks else {"query": 0, "doc": 2, "score": 4}
            yield split.select(LINE, **{name: cells.list.get(place) for name, place in places.items()})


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
    frames = (ranking_frame(query_ids, doc_ids, ranking, chunk) for chunk in query_chunks(ranking.rows.shape))
    write_frames(path, frames, tag, fitted)


def write_frames(path: Path, frames: Iterable[pl.DataFrame], tag: str, fitted: Collection[str] = ()) -> None:
    """Scores are written with every digit, so that reading them back gives the same order.

    The `fitted` queries get `FITTED_TAG`, by which `compare` knows them.
    """
    is_fitted = pl.col("query").is_in(pl.Series(list(fitted), dtype=pl.String).implode())
    tags = pl.when(is_fitted).then(pl.lit(FITTED_TAG)).otherwise(pl.lit(tag)).alias("tag")
    opener = gzip.open if path.suffix == ".gz" else open
    with atomic_file(path) as draft, opener(draft, "wb") as file:
        for frame in frames:
            require_trec_ids(frame["query"], "query")
            require_trec_ids(frame["doc"], "document")
            lines = frame.select("query", pl.lit("Q0").alias("Q0"), "doc", "rank", "score", tags)
            file.write(lines.write_csv(separator=" ", include_header=False, quote_style="never").encode())


def write_qrels(path: Path, qrels: pl.DataFrame) -> None:
    """Only a judged document outside the corpus can have white space in its id, and it is never retrieved."""
    lines = qrels.select(
        "query", pl.lit(0), pl.col("doc").str.replace_all(r"\s", "%20"), pl.col("grade").cast(pl.Int64)
    )
    path.write_text(lines.write_csv(separator=" ", include_header=False, quote_style="never"), encoding="utf-8")


def require_trec_ids(ids: pl.Series, kind: str) -> None:
    if len(spaced := ids.filter(ids.str.contains(r"[\s\x00\x1c-\x1f]"))):
        raise PriorlabError(
            f"a TREC run file cannot hold {kind} ids with white space, such as {some(spaced)}; "
            "replace it in every file, with _ for example"
        )


def require_overlap(ours: Sequence[str] | pl.Series, theirs: pl.Series, our_name: str, their_name: str) -> None:
    ours, theirs = pl.Series(ours, dtype=pl.String), theirs.cast(pl.String)
    if not theirs.is_in(ours.implode()).any():
        raise PriorlabError(
            f"{our_name} and {their_name} have no id in common: "
            f"{some(ours.unique(maintain_order=True))} against {some(theirs.unique(maintain_order=True))}"
        )
