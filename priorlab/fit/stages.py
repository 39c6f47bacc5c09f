"""Fit a pipeline's stages on dev, each on the ranking that reaches it."""

from priorlab.build.labelled import Labelled
from priorlab.core.arrays import spread
from priorlab.core.errors import under_key
from priorlab.fit.loaders import OneBatch
from priorlab.fit.trainer import quiet_trainer
from priorlab.fit.weight_module import WeightModule
from priorlab.labels.base import Targets
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import FittedFusion, Fuse
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.rerank import EARLIER
from priorlab.posterior.stage import Request


def fit_stages(pipeline: Pipeline, request: Request, targets: Targets, seed: int) -> None:
    request, stages = pipeline.with_as_of(request), list(pipeline.later.items())
    to_fit = [place for place, (_, stage) in enumerate(stages) if stage.needs_dev or isinstance(stage, Fuse)]
    if not to_fit:
        return
    ranking = pipeline.candidates(request)
    for place, (name, stage) in enumerate(stages[: to_fit[-1] + 1]):
        with under_key("stages", name):
            if isinstance(stage, Fuse):
                stage.fitted = _fit_fusion(stage, Labelled(request, ranking, targets), seed)
            else:
                stage.fit(ranking, request, targets.values)
        if place == to_fit[-1]:
            break
        if pipeline.retrieve.whole_corpus and place + 1 == len(pipeline.additive):
            # λ is learned on the likelihood's candidates; later stages meet those of the whole corpus.
            ranking = pipeline.candidates(request, lifted=True)
            for additive in pipeline.additive.values():
                ranking = additive.apply(ranking, request)
        else:
            ranking = stage.apply(ranking, request)


def _fit_fusion(stage: Fuse, dev: Labelled, seed: int) -> FittedFusion:
    priors = dev.request.priors
    names = stage.names(priors)
    if stage.gamma is not None:
        composer = Composer(names).with_weights(dict.fromkeys(names, stage.gamma))
        verdict = (
            f"Raw fusion, s + {stage.gamma:g}·u: nothing is learned, and the result depends on the likelihood's scale."
        )
        return FittedFusion(composer, spread(dev.ranking.scores, dev.ranking.valid), verdict)
    module = WeightModule({n: priors[n] for n in names if n != EARLIER}, stage.fixed, stage.signed, stage.carry)
    module.seed = seed
    with quiet_trainer(accelerator="cpu", devices=1, max_epochs=1, limit_val_batches=0) as trainer:
        trainer.fit(module, OneBatch(dev))
    return module.fuse.fitted
