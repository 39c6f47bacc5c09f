"""What a row of a log says happened: that a result was shown, or that it was chosen."""

import re
from collections.abc import Mapping

import polars as pl

from priorlab.core.errors import PriorlabError, some
from priorlab.data.read.checks import refuse
from priorlab.data.read.layouts import plain_name
from priorlab.data.read.text_files import LINE

_YES, _NO = ["true", "t", "yes", "y"], ["false", "f", "no", "n"]
_SHOWN = r"^((\w+_)?(impressions?|impressed|shown?|display(ed)?|served|exposure|skip(ped)?)|view_item_list)$"
_CLICK = r"^(\w+_)?(clicks?|clicked|click_?through)$|^select(ed|_item|_content)?$"
_CART, _PURCHASE = r"^(cart|add(ed)?_?to_?(cart|basket))$", r"^(purchase[ds]?|buy|bought|order(ed)?|conversion)$"


_FAVOURABLE = (
    r"^((product|item|page|result|search_result|document|detail)_)?"
    r"(click(ed|s|_?through)?|view(ed|s)?|pageview|open(ed)?|read|play(ed)?|watch(ed)?|like[ds]?|up_?vote[ds]?|vote[ds]?"
    r"|rat(e|ed|ing)|favou?rited?|bookmark(ed)?|saved?|shared?|download(ed)?|select(ed)?|cart|add(ed)?_?to_?(cart|wishlist)"
    r"|buy|bought|order(ed)?|purchase[ds]?|transaction|conversion)(_(item|product))?$"
)


def click_counts(frame: pl.DataFrame, column: str, origin: str) -> pl.Series:
    """From numbers, or words for yes and no. An empty cell is 0."""
    word, number = pl.col(column).str.to_lowercase(), pl.col(column).cast(pl.Float64, strict=False)
    is_known = word.is_null() | word.is_in(_YES + _NO) | (number.is_finite() & (number >= 0)).fill_null(False)
    refuse(frame, ~is_known, origin, f"{column} is '{{{column}}}', which is neither a count nor true or false")
    return frame.select(number.fill_null(word.is_in(_YES).fill_null(False).cast(pl.Float64))).to_series()


def is_impression(actions: pl.Series) -> pl.Series:
    return _plain(actions).str.contains(_SHOWN).fill_null(False)


def click_rewards(actions: pl.Series, weights: Mapping[str, float]) -> pl.Series:
    """In a click log; null for an action that is not known. A cart or a purchase is worth at least the step before."""
    rewards, least = given_weights(actions, weights), 1.0
    for pattern in (_CLICK, _CART, _PURCHASE):
        least = next((weight for name, weight in weights.items() if re.search(pattern, plain_name(name))), least)
        is_unweighted = rewards.is_null() & _plain(actions).str.contains(pattern).fill_null(False)
        rewards = rewards.set(is_unweighted, least)
    return rewards


def given_weights(actions: pl.Series, weights: Mapping[str, float]) -> pl.Series:
    """The user's weight for each row's action; null where there is none."""
    by_name = {plain_name(name): weight for name, weight in weights.items()}
    return _plain(actions).replace_strict(by_name, default=None, return_dtype=pl.Float64)


def weighted_by_action(values: pl.Series, frame: pl.DataFrame, weights: Mapping[str, float], origin: str) -> pl.Series:
    """An action that is not plainly in a document's favour needs a weight, unless its value is negative."""
    actions = frame["action"]
    given = given_weights(actions, weights)
    is_unknown = given.is_null() & (values > 0) & ~_plain(actions).str.contains(_FAVOURABLE).fill_null(True)
    if is_unknown.any():
        unknown = actions.filter(is_unknown).unique().sort()
        example = ", ".join(f"{plain_name(name)}: N" for name in unknown.head(8))
        raise PriorlabError(
            f"{origin}, line {frame.filter(is_unknown)[LINE][0]}: is {some(unknown, 8)} for a document, or against it? "
            f"Give each action a weight, negative for against and 0 to leave it out: --reading.actions '{{{example}}}'"
        )
    return (given * values.abs()).zip_with((given < 0).fill_null(False), given.fill_null(1) * values)


def _plain(actions: pl.Series) -> pl.Series:
    names = actions.drop_nulls().unique()
    return actions.replace(names, [plain_name(name) for name in names]) if len(names) else actions
