"""What a prior is shown before it trains."""

from collections.abc import Callable, Mapping

import numpy as np

from priorlab.core.arrays import query_chunks
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError, under_key
from priorlab.data.collection import SideData
from priorlab.fit.labelled import Labelled
from priorlab.labels.splits import Role
from priorlab.priors.base import Prior, may_learn
from priorlab.priors.hooks import ReadsFields
from priorlab.priors.prior_set import PriorSet


def prepare_priors(
    priors: Mapping[str, Prior], evidence: SideData, labelled: Callable[[Role, Mapping[str, Prior]], Labelled]
) -> PriorSet:
    """Bind them, and prepare those that are new. `labelled` gives a role's queries."""
    bound = PriorSet.bound(priors, evidence)
    new = {name: prior for name, prior in priors.items() if not prior.is_prepared}
    if not new:
        return bound

    learns = any(may_learn(prior) for prior in new.values())
    shown = labelled("train" if learns else "dev", priors)
    rows, context = _distinct(shown, len(evidence.corpus))
    if learns and not len(rows):
        raise PriorlabError("the likelihood retrieves nothing for the training queries")
    if not len(rows):  # there is no query, so the whole corpus stands for the candidates
        rows, context = np.arange(len(evidence.corpus)), Context.single().repeated(len(evidence.corpus))

    for name, prior in new.items():
        with under_key("priors", name):
            prior.prepare(rows, context)
            if len(shown.targets.values.grades) and isinstance(prior, ReadsFields):
                prior.screen(shown.ranking.rows, shown.targets.gains.grades_of(shown.ranking.rows))
            if prior.reads_labels:
                prior.memorise(shown.request.context, shown.targets.gains)
                prior.trained_on |= shown.as_trained_on()
        prior.is_prepared = True
    return bound


def _distinct(labelled: Labelled, documents: int) -> tuple[np.ndarray, Context]:
    """Each candidate once, with the context of one of the queries that retrieved it."""
    listed = labelled.ranking.rows
    owner = np.full(documents + 1, -1, np.int32)  # padding lands on the extra last entry
    for chunk in query_chunks(listed.shape):
        owner[listed[chunk]] = np.arange(chunk.start, chunk.stop)[:, None]
    rows = np.flatnonzero(owner[:-1] >= 0)
    return rows, labelled.request.context.without_intents()[owner[rows]]
