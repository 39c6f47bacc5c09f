"""What a gain rests on that the data cannot confirm. The verdict names each."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from priorlab.core.candidates import Candidates
from priorlab.data.collection import Collection
from priorlab.data.echo import echo_sentence, echoing
from priorlab.data.queries import Queries
from priorlab.posterior.model import Model


def assumptions(
    models: Sequence[Model], collection: Collection, queries: Queries, qrels: pl.DataFrame, ranking: Candidates
) -> list[str]:
    """`ranking` is the likelihood's, and `qrels` are the labels that measure it."""
    likelihood = models[0].posterior.likelihood
    sentences = [likelihood.caveat] if likelihood.caveat else []
    if all(model.is_idle for model in models):
        return sentences
    if later := int(collection.evidence.is_later(ranking.rows, queries.asked_until).sum()):
        sentences.append(f"It assumes that {later:,} candidates dated after their query existed when it was asked.")
    if np.isfinite(queries.context.times).all():
        return sentences
    priors = [prior for model in models for prior in model.active_priors.values()]
    read = [name for name in collection.evidence.event_kinds if any(prior.reads(name) for prior in priors)]
    if echoes := [name for name in echoing(collection, queries, qrels) if name in read]:
        sentences += [f"{echo_sentence(name)}, so a gain may be leakage." for name in echoes]
    elif read:
        kinds = " and ".join(read)
        sentences.append(f"The queries have no times, so it assumes that the {kinds} did not come from these searches.")
    return sentences
