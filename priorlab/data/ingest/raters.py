"""Several people's grades for one query and document."""

import polars as pl

from priorlab.core.console import notice
from priorlab.data.read.layouts import LIST_SEPARATOR
from priorlab.data.read.lists import BRACKETS, are_in_brackets, as_lists
from priorlab.data.read.text_files import LINE

PAIR = ["split", "query", "doc"]


def one_rating_a_row(frame: pl.DataFrame) -> pl.DataFrame:
    """A cell that lists grades has one from each rater."""
    grades = as_lists(frame["grade"], BRACKETS) if are_in_brackets(frame["grade"]) else frame["grade"]
    frame = frame.with_columns(grade=grades)
    if not grades.str.contains(LIST_SEPARATOR, literal=True).any():
        return frame
    rows = frame.with_columns(pl.col("grade").str.split(LIST_SEPARATOR)).explode("grade")
    return rows.with_columns(rater=pl.int_range(pl.len()).over(LINE).cast(pl.String))


def averaged(ratings: pl.DataFrame, origin: str) -> pl.DataFrame:
    shared = ratings.filter(pl.len().over(PAIR) > 1) if ratings["rater"].count() else ratings.clear()
    if not len(shared):
        return ratings
    same, alpha = agreement(shared)
    notice(
        f"{origin}: {shared.n_unique(PAIR):,} pairs have several raters, and get their mean grade. Two raters of a "
        f"pair agree {same:.0%} of the time, and Krippendorff's α for intervals is {alpha:.2f}"
    )
    return ratings.with_columns(pl.col("grade").mean().over(PAIR)).unique(PAIR, keep="first", maintain_order=True)


def agreement(ratings: pl.DataFrame) -> tuple[float, float]:
    """Of pairs that have several: how often two grades are the same, and α."""
    grade, count = pl.col("grade"), pl.len().over(PAIR)
    same = ((pl.len().over(*PAIR, "grade") - 1) / (count - 1)).mean()
    alpha = 1 - grade.var().over(PAIR).mean() / grade.var()
    return ratings.select(same.alias("same"), alpha.fill_nan(1.0)).row(0)
