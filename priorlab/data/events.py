"""What a row of a log says happened: that a result was shown, or that it was chosen."""

import polars as pl

from priorlab.data.checks import refuse
from priorlab.data.layouts import plain_name

_YES, _NO = ["true", "t", "yes", "y"], ["false", "f", "no", "n"]
_SHOWN = r"^(\w+_)?(impressions?|impressed|shown?|displayed|display|served|exposure|skip|skipped)$"
_CLICK = r"^(\w+_)?(clicks?|clicked|click_?through)$"


def is_clicked(frame: pl.DataFrame, origin: str) -> pl.Series:
    """By the column `clicked`: a number, or a word for yes or no. An empty cell is no."""
    word, number = pl.col("clicked").str.to_lowercase(), pl.col("clicked").cast(pl.Float64, strict=False)
    is_known = word.is_null() | word.is_in(_YES + _NO) | (number.is_finite() & (number >= 0)).fill_null(False)
    refuse(frame, ~is_known, origin, "clicked is '{clicked}', which is neither a count nor true or false")
    return frame.select(word.is_in(_YES).fill_null(False) | (number > 0).fill_null(False)).to_series()


def is_impression(actions: pl.Series) -> pl.Series:
    return _plain(actions).str.contains(_SHOWN).fill_null(False)


def is_click(actions: pl.Series) -> pl.Series:
    return _plain(actions).str.contains(_CLICK).fill_null(False)


def _plain(actions: pl.Series) -> pl.Series:
    names = actions.drop_nulls().unique()
    return actions.replace(names, [plain_name(name) for name in names]) if len(names) else actions
