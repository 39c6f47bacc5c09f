"""What stands between an engine's raw score and the sum with the priors."""

from dataclasses import dataclass

from priorlab.core.errors import PriorlabError
from priorlab.core.score_curve import ScoreCurve
from priorlab.likelihoods.run_file import RunFile
from priorlab.posterior.fuse import Fuse
from priorlab.posterior.pipeline import Pipeline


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
