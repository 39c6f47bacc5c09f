"""How a newer corpus differs from the one that a run was fitted on, in ways that would mislead its priors."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from priorlab.core.errors import some
from priorlab.data.checks import as_numbers, without_placeholders
from priorlab.data.corpus import Corpus

_SAMPLE = 50_000
_OTHER_UNITS = 8  # a typical value that moves by this factor has changed its unit
_RESPELLED = 0.05  # of a field's cells, both gone and new


@dataclass(frozen=True)
class Change:
    field: str  # a user's column, or id, text or date
    message: str


def changes(old: Corpus, new: Corpus) -> list[Change]:
    """Values are compared over the documents that both have, where there are any, so that growth is no change."""
    if not len(old) or not len(new):
        return []
    places = new.rows_of(old.ids)
    old_rows = np.flatnonzero(places >= 0)
    new_rows = places[old_rows]
    found = []
    if not len(old_rows):
        found.append(Change("id", f"no id is as it was: {some(old.ids)} then, and {some(new.ids)} now"))
        old_rows, new_rows = np.arange(len(old)), np.arange(len(new))
    old_rows, new_rows = (rows[:: 1 + len(rows) // _SAMPLE] for rows in (old_rows, new_rows))

    messages = {
        "text": _emptied(old.words > 0, new.words > 0),
        "date": _emptied(~np.isnan(old.dates), ~np.isnan(new.dates)),
    }
    for name in old.field_names:
        before = without_placeholders(old.field(name))
        after = without_placeholders(new.field(name)) if name in new.field_names else before.clear(len(new))
        message = _emptied(before.is_not_null().to_numpy(), after.is_not_null().to_numpy())
        messages[name] = message or _altered(before.gather(old_rows).drop_nulls(), after.gather(new_rows).drop_nulls())
    return found + [Change(name, f"the field '{name}' {text}") for name, text in messages.items() if text]


def _emptied(was_filled: np.ndarray, is_filled: np.ndarray) -> str:
    before, after = was_filled.mean(), is_filled.mean()
    if after >= before / 2:
        return ""
    now = f"for {after:.0%} now" if after else "is now empty"
    return f"was filled for {before:.0%} of documents, and {now}"


def _altered(before: pl.Series, after: pl.Series) -> str:
    if not len(before) or not len(after):
        return ""
    old_numbers, new_numbers = (as_numbers(cells) for cells in (before, after))
    if not old_numbers.has_nulls():
        if new_numbers.has_nulls():
            others = after.filter(new_numbers.is_null()).unique().sort()
            return f"had values such as {some(before.unique().sort())}, and now has {some(others)}"
        return _rescaled(old_numbers.to_numpy(), new_numbers.to_numpy())
    gone = before.filter(~before.is_in(after.unique().implode()))
    come = after.filter(~after.is_in(before.unique().implode()))
    is_category = before.n_unique() <= len(before) / 2
    if is_category and len(gone) >= _RESPELLED * len(before) and len(come) >= _RESPELLED * len(after):
        old_values, new_values = (some(cells.unique().sort()) for cells in (gone, come))
        return f"had the values {old_values}, and now has {new_values} in their place"
    return ""


def _rescaled(before: np.ndarray, after: np.ndarray) -> str:
    before, after = (np.abs(values[np.isfinite(values) & (values != 0)]) for values in (before, after))
    if not len(before):
        return ""
    if not len(after):
        return "is now 0 throughout"
    old, new = np.median(before), np.median(after)
    if 1 / _OTHER_UNITS < new / old < _OTHER_UNITS:
        return ""
    return f"seems to be in other units: its typical value was {old:g}, and is now {new:g}"
