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
    # lbfgs, adam, or auto: L-BFGS for the built-in tabular priors, and Adam where a prior or a setting needs it
    optimizer: Literal["auto", "lbfgs", "adam"] = "auto"
    # the penalty on fields, curves, categories and documents, by kind; by default, chosen on held-out queries
    regularisation: dict[Kind, PositiveFloat] = {}
    loss: LossName = "listwise"  # listwise, pairwise, pointwise or `module:function`; λ always uses listwise
    # how much the listwise loss favours top ranks; 0 is cross-entropy. By default 0.3, or 0 for clicks
    focus: Annotated[float, Field(ge=0, le=0.9)] | None = None
    residual: bool = True  # fit the priors to the ranker's errors; false leaves its score out, as the paper does
    joint: bool = True  # fit the priors together; false fits each one separately
    unjudged: Literal["irrelevant", "skip"] = "irrelevant"  # `skip` leaves unjudged candidates out of every loss
    epochs: PositiveInt = 30  # the maximum number of epochs
    patience: PositiveInt = 6  # stop after this many epochs with no better dev metric (for tabular priors, loss)
    metric: MetricName = "nDCG@10"  # the dev metric for early stopping; the best epoch is kept
    batch_size: PositiveInt | None = None  # queries in a batch, over all devices; by default, set by the split's size
    learning_rate: PositiveFloat | None = None  # Adam's learning rate; by default, each prior sets it
    decay: Annotated[float, Field(gt=0, le=1)] = 0.9  # the learning rate is multiplied by this after each epoch
    # train on this many candidates of each query, up to half of them relevant; by default, on all
    sample: Annotated[int, Field(ge=2)] | None = None
    # each query's negative sample size under the listwise loss; by default 200,000 / queries, and at least 100
    pool: Annotated[int, Field(ge=2)] | None = None
    queries_per_epoch: PositiveInt | None = None  # shorten an epoch to this many queries
    steps_per_epoch: PositiveInt | None = None  # validate and save a checkpoint after this many optimiser steps
    steps: PositiveInt | None = None  # the total number of optimiser steps, in place of `epochs`
    warmup_steps: NonNegativeInt = 0  # steps of learning-rate warm-up; with `steps`, linear decay to 0 follows
    accumulate_grad_batches: PositiveInt = 1  # the number of batches in each optimiser step
    precision: TrainingPrecision = "auto"  # fp32, bf16, fp16, or auto: the text prior's precision, or else fp32
    # dev queries in each validation; by default all, or 200 for a language model. λ always uses all of dev
    validation_queries: PositiveInt | None = None
    # candidates of each query in a validation; by default all, or 50 for a language model
    validation_depth: PositiveInt | None = None
    workers: NonNegativeInt | None = None  # processes that read and tokenise texts; by default 2 with a GPU, else 0
    accelerator: Literal["auto", "cpu", "cuda"] = "auto"  # cpu, cuda, or auto: a GPU only for text priors
    devices: PositiveInt = 1  # the number of devices on each machine; more than one uses DDP
    nodes: PositiveInt = 1  # the number of machines

    def without_steps(self) -> "Training":
        """With each key that is about Adam's steps at its default."""
        keys = (*STEP_KEYS, "epochs", "precision")
        return self.model_copy(update={key: Training.model_fields[key].default for key in keys})


class Wandb(Settings):
    project: str | None = None  # the W&B project to log to
    entity: str | None = None  # the W&B user or team
    name: str | None = None  # the W&B run's name; by default, that of the run's folder
    group: str | None = None  # the W&B group; by default, runs that differ only in their seed share one
    id: str | None = None  # the W&B run's id, which every later command on this run logs to
    upload_data: bool = False  # also send the priors, and the tables that quote queries, documents or users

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
