"""An experiment's cells. Each is one `train`, whose rankings are kept, so that a second command resumes."""

import json
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from priorlab.analysis.study import Row, Settings, Study, stacked
from priorlab.core.component import build
from priorlab.core.console import collect_notices, log
from priorlab.core.errors import PriorlabError, under_key
from priorlab.data.collection import Collection
from priorlab.data.ingest.load import open_source
from priorlab.data.read.tables import each_table
from priorlab.data.source import Source
from priorlab.data.trec.files import write_qrels, write_run_file
from priorlab.evaluate.evaluation import evaluate_parts
from priorlab.fit.experiment import open_priors
from priorlab.jobs.train import train_with
from priorlab.labels.splits import Splitting, roles_of_splits
from priorlab.likelihoods.base import Likelihood
from priorlab.posterior.rerank import Rerank
from priorlab.priors.base import may_learn
from priorlab.runs.folder import read_settings
from priorlab.runs.run import Run
from priorlab.settings.config_files import Layer, merged
from priorlab.settings.file_paths import beside_data, map_files
from priorlab.settings.resolve import resolve
from priorlab.storage.atomic import atomic_folder
from priorlab.storage.digest import digest, tree_digest
from priorlab.storage.manifest import has_manifest, read_manifest, write_manifest

FIRST = "first stage"
QRELS = "judgments.qrels"


@dataclass(frozen=True)
class Cell:
    """A row of one likelihood, on one test set, with one seed."""

    folder: Path
    run_files: dict[str, Path]  # by column: the first stage, and then each re-ranker
    weights: dict[str, float]  # λ; empty where none was learned
    caveats: list[str]

    @classmethod
    def read(cls, folder: Path) -> "Cell":
        saved = read_manifest(folder, "cell")
        return cls(
            folder, {stage: folder / name for stage, name in saved["runs"].items()}, saved["weights"], saved["caveats"]
        )


