"""Which side won a live test. It reads only clicks and teams, and assumes nothing about how people browse."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Unpack

import polars as pl

from priorlab.core.console import notice
from priorlab.core.table import Table
from priorlab.data.ingest.logs.teams import TEAMS, read_team_log
from priorlab.data.keywords import ReadKeywords
from priorlab.data.read.layouts import CLICKS
from priorlab.data.read.tables import TableReader, each_table, reader
from priorlab.data.source import Source
from priorlab.metrics.sequential import growth_needed, radius, rate_difference, rejects, share_interval

_FEWEST = 30  # units a side, and clicks in all, before an A/B test trusts its standard error
_LEAST_LEAD = 0.01  # that a forecast assumes: of the votes, or of the clicks


@dataclass(frozen=True)
class LiveTest:
    """The outcome of a live test. `print` shows the verdict. The 95% interval stays valid however often you look."""

    kind: Literal["interleaving", "A/B"]  # `interleaving` or `A/B`, as the log's teams show
    unit: Literal["user", "search"]  # the unit of the test: `user` if the log has users, otherwise `search`
    searches: int  # the number of searches that were counted
    estimate: float  # the new side's share of the votes; in an A/B test, its gain in clicks a search
    low: float  # the lower end of the estimate's 95% interval
    high: float  # the upper end of that interval
    # a rough forecast of the searches still needed, if the lead so far (at least 1%) is the true one.
    # It is 0 once a side has won, and None if it is too early to say
    more_searches: int | None
    figures: str  # the estimate, in words
    tables: list[Table]  # the counts for each side

    @property
    def winner(self) -> Literal["new", "old"] | None:
        """`new` or `old`, or None while the interval includes a tie."""
        even = 0.5 if self.kind == "interleaving" else 0.0
        if self.low > even:
            return "new"
        return "old" if self.high < even else None

    @property
    def verdict(self) -> str:
        """The winner and the estimate, in words."""
        if self.winner:
            return f"The {self.winner} side has won. {self.figures}"
        if self.more_searches is None:
            return f"Neither side has won yet. {self.figures}"
        forecast = f"It probably needs about {self.more_searches:,} more searches."
        return f"Neither side has won yet. {self.figures} {forecast}"

    def __str__(self) -> str:
        return self.verdict


def live_test(clicks: Any, **settings: Unpack[ReadKeywords]) -> LiveTest:
    """Judge a log that has a `team` column: a file, a list of files or a DataFrame.

    `settings` may be `columns` and `reading`, as in a config. The log needs search ids, so counts will not do.
    In a log of events, a click takes its impression's team. Beside a list of results, give one team, or a list
    with `none` for no team. An A/B test needs 30 clicks, and 30 searches or users on each side.
    """
    log = read_team_log(log_readers(clicks, **settings))
    return _interleaved(log.searches) if log.is_interleaved else _split(log.searches)


def log_readers(clicks: Any, **settings: Unpack[ReadKeywords]) -> list[TableReader]:
    source = Source.parse(dict(settings))
    if isinstance(each_table(clicks)[0], str):
        clicks = Source.parse({"clicks": clicks}).clicks  # which expands ~
    return [reader(table, CLICKS, source) for table in each_table(clicks)]


def _interleaved(searches: pl.DataFrame) -> LiveTest:
    """Each unit votes for the side whose results it clicked more, so a bot has one vote."""
    units, unit = _units(searches)
    votes = {
        "new": int((units["new_clicks"] > units["old_clicks"]).sum()),
        "old": int((units["new_clicks"] < units["old_clicks"]).sum()),
    }
    cast = sum(votes.values())
    low, high = share_interval(votes["new"], votes["old"])
    share, more = math.nan, None
    figures = f"No {unit} has preferred a side."
    if not searches["new"].sum():
        figures = "No result has a team: the two sides rank alike, or the teams were not logged."
    if cast:
        share = votes["new"] / cast
        ahead = 0.5 + max(abs(share - 0.5), _LEAST_LEAD)
        growth = growth_needed(lambda times: rejects(times * cast * ahead, times * cast * (1 - ahead), 0.5))
        more = _more(searches, growth) if low <= 0.5 <= high else 0
        figures = (
            f"Of {cast:,} {_plural(unit)} that preferred a side, {share:.1%} preferred the new one "
            f"(95% interval {low:.1%} to {high:.1%})."
        )
    rows = [
        {"team": team, "results": units[team].sum(), "clicks": units[f"{team}_clicks"].sum(), "votes": votes[team]}
        for team in TEAMS
    ]
    note = f"Each {unit} votes for the side with more of its clicks. The interval stays valid however often you look."
    table = Table(f"Interleaving, on {len(searches):,} searches", rows, [note])
    return LiveTest("interleaving", unit, len(searches), share, low, high, more, figures, [table])


def _split(searches: pl.DataFrame) -> LiveTest:
    if outside := searches.select((pl.col("new") + pl.col("old") == 0).sum()).item():
        notice(f"{outside:,} searches have no team, and are left out")
    searches = searches.with_columns(pl.col(TEAMS).clip(upper_bound=1)).filter(pl.col("new") + pl.col("old") > 0)
    units, unit = _units(searches)
    clicks, counts = units.select("new_clicks", "old_clicks").to_numpy(), units.select(TEAMS).to_numpy()
    gain, error = rate_difference(clicks.astype(float), counts.astype(float))
    rates, fewest = clicks.sum(0) / counts.sum(0), int((counts > 0).sum(0).min())
    reach, more = math.inf, None
    figures = f"An A/B test needs at least {_FEWEST} clicks, and {_FEWEST} {_plural(unit)} on each side."
    if min(fewest, clicks.sum()) >= _FEWEST and error > 0:
        reach = radius(error, fewest)
        lead = max(abs(gain), _LEAST_LEAD * rates.max())
        growth = growth_needed(lambda times: radius(error / math.sqrt(times), times * fewest) < lead)
        more = _more(searches, growth) if abs(gain) <= reach else 0
        figures = (
            f"The new side's gain is {gain:+.4f} clicks a search "
            f"(95% interval {gain - reach:+.4f} to {gain + reach:+.4f})."
        )
    rows = [
        {"team": team, "searches": units[team].sum(), "clicks": units[f"{team}_clicks"].sum(), "clicks a search": rate}
        for team, rate in zip(TEAMS, rates.tolist(), strict=True)
    ]
    note = f"Counted by {unit}. The interval stays valid however often you look."
    table = Table(f"An A/B test, on {len(searches):,} searches", rows, [note])
    return LiveTest("A/B", unit, len(searches), gain, gain - reach, gain + reach, more, figures, [table])


def _units(searches: pl.DataFrame) -> tuple[pl.DataFrame, Literal["user", "search"]]:
    """One user's searches are not independent, so they are summed. A search without a user stands alone."""
    alone = pl.when(pl.col("user").is_null()).then("search")
    units = searches.group_by("user", alone).agg(pl.col("new", "old", "new_clicks", "old_clicks").sum())
    return units, "user" if searches["user"].count() else "search"


def _more(searches: pl.DataFrame, growth: float) -> int:
    """Rounded up to two figures, since it is only a forecast."""
    more = max(1, math.ceil(len(searches) * (growth - 1)))
    step = 10 ** max(0, len(str(more)) - 2)
    return step * math.ceil(more / step)


def _plural(unit: str) -> str:
    return "users" if unit == "user" else "searches"
