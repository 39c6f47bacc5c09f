"""The log of a live test, whose `team` column says which side chose each result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from priorlab.core.console import notice, progress
from priorlab.core.errors import PriorlabError, some
from priorlab.data.ingest.logs import tidy
from priorlab.data.ingest.logs.click_log import check_actions, compact, distinct_digests
from priorlab.data.ingest.logs.shapes import as_rows
from priorlab.data.read.checks import MISSING, refuse
from priorlab.data.read.layouts import LIST_SEPARATOR
from priorlab.data.read.tables import TableReader

TEAMS = ("new", "old")
_NO_TEAM = [*MISSING, "", "\\n", "<na>", "nil"]  # databases write a null as \N
_IF_UNRELATED = "If this is not the log of a live test, pass --columns.clicks.team null"


@dataclass(frozen=True)
class TeamLog:
    # A row a search: its `user`, how many results were `new` and `old`, and `new_clicks` and `old_clicks`.
    searches: pl.DataFrame
    is_interleaved: bool  # if not, it is an A/B test


def is_live_test(readers: Sequence[TableReader]) -> bool:
    """Whether it has a column of teams, unless those are plainly something else, such as football clubs."""
    names: set[str] = set()
    for reader in readers:
        for batch in reader.batches():
            names.update(_named(batch["team"].unique().str.split(LIST_SEPARATOR).explode()).drop_nulls())
            if names.intersection(TEAMS) or reader.layout.named.get("team"):
                return True
            has_header = reader.format is not None and not reader.format.has_types
            if has_header and "team" not in reader.roles_found:
                break
    # Two names may be a test's sides, and an offline verdict's exit status must not pass for a win.
    if len(names) > len(TEAMS):
        notice(f"the log's teams are {some(sorted(names))}, not 'new' and 'old', so it is not read as a live test")
        return False
    return any("team" in reader.roles_found for reader in readers)


def read_team_log(readers: Sequence[TableReader]) -> TeamLog:
    """The files are one log: a search in one may have its clicks in another."""
    origin, unknown_actions = ", ".join(reader.origin for reader in readers), Counter[str]()
    distinct_digests(readers)
    rows = pl.concat([_read(reader, number, unknown_actions) for number, reader in enumerate(readers)])
    if not any("team" in reader.roles_found for reader in readers):
        raise PriorlabError(f"{origin} has no column of teams; name it with --columns.clicks.team NAME")
    check_actions(rows, unknown_actions, origin)
    cure = "A live test compares clicks within each search; name its id with --columns.clicks.search NAME"
    rows = tidy.without(rows, pl.col("search").is_null(), "have no search id", origin, cure)
    searches = _by_search(_by_result(tidy.shared_in_search(rows, "user")))
    _require_two_sides(searches, origin)
    return TeamLog(searches, _is_interleaved(searches, origin))


def _read(reader: TableReader, number: int, unknown_actions: Counter[str]) -> pl.DataFrame:
    batches = []
    for raw in progress(reader.batches(), "Reading the log"):
        batch = as_rows(raw, reader.origin, reader.reading, unknown_actions)
        rows = compact(batch, number).select("search", "user", "doc", "shown", "clicked")
        batches.append(rows.with_columns(team=_teams(batch, reader.origin)))
    return reader.join(batches)


def _teams(batch: pl.DataFrame, origin: str) -> pl.Series:
    """Beside a list of results, a list of teams has one for each."""
    cells = batch["team"]
    is_list = cells.str.contains(LIST_SEPARATOR, literal=True).fill_null(False) & batch["shown_list"].is_not_null()
    if is_list.any():
        lists = cells.str.split(LIST_SEPARATOR)
        differs = lists.list.len() != batch["shown_list"].str.split(LIST_SEPARATOR).list.len()
        refuse(batch, is_list & differs, origin, "its teams are not as many as its results; write 'none' for no team")
        places = batch["position"].cast(pl.Int64, strict=False) - 1
        cells = lists.list.get(places, null_on_oob=True).zip_with(is_list, cells)
    names = _named(cells)
    unknown = names.filter(~names.is_in(TEAMS)).unique().sort()
    if len(unknown):
        raise PriorlabError(f"{origin}: a team is 'new', 'old' or empty, not {some(unknown)}. {_IF_UNRELATED}")
    return names.cast(pl.Enum(TEAMS))


def _named(cells: pl.Series) -> pl.Series:
    names = cells.str.to_lowercase()
    return names.set(names.is_in(_NO_TEAM).fill_null(False), None)


def _by_result(rows: pl.DataFrame) -> pl.DataFrame:
    """A click event takes its impression's team, and a result takes that of an event of the search as a whole."""
    team = pl.col("team")
    of_result = team.drop_nulls().first().over("search", "doc")
    of_search = team.filter(pl.col("doc").is_null()).drop_nulls().first().over("search")
    if rows["doc"].has_nulls() or (rows["shown"] == 0).any():
        rows = rows.with_columns(pl.coalesce(team, of_result, of_search)).drop_nulls("doc")
    return rows.group_by("search", "doc", "team").agg(pl.col("user").max(), pl.col("clicked").max() > 0)


def _by_search(results: pl.DataFrame) -> pl.DataFrame:
    shown = {team: (pl.col("team") == team).sum() for team in TEAMS}
    clicks = {f"{team}_clicks": ((pl.col("team") == team) & pl.col("clicked")).sum() for team in TEAMS}
    return results.group_by("search").agg(pl.col("user").max(), results=pl.len(), **shown, **clicks)


def _require_two_sides(searches: pl.DataFrame, origin: str) -> None:
    present = [team for team in TEAMS if searches[team].sum()]
    if len(present) == 1:
        raise PriorlabError(f"{origin} has only the team '{present[0]}', and a live test needs both. {_IF_UNRELATED}")
    if present and all(searches[team].sum() == searches[f"{team}_clicks"].sum() for team in TEAMS):
        raise PriorlabError(f"{origin} gives a team only to clicks; log it with every result that was shown")


def _is_interleaved(searches: pl.DataFrame, origin: str) -> bool:
    new, old, results = searches["new"], searches["old"], searches["results"]
    has_team, is_one_sided = new + old > 0, (new == results) | (old == results)
    if not has_team.any():
        return True
    if is_one_sided.sum() == has_team.sum():
        return False
    # Read as interleaving, an A/B test would be won by the side that has more traffic.
    if ((new > 0) & (old > 0)).sum() <= (is_one_sided & (results > 1)).sum():
        raise PriorlabError(
            f"{origin} is neither interleaved nor an A/B test: {is_one_sided.sum():,} of its {has_team.sum():,} "
            "searches with teams have one for all their results. Give each test a log of its own, and each search an id"
        )
    return True
