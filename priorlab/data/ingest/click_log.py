"""A click log, read a batch at a time and kept as counts for each query, document and position."""

from dataclasses import dataclass

import polars as pl

from priorlab.core.console import notice, progress
from priorlab.core.context import DAY
from priorlab.core.errors import PriorlabError, some
from priorlab.data.ingest.events import is_click, is_clicked, is_impression
from priorlab.data.queries import UNTIL
from priorlab.data.read.checks import numbers, refuse, require_cells
from priorlab.data.read.dates import parse_dates
from priorlab.data.read.tables import TableReader
from priorlab.data.read.text_files import LINE

SCHEMA = pl.Schema(
    {"query": pl.String, "doc": pl.String, "position": pl.Int32}
    | {"is_later": pl.Boolean, "shown": pl.Int64, "clicked": pl.Int64}
)
LATER_SHARE = 0.2  # of a timed log's rows: the latest, which are held out for evaluation
_DEEPEST = 10_000


@dataclass(frozen=True)
class ClickLog:
    counts: pl.DataFrame  # `SCHEMA`
    queries: pl.DataFrame  # id, text, and the times of its first and its last search
    has_ids: bool  # if not, each query's id is its text


def read_click_log(reader: TableReader) -> ClickLog:
    batches, texts, other_actions = [], [], set[str]()
    is_ubi = False
    for raw in progress(reader.batches(), "Reading the log"):
        batch = _with_outcome(raw, reader.origin, other_actions)
        if len(batch):
            is_ubi = is_ubi or batch["user_query"].count() > 0
            batch = _with_query(batch, is_ubi)
            texts.append(batch.select("query", "text", "has_id").unique())
            batches.append(_compact(batch, reader))
    if other_actions:
        notice(f"these actions are neither impressions nor clicks, and are left out: {some(sorted(other_actions), 6)}")
    if not batches:
        raise PriorlabError(f"{reader.origin} has no impression and no click")
    rows = pl.concat(batches)
    del batches
    if not rows["clicked"].any():
        raise PriorlabError(f"{reader.origin} has no click, so there is nothing to learn from")
    rows = rows.with_columns(time=_times(rows, reader)).drop(LINE)
    rows = _one_for_each_result(rows, reader.origin)
    named = pl.concat(texts).drop_nulls("query").sort("query", "text", nulls_last=True).unique("query", keep="first")
    spans = rows.group_by("query").agg(pl.col("time").min(), last=pl.col("time").max()).cast({"query": pl.String})
    # A time at midnight may stand for its whole day.
    until = pl.col("last") + DAY * (pl.col("last") % DAY == 0)
    queries = named.join(spans, "query").select(id="query", text="text", time="time", **{UNTIL: until})
    return ClickLog(_counts(rows), queries, named["has_id"].all())


def _with_outcome(batch: pl.DataFrame, origin: str, other_actions: set[str]) -> pl.DataFrame:
    """With `clicked`, and `is_shown`, which is false for an event that only reports a click."""
    if batch["clicked"].count() or not batch["action"].count():
        return batch.with_columns(clicked=is_clicked(batch, origin), is_shown=True)
    batch = batch.with_columns(clicked=is_click(batch["action"]), is_shown=is_impression(batch["action"]))
    is_wanted = batch["clicked"] | batch["is_shown"]
    other_actions.update(batch["action"].filter(~is_wanted).fill_null("").unique())
    return batch.filter(is_wanted)


def _with_query(batch: pl.DataFrame, is_ubi: bool) -> pl.DataFrame:
    if is_ubi:
        batch = batch.with_columns(
            search=pl.coalesce("search", "query"), query_text="user_query", query=pl.lit(None, pl.String)
        )
    has_id = pl.lit(batch["query"].count() > 0)
    return batch.with_columns(
        query=pl.when(has_id).then("query").otherwise("query_text"), text="query_text", has_id=has_id
    )


def _compact(batch: pl.DataFrame, reader: TableReader) -> pl.DataFrame:
    """A few bytes a row."""
    origin = reader.origin
    require_cells(batch, origin, "doc")
    is_anonymous = pl.col("query").is_null() & pl.col("search").is_null()
    refuse(batch, is_anonymous, origin, "the query is missing")
    refuse(batch, pl.col("position").is_null() & pl.col("is_shown"), origin, "the position is missing")
    position = numbers(batch, "position", origin)
    is_wrong = (position != position.round()) | ~position.is_between(0, _DEEPEST)
    refuse(
        batch,
        is_wrong.fill_null(False),
        origin,
        f"the position '{{position}}' is not a whole number up to {_DEEPEST:,}",
    )
    return batch.select(
        pl.col(LINE).cast(pl.UInt32),
        pl.col("query", "doc").cast(pl.Categorical),
        pl.when(pl.col("search").is_not_null()).then(pl.col("search").hash()).alias("search"),
        position.cast(pl.Int32),
        "clicked",
        "is_shown",
        pl.col("time").cast(pl.Categorical),
    )


def _times(rows: pl.DataFrame, reader: TableReader) -> pl.Series:
    """Parsed over the whole log, since any row may show whether the day or the month comes first."""
    return parse_dates(rows.select(LINE, pl.col("time").cast(pl.String)), "time", reader.origin, reader.reading)


def _one_for_each_result(rows: pl.DataFrame, origin: str) -> pl.DataFrame:
    """A click event joins its search's impression of that document."""
    if rows["query"].has_nulls():  # an event may leave its query to the others of its search
        rows = rows.with_columns(pl.col("query").fill_null(pl.col("query").drop_nulls().first().over("search")))
        if unknown := rows["query"].null_count():
            notice(f"{unknown:,} rows of the log belong to a search whose query is not known, and are left out")
            rows = rows.drop_nulls("query")
    if not rows["is_shown"].all():
        if rows["search"].has_nulls():
            raise PriorlabError(
                f"{origin}: a click needs its search, to find its impression; name it with --columns.clicks.search"
            )
        rows = rows.group_by("search", "query", "doc").agg(
            pl.coalesce(pl.col("position").filter("is_shown").min(), pl.col("position").min()),
            pl.col("clicked").any(),
            pl.col("time").min(),
        )
        if unplaced := rows["position"].null_count():
            notice(f"{unplaced:,} clicks have neither a position nor an impression, and are left out")
            rows = rows.drop_nulls("position")
    if rows["clicked"].all():
        raise PriorlabError(
            f"{origin} holds only clicks, and learning needs the results that were shown and not clicked too. "
            "To count its clicks as popularity, give it as --interactions"
        )
    if rows["position"].n_unique() == 1:
        raise PriorlabError(f"{origin} has no positions: every row has {rows['position'][0]}")
    if rows["position"].min() == 0:
        notice("the log's positions start at 0, which is taken as the top")
        rows = rows.with_columns(pl.col("position") + 1)
    return rows


def _counts(rows: pl.DataFrame) -> pl.DataFrame:
    time = pl.col("time")
    if rows["search"].count() == len(rows) and rows["time"].count():
        time = time.min().over("search")  # so that a search is never cut in two
    is_later = (time > time.quantile(1 - LATER_SHARE, "lower")).fill_null(False)
    grouped = rows.with_columns(is_later=is_later).group_by("query", "doc", "position", "is_later")
    counts = grouped.agg(shown=pl.len(), clicked=pl.col("clicked").sum())
    return counts.cast(SCHEMA).sort("query", "doc", "position", "is_later")
