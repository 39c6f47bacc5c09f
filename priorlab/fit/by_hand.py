"""A run with no labels: every λ is set by hand, and each prior takes its usual shape."""

from collections.abc import Mapping

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.labels.base import WAYS_TO_LEARN
from priorlab.labels.none import UNMEASURED
from priorlab.labels.splits import Part, Partition
from priorlab.posterior.pipeline import Pipeline
from priorlab.priors.base import Prior
from priorlab.priors.state import freeze

_SPANS, _SPAN_WORDS = 100, 6


def prepare(partition: Partition, priors: Mapping[str, Prior], pipeline: Pipeline, collection: Collection) -> Partition:
    """A raw γ needs no queries. A λ is in units of standard deviations, which any queries can measure."""
    _require_nothing_to_learn(pipeline, priors)
    _assume_shapes(priors)
    notice(UNMEASURED)
    asked = partition.dev
    if all(fuse.gamma is not None for fuse in pipeline.fusions.values()):
        asked = partition.test
    elif not len(asked):
        notice("the scores' scale is measured on spans of the corpus; real --queries would measure it better")
        collection.corpus.require_text("a λ without --queries")
        asked = Part(None, Queries.typed(collection.corpus.spans(_SPANS, _SPAN_WORDS)[1]))
    return Partition(asked, asked, partition.test)


def _require_nothing_to_learn(pipeline: Pipeline, priors: Mapping[str, Prior]) -> None:
    for name, stage in pipeline.later.items():
        if name not in pipeline.fusions and stage.needs_dev:
            raise PriorlabError(f"the stage '{name}' learns, so training needs {WAYS_TO_LEARN}")
    for name, fuse in pipeline.fusions.items():
        if fuse.gamma is None and (
            free := [prior_name for prior_name in fuse.chosen or priors if prior_name not in fuse.fixed]
        ):
            example = "freshness" if "freshness" in free else free[0]
            raise PriorlabError(
                f"to learn λ, training needs {WAYS_TO_LEARN}. Without any, pass --config redundancy, or set each λ "
                f"by hand, as in --stages.{name}.weights.{example} 0.3"
            )


def _assume_shapes(priors: Mapping[str, Prior]) -> None:
    """Of priors that are bound, and would otherwise learn."""
    for name, prior in priors.items():
        if not prior.is_trainable:
            continue
        shape = prior.assume()
        if not shape:
            raise PriorlabError(f"the prior '{name}' has to be learned, so training needs {WAYS_TO_LEARN}")
        notice(f"without labels, {name} assumes that {shape}")
        freeze(prior)
