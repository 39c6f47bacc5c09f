"""Checks on a table's cells. Each failure names the file, the line and the value."""

import polars as pl

from priorlab.core.errors import PriorlabError
from priorlab.data.read.amounts import amounts
from priorlab.data.read.text_files import LINE

_MOST_ODD = 0.1  # of a column's filled cells
_SMALLEST = 1e-290  # below which a number's inverse is not finite
MISSING = ["na", "n/a", "#n/a", "null", "none", "nan", "nat", "-"]  # in optional cells, in any case


def refuse(frame: pl.DataFrame, wrong: pl.Expr | pl.Series, origin: str, complaint: str) -> None:
    """Stop at the first wrong row. `complaint` may quote its cells as `{column}`."""
    bad = frame.filter(wrong).head(1)
    if len(bad):
        row = {name: str(value)[:80] for name, value in bad.row(0, named=True).items()}
        raise PriorlabError(f"{origin}, line {row[LINE]}: {complaint.format_map(row)}")


def require_cells(frame: pl.DataFrame, origin: str, *columns: str) -> None:
    for column in columns:
        if frame[column].has_nulls():
            refuse(frame, pl.col(column).is_null(), origin, f"the {column} is missing")


def require_unique(frame: pl.DataFrame, origin: str, columns: list[str], complaint: str) -> None:
    """`complaint` may also quote `{first}`, the line of the earlier row."""
    # Sorted hashes find the suspects in a fraction of the time and memory that grouping takes.
    hashes = frame.select(columns).hash_rows()
    ordered = hashes.sort()
    suspects = frame.filter(hashes.is_in(ordered.filter(ordered == ordered.shift()).implode()))
    marked = suspects.with_columns(first=pl.col(LINE).min().over(columns))
    refuse(marked, pl.col(LINE) != pl.col("first"), origin, complaint)


def numbers(frame: pl.DataFrame, column: str, origin: str) -> pl.Series:
    """The column as finite floats; empty cells stay null."""
    values = frame[column].cast(pl.Float64, strict=False)
    if values.is_finite().sum() < frame[column].count():
        wrong = frame[column].is_not_null() & ~values.is_finite().fill_null(False)
        hint = comma_hint(frame[column].filter(wrong)[0])
        refuse(frame, wrong, origin, f"the {column} '{{{column}}}' is not a finite number{hint}")
    return values


def as_numbers(cells: pl.Series) -> pl.Series:
    """A field's cells as finite floats, where they are numbers, truth values or prices; else null."""
    values = cells.cast(pl.Float64, strict=False)
    if values.null_count() > cells.null_count():
        cells = cells.str.strip_prefix("'")  # by which an export keeps a spreadsheet from running -2
        truths = cells.str.to_lowercase().replace_strict({"true": 1.0, "false": 0.0}, default=None)
        values = amounts(cells).fill_null(cells.cast(pl.Float64, strict=False)).fill_null(truths)
    values = values.set((values.abs() < _SMALLEST).fill_null(False), 0.0)
    return values.set(~values.is_finite().fill_null(False), None)


def odd_cells(cells: pl.Series, values: pl.Series) -> pl.Series:
    """Those that are filled, and that `as_numbers` could not read."""
    return cells.filter(cells.is_not_null() & values.is_null())


def are_few(odd: pl.Series, cells: pl.Series) -> bool:
    """Whether a column of numbers may take these for missing. One with a digit in doubt may be its largest number."""
    is_in_doubt = odd.str.contains(r"^\D{0,4}\d{1,3}[.,]\d{3}\D{0,4}$").any()
    return len(odd) <= _MOST_ODD * cells.count() and not is_in_doubt


def comma_hint(cell: str) -> str:
    return "; if its comma is a decimal mark, pass --reading.decimal_comma true" if "," in cell else ""


def without_placeholders(cells: pl.Series) -> pl.Series:
    return cells.set(cells.str.to_lowercase().is_in(MISSING).fill_null(False), None)
