"""A run's priors trained again without some of them, so that the rest may take over what they can."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from priorlab import losses
from priorlab.core.component import built_in_name
from priorlab.fit.crossfit import CrossFit
from priorlab.fit.data import FitData
from priorlab.fit.experiment import Experiment, open_priors
from priorlab.fit.overrides import Overrides
from priorlab.fit.plan import Plan
from priorlab.posterior.model import Model
from priorlab.priors.base import is_saved
from priorlab.priors.prior_set import PriorSet
from priorlab.priors.text.base import TextPrior
from priorlab.runs.run import Run


def fitted_jointly(run: Run, names: Sequence[str]) -> list[str]:
    """Those of these priors that learned beside the others, and so depend on them."""
    if not run.config.training.joint:
        return []
    return [name for name in names if name in run.priors and [*run.priors[name].parameters()]]


def is_cheap(run: Run, name: str) -> bool:
    """Whether the run's own settings train it again in seconds."""
    prior, config = run.priors[name], run.config
    is_tabular = built_in_name(prior) is not None and not isinstance(prior, TextPrior)
    return is_tabular and not is_saved(config.priors[name]) and config.training.loss in losses.BUILT_IN


def refitted(run: Run, model: Model, names: Sequence[str]) -> PriorSet:
    """These priors alone. The cheap ones are trained again, and the others are kept as they are."""
    config, collection = run.config, run.collection
    again = {name: config.priors[name] for name in fitted_jointly(run, names) if is_cheap(run, name)}
    priors = {name: model.priors[name] for name in names}
    if again:
        priors |= open_priors(again, {}, config.seed)
        plan = Plan("splits", model.partition, [])
        experiment = Experiment(config, collection, collection, model.posterior, run.labels, priors, plan)
        with tempfile.TemporaryDirectory() as scratch:
            priors = CrossFit(FitData(experiment, model.partition), Overrides(), Path(scratch)).run(priors)
    return PriorSet.bound(priors, collection.evidence)
