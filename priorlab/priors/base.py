"""What a prior is: a belief about a document that never sees the query."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from safetensors import SafetensorError
from torch import Tensor

from priorlab.core.arrays import slices
from priorlab.core.component import Component, build, built_in_name, require_importable
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError
from priorlab.core.table import Table
from priorlab.data.collection import Collection, SideData
from priorlab.inference.consent import check_code
from priorlab.inference.hardware import for_this_machine
from priorlab.metrics.judgments import Judgments
from priorlab.priors.state import Stateful, freeze, make_saved_layers, read_from
from priorlab.priors.trained_on import TrainedOn
from priorlab.storage.atomic import atomic_folder, check_replaceable
from priorlab.storage.digest import digest
from priorlab.storage.manifest import read_manifest, write_manifest
from priorlab.storage.migrations import unrecorded_training

Features = np.ndarray | tuple[np.ndarray, ...]
Extremes = tuple[np.ndarray, np.ndarray]  # the lowest values, and the highest
_HELD_OUT = "held_out"


class Prior(Stateful, Component):
    """Implement `features`, and `forward` if there is something to learn.

    Arguments of `__init__` are the prior's settings; they, its parameters and its buffers are what is saved.
    """

    _seam = "prior"
    uses_time = False  # whether `features` reads `context.times`
    uses_user = False  # whether `features` reads `context.users`
    uses_intent = False  # whether it reads `context.intents`, which ties it to the query's words
    reads_labels = False  # whether it learns by `memorise`
    loaded_from: Path | None = None
    trained_on = TrainedOn()
    fitted_with: Mapping[str, Any] = {}  # the settings of the module and the Trainer that last trained it
    held_out: tuple["Prior", ...] = ()  # versions of it that were each trained without some of its queries
    is_tabular = False  # whether it is small and smooth enough to be fitted on all the queries at once
    learning_rate = 0.05  # Adam's, for this prior's parameters
    scale = "log-odds"  # what its numbers are, as a score store records it
    # What it reads of the data: id, text, date, links, interactions, and fields by name. None is anything.
    inputs: Sequence[str] | None = None

    def bind(self, evidence: SideData) -> None:
        """Take the corpus, links and interactions that rows will refer to. They may change after training."""
        self.evidence, self.corpus = evidence, evidence.corpus

    def assume(self) -> str:
        """Without labels: set default parameters, and return a description of them, or "" if there are none."""
        return ""

    def memorise(self, context: Context, labels: Judgments) -> None:
        """Called once after `prepare`, if `reads_labels` is set, with the training queries' contexts and gains."""

    def features(self, rows: np.ndarray, context: Context) -> Features:
        """An array, or a tuple of them, whose first axis follows `rows`. The context has an entry for each row."""
        raise NotImplementedError

    def forward(self, *features: Tensor) -> Tensor:
        """One number for each row. Without parameters, the feature is the prior."""
        return features[0]

    def penalty(self) -> Tensor | float:
        """The negative log prior of the parameters. It is added to the loss summed over training queries."""
        return 0.0

    def extremes_between(self, rows: np.ndarray, start: float, end: float) -> Extremes | None:
        """If `uses_time`: bounds on each row's score from `start` to `end`, which speed up a search of the corpus."""
        return None

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        """Which rows lack this prior's input, and the end of a sentence on how they are treated."""
        return np.zeros(len(rows), bool), ""

    def describe(self, weight: float) -> str:
        """A sentence on what was learned. `weight` is the log-odds of relevance for one unit of this prior."""
        return ""

    def audit_tables(self) -> list[Table]:
        """Extra tables for `audit` to show."""
        return []

    def score_of_new_document(self, weight: float) -> float | None:
        """The score of a document that is newer than an export. None stands for the corpus's mean."""
        return None

    def reads(self, name: str) -> bool:
        return self.inputs is None or name in self.inputs

    @property
    def is_trainable(self) -> bool:
        return any(parameter.requires_grad for parameter in self.parameters())

    @property
    def fingerprint(self) -> str:
        state = [tensor.detach().cpu().numpy() for _, tensor in sorted(self.state_dict().items())]
        return digest(self.spec(), *state)

    @torch.no_grad()
    def scores(self, rows: np.ndarray, context: Context) -> np.ndarray:
        """`forward` of `features`, in float64."""
        make_saved_layers(self)
        scores = np.empty(len(rows))
        parameter = next(self.parameters(), None)
        for part in slices(len(rows), 250_000):
            arrays = feature_arrays(self, rows[part], context[part])
            if parameter is None:  # no need to round to float32
                tensors = [torch.tensor(array) for array in arrays]
            else:
                tensors = [as_tensor(array).to(parameter.device) for array in arrays]
            values = self(*tensors).cpu().numpy()
            if values.shape != rows[part].shape:
                raise PriorlabError(f"{type(self).__name__} must give one number a row, not shape {values.shape}")
            scores[part] = values
        return scores

    def save(self, folder: str | Path) -> None:
        """Write the prior to a folder, which must be new, empty, or an earlier prior's."""
        require_importable(self)
        check_replaceable(Path(folder), True, "prior.json")
        with atomic_folder(Path(folder)) as draft:
            _write(self, draft)


