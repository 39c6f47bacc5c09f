"""The gain that a service will get: from fewer hits than the run saw, and from an export that has aged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import TypeVar

import numpy as np

from priorlab.core.candidates import Candidates, gather_queries
from priorlab.core.context import DAY, duration
from priorlab.core.table import Table
from priorlab.labels.base import Labels
from priorlab.labels.splits import Part
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.posterior.model import Assignment
from priorlab.posterior.stage import Stage
from priorlab.priors.as_exported import AsExported

Key = TypeVar("Key", int, str)
KEPT = 0.9  # of the gain
_HITS = (10, 20, 50, 100, 200, 500)
_INTERVALS = {"every hour": 3600.0, "every day": DAY, "every week": 7 * DAY, "every month": 30 * DAY, "once": np.inf}
_MOST_EXPORTS = 2000
_SHORTLIST = 10  # times the metric's cutoff
_TARGET_SLACK = 0.002  # of a share
_RANK = "rank with priors"


@dataclass(frozen=True)
class Needs:
    """What keeps 90% of the gain."""

    hits: int
    export: str | None = None  # how often, if it matters
    export_days: float | None = None

    def __str__(self) -> str:
        exports = f", and export {self.export}" if self.export else ""
        return f"For at least {KEPT:.0%} of the gain, re-rank {self.hits:,} hits a query{exports}."


@dataclass(frozen=True)
class Served:
    assumption: str = ""  # for the verdict
    needs: Needs | None = None  # None if there is no gain, or none that re-ranking keeps
    tables: list[Table] = field(default_factory=list)


def served(
    assignments: Sequence[Assignment],
    part: Part,
    labels: Labels,
    rankings: dict[str, Candidates],
    gains: Judgments,
    measure: Measure,
) -> Served:
    """`rankings` are the likelihood's and the posterior's, of all the assignments' queries, which `part` has."""
    models = [model for model, _ in assignments]
    if all(model.is_idle for model in models):
        return Served()
    replay = _Replay(assignments, part, labels, rankings, gains, measure)
    assumption = f"Assumes {replay.most_hits:,} hits a query"
    if models[0].posterior.retrieve.whole_corpus:
        assumption = "Assumes a search of the whole corpus"
    assumption += ", and priors that are up to date." if replay.intervals else "."
    if models[0].posterior.rerankers:  # whose model would have to be run again for each row
        return Served(assumption)

    by_hits = replay.values({hits: (hits, None) for hits in replay.hit_counts})
    by_interval = replay.values({name: (replay.most_hits, every) for name, every in replay.intervals.items()})
    tables = [replay.table("by the number of hits", "hits", by_hits)]
    if by_interval:
        note = "The first export is at the first query. A document that is newer than an export counts as new."
        tables.append(replay.table("by the time between exports", "exported", by_interval, [note]))
    return Served(assumption, _needs(replay, by_hits, by_interval) if replay.gain > 0 else None, tables)


def _needs(replay: "_Replay", by_hits: dict[int, float], by_interval: dict[str, float]) -> Needs | None:
    """The fewest hits that do, and then the longest interval that does with those hits."""
    enough = takewhile(replay.keeps_targets, reversed(by_hits))
    hits = replay.last_that_keeps({count: by_hits[count] for count in enough})
    if hits is None:  # the gain comes from searching the whole corpus
        return None
    if not by_interval:
        return Needs(hits)
    if hits < replay.most_hits:
        with_fewer = replay.values({name: (hits, every) for name, every in replay.intervals.items()})
        if replay.last_that_keeps(with_fewer) or not replay.last_that_keeps(by_interval):
            by_interval = with_fewer
        else:  # those few would need priors that are always fresh
            hits = replay.most_hits
    name = replay.last_that_keeps(by_interval)
    if name is None:
        return Needs(hits, "whenever the data changes")
    if name == "once":
        days = replay.span / DAY
        return Needs(hits, f"within {duration(replay.span)}, which is as long as was measured", days)
    return Needs(hits, name, _INTERVALS[name] / DAY)


