"""Dates as users write them, as seconds since 1970. A date without a zone is in UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime

import polars as pl
from dateutil import parser

from priorlab.core.console import notice
from priorlab.core.context import DAY
from priorlab.core.errors import PriorlabError
from priorlab.data.read.checks import refuse, without_placeholders
from priorlab.data.read.date_order import refuse_unclear_order, year_first
from priorlab.data.read.text_files import LINE
from priorlab.data.source import Reading

_JAVASCRIPT_ZONE = r" ?(?:GMT|UTC) ?([+-]\d\d:?\d\d)(?: \([^)]*\))?$"  # whose sign dateutil would reverse
_HAS_YEAR = r"(^|[^\d:.+]|\d\.)\d{4}(\D|$)|^(1[5-9]|20)\d{6}(T|$)"  # without which it is no date
_NO_MONTH = r"^\d{4}[/.-](1[3-9]|[2-9]\d)\b"  # in whose place dateutil would take the day
_QUARTER = re.compile(r"(\d{4})-?Q([1-4])|([1-4])Q-?(\d{4})", re.IGNORECASE)
_FIRST_DAY = datetime(1, 1, 1)  # which fills in the month or the day that a cell leaves out
_NO_DATE = r"^(0|0000-00-00.*|0001-01-01.*|0?1/0?1/0001.*|9999-12-31.*|12/31/9999.*|31[./]12[./]9999.*)$"
_ORIGINS = ((1601, 1, 1), (1753, 1, 1), (1899, 12, 31), (1904, 1, 1), (1970, 1, 1), (1980, 1, 1))  # of systems' clocks
_APART = 5 * 365 * DAY  # from every other date, or an origin may be a real date too
_EXCEL_EPOCH = 25_569  # 1970-01-01 as a spreadsheet's day number
_YEAR_1, _YEAR_2500 = -62_135_596_800, 16_725_225_600
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])([0-5]\d)?(\.\d+)?$"  # or is it an epoch?


def parse_dates(frame: pl.DataFrame, column: str, origin: str, reading: Reading) -> pl.Series:
    """Null where the cell is empty."""
    cells = without_placeholders(frame[column])
    distinct = pl.DataFrame({LINE: frame[LINE], "cell": cells}).drop_nulls()
    distinct = distinct.unique("cell", keep="first", maintain_order=True)
    seconds = _seconds(distinct["cell"], reading)
    refuse_unclear_order(distinct.filter(seconds.is_null()), origin, reading.day_first)
    is_far_future = (seconds >= _YEAR_2500).fill_null(False)
    refuse(distinct, is_far_future, origin, "'{cell}' is after 2500; leave an unknown date empty")
    unreadable = ~seconds.is_between(_YEAR_1, _YEAR_2500).fill_null(False)
    hint = "give its spelling with --reading.date_format, as a pattern such as %d/%m/%y, or epoch, or excel"
    refuse(distinct, unreadable, origin, f"'{{cell}}' is not a date that priorlab knows; {hint}")
    return cells.replace_strict(distinct["cell"], seconds, default=None, return_dtype=pl.Float64)


def document_dates(frame: pl.DataFrame, origin: str, reading: Reading) -> pl.Series:
    """Of the column `date`. Null also for what a program writes when it knows no date."""
    is_blank = frame["date"].str.contains(_NO_DATE).fill_null(False)
    dates = parse_dates(frame.with_columns(frame["date"].set(is_blank, None)), "date", origin, reading)
    for year, month, day in _ORIGINS:
        distance = (dates - datetime(year, month, day, tzinfo=UTC).timestamp()).abs()
        is_origin = (distance <= DAY).fill_null(False)  # in any zone
        if (distance.filter(~is_origin) > _APART).all():
            is_blank |= is_origin
    if is_blank.any():
        example = frame["date"].filter(is_blank)[0]
        notice(f"{is_blank.sum():,} dates are placeholders, such as '{example}', and count as missing")
    return dates.set(is_blank, None)


def is_date(cells: pl.Series, reading: Reading) -> pl.Series:
    """Whether `document_dates` takes each."""
    distinct = cells.unique()
    is_read = _seconds(distinct, reading).is_between(_YEAR_1, _YEAR_2500, closed="left").fill_null(False)
    return cells.is_in(distinct.filter(is_read | distinct.str.contains(_NO_DATE)).implode())


def parse_moment(moment: str | float | date) -> float:
    """One time from a setting or an argument."""
    if isinstance(moment, float):
        return moment
    try:
        frame = pl.DataFrame({LINE: [1], "time": [str(moment).strip()]})
        return float(parse_dates(frame, "time", "", Reading())[0])
    except (PriorlabError, TypeError):
        raise PriorlabError(f"'{moment}' is not a time; write it as 2024-05-31 or 2024-05-31T12:00:00Z") from None


def _seconds(cells: pl.Series, reading: Reading) -> pl.Series:
    """Null where a cell cannot be read. A stated format serves the cells that it fits, since it is for every file."""
    seconds = _stated(cells, reading.date_format)
    if not seconds.has_nulls():
        return seconds
    is_left = seconds.is_null()
    return seconds.scatter(is_left.arg_true(), _usual(cells.filter(is_left), reading))


def _stated(cells: pl.Series, date_format: str | None) -> pl.Series:
    if date_format is None:
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    if date_format in ("epoch", "excel"):
        number = cells.cast(pl.Float64, strict=False)
        return number if date_format == "epoch" else (number - _EXCEL_EPOCH) * DAY
    try:
        moments = cells.str.to_datetime(date_format, strict=False, time_unit="us")
    except pl.exceptions.PolarsError as error:
        raise PriorlabError(f"--reading.date_format '{date_format}' is not a pattern: {error}") from None
    seconds, has_short_year = moments.dt.epoch("us") / 1e6, (moments.dt.year() < 100).fill_null(False)
    if has_short_year.any() and "%Y" in date_format:  # which takes 22 for the year 22
        return _stated(cells, date_format.replace("%Y", "%y")).zip_with(has_short_year, seconds)
    return seconds


def _usual(cells: pl.Series, reading: Reading) -> pl.Series:
    """Epochs in any usual unit, and whatever dateutil reads that names its year."""
    written = year_first(cells.str.replace(_JAVASCRIPT_ZONE, " ${1}"), reading.day_first)
    distinct = pl.DataFrame({"cell": cells, "written": written.str.replace(r"^(\d{4})\.0$", "${1}")})
    cell, number, text = pl.col("cell"), pl.col("cell").cast(pl.Float64, strict=False), pl.col("written")
    is_dated = text.str.contains(_HAS_YEAR) & (number.is_null() | text.str.contains(r"^\d{4}(\d{4})?$"))
    is_dated &= ~text.str.contains(_NO_MONTH)
    parsed = _parsed(distinct.select(pl.when(is_dated).then(text)).to_series())
    return distinct.select(
        pl.when(cell.str.contains(_COMPACT))
        .then(None)
        .when(cell.str.contains(r"^-?\d{9,10}(\.\d+)?$"))
        .then(number)
        .when(cell.str.contains(r"^-?\d{12,13}(\.\d+)?$"))
        .then(number / 1000)
        .when(cell.str.contains(r"^-?\d{15,16}(\.\d+)?$"))
        .then(number / 1e6)
        .when(cell.str.contains(r"^-?\d{18,19}(\.\d+)?$"))
        .then(number / 1e9)
        .otherwise(parsed)
    ).to_series()


def _parsed(cells: pl.Series) -> pl.Series:
    """Null where a cell cannot be read."""
    return pl.Series([None if cell is None else _timestamp(cell) for cell in cells], dtype=pl.Float64)


def _timestamp(cell: str) -> float | None:
    try:
        moment = _moment(cell)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, ArithmeticError):
        return None


def _moment(cell: str) -> datetime:
    if "W" not in cell:  # a week's number, which would be taken for its Monday
        with suppress(ValueError):
            return datetime.fromisoformat(cell)  # far quicker than dateutil
    if found := _QUARTER.fullmatch(cell):
        year, quarter = int(found[1] or found[4]), int(found[2] or found[3])
        return datetime(year, 3 * quarter - 2, 1)
    return parser.parse(cell, default=_FIRST_DAY, tzinfos=_offset_of)


def _offset_of(name: str | None, seconds: int | None) -> int:
    if name and seconds is None:
        raise ValueError("a zone's name, such as CST, may stand for several offsets")
    return seconds or 0
