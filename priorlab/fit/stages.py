"""Fit a pipeline's stages on dev, each on the ranking that reaches it."""

from priorlab.core.arrays import spread
from priorlab.core.candidates import Candidates
from priorlab.core.errors import under_key
from priorlab.fit.lists import Lists
from priorlab.fit.weights import learn_weights
from priorlab.metrics.judgments import Judgments
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import Fuse
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request


def fit_stages(pipeline: Pipeline, request: Request, judgments: Judgments, skip_unjudged: bool, seed: int) -> None:
    request, stages = pipeline.with_as_of(request), list(pipeline.later.items())
    to_fit = [place for place, (_, stage) in enumerate(stages) if stage.needs_dev or isinstance(stage, Fuse)]
    if not to_fit:
        return
    ranking = pipeline.candidates(request)
    for place, (name, stage) in enumerate(stages[: to_fit[-1] + 1]):
        with under_key("stages", name):
            if isinstance(stage, Fuse):
                fit_fusion(stage, ranking, request, judgments, skip_unjudged, seed)
            else:
                stage.fit(ranking, request, judgments)
        if place == to_fit[-1]:
            break
        if pipeline.retrieve.whole_corpus and place + 1 == len(pipeline.additive):
            # λ is learned on the likelihood's candidates; later stages meet those of the whole corpus.
            ranking = pipeline.candidates(request, lifted=True)
            for additive in pipeline.additive.values():
                ranking = additive.apply(ranking, request)
        else:
            ranking = stage.apply(ranking, request)


def fit_fusion(
    stage: Fuse, ranking: Candidates, request: Request, judgments: Judgments, skip_unjudged: bool, seed: int
) -> None:
    names = stage.names(request.priors)
    if stage.gamma is not None:
        composer = Composer(names, [1.0] * (1 + len(names)))
        composer.set_weights(dict.fromkeys(names, stage.gamma))
        verdict = (
            f"Raw fusion, s + {stage.gamma:g}·u: nothing is learned, and the result depends on the likelihood's scale."
        )
        stage.adopt(composer, verdict=verdict, incoming_spread=spread(ranking.scores, ranking.valid))
        return
    columns = [ranking.scores, *stage.columns(ranking, request).values()]
    lists = Lists.of(columns, judgments.grades_of(ranking.rows), skip_unjudged)
    del columns
    fit = learn_weights(lists, names, stage.fixed, stage.signed, seed)
    stage.adopt(fit.composer, verdict=fit.verdict, incoming_spread=lists.spreads[0])