def feature_arrays(prior: Prior, rows: np.ndarray, context: Context) -> list[np.ndarray]:
    features = prior.features(rows, context if prior.uses_intent else context.without_intents())
    arrays = [np.asarray(array) for array in (features if isinstance(features, tuple) else (features,))]
    for array in arrays:
        if array.shape[:1] != rows.shape:
            raise PriorlabError(
                f"{type(prior).__name__}.features was given {len(rows):,} rows, and must give an entry for each, "
                f"repeats included, not shape {array.shape}"
            )
    return arrays


def _write(prior: Prior, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    prior.write_state(folder)
    prior.trained_on.write(folder)
    for number, version in enumerate(prior.held_out):
        _write(version, folder / _HELD_OUT / str(number))
    write_manifest(folder, "prior", {"spec": prior.spec(), "held_out": len(prior.held_out)})


def load_prior(folder: str | Path, *, trust_code: bool = False) -> Prior:
    """A saved prior, frozen. `trust_code` lets code that came with it run."""
    check_code(Path(folder), trust_code)
    return load_checked_prior(folder)


def load_checked_prior(folder: str | Path) -> Prior:
    """One that this process saved, or whose run has passed `check_code`."""
    manifest = read_manifest(Path(folder), "prior")
    prior = build(for_this_machine(manifest["spec"]), Prior)
    prior.held_out = tuple(load_checked_prior(Path(folder, _HELD_OUT, str(n))) for n in range(manifest["held_out"]))
    if closed := [file for file in Path(folder).iterdir() if not os.access(file, os.R_OK)]:
        raise PriorlabError(f"this account may not read {closed[0]}")
    try:
        read_from(prior, Path(folder))
        prior.trained_on = TrainedOn.read(Path(folder)) or _trained_on_by_its_run(prior, Path(folder))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise PriorlabError(f"{folder} is damaged, or its class has changed: {error}") from None
    prior.is_prepared = True
    prior.loaded_from = Path(folder).resolve()
    return freeze(prior)


def _trained_on_by_its_run(prior: Prior, folder: Path) -> TrainedOn:
    listed = unrecorded_training(folder)
    if listed is None or not [*prior.parameters()]:
        return TrainedOn()
    collection = Collection.open(listed.collection)
    queries = collection.queries.with_ids(pl.Series(listed.queries, dtype=pl.String))
    qrels = collection.judged(listed.split) if listed.split else collection.qrels.clear()
    return TrainedOn.of(queries, Judgments.of(qrels, queries, collection.corpus), collection.corpus)


def may_learn(prior: Prior) -> bool:
    """Whether it has weights to train or labels to memorise, or is a user's own whose `prepare` may yet make some."""
    if prior.is_trainable or (prior.reads_labels and not prior.is_prepared):
        return True
    overrides_prepare = type(prior).prepare is not Prior.prepare
    return overrides_prepare and not prior.is_prepared and built_in_name(prior) is None


def is_saved(spec: Any) -> bool:
    return isinstance(spec, dict) and spec.get("type") == "saved"


def open_prior(spec: Any) -> Prior:
    """Build a spec, or load the folder that `{type: saved, path: FOLDER}` names. A prior passes through."""
    if not is_saved(spec):
        return build(spec, Prior)
    if spec.keys() != {"type", "path"}:
        raise PriorlabError("a saved prior takes one setting: path, its folder under a run's priors/")
    return load_prior(Path(spec["path"]).expanduser())


def as_tensor(array: np.ndarray) -> Tensor:
    """Floats become float32, as parameters are."""
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None)


def weighted_sum(features: Tensor, weights: Tensor) -> Tensor:
    """Over the last axis. Only a training step takes a matrix product, whose rounding depends on the batch."""
    if not (weights.requires_grad and torch.is_grad_enabled()):
        return (features * weights).sum(-1)
    with torch.autocast(features.device.type, enabled=False):
        return features.to(weights.dtype) @ weights


def look_up(table: Tensor, slots: Tensor) -> Tensor:
    """`table[slots]`, with a gradient that sums in a fixed order, so that a seed repeats a run."""
    return table.index_select(0, slots.reshape(-1).long()).reshape(slots.shape)
