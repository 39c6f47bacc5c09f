"""What was read, for a user to check against what they meant."""

from typing import Any

import polars as pl

from priorlab.core.context import iso
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.records import LIST_SEPARATOR


def summarise(collection: Collection) -> list[Table]:
    corpus, evidence = collection.corpus, collection.evidence
    dated = {
        "documents": corpus.table["date"],
        "queries": collection.queries.table["time"],
        "links": evidence.link_table["time"],
        "interactions": evidence.interaction_table["time"],
    }
    counts = [
        {"part": name, "rows": len(times), "dated": times.count(), **_range(times)} for name, times in dated.items()
    ]
    splits = []
    for split in collection.splits:
        judged = collection.judged(split)
        grades = ", ".join(
            f"{grade:g}: {count:,}"
            for grade, count in judged["grade"].value_counts().sort("grade").head(12).iter_rows()
        )
        lacking = int((corpus.rows_of(judged["doc"]) < 0).sum())
        splits.append(
            {
                "split": split,
                "queries": judged["query"].n_unique(),
                "judgments": len(judged),
                "not in the corpus": lacking,
                "grades": grades,
            }
        )
    fields = []
    if len(corpus):
        first = corpus.texts(corpus.file_order[corpus.words[corpus.file_order] > 0][:1])
        fields.append(
            {"of": "documents", "field": "text", "coverage": float((corpus.words > 0).mean()), "example": _short(first)}
        )
    columns = [("documents", name, corpus.field(name)) for name in corpus.field_names]
    columns += [("queries", name, collection.queries.table[name]) for name in ("text", "user")]
    columns += [("queries", name, collection.queries.field(name)) for name in collection.queries.field_names]
    for part, name, cells in columns:
        if len(filled := cells.drop_nulls()):
            described = {
                "coverage": len(filled) / len(cells),
                "example": _short(filled[:1].to_list()),
                "distinct": filled.n_unique(),
            }
            fields.append({"of": part, "field": name, **described})
    return [Table("Contents", counts), Table("Splits", splits), Table("Fields", fields)]


def _range(times: pl.Series) -> dict[str, Any]:
    known = times.drop_nulls().to_numpy()
    return {"from": iso(known.min()), "to": iso(known.max())} if len(known) else {}


def _short(texts: list[str]) -> str:
    return " ".join("".join(texts)[:60].replace(LIST_SEPARATOR, ", ").split())
