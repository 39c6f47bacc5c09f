"""A likelihood and its stages, in order."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any, Literal

import numpy as np
import polars as pl

from priorlab.core.candidates import Candidates, gather_queries
from priorlab.core.component import build
from priorlab.core.console import progress
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError, SettingError, under_key
from priorlab.core.score_curve import CurveName
from priorlab.data.collection import Collection, SideData
from priorlab.data.queries import Queries
from priorlab.likelihoods.base import Boost, Likelihood
from priorlab.posterior.fuse import Fuse
from priorlab.posterior.prune import Prune
from priorlab.posterior.rerank import Rerank
from priorlab.posterior.retrieve import Retrieve
from priorlab.posterior.stage import Additive, Request, Stage
from priorlab.posterior.timed_search import TimedSearch
from priorlab.priors.prior_set import PriorSet, Silenced


class Pipeline:
    is_baseline = False

    def __init__(self, likelihood: Likelihood, stages: Mapping[str, Stage]) -> None:
        self.likelihood, self.stages = likelihood, dict(stages)
        retrieving = [(name, stage) for name, stage in stages.items() if isinstance(stage, Retrieve)]
        if len(retrieving) != 1:
            raise SettingError(("stages",), "there must be exactly one retrieve stage")
        self.retrieve_name, self.retrieve = retrieving[0]
        names = list(stages)
        before = names[: names.index(self.retrieve_name)]
        self.corpus_prunes = [stage for name in before if isinstance(stage := stages[name], Prune)]
        if len(self.corpus_prunes) != len(before):
            raise SettingError(("stages",), "only prune may come before retrieve")
        self.later = {name: stages[name] for name in names[len(before) + 1 :]}
        self._last_boost: tuple[Any, Boost] | None = None

    @classmethod
    def build(cls, likelihood: Any, stages: Mapping[str, Any]) -> "Pipeline":
        built = {}
        for name, spec in stages.items():
            with under_key("stages", name):
                built[name] = build(spec, Stage)
        with under_key("likelihood"):
            first = build(likelihood, Likelihood)
        return cls(first, built)

    @property
    def fusions(self) -> dict[str, Fuse]:
        return {name: stage for name, stage in self.later.items() if isinstance(stage, Fuse)}

    @property
    def additive(self) -> dict[str, Additive]:
        """The stages straight after `retrieve` that only add to a score."""
        leading = takewhile(lambda entry: isinstance(entry[1], Additive) and entry[1].only_adds, self.later.items())
        return {name: stage for name, stage in leading if isinstance(stage, Additive)}

    def curve_name(self, fusion: str | None = None) -> Literal["auto"] | CurveName | None:
        """The curve to learn for the scores that reach a fusion, or else the first likelihood's; None for none."""
        likelihood, fuse = self.likelihood, None
        for name in self.later:
            if name in self.rerankers:
                if fusion is None:
                    break
                likelihood = self.rerankers[name].likelihood
            if name in self.fusions and fusion in (None, name):
                fuse = self.fusions[name]
                break
        asked = fuse.curve_name if fuse else "auto"
        if fuse and not fuse.needs_dev:
            return None
        if self.retrieve.whole_corpus and likelihood is self.likelihood:
            if asked not in ("auto", "identity"):
                raise SettingError(("curve",), "must be identity for a search of the whole corpus")
            asked = "identity"
        if not likelihood.needs_curve and asked in ("auto", "identity"):
            return None
        return asked

    def require_sum(self, purpose: str) -> None:
        for name, fuse in self.fusions.items():
            if not fuse.only_adds:
                raise PriorlabError(
                    f"the composer {fuse.composer_class.__name__} of the stage '{name}' is not a sum, which {purpose} "
                    "needs. Serve the run with `priorlab rerank` or `search`"
                )

    def require_plain_sum(self, purpose: str) -> None:
        """Only the identity lets the priors be added where priorlab does not see the scores first."""
        self.require_sum(purpose)
        for name, stage in self.additive.items():
            if not stage.served_curve.is_identity:
                raise PriorlabError(
                    f"this run puts the likelihood's scores on a {stage.served_curve.name} curve before it adds the "
                    f"priors, which {purpose} cannot do. Use `priorlab rerank`, or export --to bundle or postgres; "
                    f"or accept a smaller gain with --stages.{name}.curve identity"
                )

    def bind(self, collection: Collection) -> None:
        self.likelihood.bind(collection)
        for stage in self.stages.values():
            stage.bind(collection)

    def check_stages(self, request: Request) -> None:
        if self.retrieve.whole_corpus:
            self.require_sum("a search of the whole corpus")
        for place, (name, stage) in enumerate(self.stages.items()):
            with under_key("stages", name):
                stage.check(request, list(self.stages.values())[:place])

    def unfitted(self) -> "Pipeline":
        return Pipeline(self.likelihood, {name: stage.copy_with() for name, stage in self.stages.items()})

    def without_priors(self) -> "Pipeline":
        plain = {name: stage.without_priors() for name, stage in self.stages.items()}
        baseline = Pipeline(self.likelihood, {name: stage for name, stage in plain.items() if stage})
        baseline.is_baseline = True
        return baseline

    def with_stages(self, changed: Mapping[str, Stage]) -> "Pipeline":
        """A copy in which these stages take the places of their namesakes."""
        return Pipeline(self.likelihood, self.stages | dict(changed))

    def with_as_of(self, request: Request) -> Request:
        """The request, standing at the retrieve stage's `as_of` if that is earlier."""
        if self.is_baseline:  # in which a stage of the user's own might otherwise read a prior
            request = replace(request, priors=Silenced(request.priors.priors, request.priors.evidence))
        return replace(request, as_of=min(request.as_of, self.retrieve.as_of))

    def rank(self, request: Request, depth: int | None = None) -> Candidates:
        """The final ranking. Where only `depth` results are wanted, no more are fetched than must be."""
        adds_only = len(self.additive) == len(self.later)
        is_exact = not self.later or (adds_only and self.retrieve.whole_corpus)
        rankings = self.trace(request, depth if is_exact else None)
        _, final = deque(rankings, maxlen=1).pop()  # without holding the earlier ones
        return final.top(depth)

    def rank_from(self, ranking: Candidates, request: Request) -> Candidates:
        """The final ranking, were these the likelihood's only hits."""
        request = self.with_as_of(request)
        for stage in self.later.values():
            ranking = stage.apply(ranking, request)
        return ranking

    @property
    def keeps_titles(self) -> bool:
        return any(fuse.keeps_titles for fuse in self.fusions.values())

    def trace(self, request: Request, depth: int | None = None) -> Iterator[tuple[str, Candidates]]:
        """The ranking after each stage from `retrieve` on."""
        request = self.with_as_of(request)
        ranking = self.candidates(request, self.retrieve.whole_corpus, depth)
        yield self.retrieve_name, ranking
        for name, stage in self.later.items():
            ranking = stage.apply(ranking, request)
            yield name, ranking

    def candidates(self, request: Request, lifted: bool = False, depth: int | None = None) -> Candidates:
        """What `retrieve` gives. `lifted` lets the additive stages choose the candidates too."""
        request, depth = self.with_as_of(request), depth or self.retrieve.depth
        additive = list(self.additive.values()) if lifted else []
        if depth >= len(request.priors.evidence.corpus):  # nothing is left out, so nothing needs lifting
            additive = []
        if not len(request.queries) or not (additive or self.corpus_prunes):
            return self.retrieve.find(self.likelihood, request, depth, None)
        parts = self._searched_by_windows(request, additive, depth)
        waiting = np.arange(len(request.queries))
        if parts:
            waiting = np.setdiff1d(waiting, np.concatenate([positions for positions, _ in parts]))
        for places, context in progress(self._by_context(request, waiting, additive), "Searching the whole corpus"):
            boost = self._boost(context, request.priors, additive)
            if len(places) == len(request.queries):
                return self.retrieve.find(self.likelihood, request, depth, boost)
            parts.append((places, self.retrieve.find(self.likelihood, request[places], depth, boost)))
        return gather_queries(len(request.queries), parts)

    def plain_candidates(self, evidence: SideData, queries: Queries) -> Candidates:
        """The likelihood's own, with no prior."""
        request = self.with_as_of(Request(queries, PriorSet({}, evidence)))
        return self.retrieve.find(self.likelihood, request, self.retrieve.depth, None)

    def composed_prior(self, context: Context, priors: PriorSet) -> np.ndarray:
        """Σ λ·u for every document, in the likelihood's units; -inf for a pruned one."""
        return self._boost(context, priors, list(self.additive.values())).values

    def depends_on(self, priors: PriorSet, additive: list[Additive]) -> tuple[bool, bool]:
        """Whether the boost changes with the time, and with the user."""
        pruning = [priors[prune.name(priors)] for prune in self.corpus_prunes]
        needs = [stage.depends_on(priors) for stage in additive] + [(p.uses_time, p.uses_user) for p in pruning]
        return any(time for time, _ in needs), any(user for _, user in needs)

    def intent_priors(self, priors: PriorSet) -> list[str]:
        """Those whose part of the boost changes with the query's words."""
        names = [name for stage in self.additive.values() for name in stage.priors_read(priors)]
        names += [prune.name(priors) for prune in self.corpus_prunes]
        return [name for name in names if priors[name].uses_intent]

    @property
    def rerankers(self) -> dict[str, Rerank]:
        return {name: stage for name, stage in self.later.items() if isinstance(stage, Rerank)}

    def state(self) -> dict[str, Any]:
        return {name: {"spec": s.spec(), "fitted": s.fitted_as_json()} for name, s in self.stages.items()}

    @classmethod
    def restore(cls, likelihood: Any, state: Mapping[str, Any]) -> "Pipeline":
        pipeline = cls.build(likelihood, {name: entry["spec"] for name, entry in state.items()})
        for name, stage in pipeline.stages.items():
            stage.restore_fitted(state[name]["fitted"])
        return pipeline

    def _searched_by_windows(
        self, request: Request, additive: list[Additive], depth: int
    ) -> list[tuple[np.ndarray, Candidates]]:
        """The queries that `TimedSearch` settles, where the boost changes with the time alone."""
        priors = request.priors
        by_time, by_user = self.depends_on(priors, additive)
        prunes_by_time, _ = self.depends_on(priors, [])
        is_one_time = np.all(request.context.times == request.context.times[0])
        if is_one_time or not by_time or by_user or prunes_by_time or self.intent_priors(priors):
            return []
        pruned = self._boost(Context.single(), priors, []).values
        return list(TimedSearch(self.likelihood, self.retrieve, additive, pruned, depth).settled(request))

    def _by_context(
        self, request: Request, positions: np.ndarray, additive: list[Additive]
    ) -> list[tuple[np.ndarray, Context]]:
        """Those of the queries at these positions that get the same boost."""
        if not len(positions):
            return []
        by_time, by_user = self.depends_on(request.priors, additive)
        context, count = request.context, len(positions)
        if additive and self.intent_priors(request.priors):
            return [(np.array([query]), context[query : query + 1]) for query in positions]
        times = context.times[positions] if by_time else np.full(count, np.inf)
        users = context.users[positions] if by_user else np.full(count, "", object)
        if (times == times[0]).all() and len(set(users)) == 1:
            return [(positions, Context.single(times[0], users[0]))]
        table = pl.DataFrame({"time": times, "user": list(users), "position": positions})
        groups = table.group_by("time", "user").agg("position")
        return [(np.array(places), Context.single(time, user)) for time, user, places in groups.iter_rows()]

    def _boost(self, context: Context, priors: PriorSet, additive: list[Additive]) -> Boost:
        intent = None if context.intents is None else (context.intents[0], context.is_training)
        key = (context.times[0], context.users[0], intent, priors, [stage.fitted for stage in additive])
        if self._last_boost is None or self._last_boost[0] != key:
            rows = np.arange(len(priors.evidence.corpus))[None]
            values = np.zeros(rows.shape)
            for stage in additive:
                values += sum(stage.terms(rows, context, priors).values())
            for prune in self.corpus_prunes:
                values[0, ~prune.survivors(context, priors)] = -np.inf
            self._last_boost = key, Boost(values[0])
        return self._last_boost[1]
