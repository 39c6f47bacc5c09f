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
from priorlab.fit.labelled import Labelled
from priorlab.fit.weights import fit_weights
from priorlab.labels.evaluator import Evaluator
from priorlab.labels.splits import Part
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import Fuse, on_curve
from priorlab.posterior.model import Model
from priorlab.posterior.stage import Request
from priorlab.runs.run import Run
from priorlab.settings.config import Config


@dataclass(frozen=True)
class FuseInputs:
    stage: Fuse
    part: Part
    labelled: Labelled  # its ranking is as it reaches the stage
    ranking: Candidates  # the same, on the stage's curve
    columns: dict[str, np.ndarray]
    evaluator: Evaluator

    @classmethod
    def of(cls, run: Run, model: Model, part: Part, name: str) -> "FuseInputs":
        request, pipeline = model.request_for(part, run.labels), model.posterior
        ranking = candidates = pipeline.candidates(request)
        for stage in islice(pipeline.later.values(), list(pipeline.later).index(name)):
            ranking = stage.apply(ranking, request)
        fuse, labels = pipeline.fusions[name], run.labels
        targets = labels.targets(part, candidates.top(labels.depth), run.config.training.unjudged == "skip")
        labelled = Labelled(request, ranking, targets, fuse.composer.curve)
        curved = on_curve(ranking, fuse.composer.curve)
        evaluator = labels.yardstick(part, candidates, [fuse.apply(ranking, request)])
        return cls(fuse, part, labelled, curved, fuse.columns(ranking, request), evaluator)

    @property
    def request(self) -> Request:
        return self.labelled.request

    @property
    def judgments(self) -> Judgments:
        return self.evaluator.judgments

    @cached_property
    def grades(self) -> np.ndarray:
        return self.judgments.grades_of(self.ranking.rows)

    def lift(self, composer: Composer) -> np.ndarray:
        """What its terms add to the score."""
        if not any(composer.weights.values()):
            return np.zeros(self.ranking.rows.shape)
        return composer.lift(self.ranking, {name: self.columns[name] for name in composer.names})

    def sweep(self, term: np.ndarray, measure: Measure, others: np.ndarray | float = 0.0) -> Sweep:
        base, rows = self.ranking.scores + others, self.ranking.rows
        if passages := self.judgments.passages:
            rows = passages.numbers_of(rows)
        return Sweep(base, term, rows, self.grades, self.judgments.best(measure), measure, bool(passages))

    def values(self, composer: Composer, measure: Measure) -> np.ndarray:
        """Each query's value under these weights."""
        return self.sweep(self.lift(composer), measure).at(np.ones(1))[0]

    def with_columns(self, columns: Mapping[str, np.ndarray]) -> "FuseInputs":
        return replace(self, columns=dict(columns))

    def with_priors(self, request: Request) -> "FuseInputs":
        """In which this request's priors take the places of their namesakes."""
        columns = self.columns | {name: request.prior(name, self.ranking.rows) for name in request.priors.names}
        labelled = Labelled(request, self.labelled.ranking, self.labelled.targets, self.labelled.curve)
        return replace(self, columns=columns, labelled=labelled)

    def refit(self, names: Sequence[str], signed: Sequence[str], config: Config, guard: bool = True) -> Composer:
        """As training would have fitted these terms alone. The user's own composer keeps the others, at 0."""
        composer, fixed = Composer(names), {}
        fused_names = self.stage.composer.names
        if not self.stage.only_adds and set(names) & set(fused_names):
            composer, fixed = (
                self.stage.composer_class(fused_names),
                {name: 0.0 for name in fused_names if name not in names},
            )
        columns = {name: self.columns[name] * (name in names) for name in composer.names}
        signed, measure = [*self.stage.signed, *signed], Measure.parse(config.training.metric)
        return fit_weights(
            composer, self.labelled, columns, fixed, signed, measure, guard and self.stage.guard
        ).composer


@dataclass(frozen=True)
class Trial:
    """A model with the queries that choose its weights and those that test them. Cross-fitting has one a fold."""

    model: Model
    dev: FuseInputs
    test: FuseInputs


def fusion_name(run: Run, stage: str | None) -> str:
    fusions = [name for name, fuse in run.model.posterior.fusions.items() if fuse.composer.names]
    if not fusions:
        raise PriorlabError(f"{run.folder} fuses no prior, so there is nothing to analyse")
    if stage is not None and stage not in fusions:
        raise PriorlabError(f"no fusion is named '{stage}'{suggestion(stage, fusions)}")
    return stage or fusions[0]


def trials(run: Run, split: str, stage: str | None) -> list[Trial]:
    name = fusion_name(run, stage)
    return [
        Trial(model, FuseInputs.of(run, model, model.partition.dev, name), FuseInputs.of(run, model, part, name))
        for model, part in run.assignments(split)
    ]
