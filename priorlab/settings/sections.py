"""The `training` and `wandb` sections of a config."""

import os
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from priorlab import losses
from priorlab.core.component import as_spec
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.source import Settings
from priorlab.inference.hardware import Precision
from priorlab.metrics.measures import Measure
from priorlab.priors.parts import Kind
from priorlab.storage.named_places import is_named


def _known_metric(name: str) -> str:
    try:
        return Measure.parse(name).name
    except PriorlabError as error:
        raise ValueError(str(error)) from None


def _known_loss(name: str) -> str:
    if name not in losses.BUILT_IN and ":" not in name:
        raise ValueError(f"the choices are {', '.join(losses.BUILT_IN)}, and your own as MODULE:FUNCTION")
    return name


def _in_our_spelling(precision: Any) -> Any:
    return next((ours for ours, theirs in TRAINER_PRECISIONS.items() if precision == theirs), precision)


TRAINER_PRECISIONS = {"fp32": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}
TrainingPrecision = Annotated[Precision, BeforeValidator(_in_our_spelling)]
MetricName = Annotated[str, AfterValidator(_known_metric)]
Spec = Annotated[
    dict[str, Any], BeforeValidator(lambda value: value if isinstance(value, list | int) else as_spec(value))
]
LossName = Annotated[str, AfterValidator(_known_loss)]


# The keys of `training` that only Adam's many small steps can heed.
STEP_KEYS = (
    "patience",
    "batch_size",
    "learning_rate",
    "decay",
    "sample",
    "queries_per_epoch",
    "steps_per_epoch",
    "steps",
    "warmup_steps",
    "accumulate_grad_batches",
)


class Training(Settings):
    optimizer: Literal["auto", "lbfgs", "adam"] = "auto"
    regularisation: dict[Kind, PositiveFloat] = {}  # each kind's strength; by default it is chosen on held-out queries
    loss: LossName = "listwise"
    focus: Annotated[float, Field(ge=0, le=0.9)] | None = None  # of the listwise loss; by default the labels' own
    residual: bool = True  # fit against the likelihood's errors; false fits the prior alone, as the paper does
    joint: bool = True
    unjudged: Literal["irrelevant", "skip"] = "irrelevant"
    epochs: PositiveInt = 30
    patience: PositiveInt = 6
    metric: MetricName = "nDCG@10"  # on dev, for early stopping
    batch_size: PositiveInt | None = None  # queries; by default 32, or fewer or more by the split's size
    learning_rate: PositiveFloat | None = None  # by default each prior's own
    decay: Annotated[float, Field(gt=0, le=1)] = 0.9  # of the learning rate, each epoch
    sample: Annotated[int, Field(ge=2)] | None = None  # candidates a query, up to half of them relevant
    pool: Annotated[int, Field(ge=2)] | None = None  # the size of the negative sample of each query
    queries_per_epoch: PositiveInt | None = None
    steps_per_epoch: PositiveInt | None = None  # so that it validates and saves by step
    steps: PositiveInt | None = None  # in all, in place of `epochs`
    warmup_steps: NonNegativeInt = 0  # with `steps`, the learning rate then falls in a line to 0
    accumulate_grad_batches: PositiveInt = 1  # for each step of the optimiser
    precision: TrainingPrecision = "auto"  # of the forward pass; by default that of the text prior, or else fp32
    validation_queries: PositiveInt | None = None
    validation_depth: PositiveInt | None = None
    workers: NonNegativeInt | None = None
    accelerator: Literal["auto", "cpu", "cuda"] = "auto"
    devices: PositiveInt = 1
    nodes: PositiveInt = 1

    def without_steps(self) -> "Training":
        """With each key that is about Adam's steps at its default."""
        keys = (*STEP_KEYS, "epochs", "precision")
        return self.model_copy(update={key: Training.model_fields[key].default for key in keys})


class Wandb(Settings):
    project: str | None = None
    entity: str | None = None
    name: str | None = None
    group: str | None = None
    id: str | None = None  # of the W&B run, which every later command on this run joins
    upload_data: bool = False  # whether to send the priors too, and tables that quote queries, documents or users

    @property
    def place(self) -> str:
        return f"wandb:{self.entity}/{self.project}"

    def named_after(self, run_name: str) -> "Wandb":
        return self.model_copy(update={"name": self.name or run_name, "group": self.group or run_name})


def if_named(wandb: Wandb) -> Wandb:
    """Without its project, unless this user has named that: a run may be someone else's."""
    if not wandb.project or is_named(wandb.place) or wandb.project == os.environ.get("WANDB_PROJECT"):
        return wandb
    notice(f"the run's W&B project was not named here, so nothing is sent; WANDB_PROJECT={wandb.project} allows it")
    return Wandb()
