"""Numbers written as 1.234,5."""

import polars as pl

from priorlab.data.read.checks import refuse
from priorlab.data.read.text_files import LINE

_COMMA_STYLE = r"^[+-]?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?$"
_MAYBE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_HUNDREDS, _CENTS = r"^[+-]?[1-9]\d\d$", r"^[+-]?[\d.]+,\d\d?$"


def with_point(cell: pl.Expr) -> pl.Expr:
    rewritten = cell.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    return pl.when(cell.str.contains(_COMMA_STYLE) & ~_has_points(cell)).then(rewritten).otherwise(cell)


def refuse_doubtful_points(batch: pl.DataFrame, columns: list[str], origin: str) -> None:
    """1.652 is in doubt beside a 756 in its column or a 30,82 in any, unless a 1.65 settles it."""
    doubtful = [name for name in columns if batch[name].str.contains(_MAYBE_THOUSANDS).any()]
    if not doubtful:
        return
    has_commas = any(batch[name].str.contains(_CENTS).any() for name in columns)
    cell = pl.col("cell")
    is_in_doubt = (cell.str.contains(_HUNDREDS).any() | has_commas) & ~_has_points(cell)
    complaint = (
        "the point in the {column} '{cell}' may mark thousands. "
        "If so pass --reading.decimal_comma true, and if not, false"
    )
    for name in doubtful:
        cells = batch.select(LINE, cell=pl.col(name), column=pl.lit(name))
        refuse(cells, cell.str.contains(_MAYBE_THOUSANDS) & is_in_doubt, origin, complaint)


def _has_points(cell: pl.Expr) -> pl.Expr:
    """Whether the column has a point that can only be a decimal one."""
    return (cell.str.contains(r"^[+-]?\d*\.\d+$") & ~cell.str.contains(_COMMA_STYLE)).any()
