"""A click log, read a batch at a time and kept as counts for each query, document and position."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from priorlab.core.console import notice, progress
from priorlab.core.context import DAY
from priorlab.core.errors import PriorlabError, some
from priorlab.data.ingest.logs import tidy
from priorlab.data.ingest.logs.shapes import as_rows
from priorlab.data.ingest.logs.span import LogSpan, Searches
from priorlab.data.queries import UNTIL, plain_query
from priorlab.data.read.checks import MISSING
from priorlab.data.read.dates import parse_dates
from priorlab.data.read.tables import TableReader
from priorlab.data.read.text_files import LINE
from priorlab.storage.digest import file_digest

SCHEMA = pl.Schema(
    {"query": pl.String, "doc": pl.String, "position": pl.Int32, "is_later": pl.Boolean}
    | dict.fromkeys(("shown", "clicked", "reward"), pl.Float64)  # fractions, where a user's part is bounded
)
LATER_SHARE = 0.2  # of a timed log's rows: the latest, which are held out for evaluation
_DEEPEST = 10_000
_IF_A_CLICK = "If one is a click, give it a weight, as in --reading.actions '{NAME: 1}'"
_NOBODY = [*MISSING, "anonymous", "anon", "guest", "unknown", "undefined", "(not set)", "0", "-1"]


@dataclass(frozen=True)
class ClickLog:
    counts: pl.DataFrame  # `SCHEMA`
    queries: pl.DataFrame  # id, text, and the times of its first and its last search
    has_ids: bool  # if not, each query's id is its text
    span: LogSpan


def read_click_log(readers: Sequence[TableReader]) -> ClickLog:
    """The files are one log: a search in one may have its clicks in another."""
    origin, unknown_actions = ", ".join(reader.origin for reader in readers), Counter[str]()
    digests = distinct_digests(readers)
    files = [_read(reader, number, unknown_actions) for number, reader in enumerate(readers)]
    rows, users = (pl.concat(frames) for frames in zip(*files, strict=True))
    del files
    if not rows["clicked"].sum():
        others = f". It has {some(sorted(unknown_actions), 6)}. {_IF_A_CLICK}" if unknown_actions else ""
        raise PriorlabError(f"{origin} has no click, so there is nothing to learn from{others}")
    check_actions(rows, unknown_actions, origin)

    rows, named, has_ids = _with_queries(tidy.shared_in_search(rows, "query", "text", "user"), origin)
    rows = rows.filter(pl.col("shown") + pl.col("clicked") > 0)
    rows = tidy.without(rows, pl.col("doc").is_null(), "name no document", origin, "Name it with --columns.clicks.doc")
    rows = tidy.one_for_each_result(tidy.from_the_top(rows, origin), origin)
    cure = f"Name its column, of whole numbers up to {_DEEPEST:,}, with --columns.clicks.position"
    rows = tidy.without(rows, pl.col("position").is_null(), "have no position", origin, cure)
    _require_something_to_learn(rows, origin)
    rows = _with_later(tidy.with_users_bounded(rows, users), digests, readers[0].reading.seen)

    spans = rows.group_by("query").agg(pl.col("time").min(), last=pl.col("time").max()).cast({"query": pl.String})
    # A time at midnight may stand for its whole day.
    until = pl.col("last") + DAY * (pl.col("last") % DAY == 0)
    queries = named.join(spans, "query").select(id="query", text="text", time="time", **{UNTIL: until})
    sums = pl.col("shown", "clicked", "reward").cast(pl.Float64).sum().round(4)
    counts = rows.group_by("query", "doc", "position", "is_later").agg(sums)
    span = LogSpan(_searches(rows, digests), _searches(rows.select("time", "file").filter(rows["is_later"]), digests))
    return ClickLog(counts.cast(SCHEMA).sort("query", "doc", "position", "is_later"), queries, has_ids, span)


def distinct_digests(readers: Sequence[TableReader]) -> list[str]:
    digests = [file_digest(Path(reader.table)) if reader.file else "" for reader in readers]
    if len(set(digests)) < len(digests):
        origin = ", ".join(reader.origin for reader in readers)
        raise PriorlabError(f"one log is given twice, which would count its clicks twice: {origin}")
    return digests


def check_actions(rows: pl.DataFrame, unknown_actions: Counter[str], origin: str) -> None:
    if unknown_actions:
        notice(
            f"these actions are neither impressions nor clicks, and are left out: {some(sorted(unknown_actions), 6)}"
        )
    for action, count in unknown_actions.most_common(1):
        if count > rows["clicked"].sum():
            raise PriorlabError(
                f"{origin} has {count:,} rows of the action '{action}', more than all its clicks. Give it a weight, "
                f"1 if it is a click and 0 if not: --reading.actions '{{{action}: 1}}'"
            )


def _read(reader: TableReader, number: int, unknown_actions: Counter[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Its rows, in a few bytes each; and the names of its busier users."""
    batches, users = [], []
    for raw in progress(reader.batches(), "Reading the log"):
        batch = as_rows(raw, reader.origin, reader.reading, unknown_actions)
        batches.append(compact(batch, number))
        busy = batch["user"].drop_nulls().value_counts().top_k(100, by="count")
        users.append(busy.select(pl.col("user").hash(), name="user"))
    if not batches:
        raise PriorlabError(f"{reader.origin} has no rows")
    rows = pl.concat(batches)
    del batches
    # Over the whole file, since any row may show whether the day or the month comes first.
    cells = rows.select(pl.col("line").alias(LINE), pl.col("time").cast(pl.String))
    return rows.with_columns(time=parse_dates(cells, "time", reader.origin, reader.reading)), pl.concat(users)


