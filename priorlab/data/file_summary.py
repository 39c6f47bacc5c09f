"""What each file was taken for, and what a run file holds."""

from pathlib import Path

import polars as pl

from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.read import layouts
from priorlab.data.read.tables import reader
from priorlab.data.source import Source
from priorlab.data.trec.files import is_negated, read_run_file, scores_rise_with_rank


def formats_table(files: list[tuple[str, Path]], source: Source) -> Table:
    rows = []
    for kind, path in files:
        taken = reader(path, getattr(layouts, kind.upper()), source).format
        rows.append({"part": kind, "file": path.name, "read as": taken.name if taken else ""})
    return Table("Files", rows)


def run_file_table(path: Path, source: Source, collection: Collection | None) -> Table:
    lines = read_run_file(path, source)
    asked, documents = lines["query"].unique().cast(pl.String), lines["doc"].unique()
    row = {"lines": len(lines), "queries": len(asked), "documents": len(documents)}
    better = "lower" if is_negated(path, source) or scores_rise_with_rank(path, source) else "higher"
    if collection and len(collection.corpus):
        row["documents not in the corpus"] = int((collection.corpus.rows_of(documents) < 0).sum())
    if collection and len(collection.qrels):
        judged = collection.qrels["query"].unique()
        row["judged queries that it lacks"] = int((~judged.is_in(collection.queries.ids_for(asked).implode())).sum())
    return Table("Run file", [row | {"better is": better}])
