"""The folder in which a run is made. It holds checkpoints, from which the same command resumes."""

import inspect
import os
import re
import shutil
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from priorlab.core.component import built_in_name
from priorlab.core.console import log
from priorlab.core.errors import PriorlabError
from priorlab.data.read.tables import each_table
from priorlab.fit.experiment import Experiment
from priorlab.fit.overrides import Overrides
from priorlab.priors.base import is_saved
from priorlab.runs.tracking import CURVES
from priorlab.settings.config import Config
from priorlab.settings.file_paths import map_files
from priorlab.storage import ownership
from priorlab.storage.atomic import publish, remove_if_empty, unfinished
from priorlab.storage.digest import digest, file_digest, tree_digest
from priorlab.storage.manifest import read_manifest, write_manifest
from priorlab.storage.versions import format_version

_CHECKPOINTS = "checkpoints"
_OURS = {"priors", "folds", "collection", "runs", "run.json", "pipeline.json", "config.yaml", "train.log"}
_OURS |= {CURVES, ownership.LIST}
_HALF_WRITTEN = re.compile(r"\.[0-9a-f]{12}\.")  # as `atomic` names its drafts


@dataclass(frozen=True)
class Draft:
    out: Path
    key: str  # of all that the priors' training depends on

    @classmethod
    def of(cls, experiment: Experiment, overrides: Overrides, out: Path) -> "Draft":
        config = experiment.config
        settings = config.model_dump(mode="json", include={"likelihood", "priors", "labels", "training", "seed"})
        with_files = map_files(settings, ("run_file", "stored", "saved"), _with_content)
        new = [experiment.priors[name] for name, spec in config.priors.items() if not is_saved(spec)]
        own_code = [type(prior) for prior in new if not built_in_name(prior)]
        code = [_source_digest(named) for named in [*own_code, overrides.loss]]
        weights = [prior.fingerprint for prior in new if prior.is_prepared or not built_in_name(prior)]
        queries = [partition.state() for partition in experiment.plan.partitions]
        retrieve = [experiment.pipeline.retrieve.spec(), experiment.pipeline.curve_name()]
        return cls(
            out, digest(with_files, code, weights, overrides.record(), retrieve, experiment.source.fingerprint, queries)
        )

    @property
    def folder(self) -> Path:
        return unfinished(self.out)

    @property
    def work(self) -> Path:
        return self.folder / _CHECKPOINTS / self.key

    @property
    def wandb_id(self) -> str | None:
        """None under a sweep's agent, which names the row itself."""
        return None if "WANDB_RUN_ID" in os.environ else read_manifest(self.work, "draft")["wandb_id"]

    def open(self, overwrite: bool) -> None:
        if format_version(self.work / "draft.json"):
            log.info("Resuming %s.", self.folder)
            return
        if self._works:
            if self._holds_weights and not overwrite:
                raise PriorlabError(
                    f"{self.folder} holds unfinished training with other settings; pass --overwrite to discard it"
                )
            self._discard()
        for half_written in self.folder.glob(f"{_CHECKPOINTS}/*/.????????????.draft.json"):
            half_written.unlink()
        if self.folder.exists() and any(entry.is_file() for entry in self.folder.rglob("*")):
            raise PriorlabError(f"{self.folder} is in the way; move it, or choose another --out")
        write_manifest(self.work, "draft", {"wandb_id": uuid.uuid4().hex[:12]})

    def discard_if_empty(self) -> None:
        """After a failure that leaves nothing to resume from."""
        if not self._holds_weights:
            self._discard()

    def publish(self, inputs: Collection[Path]) -> None:
        users = [entry for entry in ownership.entries(self.folder) if not self._is_ours(entry)]
        publish(self.folder, self.out, inputs, users)
        shutil.rmtree(self.out / _CHECKPOINTS / self.key)
        remove_if_empty(self.out / _CHECKPOINTS)

    @property
    def _works(self) -> list[Path]:
        """The folders of checkpoints, under any settings."""
        manifests = self.folder.glob(f"{_CHECKPOINTS}/*/draft.json")
        return [manifest.parent for manifest in manifests if format_version(manifest)]

    @property
    def _holds_weights(self) -> bool:
        return any(self.folder.rglob("*.safetensors"))

    def _is_ours(self, entry: Path) -> bool:
        if entry.parts[0] == _CHECKPOINTS:
            return any(work in (self.folder / entry).parents for work in self._works)
        return entry.parts[0] in _OURS or _HALF_WRITTEN.match(entry.parts[0]) is not None

    def _discard(self) -> None:
        ours = [self.folder / entry for entry in ownership.entries(self.folder) if self._is_ours(entry)]
        for path in sorted(ours, key=lambda path: path.name == "draft.json"):  # which marks the rest as ours
            if not path.is_dir():
                path.unlink()
        for path in [*sorted(self.folder.rglob("*"), reverse=True), self.folder]:
            remove_if_empty(path)


def input_files(config: Config) -> set[Path]:
    """The run files and tables that a config names."""
    named: set[Path] = set()
    map_files(
        config.model_dump(mode="json"),
        ("run_file", "stored"),
        lambda spec: named.update(map(Path, each_table(spec["path"]))),
    )
    files = (
        config.corpus,
        config.add,
        config.queries,
        config.links,
        config.interactions,
        config.clicks,
        config.triples,
    )
    return named | {file for part in (*files, *config.qrels.values()) if part for file in each_table(part)}


def _with_content(spec: dict[str, Any]) -> list[Any]:
    return [spec, [tree_digest(Path(path)) for path in each_table(spec["path"])]]


def _source_digest(named: Any) -> str | None:
    """Of the file that defines a class or a function, if one does."""
    path = getattr(inspect.getmodule(named), "__file__", None)
    return file_digest(Path(path)) if path and Path(path).is_file() else None