def _ranks_in(fused: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Each hit's place in the same rows, re-ordered. Sorting both by row pairs them up."""
    ranks = np.empty(hits.shape, np.int32)
    np.put_along_axis(ranks, hits.argsort(1), fused.argsort(1), 1)
    return ranks


@dataclass(frozen=True)
class _Replay:
    assignments: Sequence[Assignment]
    part: Part
    labels: Labels
    rankings: dict[str, Candidates]
    gains: Judgments  # those of the run's own figures, so that every figure has one estimator
    measure: Measure

    @cached_property
    def hits(self) -> list[Candidates]:
        """Of each assignment. Where the posterior only re-orders them, each notes its rank there."""
        found = []
        for model, assigned in self.assignments:
            pipeline = model.posterior
            hits = pipeline.candidates(model.request_for(assigned, self.labels))
            if len(pipeline.additive) == len(pipeline.later) and not pipeline.retrieve.whole_corpus:
                fused = self.rankings["posterior"].rows[
                    self.part.queries.positions_of(assigned.queries.ids), : hits.depth
                ]
                hits = hits.noting(**{_RANK: _ranks_in(fused, hits.rows)})
            found.append(hits)
        return found

    @cached_property
    def most_hits(self) -> int:
        return max(int(hits.valid.sum(1).max(initial=0)) for hits in self.hits)

    @property
    def hit_counts(self) -> list[int]:
        return [*(count for count in _HITS if count < self.most_hits), self.most_hits]

    @cached_property
    def times(self) -> np.ndarray:
        times = self.part.queries.context.times
        return times[np.isfinite(times)]

    @property
    def span(self) -> float:
        return float(np.ptp(self.times)) if len(self.times) else 0.0

    @cached_property
    def intervals(self) -> dict[str, float]:
        """None where a query has no one time, or no prior changes with it."""
        moves = any(prior.uses_time for model, _ in self.assignments for prior in model.active_priors.values())
        is_timed_by_query = self.labels.are_timed_by_query or self.part.split
        if not (moves and self.span and is_timed_by_query) or self.part.role == "dev":
            return {}
        tried = {name: every for name, every in _INTERVALS.items() if self.span / _MOST_EXPORTS < every < self.span}
        return tried | {"once": np.inf}

    @cached_property
    def without_priors(self) -> float:
        return self._means([self.rankings["likelihood"]])[0]

    @cached_property
    def gain(self) -> float:
        return self._means([self.rankings["posterior"]])[0] - self.without_priors

    def values(self, settings: dict[Key, tuple[int, float | None]]) -> dict[Key, float]:
        """For each number of hits and interval between exports."""
        rankings = [self._ranked(hits, every) for hits, every in settings.values()]
        return dict(zip(settings, self._means(rankings), strict=True)) if settings else {}

    def last_that_keeps(self, values: dict[Key, float]) -> Key | None:
        """Before the first that does not."""
        last = None
        for key, value in values.items():
            if value < self.without_priors + KEPT * self.gain:
                break
            last = key
        return last

    def keeps_targets(self, count: int) -> bool:
        """Whether so many hits meet each stage's target as well as all of them do."""
        for (model, part), hits in zip(self.assignments, self.hits, strict=True):
            pipeline, request = model.posterior, model.request_for(part, self.labels)
            for stage in pipeline.later.values():
                if type(stage).missed_target is Stage.missed_target:
                    continue
                fewer, whole = (pipeline.rank_from(hits.top(depth), request) for depth in (count, self.most_hits))
                if stage.missed_target(fewer, request) > stage.missed_target(whole, request) + _TARGET_SLACK:
                    return False
        return True

    def table(self, title: str, column: str, values: dict[Key, float], notes: Sequence[str] = ()) -> Table:
        rows = []
        for key, value in values.items():
            share = f"{(value - self.without_priors) / self.gain:.0%}" if self.gain > 0 else ""
            rows.append(
                {column: key, self.measure.name: value, "gain": value - self.without_priors, "share of it": share}
            )
        return Table(f"The gain {title}", rows, list(notes))

    def _ranked(self, count: int, every: float | None) -> Candidates:
        if count == self.most_hits and every is None and not self.assignments[0].model.posterior.retrieve.whole_corpus:
            return self.rankings["posterior"]
        parts = []
        for (model, assigned), hits in zip(self.assignments, self.hits, strict=True):
            hits = self._shortlist(hits.top(count))
            request = model.request_for(assigned, self.labels)
            if every:
                exported = AsExported(request.priors, model.weights, float(self.times.min()), every)
                request = replace(request, priors=exported)
            if every is None and _RANK in hits.extras:
                ranking = hits.rescored(-hits.extras[_RANK], {})
            else:
                ranking = model.posterior.rank_from(hits, request)
            top = self.gains.counted(ranking).top(self.measure.cutoff)
            parts.append((self.part.queries.positions_of(assigned.queries.ids), top))
        return gather_queries(len(self.part), parts)

    def _shortlist(self, hits: Candidates) -> Candidates:
        """The first hit, and those that fresh priors rank best. An older export seldom lifts any other to the top."""
        size = _SHORTLIST * (self.measure.cutoff or hits.depth)
        if _RANK not in hits.extras or hits.depth <= size or self.gains.passages:
            return hits
        ranks = np.where(np.arange(hits.depth) == 0, -1, hits.extras[_RANK])
        return hits.take(np.sort(np.argpartition(ranks, size, 1)[:, :size], 1))

    def _means(self, rankings: list[Candidates]) -> list[float]:
        return [float(self.gains.evaluate(ranking, self.measure).mean()) for ranking in rankings]
