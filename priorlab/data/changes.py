"""How a newer corpus differs from the one that a run was fitted on, in ways that would mislead its priors."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from priorlab.core.errors import some
from priorlab.data.corpus import Corpus
from priorlab.data.read.checks import as_numbers, without_placeholders

_SAMPLE, _ENOUGH = 50_000, 20  # documents
_OTHER_UNITS = 8  # a typical value that moves by this factor has changed its unit
_RESPELLED = 0.05  # of a field's cells, both gone and new


@dataclass(frozen=True)
class Change:
    field: str  # a user's column, or id, text or date
    message: str


def changes(old: Corpus, new: Corpus) -> list[Change]:
    """Values are compared over the documents that both have, where there are enough, so that growth is no change."""
    if not len(old) or not len(new):
        return []
    places = new.rows_of(old.ids)
    old_rows = np.flatnonzero(places >= 0)
    old_rows = old_rows[:: 1 + len(old_rows) // _SAMPLE]
    new_rows = places[old_rows]
    found = [Change("id", message)] if (message := _renamed(old, new, places)) else []
    messages = {
        "text": _emptied(old.words > 0, new.words > 0),
        "date": _emptied(~np.isnan(old.dates), ~np.isnan(new.dates)),
    }
    for name in old.field_names:
        before = without_placeholders(old.field(name))
        after = without_placeholders(new.field(name)) if name in new.field_names else before.clear(len(new))
        if len(old_rows) >= min(_ENOUGH, len(old), len(new)):
            altered = _altered(before.gather(old_rows).drop_nulls(), after.gather(new_rows).drop_nulls())
        else:
            altered = _out_of_range(before.drop_nulls().head(_SAMPLE), after.drop_nulls().head(_SAMPLE))
        messages[name] = _emptied(before.is_not_null().to_numpy(), after.is_not_null().to_numpy()) or altered
    return found + [Change(name, f"the field '{name}' {text}") for name, text in messages.items() if text]


def most_are_gone(old: Corpus, new: Corpus) -> str:
    gone = int((new.rows_of(old.ids) < 0).sum())
    return f"{gone:,} of the run's {len(old):,} documents are not in it" if 2 * gone > len(old) else ""


def _renamed(old: Corpus, new: Corpus, places: np.ndarray) -> str:
    """`places` are the old documents' rows in the new corpus. A corpus of new documents alone has renamed none."""
    is_new = old.rows_of(new.ids) < 0
    gone_texts = old.text_keys[(places < 0) & (old.words > 0)]
    has_moved = is_new & np.isin(new.text_keys, gone_texts)
    is_replaced = not len(gone_texts) and is_new.all() and 2 * len(new) > len(old)
    if 2 * has_moved.sum() <= len(new) and not is_replaced:
        return ""
    return f"the ids have changed: {some(old.ids.filter(places < 0))} then, and {some(new.ids.filter(is_new))} now"


def _out_of_range(before: pl.Series, after: pl.Series) -> str:
    """Of other documents, whose values may well differ: new ones have few votes, and high serial numbers."""
    old, new = (as_numbers(cells) for cells in (before, after))
    if min(len(old), len(new)) < _ENOUGH or old.has_nulls():
        return ""
    if new.has_nulls():
        return _altered(before, after)
    low, high = np.quantile(old.to_numpy(), (0.01, 0.99))
    is_usual = low <= np.median(new.to_numpy()) <= high
    return "" if is_usual else _rescaled(old.to_numpy(), new.to_numpy())


def _emptied(was_filled: np.ndarray, is_filled: np.ndarray) -> str:
    before, after = was_filled.mean(), is_filled.mean()
    is_by_chance = (1 - before) ** len(is_filled) > 1e-3  # a few documents may all lack what many do
    if after >= before / 2 or is_by_chance:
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
