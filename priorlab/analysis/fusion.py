"""One fusion's inputs on one split, held as arrays so that any weights can be tried at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from priorlab.analysis.sweep import Sweep
from priorlab.core.candidates import Candidates
from priorlab.core.component import suggestion
from priorlab.core.errors import PriorlabError
from priorlab.fit.lists import Lists
from priorlab.fit.weights.solver import learn_weights
from priorlab.labels.base import Targets
from priorlab.labels.splits import Part
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import Fuse, on_curve
from priorlab.posterior.model import Model
from priorlab.posterior.stage import Request
from priorlab.posterior.veto import Dev, vetoed
from priorlab.priors.prior_set import PriorSet
from priorlab.runs.run import Run
from priorlab.settings.config import Config


@dataclass(frozen=True)
class Fusion:
    stage: Fuse
    request: Request
    ranking: Candidates  # as it reaches the fusion, on its curve
    columns: dict[str, np.ndarray]
    judgments: Judgments

    @classmethod
    def of(cls, run: Run, model: Model, part: Part, name: str) -> "Fusion":
        request, pipeline = model.request(part.queries), model.posterior
        ranking = pipeline.candidates(request)
        for stage in islice(pipeline.later.values(), list(pipeline.later).index(name)):
            ranking = stage.apply(ranking, request)
        fuse = pipeline.fusions[name]
        ranking = on_curve(ranking, fuse.composer.curve)
        return cls(fuse, request, ranking, fuse.columns(ranking, request), part.judgments(run.collection))

    @cached_property
    def grades(self) -> np.ndarray:
        return self.judgments.grades_of(self.ranking.rows)

    def added(self, composer: Composer, names: Sequence[str]) -> np.ndarray:
        """What these terms add to the score."""
        terms = composer.terms({name: self.columns[name] for name in names})
        return np.zeros(self.ranking.rows.shape) + sum(terms.values())

    def sweep(self, term: np.ndarray, measure: Measure, others: np.ndarray | float = 0.0) -> Sweep:
        base = self.ranking.scores + others
        return Sweep(base, term, self.ranking.rows, self.grades, self.judgments.best(measure), measure)

    def values(self, composer: Composer, measure: Measure) -> np.ndarray:
        """Each query's value under these weights."""
        return self.sweep(self.added(composer, composer.names), measure).at(np.ones(1))[0]

    def with_columns(self, columns: Mapping[str, np.ndarray]) -> "Fusion":
        return replace(self, columns=dict(columns))

    def with_priors(self, priors: PriorSet) -> "Fusion":
        """In which these take the places of their namesakes."""
        request = replace(self.request, priors=priors)
        return self.with_columns(self.columns | {name: request.prior(name, self.ranking.rows) for name in priors.names})

    def refit(self, names: Sequence[str], signed: Sequence[str], config: Config) -> Composer:
        """As training would have fitted these terms alone."""
        scores = self.stage.composer.curve.without_outliers(self.ranking.scores)
        targets = Targets(self.judgments, skips_unlabelled=config.training.unjudged == "skip")
        lists = Lists.of([scores, *(self.columns[name] for name in names)], self.ranking.rows, targets)
        fitted = learn_weights(lists, names, {}, [*self.stage.signed, *signed], config.seed)
        dev = Dev(self.ranking, self.columns, self.judgments, Measure.parse(config.training.metric))
        return vetoed(fitted, dev, list(names)).composer


@dataclass(frozen=True)
class Trial:
    """A model with the queries that choose its weights and those that test them. Cross-fitting has one a fold."""

    model: Model
    dev: Fusion
    test: Fusion


def fusion_name(run: Run, stage: str | None) -> str:
    fusions = [name for name, fuse in run.model.posterior.fusions.items() if fuse.composer.names]
    if not fusions:
        raise PriorlabError(f"{run.folder} fuses no prior, so there is nothing to analyse")
    if stage is not None and stage not in fusions:
        raise PriorlabError(f"no fusion is named '{stage}'{suggestion(stage, fusions)}")
    return stage or fusions[0]


def trials(run: Run, split: str, stage: str | None) -> list[Trial]:
    name = fusion_name(run, stage)
    if not run.model.partition.dev.split:
        raise PriorlabError(f"{run.folder} has no judged dev split, which this needs")
    return [
        Trial(model, Fusion.of(run, model, model.partition.dev, name), Fusion.of(run, model, part, name))
        for model, part in run.assignments(split)
    ]
