"""Lists that were saved as text: ['a', 'b'], or a, b."""

import re

import polars as pl

from priorlab.data.read.layouts import LIST_SEPARATOR

BRACKETS = "[]"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = rf"""{_QUOTED}|[^,'"\[\]{{}}\s](?:[^,'"\[\]{{}}]*[^,'"\[\]{{}}\s])?"""
_IN_BRACKETS = rf"(?s)^[\[{{]\s*(?:(?:{_ITEM})\s*,?\s*)*[\]}}]$"
_PLURALS = r"(^|_)(tags|categories|genres|keywords|labels|topics|collections)$"
_SAMPLE, _MOST_WORDS = 20_000, 5


def separator_of(name: str, cells: pl.Series) -> str | None:
    """What parts the values of a column of lists. "Smith, John" is none, since its parts never change places."""
    cells = cells.drop_nulls()
    cells = cells.gather_every(1 + len(cells) // _SAMPLE)
    if not len(cells) or cells.str.contains(LIST_SEPARATOR, literal=True).any():
        return None
    if are_in_brackets(cells):
        return BRACKETS
    for separator in "|;,":
        several = cells.filter(cells.str.contains(separator, literal=True))
        if (
            not len(several) or several.str.contains(r"^\D{0,4}\d[\d.,\s]*,\d+(\.\d+)?\D{0,4}$").all()
        ):  # or they are numbers
            continue
        if re.search(_PLURALS, name) or _parts_recur(cells, separator):
            return separator
    return None


def are_in_brackets(cells: pl.Series) -> bool:
    """As Python, JSON, NumPy or PostgreSQL write a list."""
    return bool(cells.count() and cells.str.contains(_IN_BRACKETS).all() and not cells.str.contains(r"^\{.*\":").any())


def as_lists(cells: pl.Series, separator: str) -> pl.Series:
    value = pl.element()
    if separator != BRACKETS:
        values = cells.str.split(separator).list.eval(value.str.strip_chars())
        return values.list.eval(value.filter(value != "")).list.join(LIST_SEPARATOR).replace("", None)
    unquoted = value.str.replace(r"""(?s)^['"](.*)['"]$""", "${1}").str.replace_all(r"""\\(['"\\])""", "${1}")
    joined = cells.str.extract_all(_ITEM).list.eval(unquoted).list.join(LIST_SEPARATOR).replace("", None)
    return joined.zip_with(cells.str.contains(_IN_BRACKETS).fill_null(False), cells)


def _parts_recur(cells: pl.Series, separator: str) -> bool:
    """Whether most lists have a short value that stands first in one cell, and later in another."""
    parts = cells.unique().str.split(separator).alias("value").to_frame().with_row_index("cell").explode("value")
    parts = parts.with_columns(pl.col("value").str.strip_chars(), is_first=pl.col("cell").is_first_distinct())
    if parts["value"].str.count_matches(r"\S+").sum() > _MOST_WORDS * len(parts):
        return False
    parts = parts.with_columns(moves=pl.col("is_first").n_unique().over("value") > 1)
    lists = parts.group_by("cell").agg(pl.col("moves").any(), pl.len()).filter(pl.col("len") > 1)
    return 2 * lists["moves"].sum() > len(lists)
