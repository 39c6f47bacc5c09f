"""An experiment's config: systems × seeds × likelihoods × test sets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from priorlab.core.errors import SettingError, under_key
from priorlab.data.source import AS_LIST, Source
from priorlab.settings.config_files import Layer, located, merged, read_layer
from priorlab.settings.resolve import likelihood_spec, resolve
from priorlab.settings.sections import MetricName, Spec, Wandb

ALONE = "alone"  # the row of a likelihood without priors
Settings = dict[str, Any]  # of `train`. Its `config` names configs, on which the others stack.


class Study(Source):
    splits: Annotated[list[str], AS_LIST, Field(min_length=1)] = ["test"]  # the test sets, each a group of columns
    dev_split: str | None = None  # the split that fits λ; by default the data's dev split, or else the next test set
    # by name: a ranker, or `train` settings that include a `likelihood`. Each is the baseline of a block of rows
    likelihoods: Annotated[dict[str, Any], Field(min_length=1)]
    # by name: `train` settings, in which `config` names configs to build on. `false` leaves a system out
    systems: Annotated[dict[str, Settings], Field(min_length=1)]
    # each cell is the mean ± the standard deviation over these seeds
    seeds: Annotated[list[NonNegativeInt], AS_LIST, Field(min_length=1)] = [0]
    # each adds a row per system: a number fixes γ in `s + γ·u`, and `learned` fits λ
    gammas: Annotated[list[float | Literal["learned"]], AS_LIST, Field(min_length=1)] = ["learned"]
    training_data: str | None = None  # another collection to train the priors on; by default the data's train split
    training_likelihoods: dict[str, Spec] = {}  # by name of a likelihood: the ranker that replaces it in training
    prune_by: str | None = None  # adds a row in which this system's one prior removes its lowest-scoring documents
    prune_share: Annotated[float, Field(ge=0, lt=1)] = 0.2  # the share of documents that `prune_by` removes
    prune_within_pool: bool = False  # prune the candidates after retrieval, not the corpus; a run file needs this
    depth: PositiveInt = 1000  # candidates for each query
    rerankers: dict[str, Spec] = {}  # by name: each adds a column, in which it re-ranks every row's top candidates
    rerank_depth: PositiveInt = 100  # candidates that a re-ranker scores for each query
    metrics: Annotated[list[MetricName], AS_LIST] = ["nDCG@10", "AP(rel=2)", "R(rel=2)@100"]  # each gets a table
    wandb: Wandb = Wandb()  # the cells are logged as one group

    def of_likelihood(self, name: str) -> Settings:
        entry = self.likelihoods[name]
        settings = stacked(entry) if isinstance(entry, Mapping) and "likelihood" in entry else {"likelihood": entry}
        return settings | {"likelihood": likelihood_spec(settings["likelihood"])}


@dataclass(frozen=True)
class Row:
    label: str
    system: str | None = None
    gamma: float | None = None  # None where λ is learned
    prunes: bool = False


def rows_of(study: Study) -> Iterator[Row]:
    """Under each likelihood. The first is its baseline."""
    yield Row(ALONE)
    if study.prune_by:
        yield Row(f"pruned {study.prune_share:.0%} ({study.prune_by})", study.prune_by, prunes=True)
    for gamma in study.gammas:
        for system in study.systems:
            if gamma == "learned":
                yield Row(f"{system}, learned λ" if len(study.gammas) > 1 else system, system)
            else:
                yield Row(f"{system}, γ = {gamma:g}", system, gamma)


def stacked(settings: Mapping[str, Any]) -> Settings:
    """With its configs read in."""
    configs = settings.get("config", [])
    layers = [read_layer(name).values for name in ([configs] if isinstance(configs, str) else configs)]
    return reduce(merged, [*layers, {key: value for key, value in settings.items() if key != "config"}], {})


def read_study(configs: Sequence[str | Path], settings: dict[str, Any]) -> Study:
    """Every system is checked before any is trained."""
    layers = [*map(read_layer, configs), Layer(settings)]
    values = reduce(merged, [layer.values for layer in layers])
    for section in ("likelihoods", "systems", "rerankers"):
        if isinstance(values.get(section), dict):
            kept = {name: entry for name, entry in values[section].items() if entry not in (False, "false")}
            values[section] = {name: {} if entry is None else entry for name, entry in kept.items()}
    with located(layers):
        study = Study.parse(values)
        if study.prune_by and study.prune_by not in study.systems:
            raise SettingError(("prune_by",), "must name one of the systems")
        if unknown := study.training_likelihoods.keys() - study.likelihoods.keys():
            raise SettingError(("training_likelihoods", min(unknown)), "is not one of the likelihoods")
        for name, system in study.systems.items():
            with under_key("systems", name):
                resolve([Layer(stacked(system))])
    return study
