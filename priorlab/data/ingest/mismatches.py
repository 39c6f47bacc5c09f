"""Where a collection's files disagree, and what priorlab does about it."""

from collections.abc import Mapping

import polars as pl

from priorlab.core.context import DAY, iso
from priorlab.core.errors import PriorlabError, some
from priorlab.core.outliers import latest_date
from priorlab.data.corpus import FIELD
from priorlab.data.ids import positions_in, trec_spelling
from priorlab.data.passages import PARENT, Parents, find_pattern, parents_of
from priorlab.data.trec.files import require_overlap

_NAME_THE_COLUMN = "If the corpus holds passages of those, name the column that says so with --columns.corpus.parent"


def describe_mismatches(tables: Mapping[str, pl.DataFrame], parents: Parents) -> list[str]:
    """A sentence for each kind. Files with no id in common are an error."""
    documents, queries, qrels = tables["documents"], tables["queries"], tables["qrels"]
    links, interactions, clicks = tables["links"], tables["interactions"], tables["clicks"]
    notices, ids = [], _with_parents(tables, parents)

    def unknown(ids: pl.Series, known: pl.Series, what: str, where: str, policy: str) -> None:
        if not len(ids) or not len(known):
            return
        lacking = ids.filter(pl.Series(positions_in(known, ids) < 0))
        if where == "the corpus" and (pattern := find_pattern(lacking, [known])):  # passages, of a corpus of documents
            lacking = lacking.filter(pl.Series(positions_in(known, parents_of(lacking, pattern)) < 0))
        if not len(lacking):
            return
        if len(lacking) == len(ids):
            require_overlap(ids, known, f"the {what}", where, _NAME_THE_COLUMN if where == "the corpus" else "")
        examples = some(lacking.unique(maintain_order=True))
        notices.append(f"{len(lacking):,} {what} are not in {where} ({examples}); {policy}")

    def count(number: int, message: str) -> None:
        if number:
            notices.append(f"{number:,} {message}")

    judged_queries = qrels["query"].unique().sort()
    unknown(judged_queries, queries["id"], "judged queries", "the queries", "they have no text, time or user")
    policy = "they stay in the ideal ranking, and training skips them"
    unknown(qrels["doc"].unique().sort(), ids, "judged documents", "the corpus", policy)
    unknown(links["target"], ids, "link targets", "the corpus", "those links are skipped")
    unknown(interactions["doc"], ids, "interactions' documents", "the corpus", "those interactions are skipped")
    unknown(
        clicks["doc"].unique().sort(), ids, "logged documents", "the corpus", "priors see no text or field of theirs"
    )
    unknown(tables["listed"]["doc"].unique().sort(), ids, "listed candidates", "the corpus", "they are left out")
    if documents["words"].sum():
        count(int((documents["words"] == 0).sum()), "documents have no text")
    dates = pl.concat([documents["date"], links["time"], interactions["time"]]).drop_nulls().to_numpy()
    if wild := int((dates > (latest := latest_date(dates))).sum()):
        count(wild, f"dates lie far after all the others; queries without a time stand at {iso(latest)[:10]}")
    if queries["time"].count():
        for name, table in (("documents", documents), ("links", links), ("interactions", interactions)):
            coarse = int((table["period"] >= DAY).sum())
            count(coarse, f"{name} are dated by the day or longer; a query sees each only once its period has ended")
        count(queries["time"].null_count(), "queries have no time; they see everything, as of the latest date")
        count(documents["date"].null_count(), "documents have no date, so none is hidden from an earlier query")
        policy = "each takes its source's date, or else is hidden from queries that have a time"
        count(links["time"].null_count(), f"links have no time; {policy}")
        count(interactions["time"].null_count(), "interactions have no time; queries that have one never see them")
    return notices


def _with_parents(tables: Mapping[str, pl.DataFrame], asked: Parents) -> pl.Series:
    """The corpus's ids, in order, with those of the documents that its passages are of."""
    documents = tables["documents"]
    named = [tables["qrels"]["doc"], tables["clicks"]["doc"], tables["links"]["target"], tables["interactions"]["doc"]]
    parents = [documents[FIELD + PARENT]] if asked == "column" and FIELD + PARENT in documents.columns else []
    if asked == "ids" and (pattern := find_pattern(documents["id"], named)):
        parents.append(parents_of(documents["id"], pattern))
    return pl.concat([documents["id"], *parents]).drop_nulls().unique().sort() if parents else documents["id"]


def require_judged_chunks(qrels: pl.DataFrame, documents: pl.DataFrame) -> None:
    """priorlab made these ids, so one that it cannot find is of a section that has changed."""
    judged = qrels["doc"].unique().sort()
    known = pl.concat([documents["id"], documents[FIELD + "file"].unique()])
    known = pl.concat([known, trec_spelling(known)])
    gone = judged.filter(~judged.is_in(known.implode()))
    if len(gone):
        raise PriorlabError(
            f"{len(gone):,} judged chunks or pages are not in the folder: {some(gone, 20)}. They have "
            "changed, or are left out; give those judgments today's ids, or remove them"
        )
