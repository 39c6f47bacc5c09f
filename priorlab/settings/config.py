"""Every setting of an experiment."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, field_validator

from priorlab.data.source import AS_LIST, Settings
from priorlab.labels.splits import Splitting
from priorlab.metrics.run_files import DEFAULT_METRICS
from priorlab.metrics.significance import Correction, Test
from priorlab.posterior.rerank import EARLIER
from priorlab.posterior.stage import LIKELIHOOD
from priorlab.settings.criteria import Criteria
from priorlab.settings.sections import MetricName, Spec, Training, Wandb

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_\-]{0,63}$")]  # it names a folder
_RESERVED = (LIKELIHOOD, EARLIER, "query", "doc", "rank", "score", "text", "probability", "novelty", "tokens")


class Evaluation(Settings):
    # the metrics that `evaluate` reports; the first one decides the verdict
    metrics: Annotated[list[MetricName], AS_LIST, Field(min_length=1)] = list(DEFAULT_METRICS)
    test: Test = "t"  # the paired significance test: t or randomisation
    correction: Correction = "holm"  # the correction for multiple comparisons: holm, bonferroni or none
    # the unit of the significance test: query, user, or auto, which is user if every query has one
    unit: Literal["auto", "query", "user"] = "auto"


class Config(Splitting):
    likelihood: Spec  # your ranker: a built-in name, a run file, or `module:Class`; by default, bm25
    priors: dict[Name, Spec] = {}  # a list of built-in priors, or a mapping from each name to its settings
    recipe: bool | None = None  # whether to add the default recipe's priors; by default, only if none is named
    without: list[str] = Field([], exclude=True)  # the priors set to false, which the recipe leaves out too
    labels: Spec | None = None  # what the priors are fitted to; by default, the clicks or else the judgments
    stages: dict[Name, Spec]  # the pipeline's stages by name, in order; by default, retrieve and then fuse
    allow_echo: bool = False  # train even if the interactions or links look like a copy of the labels (target leakage)
    training: Training = Training()  # how the priors are fitted
    evaluation: Evaluation = Evaluation()  # how the run is measured
    criteria: Criteria | None = None  # what `evaluate` and `refresh` require of a run that is to be shipped
    wandb: Wandb = Wandb()  # where to log in Weights & Biases
    seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 0  # seeds the initial weights, batches and dropout

    @field_validator("priors")
    @classmethod
    def _free_names(cls, priors: dict[str, Any]) -> dict[str, Any]:
        if taken := [name for name in priors if name in _RESERVED]:
            raise ValueError(f"'{taken[0]}' names a column of search results; give this prior another name")
        return priors