def compact(batch: pl.DataFrame, number: int) -> pl.DataFrame:
    position = pl.col("position").cast(pl.Float64, strict=False)
    is_whole = (position == position.round()) & position.is_between(0, _DEEPEST)
    # Only events join across files. Other logs may each number their searches from 1.
    salt = 0 if batch["action"].count() or batch["shown_list"].count() else number
    return batch.select(
        pl.col("query", "doc", "time").cast(pl.Categorical),
        pl.col("shown", "clicked", "reward").cast(pl.Float32),
        text=pl.col("query_text").cast(pl.Categorical),
        search=pl.when(pl.col("search").is_not_null()).then(pl.col("search").hash(salt)),
        user=pl.when(~pl.col("user").str.to_lowercase().is_in(_NOBODY)).then(pl.col("user").hash()),
        position=pl.when(is_whole).then(position).cast(pl.Int32),
        page=pl.col("page").cast(pl.Float64, strict=False).cast(pl.Int16, strict=False),
        is_listed=pl.col("shown_list").is_not_null(),
        line=pl.col(LINE).cast(pl.UInt32),
        file=pl.lit(number, pl.UInt16),
    )


def _with_queries(rows: pl.DataFrame, origin: str) -> tuple[pl.DataFrame, pl.DataFrame, bool]:
    """The rows by their query's id or, in a log without ids, its commonest spelling; and each query's text."""
    has_ids = rows["query"].count() > rows["text"].count() / 2
    if has_ids:
        named = rows.select("query", "text").unique().cast(pl.String).drop_nulls("query")
        named = named.sort("query", "text", nulls_last=True).unique("query", keep="first")
    else:
        spellings = rows["text"].drop_nulls().value_counts().cast({"text": pl.String})
        spellings = spellings.sort("count", "text", descending=True)
        spellings = spellings.with_columns(query=pl.col("text").first().over(plain_query(pl.col("text"))))
        named = spellings.select("query", text="query").unique()
        query = pl.col("text")
        if len(named) < len(spellings):
            query = query.cast(pl.String).replace(spellings["text"], spellings["query"]).cast(pl.Categorical)
        rows = rows.with_columns(query=query)
    cure = "If another file has the queries, as in UBI, give it too, with a second --clicks"
    return tidy.without(rows.drop("text"), pl.col("query").is_null(), "have no query", origin, cure), named, has_ids


def _require_something_to_learn(rows: pl.DataFrame, origin: str) -> None:
    if (rows["clicked"] >= rows["shown"]).all():
        raise PriorlabError(
            f"{origin} holds only clicks, and learning needs the results that were shown and not clicked too. "
            "To count its clicks as popularity, give it as --interactions"
        )
    if rows["position"].n_unique() == 1:
        raise PriorlabError(f"{origin} has no positions: every row has {rows['position'][0]}")


def _with_later(rows: pl.DataFrame, digests: list[str], seen: Searches | None) -> pl.DataFrame:
    """The latest fifth of the searches that are not `seen`. Without times, an unseen file's lines are in order."""
    is_timed = rows["time"].count() > 0
    if not is_timed and seen is None:
        return rows.with_columns(is_later=False)
    order = pl.col("time") if is_timed else pl.col("file").cast(pl.Int64) * 2**32 + pl.col("line")
    if not rows["search"].has_nulls():
        order = order.min().over("search")  # so that a search is never cut in two
    moments = rows.select(order).to_series()
    if seen is None:
        is_new = moments.is_not_null()
    elif is_timed and seen.last is not None:
        is_new = moments > seen.last
    else:
        is_new = ~rows["file"].is_in([number for number, digest in enumerate(digests) if digest in seen.files])
    if not is_new.any():
        return _with_later(rows, digests, None)
    cut = moments.filter(is_new).quantile(1 - LATER_SHARE, "lower")
    return rows.with_columns(is_later=(is_new & (moments > cut)).fill_null(False))


def _searches(rows: pl.DataFrame, digests: list[str]) -> Searches:
    first, last = rows.select(first=pl.col("time").min(), last=pl.col("time").max()).row(0)
    return Searches([digests[number] for number in rows["file"].unique().sort() if digests[number]], first, last)
