"""A config's keys as Python keywords, so that editors and type checkers know them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from priorlab.data.keywords import DataKeywords


class SplitKeywords(DataKeywords, total=False):
    train_split: str | None
    dev_split: str | None
    test_split: str | None
    folds: int
    where: Mapping[str, Any]
    allow_echo: bool


class TrainKeywords(SplitKeywords, total=False):
    data: Any
    likelihood: Any
    priors: str | Sequence[Any] | Mapping[str, Any]
    recipe: bool | None
    without: Sequence[str]
    labels: Any
    stages: Mapping[str, Any]
    training: Mapping[str, Any]
    evaluation: Mapping[str, Any]
    criteria: Mapping[str, Any] | None
    wandb: Mapping[str, Any]
    seed: int


Configs = str | Path | Sequence[str | Path]
