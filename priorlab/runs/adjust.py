"""Serving a run otherwise than it was saved: with other weights, or at another moment."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from priorlab.core.component import suggestion
from priorlab.core.errors import PriorlabError
from priorlab.labels.base import Labels
from priorlab.metrics.measures import Measure
from priorlab.posterior.harm import Dev
from priorlab.posterior.model import Model
from priorlab.posterior.pipeline import Pipeline


def adjust(pipeline: Pipeline, weights: Mapping[str, float], whole_corpus: bool | None, as_of: Any) -> Pipeline:
    """`weights` are for the first fusion. None leaves a setting as it is."""
    retrieve = pipeline.retrieve
    if whole_corpus is not None:
        retrieve = retrieve.copy_with(whole_corpus=whole_corpus)
    if as_of is not None:
        retrieve = retrieve.copy_with(as_of=str(as_of))
    name, fuse = next(iter(pipeline.fusions.items()), ("", None))
    known = fuse.composer.names if fuse else []
    for prior, weight in weights.items():
        if prior not in known or not np.isfinite(weight):
            raise PriorlabError(f"cannot set '{prior}' to {weight}{suggestion(prior, known)}")
    if fuse:
        pipeline = pipeline.with_stages({name: fuse.with_weights(weights)})
    if retrieve.whole_corpus:
        pipeline.require_plain_sum("a search of the whole corpus")
    return pipeline.with_stages({pipeline.retrieve_name: retrieve})


def warn_if_harmful(model: Model, labels: Labels, set_by_hand: list[str], metric: str) -> None:
    """Of the first fusion's λ, where dev's judgments can say so without a model being run."""
    pipeline, part, collection = model.posterior, model.partition.dev, labels.collection
    name, fuse = next(iter(pipeline.fusions.items()))
    has_candidates = pipeline.likelihood.only_known_queries or not pipeline.likelihood.is_tied_to_data
    if name not in pipeline.additive or part.split not in collection.splits or not has_candidates:
        return
    if any(fuse.composer.weights[prior] for prior in set_by_hand):
        request = model.request_for(part, labels)
        ranking = pipeline.candidates(request)
        dev = Dev(ranking, fuse.columns(ranking, request), part.judgments(collection), Measure.parse(metric))
        dev.warn_of_harm(fuse.composer, set_by_hand)
