"""A fusion that takes another run's weights as they are, so that nothing is fitted on this collection."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from priorlab.core.errors import SettingError, some, under_key
from priorlab.core.score_profile import ScoreProfile
from priorlab.posterior.fuse import FittedWeights, Fuse
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request
from priorlab.priors.prior_set import PriorSet
from priorlab.storage.manifest import read_manifest

_SAMPLE = 200  # queries


def carried_weights(stage: Fuse, name: str, priors: PriorSet) -> FittedWeights:
    """Those of the stage of this name in the run `stage.weights_from`."""
    assert stage.weights_from
    saved = read_manifest(Path(stage.weights_from).expanduser(), "pipeline")["posterior"].get(name)
    if not saved or saved["spec"]["type"] != "fuse" or "class" in saved["fitted"]:
        raise SettingError(("weights_from",), f"that run has no stage '{name}' that is a plain sum of priors")
    if saved["fitted"]["names"] != stage.names(priors):
        raise SettingError(("weights_from",), f"that run weighs other priors: {some(saved['fitted']['names'])}")
    source = Fuse()
    source.restore_fitted(saved["fitted"])
    return replace(source.fitted, note="These weights are another run's, and nothing was fitted here.")


def check_carried_weights(pipeline: Pipeline, request: Request) -> None:
    """A γ is in the units of its own ranker's scores."""
    for name, stage in pipeline.fusions.items():
        if not stage.weights_from:
            continue
        with under_key("stages", name):
            fitted_to = carried_weights(stage, name, request.priors).incoming
            if name not in pipeline.additive:
                continue
            sample = request[np.arange(0, len(request.queries), 1 + len(request.queries) // _SAMPLE)]
            if ratio := fitted_to.other_scale(ScoreProfile.of(pipeline.candidates(sample))):
                problem = f"these scores vary {ratio:.3g} times as much as that run's, so its weights do not suit them"
                raise SettingError(("weights_from",), problem)
