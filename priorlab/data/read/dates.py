"""Dates as users write them, as seconds since 1970. A date without a zone is in UTC."""

import warnings
from datetime import date

import numpy as np
import polars as pl

from priorlab.core.context import DAY
from priorlab.core.errors import PriorlabError
from priorlab.data.read.checks import refuse, without_placeholders
from priorlab.data.read.text_files import LINE
from priorlab.data.source import Reading

_JAVASCRIPT_ZONE = r" ?(?:GMT|UTC) ?([+-]\d\d:?\d\d)(?: \([^)]*\))?$"  # whose sign pandas would turn round
_YEAR_LAST = r"^(\d{1,2})[/.-] ?(\d{1,2})[/.-] ?(\d{4})\b"
_HAS_YEAR = r"(^|[^\d:.+]|\d\.)\d{4}(\D|$)|^(1[5-9]|20)\d{6}(T|$)"  # pandas would take a missing one from today
_NO_MONTH = r"^\d{4}[/.-](1[3-9]|[2-9]\d)\b"  # in whose place pandas would take the day
_EXCEL_EPOCH = 25_569  # 1970-01-01 as a spreadsheet's day number
_YEAR_1, _YEAR_2500 = -62_135_596_800, 16_725_225_600
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])([0-5]\d)?$"  # or is it an epoch?


def parse_dates(frame: pl.DataFrame, column: str, origin: str, reading: Reading) -> pl.Series:
    """Null where the cell is empty."""
    cells = without_placeholders(frame[column])
    distinct = pl.DataFrame({LINE: frame[LINE], "cell": cells}).drop_nulls()
    distinct = distinct.unique("cell", keep="first", maintain_order=True)
    seconds = _stated(distinct, reading.date_format)
    # A stated format serves the cells that it fits; other files may still use the usual formats.
    if seconds.has_nulls():
        is_left = seconds.is_null()
        seconds = seconds.scatter(is_left.arg_true(), _usual(distinct.filter(is_left), origin, reading))
    is_far_future = (seconds >= _YEAR_2500).fill_null(False)
    refuse(distinct, is_far_future, origin, "'{cell}' is after 2500; leave an unknown date empty")
    unreadable = ~seconds.is_between(_YEAR_1, _YEAR_2500).fill_null(False)
    hint = "give its spelling with --reading.date_format, as a pattern such as %d/%m/%y, or epoch, or excel"
    refuse(distinct, unreadable, origin, f"'{{cell}}' is not a date that priorlab knows; {hint}")
    return cells.replace_strict(distinct["cell"], seconds, default=None, return_dtype=pl.Float64)


def parse_moment(moment: str | float | date) -> float:
    """One time from a setting or an argument."""
    if isinstance(moment, float):
        return moment
    try:
        frame = pl.DataFrame({LINE: [1], "time": [str(moment).strip()]})
        return float(parse_dates(frame, "time", "", Reading())[0])
    except (PriorlabError, TypeError):
        raise PriorlabError(f"'{moment}' is not a time; write it as 2024-05-31 or 2024-05-31T12:00:00Z") from None


def _stated(distinct: pl.DataFrame, date_format: str | None) -> pl.Series:
    cells = distinct["cell"]
    if date_format is None:
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    if date_format in ("epoch", "excel"):
        number = cells.cast(pl.Float64, strict=False)
        return number if date_format == "epoch" else (number - _EXCEL_EPOCH) * DAY
    try:
        return cells.str.to_datetime(date_format, strict=False, time_unit="us").dt.epoch("us") / 1e6
    except pl.exceptions.PolarsError as error:
        raise PriorlabError(f"--reading.date_format '{date_format}' is not a pattern: {error}") from None


def _usual(distinct: pl.DataFrame, origin: str, reading: Reading) -> pl.Series:
    """Epochs in any usual unit, and whatever pandas reads that names its year."""
    cell, number = pl.col("cell"), pl.col("cell").cast(pl.Float64, strict=False)
    year_first = "${3}-${2}-${1}" if _day_first(distinct, origin, reading) else "${3}-${1}-${2}"
    written = cell.str.replace(_JAVASCRIPT_ZONE, " ${1}").str.replace(_YEAR_LAST, year_first)
    written = written.str.replace(r"^(\d{4})\.0$", "${1}")
    is_dated = written.str.contains(_HAS_YEAR) & (number.is_null() | written.str.contains(r"^\d{4}(\d{4})?$"))
    is_dated &= ~written.str.contains(_NO_MONTH)
    parsed = _parsed(distinct.select(pl.when(is_dated).then(written)).to_series())
    return distinct.select(
        pl.when(cell.str.contains(_COMPACT))
        .then(None)
        .when(cell.str.contains(r"^-?\d{9,10}(\.\d+)?$"))
        .then(number)
        .when(cell.str.contains(r"^-?\d{12,13}$"))
        .then(number / 1000)
        .when(cell.str.contains(r"^-?\d{15,16}$"))
        .then(number / 1e6)
        .when(cell.str.contains(r"^-?\d{18,19}$"))
        .then(number / 1e9)
        .otherwise(parsed)
    ).to_series()


def _parsed(cells: pl.Series) -> pl.Series:
    """Null where pandas cannot read a cell."""
    seconds = np.full(len(cells), np.nan)
    waiting = cells.is_not_null().arg_true().to_numpy()
    for form in ("ISO8601", "mixed"):  # the second reads one cell at a time
        if not len(waiting):
            break
        import pandas as pd  # which takes a third of a second

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            moments = pd.to_datetime(cells.gather(waiting).to_list(), format=form, utc=True, errors="coerce")
        microseconds = moments.tz_localize(None).to_numpy().astype("datetime64[us]").astype(np.int64)
        seconds[waiting] = np.where(moments.isna(), np.nan, microseconds / 1e6)
        waiting = waiting[moments.isna()]
    return pl.Series(seconds, nan_to_null=True)


def _day_first(parts: pl.DataFrame, origin: str, reading: Reading) -> bool:
    """As the user says, or as a number above 12 somewhere in the column shows."""
    if reading.day_first is not None:
        return reading.day_first
    first, second = (parts["cell"].str.extract(_YEAR_LAST, n).cast(pl.Int32, strict=False) for n in (1, 2))
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first and month_first:
        line = parts.filter(first > 12)[LINE][0]
        refuse(
            parts, second > 12, origin, f"'{{cell}}' puts the month first, and line {line} the day; spell them alike"
        )
    if not day_first and not month_first:
        complaint = "'{cell}' may put the day or the month first; pass --reading.day_first true or false"
        refuse(parts, first != second, origin, complaint)
    return day_first
