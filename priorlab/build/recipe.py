"""The default recipe: the priors that a collection's contents support. It reads no judgment."""

from dataclasses import dataclass

import polars as pl

from priorlab.data.checks import without_placeholders
from priorlab.data.collection import Collection

_REPUTATION = ("source", "author")
_DATE_LIKE = r"^(\d{4}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{4})"


@dataclass(frozen=True)
class Choice:
    prior: str
    is_supported: bool
    reason: str


def recipe(collection: Collection) -> list[Choice]:
    corpus, evidence = collection.corpus, collection.evidence
    dates, with_text = corpus.table["date"].drop_nulls(), int((corpus.words > 0).sum())
    counts = {"links": len(evidence.links), "interactions": len(evidence.interactions)}
    trusted = [f"{count:,} {name}" for name, count in counts.items() if count]
    trusted += [f"the field {name}" for name in _REPUTATION if name in corpus.field_names]
    liking = evidence.interactions.filter(pl.col("value") > 0)["user"].drop_nulls()
    users = collection.queries.table["user"].drop_nulls().unique().is_in(liking.unique().implode()).sum()
    clicks = collection.clicks["clicked"].sum()
    return [
        Choice(
            "offset",
            bool(clicks or len(collection.qrels)),
            f"{clicks:,} clicks" if clicks else f"{len(collection.qrels):,} judgments",
        ),
        Choice("freshness", dates.n_unique() > 1, f"{len(dates):,} documents have a date"),
        Choice("trust", bool(trusted), ", ".join(trusted) or "no links, interactions, source or author"),
        Choice("length", with_text > 0, f"{with_text:,} documents have text"),
        Choice("affinity", users > 0, f"{users:,} of the queries' users have interactions"),
    ]


def unused_fields(collection: Collection) -> list[str]:
    """Advice on what the recipe passes over. A field may postdate the judgments, so the user must opt in."""
    corpus = collection.corpus
    numeric, dated, advice = [], [], []
    for name in corpus.field_names:
        cells = without_placeholders(corpus.field(name).drop_nulls().head(1000)).drop_nulls()
        if not len(cells) or name in _REPUTATION:
            continue
        if not cells.cast(pl.Float64, strict=False).has_nulls():
            numeric.append(name)
        if cells.str.contains(_DATE_LIKE).all():
            dated.append(name)
    if numeric:
        advice.append(
            f"Numeric fields left out, since they may postdate the judgments: {', '.join(numeric)}. To use one, add: "
            f"--recipe true --priors.mine.type field --priors.mine.column {numeric[0]}"
        )
    if dated and not corpus.table["date"].count():
        advice.append(
            f"These look like dates: {', '.join(dated)}. For freshness, add: --columns.corpus.date {dated[0]}"
        )
    return advice