@dataclass(frozen=True)
class Cells:
    study: Study
    out: Path

    @cached_property
    def collection(self) -> Collection:
        return open_source(self.study)

    @cached_property
    def rerankers(self) -> dict[str, Likelihood]:
        built = {}
        for name, spec in beside_data(self.study.rerankers, self.study).items():
            with under_key("rerankers", name):
                built[name] = build(spec, Likelihood)
        return built

    def check(self) -> None:
        """Before any training."""
        for split in self.study.splits:
            self._roles(split)
        for name in self.study.likelihoods:
            with under_key("likelihoods", name):
                build(beside_data(self.study.of_likelihood(name)["likelihood"], self.study), Likelihood).documents()
        _ = self.rerankers

    def cell(self, likelihood: str, row: Row, split: str, seed: int) -> Cell:
        settings = self._settings(likelihood, row, split, seed)
        files = map_files(beside_data(settings, self.study), ("run_file", "stored"), _with_content)
        key = digest(
            files, self.collection.fingerprint, self.study.rerankers, self.study.rerank_depth, _own_code(settings)
        )
        folder = self.out / "cells" / key[:12]
        if not has_manifest(folder, "cell"):
            label = f"{likelihood}: {row.label}, on {split}, seed {settings['seed']}"
            log.info("%s", label)
            with atomic_folder(folder) as draft, TemporaryDirectory() as scratch, collect_notices() as notices:
                run = train_with([Layer(settings), self._tracked(label)], Path(scratch) / "run")
                write_manifest(draft, "cell", {"label": label, **self._rank(run, draft, notices)})
                shutil.copyfile(run.folder / "config.yaml", draft / "config.yaml")
                if (Path(scratch) / "wandb").is_dir():  # W&B's offline logs
                    shutil.copytree(
                        Path(scratch) / "wandb",
                        self.out / "wandb",
                        ignore=shutil.ignore_patterns("latest-run", "debug*"),
                        ignore_dangling_symlinks=True,
                        dirs_exist_ok=True,
                    )
        return Cell.read(folder)

    def _rank(self, run: Run, folder: Path, notices: list[str]) -> dict[str, Any]:
        """Write the cell's run files and per-query values, and give what its manifest holds."""
        results = evaluate_parts(run.assignments("test"), run.labels, run.config.evaluation, "test")
        if not len(results.qrels):
            raise PriorlabError("a table needs judgments for its test sets")
        rankings, request = {FIRST: results.rankings["posterior"]}, run.model.request(results.queries)
        before_reranking = len(notices)
        for name, reranker in self.rerankers.items():
            reranker.bind(run.collection)
            reranker.check(results.queries)
            rankings[f"+{name}"] = Rerank(reranker, self.study.rerank_depth).apply(rankings[FIRST], request)
        files = {stage: f"stage-{number}.run" for number, stage in enumerate(rankings, 1)}
        for stage, ranking in rankings.items():
            ids, listed = results.evaluator.as_listed(ranking, run.collection.corpus)
            write_run_file(folder / files[stage], results.queries.ids, ids, listed, "posterior", results.fitted)
        write_qrels(folder / QRELS, results.qrels)
        measured = results.evaluator.compare(rankings, self.study.metrics)
        measured.per_query().write_csv(folder / "per_query.csv")
        with run.tracking("table") as tracker:
            tracker.figures(
                {
                    f"test/{stage}/{metric}": mean
                    for stage, means in measured.means.items()
                    for metric, mean in means.items()
                }
            )

        learns = any(fuse.gamma is None for fuse in run.model.posterior.fusions.values())
        lacking = [notice for notice in notices[:before_reranking] if " candidate" in notice or " no line " in notice]
        caveats = [*results.comparison.caveats, *lacking, *notices[before_reranking:]]
        return {"runs": files, "weights": run.weights if learns else {}, "caveats": caveats}

    def _settings(self, likelihood: str, row: Row, split: str, seed: int) -> Settings:
        """Of the `train` that makes a cell. The priors come trained."""
        settings = merged(self._on_the_data(likelihood), self._roles(split))
        if row.system is None:
            return merged(settings, {"recipe": False, "stages": {"fuse": False}, "seed": 0})
        system = stacked(self.study.systems[row.system])
        priors = self._priors(likelihood, system, split, seed)
        if self.study.training_data:  # the rest of the system is about that data
            system = {"stages": system.get("stages", {})}
        system = {key: value for key, value in system.items() if key not in ("likelihood", "priors")}
        settings = merged(merged(settings, system), {"priors": priors, "recipe": False, "seed": seed})
        stages = {name: stage for name, stage in settings["stages"].items() if name != "fuse"}
        fuse = {"gamma": row.gamma} if row.gamma is not None else settings["stages"].get("fuse", {})
        if not row.prunes:
            return settings | {"stages": settings["stages"] | {"fuse": fuse}}
        if len(priors) != 1:
            raise PriorlabError(f"prune_by needs a system of one prior, and '{row.system}' has {len(priors)}")
        prune = {"prune": {"prior": next(iter(priors)), "share": self.study.prune_share}}
        return settings | {
            "stages": (stages | prune if self.study.prune_within_pool else prune | stages) | {"fuse": False}
        }

    def _priors(self, likelihood: str, system: Settings, split: str, seed: int) -> Settings:
        """Their specs. Those that learn are trained once, for all the cells that would train them alike."""
        study, config = self.study, resolve([Layer(system)])
        named = open_priors(beside_data(config.priors, study), {}, seed)
        if named and not config.recipe and not any(map(may_learn, named.values())):
            return config.priors
        training = {key: value for key, value in system.items() if key != "stages"} | {"seed": seed}
        if study.training_data:
            standing_in = study.training_likelihoods.get(likelihood) or system.get("likelihood")
            ranker = {"likelihood": standing_in} if standing_in else study.of_likelihood(likelihood)
            training = training | ranker | {"data": study.training_data}
            data = open_source(Source.parse({"data": study.training_data}))
        else:
            training = merged(training | self._on_the_data(likelihood), self._roles(split))
            data = self.collection
        folder = self.out / "priors" / digest(training, data.fingerprint, _own_code(training))[:12]
        if not has_manifest(folder, "run"):
            train_with([Layer(training), self._tracked(f"priors {folder.name}")], folder)
        names = read_settings(folder)["priors"]
        return {name: {"type": "saved", "path": str(folder.resolve() / "priors" / name)} for name in names}

    def _on_the_data(self, likelihood: str) -> Settings:
        source = self.study.model_dump(mode="json", include=set(Source.model_fields), exclude_defaults=True)
        return merged(
            source | {"stages": {"retrieve": {"depth": self.study.depth}}}, self.study.of_likelihood(likelihood)
        )

    def _roles(self, split: str) -> Settings:
        study = self.study
        roles = roles_of_splits(self.collection, Splitting(test_split=split, dev_split=study.dev_split))
        if len(roles) > 1 or len(study.splits) == 1:
            return {"test_split": split, "dev_split": study.dev_split}
        return {"test_split": split, "dev_split": study.splits[(study.splits.index(split) + 1) % len(study.splits)]}

    def _tracked(self, label: str) -> Layer:
        """The cells are one group in W&B."""
        wandb = self.study.wandb
        if not wandb.project:
            return Layer({})
        return Layer({"wandb": wandb.model_dump() | {"name": label, "group": wandb.group or self.out.resolve().name}})


def _with_content(spec: dict[str, Any]) -> list[Any]:
    return [spec, [tree_digest(Path(path)) for path in each_table(spec["path"])]]


def _own_code(settings: Settings) -> list[list[str]]:
    """Digests of the user's modules that these settings name, so that a changed class is run again."""
    modules = sorted(set(re.findall(r'"([\w.]+):\w+"', json.dumps(settings, default=str))))
    specs = [find_spec(module.partition(".")[0]) and find_spec(module) for module in modules]
    return [tree_digest(Path(spec.origin)) for spec in specs if spec and spec.origin]
