"""A run with no labels at all: its weights are set by hand, and nothing is learned or measured."""

from collections.abc import Mapping

import numpy as np

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.labels.splits import Part, Partition, whole_split
from priorlab.likelihoods.run_file import RunFile
from priorlab.posterior.fuse import Fuse
from priorlab.posterior.pipeline import Pipeline
from priorlab.priors.base import Prior
from priorlab.priors.state import freeze
from priorlab.settings.config import Config

UNMEASURED = "there are no labels, so no gain was measured"
_SPANS, _SPAN_WORDS = 100, 6
_WAYS_TO_LEARN = "judgments (--qrels FILE), a click log (--clicks LOG), or questions and a teacher (--config teacher)"


def weighted_by_hand(pipeline: Pipeline) -> list[str]:
    return [name for fuse in pipeline.fusions.values() for name in fuse.fixed]


def require_nothing_to_learn(pipeline: Pipeline, priors: Mapping[str, Prior]) -> None:
    for name, stage in pipeline.later.items():
        if not isinstance(stage, Fuse):
            if stage.needs_dev:
                raise PriorlabError(f"the stage '{name}' learns, so training needs {_WAYS_TO_LEARN}")
        elif stage.gamma is None and (free := [n for n in stage.chosen or priors if n not in stage.fixed]):
            example = "freshness" if "freshness" in free else free[0]
            raise PriorlabError(
                f"to learn λ, training needs {_WAYS_TO_LEARN}. Without any, pass --config redundancy, or set each λ "
                f"by hand, as in --stages.{name}.weights.{example} 0.3"
            )


def assume_shapes(priors: Mapping[str, Prior]) -> None:
    """Of priors that are bound, and would otherwise learn."""
    for name, prior in priors.items():
        if not prior.is_trainable:
            continue
        shape = prior.assume()
        if not shape:
            raise PriorlabError(f"the prior '{name}' has to be learned, so training needs {_WAYS_TO_LEARN}")
        notice(f"without labels, {name} assumes that {shape}")
        freeze(prior)


def unlabelled_partition(collection: Collection, config: Config, pipeline: Pipeline) -> Partition:
    """A raw γ needs no queries. A λ is in units of the spreads, which any queries can measure."""
    nothing = Part(None, collection.queries[np.zeros(0, int)])
    notice(UNMEASURED)
    if all(fuse.gamma is not None for fuse in pipeline.fusions.values()):
        return Partition(nothing, nothing, nothing)
    if len(collection.queries):
        asked = whole_split(collection, None, config.where)
    elif isinstance(pipeline.likelihood, RunFile):
        asked = Part(None, collection.queries.with_ids(pipeline.likelihood.lines.query_ids))
    else:
        notice("λ is in units of the scores' spread, which spans of the corpus measure; real --queries do it better")
        collection.corpus.require_text("a λ without --queries")
        asked = Part(None, Queries.typed(collection.corpus.spans(_SPANS, _SPAN_WORDS)[1]))
    return Partition(asked, asked, nothing)
