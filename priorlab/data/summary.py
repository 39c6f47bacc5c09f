"""What was read, for a user to check against what they meant."""

from typing import Any

import polars as pl

from priorlab.core.context import iso
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.field_kinds import field_kinds, why_unused
from priorlab.data.read.layouts import LIST_SEPARATOR


def summarise(collection: Collection) -> list[Table]:
    return [_contents(collection), _splits(collection), _fields(collection), *_log(collection)]


def _contents(collection: Collection) -> Table:
    dated = {
        "documents": collection.corpus.table["date"],
        "queries": collection.queries.table["time"],
        "links": collection.evidence.link_table["time"],
        "interactions": collection.evidence.interaction_table["time"],
    }
    rows = [
        {"part": name, "rows": len(times), "dated": times.count(), **_range(times)} for name, times in dated.items()
    ]
    return Table("Contents", rows)


def _splits(collection: Collection) -> Table:
    rows = []
    for split in collection.splits:
        judged = collection.judged(split)
        grade_counts = judged["grade"].value_counts().sort("grade").head(12)
        rows.append(
            {
                "split": split,
                "queries": judged["query"].n_unique(),
                "judgments": len(judged),
                "not in the corpus": int((collection.corpus.labelled_rows_of(judged["doc"]) < 0).sum()),
                "grades": ", ".join(f"{grade:g}: {count:,}" for grade, count in grade_counts.iter_rows()),
            }
        )
    return Table("Splits", rows)


def _log(collection: Collection) -> list[Table]:
    clicks = collection.clicks
    if not len(clicks):
        return []
    ranks = clicks.group_by("query", "doc").agg(pl.col("position").n_unique())["position"]
    searches = clicks.group_by("query", "position").agg(pl.col("shown").sum()).group_by("query").max()["shown"]
    whole = {
        "results shown": round(clicks["shown"].sum()),
        "clicks": round(clicks["clicked"].sum()),
        "searches": round(searches.sum()),
        "queries": len(searches),
        "documents": clicks["doc"].n_unique(),
        "deepest rank": clicks["position"].max(),
        "results seen at several ranks": int((ranks > 1).sum()),
    }
    by_rank = (
        clicks.group_by(rank="position")
        .agg(pl.col("shown", "clicked").sum().round().cast(pl.Int64))
        .sort("rank")
        .head(10)
    )
    by_rank = by_rank.with_columns((pl.col("clicked") / pl.col("shown")).alias("click rate"))
    return [Table("Click log", [whole]), Table("Clicks by rank", by_rank.to_dicts())]


def _fields(collection: Collection) -> Table:
    corpus, queries = collection.corpus, collection.queries
    rows, kinds = [], field_kinds(corpus)
    if len(corpus):
        has_text = corpus.words > 0
        with_text = corpus.file_order[has_text[corpus.file_order]]
        example = _short(corpus.texts(with_text[:1]))
        rows.append({"of": "documents", "field": "text", "coverage": float(has_text.mean()), "example": example})
    columns = [("documents", name, corpus.field(name)) for name in corpus.field_names]
    columns += [("queries", name, queries.table[name]) for name in ("text", "user")]
    columns += [("queries", name, queries.field(name)) for name in queries.field_names]
    for part, name, cells in columns:
        filled = cells.drop_nulls()
        if len(filled):
            rows.append(
                {
                    "of": part,
                    "field": name,
                    "coverage": len(filled) / len(cells),
                    "example": _short(filled[:1].to_list()),
                    "distinct": filled.n_unique(),
                    "kind": kinds.get(name, "") if part == "documents" else "",
                    "not used, since": why_unused(name, cells) if part == "documents" else "",
                }
            )
    return Table("Fields", rows)


def _range(times: pl.Series) -> dict[str, Any]:
    known = times.drop_nulls().to_numpy()
    return {"from": iso(known.min()), "to": iso(known.max())} if len(known) else {}


def _short(texts: list[str]) -> str:
    return " ".join("".join(texts)[:60].replace(LIST_SEPARATOR, ", ").split())
