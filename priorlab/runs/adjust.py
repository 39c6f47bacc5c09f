"""Serving a run otherwise than it was saved: on newer data, or with other settings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from priorlab.core.component import suggestion
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.labels.base import Labels
from priorlab.likelihoods.base import Likelihood
from priorlab.metrics.measures import Measure
from priorlab.posterior.harm import Dev
from priorlab.posterior.model import Model
from priorlab.posterior.pipeline import Pipeline


def updated(kept: Collection, newer: Collection) -> Collection:
    """Links or interactions that the newer data lacks altogether are taken from the run, not counted as 0.

    So are queries.
    """
    tables = {}
    for name in ("link_table", "interaction_table"):
        if len(getattr(kept.evidence, name)) and not len(getattr(newer.evidence, name)):
            notice(f"the new data has no {name.removesuffix('_table')}s, so the run's own are used")
            tables[name] = getattr(kept.evidence, name)
    queries = newer.queries if len(newer.queries) else kept.queries
    return replace(newer, queries=queries, evidence=replace(newer.evidence, **tables))


def with_listed_documents(collection: Collection, saved: Collection, likelihood: Likelihood) -> Collection:
    """And those that only a run file knows. One that the saved corpus had, and this lacks, has been deleted."""
    listed = likelihood.documents()
    if collection is not saved:
        listed = listed.filter(saved.corpus.rows_of(listed) < 0)
    return collection.including(listed, quietly=True)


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
