"""What a gain rests on that the data cannot confirm. The verdict names each."""

import shlex
from collections.abc import Sequence

import numpy as np
import polars as pl

from priorlab.core.candidates import Candidates
from priorlab.core.console import notice
from priorlab.core.errors import some
from priorlab.data.collection import Collection
from priorlab.data.target_leakage import leakage_sentence, leaking_events
from priorlab.labels.evaluator import Evaluator
from priorlab.posterior.model import Assignment, Model
from priorlab.priors.hooks import ReadsFields


def assumptions(
    models: Sequence[Model], collection: Collection, evaluator: Evaluator, ranking: Candidates
) -> list[str]:
    """`ranking` is the likelihood's."""
    queries = evaluator.queries
    likelihood = models[0].posterior.likelihood
    sentences = [likelihood.caveat] if likelihood.caveat else []
    if all(model.is_idle for model in models):
        return sentences
    if later := int(collection.evidence.is_later(ranking.rows, queries.asked_until).sum()):
        sentences.append(f"Assumes that {later:,} candidates dated after their query existed when it was asked.")
    priors = [prior for model in models for prior in model.active_priors.values()]
    if fields := sorted({name for prior in priors if isinstance(prior, ReadsFields) for name in prior.fields_read}):
        sentences.append(f"Assumes that {some(fields)} was recorded before the judgments or clicks.")
    if np.isfinite(queries.context.times).all():
        return sentences
    read = [name for name in collection.evidence.event_kinds if any(prior.reads(name) for prior in priors)]
    if leaking := [
        name for name in leaking_events(collection, queries, evaluator.relevant(collection.corpus)) if name in read
    ]:
        sentences += [f"{leakage_sentence(name)}, so a gain may be leakage." for name in leaking]
    elif read:
        kinds = " and ".join(read)
        sentences.append(
            f"The queries have no times, so this assumes that the {kinds} did not come from these searches."
        )
    return sentences


def unserved(served: Model, assignments: Sequence[Assignment]) -> list[str]:
    """A caveat if the folds, whose figures are reported, disagree with the served model on whether λ is 0."""
    folds_are_idle = all(model.is_idle for model, _ in assignments)
    if served.is_idle == folds_are_idle:
        return []
    means = pl.DataFrame([model.weights for model, _ in assignments]).mean().row(0, named=True)
    options = " ".join(f"--weight {shlex.quote(name)}={weight:.3g}" for name, weight in means.items())
    notice(f"to serve the folds' mean λ, give rerank, search or export: {options}")
    if folds_are_idle:
        return ["That is the folds' doing: the saved model has a λ that is not 0, and was never measured."]
    return ["That is the folds' doing: every λ of the saved model is 0."]
