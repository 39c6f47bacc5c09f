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
    metrics: Annotated[list[MetricName], AS_LIST, Field(min_length=1)] = list(DEFAULT_METRICS)
    test: Test = "t"
    correction: Correction = "holm"
    unit: Literal["auto", "query", "user"] = "auto"  # of significance; auto is the user where all queries have one


class Config(Splitting):
    likelihood: Spec
    priors: dict[Name, Spec] = {}
    recipe: bool | None = None  # whether to add the default recipe's priors; by default, only if none is named
    without: list[str] = Field([], exclude=True)  # the priors set to false, which the recipe leaves out too
    labels: Spec | None = None  # what the priors are fitted to; by default, the clicks or else the judgments
    stages: dict[Name, Spec]
    allow_echo: bool = False  # whether to train though the interactions or links look like the labels again
    training: Training = Training()
    evaluation: Evaluation = Evaluation()
    criteria: Criteria | None = None  # which `evaluate` and `refresh` hold the run to
    wandb: Wandb = Wandb()
    seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 0

    @field_validator("priors")
    @classmethod
    def _free_names(cls, priors: dict[str, Any]) -> dict[str, Any]:
        if taken := [name for name in priors if name in _RESERVED]:
            raise ValueError(f"'{taken[0]}' names a column of search results; give this prior another name")
        return priors
