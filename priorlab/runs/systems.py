"""What `compare` is given, as named systems. Nothing heavy is imported until a run is opened."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.corpus import Corpus
from priorlab.data.queries import Queries
from priorlab.data.trec.files import ranking_frame
from priorlab.storage.atomic import unfinished
from priorlab.storage.digest import digest
from priorlab.storage.manifest import read_manifest

if TYPE_CHECKING:
    from priorlab.labels.evaluator import Evaluator

LIKELIHOOD = "likelihood"
_NOT_THE_SYSTEM = ("seed", "wandb", "evaluation")  # a run's settings that may differ between its seeds


@dataclass(frozen=True)
class Ranked:
    """A run's rankings of one split, as the lines of run files."""

    entry: Any
    folder: Path
    likelihood: pl.DataFrame
    posterior: pl.DataFrame
    judged: pl.DataFrame  # the gains, as judgments
    evaluator: "Evaluator"
    users: np.ndarray | None
    caveats: list[str]
    ranker: str  # what its pipeline without priors is called

    @classmethod
    def of(cls, entry: Any, split: str, given: pl.DataFrame | None) -> "Ranked":
        """Where the run has no judgments of its own for this split, it ranks the queries of those that are `given`."""
        from priorlab.runs.run import opened

        run = opened(entry)
        if given is not None and not (run.can_measure(split) and run.assignments(split)[0].part.split):
            results = run.measure_on(given)
        else:
            results, _ = run.measure(split, run.config.evaluation)
        corpus, comparison = run.collection.corpus, results.comparison
        likelihood, posterior = (
            ranking_frame(results.queries.ids.cast(pl.Categorical), *results.evaluator.as_listed(ranking, corpus))
            for ranking in results.rankings.values()
        )
        judged = results.evaluator.as_qrels(corpus)
        return cls(
            entry,
            run.folder,
            likelihood,
            posterior,
            judged,
            results.evaluator,
            comparison.users,
            comparison.caveats,
            results.names.likelihood,
        )


def is_run(entry: Any) -> bool:
    if isinstance(entry, str | Path):
        return Path(entry).expanduser().is_dir() or (not Path(entry).exists() and unfinished(Path(entry)).exists())
    return isinstance(entry, os.PathLike)  # as a Run is


def name_systems(runs: Sequence[Any] | Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each system's entries: one, or one for each seed."""
    if isinstance(runs, Mapping):
        return {name: list(entry) if _is_seeds(entry) else [entry] for name, entry in runs.items()}
    groups: dict[str, list[list[Any]]] = {}
    for entry in runs:
        if not is_run(entry):
            groups[str(entry)] = [[entry]]
            continue
        # A run whose seed its config already has is another system: it differs in what no config records.
        alike = groups.setdefault(_config_key(entry), [])
        group = next((seeds for seeds in alike if _seed(entry) not in map(_seed, seeds)), None)
        if group is None:
            alike.append([entry])
        else:
            group.append(entry)
    systems: dict[str, list[Any]] = {}
    for group in (group for alike in groups.values() for group in alike):
        name = _common_name(group)
        if name in systems or (name == LIKELIHOOD and is_run(group[0])):
            name = "+".join(map(_path, group))
        if name in systems:
            raise PriorlabError(f"{name} is given twice; to name systems yourself, pass a mapping")
        systems[name] = group
    return systems


def has_repeats(entries: list[Any]) -> bool:
    paths = [Path(_path(entry)).resolve() for entry in entries if isinstance(entry, str | os.PathLike)]
    return len(set(paths)) < len(paths)


def _is_seeds(entry: Any) -> bool:
    """A list of dicts is one table of lines."""
    return isinstance(entry, list | tuple) and bool(entry) and not isinstance(entry[0], Mapping)


def _path(entry: Any) -> str:
    return str(getattr(entry, "folder", entry))


def _config(entry: Any) -> dict[str, Any]:
    return read_manifest(Path(_path(entry)).expanduser(), "run")["config"]


def _seed(entry: Any) -> int:
    return _config(entry)["seed"]


def _config_key(entry: Any) -> str:
    config = {key: value for key, value in _config(entry).items() if key not in _NOT_THE_SYSTEM}
    for name, spec in config["priors"].items():
        if spec["type"] == "saved":  # each seed takes its priors from a run of its own
            config["priors"][name] = read_manifest(Path(_path(entry)).expanduser() / "priors" / name, "prior")["spec"]
    return digest(config, read_manifest(Path(_path(entry)).expanduser(), "run")["fitted_with"])


def _common_name(group: list[Any]) -> str:
    """`runs/trust-1` and `runs/trust-2` are `runs/trust`."""
    paths = list(map(_path, group))
    if len(paths) == 1:
        return paths[0]
    stem = re.sub(r"([-_./=](seed|s)?[-_=]?\d*)$", "", os.path.commonprefix(paths))  # noqa: RUF071
    return stem or "+".join(paths)


def queries_of(entry: Any) -> Queries:
    return Queries(pl.read_ipc(Path(_path(entry)).expanduser() / "collection" / "queries.arrow"))


def corpus_with_parents(entries: list[Any]) -> Corpus | None:
    """That of the first run that has a column for its passages' documents."""
    for folder in (Path(_path(entry)).expanduser() / "collection" for entry in entries if is_run(entry)):
        if folder.is_dir() and read_manifest(folder, "collection")["parents"] == "column":
            return Collection.open(folder).corpus
    return None


def name_rankers(runs: Mapping[str, Any]) -> dict[str, str]:
    """For each of these runs, a name for its likelihood alone, with the settings in which it differs from its kind."""
    specs = {key: _config(run)["likelihood"] for key, run in runs.items()}
    names: dict[str, str] = {}
    for key, spec in specs.items():
        alike = [other for other in specs.values() if other["type"] == spec["type"]]
        words = [_file_name(spec["path"]) if spec.get("path") else spec["type"]]
        for setting, value in spec.items():
            if setting != "path" and any(other.get(setting) != value for other in alike):
                words.append(f"{setting}={value}")
        name = f"{LIKELIHOOD} ({', '.join(words)})"
        while name in names.values():
            name += "'"
        names[key] = name
    return names


def _file_name(path: str | list[str]) -> str:
    return Path(path if isinstance(path, str) else path[-1]).name
