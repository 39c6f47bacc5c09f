"""From a log's rows as they were written to one row for each result of each search."""

import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, some

_MOST_STRAY = 0.5  # of the rows
_FEWEST_ALLOWED, _TIMES_TYPICAL = 5, 3  # a user counts for at most this many searches, or this many typical users
_STANDS_OUT = 0.02  # of the searches
_SAMPLE = 200_000  # rows


def without(rows: pl.DataFrame, is_stray: pl.Expr, lack: str, origin: str, cure: str) -> pl.DataFrame:
    """A few stray rows are counted and left out. Many are a fault of the file."""
    count = rows.select(is_stray.sum()).item()
    if count > _MOST_STRAY * len(rows):
        raise PriorlabError(f"{origin}: {count:,} of its {len(rows):,} rows {lack}. {cure}")
    if not count:
        return rows
    notice(f"{count:,} rows of the log {lack}, and are left out")
    return rows.filter(~is_stray)


def shared_in_search(rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """An event may leave these to the others of its search."""
    for column in columns:
        if 0 < rows[column].null_count() < len(rows) and rows["search"].count():
            known = pl.when(pl.col("search").is_not_null()).then(pl.col(column).drop_nulls().first().over("search"))
            rows = rows.with_columns(pl.col(column).fill_null(known))
    return rows


def from_the_top(rows: pl.DataFrame, origin: str) -> pl.DataFrame:
    """Positions start at 1, and run on from one page to the next."""
    position, page = pl.col("position"), pl.col("page")
    for file in rows["file"].unique():
        is_own = (pl.col("file") == file) & ~pl.col("is_listed")
        zeros, ones = rows.select(a=(is_own & (position == 0)).sum(), b=(is_own & (position == 1)).sum()).row(0)
        if zeros > ones / 2:
            notice("the log's positions start at 0, which is taken as the top")
            rows = rows.with_columns(position + is_own.cast(pl.Int32))
    rows = rows.with_columns(pl.when(position > 0).then(position))

    if rows["page"].n_unique() <= 1:
        if rows["position"].n_unique() > 1:
            _refuse_unnamed_pages(rows, origin)
        return rows
    first = rows.filter(page.is_not_null())["page"].quantile(0.01, "lower")
    size = rows.filter(page == first)["position"].quantile(0.999, "higher")
    starts_again = rows.filter(page > first).select((position <= size).mean() > 0.5).item()
    if not starts_again:
        return rows
    return rows.with_columns((position + size * (page.fill_null(first) - first).clip(0)).cast(pl.Int32))


def one_for_each_result(rows: pl.DataFrame, origin: str) -> pl.DataFrame:
    """A click event joins its search's impression of that document, and the weightiest action counts."""
    if (rows["shown"] > 0).all() and not rows["is_listed"].any():
        return rows
    cure = "A click needs its search, to find its impression; name it with --columns.clicks.search"
    is_event = (pl.col("shown") == 0) | pl.col("is_listed")
    if rows.select((pl.col("search").is_null() & is_event).sum() > is_event.sum() / 2).item():
        raise PriorlabError(f"{origin}: {cure.replace('A', 'a', 1)}")
    rows = without(rows, pl.col("search").is_null() & is_event, "belong to no search", origin, cure)
    whole, rows = rows.filter(pl.col("search").is_null()), rows.drop_nulls("search")
    joined = rows.group_by("search", "query", "doc").agg(
        pl.coalesce(pl.col("position").filter(pl.col("shown") > 0).min(), pl.col("position").min()),
        pl.col("clicked", "reward", "file", "line", "user").max(),
        pl.col("time").min(),
        shown=pl.lit(1, pl.Float32),
    )
    return pl.concat([joined, whole.select(joined.columns)])


def with_users_bounded(rows: pl.DataFrame, names: pl.DataFrame) -> pl.DataFrame:
    """One who searches far more than most counts as a few of them. `names` has columns user and name."""
    if not rows["user"].count():
        return rows
    searches = pl.col("shown").filter(pl.col("position") == pl.col("position").min()).sum()
    users = rows.drop_nulls("user").group_by("user").agg(searches=searches)
    most = max(_FEWEST_ALLOWED, _TIMES_TYPICAL * float(users["searches"].median()))  # type: ignore[arg-type]
    heavy = users.filter(pl.col("searches") > most).with_columns(share=(most / pl.col("searches")).cast(pl.Float32))
    if not len(heavy):
        return rows
    outliers = heavy.filter(pl.col("searches") > max(2 * most, _STANDS_OUT * float(users["searches"].sum())))
    if len(outliers):
        named = outliers.join(names.unique("user"), "user").sort("searches", "name", descending=True)
        notice(
            f"the user {some(named['name'])} made {named['searches'].sum():,.0f} searches, far more than most. "
            f"No user counts for more than {most:g}"
        )
    share = pl.col("user").replace_strict(heavy["user"], heavy["share"], default=1).fill_null(1)
    return rows.with_columns(pl.col("shown", "clicked", "reward") * share)


def _refuse_unnamed_pages(rows: pl.DataFrame, origin: str) -> None:
    tops = rows.head(_SAMPLE).filter(pl.col("position") == 1, pl.col("shown") > 0).drop_nulls("search")
    docs = tops.group_by("search", "query").agg(pl.col("doc").n_unique())["doc"]
    if (docs > 1).sum() > max(2, len(docs) / 20):
        raise PriorlabError(
            f"{origin}: many searches have two results at position 1. If positions start again on each page, name "
            "its column with --columns.clicks.page NAME; if not, give each search an id of its own"
        )
