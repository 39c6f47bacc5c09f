"""A finished run: it evaluates, re-ranks and searches."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import polars as pl

from priorlab.core.component import build
from priorlab.core.console import collect_notices, notice
from priorlab.core.errors import PriorlabError
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.data.read.dates import parse_moment
from priorlab.evaluate.clicks import evaluate_clicks
from priorlab.evaluate.evaluation import Assignment, evaluate_parts
from priorlab.evaluate.results import Results
from priorlab.evaluate.teacher import evaluate_by_teacher
from priorlab.evaluate.weights_table import weights_table
from priorlab.fit.by_hand import UNMEASURED
from priorlab.inference.consent import check_code
from priorlab.inference.hardware import for_this_machine
from priorlab.labels.base import Labels
from priorlab.labels.clicks.labels import ClickLabels
from priorlab.labels.splits import whole_split
from priorlab.labels.teacher import TeacherLabels
from priorlab.likelihoods.base import Likelihood
from priorlab.metrics.comparison import Comparison
from priorlab.metrics.significance import Correction, Test
from priorlab.posterior.model import Model, model_folder
from priorlab.posterior.pipeline import Pipeline
from priorlab.priors.base import Prior
from priorlab.runs.adjust import adjust, open_data, updated, warn_if_harmful
from priorlab.runs.against_earlier import against
from priorlab.runs.likeness import corpus_differences, require_alike
from priorlab.runs.rerank import known_queries, rerank
from priorlab.runs.search import hits, recommender, searched
from priorlab.runs.tracking import Tracker, tracking
from priorlab.settings.config import Config, Evaluation
from priorlab.settings.file_paths import find_run_files
from priorlab.settings.sections import if_named
from priorlab.storage.manifest import read_manifest

Moment = str | float | date


class Statistics(TypedDict, total=False):
    test: Test
    correction: Correction
    unit: Literal["auto", "query", "user"]


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Made by `train`, `load` or `WeightModule.save_run`. It is accepted wherever its folder is."""

    folder: Path
    config: Config
    collection: Collection
    model: Model
    fold_count: int = 0
    is_adjusted: bool = False
    accepts_changes: bool = False  # in new data, that would otherwise be refused

    @classmethod
    def load(
        cls, folder: "Run | str | Path", data: Any = None, *, trust_code: bool = False, accept_changes: bool = False
    ) -> "Run":
        folder = Path(folder).expanduser()
        manifest = read_manifest(folder, "run")
        check_code(folder, trust_code)
        settings = find_run_files(for_this_machine(manifest["config"]), folder.resolve())
        config = Config.parse(settings | {"stages": {n: spec for n, spec in settings["stages"].items() if spec}})
        likelihood = build(config.likelihood, Likelihood)
        saved = Collection.open(folder / "collection")
        newer = updated(saved, open_data(data, config)) if data else saved
        collection = newer.including(likelihood.documents(), quietly=True)
        model = Model.load(folder, folder.resolve(), likelihood, collection)
        if data:
            require_alike(corpus_differences(saved.corpus, newer.corpus, model.data_readers), accept_changes)
        return cls(folder, config, collection, model, manifest["folds"], accepts_changes=accept_changes)

    def __fspath__(self) -> str:
        if not self.is_as_saved:
            raise PriorlabError("this takes a run as it was saved; load it without adjustments or other data")
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def priors(self) -> Mapping[str, Prior]:
        """By name, frozen."""
        return self.model.priors.priors

    @property
    def weights(self) -> dict[str, float]:
        """λ of the first fusion."""
        return self.model.weights

    @property
    def has_labels(self) -> bool:
        """Judgments, clicks or a teacher's, by which to measure it."""
        return bool(self.collection.splits) or len(self.collection.clicks) > 0 or self.is_model_labelled

    @property
    def is_model_labelled(self) -> bool:
        """Whether a teacher's labels are all that it has."""
        return not self.collection.splits and (self.config.labels_spec or {}).get("type") == "teacher"

    def say_if_unmeasured(self) -> None:
        if UNMEASURED in read_manifest(self.folder, "run")["notices"]:
            notice(UNMEASURED)

    def weights_table(self) -> Table:
        """Each λ, and what its prior learned."""
        table = weights_table(self.model, self.has_labels)
        if self.is_model_labelled:
            return replace(table, title="Weights, model-labelled")
        return table if self.has_labels else replace(table, notes=[*table.notes, f"{UNMEASURED.capitalize()}."])

    @property
    def is_as_saved(self) -> bool:
        """If not, its results would be taken for the saved run's, so they are not written there."""
        return not self.is_adjusted and self.collection.folder == self.folder / "collection"

    def adjusted(
        self, weights: Mapping[str, float] | None = None, whole_corpus: bool | None = None, as_of: Moment | None = None
    ) -> "Run":
        """The same run, served with other λ for its first fusion, over the whole corpus, or as of a moment.

        Nothing is fitted again, and nothing is saved.
        """
        if not weights and whole_corpus is None and as_of is None:
            return self
        posterior = adjust(self.model.posterior, weights or {}, whole_corpus, as_of)
        model = replace(self.model, posterior=posterior)
        if weights:
            warn_if_harmful(model, self.collection, list(weights), self.config.training.metric)
        return replace(self, model=model, is_adjusted=True)

    def evaluate(
        self, split: str = "test", metrics: Sequence[str] | None = None, **settings: Unpack[Statistics]
    ) -> Results:
        """Also writes `eval/SPLIT/` in the run's folder. `settings` are those of a config's `evaluation`."""
        results, notices = self.measure(split, self._evaluation(metrics, settings))
        results.tables.append(self.weights_table())
        if not self.is_as_saved:
            return results
        results.write(self.folder / "eval" / split.lower(), self.collection, notices)
        with self.tracking("evaluate") as tracker:
            tracker.figures(
                {f"{split}/{system}/{m}": v for system, means in results.means.items() for m, v in means.items()}
            )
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
        """This run against an earlier one, both on this run's data, and on the queries that fitted neither."""
        return against(self, opened(baseline), split, self._evaluation(metrics, settings))

    def rerank(self, run: Any, queries: Any = None, *, accept_changes: bool = False) -> pl.DataFrame:
        """Apply the posterior to a run file or DataFrame from the same ranker. Columns: query, doc, rank, score.

        `queries`, a file or DataFrame, gives their times, users and text; by default they are the collection's.
        `accept_changes` goes on though the scores do not look like that ranker's.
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
        """Columns query (its place in the list), doc, rank and score; with `explain`, a column for each term.

        With no query it recommends to `user`, and with neither it is the priors' static ranking.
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

    def measure(self, split: str, settings: Evaluation) -> tuple[Results, list[str]]:
        """The results, and every notice that bears on them, training's included."""
        with collect_notices() as notices:
            for message in read_manifest(self.folder, "run")["notices"]:
                notice(message)
            if self.is_model_labelled:
                teacher = build(self.config.labels_spec, Labels)
                assert isinstance(teacher, TeacherLabels)
                teacher.bind(self.collection)
                return evaluate_by_teacher(self.model, teacher, self.collection, settings.metrics[0]), notices
            by_clicks = None
            if self.click_labels and split.lower() == "test":
                by_clicks = evaluate_clicks(self.model, self.click_labels, split)
            if by_clicks and not self.model.partition.test.split:
                return by_clicks, notices
            assignments = self.assignments(split)
            caveats = self._disagreement(assignments)
            results = evaluate_parts(assignments, self.collection, settings, split, caveats)
            if by_clicks:
                results.tables.extend(by_clicks.tables)
            return results, notices

    def assignments(self, split: str) -> list[Assignment]:
        """Who ranks a split's queries: the run's model, or under cross-fitting each fold's."""
        if not self.collection.splits:
            raise PriorlabError(f"{self.folder} has no judgments to measure with; train it with --qrels or --clicks")
        partition, name = self.model.partition, split.lower()
        if self.fold_count and name in ("test", partition.train.split):
            if self.is_adjusted:
                raise PriorlabError(
                    "a cross-fitted run cannot be evaluated with adjustments; train it again with --from"
                )
            return [Assignment(fold, fold.partition.test) for fold in self._folds]
        by_role = vars(partition).get(name)
        if by_role and by_role.split and (name == "test" or name not in self.collection.splits):
            part = by_role
        else:
            part = whole_split(self.collection, name, self.config.where)
        return [Assignment(self.model, part)]

    shares = assignments  # its released name

    def caveats(self, split: str) -> list[str]:
        """What must be said beside any figure on this split."""
        if not self.collection.splits:
            return []
        return evaluate_parts(
            self.assignments(split), self.collection, self.config.evaluation, split
        ).comparison.caveats

    def fitted_among(self, query_ids: pl.Series, queries: Any = None) -> list[str]:
        """Those that fitted the model. `queries`, as in `rerank`, tells a new query from an old one of the same id."""
        asked = known_queries(self.collection, self.config, queries).with_ids(query_ids)
        return asked.ids.filter(self.model.was_fitted_on(asked, self.collection.qrels)).to_list()

    def tracking(self, job: str) -> AbstractContextManager[Tracker]:
        wandb = self.config.wandb.model_copy(update={"name": f"{self.config.wandb.name}-{job}"})
        return tracking(self.folder, if_named(wandb), job, self.config.model_dump(mode="json"), self.folder.parent)

    def _evaluation(self, metrics: Sequence[str] | None, settings: Statistics) -> Evaluation:
        asked = self.config.evaluation.model_dump() | dict(settings)
        if metrics:
            asked["metrics"] = metrics
        return Evaluation.parse(asked)

    def _disagreement(self, assignments: Sequence[Assignment]) -> list[str]:
        """Version 1 fitted the λ that it serves apart from the folds', whose figures it reports."""
        folds_are_idle = all(model.is_idle for model, _ in assignments)
        if self.model.is_idle == folds_are_idle:
            return []
        notice(f"to serve the folds' mean λ, give rerank, search or export: {_mean_weights(assignments)}")
        if folds_are_idle:
            return ["That is the folds' doing: the saved model has a λ that is not 0, and was never measured."]
        return ["That is the folds' doing: every λ of the saved model is 0."]

    @cached_property
    def click_labels(self) -> ClickLabels | None:
        if not self.config.labels or not len(self.collection.clicks):
            return None
        labels = build(self.config.labels, Labels)
        if not isinstance(labels, ClickLabels):
            return None
        labels.bind(self.collection)
        return labels

    @cached_property
    def _folds(self) -> list[Model]:
        likelihood, root = self.model.posterior.likelihood, self.folder.resolve()
        return [
            Model.load(model_folder(root, n), root, likelihood, self.collection) for n in range(1, self.fold_count + 1)
        ]

    @cached_property
    def _recommender(self) -> Pipeline:
        return recommender(self.model.posterior, self.collection)


def load(folder: Run | str | Path, data: Any = None, *, trust_code: bool = False, accept_changes: bool = False) -> Run:
    """Open a saved run. With `data`, a newer state of the collection takes the place of the one that it keeps.

    `trust_code` lets code inside the run's folder run, and a model's own code be downloaded.
    `accept_changes` takes `data` though it differs from the run's in a way that would mislead the priors.
    """
    return Run.load(folder, data, trust_code=trust_code or isinstance(folder, Run), accept_changes=accept_changes)


def opened(run: Run | str | Path) -> Run:
    return run if isinstance(run, Run) else Run.load(run)


def _mean_weights(assignments: Sequence[Assignment]) -> str:
    weights = pl.DataFrame([model.weights for model, _ in assignments]).mean().row(0, named=True)
    return " ".join(f"--weight {shlex.quote(name)}={weight:.3g}" for name, weight in weights.items())
