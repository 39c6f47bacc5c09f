"""The roles of the queries under a click log."""

import numpy as np
import polars as pl

from priorlab.core.arrays import evenly_spaced
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.labels.splits import Part, Partition, Splitting, named_parts, whole_split
from priorlab.likelihoods.base import Likelihood
from priorlab.metrics.judgments import Judgments

_FEWEST_QUERIES = 5
_PROBE = 200  # queries, on which the log and the likelihood are seen to meet


def click_partition(
    collection: Collection, clicks: pl.DataFrame, config: Splitting, likelihood: Likelihood
) -> Partition:
    """Dev is the judged dev split if there is one, and is else drawn from the log's queries.

    A query of the judged test split may train, since its clicks are not its judgments. It is then reported as seen.
    """
    judged = named_parts(collection, config)
    if "train" in judged:
        notice(f"the priors are fitted to the clicks, so the judgments of {judged['train'].split} are not used")
    asked = whole_split(collection, None, config.where).queries
    logged = Part(None, asked[np.flatnonzero(asked.ids.is_in(clicks["query"].unique().implode()).to_numpy())])
    if len(logged.queries) < _FEWEST_QUERIES:
        raise PriorlabError(
            f"the log leaves {len(logged.queries)} queries to learn from, and at least {_FEWEST_QUERIES} are needed"
        )
    _require_shown_candidates(logged, clicks, collection, likelihood)
    test = judged.get("test", Part.empty(collection))
    if "dev" in judged:
        return Partition(logged.without(judged["dev"]), judged["dev"], test)
    return Partition(logged, logged, test)


def _require_shown_candidates(
    logged: Part, clicks: pl.DataFrame, collection: Collection, likelihood: Likelihood
) -> None:
    """Of a likelihood whose lists are already known; any other would have to be run."""
    if not len(likelihood.documents()):
        return
    probe = logged.queries[evenly_spaced(len(logged.queries), _PROBE)]
    shown = Judgments.of(clicks.with_columns(grade=pl.lit(1.0)), probe, collection.corpus)
    listed = likelihood.retrieve(probe, 10_000)
    if not listed.valid.any():
        likelihood.check(logged.queries)  # which shows the ids of each side, if none is common
    elif not np.isfinite(shown.grades_of(listed.rows)).any():
        raise PriorlabError("the log and the run file have nothing in common: it lists no result that its query showed")
