"""Which optimiser fits some priors, and why. Both minimise the same objective, on the same folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from priorlab.core.errors import SettingError
from priorlab.priors.base import Prior
from priorlab.priors.text.base import TextPrior
from priorlab.settings.sections import STEP_KEYS, Training

# A Trainer's options that only many small steps can heed, with their defaults.
STEP_OPTIONS = {
    "max_steps": -1,
    "limit_train_batches": 1.0,
    "overfit_batches": 0.0,
    "val_check_interval": 1.0,
    "accumulate_grad_batches": 1,
    "gradient_clip_val": None,
}
_MOST_CANDIDATES, _CANDIDATES_A_QUERY = 4_000_000, 100  # in L-BFGS's one batch


@dataclass(frozen=True)
class Optimizer:
    name: Literal["lbfgs", "adam"]
    reason: str = ""  # for Adam, where priorlab chose it

    def __str__(self) -> str:
        name = "L-BFGS" if self.name == "lbfgs" else "Adam"
        return f"{name}, since {self.reason}" if self.reason else name


def choose_optimizer(
    settings: Training, priors: Mapping[str, Prior], shape: tuple[int, ...], trainer_needs: Sequence[str]
) -> Optimizer:
    """For the priors that are to be trained, on [queries, depth] candidates. `auto` prefers L-BFGS."""
    if settings.optimizer == "adam":
        return Optimizer("adam")
    changed = [key for key in STEP_KEYS if getattr(settings, key) != Training.model_fields[key].default]
    needs = [f"training.{key} needs steps" for key in changed]
    if settings.precision == "fp16":  # whose scaled gradients L-BFGS cannot follow
        needs.append("precision fp16 needs steps")
    needs += [f"{option} needs steps" for option in trainer_needs]
    needs += [f"{name} reads text" for name, prior in priors.items() if isinstance(prior, TextPrior)]
    if shape[0] * min(shape[1], _CANDIDATES_A_QUERY) > _MOST_CANDIDATES:
        needs.append(f"{shape[0]:,} queries are too many for one batch")
    if settings.optimizer == "lbfgs":
        if needs:
            raise SettingError(("training", "optimizer"), f"lbfgs cannot be used, since {needs[0]}")
        return Optimizer("lbfgs")

    needs += [f"{name} is not a tabular prior" for name, prior in priors.items() if not prior.is_tabular]
    if settings.loss != "listwise":
        needs.append("the loss is not the listwise one")
    if needs:
        return Optimizer("adam", needs[0])
    return Optimizer("lbfgs")


def needs_of_trainer(options: Mapping[str, Any], callbacks: Sequence[Any]) -> list[str]:
    """Those of its options and callbacks that need steps."""
    needs = []
    for name, default in STEP_OPTIONS.items():
        value = options.get(name)
        is_count = isinstance(default, float) and isinstance(value, int)  # 1 is one batch, and 1.0 is all
        if value and (value != default or is_count):
            needs.append(name)
    if str(options.get("precision")) in ("16", "16-mixed"):  # whose scaled gradients L-BFGS cannot follow
        needs.append("precision 16-mixed")
    if any(type(callback).__name__ == "LearningRateFinder" for callback in callbacks):
        needs.append("LearningRateFinder")
    return needs
