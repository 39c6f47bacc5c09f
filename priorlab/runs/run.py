"""A finished run: it evaluates, re-ranks and searches."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import polars as pl

from priorlab.core.component import build
from priorlab.core.console import collect_notices, notice
from priorlab.core.errors import PriorlabError, under_key
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.ingest.load import open_newer
from priorlab.data.keywords import DataKeywords
from priorlab.data.queries import Queries
from priorlab.data.read.dates import parse_moment
from priorlab.evaluate.assumptions import unserved
from priorlab.evaluate.decision import Decision, decide
from priorlab.evaluate.evaluation import evaluate_parts, groups_in, joined_part, with_hits
from priorlab.evaluate.groups import groups_table
from priorlab.evaluate.results import Results
from priorlab.evaluate.served import served
from priorlab.evaluate.summary import what_was_learned
from priorlab.evaluate.weights_table import weights_table
from priorlab.inference.consent import check_code
from priorlab.labels.base import Labels
from priorlab.labels.choice import open_labels
from priorlab.labels.evaluator import WithheldError
from priorlab.labels.none import UNMEASURED
from priorlab.labels.splits import Part
from priorlab.likelihoods.base import Likelihood
from priorlab.metrics.comparison import Comparison
from priorlab.metrics.significance import Correction, Test
from priorlab.posterior.model import Assignment
from priorlab.posterior.pipeline import Pipeline
from priorlab.priors.base import Prior
from priorlab.runs.adjust import adjust, warn_if_harmful
from priorlab.runs.against_earlier import against
from priorlab.runs.folder import read_model, read_record
from priorlab.runs.likeness import require_alike
from priorlab.runs.newer_data import NewerData
from priorlab.runs.opened import OpenedRun
from priorlab.runs.rerank import known_queries, rerank
from priorlab.runs.search import hits, recommender, searched
from priorlab.runs.tracking import Tracker, tracking
from priorlab.runs.watch import on_newer
from priorlab.settings.config import Evaluation
from priorlab.settings.config_files import merged
from priorlab.settings.criteria import Criteria
from priorlab.settings.sections import if_named
from priorlab.storage.digest import digest
from priorlab.storage.manifest import has_manifest, read_manifest

AGAINST_A_RUN, AGAINST_THE_LIKELIHOOD = "+baseline", "+criteria"
Moment = str | float | date


class Statistics(TypedDict, total=False):
    test: Test
    correction: Correction
    unit: Literal["auto", "query", "user"]


class Run(OpenedRun):
    """Made by `train`, `load` or `WeightModule.save_run`. It is accepted wherever its folder is."""

    @classmethod
    def load(
        cls,
        folder: "Run | str | Path",
        data: Any = None,
        *,
        add: Any = None,
        trust_code: bool = False,
        accept_changes: bool = False,
    ) -> "Run":
        folder = Path(folder).expanduser()
        record = read_record(folder)
        check_code(folder, trust_code)
        likelihood = build(record.config.likelihood, Likelihood)
        saved = Collection.open(folder / "collection")
        newer = NewerData.of(saved, open_newer(data, record.config, saved) if data else None, add, record.config)
        collection = newer.for_likelihood(likelihood)
        model = read_model(folder, 0, likelihood, collection)
        require_alike(newer.differences(model.data_readers), accept_changes)
        return cls(folder, record, collection, model, accepts_changes=accept_changes, only_adds=bool(add and not data))

    def on(
        self, data: Any = None, *, likelihood: Any = None, accept_changes: bool = False, **files: Unpack[DataKeywords]
    ) -> "Run":
        """This run on newer documents, queries or labels, for evaluation. Data that is not given stays as saved.

        `likelihood` has newer hits, for a run on a run file. Queries that fitted the run are left out of its figures.
        """
        if not self.is_as_saved:
            raise PriorlabError("this takes a run as it was saved; load it without adjustments or other data")
        named: dict[str, Any] = dict(files)
        if data is not None:
            named["data"] = data.folder if isinstance(data, Collection) else data
        return on_newer(self, named, likelihood, accept_changes)

    def __fspath__(self) -> str:
        if not self.is_as_saved:
            raise PriorlabError("this takes a run as it was saved; load it without adjustments or other data")
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def priors(self) -> Mapping[str, Prior]:
        """The frozen priors, by name."""
        return self.model.priors.priors

    @property
    def weights(self) -> dict[str, float]:
        """Each prior's λ in the first fusion, by name."""
        return self.model.weights

    @property
    def identity(self) -> str:
        """Its name, and a fingerprint of its data and its weights."""
        priors = [prior.fingerprint for prior in self.priors.values()]
        return f"{self.folder.resolve().name} {digest(self.collection.fingerprint, priors, self.weights)[:12]}"

    def say_if_unmeasured(self) -> None:
        if not build(self.record.labels, Labels).exist:
            notice(UNMEASURED)

    def weights_table(self) -> Table:
        """Each λ, and what its prior learned."""
        return weights_table(self.model, build(self.record.labels, Labels))

    def adjusted(
        self, weights: Mapping[str, float] | None = None, whole_corpus: bool | None = None, as_of: Moment | None = None
    ) -> "Run":
        """A copy of the run with other λ in its first fusion, with whole-corpus search, or with priors as of a time.

        Nothing is fitted again, and nothing is saved.
        """
        if not weights and whole_corpus is None and as_of is None:
            return self
        run = self.changed(partial(adjust, weights=weights or {}, whole_corpus=whole_corpus, as_of=as_of))
        if weights:
            labels = open_labels("judgments", self.collection)
            warn_if_harmful(run.model, labels, list(weights), self.config.training.metric)
        return run

    def changed(self, adjustment: Callable[[Pipeline], Pipeline]) -> "Run":
        model = replace(self.model, posterior=adjustment(self.model.posterior))
        return replace(self, model=model, adjustments=(*self.adjustments, adjustment))

    def evaluate(
        self, split: str = "test", metrics: Sequence[str] | None = None, **settings: Unpack[Statistics]
    ) -> Results:
        """Measure the gain over the ranker, and write `eval/SPLIT/`. `settings` are a config's `evaluation` keys."""
        results, notices = self.measure(split, self._evaluation(metrics, settings), by_group=True)
        results.tables.append(self.weights_table())
        results = replace(results, learned=what_was_learned(self.model))
        if folder := self.results_folder(split):
            results.write(folder, self.collection, notices)
        if not self.is_as_saved:
            return results
        with self.tracking("evaluate") as tracker:
            tracker.figures(
                {f"{split}/{system}/{m}": v for system, means in results.means.items() for m, v in means.items()}
            )
            for metric, gain in results.comparison.differences["posterior"].items():
                parts = {"gain": gain.mean, "gain_low": gain.low, "gain_high": gain.high, "p": gain.p}
                tracker.figures({f"{split}/{name}/{metric}": value for name, value in parts.items()})
            for table in results.tables:
                tracker.table("results" if table is results.tables[0] else table.title.lower(), table)
        return results

    def against(
        self,
        baseline: "Run | str | Path",
        split: str = "test",
        metrics: Sequence[str] | None = None,
        **settings: Unpack[Statistics],
    ) -> Comparison:
        """Compare this run with an earlier one, both on this run's data, and on the queries that fitted neither."""
        return against(self, opened(baseline), split, self._evaluation(metrics, settings)).comparison

    def decide(
        self,
        baseline: "Run | str | Path | None" = None,
        split: str = "test",
        metrics: Sequence[str] | None = None,
        criteria: Mapping[str, Any] | None = None,
        **settings: Unpack[Statistics],
    ) -> Decision:
        """Check the run's criteria against `baseline`, or else against the ranker alone.

        `criteria` overrides those of the config. The decision is saved in `eval/`, and the report opens with it.
        """
        evaluation = self._evaluation(metrics, settings)
        if baseline is not None:
            baseline = opened(baseline)
            return self.decided(against(self, baseline, split, evaluation), baseline, split, criteria)
        results = evaluate_parts(with_hits(self.assignments(split)), self.labels, evaluation, split)
        return self.decided(replace(results, groups=groups_in(results, self.labels, self.model)), None, split, criteria)

    def decided(
        self,
        results: Results,
        baseline: "Run | None",
        split: str,
        criteria: Mapping[str, Any] | None = None,
        favours_newer: bool = False,
    ) -> Decision:
        configured = (self.config.criteria or Criteria()).model_dump(mode="json")
        with under_key("criteria"):
            asked = Criteria.parse(merged(configured, dict(criteria or {})))
        rival = f"the run {baseline.identity}" if baseline else results.names.likelihood
        decision = decide(results, asked, rival, favours_newer)
        if folder := self.results_folder(split, AGAINST_A_RUN if baseline else AGAINST_THE_LIKELIHOOD):
            decision.write(folder, asked)
        return decision

    def saved_decision(self, split: str) -> Decision | None:
        """The last against another run, or else against the likelihood."""
        folders = (self.results_folder(split, kind) for kind in (AGAINST_A_RUN, AGAINST_THE_LIKELIHOOD))
        return next((Decision.read(folder) for folder in folders if folder and has_manifest(folder, "decision")), None)

    @property
    def criteria(self) -> dict[str, Any] | None:
        """Those of its last decision on test, or else of its config."""
        for kind in (AGAINST_THE_LIKELIHOOD, AGAINST_A_RUN):
            folder = self.folder / "eval" / f"test{kind}"
            if has_manifest(folder, "decision") and (saved := read_manifest(folder, "decision").get("criteria")):
                return saved
        return self.config.criteria.model_dump(mode="json") if self.config.criteria else None

    def results_folder(self, split: str, ending: str = "") -> Path | None:
        """None if they would be taken for the saved run's. Those on newer data lie beside the earlier ones."""
        if self.newer and not self.is_adjusted:
            return self.folder / "eval" / f"{split.lower()}@{self.newer.name}{ending}"
        return self.folder / "eval" / f"{split.lower()}{ending}" if self.is_as_saved else None

    def rerank(self, run: Any, queries: Any = None, *, accept_changes: bool = False) -> pl.DataFrame:
        """Apply the posterior to a run file or DataFrame from the same ranker. Columns: query, doc, rank, score.

        `queries`, a file or DataFrame, gives their times, users and text; by default they are the collection's.
        `accept_changes` continues even if the scores do not look like that ranker's.
        """
        return rerank(
            self.folder, self.model, self.collection, self.config, run, queries, accept_changes or self.accepts_changes
        )

    def search(
        self,
        query: str | Sequence[str] | None = None,
        k: int = 10,
        *,
        user: str | None = None,
        time: Moment | None = None,
        explain: bool = False,
        text: bool = False,
    ) -> pl.DataFrame:
        """The top `k` results of one query or several. Columns: query (its index in the list), doc, rank, score.

        `explain` adds a column for each term of the score, and `text` adds the document's text.
        With no query it recommends to `user`. With no user either, it ranks by the priors alone.
        """
        if k < 1:
            raise PriorlabError(f"k must be 1 or more, not {k}")
        texts = [query or ""] if query is None or isinstance(query, str) else list(query)
        queries = Queries.typed(
            texts, None if time is None else parse_moment(time), None if user is None else str(user)
        )
        pipeline = self._recommender if query is None else self.model.posterior
        request = self.model.request(queries, explain=explain, cached=False)
        return hits(searched(pipeline, request, k), self.collection.corpus, explain, text)

    def measure(self, split: str, settings: Evaluation, by_group: bool = False) -> tuple[Results, list[str]]:
        """The results, and every notice that bears on them, training's included."""
        with collect_notices() as notices:
            for message in self.record.notices:
                notice(message, is_detail=True)  # since train has printed it
            assignments = self.assignments(split)
            caveats = unserved(self.model, assignments)
            if self._has_newer_labels and (fitted := self.unfitted_part(split.lower())[1]):
                caveats.append(f"{fitted:,} queries fitted the run, and are left out.")
            results = evaluate_parts(assignments, self.labels, settings, split, caveats)
            part, measure = (
                joined_part(assignments, self.collection),
                results.evaluator.measures(settings.metrics)[0][0],
            )
            as_served = served(assignments, part, self.labels, results.rankings, results.judgments, measure)
            groups = groups_in(results, self.labels, self.model) if by_group and not self.model.is_idle else []
            results = replace(results, served=as_served, groups=groups)
            results.tables.extend([groups_table(groups)] if groups else [])
            results.tables.extend(as_served.tables)
            for part in self.labels.also_measured_on(assignments[0].part):
                try:
                    also = evaluate_parts([Assignment(self._on_the_log, part)], self.labels, settings, split)
                    results.tables.extend(also.tables)
                except WithheldError as error:
                    notice(str(error))
            return results, notices

    def measure_on(self, qrels: pl.DataFrame) -> Results:
        """On judgments from outside the run, with columns query, doc and grade."""
        queries = self.collection.queries
        outside = qrels.select(split=pl.lit("test"), query=queries.ids_for(qrels["query"]), doc="doc", grade="grade")
        judged = replace(self.collection, qrels=outside).with_passages()
        labels = open_labels(self.record.labels, judged)
        part = Part("test", queries.with_ids(outside["query"]), "test")
        return evaluate_parts([Assignment(self.model, part)], labels, self.config.evaluation, "test")

    def caveats(self, split: str) -> list[str]:
        """What must be said beside any figure on this split."""
        if not self.can_measure(split):
            return []
        return evaluate_parts(self.assignments(split), self.labels, self.config.evaluation, split).comparison.caveats

    def fitted_among(self, query_ids: pl.Series, queries: Any = None) -> list[str]:
        """Those that fitted the model. `queries`, as in `rerank`, tells a new query from an old one of the same id."""
        asked = known_queries(self.collection, self.config, queries).with_ids(query_ids)
        return asked.ids.filter(self.model.was_fitted_on(asked, self.collection.qrels)).to_list()

    def tracking(self, job: str) -> AbstractContextManager[Tracker]:
        wandb = self.config.wandb
        if not wandb.id:
            wandb = wandb.model_copy(update={"name": f"{wandb.name}-{job}"})
        return tracking(self.folder, if_named(wandb), job, self.config.model_dump(mode="json"), self.folder.parent)

    def _evaluation(self, metrics: Sequence[str] | None, settings: Statistics) -> Evaluation:
        asked = self.config.evaluation.model_dump() | dict(settings)
        if metrics:
            asked["metrics"] = metrics
        return Evaluation.parse(asked)

    @cached_property
    def _recommender(self) -> Pipeline:
        return recommender(self.model.posterior, self.collection)


def load(
    folder: Run | str | Path,
    data: Any = None,
    *,
    add: Any = None,
    trust_code: bool = False,
    accept_changes: bool = False,
) -> Run:
    """Open a saved run. With `data`, a newer state of the collection replaces the saved one.

    `add` has documents that join the others, or update them: a file, several, or a collection.
    `trust_code` lets code inside the run's folder run, and a model's own code be downloaded.
    `accept_changes` takes `data` though it differs from the run's in a way that would mislead the priors.
    """
    trust_code = trust_code or isinstance(folder, Run)
    return Run.load(folder, data, add=add, trust_code=trust_code, accept_changes=accept_changes)


def opened(run: Run | str | Path) -> Run:
    return run if isinstance(run, Run) else Run.load(run)
