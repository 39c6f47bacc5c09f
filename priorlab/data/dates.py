"""Dates as users write them, as seconds since 1970. A date without a zone is in UTC."""

from datetime import date

import polars as pl

from priorlab.core.context import DAY
from priorlab.core.errors import PriorlabError
from priorlab.data.checks import refuse, without_placeholders
from priorlab.data.lines import LINE
from priorlab.data.source import Reading

_CLOCK = (
    r"(?i)^(?<day>.+?)(?:(?:T|,? +)(?<hour>\d{1,2}):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?<half>[ap]m)? ?(?:Z|UTC|GMT)? ?(?:(?<sign>[+-])(?<hours>[01]\d):?(?<minutes>[0-5]\d)?)?)?$"
)
_ZONE_NAME = r"([+-]\d{4}) \([^)]*\)$"  # as JavaScript adds it
_YEAR_AFTER_CLOCK = r"^(\w{3} \w{3} +\d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$"  # as `date` and Java write it
_YEAR_LAST = r"^(\d{1,2})[/.-] ?(\d{1,2})[/.-] ?(\d{4})$"
_MONTH_NAMES = ("%d %B %Y", "%B %d %Y", "%d-%B-%Y")  # chrono's %B is English, short or long, in any locale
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
    """Epochs in seconds or milliseconds, and the common ways to write a day and a time of day."""
    cell = pl.col("cell").str.replace(_ZONE_NAME, "${1}").str.replace(_YEAR_AFTER_CLOCK, "${1} ${3} ${2}")
    parts = distinct.with_columns(cell.str.extract_groups(_CLOCK).struct.unnest())
    days = _calendar_day(_day_first(parts, origin, reading)).cast(pl.Float64)
    return parts.select(
        pl.when(pl.col("cell").str.contains(_COMPACT))
        .then(None)
        .when(pl.col("cell").str.contains(r"^-?\d{9,10}(\.\d+)?$"))
        .then(_number("cell"))
        .when(pl.col("cell").str.contains(r"^-?\d{12,13}$"))
        .then(_number("cell") / 1000)
        .otherwise(days * DAY + _seconds_into_day())
    ).to_series()


def _calendar_day(day_first: bool) -> pl.Expr:
    """The `day` group of `_CLOCK`, as a date. Formats of digits are first rewritten as year-month-day."""
    day = (
        pl.col("day")
        .str.replace(_YEAR_LAST, "${3}-${2}-${1}" if day_first else "${3}-${1}-${2}")
        .str.replace(r"^(\d{4})(?:\.0)?$", "${1}-01-01")
        .str.replace(r"^(\d{4})[-/](\d\d)$", "${1}-${2}-01")
        .str.replace(r"^((?:1[5-9]|20)\d\d)(\d\d)(\d\d)$", "${1}-${2}-${3}")
        .str.replace(r"^(\d{4})[/.](\d{1,2})[/.](\d{1,2})$", "${1}-${2}-${3}")
    )
    worded = day.str.replace(r"(?i)^([a-z]+,|(mon|tue|wed|thu|fri|sat|sun)[a-z]*) ", "").str.replace(",", "")
    return pl.coalesce(
        day.str.extract(r"^(\d{4}-\d{1,2}-\d{1,2})$").str.to_date("%Y-%m-%d", strict=False),
        *(worded.str.extract(r"^(.*\D\d{4})$").str.to_date(form, strict=False) for form in _MONTH_NAMES),
    )


def _seconds_into_day() -> pl.Expr:
    """The other groups of `_CLOCK`, in UTC; null for an hour past 23."""
    half = pl.col("half").str.to_lowercase()
    noon = pl.when(half == "pm").then(12).otherwise(0)
    hour = pl.when(half.is_null()).then(_number("hour")).otherwise(_number("hour") % 12 + noon)
    offset = _number("hours") * 3600 + _number("minutes") * 60
    zone = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    return pl.when(_number("hour") < 24).then(hour * 3600 + _number("minute") * 60 + _number("second") - zone)


def _number(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Float64, strict=False).fill_null(0)


def _day_first(parts: pl.DataFrame, origin: str, reading: Reading) -> bool:
    """As the user says, or as a number above 12 somewhere in the column shows."""
    if reading.day_first is not None:
        return reading.day_first
    first, second = (parts["day"].str.extract(_YEAR_LAST, n).cast(pl.Int32, strict=False) for n in (1, 2))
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
