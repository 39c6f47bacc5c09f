"""The shapes that a log comes in. Each becomes the same rows: one for each result that was shown, or acted on.

A row has a `doc` and a `position`; `shown`, `clicked` and `reward`, which are counts; and whichever of `search`,
`query`, `query_text`, `user`, `page` and `time` are known. An event that only reports a click has
`shown` 0.
"""

from collections import Counter

import polars as pl

from priorlab.core.errors import PriorlabError
from priorlab.data.ingest.events import click_counts, click_rewards, is_impression
from priorlab.data.read.checks import numbers, refuse
from priorlab.data.read.layouts import LIST_SEPARATOR
from priorlab.data.source import Reading

_OF_A_SEARCH = {"shown": 1.0, "clicked": 0.0, "reward": 0.0}
_LATER_ACTIONS = ("cart", "purchase")


def as_rows(batch: pl.DataFrame, origin: str, reading: Reading, unknown_actions: Counter[str]) -> pl.DataFrame:
    """Other actions are counted in `unknown_actions`, by their rows that name one."""
    batch = _with_search(batch)
    is_list = batch["shown_list"].is_not_null()
    parts = [_from_lists(batch.filter(is_list))] if is_list.any() else []
    others = batch.filter(~is_list) if parts else batch
    if others["impressions"].count():
        parts.append(_from_counts(others, origin, reading))
    elif others["clicked"].count() or not others["action"].count():
        parts.append(_from_results(others, origin, reading))
    else:
        parts.append(_from_events(others, reading, unknown_actions))
    return pl.concat(parts)


def _with_search(batch: pl.DataFrame) -> pl.DataFrame:
    """In UBI, `query_id` names one search. In Metarank, a list of results is known by its event's id."""
    if batch["user_query"].count() or batch["ubi_doc"].count():
        batch = batch.with_columns(
            search=pl.coalesce("search", "query"),
            query=pl.lit(None, pl.String),
            query_text=pl.coalesce("user_query", "query_text"),
            doc=pl.coalesce("doc", "ubi_doc"),
        )
    return batch.with_columns(pl.coalesce("search", pl.when(pl.col("shown_list").is_not_null()).then("event_id")))


def _from_lists(batch: pl.DataFrame) -> pl.DataFrame:
    docs = pl.col("shown_list").str.split(LIST_SEPARATOR)
    listed = batch.with_columns(doc=docs, position=pl.int_ranges(1, docs.list.len() + 1)).explode("doc", "position")
    return listed.with_columns(pl.col("position").cast(pl.String), **_OF_A_SEARCH)


def _from_results(batch: pl.DataFrame, origin: str, reading: Reading) -> pl.DataFrame:
    clicks = click_counts(batch, "clicked", origin)
    if not reading.repeated_clicks:
        complaint = (
            "clicked is {clicked}, so each row may count several searches. Name the column that says how often it "
            "was shown with --columns.clicks.impressions NAME; or, if a row is one result of one search, pass "
            "--reading.repeated_clicks true"
        )
        refuse(batch, (clicks > 1) & batch["search"].is_null(), origin, complaint)
    reward = clicks.clip(upper_bound=1) * _weight("click", reading)
    for action in _LATER_ACTIONS:
        if batch[action].count():
            reward_of_action = click_counts(batch, action, origin).clip(upper_bound=1) * _weight(action, reading)
            reward = reward.zip_with(reward >= reward_of_action, reward_of_action)
    return batch.with_columns(shown=1.0, clicked=((reward > 0) | (clicks > 0)).cast(pl.Float64), reward=reward)


def _from_counts(batch: pl.DataFrame, origin: str, reading: Reading) -> pl.DataFrame:
    shown, clicks = numbers(batch, "impressions", origin).fill_null(0), click_counts(batch, "clicked", origin)
    refuse(batch, shown < 0, origin, "{impressions} is not a count of impressions")
    if clicks.sum() > shown.sum():
        raise PriorlabError(f"{origin} has more clicks than impressions; name them with --columns.clicks.impressions")
    # Each count is a part of the one before it, and adds what its action is worth beyond that one.
    steps, weights = [clicks], [_weight("click", reading)]
    for action in _LATER_ACTIONS:
        if batch[action].count():
            steps.append(click_counts(batch, action, origin))
            weights.append(_weight(action, reading))
    reached = [pl.DataFrame(dict(zip("abc", steps[n:], strict=False))).max_horizontal() for n in range(len(steps))]
    gains = [weight - before for weight, before in zip(weights, [0.0, *weights], strict=False)]
    reward = sum(count * gain for count, gain in zip(reached, gains, strict=True))
    mean_position = pl.col("position").cast(pl.Float64, strict=False).round().cast(pl.String)
    return batch.with_columns(mean_position, shown=shown, clicked=reached[0], reward=reward).filter(pl.col("shown") > 0)


def _from_events(batch: pl.DataFrame, reading: Reading, unknown_actions: Counter[str]) -> pl.DataFrame:
    is_generic = pl.col("action").str.to_lowercase() == "interaction"
    action = pl.when(is_generic).then(pl.coalesce("action_kind", "action")).otherwise("action")
    actions = batch.select(action).to_series()
    reward, is_shown = click_rewards(actions, reading.actions), is_impression(actions)
    unknown = pl.DataFrame({"action": actions.fill_null(""), "doc": batch["doc"]}).filter(reward.is_null() & ~is_shown)
    unknown_actions.update(dict(unknown.group_by("action").agg(pl.col("doc").count()).iter_rows()))
    reward = reward.fill_null(0).clip(lower_bound=0)
    rows = batch.with_columns(shown=is_shown.cast(pl.Float64), clicked=(reward > 0).cast(pl.Float64), reward=reward)
    # An event of a search itself may be the only one that has its query.
    return rows.filter(is_shown | (reward > 0) | (pl.col("doc").is_null() & pl.col("search").is_not_null()))


def _weight(action: str, reading: Reading) -> float:
    return float(max(0.0, click_rewards(pl.Series([action]), reading.actions)[0]))
