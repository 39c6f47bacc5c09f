"""A test that any prior, a user's own included, can be put through."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from priorlab.core.component import built_in_name
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.ingest.load import load_collection
from priorlab.priors.base import Prior, load_checked_prior, open_prior


def check_prior(prior: Any, data: Any = "demo") -> None:
    """Raise PriorlabError if a prior, or its spec, breaks a rule on this collection. It works on a copy."""
    collection = data if isinstance(data, Collection) else load_collection(data)
    prior = open_prior(prior.spec() if isinstance(prior, Prior) else prior)
    prior.bind(collection.evidence)
    prior.prepare(*_probe(collection))
    random = torch.Generator().manual_seed(0)
    for parameter in prior.parameters():  # at 0, weights would hide their features
        if parameter.requires_grad and not parameter.any():
            parameter.data += 0.1 * torch.randn(parameter.shape, generator=random)
    check_trained(prior, collection)


def check_trained(prior: Prior, collection: Collection) -> None:
    """The same rules, for a prior that is bound to the collection and has its weights."""
    evidence, (rows, context) = collection.evidence, _probe(collection)
    scores = prior.eval().scores(rows, context)

    def require(again: np.ndarray, rule: str) -> None:
        if not np.allclose(again, scores, rtol=1e-5, atol=0.02 * float(scores.std())):
            raise PriorlabError(f"{type(prior).__name__}: {rule}")

    require(np.nan_to_num(scores), "every score must be finite")
    halves = [prior.scores(part[::-1].copy(), context[: len(part)])[::-1] for part in np.array_split(rows, 2)]
    require(np.concatenate(halves), "a document's score must not depend on the others in its batch")
    if not prior.uses_time:
        require(prior.scores(rows, replace(context, times=np.zeros(len(rows)))), "it reads the time, so set uses_time")
    if not prior.uses_user:
        require(
            prior.scores(rows, replace(context, users=np.full(len(rows), "?", object))),
            "it reads the user, so set uses_user",
        )
    with tempfile.TemporaryDirectory() as scratch:
        prior.save(Path(scratch) / "prior")
        loaded = load_checked_prior(Path(scratch) / "prior")
        loaded.bind(evidence)
        require(
            loaded.scores(rows, context),
            "what it learns must be a parameter or a buffer, or it is not saved; see write_state",
        )
        if np.isfinite(context.times[0]):
            earlier = pl.col("time") < context.times[0]
            tables = {name: getattr(evidence, name).filter(earlier) for name in ("link_table", "interaction_table")}
            loaded.bind(replace(evidence, **tables))
            require(
                loaded.scores(rows, context), "it must read only links and interactions from before the context's time"
            )


def check_own_priors(priors: Mapping[str, Prior], collection: Collection) -> None:
    """No figure of a run can be trusted if one of the user's own priors breaks a rule."""
    for name, prior in priors.items():
        if built_in_name(prior):
            continue
        try:
            check_trained(prior, collection)
        except PriorlabError as error:
            raise PriorlabError(f"the prior '{name}' breaks a rule, so no run is saved. {error}") from None


def _probe(collection: Collection) -> tuple[np.ndarray, Context]:
    """Some documents, in the context of a middle query. Those with later events would show a look at the future."""
    evidence, asked = collection.evidence, collection.queries.context
    context = Context.single()
    if len(asked):
        timed = max(1, int(np.isfinite(asked.times).sum()))
        context = asked[np.argsort(asked.times, kind="stable")[timed // 2 :][:1]]
    is_later = pl.col("time") >= context.times[0]
    touched = pl.concat([evidence.links.filter(is_later)["target"], evidence.interactions.filter(is_later)["doc"]])
    rows = np.union1d(_some_of(np.arange(len(collection.corpus))), _some_of(np.unique(touched.to_numpy())))
    return rows, context.repeated(len(rows))


def _some_of(rows: np.ndarray) -> np.ndarray:
    return rows[:: max(1, len(rows) // 64)]
