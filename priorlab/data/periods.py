"""A date is a period: `2021-03-04` may be any moment of that day, so it is past only once the day has ended."""

import numpy as np
import polars as pl

from priorlab.core.context import DAY

_MONTH = r"^(\d{4}[-/., ]+(\d\d?|\p{L}+\.?)|(\d\d?|\p{L}+)[-/., ]+\d{4})$"
_QUARTER = r"(?i)^(\d{4}-?Q\d|\dQ-?\d{4})$"
_FEWEST_DATES = 3  # distinct ones, before all being the first of a month says anything
_FEWEST_TIMES = 20  # likewise, for all being on the hour


def period_lengths(cells: pl.Series, starts: pl.Series) -> pl.Series:
    """In seconds; 0 for an exact moment. A cell's spelling gives its precision, and so do its column's values.

    Values that are all UTC midnights are days. 3 or more that all start a month or a year are months or years.
    20 or more that all share a time of day, or are all on the hour or the minute, are days, hours or minutes.
    """
    start = pl.col("start")
    cell, moment = pl.col("cell"), pl.from_epoch(start.cast(pl.Int64), "s")
    distinct = np.unique(starts.drop_nulls().to_numpy())
    months = _months_in_each(distinct)

    def length_of(span: str) -> pl.Expr:
        return (moment.dt.offset_by(span).dt.epoch("s") - start).cast(pl.Float64)

    length = (
        pl.when(cell.str.contains(r"^\d{4}(\.0)?$") | (months == 12))
        .then(length_of("1y"))
        .when(cell.str.contains(_QUARTER))
        .then(length_of("3mo"))
        .when(cell.str.contains(_MONTH) | (months == 1))
        .then(length_of("1mo"))
        .when(~cell.str.contains(":", literal=True) & (start % DAY == 0))
        .then(DAY)
        .otherwise(_seconds_in_each(distinct))
    )
    known = pl.DataFrame({"cell": cells, "start": starts})
    return known.select(pl.when(start.is_not_null()).then(length).alias("period")).to_series()


def last_moments(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A query sees a row if its time is greater than this."""
    return np.where(lengths > 0, np.nextafter(starts + lengths, -np.inf), starts)


def _months_in_each(distinct: np.ndarray) -> int:
    """12 if all are the start of a year, 1 if of a month, and else 0."""
    if len(distinct) < _FEWEST_DATES or (distinct % DAY).any():
        return 0
    days = (distinct // DAY).astype(np.int64).astype("datetime64[D]")
    if (days == days.astype("datetime64[Y]")).all():
        return 12
    return int((days == days.astype("datetime64[M]")).all())


def _seconds_in_each(distinct: np.ndarray) -> float:
    times_of_day = np.unique(distinct % DAY)
    if not times_of_day.any():
        return DAY
    if len(distinct) < _FEWEST_TIMES:
        return 0.0
    # Midnights of another zone, whose summer time moves them by an hour.
    if not (times_of_day % 900).any() and len(times_of_day) == 1:
        return DAY
    if not (times_of_day % 900).any() and len(times_of_day) == 2 and np.ptp(times_of_day) in (3600, DAY - 3600):
        return DAY + 3600
    for seconds in (3600.0, 60.0):
        if not (times_of_day % seconds).any():
            return seconds
    return 0.0
