"""Dates that end with their year, in which the day or the month may come first."""

import polars as pl

from priorlab.data.read.checks import refuse
from priorlab.data.read.text_files import LINE

_YEAR_LAST = r"^(\d{1,2})[/.-] ?(\d{1,2})[/.-] ?(\d{4}|\d\d)\b"
_NAMED_MONTH = r"^(\d{1,2}[- ]\p{L}{3,9}[- ])(\d\d)($|[ ,T].*)"  # as a spreadsheet's 25-Mar-24
_LAST_OF_THIS_CENTURY = 68  # as for %y


def year_first(cells: pl.Series, day_first: bool | None) -> pl.Series:
    """Each as YEAR-MONTH-DAY, or null where the order is unclear. Other cells stay as they are."""
    cells = cells.str.replace_all("\u202f", " ", literal=True)
    if cells.str.contains(_NAMED_MONTH).any():
        before, year, rest = (cells.str.extract(_NAMED_MONTH, group) for group in (1, 2, 3))
        cells = (before + _whole(year) + rest).fill_null(cells)
    first, second, year = _numbers(cells)
    if not first.count():
        return cells
    is_clear = pl.repeat(True, len(cells), eager=True)
    if day_first is None:
        day_first = bool((first > 12).any())
        if day_first == (second > 12).any():
            is_clear = first == second
        if _may_open_with_the_year(cells):
            is_clear &= year.str.len_chars() == 4
    month, day = (second, first) if day_first else (first, second)
    written = _whole(year) + "-" + month.cast(pl.String) + "-" + day.cast(pl.String) + cells.str.replace(_YEAR_LAST, "")
    return written.set(~is_clear.fill_null(True), None).zip_with(first.is_not_null(), cells)


def refuse_unclear_order(unread: pl.DataFrame, origin: str, day_first: bool | None) -> None:
    """`unread` has the cells that could not be read."""
    first, second, year = _numbers(unread["cell"])
    if day_first is not None or not first.count():
        return
    if (first > 12).any() and (second > 12).any():
        line = unread.filter(first > 12)[LINE][0]
        refuse(
            unread, second > 12, origin, f"'{{cell}}' puts the month first, and line {line} the day; spell them alike"
        )
    if (first > 12).any():
        complaint = "'{cell}' may open with its day or its year; pass --reading.day_first true or --reading.date_format"
        refuse(unread, year.str.len_chars() == 2, origin, complaint)
    elif not (second > 12).any():
        complaint = "'{cell}' may put the day or the month first; pass --reading.day_first true or false"
        refuse(unread, first != second, origin, complaint)


def _numbers(cells: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
    """The year stays text."""
    first, second, year = (cells.str.extract(_YEAR_LAST, group) for group in (1, 2, 3))
    return first.cast(pl.Int32, strict=False), second.cast(pl.Int32, strict=False), year


def _whole(years: pl.Series) -> pl.Series:
    short = years.cast(pl.Int32, strict=False)
    whole = short + 1900 + 100 * (short <= _LAST_OF_THIS_CENTURY).cast(pl.Int32)
    return whole.cast(pl.String).zip_with((years.str.len_chars() == 2).fill_null(False), years)


def _may_open_with_the_year(cells: pl.Series) -> bool:
    """As 24/03/25 may. A column's days range more widely than its years."""
    first, second, year = _numbers(cells)
    is_short = (year.str.len_chars() == 2).fill_null(False)
    first, last = first.filter(is_short), year.filter(is_short).cast(pl.Int32, strict=False)
    if not len(first) or (second > 12).any() or ((last > 31) | (last == 0)).any():
        return False
    return first.n_unique() <= last.n_unique()
