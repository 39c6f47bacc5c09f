"""A run as an export serves it: the stages that the target can carry, and the way from a raw score to the sum."""

from dataclasses import dataclass, replace

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.core.score_curve import ScoreCurve
from priorlab.likelihoods.run_file import RunFile
from priorlab.posterior.fuse import Fuse
from priorlab.posterior.pipeline import Pipeline
from priorlab.runs.run import Run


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
            if isinstance(stage, Fuse) and not stage.served_curve.is_identity:
                if place:
                    raise PriorlabError(f"the stage '{name}' puts a sum on a curve, which no export can do")
                curve = stage.served_curve
        return cls(factor, curve)


def carried(run: Run, marks_pruned: bool, skip_stages: bool) -> Run:
    """The run with only the stages that a target can carry. Any other is refused, unless `skip_stages` is set."""
    pipeline = run.model.posterior
    kept = {pipeline.retrieve_name} | {name for name, stage in pipeline.additive.items() if stage.can_be_exported}
    if marks_pruned:
        kept |= pipeline.stages.keys() - pipeline.later.keys()
    left = ", ".join(name for name in pipeline.stages if name not in kept)
    if not left:
        return run
    if not skip_stages:
        raise PriorlabError(f"this target cannot carry these stages: {left}. To go on without them, pass --skip-stages")
    notice(f"these stages are left out: {left}")
    posterior = Pipeline(pipeline.likelihood, {name: stage for name, stage in pipeline.stages.items() if name in kept})
    return replace(run, model=replace(run.model, posterior=posterior), is_adjusted=True)
