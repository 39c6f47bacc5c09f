"""A run's weighted priors over its whole corpus, which is what every export is made from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from priorlab.core.console import notice
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError
from priorlab.core.score_curve import ScoreCurve
from priorlab.likelihoods.run_file import RunFile
from priorlab.posterior.pipeline import Pipeline
from priorlab.priors.base import Prior
from priorlab.priors.trained_on import TrainedOn
from priorlab.runs.run import Run
from priorlab.storage.score_store import ScoreStore


@dataclass(frozen=True)
class Incoming:
    """A raw score is multiplied by `factor`, and then put on the curve."""

    factor: float  # negative for ranks and distances
    curve: ScoreCurve

    @classmethod
    def of(cls, pipeline: Pipeline) -> "Incoming":
        likelihood, factor = pipeline.likelihood, 1.0
        if isinstance(likelihood, RunFile):
            factor = -likelihood.multiplier if likelihood.lower_is_better else likelihood.multiplier
        curve = ScoreCurve()
        for place, (name, stage) in enumerate(pipeline.additive.items()):
            if not stage.served_curve.is_identity:
                if place:
                    raise PriorlabError(f"the stage '{name}' puts a sum on a curve, which no export can do")
                curve = stage.served_curve
        return cls(factor, curve)


@dataclass(frozen=True)
class Term:
    """One stage's or prior's part of the sum."""

    values: np.ndarray  # by row
    prior: Prior | None = None  # if the term is one prior's, times `gamma`
    gamma: float = 1.0


@dataclass(frozen=True)
class ComposedPrior:
    run: Run
    incoming: Incoming
    terms: dict[str, Term]
    is_kept: np.ndarray  # by row; false where pruned
    as_of: str | None  # the moment at which it stands, if it depends on the time

    @classmethod
    def of(cls, run: Run) -> "ComposedPrior":
        pipeline, priors, corpus = run.model.posterior, run.model.priors, run.collection.corpus
        if not len(corpus):
            raise PriorlabError(f"{run.folder} has no documents")
        _refuse_personal(run)
        incoming, as_of = Incoming.of(pipeline), _stated_moment(run)
        context, rows = Context.single(pipeline.retrieve.as_of), np.arange(len(corpus))[None]

        terms: dict[str, Term] = {}
        for stage_name, stage in pipeline.additive.items():
            scaled = stage.scaled_priors(priors)
            for name, values in stage.terms(rows, context, priors).items():
                terms[f"{stage_name}.{name}" if name in terms else name] = Term(values[0], *scaled.get(name, ()))
        is_kept = np.ones(len(corpus), bool)
        for prune in pipeline.corpus_prunes:
            is_kept &= prune.survivors(context, priors)
        if not is_kept.any():
            raise PriorlabError("every document is pruned")
        return cls(run, incoming, terms, is_kept, as_of)

    @classmethod
    def as_one_number(cls, run: Run, may_use_curve: bool = False) -> "ComposedPrior":
        """For a target that holds nothing but a number a document."""
        pipeline = run.model.posterior
        if not may_use_curve:
            pipeline.require_plain_sum("an export of one number a document")
        if not pipeline.additive and not pipeline.corpus_prunes:
            raise PriorlabError(f"{run.folder} adds no prior straight after retrieval, so there is nothing to store")
        if by_intent := pipeline.intent_priors(run.model.priors):
            raise PriorlabError(
                f"{by_intent[0]} depends on the query's words, so it is not one number a document. Export it --to "
                f"bundle, or leave it out with --weight {by_intent[0]}=0"
            )
        return cls.of(run)

    @cached_property
    def values(self) -> np.ndarray:
        """Σ γ·u by row; -inf where pruned."""
        return np.where(self.is_kept, sum(term.values for term in self.terms.values()), -np.inf)

    def of_new_document(self, term: Term) -> float:
        """Where its prior cannot say, the mean of the documents that are served."""
        score = term.prior.score_of_new_document(term.gamma) if term.prior else None
        return float(term.values[self.is_kept].mean()) if score is None else term.gamma * score

    @property
    def neutral(self) -> float:
        """The sum that an unknown document gets."""
        return sum(self.of_new_document(term) for term in self.terms.values())

    def as_store(self) -> ScoreStore:
        """Higher is better in it, and its `factor` turns it into the ranker's own units."""
        corpus, rows = self.run.collection.corpus, self.run.collection.corpus.file_order
        model = {"composed": self.run.weights, "as_of": self.as_of, "factor": self.incoming.factor}
        trained_on = TrainedOn()
        for prior in self.run.model.active_priors.values():
            trained_on |= prior.trained_on
        ids, keys = corpus.ids.gather(rows), corpus.text_keys[rows]
        return ScoreStore(ids, self.values[rows], keys, model, "the likelihood's", vars(trained_on))


def _refuse_personal(run: Run) -> None:
    pipeline, priors = run.model.posterior, run.model.priors
    _, by_user = pipeline.depends_on(priors, list(pipeline.additive.values()))
    if by_user:
        personal = [name for name in priors.names if priors[name].uses_user]
        raise PriorlabError(
            f"{', '.join(personal)} depends on the user, so it is not one number a document and cannot be exported. "
            f"To export the other priors, pass --weight {personal[0]}=0"
        )


def _stated_moment(run: Run) -> str | None:
    """At which an export's priors stand, if they depend on the time. It also says what may surprise in them."""
    pipeline, priors = run.model.posterior, run.model.priors
    run.say_if_unmeasured()
    if run.model.is_idle:
        notice("every λ is 0, so the priors change no ranking; --weight PRIOR=λ sets one by hand")
    by_time, _ = pipeline.depends_on(priors, list(pipeline.additive.values()))
    if not by_time:
        return None
    moment = pipeline.retrieve.as_of
    if newer := int((priors.evidence.corpus.dates > (moment if np.isfinite(moment) else priors.evidence.now)).sum()):
        notice(f"{newer:,} documents are newer than that moment; each gets the prior of one published just then")
    return priors.evidence.stated(moment)
